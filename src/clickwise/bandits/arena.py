"""One simulated run of a policy, on the kernels that `Bandit` decides and learns with."""

import math
from typing import NamedTuple

import numpy as np

from clickwise.bandits.beliefs import link, record
from clickwise.bandits.best import CHANCE, A, B
from clickwise.bandits.draw import draw, normal, uniform
from clickwise.bandits.policies import (
    DEFAULT,
    FADE,
    FLOOR,
    GUARANTEE,
    KIND,
    PROBATION,
    SLOT,
    THOMPSON,
    believe,
    narrow,
    share_out,
)
from clickwise.jit import inline, kernel

REGRET, CLICKS, PLAYS = range(3)  # columns of a trace; the plays of each arm start at PLAYS
DRIFT_STEP = 100  # rounds between moves of drifting rates
_WORTH_INTEGRATING = 8  # rounds to a batch, from which one integral is cheaper than draws for each round


class World(NamedTuple):
    """How feedback arrives and how the rates move. See `simulate`."""

    batch: int
    delay: int
    drift: float
    change_at: int


@inline
def _sample_best(work: np.ndarray, rng: np.random.Generator) -> int:
    """Thompson's own way: the distribution of `integrate` and `draw`, cheaper for a single round."""
    chosen, best = 0, -1.0
    for i in range(len(work)):
        value = rng.beta(work[i, A], work[i, B])
        if value > best:
            chosen, best = i, value
    return chosen


@inline
def _turn_over(rates: np.ndarray) -> None:
    """Swap the rates of the best arm and the worst."""
    best, worst = rates.argmax(), rates.argmin()
    rates[best], rates[worst] = rates[worst], rates[best]


@kernel
def play(
    policy: np.ndarray,
    priors: np.ndarray,
    pooled: bool,
    rates: np.ndarray,
    world: World,
    marks: np.ndarray,
    arms: np.ndarray,
    segments: np.ndarray,
    work: np.ndarray,
    trace: np.ndarray,
    seed: int,
    rng: np.random.Generator,
) -> None:
    """Play up to the last mark, and write the totals so far to a row of `trace` at each.

    The world is drawn from `seed` and the policy's choices from `rng`, so all policies meet the same
    world. The final posteriors are left in `work`.
    """
    count = len(rates)
    rates, menu = rates.copy(), np.zeros((count, 2), np.int64)
    for i in range(count):
        menu[i, SLOT] = i + 1
        link(arms, segments, 1, i + 1)
    totals, arrived = np.zeros(PLAYS + count), np.zeros((count, 2))
    touched, waiting = np.zeros(count, np.int64), 0
    in_flight, head = np.zeros(world.delay + 1, np.int32), 0  # a ring of 2 · arm + click
    sampled = policy[KIND] <= THOMPSON and world.batch < _WORTH_INTEGRATING and policy[GUARANTEE] == 0
    best, mark, stale, batch_left = rates.max(), 0, True, world.batch

    for now in range(marks[-1]):
        if now == world.change_at:
            _turn_over(rates)
        if world.drift > 0 and now > 0 and now % DRIFT_STEP == 0:
            for i in range(count):
                step = normal(seed, -(now // DRIFT_STEP * count + i))
                odds = rates[i] * math.exp(step * world.drift * math.sqrt(DRIFT_STEP / 1000))
                rates[i] = odds / (odds + 1 - rates[i])
            best = rates.max()

        if stale:
            trials = believe(policy, arms, segments, priors, 1, menu, work)
            if not sampled:
                share_out(policy, arms, menu, work, trials)
            elif policy[KIND] == DEFAULT:
                narrow(work, trials)
            stale = False
        if not sampled:
            arm = draw(work[:, CHANCE], rng.random())
        elif policy[FLOOR] > 0 and rng.random() < policy[FLOOR]:
            arm = int(rng.random() * count)
        else:
            arm = _sample_best(work, rng)

        click = uniform(seed, now) < rates[arm]
        totals[REGRET] += best - rates[arm]
        totals[CLICKS] += click
        totals[PLAYS + arm] += 1
        if now + 1 == marks[mark]:
            for column in range(len(totals)):
                trace[mark, column] = totals[column]
            mark += 1

        in_flight[head] = 2 * arm + click
        head = head + 1 if head < world.delay else 0
        if now >= world.delay:
            arm = in_flight[head] >> 1
            if arrived[arm, 1] == 0:
                touched[waiting] = arm
                waiting += 1
            arrived[arm, 0] += in_flight[head] & 1
            arrived[arm, 1] += 1
        batch_left -= 1
        if batch_left == 0:
            for k in range(waiting):
                arm = touched[k]
                clicks, views = arrived[arm, 0], arrived[arm, 1]
                record(arms, segments, 1, arm + 1, clicks, views, policy[FADE], policy[PROBATION], pooled)
                arrived[arm, 0] = arrived[arm, 1] = 0.0
            stale, waiting, batch_left = True, 0, world.batch
    believe(policy, arms, segments, priors, 1, menu, work)
