"""What another policy would have earned, from the weights and rewards of logged decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clickwise.bandits.likelihood import mean_interval, ratio_interval, wilson_interval
from clickwise.bandits.policies import within
from clickwise.bandits.roster import name_of
from clickwise.errors import InputError

FEWEST_ROWS = 100  # effective ones
FEWEST_REWARDS = 5
MAX_WEIGHT = 1e15
_SURE = 0.9999  # the level at which a mean weight other than 1 is no accident


class Estimate(NamedTuple):
    """A mean reward and its interval. The standard error is for reference: the interval is not from it."""

    value: float
    low: float
    high: float
    standard_error: float


@dataclass(frozen=True)
class Evaluation:
    """Estimates of a target policy's mean reward. `problems` say why the log cannot support them.

    `logged` is what the logging policy earned, and `gain` is the target's value less that. An estimate that
    could not be made is None, and `reasons` says why.
    """

    rows: int
    level: float
    ips: Estimate
    snips: Estimate | None
    dr: Estimate | None
    replay: Estimate | None
    logged: Estimate
    gain: Estimate
    effective_size: float
    mean_weight: float
    max_weight: float
    replayed_rows: int
    reasons: dict[str, str]
    problems: list[str]

    @property
    def supported(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        if self.problems:
            return f"This log cannot support an estimate: {'; '.join(self.problems)}."
        if self.gain.low > 0 or self.gain.high < 0:
            return f"The target would earn {'more' if self.gain.low > 0 else 'less'} than the logging policy."
        return "This log cannot tell whether the target would earn more or less than the logging policy."

    def shown(self) -> tuple[list[str], list[list[Any]]]:
        """Headings and rows for people to read."""
        names = {"ips": "IPS", "snips": "SNIPS", "dr": "Doubly robust", "replay": "Replay"}
        names |= {"logged": "The logging policy", "gain": "Target less logging policy"}
        notes = {"replay": f"on {self.replayed_rows:,} rows"} | self.reasons
        rows = [
            [title, *(getattr(self, name) or [None] * 3)[:3], notes.get(name, "")]
            for name, title in names.items()
        ]
        return ["Mean reward", "Estimate", f"{100 * self.level:g}% from", "to", ""], rows

    def summary(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        plain = {name: v._asdict() if isinstance(v, Estimate) else v for name, v in values.items()}
        return {**plain, "supported": self.supported, "verdict": self.verdict}


def estimate(
    weights: ArrayLike,
    rewards: ArrayLike,
    predicted: ArrayLike | None = None,
    predicted_target: ArrayLike | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
) -> Evaluation:
    """IPS, SNIPS, replay and, given a reward model's predictions, the doubly robust estimate.

    weights: the target's probability of each logged action over the logging policy's.
    predicted, predicted_target: the model's reward for the logged action, and its mean under the target.
    The model must not have learned from the row that it predicts.
    """
    level = within("level", level, 0.5, 0.9999)
    if (predicted is None) != (predicted_target is None):
        raise InputError("give both predicted and predicted_target, or neither")
    w, r, *model = _columns(weights, rewards, *([] if predicted is None else [predicted, predicted_target]))
    if not 0 <= w.min() <= w.max() <= MAX_WEIGHT:
        raise InputError(f"weights must lie between 0 and {MAX_WEIGHT:g}")
    least, most = _reward_range(r)
    mean_weight, heaviest = float(w.mean()), max(float(w.max()), 1.0)

    # Weights average 1 if the log could have shown all that the target would. What they lack is traffic
    # that the log says nothing of, and the intervals let that earn anything.
    lightest_mean, heaviest_mean = mean_interval(w, 0.0, heaviest, _SURE)
    unseen = 1 - mean_weight if heaviest_mean < 1 - 1e-3 else 0.0
    span = most - least

    def averaged(terms: np.ndarray, low: float, high: float, widen: tuple[float, float]) -> Estimate:
        low, high = mean_interval(terms, low, high, level)
        return Estimate(float(terms.mean()), low + unseen * widen[0], high + unseen * widen[1], _error(terms))

    def in_range(found: Estimate) -> Estimate:
        low, high = min(max(found.low, least), most, found.value), max(min(found.high, most), found.value)
        return found._replace(low=low, high=high)

    reasons = {}
    logged = averaged(r, least, most, (0, 0))
    ips = in_range(averaged(w * r, heaviest * least, heaviest * most, (least, most)))
    snips = dr = None
    if mean_weight > 0:
        value, (low, high) = float(w @ r / w.sum()), ratio_interval(w, r, least, most, level)
        error = float(np.linalg.norm(w * (r - value)) / w.sum())
        snips = Estimate(value, low + unseen * (least - low), high + unseen * (most - high), error)
    else:
        reasons["snips"] = "the target takes none of the logged actions"
    base, widen = np.zeros(1), (least, most)  # a row's term is base + weight · reward

    def extremes(lever: np.ndarray) -> tuple[float, float]:
        ends = [float(end(base + lever * reward)) for reward in (least, most) for end in (np.min, np.max)]
        return min(ends), max(ends)

    if model:
        base, widen = model[1] - w * model[0], (-span, span)
        dr = in_range(averaged(base + w * r, *extremes(w), widen))
    else:
        reasons["dr"] = "there is no reward model"
    gain = averaged(base + (w - 1) * r, *extremes(w - 1), widen)

    kept = r[np.random.default_rng(seed).random(len(w)) * w.max() < w]
    if not len(kept):
        reasons["replay"] = "the target takes none of the logged actions"
    replayed = _wilson(kept, least, most, level) if len(kept) else None
    effective = float(w.sum() ** 2 / (w @ w)) if mean_weight > 0 else 0.0

    problems = []
    if unseen:
        problems.append(f"about {unseen:.0%} of the target's choices are ones that the log never makes")
    elif lightest_mean > 1 + 1e-3:
        problems.append(f"the weights average {mean_weight:.3g}, not 1, so some probabilities are wrong")
    if effective < FEWEST_ROWS:
        problems.append(f"its weights leave only {effective:.1f} effective rows, and it takes {FEWEST_ROWS}")
    if (rewarded := int(np.count_nonzero(w * r))) < FEWEST_REWARDS:
        problems.append(f"only {rewarded} of the rows that the target might have chosen have a reward")
    figures = effective, mean_weight, float(w.max()), len(kept)
    return Evaluation(len(w), level, ips, snips, dr, replayed, logged, gain, *figures, reasons, problems)


class Replayed(NamedTuple):
    """The mean reward of the rows that a learning policy kept, and their number."""

    value: float
    rows: int


def replay(
    bandit: Any,
    actions: Sequence[Any],
    rewards: ArrayLike,
    propensities: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> Replayed:
    """Run a `Bandit` over a log, teaching it only the rows where it picks the logged action.

    After Li, Chu, Langford and Schapire (2010). A log that was not uniformly random needs `propensities`,
    by which it is first thinned until it is. The bandit learns as it goes, so one run has no interval:
    repeat it on separate parts of the log.
    """
    names = [name_of(action) for action in actions]
    _, r, p = _columns(
        np.zeros(len(names)), rewards, np.ones(len(names)) if propensities is None else propensities
    )
    if not 0 < p.min() <= p.max() <= 1:
        raise InputError("propensities must be above 0 and at most 1")
    arms, kept = list(dict.fromkeys(names)), []
    for row in np.flatnonzero(np.random.default_rng(seed).random(len(r)) * p < p.min()).tolist():
        if bandit.decide(arms).arm == names[row]:
            bandit.reward(names[row], r[row])
            kept.append(r[row])
    return Replayed(float(np.mean(kept)) if kept else math.nan, len(kept))


def _columns(*given: Any) -> list[np.ndarray]:
    try:
        columns = [np.asarray(column, np.float64) for column in given]
    except (TypeError, ValueError) as error:
        raise InputError(f"the columns of a log must be numbers: {error}") from error
    if not all(column.shape == (columns[0].size,) and column.size for column in columns):
        raise InputError("the columns of a log must be as long as each other, and not empty")
    if not all((np.abs(column) < 1e100).all() for column in columns):
        raise InputError("the columns of a log must be finite, with nothing missing")
    return columns


def _reward_range(rewards: np.ndarray) -> tuple[float, float]:
    """From no reward to the largest seen, or to a click if there was none."""
    least, most = min(float(rewards.min()), 0.0), max(float(rewards.max()), 0.0)
    return least, most if most > least else 1.0


def _error(terms: np.ndarray) -> float:
    return float(terms.std(ddof=1)) / math.sqrt(len(terms)) if len(terms) > 1 else math.nan


def _wilson(rewards: np.ndarray, least: float, most: float, level: float) -> Estimate:
    """Wilson's interval for clicks; for other rewards, which vary less than that, the likelihood's."""
    mean = float(rewards.mean())
    if ((rewards == 0) | (rewards == 1)).all() and (least, most) == (0, 1):
        return Estimate(mean, *wilson_interval(mean, len(rewards), level), _error(rewards))
    return Estimate(mean, *mean_interval(rewards, least, most, level), _error(rewards))
