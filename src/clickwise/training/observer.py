"""Look on while one model or several score a log, and gather what a report shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clickwise.data.batch import Batch
from clickwise.data.options import column_list
from clickwise.data.source import Source
from clickwise.evaluation import slicer
from clickwise.evaluation.breakdown import Breakdown
from clickwise.evaluation.findings import Findings
from clickwise.evaluation.metrics import Metrics
from clickwise.evaluation.slicer import Sliced
from clickwise.features.infer import with_time_style
from clickwise.features.keys import mix
from clickwise.features.layout import Columns
from clickwise.features.rows import Rows
from clickwise.features.schema import Schema
from clickwise.training.window import read_window

SAMPLE = 30_000  # rows of the window, evenly spaced, from which slicings are chosen
BY_PREDICTION = "prediction"
_BANDS = np.array([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.7, 0.9, 1])


class Observer:
    """A `Watch`. With several `variants`, `add` takes a row of probabilities for each, the control's first."""

    def __init__(
        self, slices: Columns | None = None, variants: Sequence[str] = ("model",), time: str | None = None
    ) -> None:
        self.slices, self.variants, self.time = column_list(slices), variants, time
        self.metrics = [Metrics() for _ in variants]
        self.columns: Sequence[str] = ()

    def start(self, source: Source, schema: Schema) -> None:
        self.source, asked = source, source.match(self.slices)
        if self.time:
            schema = replace(schema, roles=replace(schema.roles, time=source.find(self.time)))
        inputs = [*schema.column_names, *filter(source.has, schema.roles.columns()), *asked]
        window = read_window(source, schema.roles, list(dict.fromkeys(inputs)))
        spaced = np.linspace(0, len(window.batch) - 1, min(len(window.batch), SAMPLE)).round().astype(int)
        self.sample = window.batch.take(spaced)
        schema = with_time_style(schema, self.sample) if self.time else schema
        self.slicer = slicer.choose(schema, self.sample, window.positive[spaced], asked)
        self.columns = self.slicer.columns
        # Sparse files have no column to slice by, so their rows go by what the control predicts.
        titles = self.slicer.titles or [BY_PREDICTION]
        self.breakdown = Breakdown(
            self.variants, titles, self.slicer.clock is not None, bool(schema.roles.trials)
        )

    def prepare(self, batch: Batch) -> Sliced:
        return self.slicer.slice(batch)

    def add(self, prepared: Sliced, rows: Rows, probabilities: np.ndarray) -> None:
        p, labels, weights = (
            np.atleast_2d(probabilities),
            rows.labels,
            rows.weights if len(rows.weights) else None,
        )
        if (bad := prepared.batch.bad) is not None:
            good, (batch, keys, times) = np.flatnonzero(~bad), prepared
            prepared = Sliced(batch.take(good), keys[:, good], None if times is None else times[good])
            p, labels, weights = p[:, good], labels[good], None if weights is None else weights[good]
        for metrics, own in zip(self.metrics, p, strict=True):
            metrics.add(own, labels, weights)
        keys = prepared.keys
        if not self.slicer.titles:
            bands = np.searchsorted(_BANDS[1:-1], p[0], "right")
            keys = mix(bands.astype(np.uint64))[None]

        def names(slicing: int, picked: np.ndarray) -> list[str]:
            if self.slicer.titles:
                return self.slicer.names(prepared, slicing, picked)
            return [f"[{_BANDS[band]:g}, {_BANDS[band + 1]:g})" for band in bands[picked]]

        self.breakdown.add(p, labels, weights, keys, names, prepared.times)

    def findings(self) -> Findings:
        return self.breakdown.findings(self.metrics)
