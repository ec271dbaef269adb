"""The likelihood of delayed feedback (Chapelle, 2014), and the steps that raise it.

A click converts in the end with p = sigmoid(wc.x). It does so at a hazard of exp(wd.x) times a baseline,
which is constant between knots: one piece is the paper's exponential delay. A click that has not
converted by its age has likelihood 1 - p + p S, where S is the chance of a delay that long.

Coefficients are one array with columns (wc, wd): a row for each slot, then one for each piece's log hazard.
"""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from clickwise.jit import inline, lean_kernel, prefetch
from clickwise.learners.objective import Block, Design

U = np.uint64
RATE, SPEED, RATE_INFO, CROSS_INFO, SPEED_INFO = range(5)  # columns of what a pass adds up
MAX_LOG = 35.0
_AHEAD = 48  # features whose numbers are fetched in advance
_MEMORY = 6  # steps that L-BFGS remembers


class Clicks(NamedTuple):
    """The rows to fit. Per-row arrays are float32."""

    design: Design
    ages: np.ndarray
    delays: np.ndarray  # NaN while there is no conversion
    weights: np.ndarray  # empty if all are 1


class Baseline(NamedTuple):
    """The hazard of a click with no features. No conversion counts after `window`, which may be infinite."""

    knots: np.ndarray  # where each piece starts, from 0
    hazards: np.ndarray
    window: float

    def cumulative(self, times: Any) -> np.ndarray:
        before = np.append(0.0, np.cumsum(self.hazards[:-1] * np.diff(self.knots)))
        piece = np.searchsorted(self.knots, times, "right") - 1
        return before[piece] + self.hazards[piece] * (times - self.knots[piece])

    def late(self, log_speeds: np.ndarray, times: Any) -> np.ndarray:
        """S: the chance that a conversion takes longer than `times`."""
        speeds = np.exp(np.clip(log_speeds, -MAX_LOG, MAX_LOG))
        so_far, whole = (
            speeds * self.cumulative(np.minimum(times, self.window)),
            speeds * self.cumulative(self.window),
        )
        if math.isinf(self.window):
            return np.exp(-so_far)
        return np.exp(-so_far) * np.expm1(so_far - whole) / np.expm1(-whole)


@inline
def will_convert(p: Any, late: Any) -> Any:
    """The E-step: the chance that a pending click converts in the end."""
    return p * late / (1.0 - p + p * late)


class Slope(NamedTuple):
    """The penalised log-likelihood at a point, its gradient, and each slot's expected information."""

    height: float
    gradient: np.ndarray
    information: np.ndarray  # columns: rate, cross, speed; without the penalty


