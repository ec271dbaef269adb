"""Arithmetic on the validation rows: paired differences, and small logistic fits that rescale or blend margins."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clickwise.evaluation.changes import Z_95
from clickwise.evaluation.metrics import Metrics, Summary
from clickwise.features.rows import Rows
from clickwise.learners.contract import probabilities
from clickwise.learners.frozen import weights_of
from clickwise.learners.objective import Design, Objective
from clickwise.learners.solvers import solve

FOLDS = 4
EVEN = 25.0  # the precision of the prior that a blend's members count alike: each share within about 0.2
SLIGHT = 0.05  # a share that is not worth its member's time and size


class Mix(NamedTuple):
    """A linear map of margins, which come as [member, row]."""

    shares: np.ndarray
    shift: float

    def of(self, margins: np.ndarray) -> np.ndarray:
        return self.shares @ margins + self.shift


class Judge:
    def __init__(self, rows: Rows) -> None:
        self.labels, self.weights = rows.labels, weights_of(rows)

    def losses(self, margins: np.ndarray) -> np.ndarray:
        margins = np.clip(margins.astype(np.float64), -35, 35)
        return np.logaddexp(0, margins) - self.labels * margins

    def loss(self, margins: np.ndarray) -> float:
        return float(np.average(self.losses(margins), weights=self.weights))

    def metrics(self, margins: np.ndarray) -> Metrics:
        metrics = Metrics()
        metrics.add(probabilities(margins.astype(np.float64)), self.labels, self.weights.astype(np.float32))
        return metrics

    def summary(self, margins: np.ndarray) -> Summary:
        return self.metrics(margins).summary()

    def behind(self, margins: np.ndarray, best: np.ndarray) -> tuple[float, float, float]:
        """How much higher the loss is than that of `best`, with a 95% interval from the differences row by row."""
        changes, shares = self.losses(margins) - self.losses(best), self.weights / self.weights.sum()
        mean = float(shares @ changes)
        reach = Z_95 * float(np.linalg.norm(shares * (changes - mean)))
        return mean, mean - reach, mean + reach

    def scale(self, margins: np.ndarray, used: np.ndarray) -> Mix:
        """Platt's slope and intercept for one learner's scores."""
        fit = solve(self._objective(margins, used, margins[0], 0.1), tolerance=1e-4).weights
        return Mix(1 + fit[1:], float(fit[0]))

    def blend(self, margins: np.ndarray, used: np.ndarray) -> Mix:
        """Shares that start out even. The level stays the members' own: a few events would only disturb it."""
        p = probabilities(margins.mean(0))
        level = float(np.average(margins.mean(0), weights=self.weights * p * (1 - p)))
        kept = np.ones(len(margins), bool)
        while True:
            shares, own = np.zeros(len(margins)), margins[kept]
            objective = self._objective(own - level, used, own.mean(0), EVEN)
            shares[kept] = 1 / len(own) + solve(objective, intercept=False, tolerance=1e-4).weights[1:]
            if len(own) == 1 or shares[kept].min() >= SLIGHT:
                return Mix(shares, level * (1 - float(shares.sum())))
            kept[np.argmin(np.where(kept, shares, np.inf))] = False

    def _objective(self, margins: np.ndarray, used: np.ndarray, start: np.ndarray, l2: float) -> Objective:
        weights = self.weights * used / self.weights.mean()
        return Objective(Design.of_matrix(margins.T), self.labels, weights, start, l2)

    def cross_fitted(
        self, fit: Callable[[np.ndarray, np.ndarray], Mix], margins: np.ndarray
    ) -> tuple[Mix, np.ndarray]:
        """The mix from all rows, and each row's margin by a mix that did not see it, which can be judged fairly."""
        margins = margins.astype(np.float64)
        folds = np.random.default_rng(0).permutation(len(self.labels)) % FOLDS
        mixed = np.array([fit(margins, folds != fold).of(margins) for fold in range(FOLDS)])
        return fit(margins, folds >= 0), mixed[folds, np.arange(len(folds))]
