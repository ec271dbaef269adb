"""Rows numbered by the item, category or position that they belong to."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickwise.data.arrays import from_numpy, take, values_of
from clickwise.errors import InputError


class Groups(NamedTuple):
    """Each row's group, and the columns that name the groups. Names are text, so 7 and "7" are one."""

    codes: np.ndarray
    keys: list[pa.Array]

    @property
    def size(self) -> int:
        return len(self.keys[0])

    def names(self) -> list[Any]:
        return names_of(self.keys)

    def members(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Each group's name and rows."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes, minlength=self.size))
        return zip(self.names(), np.split(order, ends)[:-1], strict=True)

    def among(self, names: Sequence[Any]) -> np.ndarray:
        """Each row's place in another list of names, or -1."""
        places = {name: place for place, name in enumerate(names)}
        return np.array([places.get(name, -1) for name in self.names()], np.int64)[self.codes]


def names_of(keys: Sequence[pa.Array]) -> list[Any]:
    """A name for each group: its text, or a tuple if several columns name it."""
    columns = [key.to_pylist() for key in keys]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def grouped(values: Any, rows: int | None = None) -> Groups:
    """Group by one column, or by a dict of columns taken together."""
    if isinstance(values, Groups):
        groups = values
    else:
        groups, *others = map(_one_column, values.values() if isinstance(values, dict) else [values])
        for other in others:
            if len(other.codes) != len(groups.codes):
                raise InputError("the columns that name a group differ in length")
            pairs = from_numpy(groups.codes.astype(np.int64) * other.size + other.codes).dictionary_encode()
            left, right = np.divmod(values_of(pairs.dictionary, np.int64), max(other.size, 1))
            keys = [*(take(key, left) for key in groups.keys), take(other.keys[0], right)]
            groups = Groups(values_of(pairs.indices, np.int32), keys)
    if rows is not None and len(groups.codes) != rows:
        raise InputError(f"there are {rows} rows of counts, but {len(groups.codes)} names for them")
    return groups


def _one_column(values: Any) -> Groups:
    if isinstance(values, Groups):
        return values
    try:
        column = values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        encoded = column.dictionary_encode(null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return Groups(values_of(encoded.indices, np.int32), [encoded.dictionary.cast(pa.string())])
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"names must be all text or all numbers: {error}") from error
