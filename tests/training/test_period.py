import datetime

import numpy as np
import pandas as pd
import pytest
from days import FIXED, log

import clickwise as cw

ROWS = log(days=4)


def train(data, **options):
    return cw.train(data, label="click", **FIXED, **options)


def same(first, second):
    return np.array_equal(first.predict(ROWS), second.predict(ROWS))


@pytest.mark.parametrize(
    ("since", "until"),
    [("2024-03-02", "2024-03-04"), (datetime.date(2024, 3, 2), pd.Timestamp("2024-03-04")), ("3d", "1d")],
)
def test_a_period_gives_the_model_of_its_rows(since, until):
    chosen = ROWS[(ROWS.when >= "2024-03-02") & (ROWS.when < "2024-03-04")]
    model = train(ROWS, since=since, until=until)
    assert same(model, train(chosen))
    assert model.evaluate(ROWS, since=since, until=until) == model.evaluate(chosen)
    assert np.array_equal(model.predict(ROWS, since=since, until=until), model.predict(chosen))


def test_a_period_from_the_command_line_by_a_column_that_is_no_feature(cli):
    ROWS.to_csv("log.csv", index=False)
    late = int((ROWS.when >= "2024-03-04").sum())
    run = cli(
        "train",
        "log.csv",
        "--label",
        "click",
        "--ignore",
        "when",
        "--until",
        "2024-03-04",
        "-o",
        "m.cw",
        "--json",
    )
    assert run.json["rows"] == len(ROWS) - late
    assert cli("evaluate", "m.cw", "log.csv", "--since", "2024-03-04", "--json").json["rows"] == late
    assert len(cli("predict", "m.cw", "log.csv", "--since", "1d").out.splitlines()) == late + 1
    assert (
        "from 2025-01-01T00:00:00) has no rows"
        in cli("evaluate", "m.cw", "log.csv", "--since", "2025-01-01").err
    )


def test_a_period_that_cannot_be_applied_is_refused(caplog):
    for data, options, message in [
        (ROWS.drop(columns="when"), {"since": "2024-03-02"}, "no column of times"),
        (ROWS.assign(joined=ROWS.when), {"since": "2024-03-02"}, "'when' and 'joined'.*--time"),
        (ROWS, {"since": "2024-03-02", "until": "2024-03-02"}, "not before"),
        (ROWS, {"since": "soon"}, "not a time"),
        (ROWS, {"test_last": "9d"}, "nothing to train on"),
        (iter(ROWS.to_dict("records")), {"test_last": "1d"}, "read only once"),
    ]:
        with pytest.raises(cw.InputError, match=message):
            train(data, **options)
    assert (
        train(ROWS.assign(when=ROWS.when.mask(ROWS.index < 7)), since="2024-01-01").metrics.rows
        == len(ROWS) - 7
    )
    assert "Left out 7 rows with no time" in caplog.text


def test_the_test_is_scored_unseen_and_then_learned(cli):
    ROWS.to_csv("log.csv", index=False)
    fixed = [f"--{name}={value}" for name, value in FIXED.items()]
    command = ["train", "log.csv", "--label", "click", *fixed, "--test-last", "1d", "-o", "m.cw"]
    result, late = cli(*command, "--json").json, ROWS.when >= "2024-03-04"
    expected = train(ROWS[~late]).evaluate(ROWS[late])
    assert (result["test"]["rows"], result["test"]["log_loss"]) == (
        late.sum(),
        pytest.approx(expected.log_loss),
    )
    assert result["rows"] == len(ROWS)
    assert same(cw.load("m.cw"), train(ROWS))
    assert "the saved model has them too" in cli(*command).out


def test_partitions_come_in_natural_order_or_by_time(tmp_path):
    for names, options in [(["2", "10", "11"], {}), (["c", "a", "b"], {"time": "when"})]:
        (folder := tmp_path / names[0]).mkdir()
        for index, name in enumerate(names):
            ROWS[2000 * index : 2000 * (index + 1)].to_csv(folder / f"part-{name}.csv", index=False)
        assert same(train(folder, **options), train(ROWS))


def test_folder_names_and_a_late_column_are_features(tmp_path, caplog):
    for hour, rows in [(2, ROWS[:3000]), (10, ROWS[3000:].assign(late="x"))]:
        (tmp_path / f"hour={hour}").mkdir()
        rows.drop(columns="when").to_parquet(tmp_path / f"hour={hour}" / "0.parquet")
    model = train(tmp_path)
    assert set(model.schema.column_names) == {"site", "ad", "late", "hour"}
    assert model.contents.notes["history"][0]["inputs"] == ["hour=2/0.parquet", "hour=10/0.parquet"]
    assert not caplog.text


def test_a_resumed_model_is_tested_on_its_one_new_day():
    model, today = train(ROWS), log(days=1, first=4)
    resumed = cw.train(today, resume=model, test_last="1d")
    assert resumed.contents.notes["history"][-1]["test"]["log_loss"] == model.evaluate(today).log_loss
    assert same(resumed, cw.train(today, resume=model))


@pytest.mark.parametrize("order", ["keep", "shuffle"])
def test_partitions_may_differ_on_how_negatives_are_written(order, tmp_path):
    ROWS[:3000].to_csv(tmp_path / "a.csv", index=False)
    ROWS[3000:].replace({"click": {0: -1}}).rename(columns=str.upper).to_csv(tmp_path / "b.csv", index=False)
    assert same(cw.train(tmp_path, label="click", order=order), cw.train(ROWS, label="click", order=order))
