"""Dicts whose keys are a vocabulary, as bags of words and one-hot encoders make them.

A column has a feature in every row, for missing is a value too. So once new keys with small numbers have kept
coming, an open schema takes the rest as the named values of one sparse column.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from clickwise.data import values
from clickwise.data.arrays import from_numpy, from_texts, take
from clickwise.data.batch import Batch
from clickwise.features.rows import offsets_of
from clickwise.features.schema import OTHERS, Schema

LATE = 16  # such keys that get a column each, after the first row
SMALL = 8.0  # a key with a larger number gets a column in any case, and so bins


def may_take(schema: Schema, name: str) -> bool:
    """Whether the user has left it open what a key that is no column is."""
    return schema.declared_kind(name) in (None, "real") and not schema.passes_over(name)


def small(batch: Batch, name: str) -> np.ndarray:
    """A column's small numbers, and NaN in its other rows."""
    cells = batch.column(name)
    if pa.types.is_nested(cells.type) or pa.types.is_timestamp(cells.type):
        return np.full(len(batch), np.nan)
    numbers = values.plain_numbers(cells, batch.decimal)
    return np.where(np.abs(numbers) <= SMALL, numbers, np.nan)


def gathered(batch: Batch, schema: Schema) -> Batch:
    """The batch with the sparse column as well."""
    known = set(schema.column_names)
    names = sorted(name for name in batch.names if name not in known and may_take(schema, name))
    batch = batch.slice(0, len(batch))
    found = []
    for place, name in enumerate(names):
        numbers = small(batch, name)
        own = np.flatnonzero(np.abs(numbers) > 0)
        found.append((own, np.full(len(own), place), numbers[own]))
    if found:
        rows, places, numbers = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(rows, kind="stable")
        batch.columns[OTHERS] = pa.MapArray.from_arrays(
            from_numpy(offsets_of(np.bincount(rows, minlength=len(batch))).astype(np.int32)),
            take(from_texts(names), places[order]),
            from_numpy(numbers[order].astype(np.float32)),
        )
    return batch


def in_row(row: Mapping[Any, Any], known: set[str], schema: Schema) -> dict[str, float] | None:
    """The sparse column of one dict, or None if an unknown key holds anything but a plain, small number."""
    found = {}
    for key, value in row.items():
        if value is None or (name := str(key)) in known or schema.passes_over(name):
            continue
        if type(value) not in (int, float) or not abs(value) <= SMALL or not may_take(schema, name):
            return None
        found[name] = value
    return dict(sorted(found.items()))  # as in a batch, for the order decides how vectors start
