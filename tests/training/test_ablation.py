from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import sigmoid, zipf

import clickwise as cw
from clickwise.data.source import open_source
from clickwise.learners.settings import Settings
from clickwise.learners.single_value import SingleValue

OGD = {"alpha": 0.1, "beta": 1}
STRENGTHS = {"weak": 0.3, "strong": 1.2, "noise": 0.0, "middling": 0.6}


def log(rows, seed=0):
    random, margin, columns = np.random.default_rng(seed), -1.5, {}
    for name, strength in STRENGTHS.items():
        values = zipf(random, 50, rows)
        margin = margin + strength * np.sin(np.arange(50) * 2.0)[values]
        columns[name] = [f"v{value}" for value in values]
    return pd.DataFrame(columns | {"click": random.random(rows) < sigmoid(margin)})


@pytest.fixture(scope="module")
def encoded():
    frame = log(500).assign(size=np.linspace(-1, 2, 500), w=np.arange(500) % 3)
    model = cw.train(frame, "click", learner="ogd", real="size", weight="w", order="keep", **OGD)
    return frame, model.encoder.encode(open_source(frame).read(), outcomes=True)


def test_identical_variants_reproduce_ogd(encoded):
    frame, rows = encoded
    found = SingleValue(Settings(learner="ogd", **OGD), 3, [[]] * 5).learn(rows)
    alone = cw.Model(label="click", learner="ogd", real="size", weight="w", **OGD).learn(frame)
    assert found == pytest.approx(np.tile(alone[:, None], 3), abs=1e-5)


def test_each_weight_takes_the_mean_of_its_variants_proposals(encoded):
    rows, lacking = encoded[1], [[1], [1, 2], [], [0, 1, 2], [2]]
    w, n, expected = {}, {}, []
    for r in range(rows.size):
        own = range(rows.offsets[r], rows.offsets[r + 1])
        uses = [
            {("bias", v): 1}
            | {rows.keys[i]: float(rows.values[i]) for i in own if v not in lacking[rows.fields[i]]}
            for v in range(3)
        ]
        expected.append([sigmoid(sum(w.get(key, 0) * x for key, x in used.items())) for used in uses])
        for key in set().union(*uses):
            errors = (np.array(expected[-1]) - rows.labels[r]) * rows.weights[r]
            gradients = [error * used[key] for error, used in zip(errors, uses, strict=True) if key in used]
            n[key] = n.get(key, 0) + np.mean(gradients) ** 2
            w[key] = np.mean([w.get(key, 0) - 0.1 / (1 + n[key] ** 0.5) * g for g in gradients])
    shared = SingleValue(Settings(learner="ogd", **OGD), 3, lacking)
    found = np.vstack([shared.learn(rows.slice(0, 123)), shared.learn(rows.slice(123, 500))])
    assert found == pytest.approx(np.array(expected), abs=1e-9)


def test_the_ranking_is_that_of_models_trained_alone():
    frame = log(20_000).assign(constant="same")
    shared, exact = (cw.ablate(frame, "click", exact=exact, **OGD) for exact in (False, True))
    for found in (shared, exact):
        assert [(c.column, c.verdict) for c in found.columns[:3]] == [
            (c, "helps") for c in ("strong", "middling", "weak")
        ]
        assert all(abs(c.cost) < 0.002 for c in found.columns[3:])
    whole, without = (
        cw.train(frame, "click", learner="ogd", ignore=i, **OGD).metrics.log_loss for i in ((), "strong")
    )
    assert (exact.log_loss, exact.columns[0].cost) == pytest.approx((whole, without / whole - 1), rel=1e-6)
    assert shared.columns[0].cost == pytest.approx(exact.columns[0].cost, rel=0.1)


def test_a_column_takes_its_crosses_with_it():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.choice(["x", "y"], 4000) for name in "abc"})
    frame["click"] = random.random(4000) < np.where(frame.a == frame.b, 0.7, 0.2)
    costs = {c.column: c.cost for c in cw.ablate(frame, "click", cross="a:b", **OGD).columns}
    assert min(costs["a"], costs["b"]) > 0.1 > 10 * abs(costs["c"])


def test_intervals_are_as_wide_as_fresh_samples_vary():
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        ad, site = random.integers(0, 2, (2, 3000))
        frame = pd.DataFrame({"ad": ad, "site": site, "click": random.random(3000) < 0.1 + 0.3 * ad})
        found.append(cw.ablate(frame, "click", alpha=0.3, beta=1).columns[0][1:])
    found = np.array(found)
    assert (found[:, 2] - found[:, 1]).mean() / (2 * 1.96) == pytest.approx(found[:, 0].std(ddof=1), rel=0.35)


def test_command_line(cli):
    log(3000).rename(columns={"strong": "<b>strong"}).to_csv("log.csv", index=False)
    found = cli("ablate", "log.csv", "--label", "click", "--json", "--report", "r.html").json
    assert found["rows"] == 3000 and found["columns"][0]["column"] == "<b>strong"
    assert "<b>strong" not in Path("r.html").read_text()
    assert "helps" in cli("ablate", "log.csv", "--label", "click", "--ignore", "noise").out
    with pytest.raises(cw.InputError, match="takes no --l1"):
        cw.ablate("log.csv", "click", l1=1)
