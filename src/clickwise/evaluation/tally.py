"""Sums by slot for several variants at once. A slot is one slice, or one stretch of time.

Variant 0 is the control. Differences from it are summed row by row, which is what makes the intervals
paired: the luck that all variants share cancels.
"""

from typing import NamedTuple

import numpy as np

from clickwise.evaluation import metrics
from clickwise.evaluation.metrics import EPSILON, row_loss, row_squared_error, score_bin
from clickwise.jit import lean_kernel

# A slot's numbers: these four, then each of the seven below for every variant.
ROWS, WEIGHT, POSITIVES, WEIGHT_SQUARES = range(4)
SHARED = 4
# SPREAD sums squared differences from the control; LUCK, the variance that drawing labels gives them.
PREDICTED, LOSS, LOSS_SPREAD, LOSS_LUCK, SQUARED, SQUARED_SPREAD, SQUARED_LUCK = range(7)
STATISTICS = 7

# Slices get a coarser histogram than the total does: 8 bins to a doubling, for odds of 2^-22 to 2^10.
BINS, BIN_WIDTH = 256, np.log(2) / 8
_SHIFT, _FIRST = metrics.BITS - 3, (-22 - metrics.LOWEST_OCTAVE) * 8


class Tally(NamedTuple):
    """`sums[slot, number]` and `histogram[slot, label, bin, variant]`: about 4 kB a slot and variant."""

    sums: np.ndarray
    histogram: np.ndarray

    @staticmethod
    def empty(slots: int, variants: int) -> "Tally":
        return Tally(np.zeros((slots, SHARED + STATISTICS * variants)), np.zeros((slots, 2, BINS, variants)))

    def add(self, slots: np.ndarray, p: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        """Add row i, which variant v scored `p[v, i]`, to each of `slots[:, i]`. Weights may be empty."""
        scratch = np.empty(self.sums.shape[1]), np.empty(len(p), np.uint32)
        _add(self.sums, self.histogram, slots, p, labels, weights, *scratch)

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


@lean_kernel
def _add(
    sums: np.ndarray,
    histogram: np.ndarray,
    slots: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    row: np.ndarray,
    bins: np.ndarray,
) -> None:
    variants = len(bins)
    for i in range(len(labels)):
        y, w = np.float64(labels[i]), np.float64(weights[i]) if len(weights) else np.float64(1.0)
        row[ROWS], row[WEIGHT], row[POSITIVES], row[WEIGHT_SQUARES] = 1.0, w, w * y, w * w
        control = probabilities[0, i]
        for v in range(variants):
            p, at = probabilities[v, i], SHARED + v
            loss, squared = w * row_loss(p, y), w * row_squared_error(p, y)
            row[at + PREDICTED * variants] = w * p
            row[at + LOSS * variants], row[at + SQUARED * variants] = loss, squared
            row[at + LOSS_SPREAD * variants] = (loss - row[SHARED + LOSS * variants]) ** 2
            row[at + SQUARED_SPREAD * variants] = (squared - row[SHARED + SQUARED * variants]) ** 2
            # If neither is better, the truth lies between them. Log odds are taken to first order.
            middle, gap = (p + control) / 2, (w * (p - control)) ** 2
            variance = max(middle * (1.0 - middle), EPSILON)
            row[at + LOSS_LUCK * variants] = gap / variance
            row[at + SQUARED_LUCK * variants] = 4.0 * gap * variance
            bins[v] = min(max((score_bin(p) >> _SHIFT) - _FIRST, 0), BINS - 1)
        for slicing in range(len(slots)):
            slot = np.uint64(slots[slicing, i])
            for k in range(len(row)):
                sums[slot, k] += row[k]
            if y < 1.0:
                for v in range(variants):
                    histogram[slot, 0, bins[v], v] += w * (1.0 - y)
            if y > 0.0:
                for v in range(variants):
                    histogram[slot, 1, bins[v], v] += w * y
