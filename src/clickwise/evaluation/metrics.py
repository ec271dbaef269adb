"""Log loss, AUC and their kin, gathered batch by batch.

A label is the share of a row's weight that is positive, so a row of counts (label successes / trials,
weight trials) equals that many single rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clickwise.errors import InputError
from clickwise.jit import inline, lean_kernel, reinterpret

EPSILON = 1e-15  # keeps the loss of a certain and wrong prediction finite

# Scores are binned by the leading bits of their odds, so bins are as fine at a 0.01% rate as at 50%.
LOWEST_OCTAVE, OCTAVES, BITS = -28, 48, 7
BINS = OCTAVES << BITS

ROWS, LOSS, SQUARED, PREDICTED = range(4)
UNWEIGHTED = np.empty(0, np.float32)


@dataclass(frozen=True)
class Summary:
    """Metrics over some rows. All but `rows` are weighted, and means over no rows are NaN."""

    rows: int
    weight: float
    positives: float
    log_loss: float
    auc: float | None  # None without both classes
    squared_error: float
    predicted_rate: float
    observed_rate: float
    gain: float | None  # share of the best constant's log loss that is saved; None without both classes


@inline
def row_loss(p: float, y: float) -> float:
    """Log loss of one prediction."""
    if y * (1.0 - y) == 0.0:  # one logarithm, and no branch on the label
        return -math.log(max(y * p + (1.0 - y) * (1.0 - p), EPSILON))
    return -y * math.log(max(p, EPSILON)) - (1.0 - y) * math.log(max(1.0 - p, EPSILON))


@inline
def row_squared_error(p: float, y: float) -> float:
    """Mean of (p - outcome)^2 over the outcomes that the row stands for."""
    return (p - y) * (p - y) + y * (1.0 - y)


@inline
def score_bin(p: float) -> int:
    """The histogram bin of a probability: 128 to each doubling of the odds."""
    bits = reinterpret(p / (1.0 - p), np.int64)
    return min(max((bits >> (52 - BITS)) - ((1023 + LOWEST_OCTAVE) << BITS), 0), BINS - 1)


@inline
def record(sums: np.ndarray, histogram: np.ndarray, p: float, y: float, weight: float) -> None:
    """Add one row to the arrays of a `Metrics`; for kernels that handle a row at a time."""
    sums[ROWS] += 1.0
    sums[LOSS] += weight * row_loss(p, y)
    sums[SQUARED] += weight * row_squared_error(p, y)
    sums[PREDICTED] += weight * p
    at = score_bin(p)
    histogram[at, 0] += weight * (1.0 - y)
    histogram[at, 1] += weight * y


@lean_kernel
def _record_rows(
    sums: np.ndarray, histogram: np.ndarray, p: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> None:
    for i in range(len(p)):
        record(sums, histogram, p[i], np.float64(labels[i]), np.float64(weights[i]) if len(weights) else 1.0)


def kernel_arrays(probabilities: Any, labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three as kernels take them. No weights become an empty array."""
    p, y = np.require(probabilities, np.float64, ("C", "W")), np.require(labels, np.float32, ("C", "W"))
    w = UNWEIGHTED if weights is None else np.require(weights, np.float32, ("C", "W"))
    if p.ndim != 1 or y.shape != p.shape or (weights is not None and w.shape != p.shape):
        raise InputError("probabilities, labels and weights must be flat arrays of the same length")
    return p, y, w


