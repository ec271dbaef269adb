"""Batch solvers of `objective.value(w) + l1 * |w|`, where the L1 term spares the intercept."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clickwise.errors import InputError, suggest
from clickwise.jit import inline, lean_kernel
from clickwise.learners.objective import Objective

SOLVERS = ("trust-region", "lbfgs", "sgd")


class Fit(NamedTuple):
    weights: np.ndarray  # the intercept first
    objective: float
    converged: bool
    iterations: int
    trace: list[float]  # the objective after each iteration


class _Problem:
    """The objective with its L1 term and its stopping rule."""

    def __init__(
        self, smooth: Objective, l1: float, intercept: bool, tolerance: float, deadline: float
    ) -> None:
        width = smooth.design.width
        self.smooth, self.deadline, self.trace = smooth, deadline, list[float]()
        self.l1, self.free = np.r_[0.0, np.full(width - 1, l1)], np.r_[float(intercept), np.ones(width - 1)]
        self.point, self.start = np.full(width, np.nan), np.zeros(width)
        # Features differ in frequency by orders of magnitude, so solvers work in units of their curvature.
        self.unit = self.free / np.sqrt(smooth.diagonal(self.start) + 1e-12)
        self.goal = tolerance * np.linalg.norm(self.unit * self.at(self.start)[1])

    def at(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        """The smooth part's value and gradient."""
        if not np.array_equal(w, self.point):
            self.found, self.point = self.smooth.value_and_gradient(w), w.copy()
        return self.found

    def value(self, w: np.ndarray) -> float:
        return self.at(w)[0] + float(self.l1 @ np.abs(w))

    def slope(self, w: np.ndarray) -> np.ndarray:
        """The shortest subgradient."""
        g = self.at(w)[1] * self.free
        return np.where(w != 0, g + self.l1 * np.sign(w), np.sign(g) * np.maximum(np.abs(g) - self.l1, 0))

    def solved(self, w: np.ndarray) -> bool:
        return bool(np.linalg.norm(self.unit * self.slope(w)) <= self.goal)

    def done(self, w: np.ndarray) -> bool:
        """To be called after each iteration."""
        self.check_time()
        self.trace.append(self.value(w))
        return self.solved(w)

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError

    def callback(self, weights: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], None]:
        def stop_if_done(x: np.ndarray) -> None:
            if self.done(weights(x)):
                raise StopIteration

        return stop_if_done


def check_solver(solver: str) -> None:
    if solver not in SOLVERS:
        raise InputError(f"--solver {solver}: {suggest(str(solver), SOLVERS)}")


def solve(
    objective: Objective,
    solver: str = "trust-region",
    *,
    l1: float = 0.0,
    intercept: bool = True,
    tolerance: float = 1e-6,
    iterations: int = 1000,
    rate: float = 1.0,
    seed: int = 0,
    deadline: float = math.inf,
) -> Fit:
    """Stop once the gradient is `tolerance` times its first length. `rate` scales SGD's step.

    Raises TimeoutError once `time.monotonic()` passes `deadline`.
    """
    check_solver(solver)
    problem = _Problem(objective, l1, intercept, tolerance, deadline)
    if problem.solved(w := problem.start):
        pass
    elif solver == "sgd":
        w = _saga(problem, iterations, rate, seed)
    elif solver == "lbfgs":
        w = _lbfgs(problem, iterations)
    else:
        w = (_orthant_newton if l1 else _trust_region)(problem, iterations)
    return Fit(w, problem.value(w), problem.solved(w), len(problem.trace), problem.trace)


