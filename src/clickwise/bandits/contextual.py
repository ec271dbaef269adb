"""Choose among candidates in a context, over a click model.

Thompson sampling here follows Chapelle and Li (2011): each weight has a normal belief, so each candidate's
log-odds are normal. The context's own weights move all candidates alike and drop out. Taking the rest as
independent gives every candidate's chance of being best by one integral, and the choice is drawn from that.
"""

import copy
import math
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from clickwise import storage
from clickwise.bandits.best import CHANCE, FAST, A, B, integrate, workspace
from clickwise.bandits.draw import Draws, draw, listed, uniform
from clickwise.bandits.policies import DEFAULT_FLOOR, NARROWEST, WIDEST, add_floor, favour_best, within
from clickwise.bandits.scorers import ModelScorer, OwnScorer, with_action
from clickwise.errors import InputError, suggest
from clickwise.features.layout import KINDS, Layout
from clickwise.jit import lean_kernel
from clickwise.learners.contract import probabilities
from clickwise.model.model import load_model
from clickwise.model.one import as_dict

POLICIES = ("default", "thompson", "ucb", "epsilon-greedy")
DEFAULT, THOMPSON, UCB, GREEDY = range(4)
KIND, EXPLORATION, EPSILON, FLOOR = range(4)

# The default draws from narrowed beliefs, as `Bandit` does, but about a point somewhat above their means:
# many weights are learned at once, and a candidate's mean is slow to show it.
OPTIMISM, PATIENCE = 0.7, 10_000.0


class Pick(NamedTuple):
    """A candidate as it was given, the probability that it was drawn with, and its place in the list."""

    arm: Any
    probability: float
    index: int  # type: ignore[assignment]


@lean_kernel
def _choose(
    policy: np.ndarray, moments: np.ndarray, evidence: float, work: np.ndarray, seed: int, number: int
) -> tuple[int, float]:
    """Put each candidate's probability in the column CHANCE, and draw one."""
    shares, kind, count = work[:, CHANCE], policy[KIND], len(work)
    best, widest = -math.inf, 1e-30
    for i in range(count):
        variance = moments[1, i] * policy[EXPLORATION] ** 2
        bonus = 1.0 if kind == UCB else OPTIMISM if kind == DEFAULT else 0.0
        shares[i] = moments[0, i] + bonus * math.sqrt(variance)
        if kind == DEFAULT:
            variance *= min(WIDEST, NARROWEST + evidence * moments[1, i] / PATIENCE)
        work[i, A], best, widest = variance, max(best, shares[i]), max(widest, variance)
    if kind <= THOMPSON:
        # The log-odds of a strong Beta are normal. Scaled down, the scores can go to the same integral.
        scale = 0.003 / math.sqrt(widest)
        for i in range(count):
            odds = math.exp(max((shares[i] - best) * scale, -1.0))
            variance = max(work[i, A] * scale * scale, 1e-11)
            work[i, A], work[i, B] = (1 + odds) / variance, (1 + 1 / odds) / variance
        integrate(work, FAST)
    else:
        favour_best(shares, policy[EPSILON] if kind == GREEDY else 0.0)
    add_floor(shares, policy[FLOOR])
    chosen = draw(shares, uniform(seed, number))
    return chosen, shares[chosen]


