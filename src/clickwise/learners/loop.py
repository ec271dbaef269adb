"""The one loop over rows, for every rule and precision, whether it learns or only scores.

A row's coordinates are gathered into a small work area, where the rule runs on vector instructions, and
are then scattered back. Position 0 of the area is the intercept, which is always stored wide.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from clickwise.features.keys import mix
from clickwise.jit import inline, lean_kernel, prefetch
from clickwise.learners.pairs import backward, doubt, forward
from clickwise.learners.precision import pack, unpack
from clickwise.learners.rules import holding, rate, step, unit, weight

U = np.uint64
GRADIENTS, COUNTS, GLOBAL = range(3)  # what n sums, and so what sets the learning rate
TICKS = 16  # to a half-life
LANES = 8
AHEAD = 96  # features whose state is fetched in advance
# Rows of the work area: the coordinate, its value in this row, its weight, its new n, and its extras.
A, N, X, W, GROWN, EXTRA = range(6)
WORK = EXTRA + 4
_STRIDE = U(0x9E3779B97F4A7C15)


class Pace(NamedTuple):
    """What holds for any rule. `counts` and `tick` are columns of `State.extra`, or -1."""

    rates: int
    counts: int
    tick: int
    intercept: float  # its value in every row: 1, or 0 for none
    seed: int
    hinge: float = 0.0  # above 0, the loss is the hinge, and this is the weight of the event's side


class State(NamedTuple):
    cells: np.ndarray  # [slot, (a, n)]
    extra: np.ndarray  # [slot, column], float64: the rule's c, then counts, then the tick of the last update
    bias: np.ndarray  # the intercept, laid out as a column of the work area
    clock: np.ndarray  # rows learned, and the latest tick


@inline
def sigmoid(margin: float) -> float:
    """Never quite 0 or 1, so that a logarithm of either side stays finite."""
    return 1.0 / (1.0 + math.exp(-min(max(margin, -35.0), 35.0)))


@inline
def _gather(state: State, slots: np.ndarray, first: int, count: int, work: np.ndarray) -> None:
    cells, extra, last = state.cells, state.extra, U(max(len(slots) - 1, 0))
    for i in range(U(count)):
        at = U(first) + i
        prefetch(cells, 2 * np.int64(slots[min(at + U(AHEAD), last)]))
        work[A, i + U(1)], work[N, i + U(1)] = cells[slots[at], 0], cells[slots[at], 1]
    for column in range(extra.shape[1]):
        work[EXTRA + column, 0] = state.bias[EXTRA + column]
        for i in range(count):
            work[EXTRA + column, i + 1] = extra[slots[first + i], column]


@inline
def _fade(rule: Any, pace: Pace, now: float, size: int, work: np.ndarray) -> None:
    """Let n halve with every half-life. The weight stays, so a feature learns faster again without a jolt."""
    for i in range(size):
        if now > work[EXTRA + pace.tick, i]:
            kept = 2.0 ** ((work[EXTRA + pace.tick, i] - now) / TICKS)
            work[A, i] *= unit(rule, kept * work[N, i]) / unit(rule, work[N, i])
            work[N, i] *= kept
            work[EXTRA + pace.tick, i] = now
            if pace.counts >= 0:
                work[EXTRA + pace.counts, i] *= kept
                work[EXTRA + pace.counts + 1, i] *= kept


@inline
def _load(how: Any, state: State, slots: np.ndarray, first: int, count: int, work: np.ndarray) -> int:
    """Bring some coordinates and their weights into the work area. Return its size, in whole vectors."""
    rule, precision, pace = how
    size = (count + LANES) & -LANES
    for i in range(count + 1, size):
        work[A, i] = work[N, i] = work[X, i] = 0.0
    _gather(state, slots, first, count, work)
    for i in range(size):
        work[A, i], work[N, i] = unpack(precision, rule, work[A, i], work[N, i])
    work[A, 0], work[N, 0] = state.bias[A], state.bias[N]
    if pace.tick >= 0:
        _fade(rule, pace, state.clock[1], count + 1, work)
    t = state.clock[0]
    for i in range(size):
        work[W, i] = weight(rule, work[A, i], work[N, i], work[EXTRA, i], t)
    return size


@inline
def _update(
    how: Any, t: float, error: float, y: float, importance: float, size: int, work: np.ndarray
) -> None:
    rule, _, pace = how
    scaled = error * importance
    if pace.rates == GRADIENTS:
        for i in range(size):
            work[GROWN, i] = work[N, i] + (scaled * work[X, i]) ** 2
    else:
        for i in range(size):
            grown = t + 1.0
            if pace.rates == COUNTS:
                seen = importance * work[X, i] ** 2
                positives = work[EXTRA + pace.counts, i] = work[EXTRA + pace.counts, i] + seen * y
                negatives = work[EXTRA + pace.counts + 1, i] = work[EXTRA + pace.counts + 1, i] + seen * (
                    1 - y
                )
                grown = positives * negatives / max(positives + negatives, 1e-300)
            work[GROWN, i] = grown
    for i in range(size):
        work[A, i], work[EXTRA, i] = step(
            rule, work[A, i], work[N, i], work[EXTRA, i], t, work[W, i], scaled * work[X, i], work[GROWN, i]
        )


@inline
def _store(how: Any, state: State, slots: np.ndarray, first: int, count: int, work: np.ndarray) -> None:
    rule, precision, pace = how
    cells, extra = state.cells, state.extra
    state.bias[A], state.bias[N] = work[A, 0], work[GROWN, 0]
    # The noise comes from the row's number, so that neither batching nor a restart changes it.
    noise = mix(U(state.clock[0]) + U(pace.seed) * _STRIDE)
    for i in range((count + LANES) & -LANES):
        work[A, i], work[N, i] = pack(precision, rule, work[A, i], work[GROWN, i], noise)
    for i in range(U(count)):
        slot = slots[U(first) + i]
        cells[slot, 0], cells[slot, 1] = work[A, i + U(1)], work[N, i + U(1)]
    cells[0, 0] = cells[0, 1] = 0  # features without a slot wrote here, which is cheaper than a test for each
    for column in range(extra.shape[1]):
        state.bias[EXTRA + column] = work[EXTRA + column, 0]
        for i in range(count):
            extra[slots[first + i], column] = work[EXTRA + column, i + 1]
        extra[0, column] = 0.0


@lean_kernel
def sweep(how: Any, state: State, rows: Any, targets: Any, work: np.ndarray, out: Any, pairs: Any) -> None:
    """Score each row, and then learn from it if there are labels.

    `how` is (rule, precision, pace); `rows` (offsets, slots, values, base); `targets` (labels, weights, ticks);
    `out` (margins, uncertainties). Optional arrays are empty when absent. `pairs` adds the pair term of FM
    or FFM; where it is None, the compiler drops those branches.
    """
    offsets, slots, values, base = rows
    labels, weights, ticks = targets
    margins, uncertainties = out
    for r in range(len(offsets) - 1):
        first, count = offsets[r], offsets[r + 1] - offsets[r]
        importance = np.float64(weights[r]) if len(weights) else 1.0
        learning = len(labels) > 0 and importance > 0
        if learning and len(ticks):
            state.clock[1] = max(state.clock[1], ticks[r])
        work[X, 0] = how[2].intercept
        for i in range(U(count)):
            work[X, i + U(1)] = values[U(first) + i] if len(values) else 1.0
        size = _load(how, state, slots, first, count, work)
        # Four sums, because one would wait on each addition in turn.
        s0 = s1 = s2 = s3 = 0.0
        for i in range(U(0), U(size), U(4)):
            s0 += work[W, i] * work[X, i]
            s1 += work[W, i + U(1)] * work[X, i + U(1)]
            s2 += work[W, i + U(2)] * work[X, i + U(2)]
            s3 += work[W, i + U(3)] * work[X, i + U(3)]
        margin = margins[r] = (s0 + s1) + (s2 + s3) + (base[r] if len(base) else 0.0)
        if pairs is not None:
            phi, items = forward(pairs, first, count, values)
            margin = margins[r] = margin + phi
        if len(uncertainties):
            uncertainties[r] = 0.0 if pairs is None else doubt(pairs, items)
            for i in range(count + 1):
                uncertainties[r] += rate(how[0], work[N, i]) * abs(work[X, i])
        if learning:
            y = np.float64(labels[r])
            if how[2].hinge:
                error = (1.0 - y) * (margin > -1.0) - how[2].hinge * y * (margin < 1.0)
            else:
                error = sigmoid(margin) - y
            if pairs is not None:
                backward(pairs, first, count, items, error, importance, state.clock[1] / TICKS)
            _update(how, state.clock[0], error, y, importance, size, work)
            _store(how, state, slots, first, count, work)
            state.clock[0] += 1.0


@lean_kernel
def read(how: Any, state: State, slots: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the weight and the n of the intercept, and then of each slot."""
    block = work.shape[1] - LANES
    for first in range(0, max(len(slots), 1), block):
        count = min(block, len(slots) - first)
        _load(how, state, slots, first, count, work)
        for i in range(count + 1):
            at = first + i if i else 0
            out[0, at], out[1, at] = work[W, i], work[N, i]


@lean_kernel
def write(how: Any, state: State, slots: np.ndarray, given: np.ndarray) -> None:
    """The reverse of `read`."""
    rule, precision, _ = how
    state.bias[A], state.bias[N] = holding(rule, given[0, 0], given[1, 0]), given[1, 0]
    for i, slot in enumerate(slots):
        w, n = given[0, i + 1], given[1, i + 1]
        if slot:
            state.cells[slot, 0], state.cells[slot, 1] = pack(
                precision, rule, holding(rule, w, n), n, mix(U(slot))
            )
