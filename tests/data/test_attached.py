import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import clickwise as cw

SETTINGS = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    site, size = rng.integers(0, 9, 40_000), rng.normal(size=40_000)
    click = (rng.random(40_000) < 0.1 + site / 20).astype(int)
    return pd.DataFrame({"x0": site, "x1": size, "click": click, "w": rng.integers(1, 4, 40_000)})


@pytest.mark.parametrize(
    "form", [pd.DataFrame, np.array, pl.from_pandas, lambda frame: frame.to_dict("records")]
)
def test_arrays_do_what_columns_do(log, form):
    data, expected = form(log[["x0", "x1"]]), cw.train(log, "click", weight="w", **SETTINGS)
    backwards = log.click.set_axis(log.index[::-1])
    model = cw.train(data, backwards, weight=log.w.tolist(), **SETTINGS)
    assert model.evaluate(data, label=log[["click"]], weight=log.w) == expected.evaluate(log)
    np.testing.assert_array_equal(model.learn(data, label=log.click == 1, weight=log.w), expected.learn(log))


def test_arrays_serve_one_call(log):
    model, expected = (cw.train(log, "click", weight="w", **SETTINGS) for _ in range(2))
    model.learn(log[["x0", "x1"]], label=log.click, weight=log.w)
    expected.learn(log)
    np.testing.assert_array_equal(model.learn(log), expected.learn(log))


def test_weights_do_not_outlast_their_call(log):
    data, model, expected = log[["x0", "x1"]], cw.Model(), cw.Model()
    for each in (model, expected):
        each.learn(data, label=log.click, weight=log.w)
    np.testing.assert_array_equal(
        model.learn(data, label=log.click), expected.learn(data, label=log.click, weight=np.ones(len(log)))
    )


@pytest.mark.parametrize(
    ("data", "label", "message"),
    [
        (np.eye(3), [0, 1], "one value for each of the 3 rows"),
        (scipy.sparse.eye_array(3), [0, 1, 1, 0], "one value for each of the 3 rows"),
        (np.eye(3), np.eye(3), r"shape \(3, 3\)"),
        (np.eye(3), [0, 1, None], "row 3.*the label is missing"),
        ("log.csv", [0, 1], "name the label's column"),
        (iter([{"a": 1}]), [1], "name the label's column"),
    ],
)
def test_labels_that_do_not_fit_are_refused(data, label, message):
    with pytest.raises(cw.InputError, match=message):
        cw.train(data, label)
