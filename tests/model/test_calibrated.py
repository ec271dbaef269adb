import copy

import numpy as np
import pandas as pd
import pytest
from planted import sigmoid, zipf

import clickwise as cw

FIXED = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1}
COUNTRIES = {"US": 0.5, "IN": -0.5, "BR": 0.0, "Curaçao": 0.2}


def log(rows, seed):
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.7, (2, 200))
    site, ad = zipf(random, 200, rows), zipf(random, 200, rows)
    country = random.integers(0, len(COUNTRIES), rows)
    truth = sigmoid(-2.2 + effects[0, site] + effects[1, ad] + np.array([*COUNTRIES.values()])[country])
    columns = {"site": [f"s{i}" for i in site], "ad": [f"a{i}" for i in ad]}
    return pd.DataFrame(
        columns
        | {"country": np.array([*COUNTRIES])[country], "click": (random.random(rows) < truth).astype(int)}
    )


def sampled(rows, rate):
    return rows[(rows.click == 1) | (np.random.default_rng(0).random(len(rows)) < rate)]


def ratios(model, rows):
    sums = rows.assign(p=model.predict(rows)).groupby("country")[["p", "click"]].sum()
    return sums.p.sum() / sums.click.sum(), (sums.p / sums.click).to_numpy()


@pytest.fixture(scope="module")
def distorted():
    """Trained on a sample that was not declared, and blind to the country."""
    return cw.train(sampled(log(100_000, 1), 0.2), "click", ignore="country", **FIXED)


@pytest.fixture(scope="module")
def held_out():
    return log(400_000, 2)


@pytest.fixture(scope="module")
def later():
    return log(400_000, 3)


@pytest.fixture(scope="module")
def mended(distorted, held_out):
    return cw.calibrate(distorted, held_out, by="country")


@pytest.mark.parametrize("method", ["isotonic", "power"])
def test_held_out_rows_mend_a_distorted_model(method, distorted, held_out, later):
    whole, each = ratios(cw.calibrate(distorted, held_out, method=method, by="country"), later)
    assert later.groupby("country").click.sum().min() >= 6400 and ratios(distorted, later)[0] > 2
    assert whole == pytest.approx(1, abs=0.02) and each == pytest.approx(np.ones(4), abs=0.05)


def test_a_declared_sample_calibrates_to_the_true_rate(distorted, held_out, later):
    model = cw.calibrate(distorted, sampled(held_out, 0.25), sampled_at=0.25)
    assert ratios(model, later)[0] == pytest.approx(1, abs=0.02)


def test_rows_that_were_learned_are_refused(cli):
    rows = log(6000, 11)
    rows.to_parquet("all.parquet")
    cw.train(rows[:4000], "click", **FIXED).save("m.cw")
    refused = cli("calibrate", "m.cw", "all.parquet", "-o", "c.cw")
    assert refused.code == 2 and "learned already" in refused.err
    cw.calibrate("m.cw", rows[4000:])


@pytest.mark.parametrize("options", [{"order": "shuffle"}, {"learner": "fm", "factor_alpha": 0.05}])
def test_slices_reach_any_learner_in_any_order_and_after_a_restart(options):
    model = cw.train(log(20_000, 12), "click", ignore="country", calibrate_by="country", **FIXED, **options)
    model = cw.train(log(2000, 13), resume=model, order="shuffle")
    rows = [{"site": "s1", "ad": "a2", "country": country} for country in ("US", "IN")]
    p = model.predict(rows)
    assert p[0] > 1.5 * p[1] and model.predict_one(rows[0]) == pytest.approx(p[0])


def test_training_keeps_slices_calibrated_that_are_no_feature(held_out, later):
    model = cw.train(held_out, "click", ignore="country", calibrate_by="country", **FIXED)
    whole, each = ratios(model, later)
    # An online model's last few thousand rows leave its level a little off, which no earlier row can show.
    assert whole == pytest.approx(1, abs=0.03) and each / whole == pytest.approx(np.ones(4), abs=0.04)


@pytest.mark.parametrize("method", ["isotonic", "power"])
def test_a_good_model_is_not_hurt(method, later):
    rows = log(30_000, 4)
    plain, calibrated = (
        cw.train(rows, "click", **FIXED, calibrate=c, calibrate_by=c and "ad") for c in (None, method)
    )
    assert calibrated.evaluate(later).log_loss < 1.0005 * plain.evaluate(later).log_loss
    assert calibrated.metrics.log_loss < 1.0005 * plain.metrics.log_loss


def test_the_calibrator_is_not_left_stale_as_the_model_mends_itself(mended, later):
    model = copy.deepcopy(mended)
    model.learn(log(60_000, 5))
    whole, each = ratios(model, later)
    assert whole == pytest.approx(1, abs=0.05) and each == pytest.approx(np.ones(4), abs=0.12)


def test_no_prediction_depends_on_its_own_label(mended):
    rows = log(3000, 6)
    flipped = rows.assign(click=np.where(rows.index >= 2047, 1 - rows.click, rows.click))
    first, second = (copy.deepcopy(mended).learn(each) for each in (rows, flipped))
    assert np.array_equal(first[:2048], second[:2048]) and first[-1] != second[-1]


