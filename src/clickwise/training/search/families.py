"""Fit one candidate, of any family, so that its margins are log-odds on the true scale."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from clickwise.errors import InputError
from clickwise.features.rows import Rows
from clickwise.learners import batch, kinds, network, trees
from clickwise.learners.contract import Learner
from clickwise.learners.coordinates import NO_SLOTS
from clickwise.learners.frozen import Frozen
from clickwise.learners.linear import Linear
from clickwise.learners.settings import FACTORIZING, Settings
from clickwise.model.blend import Member
from clickwise.training.search import imbalance
from clickwise.training.search.space import COMMON, ONLINE, Candidate
from clickwise.training.search.task import Task, start_rate

CHUNK = 10_000  # rows crossed or learned between looks at the clock
TOLERANCE, ITERATIONS = 1e-3, 200  # closer than this to the optimum, the loss on later rows no longer moves
SCALED = ("svm", "forest")  # their scores need a sigmoid fitted to them
Found = dict[str, Any]  # what a trial learned from the validation rows, and its refit takes over


class Fitted(NamedTuple):
    member: Member
    margins: np.ndarray  # of the validation rows; empty after a refit
    found: Found


def settings_of(candidate: Candidate) -> dict[str, Any]:
    """The keywords of `Settings` with which a candidate learns online, if it can."""
    if candidate.family not in ONLINE:
        return {}
    known = Settings.given(dict(candidate.params))
    return known | {"learner": candidate.family if candidate.family in FACTORIZING else "ftrl"}


def fit(task: Task, candidate: Candidate, rows: Rows, deadline: float, found: Found | None = None) -> Fitted:
    """A trial; or with what a trial `found`, a refit, which looks at no validation row."""
    family, params = candidate.family, {n: v for n, v in candidate.params.items() if n not in COMMON}
    trial, cross = found is None, params.pop("cross", 0)
    found = {"cross": task.patterns(cross)} if found is None else found
    how = imbalance.parse(candidate.params["imbalance"])
    rows, shift = imbalance.treat(rows, how, task.places, task.seed)
    settings = Settings(**settings_of(candidate), start_rate=start_rate(rows), seed=task.seed).filled()
    if family in ONLINE:
        learner: Learner = _sparse(task, candidate, rows, settings, found["cross"], deadline)
    else:
        check = imbalance.tilted(task.check, shift) if trial else None
        learner = _dense(task, family, params | {"seed": task.seed, "deadline": deadline}, rows, check, found)
    margins = np.empty(0)
    if trial:
        margins = learner.margins(
            task.crossed(task.check, found["cross"]) if family in ONLINE else task.check
        )
        if not np.isfinite(margins := margins + shift).all():
            raise InputError("its predictions are not finite")
        if family in SCALED:
            mix, margins = task.judge.cross_fitted(task.judge.scale, margins[None])
            found["scale"] = [float(mix.shares[0]), mix.shift]
    slope, level = found.get("scale", (1.0, 0.0))
    _rescale(learner, slope, slope * shift + level)
    return Fitted(Member(learner, settings), margins.astype(np.float32), found)


def _sparse(
    task: Task, candidate: Candidate, rows: Rows, settings: Settings, patterns: list[str], deadline: float
) -> Learner:
    params, parts = candidate.params, [rows.slice(at, at + CHUNK) for at in range(0, rows.size, CHUNK)]
    if candidate.family == "svm":
        if rows.base.any():
            raise InputError("an SVM's scores are not log-odds, so it cannot add to --base")
        held, weights = batch.svm(task.crossed(rows, patterns), params["c"])
        return held.linear(settings, weights)
    if (solver := params.get("solver", "ftrl")) != "ftrl":
        how = {"tolerance": TOLERANCE, "iterations": ITERATIONS, "rate": params.get("rate", 1.0)}
        held = batch.Held(task.crossed(part, patterns) for part in parts)
        return batch.logistic(held, settings, solver, deadline=deadline, **how)[0]
    learner = kinds.create(settings)
    for part in parts * params["passes"]:
        if time.monotonic() > deadline:
            raise TimeoutError
        learner.learn(task.crossed(part, patterns))
    return learner


def _dense(
    task: Task, family: str, params: dict[str, Any], rows: Rows, check: Rows | None, found: Found
) -> Frozen:
    if family == "forest":
        return trees.forest(rows, task.view, **params)
    if family == "network":
        fitted = network.network(
            rows, task.view, check, passes=found.get("passes", network.MOST_PASSES), **params
        )
        found.setdefault("passes", fitted.meta["passes"])
        return fitted
    # More rows bear a few more rounds before they are overfitted.
    rounds = (
        trees.MOST_ROUNDS
        if check is not None
        else math.ceil(found["rounds"] * (rows.size / found["rows"]) ** 0.4)
    )
    grown = trees.boosted(rows, task.view, check, rounds=rounds, **params)
    if check is not None:
        found |= {"rounds": len(grown.arrays["roots"]), "rows": rows.size}
    return grown


def _rescale(learner: Learner, slope: float, shift: float) -> None:
    """In place, so that a learner that goes on learning does so on the true scale."""
    if isinstance(learner, Frozen):
        learner.meta |= {"slope": slope, "shift": shift}
    elif isinstance(learner, Linear) and (slope, shift) != (1, 0):
        slots = NO_SLOTS if slope == 1 else np.arange(1, len(learner.table) + 1, dtype=np.uint32)
        weights, evidence = learner.coordinates.read(slots)
        learner.coordinates.write(slots, slope * weights + shift * (np.arange(len(weights)) == 0), evidence)