def histogram_auc(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """AUC from weights in rising bins along the last axis, ties counting half; NaN without both classes."""
    below = np.cumsum(negatives, axis=-1) - negatives / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return (positives * below).sum(-1) / (positives.sum(-1) * negatives.sum(-1))


class Metrics:
    """Metrics in flat memory. Rows are summed in order, so any split into batches gives the same bits."""

    def __init__(self) -> None:
        self.sums = np.zeros(4)
        self.histogram = np.zeros((BINS, 2))  # negative and positive weight by score

    @property
    def rows(self) -> int:
        return int(self.sums[ROWS])

    def add(self, probabilities: Any, labels: Any, weights: Any = None) -> None:
        _record_rows(self.sums, self.histogram, *kernel_arrays(probabilities, labels, weights))

    def merge(self, other: Self) -> None:
        """Take in the rows that `other` has seen."""
        self.sums += other.sums
        self.histogram += other.histogram

    def summary(self) -> Summary:
        negatives, positives = self.histogram.sum(axis=0).tolist()
        weight = negatives + positives
        totals = [*self.sums[[LOSS, SQUARED, PREDICTED]].tolist(), positives]
        loss, squared, predicted, rate = (total / weight if weight else math.nan for total in totals)
        mixed = 0 < rate < 1
        auc, gain = (self._auc(), 1 - loss / row_loss(rate, rate)) if mixed else (None, None)
        return Summary(int(self.sums[ROWS]), weight, positives, loss, auc, squared, predicted, rate, gain)

    def _auc(self) -> float:
        return float(histogram_auc(*self.histogram.T))

    def arrays(self) -> dict[str, np.ndarray]:
        """The state, without its empty bins: at most 110 kB, and usually a fifth of that."""
        used = np.flatnonzero(self.histogram.any(axis=1))
        return {"sums": self.sums.copy(), "bins": used.astype(np.uint16), "counts": self.histogram[used]}

    @staticmethod
    def restore(arrays: Mapping[str, np.ndarray]) -> "Metrics":
        """The metrics whose `arrays()` these are."""
        metrics = Metrics()
        metrics.sums[:] = arrays["sums"]
        metrics.histogram[arrays["bins"]] = arrays["counts"]
        return metrics


class ExactMetrics(Metrics):
    """Metrics whose AUC is exact, at the price of keeping every score.

    That takes 8 bytes a row, and about 16 during `summary`; with weights, 16 and about 48.
    """

    def __init__(self) -> None:
        super().__init__()
        # For negatives and for positives: each batch's scores, with their weights unless all are 1.
        self._kept: tuple[list[tuple[np.ndarray, np.ndarray | None]], ...] = ([], [])

    def add(self, probabilities: Any, labels: Any, weights: Any = None) -> None:
        p, y, w = kernel_arrays(probabilities, labels, weights)
        _record_rows(self.sums, self.histogram, p, y, w)
        for kept, share in zip(self._kept, (1 - y, y), strict=True):
            rows = np.flatnonzero(share > 0)
            mass = share[rows] * w[rows].astype(np.float64) if len(w) else share[rows]
            kept.append((p[rows], None if (mass == 1).all() else mass))

    def merge(self, other: Self) -> None:
        super().merge(other)
        for kept, more in zip(self._kept, other._kept, strict=True):
            kept.extend(more)

    def _auc(self) -> float:
        (negatives, negative_mass), (positives, positive_mass) = map(_in_order, self._kept)
        before = None if negative_mass is None else np.concatenate([[0.0], np.cumsum(negative_mass)])
        pairs = 0.0
        for side in ("left", "right"):  # their mean counts a tie as half
            below = np.searchsorted(negatives, positives, side)
            pairs += np.average(below if before is None else before[below], weights=positive_mass) / 2
        return float(pairs / (len(negatives) if before is None else before[-1]))


def _in_order(batches: list[tuple[np.ndarray, np.ndarray | None]]) -> tuple[np.ndarray, np.ndarray | None]:
    scores = np.concatenate([scores for scores, _ in batches])
    if all(mass is None for _, mass in batches):
        scores.sort()
        return scores, None
    order = np.argsort(scores)
    masses = [np.ones(len(scores)) if mass is None else mass for scores, mass in batches]
    return scores[order], np.concatenate(masses, dtype=np.float64)[order]


def exact_metrics(probabilities: Any, labels: Any, weights: Any = None) -> Summary:
    """Metrics of whole arrays, with the exact AUC."""
    p, y, w = kernel_arrays(probabilities, labels, weights)
    for name, values in (("probabilities", p), ("labels", y)):
        if len(values) and not 0 <= values.min() <= values.max() <= 1:
            raise InputError(f"{name} must lie between 0 and 1, with none missing")
    if len(w) and not 0 <= w.min() <= w.max() < math.inf:
        raise InputError("weights must be finite and not negative, with none missing")
    metrics = ExactMetrics()
    metrics.add(p, y, None if weights is None else w)
    return metrics.summary()
