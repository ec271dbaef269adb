"""Several batches as one, though their files differ in types and dialect."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from clickwise.data import values
from clickwise.data.arrays import POOL, from_numpy, from_texts, nulls_of
from clickwise.data.batch import Batch, Place
from clickwise.data.spelling import number_text, read_number


def join(batches: Sequence[Batch], names: Sequence[str] = ()) -> Batch:
    """The rows of all batches, with the union of their columns and of `names`."""
    if len(batches) == 1 and set(names) <= set(batches[0].columns):
        return batches[0]
    names = list(dict.fromkeys(itertools.chain(names, *(batch.names for batch in batches))))
    starts = list(itertools.accumulate(map(len, batches), initial=0))
    locators = [batch.locate for batch in batches]

    def locate(row: int) -> Place:
        index = bisect.bisect_right(starts, row) - 1
        return locators[index](row - starts[index])

    marks = {batch.decimal for batch in batches}
    column = Batch.column if len(marks) == 1 else _with_decimal_points
    joined = Batch(
        {name: _concatenate([column(batch, name) for batch in batches]) for name in names},
        starts[-1],
        locate,
        decimal=marks.pop() if len(marks) == 1 else ".",
        plain_numbers=all(batch.plain_numbers for batch in batches),
    )
    if batches:
        joined.options, joined.part = batches[0].options, batches[0].part
    if any(batch.bad is not None for batch in batches):
        joined.bad = np.concatenate([np.zeros(len(b), bool) if b.bad is None else b.bad for b in batches])
    return joined


def _with_decimal_points(batch: Batch, name: str) -> pa.Array:
    column = batch.column(name)
    if batch.decimal == "." or column.type != pa.string() or not batch.is_numbers(name):
        return column
    cells, codes = values.distinct(column)
    for index, cell in enumerate(cells):
        # Semicolons with no sign of either mark: more likely decimal commas than not.
        if cell and not cell.strip().isdigit() and (number := read_number(cell, ",")) is not None:
            cells[index] = cell.replace(",", ".") if "%" in cell else number_text(number)
    return from_texts(cells).take(from_numpy(codes))


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    kinds = {array.type for array in arrays if array.null_count < len(array)}
    if not kinds:
        return pa.nulls(sum(map(len, arrays)))
    nested = [kind for kind in kinds if pa.types.is_nested(kind)]
    kind = kinds.pop() if len(kinds) == 1 else pa.list_(pa.string()) if nested else pa.string()
    return pa.concat_arrays([_as(array, kind) for array in arrays], POOL)


def _as(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_list(kind) and not pa.types.is_nested(array.type):
        offsets = from_numpy(np.arange(len(array) + 1, dtype=np.int32))
        return pa.ListArray.from_arrays(offsets, _as(array, pa.string()), mask=from_numpy(nulls_of(array)))
    return values.texts(array) if array.type == pa.float64() else array.cast(kind)
