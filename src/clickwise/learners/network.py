"""A network with one hidden layer of rectified units. scikit-learn fits it; its coefficients predict."""

import math
import time
from typing import Any

import numpy as np

from clickwise.features.rows import Rows
from clickwise.learners.dense import DenseView
from clickwise.learners.frozen import Frozen, as_classes, weights_of

MOST_PASSES, PATIENCE, BATCH = 60, 2, 256
STEPS = 40  # batches in a pass, below which batches shrink
CODES = 100  # values of a category that have an input of their own; the others share one


class Network(Frozen):
    """A category is one-hot. Any other column gives its signed log, standardised, or a flag if it is missing."""

    kind = "network"

    def inputs(self, matrix: np.ndarray) -> Any:
        """A sparse matrix with one entry for each cell of the dense one."""
        from scipy.sparse import csr_array

        starts, (mean, scale), coded = self.arrays["starts"], self.arrays["scales"], self.view.categories
        gaps = np.isnan(matrix)
        values, places = np.where(gaps, 1, (_signed_log(matrix) - mean) / scale), gaps.astype(np.int32)
        values[:, coded] = 1
        places[:, coded] = np.where(matrix[:, coded] < np.diff(starts)[coded], matrix[:, coded], 0)
        ends = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
        entries = (np.clip(values, -8, 8).ravel(), (places + starts[:-1]).ravel(), ends)
        return csr_array(entries, shape=(len(matrix), starts[-1]), dtype=np.float32)

    def _hidden(self, inputs: Any) -> np.ndarray:
        return (inputs @ self.arrays["first"]).astype(np.float64) + self.arrays["bias"]

    def _output(self, inputs: Any) -> np.ndarray:
        return np.maximum(self._hidden(inputs), 0) @ self.arrays["second"] + self.arrays["last"]

    def scores(self, matrix: np.ndarray) -> np.ndarray:
        return self._output(self.inputs(matrix))

    def parts(self, matrix: np.ndarray) -> np.ndarray:
        """Each unit's rise from its bias is shared among its inputs (the rescale rule of DeepLIFT)."""
        inputs, bias = self.inputs(matrix), self.arrays["bias"]
        hidden = self._hidden(inputs)
        rise = (np.maximum(hidden, 0) - np.maximum(bias, 0)) * self.arrays["second"]
        slopes = np.divide(rise, hidden - bias, out=np.zeros_like(rise), where=hidden != bias)
        places = inputs.indices.reshape(matrix.shape)
        parts = [(self.arrays["first"][column] * slopes).sum(1) for column in places.T]
        return np.transpose(parts) * inputs.data.reshape(matrix.shape)


def _signed_log(matrix: np.ndarray) -> np.ndarray:
    return np.sign(matrix) * np.log1p(np.abs(matrix))


def network(
    rows: Rows,
    view: DenseView | None = None,
    check: Rows | None = None,
    *,
    passes: int = MOST_PASSES,
    units: int = 32,
    rate: float = 0.002,
    l2: float = 0.01,
    seed: int = 0,
    deadline: float = math.inf,
) -> Network:
    """By Adam. It keeps the pass with the lowest loss on `check`, whose number is `meta["passes"]`."""
    from sklearn.neural_network import MLPClassifier

    view = view or DenseView.fit(rows)
    index, labels, weights = as_classes(rows)
    matrix, sizes = view.matrix(rows), np.full(view.width, 2)
    codes = np.bincount(view.arrays["column"], minlength=view.width)
    sizes[view.categories] = np.minimum(codes[view.categories], CODES) + 1
    logs = np.ma.masked_invalid(_signed_log(matrix[:: 1 + len(matrix) // 20_000]))
    scales = np.array([logs.mean(0).filled(0), np.maximum(logs.std(0).filled(1), 0.1)], np.float32)
    layout = {"starts": np.r_[0, np.cumsum(sizes)].astype(np.int32), "scales": scales}
    best = Network(view, {}, layout)
    inputs, checked = best.inputs(matrix[index]), None if check is None else best.inputs(view.matrix(check))
    batch = min(BATCH, max(len(index) // STEPS, 1))
    fitter = MLPClassifier(
        (units,),
        alpha=l2,
        batch_size=batch,
        learning_rate_init=rate,
        random_state=np.random.RandomState(seed),
    )
    lowest = math.inf
    for done in range(1, passes + 1):
        for part in np.array_split(np.arange(len(index)), 1 + len(index) // 50_000):
            if time.monotonic() > deadline:
                raise TimeoutError
            fitter.partial_fit(inputs[part], labels[part], weights[part], classes=[0, 1])
        found = (fitter.coefs_[0], fitter.intercepts_[0], fitter.coefs_[1][:, 0], fitter.intercepts_[1])
        layers = dict(zip(("first", "bias", "second", "last"), map(np.copy, found), strict=True))
        latest, loss = Network(view, {"name": "a neural network", "passes": done}, layout | layers), -done
        if check is not None:
            margins = latest._output(checked)
            loss = (np.logaddexp(0, margins) - check.labels * margins) @ weights_of(check)
        if loss < lowest:
            lowest, best = loss, latest
        elif done - best.meta["passes"] >= PATIENCE:
            break
    return best
