"""From sums to findings: each variant's metrics in each slice, and which changes are more than noise."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clickwise.evaluation import tally as at
from clickwise.evaluation.metrics import histogram_auc
from clickwise.evaluation.tally import Tally

METRICS = {"log_loss": "Log loss", "auc_loss": "1 - AUC", "squared_error": "Squared error"}
FALSE_ALARMS = 0.05
Z_95 = 1.96


class Measure(NamedTuple):
    """One metric, lower being better. Arrays are [variant, slice], and NaN where it has no value."""

    value: np.ndarray
    change: np.ndarray  # (variant - control) / control
    error: np.ndarray  # standard error of the change
    verdict: np.ndarray  # -1 clearly better, 1 clearly worse, 0 not told from noise; see `judge`


@dataclass
class Slicing:
    """The rows divided one way: by the values of a column, by time, or not at all."""

    name: str
    slices: list[Any]
    rows: np.ndarray
    weight: np.ndarray
    positives: np.ndarray
    predicted: np.ndarray  # [variant, slice]: expected positives
    measures: dict[str, Measure]

    @staticmethod
    def of(name: str, slices: list[Any], tally: Tally, aucs: np.ndarray | None = None) -> "Slicing":
        """The findings in a tally that has one slot for each of `slices`. `aucs` are finer ones, if known."""
        rows, weight, positives = (tally.sums[:, k] for k in (at.ROWS, at.WEIGHT, at.POSITIVES))
        with np.errstate(invalid="ignore", divide="ignore"):
            loss, loss_variance = _paired(tally, at.LOSS, at.LOSS_SPREAD, at.LOSS_LUCK)
            squared, squared_variance = _paired(tally, at.SQUARED, at.SQUARED_SPREAD, at.SQUARED_LUCK)
            auc_loss, auc_variance = _auc_loss(tally, loss_variance)
            measures = {
                "log_loss": _measure(loss / weight, loss_variance / weight**2),
                "auc_loss": _measure(auc_loss if aucs is None else 1 - aucs, auc_variance),
                "squared_error": _measure(squared / weight, squared_variance / weight**2),
            }
        return Slicing(
            name, slices, rows.astype(int), weight, positives, tally.statistic(at.PREDICTED), measures
        )


def _measure(value: np.ndarray, variance: np.ndarray) -> Measure:
    control = np.where(value[0] > 0, value[0], np.nan)
    change = np.where(value == value[0], 0.0, value / control - 1)
    return Measure(value, change, np.sqrt(variance) / control, np.zeros(value.shape, np.int8))


def _paired(tally: Tally, total: int, spread: int, luck: int) -> tuple[np.ndarray, np.ndarray]:
    """A sum over rows, and the variance of its difference from the control's.

    The spread seen between rows is far too small in a slice that happens to have few positives,
    so the variance is at least what drawing the labels would give.
    """
    sums = tally.statistic(total)
    seen = tally.statistic(spread) - (sums - sums[0]) ** 2 / tally.sums[:, at.ROWS]
    return sums, np.maximum(seen, tally.statistic(luck))


def _auc_loss(tally: Tally, loss_variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1 - AUC, and an approximate, mostly cautious variance of its difference from the control's.

    AUC is linear in the sum of the positives' ranks. A row's rank moves by its change in log odds times
    the density of scores around it, and the variance of those changes is known from the log loss.
    """
    negative, positive = tally.histogram.transpose(1, 3, 0, 2)
    weight, positives, squares = (tally.sums[:, k] for k in (at.WEIGHT, at.POSITIVES, at.WEIGHT_SQUARES))
    pairs = positives * (weight - positives)
    mass = negative + positive
    mixed = (
        np.where(mass > 0, negative * positive / mass, 0) + 1e-9 * mass
    )  # where labels could go either way
    density = (mixed * mass**2).sum(-1) / mixed.sum(-1) / (weight * at.BIN_WIDTH) ** 2
    # Moving all log odds alike changes no rank. With weights, that part cannot be told apart.
    predicted = tally.statistic(at.PREDICTED)
    middle = (predicted + predicted[0]) / 2
    shift = (predicted - predicted[0]) ** 2 / (middle * (1 - middle / weight))
    moved = np.maximum(loss_variance - np.where(squares == weight, shift, 0), 0)
    unpaired = squares * pairs / weight**2 / 3
    ranks = np.minimum(np.maximum(density, density[0]) * moved, unpaired)
    # Pairs within one bin count as ties, which may hide an order that the scores do have.
    tied = (negative * positive).sum(-1) / pairs
    binning = np.maximum(tied, tied[0]) * at.BIN_WIDTH / 20 * (loss_variance > 0)
    return 1 - histogram_auc(negative, positive), ranks * (weight / pairs) ** 2 + binning**2


def judge(slicings: list[Slicing]) -> None:
    """Fill in the verdicts, allowing for the number of cells that are looked at together.

    Each variant's gains, and apart from them its losses, go through Benjamini and Hochberg's procedure,
    so that many true gains do not let false losses through. If no variant differs from the control,
    the chance of any verdict on a metric is about `FALSE_ALARMS`.
    """
    for metric in METRICS if slicings else ():
        measures = [slicing.measures[metric] for slicing in slicings]
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = np.nan_to_num(np.hstack([measure.change / measure.error for measure in measures]))
        level = FALSE_ALARMS / (2 * max(len(scores) - 1, 1))
        verdicts = np.array([_discoveries(z, level) - _discoveries(-z, level) for z in scores])
        edges = np.cumsum([len(slicing.slices) for slicing in slicings])[:-1]
        for measure, verdict in zip(measures, np.split(verdicts, edges, axis=1), strict=True):
            measure.verdict[:] = verdict


def _discoveries(scores: np.ndarray, level: float) -> np.ndarray:
    chances = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in scores.tolist()])
    ordered = np.sort(chances)
    passing = ordered[ordered <= level * np.arange(1, len(ordered) + 1) / len(ordered)]
    return (chances <= passing.max(initial=-1)).astype(np.int8)
