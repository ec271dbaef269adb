"""Whether a test is over, from the arms' true posteriors, and how to split its traffic meanwhile."""

import math
from typing import NamedTuple

import numpy as np

from clickwise.bandits.best import FAST, best_chances

WINNER, CLOSE, CONTINUE = "run this one", "too close to matter", "keep going"
# People look again and again. On its 95% chance alone, one of two identical arms would win in over a third
# of tests of 20 looks; asking too that no rival keep a chance of 0.5% makes that 6%.
WINNING_CHANCE, RIVAL_CHANCE = 0.95, 0.005
LEADER_CAP = 0.9  # with more, the runner-up gets too little traffic for the test ever to end
_Z = 1.645  # a difference is below the margin with 95% probability
_LONGEST = 1e13


class Verdict(NamedTuple):
    """`more` is the further trials, at these shares, after which a verdict is to be expected."""

    kind: str
    leader: int
    shares: np.ndarray
    more: int | None


def judge(alpha: np.ndarray, beta: np.ndarray, chances: np.ndarray, margin: float, floor: float) -> Verdict:
    """`margin` is the relative difference in rate that does not matter."""
    kind, leader = _state(alpha, beta, chances, margin)
    shares = chances.copy()
    if kind == CONTINUE and shares[leader] > LEADER_CAP:
        shares[leader] = 0.0
        shares *= (1 - LEADER_CAP) / shares.sum()
        shares[leader] = LEADER_CAP
    shares = (1 - floor) * shares + floor / len(shares)
    return Verdict(kind, leader, shares, _more(alpha, beta, shares, margin) if kind == CONTINUE else None)


def _state(alpha: np.ndarray, beta: np.ndarray, chances: np.ndarray, margin: float) -> tuple[str, int]:
    likeliest = int(chances.argmax())
    if chances[likeliest] >= WINNING_CHANCE and np.count_nonzero(chances > RIVAL_CHANCE) == 1:
        return WINNER, likeliest
    strength = alpha + beta
    mean = alpha / strength
    variance = mean * (1 - mean) / (strength + 1)
    runner_up, leader = np.argsort(-mean, kind="stable")[1::-1]
    doubt, behind = _Z * np.sqrt(variance + variance[leader]), mean[leader] - mean
    doubt[leader] = 0.0
    # No arm can be ahead of the leader by the margin, nor the leader ahead of the runner-up.
    if max((doubt - behind).max(), doubt[runner_up] + behind[runner_up]) < margin * mean[leader]:
        return CLOSE, int(leader)
    return CONTINUE, likeliest


def _more(alpha: np.ndarray, beta: np.ndarray, shares: np.ndarray, margin: float) -> int | None:
    """The trials that settle the test if each arm goes on at its present mean, to two figures."""
    growth = shares / (alpha + beta)

    def settled(trials: float) -> bool:
        a, b = alpha * (1 + trials * growth), beta * (1 + trials * growth)
        return _state(a, b, best_chances(a, b, FAST)[0], margin)[0] != CONTINUE

    low, high = 10.0, _LONGEST
    while high > 1.03 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if settled(middle) else (middle, high)
    return None if high == _LONGEST else int(float(f"{high:.2g}"))
