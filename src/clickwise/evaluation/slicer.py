"""Which slice each row is in. Slices are the encoder's features, so 123 and "123" are one slice too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clickwise.data.batch import Batch
from clickwise.errors import InputError
from clickwise.features import infer
from clickwise.features.encoder import PARTS, Encoder
from clickwise.features.keys import HOUR, ID, WEEKDAY
from clickwise.features.naming import Namer
from clickwise.features.scalars import keys_of
from clickwise.features.schema import Column, Schema

CHOSEN = 5  # columns, when the user names none
FEW = 24  # values, up to which numbers are not put in ranges
RANGES = 8
_TITLES = {HOUR: "hour({})", WEEKDAY: "weekday({})"}


class Sliced(NamedTuple):
    batch: Batch
    keys: np.ndarray  # [slicing, row]
    times: np.ndarray | None


class Slicer:
    """A slicing for each column: by value, by ranges for numbers, and by hour and by weekday for times."""

    def __init__(self, columns: Sequence[Column], clock: Column | None) -> None:
        self.encoder, self.clock = Encoder(Schema(tuple(columns))), clock
        self.columns = [column.name for column in (*columns, clock) if column]
        self.titles = [
            _TITLES.get(part, "{}").format(column.name) for _, column, part in self.encoder.scalars
        ]

    def slice(self, batch: Batch) -> Sliced:
        own = _lenient(batch)
        keys = self.encoder.scalar_keys(own) if self.titles else np.empty((len(batch), 0), np.uint64)
        times = own.times(self.clock.name, self.clock.style) if self.clock else None
        return Sliced(batch, np.ascontiguousarray(keys.T), times)

    def names(self, sliced: Sliced, slicing: int, rows: np.ndarray) -> list[str]:
        namer, field = (
            Namer(self.encoder, _lenient(sliced.batch.take(rows))),
            self.encoder.scalars[slicing].field,
        )
        skipped = len(self.titles[slicing]) + 1
        return [
            namer.name(at, field, key)[skipped:] for at, key in enumerate(sliced.keys[slicing, rows].tolist())
        ]


def _lenient(batch: Batch) -> Batch:
    """The batch with unreadable cells taken as missing: a report must not change which rows are learned."""
    own = batch.slice(0, len(batch))
    own.options, own.report = replace(batch.options, skip_bad_rows=True), lambda faults: None
    return own


def choose(schema: Schema, sample: Batch, positive: np.ndarray, asked: Sequence[str]) -> Slicer:
    """Slice by the columns asked for, or else by those of the model that split a sample best."""
    known = {column.name: column for column in schema.columns}
    others = [name for name in asked if name not in known]
    known |= {c.name: c for c in infer.infer(Schema(), _lenient(sample), positive, others, ["*"]).columns}
    for name in asked:
        if name in (schema.roles.label, schema.roles.successes, schema.roles.converted_at):
            raise InputError(f"--slice {name}: that is the outcome; slice by what is known before it")
        if known[name].kind in ("list", "sparse"):
            raise InputError(f"--slice {name}: a row has several values there, so it is in no one slice")
    time = schema.roles.time
    clock = Column(time, "time", style=schema.roles.time_style) if time else None
    clock = clock or next((column for column in known.values() if column.kind == "time"), None)
    columns = [known[name] for name in asked] or telling(schema, sample)
    return Slicer([_for_slicing(column, sample) for column in columns], clock)


def telling(schema: Schema, sample: Batch) -> list[Column]:
    """Columns whose values are few, yet share the rows out well: categories, then times, then numbers."""

    def rank(column: Column) -> tuple[int, float]:
        shares = _counts(column, sample) / len(sample)
        spread = float(
            np.exp(-(shares * np.log(shares)).sum())
        )  # as many equal values would give this entropy
        if spread < 1.1:
            return 9, 0
        if column.kind == "category" or len(shares) <= FEW:
            return (
                (0, -spread) if len(shares) <= 2 * FEW else (3 if spread < len(sample) / 200 else 9, spread)
            )
        return 1 if column.kind == "time" else 2, -spread

    ranks = {column: rank(column) for column in schema.columns[:500] if column.kind in PARTS}
    return [column for column in sorted(ranks, key=ranks.__getitem__)[:CHOSEN] if ranks[column][0] < 9]


def _counts(column: Column, sample: Batch) -> np.ndarray:
    return np.unique(keys_of(sample.column(column.name), "", ID), return_counts=True)[1]


def _for_slicing(column: Column, sample: Batch) -> Column:
    if column.kind == "time":
        return column
    if column.kind in ("category", "text") or len(_counts(column, sample)) <= FEW:
        return Column(column.name, "category")
    numbers = _lenient(sample).numbers(column.name)
    numbers = numbers[np.isfinite(numbers)]
    cuts = np.quantile(numbers, np.arange(1, RANGES) / RANGES, method="nearest") if len(numbers) else []
    # Two digits read best, unless they would run the ranges together.
    rounded = [sorted({float(f"{cut:.{digits}g}") for cut in cuts}) for digits in (2, 4, 7)]
    edges = next(edges for edges in rounded if len(edges) >= 0.7 * len(rounded[-1]))
    return Column(column.name, "number", tuple(edges))
