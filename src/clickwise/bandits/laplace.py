"""Logistic regression with a normal belief about each weight, after Chapelle and Li (2011).

Each example moves the means to the mode of the new posterior, and adds the curvature there to the
precisions. There are two departures. An example tells less of one weight the less is known of the others in
its row, so the curvature is discounted by their variance. And a weight's evidence is kept apart from its
prior, as mean = H / (prior precision + R), so that each field's prior can be learned: a cross that turns out
not to matter shrinks away and stops drawing exploration, and one that matters is learned faster.
"""

import math

import numpy as np

from clickwise.features.rows import Rows
from clickwise.jit import inline, kernel, lean_kernel
from clickwise.learners.loop import sigmoid
from clickwise.learners.memory import widened
from clickwise.learners.table import Table

H, R, FIELD = range(3)  # columns of `cells`, a row for each slot of the table
# Columns of `fields`. VARIANCE is that of a field's whole part in the log-odds, so it suits values of any
# scale; SQUARES / ROWS is that scale.
VARIANCE, PRECISION, SQUARES, ROWS, GROUP = range(5)
CONTEXT, CANDIDATE, CROSS = range(3)
ROWS_LEARNED, REFITTED = 2, 3  # after the intercept's H and R

INTERCEPT_PRECISION = 0.1
USUAL_VARIANCE = np.array([0.3, 0.4, 0.4])  # of all a group's fields together, before any evidence
TRUST = 4.0  # what a field's prior variance is worth, in well-measured weights
LEAST, MOST = 0.05, 4.0  # a variance stays above this share of the usual, and below this in all


class Laplace:
    """Weights by exact key. `Rows.fields` must be numbers that `add_field` gave."""

    def __init__(self, fade: float = 0.0) -> None:
        self.table, self.fade = Table(), fade
        self.cells = np.zeros((self.table.capacity, FIELD + 1))
        self.fields = np.zeros((0, GROUP + 1))
        self.state = np.zeros(REFITTED + 1)

    def add_fields(self, groups: list[int]) -> None:
        added = np.zeros((len(groups), GROUP + 1))
        added[:, GROUP] = groups
        self.fields = np.concatenate([self.fields, added])
        refit(self.cells[: len(self.table) + 1], self.fields, 1.0)

    def moments(self, rows: Rows) -> np.ndarray:
        """Each row's log-odds, and the variance of the part that is not the context's alone."""
        out = np.empty((2, rows.size))
        moments(self.cells, self.fields, self.state, *rows[:4], self.table.find(rows.keys), out)
        return out

    def learn(self, rows: Rows, labels: np.ndarray) -> None:
        """Labels may be anywhere from 0 to 1."""
        slots = self.table.slots(rows)
        self.cells = widened(self.cells, self.table.capacity)
        learn(self.cells, self.fields, self.state, *rows[:4], slots, labels)
        # A refit visits every weight, so it waits until that is a small part of the work.
        learned, refitted = self.state[ROWS_LEARNED:].tolist()
        wait = min(learned / 20, 0.05 / self.fade if self.fade else math.inf)
        if learned - refitted >= max(wait, 20, len(self.table) / 50):
            kept = math.exp(-self.fade * (learned - refitted))
            refit(self.cells[: len(self.table) + 1], self.fields, kept)
            self.state[:ROWS_LEARNED] *= kept
            self.state[REFITTED] = learned

    def arrays(self) -> dict[str, np.ndarray]:
        cells = self.cells[: len(self.table) + 1]
        return {**self.table.arrays(), "cells": cells, "fields": self.fields, "state": self.state}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.table.restore(arrays)
        self.cells = widened(arrays["cells"], self.table.capacity)
        self.fields, self.state = arrays["fields"], arrays["state"]


@inline
def _rescale(fields: np.ndarray, f: int) -> None:
    scale = fields[f, SQUARES] / fields[f, ROWS] if fields[f, SQUARES] > 0 else 1.0
    fields[f, PRECISION] = scale / fields[f, VARIANCE]


