"""Priors given by hand or fitted elsewhere, and the table that kernels read them from."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clickwise.em.beta import Beta
from clickwise.errors import InputError

Parts = list[list[float]]  # (alpha, beta, weight) of each part of a mixture; none means "learn it"
_WEAKEST, _STRONGEST = 1e-6, 1e12


def beta_prior(
    mean: float | None = None,
    strength: float | None = None,
    *,
    sd: float | None = None,
    between: tuple[float, float] | None = None,
    mass: float = 0.95,
) -> Beta:
    """A prior from its mean and one of: its worth in trials, its standard deviation, a range.

    The range holds `mass` of the prior, and its middle is the mean if none is given.

    >>> beta_prior(0.02, strength=100)
    Beta(alpha=2.0, beta=98.0)
    """
    if [strength, sd, between].count(None) != 2:
        raise InputError("a prior needs exactly one of strength, sd and between")
    if mean is None and between is not None:
        mean = sum(between) / 2
    if mean is None or not 0 < mean < 1:
        raise InputError(f"a prior's mean must lie between 0 and 1, such as 0.02; got {mean}")
    if between is not None:
        strength = _strength_holding(mean, *between, mass)
    elif sd is not None:
        if not 0 < sd < (widest := math.sqrt(mean * (1 - mean))):
            raise InputError(f"with mean {mean}, a prior's sd must lie between 0 and {widest:.3g}; got {sd}")
        strength = mean * (1 - mean) / sd**2 - 1
    if strength is None or not 0 < strength < math.inf:
        raise InputError(f"a prior's strength is a number of trials above 0; got {strength}")
    return Beta(mean * strength, (1 - mean) * strength)


def _strength_holding(mean: float, low: float, high: float, mass: float) -> float:
    from scipy.optimize import brentq
    from scipy.special import betainc

    if not (0 <= low < mean < high <= 1 and 0 < mass < 1):
        raise InputError(f"a prior's range must hold its mean {mean} and lie in 0 to 1, and so must mass")

    def surplus(log_strength: float) -> float:
        a, b = math.exp(log_strength) * mean, math.exp(log_strength) * (1 - mean)
        return betainc(a, b, high) - betainc(a, b, low) - mass

    if surplus(0.0) > 0 or surplus(25.0) < 0:
        raise InputError(f"no useful prior has {mass:.0%} of its mass in {low} to {high}; give a strength")
    return math.exp(brentq(surplus, 0.0, 25.0))


def parts_of(prior: Any) -> Parts:
    """Read "learned", "flat", (alpha, beta) or "alpha,beta", a prior from `clickwise.em`, or its JSON."""
    if isinstance(prior, str) and prior in ("learned", "flat"):
        return [[1.0, 1.0, 1.0]] if prior == "flat" else []
    try:
        if hasattr(prior, "components"):
            given = [[*part, weight] for part, weight in zip(prior.components, prior.weights, strict=True)]
        elif isinstance(prior[0], Mapping):
            given = [[part["alpha"], part["beta"], part.get("weight", 1.0)] for part in prior]
        else:
            given = [[*(prior.split(",") if isinstance(prior, str) else prior), 1.0]]
        parts = [[float(a), float(b), float(weight)] for a, b, weight in given if weight != 0]
    except (TypeError, ValueError, LookupError):
        parts = []
    if not parts or not all(
        min(a, b) >= _WEAKEST and a + b <= _STRONGEST and 0 < weight < math.inf for a, b, weight in parts
    ):
        raise InputError(
            'a prior is "learned", "flat", (alpha, beta) with both above 0, beta_prior(...), '
            f"or a fit from clickwise.em; got {prior!r}"
        )
    total = sum(weight for *_, weight in parts)
    return sorted(([a, b, weight / total] for a, b, weight in parts), key=lambda part: -part[2])


def prior_table(priors: Sequence[Parts]) -> np.ndarray:
    """Categories by parts by (alpha, beta, weight), padded with zeros."""
    table = np.zeros((len(priors), max(1, *map(len, priors)), 3))
    for row, parts in zip(table, priors, strict=True):
        if parts:
            row[: len(parts)] = parts
    return table


def any_learned(table: np.ndarray) -> bool:
    """Whether some category's prior is to be learned, so that updates must pool the arms."""
    return not table[:, 0, 2].all()
