"""The EM loop (Dempster, Laird and Rubin, 1977): restarts, acceleration, and a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from clickwise.errors import InputError, notice

Verdict = Literal["converged", "iteration limit", "likelihood fell"]

_ROUNDING = 1e-9  # a fall below this share of the likelihood is put down to floating point


class Problem(Protocol):
    """A model together with its data. Parameters and expectations are whatever it likes."""

    def start(self, rng: np.random.Generator) -> Any:
        """Parameters to begin from, drawn from `rng`."""

    def expect(self, parameters: Any) -> tuple[float, Any]:
        """The E-step: the log-likelihood (less any penalty) here, and what the M-step needs."""

    def maximize(self, expected: Any, parameters: Any) -> Any:
        """The M-step: new parameters. They need only be better than `parameters`, not the best."""


class Step(NamedTuple):
    """Parameters with the result of their E-step."""

    parameters: Any
    log_likelihood: float
    expected: Any


@dataclass(frozen=True)
class Run:
    """Where EM ended, and how it got there."""

    parameters: Any
    verdict: Verdict
    trace: list[float]  # the log-likelihood at the start and after each iteration
    optima: list[float]  # where every start ended: values far apart mean local optima

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1]

    @property
    def converged(self) -> bool:
        return self.verdict == "converged"

    @property
    def iterations(self) -> int:
        return len(self.trace) - 1

    def announce(self) -> None:
        """Tell the user if the run ended for any reason but convergence."""
        if self.verdict == "iteration limit":
            gain = self.trace[-1] - self.trace[-2]
            notice(f"EM has not converged: its last step still gained {gain:.2g}. Raise --max-iterations.")
        elif not self.converged:
            notice("EM stopped early, because its next step would have lowered the likelihood.")

    def summary(self) -> dict[str, Any]:
        names = ("log_likelihood", "converged", "verdict", "iterations", "trace")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Run({self.verdict} after {self.iterations} iterations, at {self.log_likelihood:.6f})"


def run(
    problem: Problem,
    *,
    start: Any = None,
    restarts: int = 10,
    seed: int = 0,
    tolerance: float = 1e-9,
    patience: int = 1,
    max_iterations: int = 1000,
    accelerate: bool = False,
    watch: Callable[[Step], None] | None = None,
) -> Run:
    """Run EM from `start`, or else from `restarts` seeded starts, and return the best run.

    A run has converged when the gain still to come, judged by how fast the gains shrink, is under
    `tolerance`, for `patience` iterations in a row. With `accelerate`, the parameters must be one float array
    whose every value is valid (logs and logits, not probabilities). `watch` is shown each step that is taken.
    """
    if restarts < 1 or max_iterations < 1 or not tolerance >= 0:
        raise InputError("restarts and max_iterations must be at least 1, and tolerance at least 0")
    rng = np.random.default_rng(seed)
    runs = []
    for _ in range(restarts if start is None else 1):
        first = _step(problem, problem.start(rng) if start is None else start)
        if math.isfinite(first.log_likelihood):
            advance = _Squarem(problem) if accelerate else lambda step: _advance(problem, step)
            runs.append(_iterate(first, advance, tolerance, patience, max_iterations, watch))
    if not runs:
        raise InputError("the log-likelihood is not finite at any start; begin where the data are possible")
    # A run that broke down, as when a component shrinks onto one point, must not win by its height.
    best = max(runs, key=lambda one: (one.verdict != "likelihood fell", one.log_likelihood))
    return replace(best, optima=[one.log_likelihood for one in runs])


def posterior(log_joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From ln P(row, component) as rows by components: each row's log-likelihood, and its membership."""
    top = log_joint.max(axis=1, keepdims=True)
    shares = np.exp(log_joint - top)
    total = shares.sum(axis=1, keepdims=True)
    return (top + np.log(total))[:, 0], shares / total


def _iterate(
    step: Step,
    advance: Callable[[Step], Step],
    tolerance: float,
    patience: int,
    max_iterations: int,
    watch: Callable[[Step], None] | None,
) -> Run:
    trace, last_gain, calm = [step.log_likelihood], 0.0, 0
    verdict: Verdict = "iteration limit"
    if watch:
        watch(step)
    for _ in range(max_iterations):
        following = advance(step)
        gain, size = following.log_likelihood - step.log_likelihood, 1.0 + abs(step.log_likelihood)
        if not 0.0 <= gain < math.inf:
            verdict = "converged" if abs(gain) <= _ROUNDING * size else "likelihood fell"
            break
        step = following
        trace.append(step.log_likelihood)
        if watch:
            watch(step)
        # Gains that shrink by a ratio r add up to gain / (1 - r). Growing ones are leaving a saddle.
        to_come = gain / (1.0 - gain / last_gain) if gain < last_gain else gain if calm else math.inf
        calm = calm + 1 if to_come <= tolerance else 0
        if gain <= 1e-15 * size or calm >= max(patience, 1):
            verdict = "converged"
            break
        last_gain = gain
    return Run(step.parameters, verdict, trace, [])


def _step(problem: Problem, parameters: Any) -> Step:
    log_likelihood, expected = problem.expect(parameters)
    return Step(parameters, float(log_likelihood), expected)


def _advance(problem: Problem, step: Step) -> Step:
    return _step(problem, problem.maximize(step.expected, step.parameters))


class _Squarem:
    """Squared extrapolation (Varadhan and Roland, 2008), kept only where it beats a plain step."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.longest = 4.0

    def __call__(self, step: Step) -> Step:
        plain = _advance(self.problem, step)
        if not plain.log_likelihood > step.log_likelihood:
            return plain
        second = self.problem.maximize(plain.expected, plain.parameters)
        move = plain.parameters - step.parameters
        bend = second - plain.parameters - move
        with np.errstate(all="ignore"):
            length = min(float(np.linalg.norm(move) / np.linalg.norm(bend)), self.longest)
            if length > 1.0:
                leap = _step(self.problem, step.parameters + 2.0 * length * move + length**2 * bend)
                landed = _advance(self.problem, leap) if math.isfinite(leap.log_likelihood) else leap
                if plain.log_likelihood <= landed.log_likelihood < math.inf:
                    self.longest *= 4.0 if length == self.longest else 1.0
                    return landed
                self.longest = max(length / 4.0, 4.0)
        return _step(self.problem, second)
