import numpy as np
import pandas as pd
import pytest
from planted import sigmoid, zipf

import clickwise as cw

FIXED = {"alpha": 0.3, "beta": 1, "l1": 1.5, "l2": 0}


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    site, user = zipf(random, 100, 30_000), zipf(random, 200_000, 30_000)
    click = random.random(len(site)) < sigmoid(-2 + random.normal(0, 1, 100)[site])
    return pd.DataFrame({"site": [f"s{i}" for i in site], "user": [f"u{i}" for i in user], "click": click})


@pytest.fixture(scope="module")
def model(log):
    return cw.train(log, "click", cross="site:user", **FIXED)


@pytest.mark.parametrize(("precision", "error"), [(32, 1e-6), (16, 3 / 8192)])
def test_an_export_predicts_alike_from_a_small_file(precision, error, model, log, tmp_path):
    model.save(tmp_path / "whole.cw")
    for name in ("a.cw", "b.cw"):
        cw.export(tmp_path / "whole.cw", precision=precision).save(tmp_path / name)
    served, row = cw.load(tmp_path / "a.cw"), log.iloc[0].to_dict()
    assert np.abs(served.margins(log) - model.margins(log)).max() < error
    assert served.predict_one(row) == pytest.approx(served.predict(log[:1])[0], rel=1e-12)
    assert served.explain(row) == pytest.approx(model.explain(row), abs=error)
    assert [f.name for f in served.influential(5)] == [f.name for f in model.influential(5)]
    assert served.learner.size().features <= model.learner.size().nonzero
    assert (tmp_path / "a.cw").stat().st_size < (tmp_path / "whole.cw").stat().st_size / 4
    assert (tmp_path / "a.cw").read_bytes() == (tmp_path / "b.cw").read_bytes()


def test_rounding_is_right_on_average():
    model, keys = cw.Model(), np.random.default_rng(0).integers(1, 2**64, 20_000, np.uint64)
    model.learner.assign(keys, np.full(len(keys) + 1, 0.1), np.zeros(len(keys) + 1))
    steps = cw.export(model, precision=16).learner.weights(keys)[0] * 8192
    assert set(steps) == {819, 820} and np.mean(steps == 819) == pytest.approx(0.8, abs=0.01)


def test_nothing_is_clipped_and_large_values_keep_their_precision():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"kind": random.choice(["sure", "not"], 5000, p=[0.1, 0.9]), "size": random.random(5000) * 3000}
    )
    rows["click"] = (rows.kind == "sure") | (random.random(5000) < 0.001)
    model = cw.train(rows, "click", real="size", allow="*", **FIXED | {"alpha": 0.001})
    keys = model.learner.table.keys[1:4]
    evidence = model.learner.weights(keys)[1]
    model.learner.assign(keys, np.r_[-7.00001, np.where(evidence > 1e5, 0.00006, 5.5)], np.r_[1, evidence])
    assert cw.export(model, precision=16).margins(rows) == pytest.approx(model.margins(rows), abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "fobos", "alpha": 0.3, "beta": 1, "l1": 1e-4},
        {"half_life": 3000, "admit": "bloom:1", **FIXED},
        {"calibrate_by": "site", **FIXED, "alpha": 5},
        {"learner": "fm", "factor_alpha": 0.05, **FIXED},
        {"learner": "ffm", "factor_alpha": 0.05, "calibrate": "power", **FIXED},
    ],
)
def test_every_kind_of_model_survives(options, log, tmp_path):
    model = cw.train(log[:20_000], "click", **options)
    for precision, error in ((32, 1e-5), (16, 2e-3)):
        cw.export(model, precision=precision).save(tmp_path / "m.cw")
        served = cw.load(tmp_path / "m.cw")
        assert np.abs(served.margins(log) - model.margins(log)).max() < error
    assert served.predict_one(log.iloc[5].to_dict()) == pytest.approx(served.predict(log[5:6])[0])


def test_an_export_refuses_to_learn_and_stays_as_it_was(model, log):
    served = cw.calibrate(cw.export(model), log[:5000].assign(click=~log.click[:5000]))
    before = served.predict(log)
    for call in (lambda: served.learn(log), lambda: served.learn_one({"site": "s1", "new": 1}, 1)):
        with pytest.raises(cw.InputError, match="exported for serving"):
            call()
    with pytest.raises(cw.InputError, match="no uncertainty"):
        served.uncertainty(log)
    with pytest.raises(cw.InputError, match="export already"):
        cw.export(served)
    assert np.array_equal(served.predict(log), before)


def test_the_table_rebuilds_the_predictions(model, log):
    table = pd.DataFrame(cw.named_weights(model, log))
    weights = table.set_index("feature").weight
    site, user = "site=" + log.site, "user=" + log.user
    margins = weights["(intercept)"] + sum(
        names.map(weights).fillna(0) for names in (site, user, site + " & " + user)
    )
    assert margins.to_numpy() == pytest.approx(model.margins(log))
    assert len(table) == model.learner.size().nonzero + 1 and set(table.field) == {
        "",
        "site",
        "user",
        "site:user",
    }
    assert cw.named_weights(model)["feature"][:6] == table.feature[:6].tolist()


def test_command_line(cli, log):
    log[:5000].rename(columns={"site": "=site"}).to_csv("log.csv", index=False)
    nonzero = cli("train", "log.csv", "--label", "click", "--l1", 1, "-o", "m.cw", "--json").json["nonzero"]
    assert cli("export", "m.cw", "-o", "s.cw", "--json").json["features"] == nonzero
    for line in (("inspect", "s.cw"), ("explain", "s.cw", "log.csv"), ("predict", "s.cw", "log.csv")):
        assert (done := cli(*line)).code == 0 and "not seen" not in done.err
    log[5000:6000].rename(columns={"site": "=site"}).to_csv("more.csv", index=False)
    assert "exported for serving" in cli("train", "more.csv", "--resume", "s.cw", "-o", "n.cw").err
    assert cli("export", "s.cw", "log.csv", "-o", "w.csv", "--json").json["named"] == nonzero
    table = pd.read_csv("w.csv")
    assert table.feature[1].startswith("'=site") and not table.feature.str.startswith("=").any()
    assert "also an input" in cli("export", "m.cw", "-o", "m.cw").err
    assert "16 or 32" in cli("export", "m.cw", "-o", "x.cw", "--precision", 8).err
    assert cli("export", "m.cw", "log.csv", "-o", "x.cw").code == 2
