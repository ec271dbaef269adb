"""One beta prior from counts, by Newton's method on the beta-binomial likelihood.

The likelihood is a sum of three parts, over the successes, the failures and the trials. Each needs only
a histogram of its own counts, so a million items cost little more than their distinct values.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clickwise.errors import InputError
from clickwise.jit import kernel, subroutine

MIN_STRENGTH = 0.01
MAX_STRENGTH = 1e9
_SERIES_FROM = 12.0  # where the asymptotic series below reach double precision, near enough
_FEW = 256  # items below which a histogram costs more than it saves


class Beta(NamedTuple):
    """A beta distribution. Its strength is the number of trials that it is worth."""

    alpha: float
    beta: float

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @property
    def strength(self) -> float:
        return self.alpha + self.beta

    @property
    def point(self) -> tuple[float, float]:
        """Logit of the mean and log of the strength: the plane in which fitting moves."""
        return math.log(self.alpha / self.beta), math.log(self.alpha + self.beta)

    @classmethod
    def at(cls, logit_mean: float, log_strength: float) -> "Beta":
        return cls(*_shape(float(logit_mean), float(log_strength)))


class Region(NamedTuple):
    """Where a fit may go, and a normal penalty that draws it towards a point."""

    max_logit: float
    max_log_strength: float
    logit: float = 0.0
    log_strength: float = 0.0
    logit_pull: float = 0.0  # the precisions of the penalty
    strength_pull: float = 0.0

    @classmethod
    def around(
        cls, trials: float, near: Beta | None = None, spread: tuple[float, float] = (2.0, 1.5)
    ) -> "Region":
        """The region for data with so many trials in all.

        Items that share one rate drive the strength to infinity, so a prior is held to be worth no more
        than all the data. With a penalty there is no such drift, and no need for that limit.
        """
        if near is None:
            return cls(math.log(2.0 * trials + 1.0), math.log(min(max(trials, 2.0), MAX_STRENGTH)))
        return cls(30.0, math.log(MAX_STRENGTH), *near.point, spread[0] ** -2.0, spread[1] ** -2.0)


def fit_beta(
    successes: ArrayLike,
    trials: ArrayLike,
    *,
    near: Beta | tuple[float, float] | None = None,
    spread: tuple[float, float] = (2.0, 1.5),
) -> Beta:
    """The beta distribution most likely to have produced these items' rates. Counts may be fractional.

    A handful of items says little, above all about the strength. `near` is then the prior to fall back
    on, and `spread` says how far, as standard deviations, the logit of the mean and the log of the
    strength may be expected to lie from it.
    """
    hits, views = np.asarray(successes, np.float64).ravel(), np.asarray(trials, np.float64).ravel()
    if len(hits) != len(views):
        raise InputError(f"there are {len(hits)} counts of successes but {len(views)} of trials")
    total_hits, total, logit, log_strength = moments(hits.copy(), views.copy(), np.ones(len(hits)))
    if math.isnan(total):
        raise InputError("counts must be finite, with successes between 0 and the trials")
    near = None if near is None else Beta(float(near[0]), float(near[1]))
    if near is not None and not (0 < min(near) <= max(near) < math.inf and min(spread) > 0):
        raise InputError(f"near and spread must be positive; got {tuple(near)} and {spread}")
    if near is None and total_hits in (0.0, total):
        # No maximum exists. Jeffreys' posterior for the pooled rate is all that such counts support.
        return Beta(total_hits + 0.5, total - total_hits + 0.5)
    if near is not None and total == 0:
        return near
    parts = [hits, views - hits, views]
    if len(hits) <= _FEW:
        values, weights, ends = np.concatenate(parts), np.ones(3 * len(hits)), (len(hits), 2 * len(hits))
    else:
        distinct, repeats = zip(*(np.unique(part, return_counts=True) for part in parts), strict=True)
        values, weights = np.concatenate(distinct), np.concatenate(repeats).astype(np.float64)
        ends = (len(distinct[0]), len(distinct[0]) + len(distinct[1]))
    region = Region.around(total, near, spread)
    return Beta.at(*climb(values, weights, ends, region, logit, log_strength, 100))


@kernel
def moments(hits: np.ndarray, views: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, float]:
    """Total successes and trials (NaN if a count is invalid), and a starting point from the moments."""
    total_hits = total = pairs = 0.0
    for i in range(len(hits)):
        if not 0.0 <= hits[i] <= views[i] < math.inf:
            return math.nan, math.nan, 0.0, 0.0
        total_hits += weights[i] * hits[i]
        total += weights[i] * views[i]
    mean = (total_hits + 0.5) / (total + 1.0)
    excess = 0.0
    for i in range(len(hits)):
        if views[i] > 1.0:
            excess += weights[i] * ((hits[i] - mean * views[i]) ** 2 / (views[i] * mean * (1.0 - mean)) - 1.0)
            pairs += weights[i] * (views[i] - 1.0)
    strength = max(pairs / excess - 1.0, 1.0) if excess > 0.0 else max(pairs, 2.0)
    return total_hits, total, math.log(mean / (1.0 - mean)), math.log(strength)


@kernel
def climb(
    values: np.ndarray,
    weights: np.ndarray,
    ends: tuple[int, int],
    region: Region,
    u: float,
    v: float,
    steps: int,
) -> tuple[float, float]:
    """Raise the penalised likelihood from (u, v) = (logit mean, log strength), by at most `steps` steps.

    `values` and `weights` are the histograms of successes, failures and trials, split at `ends`.
    """
    u, v = confine(region, u, v)
    height = _height(values, weights, ends, region, u, v)
    for _ in range(steps):
        du, dv, promise = _direction(values, weights, ends, region, u, v)
        if not promise > 1e-14 * abs(height) + 1e-14:
            break
        reach = min(1.0, 2.0 / max(abs(du), abs(dv)))
        for _ in range(20):
            next_u, next_v = confine(region, u + reach * du, v + reach * dv)
            next_height = _height(values, weights, ends, region, next_u, next_v)
            if next_height > height or reach * promise < 1e-12 * abs(height):
                break
            reach /= 3.0
        if not next_height > height:
            break
        u, v, height = next_u, next_v, next_height
    return u, v


@kernel
def log_terms(values: np.ndarray, ends: tuple[int, int], u: float, v: float, out: np.ndarray) -> None:
    """Each count's share of the log-probability: an item's is the sum of its three."""
    a, b = _shape(u, v)
    for i in range(len(values)):
        if i < ends[1]:
            out[i] = _log_ways(a if i < ends[0] else b, values[i])
        else:
            out[i] = -_log_ways(a + b, values[i])


@subroutine
def confine(region: Region, u: float, v: float) -> tuple[float, float]:
    u = min(max(u, -region.max_logit), region.max_logit)
    return u, min(max(v, math.log(MIN_STRENGTH)), region.max_log_strength)


@subroutine
def penalty(region: Region, u: float, v: float) -> float:
    return 0.5 * (
        region.logit_pull * (u - region.logit) ** 2 + region.strength_pull * (v - region.log_strength) ** 2
    )


@subroutine
def _shape(u: float, v: float) -> tuple[float, float]:
    return math.exp(v) / (1.0 + math.exp(-u)), math.exp(v) / (1.0 + math.exp(u))


@subroutine
def _height(
    values: np.ndarray, weights: np.ndarray, ends: tuple[int, int], region: Region, u: float, v: float
) -> float:
    terms = np.empty(len(values))
    log_terms(values, ends, u, v, terms)
    total = -penalty(region, u, v)
    for i in range(len(values)):
        total += weights[i] * terms[i]
    return total


@subroutine
def _direction(
    values: np.ndarray, weights: np.ndarray, ends: tuple[int, int], region: Region, u: float, v: float
) -> tuple[float, float, float]:
    """Newton's step, made to point uphill and to slide along a bound, and its slope."""
    a, b = _shape(u, v)
    s, m = a + b, a / (a + b)
    a1, a2 = _slopes(a, values, weights, 0, ends[0])
    b1, b2 = _slopes(b, values, weights, ends[0], ends[1])
    s1, s2 = _slopes(s, values, weights, ends[1], len(values))
    q = a * b / s  # da/du
    gu, gv = q * (a1 - b1), a * a1 + b * b1 - s * s1
    uu = -(q * q * (a2 + b2) + (1.0 - 2.0 * m) * gu) + region.logit_pull
    vv = -(a * a * a2 + b * b * b2 - s * s * s2 + gv) + region.strength_pull
    uv = -(q * (a * a2 - b * b2) + gu)
    gu -= region.logit_pull * (u - region.logit)
    gv -= region.strength_pull * (v - region.log_strength)
    inside_u, inside_v = confine(region, u + math.copysign(1e-9, gu), v + math.copysign(1e-9, gv))
    if inside_u == u:
        gu = uv = 0.0
    if inside_v == v:
        gv = uv = 0.0
    if uu <= 0.0 or uu * vv <= uv * uv * (1.0 + 1e-9):
        uu, vv, uv = abs(uu) + 1e-9, abs(vv) + 1e-9, 0.0
    determinant = uu * vv - uv * uv
    du, dv = (vv * gu - uv * gv) / determinant, (uu * gv - uv * gu) / determinant
    return du, dv, du * gu + dv * gv