class ContextualBandit:
    """Learns which candidate suits which context. Safe across threads.

    >>> bandit = ContextualBandit(seed=0)
    >>> pick = bandit.decide(["news", {"id": "match", "topic": "sport"}], {"device": "phone"})
    >>> bandit.update(pick.arm, 1, {"device": "phone"})

    A candidate is an id, or a dict of features with its id under the key `action`.

    policy: "default", "thompson", "ucb" or "epsilon-greedy".
    model: a `Model` or its file to choose by and go on training, in place of the bandit's own.
    exploration: multiplies the standard deviations that Thompson sampling and UCB go by.
    cross: whether the bandit's own model crosses each key of the context with each of the candidate.
    half_life: after so many updates, what its own model knew before counts half.
    The keywords ignore, categorical, numeric, text and real say what keys are, as in `train`.
    """

    def __init__(
        self,
        policy: str = "default",
        *,
        model: Any = None,
        action: str = "id",
        exploration: float = 1.0,
        epsilon: float = 0.05,
        floor: float | None = None,
        cross: bool = True,
        half_life: float | None = None,
        seed: int | None = None,
        **columns: Any,
    ) -> None:
        if (name := str(policy).lower().replace("_", "-")) not in POLICIES:
            raise InputError(f"there is no contextual policy {policy!r}; {suggest(name, POLICIES)}")
        for keyword in columns.keys() - {"ignore", *KINDS}:
            raise InputError(f"there is no option {keyword!r}; {suggest(keyword, ['ignore', *KINDS])}")
        floor = DEFAULT_FLOOR * (name == "default") if floor is None else within("floor", floor, 0, 1)
        settings = within("exploration", exploration, 0, 1000), within("epsilon", epsilon, 0, 1), floor
        self._policy, self._action = np.array([POLICIES.index(name), *settings]), str(action)
        self._draws, self._lock = Draws(seed), threading.Lock()
        self._scorer: OwnScorer | ModelScorer
        if model is not None:
            if columns or half_life is not None or cross is not True:
                raise InputError(
                    "a model brings its own columns, crosses and half-life; set them in training"
                )
            self._scorer = ModelScorer(load_model(model))
        elif not isinstance(cross, bool):
            raise InputError("cross is True or False; for chosen crosses pass model=Model(cross=...)")
        else:
            schema = Layout(**columns).schema()
            fade = 0.0 if half_life is None else math.log(2) / within("half_life", half_life, 1)
            self._scorer = OwnScorer(schema, with_action(schema, self._action), cross, fade)

    def __repr__(self) -> str:
        return f"<ContextualBandit {POLICIES[int(self._policy[KIND])]}>"

    @property
    def model(self) -> Any:
        """The `Model` that it chooses by, if it was given one."""
        return getattr(self._scorer, "model", None)

    def predict(self, candidates: Iterable[Any], context: Any = None) -> np.ndarray:
        """Each candidate's estimated click rate."""
        with self._lock:
            return probabilities(self._moments(listed(candidates), context)[0][0])

    def probabilities(self, candidates: Iterable[Any], context: Any = None) -> np.ndarray:
        """The probability with which `decide` would now draw each candidate. Asking changes nothing."""
        candidates = listed(candidates)
        work = workspace(len(candidates))
        with self._lock:
            _choose(self._policy, *self._moments(candidates, context), work, 0, 0)
        return work[:, CHANCE].copy()

    def decide(self, candidates: Iterable[Any], context: Any = None, *, event_id: Any = None) -> Pick:
        """Draw a candidate. With `event_id`, the draw depends on that id and the seed, not on earlier draws."""
        return self.rank(candidates, 1, context, event_id=event_id)[0]

    def rank(
        self, candidates: Iterable[Any], k: int | None = None, context: Any = None, *, event_id: Any = None
    ) -> list[Pick]:
        """Fill up to `k` slots without repeats. A slot's probability is given the slots above it."""
        candidates = listed(candidates)
        slots = len(candidates) if k is None else min(int(within("k", k, 1)), len(candidates))
        with self._lock:
            moments, evidence = self._moments(candidates, context)
            seed, number = self._draws.take(event_id, slots)
        left, ranking = list(range(len(candidates))), []
        for slot in range(slots):
            at, probability = _choose(
                self._policy, moments, evidence, workspace(len(left)), seed, number + slot
            )
            ranking.append(Pick(candidates[left[at]], probability, left.pop(at)))
            if slot + 1 < slots:
                moments = np.concatenate((moments[:, :at], moments[:, at + 1 :]), axis=1)
        return ranking

    def update(self, candidate: Any, reward: float, context: Any = None) -> None:
        """Learn that a candidate shown in a context earned a reward from 0 to 1. It may come late."""
        reward = within("a reward", reward, 0, 1)
        with self._lock:
            self._scorer.learn(_context(context), self._features(candidate), reward)

    def snapshot(self) -> "ContextualBandit":
        """A copy to decide from while this bandit goes on learning."""
        twin = copy.deepcopy(self)
        with self._lock:
            twin._draws = self._draws.fork()
        return twin

    def save(self, path: storage.PathLike) -> str:
        """Write the bandit and its model to one file, which `clickwise.load` opens; return its checksum."""
        return storage.save(path, *self._stored()[:3])

    @classmethod
    def from_stored(cls, stored: storage.Stored) -> "ContextualBandit":
        """The bandit that was saved. It goes on exactly as the original would have."""
        self, meta = cls(action=stored.meta["action"]), stored.meta
        self._policy, self._draws = np.array(meta["policy"]), Draws(*meta["draws"])
        arrays = {name: array.copy() for name, array in stored.arrays.items()}
        self._scorer = (ModelScorer if meta["contextual"] == "model" else OwnScorer).restore(
            meta["scorer"], arrays
        )
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_stored, (self._stored(),)

    def _stored(self) -> storage.Stored:
        with self._lock:
            (scorer, arrays), draws = self._scorer.dump(), self._draws.state()
        meta = {"contextual": "own" if self.model is None else "model", "scorer": scorer, "draws": draws}
        return storage.Stored(
            "bandit", meta | {"policy": self._policy.tolist(), "action": self._action}, arrays, ""
        )

    def _features(self, candidate: Any) -> Mapping[str, Any]:
        if isinstance(candidate, str | int | float | np.generic):
            return {self._action: candidate}
        return as_dict(candidate)

    def _moments(self, candidates: tuple[Any, ...], context: Any) -> tuple[np.ndarray, float]:
        rows = [one if type(one) is dict else self._features(one) for one in candidates]
        return self._scorer.moments(_context(context), rows, self._policy[KIND] == UCB), self._scorer.evidence


def _context(context: Any) -> Mapping[str, Any]:
    return context if type(context) is dict else {} if context is None else as_dict(context)
