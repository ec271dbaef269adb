"""Several variants' metrics in total, by slice and over time, gathered in one pass and in flat memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clickwise.errors import InputError
from clickwise.evaluation import largest, timeline
from clickwise.evaluation.changes import Slicing, judge
from clickwise.evaluation.findings import Findings
from clickwise.evaluation.metrics import Metrics, kernel_arrays
from clickwise.evaluation.tally import ROWS, Tally

LEAST_ROWS = 50  # reports get passed around, and a rare value may point to a person
MOST_SLICES = 1000
MOST_PAIRS = 512  # of a variant and a slicing, each up to 5 MB
OTHER = "(other)"

# Given a slicing's index and some rows of the batch, the names of those rows' slices.
Namer = Callable[[int, np.ndarray], Sequence[str]]


def check_size(variants: int, slicings: int) -> None:
    if variants * slicings > MOST_PAIRS:
        raise InputError(
            f"{variants} variants by {slicings} slicings is more than the {MOST_PAIRS} pairs that a "
            "report holds; give --slice fewer columns"
        )


class Breakdown:
    """Takes batches in order. The first variant is the control. With `counts`, weights are numbers of trials."""

    def __init__(
        self, variants: Sequence[str], slicings: Sequence[str], timed: bool = False, counts: bool = False
    ) -> None:
        check_size(len(variants), len(slicings))
        self.variants, self.slicings, self.counts, self.rows = list(variants), list(slicings), counts, 0
        # One array holds every slicing's slots, then the timeline's.
        self.starts = (largest.SLOTS + 1) * np.arange(len(slicings) + 1, dtype=np.int32)
        self.tally = Tally.empty(self.starts[-1] + timeline.SLOTS + 1, len(variants))
        self.parts = [self.tally.part(start, start + largest.SLOTS + 1) for start in self.starts[:-1]]
        self.largest = [largest.Largest() for _ in slicings]
        self.names: list[dict[int, str]] = [{} for _ in slicings]
        self.timeline = timeline.Timeline(self.tally.part(self.starts[-1], len(self.tally.sums)), timed)

    def add(
        self, probabilities: Any, labels: Any, weights: Any, keys: np.ndarray, name: Namer, times: Any = None
    ) -> None:
        """Add rows: `probabilities[variant, row]`, and `keys[slicing, row]`, the hash of each row's slice."""
        p = np.require(probabilities, np.float64, ("C", "W"))
        _, y, w = kernel_arrays(p[0], labels, weights)
        if not len(y):
            return
        slots = np.empty((len(self.starts), len(y)), np.int32)
        for index, names in enumerate(self.names):
            taken, rows = self.largest[index].assign(
                np.ascontiguousarray(keys[index]).view(np.int64), slots[index]
            )
            for slot, text in zip(taken.tolist(), name(index, rows) if len(rows) else (), strict=True):
                if slot in names:
                    self.parts[index].move(slot, largest.OTHER)
                names[slot] = text
        slots[-1] = self.timeline.assign(times if self.timeline.timed else self.rows + np.arange(len(y)))
        slots += self.starts[:, None]
        self.tally.add(slots, p, y, w, self.counts)
        self.rows += len(y)

    def findings(self, metrics: Sequence[Metrics]) -> Findings:
        """What the rows so far show. `metrics` are the variants' totals over them, for their finer AUC."""
        everything = [*self.timeline.slots.values(), timeline.UNTIMED]
        aucs = np.array([[m.summary().auc] for m in metrics], float)
        total = Slicing.of("", ["All"], self.timeline.tally.pooled([everything]), aucs)
        slicings = [self._slicing(index) for index in range(len(self.slicings))]
        judge([total])
        judge(slicings)
        return Findings(self.variants, list(metrics), total, slicings, *self.timeline.slicing(LEAST_ROWS))

    def _slicing(self, index: int) -> Slicing:
        rows, groups = self.parts[index].sums[:, ROWS], dict[str, list[int]]()
        for slot, name in self.names[index].items():
            groups.setdefault(name, []).append(slot)
        sizes = {name: rows[slots].sum() for name, slots in groups.items() if name != OTHER}
        named = sorted((n for n in sizes if sizes[n] >= LEAST_ROWS), key=lambda n: (-sizes[n], n))
        kept = {name: groups.pop(name) for name in named[:MOST_SLICES]}
        rest = [largest.OTHER, *(slot for slots in groups.values() for slot in slots)]
        if rows[rest].sum():
            kept[OTHER] = rest
        return Slicing.of(self.slicings[index], list(kept), self.parts[index].pooled(list(kept.values())))
