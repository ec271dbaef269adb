"""Which trial comes next: all of a grid, or asynchronous successive halving (Li et al. 2020) in each branch."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from clickwise.training.search.space import Branch, Candidate
from clickwise.training.search.task import Task
from clickwise.training.search.trial import Trial

ETA = 3  # a rung has this many times the rows of the one below, and takes one in so many of its candidates
FEWEST_ROWS, FEWEST_RARE = 5000, 150  # in the lowest rung
MOST_CANDIDATES = 120  # in a branch
CLOSE = 0.01  # a branch this far behind the best loss gets half the time
TIME_SHARES = {"boosted": 3.0}  # its trials are slow, and its settings matter most


class Grid:
    """Every candidate once, on all the earlier rows. Branches take turns, so a budget cuts them alike."""

    def __init__(self, task: Task, branches: Sequence[Branch], done: Sequence[Trial]) -> None:
        turns = [(at, each) for branch in branches for at, each in enumerate(branch.grid())]
        distinct = {each.key: each for _, each in sorted(turns, key=lambda turn: turn[0])}
        known = {trial.candidate.key: trial for trial in done if trial.rows == task.cut}
        self.trials = [known[key] for key in distinct if key in known]
        self.waiting = [Trial(each, task.cut) for key, each in distinct.items() if key not in known][::-1]

    def next(self, seconds: float) -> Trial | None:
        if not self.waiting or seconds <= 0:
            return None
        self.trials.append(self.waiting.pop())
        return self.trials[-1]


class Halving:
    """Candidates compete within their branch, since few rows favour simple families. Time goes to the branches
    that are near the lead, and new candidates are mostly neighbours of a branch's best.
    """

    waiting: Sequence[Trial] = ()

    def __init__(self, task: Task, branches: Sequence[Branch], done: Sequence[Trial]) -> None:
        self.branches, self.random = branches, np.random.default_rng(task.seed)
        least = max(FEWEST_ROWS, task.check.size / 4, FEWEST_RARE * task.cut / max(task.rarer()[0], 1))
        self.rungs = [task.cut]
        while self.rungs[0] // ETA >= least:
            self.rungs.insert(0, self.rungs[0] // ETA)
        self.own: list[list[Trial]] = [[] for _ in branches]
        self.trials: list[Trial] = []
        for trial in done:
            homes = [at for at, branch in enumerate(branches) if _holds(branch, trial.candidate)]
            if homes and trial.rows in self.rungs:
                self.own[homes[0]].append(trial)
                self.trials.append(trial)

    def next(self, seconds: float) -> Trial | None:
        """A trial that should take no more than so many seconds, if there is one."""
        best = min((trial.loss for trial in self.trials), default=math.inf)

        def used(at: int) -> float:
            own = self.own[at]
            lowest = min((trial.loss for trial in own), default=math.inf)
            gap = (lowest - best) / (best + 1e-12) / CLOSE if lowest < math.inf else 0.0
            usual = statistics.mean([trial.seconds for trial in own if trial.seconds] or [1.0])
            spent = sum(trial.seconds or usual for trial in own)  # a running trial has no time yet
            # Until it has been seen on all rows, a branch cannot be said to lag.
            fair = any(trial.rows == self.rungs[-1] for trial in own) or len(self.rungs) > 2
            return spent * min(1 + fair * gap**2, 30) / TIME_SHARES.get(self.branches[at].family, 1.0)

        for at in sorted(range(len(self.branches)), key=used) if seconds > 0 else ():
            if trial := self._promoted(self.own[at], seconds) or self._fresh(at, seconds):
                self.own[at].append(trial)
                self.trials.append(trial)
                return trial
        return None

    def _promoted(self, own: list[Trial], seconds: float) -> Trial | None:
        for rows, more in reversed(list(zip(self.rungs, self.rungs[1:], strict=False))):
            rung = sorted((t for t in own if t.rows == rows and t.loss < math.inf), key=lambda t: t.loss)
            above = [trial.candidate for trial in own if trial.rows == more]
            for trial in rung[: math.ceil(len(rung) / ETA)]:
                if trial.candidate not in above and trial.seconds * ETA <= seconds:
                    return Trial(trial.candidate, more)
        return None

    def _fresh(self, at: int, seconds: float) -> Trial | None:
        branch, own = self.branches[at], self.own[at]
        lowest = [trial for trial in own if trial.rows == self.rungs[0]]
        if len(lowest) >= MOST_CANDIDATES or statistics.median([t.seconds for t in lowest] or [0]) > seconds:
            return None
        if not own:
            return Trial(branch.first(), self.rungs[0])
        tried, leader = [trial.candidate for trial in own], min(own, key=lambda trial: trial.loss).candidate
        for attempt in range(60):
            moves = int(self.random.geometric(0.5)) + attempt // 4
            if (candidate := branch.near(leader, moves, self.random)) not in tried:
                return Trial(candidate, self.rungs[0])
        return None


def _holds(branch: Branch, candidate: Candidate) -> bool:
    params = candidate.params.items()
    return branch.family == candidate.family and all(v in branch.values.get(name, ()) for name, v in params)
