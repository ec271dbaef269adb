"""Boosted trees and random forests. LightGBM grows them; a kernel walks them, so predicting needs no LightGBM."""

import functools
import math
import time
from typing import Any

import numpy as np

from clickwise.errors import InputError
from clickwise.features.rows import NO_FLOATS, Rows
from clickwise.features.targets import log_odds
from clickwise.jit import inline, lean_kernel
from clickwise.learners.dense import DenseView
from clickwise.learners.frozen import Frozen, weights_of

# A node is a row of integers. A leaf has column -1; a split on categories owns `WORDS` words of `bits`.
COLUMN, LEFT, RIGHT, IF_MISSING, FIRST_WORD, WORDS = range(6)
MOST_ROUNDS = 3000
TILE = 256  # rows taken through one tree at a time, so that it stays in the cache
_NO_PARTS = np.empty((0, 0))


class Trees(Frozen):
    """Boosted trees add up log-odds. A forest's are averaged about `meta["rate"]`, and kept off 0 and 1."""

    kind = "trees"

    def _sums(self, matrix: np.ndarray, parts: np.ndarray = _NO_PARTS) -> np.ndarray:
        sums = np.zeros(len(matrix))
        trees = tuple(self.arrays[name] for name in ("roots", "nodes", "cuts", "values", "bits"))
        _walk(trees, matrix, sums, parts)
        return sums

    def _link(self, sums: np.ndarray) -> np.ndarray:
        if "rate" not in self.meta:
            return sums
        count, rate = len(self.arrays["roots"]), self.meta["rate"]
        return log_odds((np.clip(sums + count * rate, 0, count) + rate) / (count + 1))

    def scores(self, matrix: np.ndarray) -> np.ndarray:
        return self._link(self._sums(matrix))

    def parts(self, matrix: np.ndarray) -> np.ndarray:
        """Each split's change in the expected value goes to its column (Saabas's method)."""
        parts = np.zeros(matrix.shape)
        sums = self._sums(matrix, parts)
        moved = parts.sum(1)
        change = self._link(sums) - self._link(sums - moved)
        return parts * np.divide(change, moved, out=np.zeros(len(sums)), where=moved != 0)[:, None]


@inline
def _child(nodes: np.ndarray, cuts: np.ndarray, bits: np.ndarray, node: int, x: float) -> int:
    if x != x:
        return nodes[node, IF_MISSING]
    if nodes[node, WORDS] == 0:
        return nodes[node, LEFT + (x > cuts[node])]
    word, bit = np.int64(x) >> 5, np.int64(x) & 31
    listed = word < nodes[node, WORDS] and (bits[nodes[node, FIRST_WORD] + word] >> bit) & 1 == 1
    return nodes[node, LEFT if listed else RIGHT]


@lean_kernel
def _walk(trees: tuple[np.ndarray, ...], matrix: np.ndarray, sums: np.ndarray, parts: np.ndarray) -> None:
    roots, nodes, cuts, values, bits = trees
    for first in range(0, len(matrix), TILE):
        for root in roots:
            for row in range(first, min(first + TILE, len(matrix))):
                node = root
                while nodes[node, COLUMN] >= 0:
                    column = nodes[node, COLUMN]
                    child = _child(nodes, cuts, bits, node, matrix[row, column])
                    if len(parts):
                        parts[row, column] += values[child] - values[node]
                    node = child
                sums[row] += values[node]


def arrays_of(text: str) -> dict[str, np.ndarray]:
    """Trees from LightGBM's text format. Each tree's splits come first, and then its leaves."""
    roots, nodes, cuts, values, bits = [0], [], [], [], list[int]()
    for block in text.partition("end of trees")[0].split("\nTree=")[1:]:
        lines = (line.partition("=") for line in block.splitlines())
        tree = {name: np.array(numbers.split(), float) for name, equals, numbers in lines if equals}
        splits, flags = len(tree["leaf_value"]) - 1, tree["decision_type"].astype(int)
        left, right = (
            roots[-1] + np.where(child < 0, splits - child - 1, child)
            for child in (tree["left_child"], tree["right_child"])
        )
        listed, cut = flags & 1 == 1, tree["threshold"]
        # Where training saw no missing value, LightGBM reads one as zero.
        leftward = ~listed & np.where(flags >> 2 == 2, flags & 2 == 2, cut >= 0)
        own = np.zeros((2 * splits + 1, WORDS + 1), np.int32)
        own[splits:, COLUMN] = -1
        own[:splits, :FIRST_WORD] = np.c_[tree["split_feature"], left, right, np.where(leftward, left, right)]
        if listed.any():
            bounds, which = tree["cat_boundaries"], cut[listed].astype(int)
            own[np.flatnonzero(listed), FIRST_WORD:] = np.c_[
                len(bits) + bounds[which], np.diff(bounds)[which]
            ]
            bits += tree["cat_threshold"].astype(np.int64).tolist()
        nodes.append(own)
        cuts.append(np.r_[cut, np.zeros(splits + 1)])
        values.append(np.r_[tree["internal_value"], tree["leaf_value"]])
        roots.append(roots[-1] + len(own))
    joined = {"nodes": np.concatenate(nodes), "cuts": np.concatenate(cuts), "values": np.concatenate(values)}
    return joined | {"roots": np.array(roots[:-1], np.int32), "bits": np.array(bits, np.uint32)}