class Delayed:
    """A problem for the EM loop.

    The gradient of the M-step's objective, with the E-step's soft labels, is the likelihood's own. Solving
    each M-step in full would take hundreds of passes, because pending clicks hide much; so the M-step is
    one quasi-Newton step along that gradient (Jamshidian and Jennrich, 1997), halved until it gains.
    """

    def __init__(self, clicks: Clicks, knots: np.ndarray, window: float, l2: np.ndarray) -> None:
        self.clicks, self.knots, self.window, self.l2 = clicks, knots, window, l2
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._latest: tuple[np.ndarray, Slope] | None = None

    def baseline(self, coefficients: np.ndarray) -> Baseline:
        logs = coefficients[self.clicks.design.width :, SPEED]
        return Baseline(self.knots, np.exp(logs.clip(-MAX_LOG, MAX_LOG)), self.window)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """As if no pending click would convert, with delays as long as those seen."""
        _, _, delays, weights = self.clicks
        converted = ~np.isnan(delays)
        share = np.average(converted, weights=weights if len(weights) else None)
        coefficients = np.zeros_like(self.l2)
        coefficients[0] = math.log((share + 1e-6) / (1.01 - share)), -math.log(delays[converted].mean())
        return coefficients

    def expect(self, parameters: np.ndarray) -> tuple[float, Slope]:
        if self._latest is None or self._latest[0] is not parameters:
            self._latest = parameters, self._slope(parameters)
        return self._latest[1].height, self._latest[1]

    def maximize(self, expected: Slope, parameters: np.ndarray) -> np.ndarray:
        direction = self._direction(expected)
        promise = float(np.vdot(direction, expected.gradient))
        length = min(1.0, 3.0 / max(float(np.abs(direction).max()), 1e-300))
        while length * promise > 1e-13 * abs(expected.height):
            trial = parameters + length * direction
            height, slope = self.expect(trial)
            if height >= expected.height + 1e-4 * length * promise:
                moved, turned = length * direction, expected.gradient - slope.gradient
                if (bend := float(np.vdot(moved, turned))) > 0:
                    self._history.append((moved.astype(np.float32), turned.astype(np.float32), bend))
                return trial
            length /= 4.0
        return parameters

    def _direction(self, slope: Slope) -> np.ndarray:
        """The two loops of L-BFGS, around the inverse of each slot's own 2 x 2 information."""
        q, shares = slope.gradient.copy(), []
        for moved, turned, bend in reversed(self._history):
            shares.append(_dot(moved, q) / bend)
            _add(turned, -shares[-1], q)
        if self._history:
            _, turned, bend = self._history[-1]
            scale = bend / _solve(slope.information, self.l2, 1.0, turned.astype(np.float64))
        else:  # each of a row's features would take the whole step alone
            scale = 1.0 / (1.0 + self.clicks.design.entries / self.clicks.design.rows)
        _solve(slope.information, self.l2, scale, q)
        for moved, turned, bend in self._history:
            _add(moved, shares.pop() - _dot(turned, q) / bend, q)
        return q

    def _slope(self, coefficients: np.ndarray) -> Slope:
        design, ages, delays, weights = self.clicks
        baseline = self.baseline(coefficients)
        shape = (*baseline, baseline.cumulative(self.knots), float(baseline.cumulative(self.window)))

        def work(block: Block, rows: slice, out: np.ndarray) -> float:
            return _pass(*block, (ages[rows], delays[rows], weights[rows]), shape, coefficients, out)

        height, sums = design.sum(work, len(coefficients), 5)
        # The kernel left each piece its conversions, the exposure of rows that end in it, and those rows.
        pieces = sums[design.width :]
        events, exposure, ending = pieces[:, :3].T.copy()
        exposure[:-1] += np.cumsum(ending[:0:-1])[::-1] * np.diff(self.knots)
        pieces[:] = 0.0
        pieces[:, SPEED], pieces[:, SPEED_INFO] = events + baseline.hazards * exposure, events
        height += events @ np.log(baseline.hazards)
        pull = self.l2 * coefficients
        return Slope(
            height - 0.5 * float(np.vdot(pull, coefficients)),
            sums[:, :2] - pull,
            sums[:, 2:].astype(np.float32),
        )


# With millions of slots, numpy's temporary arrays would cost as much as the pass over the rows.
@lean_kernel
def _dot(kept: np.ndarray, q: np.ndarray) -> float:
    rate = speed = 0.0
    for slot in range(len(q)):
        rate += kept[slot, RATE] * q[slot, RATE]
        speed += kept[slot, SPEED] * q[slot, SPEED]
    return rate + speed


@lean_kernel
def _add(kept: np.ndarray, times: float, q: np.ndarray) -> None:
    for slot in range(len(q)):
        q[slot, RATE] += times * kept[slot, RATE]
        q[slot, SPEED] += times * kept[slot, SPEED]


@lean_kernel
def _solve(information: np.ndarray, l2: np.ndarray, scale: float, q: np.ndarray) -> float:
    """Replace `q` by `scale` times its solution, and return the product of old and new."""
    total = 0.0
    for slot in range(len(q)):
        rate, speed = information[slot, 0] + l2[slot, RATE], information[slot, 2] + l2[slot, SPEED] + 1e-9
        cross = 0.95 * information[slot, 1]  # young clicks alone would make the block singular
        a, b, factor = q[slot, RATE], q[slot, SPEED], scale / (rate * speed - cross * cross)
        q[slot, RATE], q[slot, SPEED] = (speed * a - cross * b) * factor, (rate * b - cross * a) * factor
        total += a * q[slot, RATE] + b * q[slot, SPEED]
    return total


@inline
def _piece(knots: np.ndarray, time: float) -> int:
    piece = 0
    for j in range(1, len(knots)):
        piece += time >= knots[j]
    return piece


