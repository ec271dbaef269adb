"""Crosses: a feature for each combination of the features of two or more columns."""

import numpy as np

from clickwise.errors import InputError
from clickwise.features.keys import U, cross_key, real_feature
from clickwise.features.rows import Rows, offsets_of
from clickwise.features.schema import MAX_CROSS_ORDER, Schema
from clickwise.jit import inline, kernel

MAX_FEATURES = 1 << 22  # in one row


def table_of(schema: Schema) -> np.ndarray:
    """A row for each cross: its columns, padded with -1."""
    crosses = schema.crosses()
    padded = [[*cross, *[-1] * (MAX_CROSS_ORDER - len(cross))] for cross in crosses]
    return np.array(padded, np.int64).reshape(len(crosses), MAX_CROSS_ORDER)


def crossed_sizes(rows: Rows, crosses: np.ndarray, columns: int) -> np.ndarray:
    """How many features each row will have."""
    sizes = count(rows.offsets, rows.fields, crosses, columns)
    if sizes.max(initial=0) > MAX_FEATURES:
        raise InputError(f"crosses give one row more than {MAX_FEATURES:,} features; cross shorter columns")
    return sizes


def cross(rows: Rows, crosses: np.ndarray, columns: int) -> Rows:
    """The rows with their crosses after their own features."""
    if not len(crosses):
        return rows
    offsets = offsets_of(crossed_sizes(rows, crosses, columns))
    keys, values, fields = expand(rows[:4], crosses, columns, offsets[-1])
    return rows._replace(offsets=offsets, keys=keys, values=values, fields=fields)


@inline
def _locate(offsets: np.ndarray, fields: np.ndarray, row: int, spans: np.ndarray) -> bool:
    """Note where each column's features start and how many they are. Return whether as in the last row."""
    first, end = offsets[row], offsets[row + 1]
    same = row > 0 and end - first == first - offsets[row - 1]
    if same:
        for i in range(U(first), U(end)):
            same &= fields[i] == fields[i - U(end - first)]
    if not same:
        for column in range(len(spans)):
            spans[column, 1] = 0
        for i in range(end - 1, first - 1, -1):
            spans[fields[i], 0] = i - first
            spans[fields[i], 1] += 1
    return same


@kernel
def count(offsets: np.ndarray, fields: np.ndarray, crosses: np.ndarray, columns: int) -> np.ndarray:
    sizes, spans = np.empty(len(offsets) - 1, np.int64), np.zeros((columns, 2), np.int64)
    total = 0.0
    for row in range(len(sizes)):
        if not _locate(offsets, fields, row, spans):
            total = float(offsets[row + 1] - offsets[row])
            for c in range(len(crosses)):
                made = float(spans[crosses[c, 0], 1])
                for side in range(1, MAX_CROSS_ORDER):
                    if crosses[c, side] >= 0:
                        made *= (
                            (made - 1) / 2
                            if crosses[c, side] == crosses[c, 0]
                            else spans[crosses[c, side], 1]
                        )
                total += made
        sizes[row] = min(total, 2.0**40)
    return sizes


@inline
def _plan(crosses: np.ndarray, spans: np.ndarray, own: int, plan: np.ndarray) -> int:
    """List the places within the row of each combination's features, and its field. Return how many."""
    made = 0
    for c in range(len(crosses)):
        combinations = 1
        for side in range(MAX_CROSS_ORDER):
            combinations *= spans[crosses[c, side], 1] if crosses[c, side] >= 0 else 1
        for combination in range(combinations):
            rest = combination
            for side in range(MAX_CROSS_ORDER):
                column = crosses[c, side]
                plan[made, side] = spans[column, 0] + rest % spans[column, 1] if column >= 0 else own
                rest //= spans[column, 1] if column >= 0 else 1
            plan[made, MAX_CROSS_ORDER] = len(spans) + c
            made += crosses[c, 0] != crosses[c, 1] or plan[made, 0] < plan[made, 1]
    return made


@kernel
def expand(
    rows: tuple[np.ndarray, ...], crosses: np.ndarray, columns: int, total: int
) -> tuple[np.ndarray, ...]:
    """Keys, values and fields with crosses, `total` of each. Rows of one shape share a plan."""
    offsets, keys, values, fields = rows
    new_keys, new_fields = np.empty(total, np.uint64), np.empty(total, np.uint16)
    new_values = np.empty(total if len(values) else 0, np.float32)
    spans = np.zeros((columns, 2), np.int64)
    plan = np.empty((min(total, MAX_FEATURES) + 1, MAX_CROSS_ORDER + 1), np.uint32)
    made, to = 0, U(0)
    for row in range(len(offsets) - 1):
        first, own = U(offsets[row]), offsets[row + 1] - offsets[row]
        if not _locate(offsets, fields, row, spans):
            made = _plan(crosses, spans, own, plan)
        for i in range(first, first + U(own)):
            new_keys[to], new_fields[to] = keys[i], fields[i]
            if len(values):
                new_values[to] = values[i]
            to += U(1)
        for p in range(U(made)):
            key, value = (
                keys[first + plan[p, 0]],
                np.float64(values[first + plan[p, 0]]) if len(values) else 1.0,
            )
            for side in range(1, MAX_CROSS_ORDER):
                if plan[p, side] == own:
                    break
                key = cross_key(key, keys[first + plan[p, side]])
                value *= values[first + plan[p, side]] if len(values) else 1.0
            if len(values):
                key, new_values[to] = real_feature(key, value)
            new_keys[to], new_fields[to] = key, plan[p, MAX_CROSS_ORDER]
            to += U(1)
    return new_keys, new_values, new_fields