@functools.cache
def missing() -> str | None:
    """What to install, if LightGBM cannot be loaded."""
    try:
        import lightgbm  # noqa: F401
    except ImportError:
        return "LightGBM is not installed: pip install lightgbm"
    except OSError:
        return "LightGBM needs OpenMP: apt install libgomp1, dnf install libgomp or brew install libomp"
    return None


def forest(
    rows: Rows,
    view: DenseView | None = None,
    *,
    trees: int = 100,
    leaves: int = 127,
    min_rows: int = 10,
    columns: float = 0.4,
    seed: int = 0,
    deadline: float = math.inf,
) -> Trees:
    """Each tree fits the rate in a random 63% of the rows, and each split weighs a share of the `columns`."""
    view, weights = view or DenseView.fit(rows), weights_of(rows)
    params = {"boosting": "rf", "objective": "l2", "bagging_fraction": 0.632, "bagging_freq": 1, "seed": seed}
    params |= {"num_leaves": leaves, "min_data_in_leaf": min_rows, "feature_fraction_bynode": columns}
    rate = float((rows.labels @ weights + 0.5) / (weights.sum() + 1))
    # Trees fit the departure from the rate, since LightGBM gives 0 to one that finds no split.
    rows = rows._replace(labels=rows.labels - np.float32(rate), base=NO_FLOATS)
    text = _grow(rows, None, view, params, trees, 0, deadline)
    return Trees(view, {"name": "a random forest", "rate": rate}, arrays_of(text))


def boosted(
    rows: Rows,
    view: DenseView | None = None,
    check: Rows | None = None,
    *,
    rounds: int = MOST_ROUNDS,
    rate: float = 0.05,
    leaves: int = 15,
    min_rows: int = 20,
    columns: float = 0.5,
    l2: float = 5.0,
    bins: int = 255,
    categories: str = "sets",
    seed: int = 0,
    deadline: float = math.inf,
) -> Trees:
    """Stops early by the loss on `check`. Splits on `categories` are into "sets", or by "frequency" alone."""
    if categories not in ("sets", "frequency"):
        raise InputError(f"categories must be 'sets' or 'frequency', not {categories!r}")
    view = view or DenseView.fit(rows)
    params = {"objective": "cross_entropy", "learning_rate": rate, "num_leaves": leaves, "lambda_l2": l2}
    params |= {"min_data_in_leaf": min_rows, "feature_fraction": columns, "max_bin": bins, "seed": seed}
    params |= {"max_delta_step": 3.0}  # a Newton step from a rare rate overshoots
    text = _grow(rows, check, view, params, rounds, int(10 + 1.5 / rate), deadline, categories == "sets")
    return Trees(view, {"name": "boosted trees", "adds_base": True}, arrays_of(text))


def _grow(
    rows: Rows,
    check: Rows | None,
    view: DenseView,
    params: dict[str, Any],
    rounds: int,
    patience: int,
    deadline: float,
    sets: bool = True,
) -> str:
    if reason := missing():
        raise InputError(reason)
    if not view.width:
        raise InputError("no feature is frequent enough for a tree to split on")
    import lightgbm

    def dataset(some: Rows, reference: Any = None) -> Any:
        weights, base = weights_of(some), some.base if some.base.any() else None
        given = {"weight": weights / weights.mean(), "init_score": base, "params": params}
        categories = view.categories if sets else []
        return lightgbm.Dataset(
            view.matrix(some), some.labels, reference, categorical_feature=categories, **given
        )

    # One thread: a search runs trials side by side, and the trees must not depend on the cores.
    params = params | {"num_threads": 1, "force_col_wise": True, "verbosity": -1, "cat_smooth": 20}
    booster = lightgbm.Booster(params, train := dataset(rows))
    if check is not None:
        booster.add_valid(dataset(check, train), "check")
    lowest, best = math.inf, 0
    for done in range(1, rounds + 1):
        if time.monotonic() > deadline:
            raise TimeoutError
        finished = booster.update()
        if check is None or (loss := booster.eval_valid()[0][2]) < lowest:
            lowest, best = math.inf if check is None else loss, done
        if finished or done - best > patience:
            break
    return booster.model_to_string(num_iteration=best)
