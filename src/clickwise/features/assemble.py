"""Put the features of several columns together as rows, each key once."""

from collections.abc import Sequence

import numpy as np

from clickwise.features.keys import U, real_feature
from clickwise.features.rows import NO_FLOATS, Rows
from clickwise.jit import kernel, lean_kernel


def assemble(parts: Sequence[Rows]) -> Rows:
    """Join parts side by side. A part's `fields` may be one entry for all. Their arrays are used up."""
    offsets = np.sum([part.offsets for part in parts], axis=0)
    total = offsets[-1]
    if len(parts) == 1 and len(parts[0].values) == total:
        keys, values, fields = parts[0].keys, parts[0].values, np.full(total, parts[0].fields[0], np.uint16)
    else:
        keys, values, fields = (
            np.empty(total, np.uint64),
            np.empty(total, np.float32),
            np.empty(total, np.uint16),
        )
        cursors = offsets[:-1].copy()
        for part in parts:
            _place(part[:4], cursors, keys, values, fields)
    return tidied(Rows(offsets, keys, values, fields))


def tidied(rows: Rows) -> Rows:
    """Rows with each key once and no zeros. Their arrays are used up."""
    offsets, keys, values, fields = rows[:4]
    plain = tidy(offsets, keys, values, fields)
    total = offsets[-1]
    return Rows(offsets, keys[:total], NO_FLOATS if plain else values[:total], fields[:total])


@lean_kernel
def _place(
    part: tuple[np.ndarray, ...],
    cursors: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
) -> None:
    offsets, own_keys, own_values, own_fields = part
    for row in range(len(cursors)):
        at = U(cursors[row])
        for i in range(U(offsets[row]), U(offsets[row + 1])):
            keys[at], fields[at] = own_keys[i], own_fields[i if len(own_fields) > 1 else U(0)]
            values[at] = own_values[i] if len(own_values) else 1.0
            at += U(1)
        cursors[row] = at


@kernel
def tidy(offsets: np.ndarray, keys: np.ndarray, values: np.ndarray, fields: np.ndarray) -> bool:
    """In place: drop zeros, sum repeated keys, and tame absurd values. Return whether all values are 1."""
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    size = 16
    while size < min(32 * longest, 2 * len(keys) + 4 * longest):
        size *= 2
    # One past where each key was put. Entries from earlier rows lie before this row's start, and so are free.
    seen = np.zeros(size, np.uint32)
    plain, begin, to = True, U(0), U(0)
    for row in range(len(offsets) - 1):
        first, end = to, U(offsets[row + 1])
        for i in range(begin, end):
            key, value = real_feature(keys[i], values[i])
            if value == 0:
                continue
            at = key & U(size - 1)
            while seen[at] > first and keys[seen[at] - U(1)] != key:
                at = (at + U(1)) & U(size - 1)
            if seen[at] > first:
                values[seen[at] - U(1)] += value
                plain = False
            else:
                keys[to], values[to], fields[to] = key, value, fields[i]
                to += U(1)
                seen[at] = to
                plain &= value == 1
        begin, offsets[row + 1] = end, to
    return plain