@subroutine
def _log_ways(x: float, k: float) -> float:
    """ln of gamma(x + k) / (gamma(x) k!), without the cancellation that large x or k would bring."""
    if k == 0.0:
        return 0.0
    big, small = max(x, k + 1.0), min(x, k + 1.0)
    top = x + k
    if big < _SERIES_FROM:
        return math.lgamma(top) - math.lgamma(big) - math.lgamma(small)
    rise = small - 1.0
    ratio = (big - 0.5) * math.log1p(rise / big) + rise * (math.log(top) - 1.0)
    return ratio + _stirling(top) - _stirling(big) - math.lgamma(small)


@subroutine
def _stirling(x: float) -> float:
    r = 1.0 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / x


@subroutine
def _slopes(x: float, values: np.ndarray, weights: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """Weighted sums of digamma(x + k) - digamma(x), and of the same difference of trigammas."""
    first = second = 0.0
    shifts = max(0, math.ceil(_SERIES_FROM - x))
    low = x + shifts
    low_first, low_second = _tails(low)
    for i in range(start, stop):
        k = values[i]
        one, two = _tails(low + k)
        one += math.log1p(k / low) - low_first
        two -= k / (low * (low + k)) + low_second
        for shift in range(shifts):
            near, far = 1.0 / (x + shift), 1.0 / (x + shift + k)
            one += near - far
            two -= near * near - far * far
        first += weights[i] * one
        second += weights[i] * two
    return first, second


@subroutine
def _tails(x: float) -> tuple[float, float]:
    """digamma(x) - ln x and trigamma(x) - 1/x, for large x."""
    r = 1.0 / (x * x)
    first = -0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
    return first, r * (0.5 + (1 / 6 - r * (1 / 30 - r * (1 / 42 - r / 30))) / x)