def _trust_region(problem: _Problem, iterations: int) -> np.ndarray:
    """Newton steps by conjugate gradients within a trust region (Lin, Weng and Keerthi 2008)."""
    from scipy.optimize import minimize

    unit = problem.unit

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = problem.at(unit * x)
        return value, unit * gradient

    def product(x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        problem.check_time()
        return unit * problem.smooth.hessian_product(unit * x, unit * direction)

    radius = float(np.linalg.norm(evaluate(problem.start)[1]))
    options = {"initial_trust_radius": radius, "max_trust_radius": 1e6 * radius, "eta": 1e-4, "gtol": 0}
    given: dict[str, Any] = {"jac": True, "hessp": product, "callback": problem.callback(lambda x: unit * x)}
    options |= {"maxiter": iterations}
    return unit * minimize(evaluate, problem.start, method="trust-ncg", options=options, **given).x


def _lbfgs(problem: _Problem, iterations: int) -> np.ndarray:
    """With L1, a weight is the difference of two that are bounded at zero, which makes the problem smooth."""
    from scipy.optimize import Bounds, minimize

    unit, signs = problem.unit, np.array([[1.0], [-1.0]] if problem.l1.any() else [[1.0]])

    def weights(x: np.ndarray) -> np.ndarray:
        return unit * (signs * x.reshape(len(signs), -1)).sum(0)

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = problem.at(weights(x))
        penalty = (x.reshape(len(signs), -1) @ (unit * problem.l1)).sum()
        return value + penalty, (unit * (signs * gradient + problem.l1)).ravel()

    given: dict[str, Any] = {"bounds": Bounds(0, np.inf) if len(signs) == 2 else None, "jac": True}
    given["options"] = {"maxiter": iterations, "ftol": 0, "gtol": 0}
    start = np.tile(problem.start, len(signs))
    return weights(
        minimize(evaluate, start, method="L-BFGS-B", callback=problem.callback(weights), **given).x
    )


def _orthant_newton(problem: _Problem, iterations: int) -> np.ndarray:
    """For L1: Newton steps that change no sign. Damping stands in for the radius, and follows the same test."""
    from scipy.sparse.linalg import LinearOperator, cg

    w, damping = problem.start, 0.1
    for _ in range(iterations):
        value, slope = problem.value(w), problem.slope(w)
        unit = problem.unit * ((w != 0) | (slope != 0))

        def product(
            s: np.ndarray, w: np.ndarray = w, unit: np.ndarray = unit, by: float = damping
        ) -> np.ndarray:
            problem.check_time()
            return unit * problem.smooth.hessian_product(w, unit * s) + by * s

        step = (
            unit
            * cg(LinearOperator((len(w),) * 2, product, dtype=float), -unit * slope, rtol=0.1, maxiter=50)[0]
        )
        sides = np.where(w != 0, np.sign(w), -np.sign(slope))
        trial = np.where(((w + step) * sides < 0) & (problem.l1 > 0), 0, w + step)
        gained, promised = value - problem.value(trial), -0.5 * slope @ step
        damping *= 4 if gained <= 0.25 * promised else 0.25 if gained >= 0.75 * promised else 1
        w = trial if gained > 0 else w
        if problem.done(w) or damping > 1e12:
            break
    return w


def _saga(problem: _Problem, passes: int, rate: float, seed: int) -> np.ndarray:
    """Stochastic gradient steps, less each row's last gradient, so that a fixed rate converges and zeros are exact.

    This is sparse proximal SAGA (Pedregosa, Leblond and Lacoste-Julien 2017): a step touches only the row's slots.
    """
    smooth, design, random = problem.smooth, problem.smooth.design, np.random.default_rng(seed)
    labels, weights, offset = smooth.targets
    counts, largest = np.zeros(design.width), np.full(design.width, 1e-30)
    for block in design.blocks:
        np.add.at(counts, block.slots, 1.0)
        np.maximum.at(largest, block.slots, np.abs(block.values, dtype=float) if len(block.values) else 1.0)
    counts[0], largest[0], bend = design.rows, 1.0, 0.0
    for block, first in zip(design.blocks, design.starts, strict=False):
        squares = (
            (block.values / largest[block.slots]) ** 2 if len(block.values) else np.ones(len(block.slots))
        )
        norms = 1 + np.diff(np.r_[0, np.cumsum(squares)][block.offsets])
        bend = max(bend, (norms * (weights[first : first + len(norms)] if len(weights) else 1)).max() / 4)
    step, share = problem.free * rate / (2 * bend * largest**2), 1 / np.maximum(counts, 1)
    # By slot: the weight, the sum of remembered gradients, and four constants.
    constants = [step, share, step * share * problem.l1, 1 / (1 + step * share * smooth.l2)]
    state, memory = np.column_stack([problem.start, problem.start, *constants]), np.zeros(design.rows)
    for _ in range(passes):
        for at in random.permutation(len(design.blocks)):
            rows = slice(*design.starts[at : at + 2])
            order, targets = (
                random.permutation(rows.stop - rows.start),
                (labels[rows], weights[rows], offset[rows]),
            )
            _saga_pass(tuple(design.blocks[at]), targets, order, memory[rows], state)
        if problem.done(state[:, 0].copy()):
            break
    return state[:, 0].copy()


@inline
def _saga_step(state: np.ndarray, slot: int, change: float) -> None:
    moved = state[slot, 0] - state[slot, 2] * (change + state[slot, 1] * state[slot, 3])
    state[slot, 0] = math.copysign(max(abs(moved) - state[slot, 4], 0.0), moved) * state[slot, 5]
    state[slot, 1] += change


@lean_kernel
def _saga_pass(block: Any, targets: Any, order: np.ndarray, memory: np.ndarray, state: np.ndarray) -> None:
    (offsets, slots, values), (labels, weights, offset) = block, targets
    for row in order:
        margin = state[0, 0] + (offset[row] if len(offset) else 0.0)
        for i in range(offsets[row], offsets[row + 1]):
            margin += state[slots[i], 0] * (values[i] if len(values) else 1.0)
        error = (1 / (1 + math.exp(-margin)) - labels[row]) * (weights[row] if len(weights) else 1.0)
        change, memory[row] = error - memory[row], error
        _saga_step(state, 0, change)
        for i in range(offsets[row], offsets[row + 1]):
            _saga_step(state, slots[i], change * (values[i] if len(values) else 1.0))
