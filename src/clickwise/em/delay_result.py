"""What a delayed-feedback fit says about its log."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clickwise.em.delay_model import DelayFit
from clickwise.em.loop import Run
from clickwise.em.results import Result
from clickwise.errors import notice
from clickwise.features.conversions import is_calendar, moment
from clickwise.features.rows import Rows
from clickwise.learners.contract import probabilities
from clickwise.learners.objective import Design
from clickwise.learners.table import Table
from clickwise.model.model import Model
from clickwise.model.pieces import Piece, scored
from clickwise.model.scoring import scores

AGE_BANDS = 20
_CURVE_ROWS, _BAND_ROWS = 2000, 400_000
_DOUBTFUL = 0.25  # the share of conversions expected after the oldest click's age that makes the rate a guess
_UNITS = {"years": 31_557_600.0, "days": 86_400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


class Timeline(NamedTuple):
    """Each click's age at the cut-off, and its delay or NaN, in seconds."""

    ages: np.ndarray
    delays: np.ndarray
    window: float | None
    grain: float  # of the log's times; half of it has been added to each age
    cutoff: float


class Effect(NamedTuple):
    feature: str
    odds: float  # the factor on the odds of converting
    speed: float  # the factor on the hazard


@dataclass(frozen=True, repr=False)
class DelayResult(Result):
    """`model` is an ordinary model, of the chance that a click converts in the end (or within the window)."""

    model: Model
    fit: DelayFit
    keys: Table  # the slots of the fit's features
    cutoff: float
    grain: float
    rows: int
    observed_rate: float  # with pending conversions counted as none
    eventual_rate: float
    beyond: float  # the share of conversions expected to take longer than any click has had
    median_delay: float | None  # None if longer than that
    curve: dict[str, np.ndarray]  # `delay`, and the `share` of conversions that take no longer
    bands: dict[str, np.ndarray]  # by `age`: the rate `observed`, `expected` by now, and `eventual`
    effects: list[Effect]

    @property
    def run(self) -> Run:
        return self.fit.run

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    @property
    def pending(self) -> float:
        """The share of the conversions that are still to come."""
        return max(1.0 - self.observed_rate / self.eventual_rate, 0.0)

    def unit(self, span: float) -> tuple[str, float]:
        """The unit that suits a span of time, and its seconds."""
        if not is_calendar(self.cutoff):
            return "units", 1.0
        return next((unit for unit in _UNITS.items() if span >= 2 * unit[1]), ("seconds", 1.0))

    def still_to_convert(self, data: Any, ages: Any, by_age: Any = math.inf, **reading: Any) -> np.ndarray:
        """For clicks with no conversion at `ages` (seconds): the chance of one, before they reach `by_age`."""
        weights = np.column_stack([self.fit.rate_weights, self.fit.speed_weights])
        intercepts, weights[0] = weights[0].copy(), 0.0  # slot 0 is also where unknown features are found

        def work(piece: Piece) -> np.ndarray:
            def margins(column: int) -> Callable[[Rows], np.ndarray]:
                return lambda rows: _sums(rows, weights[self.keys.find(rows.keys), column])

            return np.column_stack([scores(piece, margins(column)) for column in (0, 1)])

        found = np.vstack(list(scored(self.model.open(data, reading), self.model.encoder, work))) + intercepts
        rates = probabilities(found[:, 0])
        now, then = (
            self.fit.baseline.late(found[:, 1], np.add(age, self.grain / 2)) for age in (ages, by_age)
        )
        return rates * np.maximum(now - then, 0.0) / (1.0 - rates + rates * now)

    def columns(self) -> dict[str, Any]:
        """A row for each band of age."""
        return self.bands

    def figures(self) -> dict[str, Any]:
        names = ("rows", "observed_rate", "eventual_rate", "pending", "beyond", "median_delay")
        return {"cutoff": moment(self.cutoff), "shape": self.fit.shape} | {n: getattr(self, n) for n in names}

    def summary(self) -> dict[str, Any]:
        more = {"features": len(self.fit.rate_weights) - 1, "bic": self.fit.bic, "by_age": self.bands}
        return self.run.summary() | {"log_likelihood": self.log_likelihood} | self.figures() | more

    def __repr__(self) -> str:
        return f"DelayResult(observed_rate={self.observed_rate:.4g}, eventual_rate={self.eventual_rate:.4g})"


def _sums(rows: Rows, weights: np.ndarray) -> np.ndarray:
    return np.bincount(rows.owners(), weights * rows.values if len(rows.values) else weights, rows.size)


def describe(
    fit: DelayFit,
    model: Model,
    design: Design,
    timeline: Timeline,
    weights: np.ndarray | None,
    keys: Table,
) -> DelayResult:
    rates, seen = fit.rate(design), ~np.isnan(timeline.delays)
    observed, eventual = (float(np.average(part, weights=weights)) for part in (seen, rates))

    rows = np.flatnonzero(np.random.default_rng(0).random(design.rows, np.float32) < _BAND_ROWS / design.rows)
    speeds, ages, rates = design.take(rows).margins(fit.speed_weights), timeline.ages[rows], rates[rows]
    mass = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
    edges = np.quantile(ages, np.arange(1, AGE_BANDS) / AGE_BANDS)
    band = np.unique(np.searchsorted(edges, ages), return_inverse=True)[1]
    by_now = rates * (1.0 - fit.baseline.late(speeds, ages))
    parts = {"age": ages, "observed": seen[rows], "expected": by_now, "eventual": rates}
    bands = {name: np.bincount(band, mass * part) / np.bincount(band, mass) for name, part in parts.items()}

    # The delays of the eventual conversions, from clicks drawn in proportion to their chance.
    chances = np.cumsum(mass * rates)
    speeds = speeds[np.searchsorted(chances, (np.arange(_CURVE_ROWS) + 0.5) / _CURVE_ROWS * chances[-1])]
    longest = min(max(float(timeline.ages.max()), 1e-9), fit.baseline.window)
    shortest = np.clip(np.nanquantile(timeline.delays[seen][:100_000], 0.01), longest * 1e-7, longest / 10)
    times = np.geomspace(shortest, longest, 120)
    shares = np.array([1.0 - fit.baseline.late(speeds, time).mean() for time in times])
    median = float(np.interp(0.5, shares, times)) if shares[-1] >= 0.5 else None
    if (beyond := float(1.0 - shares[-1])) > _DOUBTFUL:
        notice(
            f"The fit expects {beyond:.0%} of conversions to take longer than any click has yet had, so the "
            "eventual rate is largely extrapolated. --window asks for the rate within a time that the log covers."
        )
    names = model.contents.names.by_key
    named = dict(zip(names.values(), keys.find(np.fromiter(names, np.uint64, len(names))), strict=True))
    ranked = [feature.name for feature in model.influential(30)]
    effects = [
        Effect(n, *np.exp([fit.rate_weights[named[n]], fit.speed_weights[named[n]]]).tolist()) for n in ranked
    ]
    curve = {"delay": times, "share": shares}
    return DelayResult(
        model,
        fit,
        keys,
        timeline.cutoff,
        timeline.grain,
        design.rows,
        observed,
        eventual,
        beyond,
        median,
        curve,
        bands,
        effects,
    )
