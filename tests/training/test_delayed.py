from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clickwise as cw
from clickwise import em

NOW = pd.Timestamp("2024-03-11")
RATES, DAYS = np.array([0.1, 0.3, 0.2]), np.array([1.0, 6.0, 3.0])
TIMES = {"time": "clicked", "converted_at": "converted"}
OPTIONS = ("--time", "clicked", "--converted-at", "converted")
SHOPS = pd.DataFrame({"shop": ["a", "b", "c"], "clicked": NOW})


def clicks(rows=60_000, seed=0):
    """Ten days of clicks, with every conversion that will ever come."""
    rng = np.random.default_rng(seed)
    shop, clicked = (
        rng.integers(0, 3, rows),
        NOW - pd.to_timedelta(np.sort(rng.integers(0, 864_000, rows))[::-1], "s"),
    )
    converted = clicked + pd.to_timedelta((rng.exponential(DAYS[shop]) * 86_400).round(), "s")
    return pd.DataFrame(
        {
            "shop": SHOPS.shop.to_numpy()[shop],
            "clicked": clicked,
            "converted": converted.where(rng.random(rows) < RATES[shop]),
        }
    )


def as_of(log, moment):
    log = log[log.clicked <= moment]
    return log.assign(converted=log.converted.where(log.converted <= moment))


def test_the_model_file_predicts_and_evaluates(cli):
    whole = clicks()
    as_of(whole, NOW).to_csv("log.csv", index=False)
    whole.assign(bought=whole.converted.notna()).drop(columns="converted").to_csv("truth.csv", index=False)
    done = cli("em", "delay", "log.csv", *OPTIONS, "-o", "m.cw", "--json")
    assert (done.json["converged"], done.json["shape"]) == (True, "exponential")
    assert done.json["observed_rate"] < 0.13
    assert "complete up to 2024-03-10 23:5" in done.err
    assert cw.load("m.cw").predict(SHOPS) == pytest.approx(RATES, rel=0.1)
    scored = cli("evaluate", "m.cw", "truth.csv", "--label", "bought", "--json").json
    assert scored["predicted_rate"] == pytest.approx(done.json["eventual_rate"], rel=1e-5)
    assert scored["predicted_rate"] == pytest.approx(scored["observed_rate"], rel=0.04)
    assert "shop=b" in cli("inspect", "m.cw").out
    assert "still to come" in cli("em", "delay", "log.csv", *OPTIONS).out


def test_a_cutoff_hides_what_came_after_it(caplog):
    whole, cut = clicks(20_000), NOW - pd.Timedelta("3D")
    expected = em.delay(as_of(whole, cut), cutoff=cut, **TIMES)
    for found in (
        em.delay(whole, cutoff=str(cut), **TIMES),
        em.delay(whole.assign(now=cut), cutoff="now", **TIMES),
    ):
        assert (found.rows, found.observed_rate) == (expected.rows, expected.observed_rate)
        assert found.eventual_rate == pytest.approx(expected.eventual_rate, rel=0.01)
    assert f"Left out {len(whole) - expected.rows:,} clicks" in caplog.text


@pytest.mark.parametrize("column", ["clicked", "converted"])
def test_a_mistyped_year_does_not_become_the_cutoff(column, caplog):
    log = as_of(clicks(20_000), NOW)
    expected = em.delay(log, **TIMES).eventual_rate
    log.loc[log.index[log.converted.isna()][-1], column] = pd.Timestamp("2042-03-01")
    assert em.delay(log, **TIMES).eventual_rate == pytest.approx(expected, rel=0.02)
    assert "up to 2042-03-01 00:00:00, lie far beyond" in caplog.text


def test_whole_days_and_plain_numbers():
    log = as_of(clicks(), NOW - pd.Timedelta("1s"))
    exact = em.delay(log, **TIMES)
    dates = log.assign(clicked=log.clicked.dt.floor("D"), converted=log.converted.dt.floor("D"))
    assert em.delay(dates, **TIMES).eventual_rate == pytest.approx(exact.eventual_rate, rel=0.03)
    days = log.assign(**{name: (log[name] - NOW) / pd.Timedelta("1D") + 10 for name in TIMES.values()})
    plain = em.delay(days, cutoff=10, **TIMES)
    assert plain.eventual_rate == pytest.approx(exact.eventual_rate, rel=0.01)
    assert plain.median_delay == pytest.approx(exact.median_delay / 86_400, rel=0.05)