@inline
def _expose(knots: np.ndarray, piece: int, time: float, slope: float, out: np.ndarray) -> None:
    """Note the likelihood's `slope` in the baseline's cumulative hazard at `time`."""
    row = len(out) - len(knots) + piece
    out[row, 1] += slope * (time - knots[piece])
    out[row, 2] += slope


@inline
def _credit(out: np.ndarray, slot: np.uint64, x: float, shares: Any) -> None:
    out[slot, RATE] += shares[RATE] * x
    out[slot, SPEED] += shares[SPEED] * x
    out[slot, RATE_INFO] += shares[RATE_INFO] * (x * x)
    out[slot, CROSS_INFO] += shares[CROSS_INFO] * (x * x)
    out[slot, SPEED_INFO] += shares[SPEED_INFO] * (x * x)


@lean_kernel
def _pass(
    offsets: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    rows: Any,
    shape: Any,
    w: np.ndarray,
    out: np.ndarray,
) -> float:
    """The log-likelihood, less the log baseline hazards. Adds gradients and information to `out`."""
    ages, delays, weights = rows
    knots, hazards, window, before, in_window = shape
    windowed = window < math.inf
    total = 0.0
    for row in range(len(ages)):
        first, last = U(offsets[row]), U(offsets[row + 1])
        margin, log_speed = w[0, RATE], w[0, SPEED]
        for i in range(first, last):
            coming = np.int64(slots[min(i + U(_AHEAD), U(len(slots) - 1))])
            prefetch(w, 2 * coming)
            prefetch(out, 5 * coming)
            prefetch(out, 5 * coming + 4)
            x = values[i] if len(values) else 1.0
            margin += w[slots[i], RATE] * x
            log_speed += w[slots[i], SPEED] * x
        log_speed = min(max(log_speed, -MAX_LOG), MAX_LOG)
        p, speed = 1.0 / (1.0 + math.exp(-min(max(margin, -MAX_LOG), MAX_LOG))), math.exp(log_speed)
        weight, age = weights[row] if len(weights) else 1.0, min(np.float64(ages[row]), window)

        # a and b are the hazard summed up to the age and up to the window; a window cuts the delays off.
        piece = _piece(knots, age)
        a, b = speed * (before[piece] + hazards[piece] * (age - knots[piece])), speed * in_window
        past_age = math.exp(-a)
        kept = -math.expm1(-b) if windowed else 1.0
        arrived = min((-math.expm1(-a) if a < 1e-3 else 1.0 - past_age) / kept, 1.0)
        seen = p * arrived
        unseen = 1.0 / (1.0 - seen)
        if math.isnan(delays[row]):
            time = age
            total -= weight * math.log(unseen)
            by_margin = will_convert(p, 1.0 - arrived) - p
            by_a, by_b = -p * past_age * unseen / kept, seen * unseen * (1.0 - kept) / kept
            by_speed = by_a * a
        else:
            time = np.float64(delays[row])
            piece = _piece(knots, time)
            waited = speed * (before[piece] + hazards[piece] * (time - knots[piece]))
            total += weight * (math.log(p / kept) + log_speed - waited)
            by_margin, by_a, by_b, by_speed = 1.0 - p, -1.0, (kept - 1.0) / kept, 1.0 - waited
            out[len(out) - len(knots) + piece, 0] += weight
        _expose(knots, piece, time, weight * by_a * speed, out)
        if windowed:
            by_speed += by_b * b
            _expose(knots, len(knots) - 1, window, weight * by_b * speed, out)

        # Fisher's information, exact without a window and near enough with one.
        shift = 0.0 if windowed else p * a * past_age
        rate_info = weight * (1.0 - p) ** 2 * seen * unseen
        cross_info = weight * (1.0 - p) * shift * unseen
        speed_info = weight * (seen - shift * a + shift * shift * unseen)
        shares = (weight * by_margin, weight * by_speed, rate_info, cross_info, speed_info)
        _credit(out, U(0), 1.0, shares)
        if len(values):
            for i in range(first, last):
                _credit(out, U(slots[i]), np.float64(values[i]), shares)
        else:
            for i in range(first, last):
                _credit(out, U(slots[i]), 1.0, shares)
    return total
