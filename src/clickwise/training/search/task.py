"""One event's rows, encoded once and split into earlier and later, with what all its trials share."""

import itertools
import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from clickwise.features import crosses
from clickwise.features.encoder import Encoder
from clickwise.features.keys import cross_key
from clickwise.features.rows import Rows
from clickwise.features.schema import Schema
from clickwise.learners.contract import probabilities
from clickwise.learners.dense import DenseView
from clickwise.learners.frozen import weights_of
from clickwise.learners.linear import Linear
from clickwise.learners.settings import Settings
from clickwise.training.search.imbalance import classes
from clickwise.training.search.judge import Judge

SCREENED_ROWS, SCREENED_COLUMNS = 30_000, 60
DAMPING = 5.0  # as an L2 penalty would hold back a cross's weights


class Task:
    """Trials learn from the rows before `cut`, and are judged on those at the indices `later`."""

    def __init__(self, rows: Rows, cut: int, later: np.ndarray, schema: Schema, seed: int) -> None:
        self.rows, self.cut, self.later, self.schema, self.seed = rows, cut, later, schema, seed
        self.check = rows.take(later)
        self.judge = Judge(self.check)
        # Where in every row a column's first key lies.
        self.places = {s.column.name: at for at, s in reversed(list(enumerate(Encoder(schema).scalars)))}
        self.pairs: list[str] = []
        self.view: DenseView | None = None

    def rarer(self) -> tuple[float, float]:
        """The rows of the rarer class, among the earlier rows and among the later."""
        parts = (self.rows.slice(0, self.cut), self.check)
        earlier, later = (float(np.count_nonzero(classes(rows), axis=1).min()) for rows in parts)
        return earlier, later

    def latest(self, count: int, end: int) -> Rows:
        return self.rows.slice(max(end - count, 0), end)

    def patterns(self, cross: Any) -> list[str]:
        """The crosses that a candidate's setting stands for, beside the schema's own."""
        return self.pairs[:cross] if isinstance(cross, int) else list(cross)

    def crossed(self, rows: Rows, patterns: list[str]) -> Rows:
        table = crosses.table_of(replace(self.schema, cross=(*self.schema.cross, *patterns)))
        return crosses.cross(rows, table, len(self.schema.columns))

    def fit_view(self) -> None:
        self.view = DenseView.fit(self.rows.slice(0, self.cut))

    def screen_pairs(self, deadline: float = math.inf) -> None:
        """Rank pairs of columns by how much a linear model's errors agree among the rows that share both values."""
        rows = self.latest(SCREENED_ROWS, self.cut)
        p = probabilities(Linear(Settings(start_rate=start_rate(rows))).learn(self.crossed(rows, [])))
        errors, bends = weights_of(rows) * (rows.labels - p), weights_of(rows) * p * (1 - p)
        names = sorted(self.places, key=self.places.__getitem__)[:SCREENED_COLUMNS]
        keys = {name: rows.keys[rows.offsets[:-1] + self.places[name]] for name in names}
        gains, mask = {}, np.uint64((1 << rows.size.bit_length()) - 1)
        for first, second in itertools.combinations(names, 2):
            if time.monotonic() > deadline:
                break
            cells = (cross_key(keys[first], keys[second]) & mask).astype(np.int64)
            # Each row's error times the sum of the others' in its cell, which is 0 on average if the cross is idle.
            others = np.bincount(cells, errors)[cells] - errors
            gains[f"{first}:{second}"] = errors @ (others / (np.bincount(cells, bends)[cells] + DAMPING))
        self.pairs = sorted(gains, key=lambda pair: -gains[pair])


def start_rate(rows: Rows) -> float:
    if rows.base.any():
        return 0.5
    negatives, positives = classes(rows).sum(1)
    return min(float(f"{(positives + 0.5) / (negatives + positives + 1):.3g}"), 0.999)