@pytest.mark.parametrize("options", [{}, {"negative_rate": 0.5}, {"calibrate": "power"}])
def test_batches_single_rows_and_restarts_agree(options, tmp_path):
    rows = log(5000, 7)
    options = {"label": "click", "alpha": 3, "ignore": "country", "calibrate_by": "country"} | options
    whole, split = cw.Model(**options), cw.Model(**options)
    expected, found = whole.learn(rows), [*split.learn(rows[:1000])]
    found += [split.learn_one(row, row.pop("click")) for row in rows[1000:2500].to_dict("records")]
    split.save(tmp_path / "m.cw")
    split = cw.load(tmp_path / "m.cw")
    found += [*split.learn(rows[2500:])]
    assert found == pytest.approx(expected, rel=1e-12) and whole.learner.calibrator.curves.knots.any()
    for name, array in whole.learner.state()[1].items():
        assert np.array_equal(array, split.learner.state()[1][name]), name


def test_single_rows_and_explanations_are_calibrated(mended):
    rows = [
        {"site": "s1", "ad": "a2", "country": c}
        for c in ("US", " US", "Curac\u0327ao", "Curaçao", "XX", None, 7)
    ]
    expected = [mended.predict([row])[0] for row in rows]
    assert [mended.predict_one(row) for row in rows * 2] == pytest.approx(expected * 2, rel=1e-12)
    assert expected[0] == expected[1] != expected[2] == expected[3] != expected[4]
    parts = mended.explain(rows[0])
    assert parts["(calibration)"] < 0 and sigmoid(sum(parts.values())) == pytest.approx(expected[0])


def test_a_model_of_appeal_is_refused():
    rows = log(2000, 14).assign(position=np.arange(2000) % 2 + 1)
    options = {"examination": pd.DataFrame({"position": [1, 2], "examination": [1, 0.5]}), **FIXED}
    with pytest.raises(cw.InputError, match="cannot be calibrated"):
        cw.train(rows, "click", calibrate="power", **options)
    with pytest.raises(cw.InputError, match="cannot be calibrated"):
        cw.calibrate(cw.train(rows[:1000], "click", **options), rows[1000:])


def test_command_line(cli):
    for name, seed in (("a", 8), ("b", 9), ("c", 10)):
        log(20_000, seed).to_csv(f"{name}.csv", index=False)
    train = ("train", "a.csv", "--label", "click", "--ignore", "country", "--alpha", 0.1)
    assert cli(*train, "--calibrate", "power", "--calibrate-by", "Country", "-o", "m.cw").code == 0
    found = cli("inspect", "m.cw", "--json").json["calibration"]
    assert (found["method"], found["by"], found["slices"]) == ("power", "country", 4)
    refused = cli("train", "b.csv", "--resume", "m.cw", "--calibrate", "isotonic", "-o", "n.cw")
    assert refused.code == 2 and "--calibrate power --calibrate-by country" in refused.err
    assert (
        "of 4 slices corrected" in cli("calibrate", "m.cw", "b.csv", "--method", "isotonic", "-o", "n.cw").out
    )
    assert (
        cli("calibrate", "m.cw", "b.csv", "--by", "", "-o", "o.cw", "--json").json["calibration"]["by"]
        is None
    )
    losses = [cli("evaluate", name, "c.csv", "--json").json["log_loss"] for name in ("n.cw", "o.cw")]
    assert losses[0] < 0.99 * losses[1]
    assert "not known until after" in cli("calibrate", "m.cw", "b.csv", "--by", "click", "-o", "x.cw").err
    assert "also an input" in cli("calibrate", "m.cw", "b.csv", "-o", "b.csv").err


@pytest.mark.parametrize("option", ["--score", "--base"])
def test_another_models_scores(option, cli):
    random = np.random.default_rng(0)
    margin = random.normal(-2, 1, 60_000)
    theirs = sigmoid(2 * margin + 3) if option == "--score" else 2 * margin + 3
    rows = pd.DataFrame({"y": random.random(len(margin)) < sigmoid(margin), "theirs": theirs})
    rows.to_csv("scores.csv", index=False)
    assert cli("calibrate", "scores.csv", option, "theirs", "--label", "y", "-o", "c.cw").code == 0
    p = cli("predict", "c.cw", "scores.csv", "--json").json["probabilities"]
    assert np.abs(p / sigmoid(margin) - 1).mean() < 0.03
    assert cw.load("c.cw").predict_one({"theirs": theirs[0]}) == pytest.approx(p[0])
    assert all(cli(*line).code == 0 for line in (("inspect", "c.cw"), ("explain", "c.cw", "scores.csv")))
    with pytest.raises(cw.InputError, match="no score"):
        cw.load("c.cw").predict_one({"other": 0.1})
    rows.assign(theirs=rows.theirs.where(rows.index != 5)).to_csv("gap.csv", index=False)
    assert "line 7" in cli("predict", "c.cw", "gap.csv").err
