import numpy as np
import pandas as pd
import pytest

import clickwise as cw
from clickwise.training import slices

COUNTS = {"successes": "clicks", "trials": "views"}


@pytest.fixture(autouse=True)
def fewer_steps(monkeypatch):
    monkeypatch.setattr(slices, "STEPS", 100_000)


def export(views, seed=0):
    """A row for each site and ad, sorted, and each row's true rate."""
    rng = np.random.default_rng(seed)
    site, ad = np.divmod(np.arange(300), 20)
    truth = 1 / (1 + np.exp(3.5 - rng.normal(0, 0.8, 15)[site] - rng.normal(0, 0.6, 20)[ad]))
    views = np.broadcast_to(views, 300)
    keys = {"site": [f"s{s:02}" for s in site], "ad": [f"a{a}" for a in ad]}
    return pd.DataFrame(keys | {"views": views, "clicks": rng.binomial(views, truth)}), truth


def error(model, rows, truth):
    return np.sqrt(np.mean(np.log(model.predict(rows) / truth) ** 2))


def test_dealing_keeps_the_counts_and_their_chance_spread():
    trials, hits = np.array([0, 1, 7, 10**5, 10**13, 999]), np.array([0, 1, 3, 20_000, 10**12, 999])
    wanted = np.array([0, 1, 7, 1000, 30, 10])
    rows, sizes, won = slices.deal(trials, hits, wanted, np.random.default_rng(0))
    assert np.array_equal(np.bincount(rows), wanted)
    assert np.array_equal(np.bincount(rows, sizes), trials)
    assert np.array_equal(np.bincount(rows, won), hits)
    assert ((won >= 0) & (won <= sizes) & (sizes > 0)).all()
    assert won[rows == 3].var() == pytest.approx(100 * 0.2 * 0.8, rel=0.15)


@pytest.mark.parametrize(
    "views", [10**5, 10**10, np.geomspace(10**3, 10**7, 300).astype(int)], ids=["even", "huge", "skewed"]
)
def test_heavy_rows_give_the_truth(views):
    rows, truth = export(views)
    model = cw.train(rows, **COUNTS)
    assert error(model, rows, truth) < 0.06
    assert (model.metrics.rows, model.metrics.weight) == (300, pytest.approx(rows.views.sum()))
    assert model.metrics.positives == pytest.approx(rows.clicks.sum())


def test_counts_are_as_good_as_the_raw_log_and_validate_as_honestly():
    rows, truth = export(1000)
    raw = rows.loc[rows.index.repeat(rows.views)]
    raw = raw.assign(click=(raw.groupby(level=0).cumcount() < raw.clicks) * 1)[["site", "ad", "click"]]
    expected, model = cw.train(raw.sample(frac=1, random_state=0), label="click"), cw.train(rows, **COUNTS)
    assert error(model, rows, truth) < 1.2 * error(expected, rows, truth)
    assert model.metrics.log_loss == pytest.approx(expected.metrics.log_loss, rel=0.005)


def test_a_key_for_each_row_is_kept_and_promises_nothing_on_noise():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"ad": [f"a{n}" for n in range(5000)], "device": "phone", "views": 10})
    model = cw.train(rows.assign(clicks=rng.binomial(10, 0.2, 5000)), **COUNTS)
    assert "ad" in model.schema.column_names
    assert model.metrics.gain < 0.001


def test_a_total_row_zero_trials_and_the_format_change_nothing(cli):
    rows, _ = export(np.where(np.arange(300) % 50, 10**5, 0))
    expected = cw.train(rows, **COUNTS).predict(rows)
    total = {"site": "Total", "ad": None, "views": rows.views.sum(), "clicks": rows.clicks.sum()}
    sheet = pd.concat([rows, pd.DataFrame([total])])
    sheet.to_csv("export.csv", index=False)
    sheet.to_parquet("export.parquet", index=False)
    for name in ("export.csv", "export.parquet"):
        run = cli("train", name, "--successes", "clicks", "--trials", "views", "-o", "m.cw", "--json")
        assert (run.json["rows"], run.err.count("total row")) == (300, 1)
        assert np.array_equal(cw.load("m.cw").predict(rows), expected)
        assert cli("evaluate", "m.cw", name, "--json").json["rows"] == 300
        assert "learned already" in cli("train", name, "--resume", "m.cw", "-o", "n.cw").err
    resumed = cw.train(export(10**5, seed=1)[0], resume="m.cw")
    assert resumed.metrics.rows == 600
    with pytest.raises(cw.InputError, match="no rows to learn"):
        cw.train(rows.assign(views=0, clicks=0), **COUNTS)


def test_a_table_of_frequencies_gives_the_truth():
    rows, truth = export(10**5)
    table = pd.concat([rows.assign(click=1, n=rows.clicks), rows.assign(click=0, n=rows.views - rows.clicks)])
    model = cw.train(table[["site", "ad", "click", "n"]], label="click", weight="n")
    assert error(model, rows, truth) < 0.08
    assert model.metrics.rows == 600


def test_weights_of_single_events_are_one_step_each():
    rng = np.random.default_rng(0)
    rows = {
        "user": rng.integers(0, 3000, 2000).astype(str),
        "click": rng.integers(0, 2, 2000),
        "value": rng.integers(1, 500, 2000),
    }
    options = {"label": "click", "weight": "value"}
    assert cw.train(rows, **options).metrics == cw.train(rows, **options, order="keep").metrics


def test_headlines_are_read_as_words(shared_data):
    model = cw.train(
        shared_data / "upworthy.csv", successes="clicks", trials="impressions", alpha=0.1, beta=1, l1=0, l2=1
    )
    assert {column.name: column.kind for column in model.schema.columns}["headline"] == "text"
    assert model.metrics.predicted_rate == pytest.approx(model.metrics.observed_rate, rel=0.03)
