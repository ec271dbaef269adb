"""Empirical-likelihood intervals that allow for outcomes which the log happens to lack.

With heavy weights and rare rewards, a log usually holds no reward on its heaviest rows, and an interval
from the sample's own variance falls short. Here the likelihood ranges over distributions on the rows seen
and on the most extreme row that could have been seen (Owen 1988; Karampatziakis, Langford and Mineiro
2020). Where that row is in the sample anyway, this is the ordinary empirical-likelihood interval.
"""

import math
from statistics import NormalDist

import numpy as np

_FEW = 2048  # rows below which grouping saves nothing


def z_score(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def grouped(*columns: np.ndarray) -> list[np.ndarray]:
    """Shares of the rows, then each column's means, for groups of rows that agree to within 0.4%.

    This keeps the means exactly and the variances all but, and makes the search's cost flat in the rows.
    """
    rows = len(columns[0])
    if rows <= _FEW:
        return [np.full(rows, 1 / rows), *columns]
    keys = np.zeros(rows, np.uint64)
    for column in columns:
        bits = np.ascontiguousarray(column, np.float64).view(np.uint64)
        keys = keys << np.uint64(20) | bits >> np.uint64(44)
    place = np.searchsorted(np.unique(keys), keys)
    counts = np.bincount(place)
    return [counts / rows, *(np.bincount(place, column) / counts for column in columns)]


def highest_mean(shares: np.ndarray, values: np.ndarray, most: float, slack: float) -> float:
    """The highest mean, with no value above `most`, whose log-likelihood a row is within `slack` of the best.

    By duality it is the least of v - exp(mean ln(v - value) - slack) over v from `most` up.
    """
    mean = float(shares @ values)
    deviations = values - mean
    reach = max(most - mean, float(deviations.max()))
    if not reach > 0:
        return mean

    def at(tilt: float) -> tuple[float, bool]:
        """The bound at v = mean + reach / tilt, and whether a larger tilt would lower it."""
        scaled = deviations * (tilt / reach)
        log_gap = float(shares @ np.log1p(-scaled)) - slack
        falling = log_gap + math.log1p(float(shares @ (scaled / (1 - scaled)))) < 0
        return mean - reach / tilt * math.expm1(log_gap), falling

    bound, falling = at(1 - 1e-12)
    low, high = -28.0, 28.0  # the tilt's log-odds; the bound is flat at its least, so roughly will do
    while not falling and high - low > 0.002:
        middle = (low + high) / 2
        bound, lower = at(1 / (1 + math.exp(-middle)))
        low, high = (middle, high) if lower else (low, middle)
    return bound


def mean_interval(values: np.ndarray, least: float, most: float, level: float) -> tuple[float, float]:
    """An interval for the mean of values that could have been anything from `least` to `most`."""
    centre, slack = float(values.mean()), z_score(level) ** 2 / (2 * len(values))
    shares, offsets = grouped(values - centre)
    low = centre - highest_mean(shares, -offsets, centre - least, slack)
    return low, centre + highest_mean(shares, offsets, most - centre, slack)


def ratio_interval(
    weights: np.ndarray, rewards: np.ndarray, least: float, most: float, level: float
) -> tuple[float, float]:
    """An interval for the weighted mean: the values θ at which weight · (reward - θ) could average zero."""
    from scipy.optimize import brentq

    centre, heaviest = float(weights @ rewards / weights.sum()), float(weights.max())
    slack = z_score(level) ** 2 / (2 * len(weights))
    shares, weights, residuals = grouped(weights, weights * (rewards - centre))

    def reach(sign: float, room: float) -> float:
        def surplus(shift: float) -> float:
            return highest_mean(shares, sign * residuals - shift * weights, heaviest * (room - shift), slack)

        if not room > 0 or surplus(0.0) <= 0:
            return 0.0
        return room if surplus(room) >= 0 else brentq(surplus, 0.0, room, xtol=1e-9 * room, rtol=1e-6)

    return centre - reach(-1.0, centre - least), centre + reach(1.0, most - centre)


def wilson_interval(mean: float, count: int, level: float) -> tuple[float, float]:
    """Wilson's (1927) interval for a rate."""
    z2 = z_score(level) ** 2
    centre = (count * mean + z2 / 2) / (count + z2)
    half = math.sqrt(z2 * (count * mean * (1 - mean) + z2 / 4)) / (count + z2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
