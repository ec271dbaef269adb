"""Sums by slot for several variants at once. A slot is one slice, or one stretch of time.

Variant 0 is the control. Differences from it are summed row by row, which is what makes the intervals
paired: the luck that all variants share cancels.
"""

from typing import NamedTuple

import numpy as np

from clickwise.evaluation import metrics
from clickwise.evaluation.metrics import EPSILON, row_loss, row_squared_error, score_bin
from clickwise.jit import inline, lean_kernel

# A slot's numbers: these four, then each of the seven below for every variant.
ROWS, WEIGHT, POSITIVES, WEIGHT_SQUARES = range(4)
SHARED = 4
# SPREAD sums squared differences from the control; LUCK, the variance that drawing labels gives them.
PREDICTED, LOSS, LOSS_SPREAD, LOSS_LUCK, SQUARED, SQUARED_SPREAD, SQUARED_LUCK = range(7)
STATISTICS = 7

# Slices get a coarser histogram than the total does: 8 bins to a doubling, for odds of 2^-22 to 2^10.
BINS, BIN_WIDTH = 256, np.log(2) / 8
_SHIFT, _FIRST = metrics.BITS - 3, (-22 - metrics.LOWEST_OCTAVE) * 8
_BLOCK = 64
U = np.uint64


class Tally(NamedTuple):
    """`sums[slot, number]` and `histogram[slot, label, bin, variant]`: about 4 kB a slot and variant."""

    sums: np.ndarray
    histogram: np.ndarray

    @staticmethod
    def empty(slots: int, variants: int) -> "Tally":
        return Tally(np.zeros((slots, SHARED + STATISTICS * variants)), np.zeros((slots, 2, BINS, variants)))

    def add(
        self, slots: np.ndarray, p: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: bool
    ) -> None:
        """Add row i, which variant v scored `p[v, i]`, to each of `slots[:, i]`. Weights may be empty.

        With `counts`, a weight is that many outcomes. Otherwise it scales one outcome, and its luck with it.
        """
        y, w = labels.astype(float), weights.astype(float) if len(weights) else np.ones(len(labels))
        scratch = np.empty((_BLOCK, self.sums.shape[1])), np.empty((len(p), _BLOCK), np.uint32)
        _add(self.sums, self.histogram.reshape(-1), slots, p, y, w, w if counts else w * w, *scratch)

    def part(self, start: int, stop: int) -> "Tally":
        """Some slots, sharing this tally's memory."""
        return Tally(self.sums[start:stop], self.histogram[start:stop])

    def move(self, source: int, target: int) -> None:
        """Add one slot to another, and empty it."""
        for array in self:
            array[target] += array[source]
            array[source] = 0

    def pooled(self, groups: list[list[int]]) -> "Tally":
        """A new tally with one slot for each group of these."""
        pooled = Tally.empty(len(groups), self.histogram.shape[-1])
        for target, group in enumerate(groups):
            for source in group:
                pooled.sums[target] += self.sums[source]
                pooled.histogram[target] += self.histogram[source]
        return pooled

    def statistic(self, which: int) -> np.ndarray:
        """One of the per-variant sums, as [variant, slot]."""
        variants = self.histogram.shape[-1]
        return self.sums[:, SHARED + which * variants :][:, :variants].T


@inline
def _describe(
    p: np.ndarray, control: np.ndarray, y: np.ndarray, w: np.ndarray, w2: np.ndarray, v: int, out: np.ndarray
) -> None:
    """Write one variant's numbers for a block of rows, the control's being there already."""
    step = U((out.shape[1] - SHARED) // STATISTICS)
    first, at = U(SHARED), U(SHARED + v)
    for i in range(len(p)):
        loss, squared = w[i] * row_loss(p[i], y[i]), w[i] * row_squared_error(p[i], y[i])
        out[i, at + U(PREDICTED) * step] = w[i] * p[i]
        out[i, at + U(LOSS) * step], out[i, at + U(SQUARED) * step] = loss, squared
        out[i, at + U(LOSS_SPREAD) * step] = (loss - out[i, first + U(LOSS) * step]) ** 2
        out[i, at + U(SQUARED_SPREAD) * step] = (squared - out[i, first + U(SQUARED) * step]) ** 2
        # If neither is better, the truth lies between them. Log odds are taken to first order.
        middle, gap = (p[i] + control[i]) / 2, w2[i] * (p[i] - control[i]) ** 2
        variance = max(middle * (1.0 - middle), EPSILON)
        out[i, at + U(LOSS_LUCK) * step] = gap / variance
        out[i, at + U(SQUARED_LUCK) * step] = 4.0 * gap * variance


@lean_kernel
def _add(
    sums: np.ndarray,
    histogram: np.ndarray,
    slots: np.ndarray,
    p: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    numbers: np.ndarray,
    places: np.ndarray,
) -> None:
    """In blocks of rows, so that each loop is short and free of branches, and cache misses overlap."""
    variants = len(p)
    half = U(BINS * variants)
    for start in range(0, len(labels), _BLOCK):
        block = slice(start, start + _BLOCK)
        y, w, w2 = labels[block], weights[block], squares[block]
        for i in range(len(y)):
            numbers[i, ROWS], numbers[i, WEIGHT] = 1.0, w[i]
            numbers[i, POSITIVES], numbers[i, WEIGHT_SQUARES] = w[i] * y[i], w2[i]
        for v in range(variants):
            scores = p[v, block]
            _describe(scores, p[0, block], y, w, w2, v, numbers)
            for i in range(len(y)):
                places[v, i] = min(max((score_bin(scores[i]) >> _SHIFT) - _FIRST, 0), BINS - 1) * variants + v
        for slicing in range(len(slots)):
            slot = slots[slicing, block]
            for i in range(len(y)):
                target, source = sums[U(slot[i])], numbers[i]
                for k in range(len(target)):
                    target[k] += source[k]
            for i in range(len(y)):
                label = U(y[i] == 1.0)
                at, share = (U(2 * slot[i]) + label) * half, 1.0 - y[i] + label
                for v in range(variants):
                    histogram[at + places[v, i]] += w[i] * share
                if share < 1.0:  # a row of counts has both labels
                    for v in range(variants):
                        histogram[at + half + places[v, i]] += w[i] * y[i]