@lean_kernel
def moments(
    cells: np.ndarray,
    fields: np.ndarray,
    state: np.ndarray,
    offsets: np.ndarray,
    _: np.ndarray,
    values: np.ndarray,
    of_field: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    intercept = state[H] / (INTERCEPT_PRECISION + state[R])
    for row in range(len(offsets) - 1):
        mean, variance = intercept, 0.0
        for i in range(offsets[row], offsets[row + 1]):
            x, f = np.float64(values[i]) if len(values) else 1.0, of_field[i]
            reach = x / (fields[f, PRECISION] + cells[slots[i], R])
            mean += reach * cells[slots[i], H]
            variance += reach * x * (fields[f, GROUP] != CONTEXT)
        out[0, row], out[1, row] = mean, variance


@inline
def mode(mean: float, variance: float, label: float) -> float:
    """The log-odds s = mean + variance · (label - sigmoid(s)), by Newton's method within a bracket."""
    low, high, s = mean + variance * (label - 1), mean + variance * label, mean
    for _ in range(100):
        p = sigmoid(s)
        excess = s - mean - variance * (label - p)
        if abs(excess) < 1e-10:
            break
        low, high = (low, s) if excess > 0 else (s, high)
        step = excess / (1 + variance * p * (1 - p))
        s = s - step if abs(step) < (high - low) / 2 else (low + high) / 2
    return s


@inline
def updated(
    h: float, r: float, prior: float, x: float, error: float, curvature: float, variance: float
) -> tuple[float, float]:
    """A weight's new H and R. `variance` is that of the whole row."""
    precision = prior + r
    others = max(variance - x * x / precision, 0.0)
    gained = x * x * curvature / (1 + curvature * others)
    return (h + x * error) / precision * (precision + gained), r + gained


@lean_kernel
def learn(
    cells: np.ndarray,
    fields: np.ndarray,
    state: np.ndarray,
    offsets: np.ndarray,
    _: np.ndarray,
    values: np.ndarray,
    of_field: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
) -> None:
    for row in range(len(labels)):
        first, end = offsets[row], offsets[row + 1]
        # The scales first, or the first price of 10,000 would meet a prior made for 1.
        for i in range(first, end):
            fields[of_field[i], SQUARES] += np.float64(values[i]) ** 2 if len(values) else 1.0
            if i + 1 == end or of_field[i + 1] != of_field[i]:
                fields[of_field[i], ROWS] += 1
                _rescale(fields, of_field[i])
        variance = 1 / (INTERCEPT_PRECISION + state[R])
        mean = state[H] * variance
        for i in range(first, end):
            x = np.float64(values[i]) if len(values) else 1.0
            reach = x / (fields[of_field[i], PRECISION] + cells[slots[i], R])
            mean += reach * cells[slots[i], H]
            variance += reach * x
        p = sigmoid(mode(mean, variance, labels[row]))
        news = labels[row] - p, p * (1 - p), variance
        state[H], state[R] = updated(state[H], state[R], INTERCEPT_PRECISION, 1.0, *news)
        state[ROWS_LEARNED] += 1
        for i in range(first, end):
            x, slot, f = np.float64(values[i]) if len(values) else 1.0, slots[i], of_field[i]
            cells[slot, H], cells[slot, R] = updated(
                cells[slot, H], cells[slot, R], fields[f, PRECISION], x, *news
            )
            cells[slot, FIELD] = f


@inline
def _drawn_towards(excess: float, evidence: float, variance: float, usual: float) -> float:
    return min(max((excess + TRUST / variance) / (evidence + TRUST / variance**2), LEAST * usual), MOST)


@kernel
def refit(cells: np.ndarray, fields: np.ndarray, kept: float) -> None:
    """Let the evidence fade to `kept`, and take one step of Fisher scoring on each field's prior variance.

    A field's is drawn towards its group's, and the group's towards the usual.
    """
    own, shared = np.zeros((len(fields), 2)), np.zeros((len(USUAL_VARIANCE), 3))
    for slot in range(1, len(cells)):
        h, r, f = cells[slot, H] * kept, cells[slot, R] * kept, int(cells[slot, FIELD])
        cells[slot, H], cells[slot, R] = h, r
        scale = fields[f, PRECISION] * fields[f, VARIANCE]
        weight = 1 / (scale * (1 + r / fields[f, PRECISION]) ** 2)
        own[f, 0] += weight * (h * h - r)
        own[f, 1] += weight * r * r / scale
    for f in range(len(fields)):
        group = int(fields[f, GROUP])
        shared[group, 2] += 1
        if own[f, 1] > 0:  # each field has about an equal say, however many values it has
            say = 1 / (1 + own[f, 1] * fields[f, VARIANCE] ** 2 / TRUST)
            shared[group, 0] += say * own[f, 0]
            shared[group, 1] += say * own[f, 1]
    for f in range(len(fields)):
        group = int(fields[f, GROUP])
        usual = USUAL_VARIANCE[group] / shared[group, 2]
        of_group = _drawn_towards(shared[group, 0], shared[group, 1], usual, usual)
        fields[f, VARIANCE] = _drawn_towards(own[f, 0], own[f, 1], max(of_group, usual / 2), usual)
        fields[f, SQUARES] *= kept
        fields[f, ROWS] *= kept
        _rescale(fields, f)
