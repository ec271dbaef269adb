"""Keys for whole Arrow columns of single values, read in place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickwise.data.arrays import from_texts, take
from clickwise.data.spelling import normalised
from clickwise.data.values import distinct, texts
from clickwise.features import keys
from clickwise.features.keys import BIN, EDGES, NAME, NEEDS_READING, U
from clickwise.jit import address_of, inline, lean_kernel, peek, subroutine

# A column is described to the kernel by a row of integers: its type, and addresses within its buffers.
TYPE, DATA, ENDS, LIMIT, VALID, FIRST_BIT, CODES, WORDS, MEMO = range(9)
SKIP, NULL, TEXT, INTEGER, FLOAT = range(5)
Described = tuple[int, ...]
TILE = 128  # rows done across all columns before moving on, so that the output stays in the nearest cache
_FIXED = {pa.int64().id: INTEGER, pa.float64().id: FLOAT}
_DICTIONARY, _NULL = pa.dictionary(pa.int32(), pa.string()).id, pa.null().id
READABLE = {pa.string().id, _DICTIONARY, _NULL, *_FIXED}


class Recipes(NamedTuple):
    """For each feature: what it makes of its cell, its salt, and its bins' edges."""

    parts: np.ndarray
    salts: np.ndarray
    edges: np.ndarray


def recipes(features: Sequence[tuple[str, int, Sequence[float]]]) -> Recipes:
    """From each feature's column name, part and edges."""
    edges = np.full((len(features), EDGES), np.nan, np.float32)
    for row, (_, _, given) in zip(edges, features, strict=True):
        row[: len(given)] = given
    salts = np.array([keys.salt_of(name, part) for name, part, _ in features], np.uint64)
    return Recipes(np.array([part for _, part, _ in features], np.int64), salts, edges)


def describe(column: Any) -> Described:
    """An array of a `READABLE` type, numpy floats, or None to skip. The caller keeps it alive."""
    if column is None:
        return (SKIP, 0, 0, 0, 0, 0, 0, 0, 0)
    if isinstance(column, np.ndarray):
        return (FLOAT, column.ctypes.data, 0, 0, 0, 0, 0, 0, 0)
    kind, first, buffers = column.type.id, column.offset, column.buffers()
    if kind == _NULL or column.null_count == len(column):
        return (NULL, 0, 0, 0, 0, 0, 0, 0, 0)
    valid = buffers[0].address if column.null_count else 0
    if kind in _FIXED:
        return (_FIXED[kind], buffers[1].address + 8 * first, 0, 0, valid, first, 0, 0, 0)
    codes = words = 0
    if kind == _DICTIONARY:
        codes, column = buffers[1].address + 4 * first, column.dictionary
        words, buffers = len(column), column.buffers()
    data, size = (buffers[2].address, buffers[2].size) if buffers[2] else (0, 0)
    return (TEXT, data, buffers[1].address + 4 * column.offset, data + size, valid, first, codes, words, 0)


def rewritten(strings: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Strings changed by a Python function, which sees each distinct one once. Null becomes empty."""
    words, codes = distinct(strings)
    return take(from_texts([change(word or "") for word in words]), codes)


def keys_of(cells: pa.Array | np.ndarray, name: str, part: int) -> np.ndarray:
    """The keys of one array of ids or names."""
    out, how = np.empty((len(cells), 1), np.uint64), recipes([(name, part, ())])
    if not isinstance(cells, np.ndarray) and cells.type.id not in READABLE:
        cells = texts(cells)
    if encode([describe(cells)], how, out)[0] & keys.NEEDS_NORMALISING:
        cells = rewritten(cells, normalised)
        encode([describe(cells)], how, out)
    return out[:, 0]


def encode(described: Sequence[Described], how: Recipes, out: np.ndarray) -> np.ndarray:
    """Fill `out[row, feature]` with keys. Return what each feature's column needs before they are right."""
    columns = np.array(described, np.int64).reshape(-1, MEMO + 1)
    # A dictionary is keyed once, unless the batch uses only a little of it.
    sizes = np.where(columns[:, WORDS] < len(out), columns[:, WORDS], 0)
    columns[:, MEMO] = np.where(sizes, np.cumsum(sizes) - sizes, -1)
    needs = np.zeros(len(columns), np.int64)
    _encode(columns, how, np.empty(sizes.sum(), np.uint64), len(out), out.reshape(-1), needs)
    return needs


@inline
def _span(column: np.ndarray, codes: int, row: int) -> tuple[int, int]:
    if codes:  # the code under a null may be anything
        row = min(peek(codes + 4 * row, np.uint32), column[WORDS] - 1)
    ends = column[ENDS] + 4 * row
    return column[DATA] + peek(ends, np.int32), column[DATA] + peek(ends + 4, np.int32)


@subroutine
def _fill(
    column: np.ndarray, codes: int, how: Recipes, f: int, rows: range, out: np.ndarray, stride: int
) -> int:
    """Key some rows of one column into every `stride`-th place of `out`."""
    kind, data, limit, part, salt = column[TYPE], column[DATA], column[LIMIT], how.parts[f], how.salts[f]
    needs, at = 0, U(0)
    if kind == TEXT and part <= NAME:
        for row in rows:
            start, end = _span(column, codes, row)
            out[at], need = keys.text_key(salt, part, start, end, limit)
            needs, at = needs | need, at + U(stride)
    elif kind == TEXT:
        for row in rows:
            start, end = _span(column, codes, row)
            value, need = keys.text_number(start, end, limit)
            out[at] = keys.number_key(salt, BIN, value, how.edges, f)
            needs, at = needs | need, at + U(stride)
    else:
        for row in rows:
            whole = peek(data + 8 * row, np.int64)
            value = np.float64(whole) if kind == INTEGER else peek(data + 8 * row, np.float64)
            if part > NAME:
                out[at] = keys.number_key(salt, part, value, how.edges, f)
            else:
                out[at] = keys.integer_key(salt, whole) if kind == INTEGER else keys.float_key(salt, value)
            needs, at = needs | NEEDS_READING * (abs(value) == np.inf), at + U(stride)
    return needs


@lean_kernel
def _encode(
    columns: np.ndarray, how: Recipes, memo: np.ndarray, rows: int, out: np.ndarray, needs: np.ndarray
) -> None:
    width = len(columns)
    for f in range(width):
        if columns[f, MEMO] >= 0:
            words = range(columns[f, WORDS])
            needs[f] = _fill(columns[f], np.int64(0), how, f, words, memo[columns[f, MEMO] :], np.int64(1))
    for first in range(0, rows, TILE):
        tile = range(first, min(first + TILE, rows))
        for f in range(width):
            column, place, missing = columns[f], out[first * width + f :], keys.missing_key(how.salts[f])
            codes, valid, known = column[CODES], column[VALID], address_of(memo) + 8 * column[MEMO]
            if column[MEMO] >= 0:
                last = column[WORDS] - 1
                for row in tile:
                    code = min(np.int64(peek(codes + 4 * row, np.uint32)), last)
                    place[U((row - first) * width)] = peek(known + 8 * code, np.uint64)
            elif column[TYPE] > NULL:
                needs[f] |= _fill(column, codes, how, f, tile, place, width)
            if valid or column[TYPE] == NULL:
                for row in tile:
                    bit, at = column[FIRST_BIT] + row, U((row - first) * width)
                    present = U(peek(valid + (bit >> 3), np.uint8) >> (bit & 7) & 1 if valid else 0)
                    place[at] = missing ^ (
                        (place[at] ^ missing) & (U(0) - present)
                    )  # no branch to mispredict
