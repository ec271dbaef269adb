"""Treatments of a rare class. Each is undone, by weights or by a shift of the log-odds, so probabilities stay true."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clickwise.errors import InputError, suggest
from clickwise.features.rows import Rows
from clickwise.learners.frozen import weights_of

TREATMENTS = ("none", "biased", "stratified", "reweight")
KEPT_PER_RARE = 10  # rows of the common class that sampling keeps by default
QUOTA = 10  # the fewest rows to a stratum, when the column is chosen for the user


class Treatment(NamedTuple):
    name: str
    column: str | None = None
    amount: float | None = None  # the share kept, the rows kept in a stratum, or the rare class's weight


def parse(text: str) -> Treatment:
    """One of none, biased[:R], reweight[:A] and stratified[:COL[:M]]."""
    name, _, rest = text.partition(":")
    if name not in TREATMENTS:
        raise InputError(f"imbalance {text}: {suggest(name, TREATMENTS)}")
    if not rest:
        return Treatment(name)
    if name == "stratified":
        column, _, quota = rest.rpartition(":")
        counted = column and quota.isdecimal() and int(quota) > 0
        return Treatment(name, column, int(quota)) if counted else Treatment(name, rest)
    try:
        amount = float(rest)
    except ValueError:
        amount = math.nan
    if not ((name == "biased" and 0 < amount <= 1) or (name == "reweight" and 1 <= amount < math.inf)):
        raise InputError(
            f"imbalance {text}: write none, biased:R with R above 0 and up to 1, or reweight:A with A 1 or more"
        )
    return Treatment(name, None, amount)


def classes(rows: Rows) -> np.ndarray:
    """Each row's weight as a negative, and as a positive."""
    return np.array([1 - rows.labels, rows.labels]) * weights_of(rows)


def ratio(rows: Rows) -> float:
    """The common class's weight over the rare one's."""
    low, high = sorted(classes(rows).sum(1))
    return float(high / low) if low else math.inf


def _reweighed(rows: Rows, parts: np.ndarray) -> Rows:
    weights = parts.sum(0)
    labels = parts[1] / np.maximum(weights, 1e-300)
    rows = rows._replace(labels=labels.astype(np.float32), weights=weights.astype(np.float32))
    return rows if weights.all() else rows.take(np.flatnonzero(weights))


def tilted(rows: Rows, shift: float) -> Rows:
    """Rows weighted so that they can judge margins to which `shift` is yet to be added."""
    return _reweighed(rows, classes(rows) * [[1], [math.exp(-shift)]]) if shift else rows


def treat(rows: Rows, how: Treatment, places: Mapping[str, int], seed: int) -> tuple[Rows, float]:
    """The rows to fit, and what to add to the fitted log-odds. `places` says where in a row each column's key is."""
    if how.name == "none" or math.isinf(odds := ratio(rows)):
        return rows, 0.0
    parts = classes(rows)
    rare = int(parts[1].sum() <= parts[0].sum())
    common, sign, share = parts[1 - rare], 2 * rare - 1, min(KEPT_PER_RARE / odds, 1.0)
    if how.name == "reweight":
        parts[rare] *= (factor := how.amount or math.sqrt(odds))
        return _reweighed(rows, parts), -sign * math.log(factor)
    plain, draws = parts[rare] == 0, np.random.default_rng(seed).random(rows.size)
    if how.name == "biased":
        share = how.amount or share
        common *= np.where(plain, draws < share, share)  # a row of counts that has both classes is kept
        return _reweighed(rows, parts), sign * math.log(share)
    chances = _chances(rows.keys, rows.offsets[:-1][plain], how, places, share * plain.sum())
    common[plain] *= (draws[plain] < chances) / chances
    return _reweighed(rows, parts), 0.0


def _chances(
    keys: np.ndarray, starts: np.ndarray, how: Treatment, places: Mapping[str, int], wanted: float
) -> np.ndarray:
    """min(1, m / N) for a row in a stratum of N. By default, m keeps about `wanted` rows, by the finest column."""
    if not places or (how.column and how.column not in places):
        raise InputError(
            f"stratified sampling needs a column of single values; {suggest(str(how.column), places)}"
        )
    column = how.column
    if column is None:
        strata = {name: len(np.unique(keys[starts + place])) for name, place in places.items()}
        column = max(
            strata, key=lambda name: strata[name] if strata[name] * QUOTA <= wanted else -strata[name]
        )
    _, stratum, sizes = np.unique(keys[starts + places[column]], return_inverse=True, return_counts=True)
    ordered = np.sort(sizes)
    kept = np.cumsum(ordered) + ordered * np.arange(len(sizes))[::-1]  # if m were each size in turn
    quota = how.amount or max(np.interp(wanted, np.r_[0, kept], np.r_[0, ordered]), 1)
    return np.minimum(1, quota / sizes[stratum])
