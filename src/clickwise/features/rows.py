"""Encoded rows: what every learner takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

NO_FLOATS = np.empty(0, np.float32)
NO_DOUBLES = np.empty(0, np.float64)
NO_KEYS = np.empty(0, np.uint64)
_PER_ROW = ("labels", "weights", "base", "groups", "times", "slice_keys", "numbers")


class Rows(NamedTuple):
    """Sparse rows. Row `r` owns the features from `offsets[r]` up to `offsets[r + 1]`, field by field.

    No key repeats within a row. An optional array is empty when absent, so that kernels see one type.
    """

    offsets: np.ndarray  # int64, from 0
    keys: np.ndarray  # uint64 fingerprint of column and value
    values: np.ndarray  # float32; empty if all are 1
    fields: np.ndarray  # uint16: the feature's column in the schema, or after the columns, its cross
    labels: np.ndarray = NO_FLOATS  # the share of the row's weight that is positive
    weights: np.ndarray = NO_FLOATS  # a row of weight 0 is scored, and leaves no trace
    base: np.ndarray = NO_FLOATS  # added to the margin
    groups: np.ndarray = NO_KEYS  # the query that the row belongs to
    times: np.ndarray = NO_DOUBLES  # seconds since 1970
    slice_keys: np.ndarray = NO_KEYS  # the slice that the row is calibrated in
    numbers: np.ndarray = (
        NO_FLOATS  # by row and column, unbinned and NaN for no number; if the schema is dense
    )
    columns: int = 0  # in the schema, and so the first field that is a cross; 0 if not known

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def slice(self, start: int, stop: int) -> "Rows":
        """Some neighbouring rows, sharing memory with these."""
        if start == 0 and stop >= self.size:
            return self
        offsets = self.offsets[start : stop + 1]
        features = slice(offsets[0], offsets[-1])
        per_row = (getattr(self, name)[start:stop] for name in _PER_ROW)
        own = (self.keys[features], self.values[features], self.fields[features])
        return Rows._make((offsets - offsets[0], *own, *per_row, self.columns))

    def take(self, rows: np.ndarray) -> "Rows":
        """A copy of the rows at these indices, in that order."""
        lengths = np.diff(self.offsets)[rows]
        offsets = offsets_of(lengths)
        features = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        picked = [array[features] if len(array) else array for array in self[1:4]]
        picked += [array[rows] if len(array) else array for array in self[4:-1]]
        return Rows._make((offsets, *picked, self.columns))

    def split(self, sizes: np.ndarray, limit: int) -> Iterator["Rows"]:
        """Slices whose rows' `sizes` sum to about `limit`."""
        ends = np.cumsum(sizes)
        start = 0
        while start < self.size:
            stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + limit, "right")))
            yield self.slice(start, stop)
            start = stop

    def longest(self) -> int:
        """The most features in a row."""
        return int(np.diff(self.offsets).max(initial=0))

    def owners(self) -> np.ndarray:
        """Each feature's row."""
        return np.repeat(np.arange(self.size), np.diff(self.offsets))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate(parts: list[Rows]) -> Rows:
    """All the rows of `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    joined = {"offsets": offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))}
    for name in Rows._fields[1:-1]:
        arrays = [getattr(part, name) for part in parts]
        if any(map(len, arrays)):
            absent = 1 if name in ("values", "weights") else 0
            sizes = [part.size if name in _PER_ROW else len(part.keys) for part in parts]
            arrays = [
                a if len(a) else np.full(n, absent, a.dtype) for a, n in zip(arrays, sizes, strict=True)
            ]
        joined[name] = np.concatenate(arrays)
    return Rows(**joined, columns=max(part.columns for part in parts))
