"""The dense view, and the learners that read it, against the libraries that fit them."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import clickwise as cw
from clickwise.data.source import open_source
from clickwise.features.encoder import Encoder
from clickwise.features.schema import Column, Roles, Schema
from clickwise.learners import network, trees
from clickwise.learners.dense import DenseView
from clickwise.learners.settings import Settings
from clickwise.model.stored import Contents

COLUMNS = (Column("x", "number"), Column("site", "category"), Column("n", "integer"), Column("tags", "list"))
SCHEMA = Schema(COLUMNS, roles=Roles(label="y"), dense=True)


def log(seed, size=2000, gaps="x"):
    random = np.random.default_rng(seed)
    x, site, n = random.normal(size=size), random.zipf(1.3, size) % 90, random.integers(-3, 9, size)
    tagged = random.random(size) < 0.3
    y = random.random(size) < 1 / (1 + np.exp(1 - 2 * np.sign(x) * (site % 2) - tagged + 0.2 * n))
    return [
        {"x": x[i].item(), "site": f"s{site[i]}", "n": int(n[i]), "y": int(y[i])}
        | {"tags": ["a", "b"] if tagged[i] else []}
        | {name: None for name in gaps if i % 9 == 0}
        for i in range(size)
    ]


def encoded(data, schema=SCHEMA):
    return Encoder(schema).encode(open_source(data).read(), outcomes=True)


def test_the_view_holds_raw_numbers_ranks_and_items():
    data = log(0)
    view = DenseView.fit(rows := encoded(data))
    matrix = view.matrix(rows)
    assert (view.width, view.categories) == (6, [2, 3])
    np.testing.assert_array_equal(
        matrix[:, :2], np.array([[r["x"], r["n"]] for r in data], float).astype("f")
    )
    assert {row["site"] for row, code in zip(data, matrix[:, 2], strict=True) if code == 1} == {"s1"}
    assert matrix[:, 4].tolist() == [float(bool(row["tags"])) for row in data]
    np.testing.assert_array_equal(view.matrix(rows.take(np.array([7, 3]))), matrix[[7, 3]])
    assert np.isnan(view.matrix(encoded([data[1] | {"site": "new"}]))[0, 2])
    assert DenseView.fit(encoded(data, replace(SCHEMA, dense=False))).categories == [0, 1, 2, 3]


@pytest.mark.parametrize("grow", [lambda r: trees.boosted(r, rounds=20), lambda r: trees.forest(r, trees=9)])
def test_the_kernel_predicts_as_lightgbm_does(grow, monkeypatch):
    texts, parse = [], trees.arrays_of
    monkeypatch.setattr(trees, "arrays_of", lambda text: texts.append(text) or parse(text))
    learner = grow(encoded(log(0)))
    matrix = learner.view.matrix(encoded(log(1, gaps="xn")))  # n was never missing in training
    assert learner.arrays["bits"].any()
    assert len(learner.arrays["roots"]) in (20, 9)
    wanted = lightgbm.Booster(model_str=texts[0]).predict(matrix, raw_score=True)
    assert learner._sums(matrix) == pytest.approx(wanted, abs=1e-12)


def test_trees_that_find_no_split_predict_the_rate():
    rows = encoded(log(0, 300))
    for learner in (trees.boosted(rows, min_rows=500), trees.forest(rows, min_rows=500)):
        assert 1 / (1 + np.exp(-learner.margins(rows))) == pytest.approx(rows.labels.mean(), abs=0.01)


def test_the_network_predicts_as_scikit_learn_does(monkeypatch):
    fitters, fit = [], MLPClassifier.partial_fit
    monkeypatch.setattr(MLPClassifier, "partial_fit", lambda m, *a, **k: fitters.append(m) or fit(m, *a, **k))
    learner, later = network.network(encoded(log(0)), passes=2), encoded(log(1))
    wanted = fitters[0].predict_proba(learner.inputs(learner.view.matrix(later)))[:, 1]
    assert 1 / (1 + np.exp(-learner.margins(later))) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: trees.boosted(rows, rounds=40),
        lambda rows: trees.forest(rows, trees=20),
        lambda rows: network.network(rows, passes=5, rate=0.01),
    ],
)
def test_a_saved_one_serves_like_any_model(fit, tmp_path):
    learner, later = fit(encoded(log(0))), log(1, 500)
    cw.Model.of(Contents(SCHEMA, Settings().filled(), learner)).save(tmp_path / "m.cw")
    model = cw.load(tmp_path / "m.cw")
    assert np.array_equal(model.margins(later), learner.margins(encoded(later)))
    assert model.evaluate(later).gain > 0.08
    rows = [*later[:10], later[1] | {"x": str(later[1]["x"])}]
    assert [model.predict_one(row) for row in rows] == pytest.approx(model.predict(later)[[*range(10), 1]])
    # With every feature present, nothing but a constant is left to the intercept.
    rests = [parts["(intercept)"] for parts in model.explanations([row for row in later if row["tags"]][:20])]
    assert np.ptp(rests) < 1e-4
    with pytest.raises(cw.InputError, match="cannot learn row by row"):
        model.learn_one(later[0], 1)