def test_a_window_and_the_forecast_of_pending_clicks():
    whole = clicks()
    log = as_of(whole, NOW)
    assert em.delay(log, window="4d", **TIMES).model.predict(SHOPS) == pytest.approx(
        RATES * -np.expm1(-4 / DAYS), rel=0.06
    )
    fit, waiting = em.delay(log, **TIMES), log.converted.isna()
    ages = (NOW - log.clicked[waiting]).dt.total_seconds()
    assert fit.still_to_convert(log[waiting], ages).sum() == pytest.approx(
        whole.converted[waiting].count(), rel=0.1
    )
    tomorrow = (whole.converted[waiting] <= NOW + pd.Timedelta("1D")).sum()
    assert fit.still_to_convert(log[waiting], ages, ages + 86_400).sum() == pytest.approx(tomorrow, rel=0.1)


def test_learning_goes_on_from_the_batch_fit():
    log, more = as_of(clicks(), NOW), clicks(300, seed=1)
    model = em.delay(log.assign(bought=log.converted.notna()), label="bought", **TIMES).model
    before = model.predict(SHOPS)
    model.learn(more.assign(bought=more.converted.notna()), label="bought")
    assert 0 < np.abs(model.predict(SHOPS) / before - 1).max() < 0.1  # 300 rows do not outweigh 60,000
    model.learn(clicks(20_000, seed=2).assign(bought=np.arange(20_000) % 2))
    assert (model.predict(SHOPS) > before + 0.1).all()
    with pytest.raises(cw.InputError, match="may be pending"):
        em.delay(log[:5000], **TIMES).model.learn(more)


def test_says_when_the_rate_is_extrapolated(caplog):
    log = as_of(clicks(), NOW)
    assert em.delay(log[(log.shop == "b") & (log.clicked > NOW - pd.Timedelta("2D"))], **TIMES).beyond > 0.25
    assert "extrapolated" in caplog.text


@pytest.mark.parametrize(
    ("row", "more", "message"),
    [
        ("a,2024-03-02,2024-03-01,1", (), "line 32, column 'converted': the conversion is before its click"),
        ("a,,,0", (), "line 32, column 'clicked': the time of the click is missing"),
        ("a,2024-03-02,soon,1", (), "'soon' is not a time"),
        ("a,2024-03-02,,1", (), "'bought' has the event, so it needs a time"),
        ("a,2024-03-02,2024-03-03,0", (), "'bought' has no event"),
        ("a,2024-03-02,,0", ("--cutoff", "2024-01-01"), "no click at or before"),
        ("a,2024-03-02,,0", ("--cutoff", "2024-03-01"), "no click has converted"),
        ("a,2024-03-02,,0", ("--shape", "weibull"), "exponential or piecewise"),
    ],
)
def test_refusals(cli, row, more, message):
    rows = ["a,2024-03-01,2024-03-04,1", "b,2024-03-01,,0", "b,2024-03-05,,0"] * 10
    Path("log.csv").write_text("\n".join(["shop,clicked,converted,bought", *rows, row, ""]))
    done = cli("em", "delay", "log.csv", *OPTIONS, "--label", "bought", "-o", "m.cw", *more)
    assert (done.code, Path("m.cw").exists()) == (2, False)
    assert message in done.err


def test_a_single_click(cli):
    Path("log.csv").write_text("clicked,converted\n2024-03-01 10:00,2024-03-01 10:00\n")
    found = cli("em", "delay", "log.csv", *OPTIONS, "--json", "--report", "page.html").json
    assert 0.5 < found["eventual_rate"] < 1
    assert found["log_likelihood"] is not None


def test_a_column_that_repeats_the_outcome_is_refused():
    log = as_of(clicks(5000), NOW)
    with pytest.raises(cw.InputError, match="--label bought"):
        em.delay(log.assign(bought=log.converted.notna()), **TIMES)
