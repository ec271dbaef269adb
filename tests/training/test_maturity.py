from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clickwise as cw
from clickwise import em

START, DAY = pd.Timestamp("2024-03-01"), pd.Timedelta("1D")
WINDOW = {"time": "clicked", "converted_at": "converted", "window": "3d"}
OPTIONS = ("--time", "clicked", "--converted-at", "converted", "--window", "3d")
FIXED = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1}


@pytest.fixture(scope="module")
def whole():
    """Twelve days of clicks on the hour, so that many share a time, with every conversion to come."""
    rng, rows = np.random.default_rng(0), 6000
    clicked = START + pd.to_timedelta(np.sort(rng.integers(0, 12 * 24, rows)), "h")
    shop, converted = rng.integers(0, 3, rows), clicked + pd.to_timedelta(rng.geometric(1 / 48, rows), "h")
    converted = converted.where(rng.random(rows) < 0.1 + 0.2 * shop)
    return pd.DataFrame({"shop": np.array(list("abc"))[shop], "clicked": clicked, "converted": converted})


def as_of(log, day):
    log = log[log.clicked <= START + day * DAY]
    return log.assign(converted=log.converted.where(log.converted <= START + day * DAY))


def settled(log, day):
    log = log[log.clicked < START + (day - 3) * DAY]
    return log.assign(bought=log.converted - log.clicked <= 3 * DAY).drop(columns="converted")


def test_daily_runs_learn_what_one_run_on_the_final_labels_would(whole, caplog):
    model = cw.train(as_of(whole, 5), **WINDOW, **FIXED)
    assert model.metrics.rows == len(settled(whole, 5))
    assert (
        f"Held back {len(as_of(whole, 5)) - model.metrics.rows:,} clicks from 2024-03-03 00:00:00"
        in caplog.text
    )
    for day in (6, 7.5, 11):
        model = cw.train(as_of(whole, day), resume=model)
    assert f"Passed over {len(settled(whole, 7.5)):,} clicks" in caplog.text
    expected = cw.train(settled(whole, 11), label="bought", time="clicked", **FIXED)
    assert np.array_equal(model.predict(whole), expected.predict(whole))
    assert model.metrics.positives == settled(whole, 11).bought.sum()


def test_the_commands(cli, whole):
    for day in (6, 9):
        log = as_of(whole, day)
        log.assign(bought=log.converted.notna()).to_csv(f"day{day}.csv", index=False)
    leak = cli("train", "day6.csv", "--label", "bought", "-o", "m.cw").err
    assert "--time clicked --converted-at converted --window 7d" in leak
    assert "em delay" in leak
    job = ("--label", "bought", *OPTIONS, "-o", "m.cw", "--json")
    first = cli("train", "day6.csv", *job).json["rows"]
    assert first + cli("train", "day9.csv", "--resume", "m.cw", *job).json["rows"] == len(settled(whole, 9))
    saved, twice = Path("m.cw").read_bytes(), cli("train", "day9.csv", "--resume", "m.cw", *job)
    assert (twice.code, Path("m.cw").read_bytes()) == (2, saved)
    assert "no new click's window has closed" in twice.err
    for more in ((), ("--label", "bought")):
        scored = cli("evaluate", "m.cw", "day9.csv", "--json", *more).json
        assert (scored["rows"], scored["observed_rate"]) == (
            len(settled(whole, 9)),
            pytest.approx(settled(whole, 9).bought.mean()),
        )
    assert cli("predict", "m.cw", "day9.csv").out.count("\n") == len(log) + 1


def test_old_partitions_one_at_a_time(whole):
    model = None
    for _, partition in whole[whole.clicked < START + 3 * DAY].groupby(whole.clicked.dt.date):
        model = cw.train(partition, resume=model, cutoff="2024-04-01", **WINDOW, **FIXED)
    assert model.metrics.rows == len(settled(whole, 6))


def test_clicks_that_were_held_back_and_never_shown_again_are_named(whole, caplog):
    model, later = cw.train(as_of(whole, 5), **WINDOW, **FIXED), as_of(whole, 11)
    model = cw.train(later[later.clicked >= START + 6 * DAY], resume=model)
    assert "held back clicks from 2024-03-03 00:00:00 on, but this data starts at 2024-03-07" in caplog.text
    model = cw.train(later, resume=model, again=True, since="2024-03-03", until="2024-03-07")
    assert cw.train(as_of(whole, 12), resume=model, cutoff="2024-03-13").metrics.rows == len(
        settled(whole, 12)
    )


def test_the_test_is_of_the_newest_settled_rows(cli, whole):
    as_of(whole, 9).to_csv("log.csv", index=False)
    found = cli("train", "log.csv", *OPTIONS, "--test-last", "1d", "-o", "m.cw", "--json").json
    assert (found["rows"], found["test"]["rows"]) == (
        len(settled(whole, 9)),
        len(settled(whole, 9)) - len(settled(whole, 8)),
    )


def test_a_delay_model_goes_on_after_its_last_click(whole):
    model = em.delay(as_of(whole, 5), time="clicked", converted_at="converted").model
    with pytest.raises(cw.InputError, match="--window"):
        cw.train(as_of(whole, 11), resume=model)
    assert cw.train(as_of(whole, 11), resume=model, window="3d").metrics.rows == len(
        settled(whole, 11)
    ) - len(as_of(whole, 5))
    assert cw.train(settled(whole, 11)[-50:], resume=model, label="bought").metrics.rows == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": None}, "say how long"),
        ({"window": "0d"}, "above 0"),
        ({"window": "30d"}, "no click's window has closed"),
        ({"converted_at": None}, "go with --converted-at"),
        ({"converted_at": "clicked"}, "another column"),
    ],
)
def test_refusals(whole, options, message):
    with pytest.raises(cw.InputError, match=message):
        cw.train(as_of(whole, 5), **WINDOW | options)


def test_the_window_cannot_change(whole):
    with pytest.raises(cw.InputError, match="--window 3d"):
        cw.train(as_of(whole, 9), resume=cw.train(as_of(whole, 5), **WINDOW, **FIXED), window="1d")
