"""From a file to predictions, as a user runs it."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from days import log

import clickwise as cw

ADULT = "age,work,fnlwgt,school,years,marital,job,family,race,sex,gain,loss,hours,country,income"
CRITEO = ",".join(["click", *(f"I{i}" for i in range(13)), *(f"C{i}" for i in range(26))])
# The options, the rows, the least AUC, and how some columns must be read.
PUBLIC = {
    "a9a": ("", 32_561, 0.88, {}),
    "a9a.t": ("", 16_281, 0.88, {}),
    "heart_scale": ("", 270, 0.85, {}),
    "vw_0001.vw": ("", 200, 0.7, {}),
    "vw_rcv1_small.vw": ("", 1000, 0.9, {}),
    "adult.data": (f"--names {ADULT} --label income --positive >50K", 32_561, 0.9, {"age": "number"}),
    "avazu.csv": ("--label click", 43_253, 0.7, {"hour": "time", "id": None, "C14": "category"}),
    "criteo.tsv.gz": (f"--names {CRITEO} --label click", 41_683, 0.74, {"I4": "number", "C2": "category"}),
    "talkingdata.csv": (
        "--label is_attributed --ignore attributed_time",
        100_000,
        0.93,
        {"app": "category", "click_time": "time"},
    ),
    "ipinyou_pctr.tsv.gz": ("--names click,price,pctr,t --label click", 220_000, 0.65, {"pctr": "number"}),
    "open_bandit_bts.csv.gz": ("--label click", 10_000, None, {"item_id": "category", "timestamp": "time"}),
    "open_bandit_random.csv.gz": ("--label click", 10_000, None, {"item_id": "category"}),
    "lahman_career.csv": ("--label is_pitcher", 17_593, 0.7, {"AB": "number", "playerID": None}),
    "yandex_clicks.csv.gz": ("--label click", 564_770, 0.78, {"doc": "category"}),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_trains_with_few_options(name, shared_data, cli):
    options, rows, auc, kinds = PUBLIC[name]
    run = cli("train", shared_data / name, *options.split(), "-o", "m.cw", "--json")
    found = {column["name"]: column["kind"] for column in run.json["schema"]["columns"]}
    assert (run.json["rows"], {column: found.get(column) for column in kinds}) == (rows, kinds)
    # With some 50 clicks there is nothing to find, and a model should do about as well as a constant.
    assert run.json["gain"] > -0.03 if auc is None else run.json["auc"] > auc
    notices = [line for line in run.err.splitlines() if not line.startswith("Compiling")]
    # Yandex's rows come query by query, up to 201,020 at a time.
    assert ["grouped by 'query'" in line for line in notices] == [True] * name.startswith("yandex")


@pytest.mark.parametrize("order", ["when", "site", "click"])
def test_every_format_gives_the_same_predictions(order, tmp_path):
    rng, rows = np.random.default_rng(0), log(40_000)
    rows["user"] = rng.integers(0, 3000, len(rows))
    rows["price"] = np.where(rng.random(len(rows)) < 0.1, np.nan, rng.lognormal(size=len(rows)).round(2))
    rows["title"] = rng.choice(np.array(["a b", "a|b", "12:30", "新闻", "x,\ny", None]), len(rows))
    rows = rows.sort_values(order, kind="stable")
    rows.to_csv(tmp_path / "log.csv", index=False)
    typed = rows.assign(
        when=pd.to_datetime(rows.when), site=rows.site.astype("category"), click=rows.click == 1
    )
    typed.to_parquet(tmp_path / "log.parquet", index=False)
    rows.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    dicts = [{key: cell for key, cell in row.items() if not pd.isna(cell)} for row in rows.to_dict("records")]
    first, *others = (
        cw.train(data, label="click").predict(data) for data in (rows, typed, dicts, *tmp_path.iterdir())
    )
    for predicted in others:
        assert np.array_equal(predicted, first)


def damaged(rows):
    """Lines of CSV, of which the 11th, 21st and 31st are bad."""
    lines = rows.to_csv(index=False).splitlines()
    lines[10] = lines[10].rsplit(",", 1)[0] + ",cheap"
    lines[20] += ",extra"
    lines[30] = lines[30].split(",", 1)[1]
    return "\n".join(lines) + "\n"


@pytest.fixture
def priced():
    return log(600).assign(id=[f"{row:05}" for row in range(600)], price=np.arange(600) % 97 / 4)


def test_bad_rows_stop_training_or_are_skipped_counted_and_listed(priced, cli, tmp_path):
    (tmp_path / "log.csv").write_text(damaged(priced))
    command = ["train", "log.csv", "--label", "click", "-o", "m.cw", "--json"]
    stopped = cli(*command)
    assert (stopped.code, "log.csv, line" in stopped.err, (tmp_path / "m.cw").exists()) == (2, True, False)
    run = cli(*command, "--skip-bad-rows")
    assert (run.json["rows"], run.json["bad_rows"], run.err.count("Skipped 3 bad rows")) == (597, 3, 1)
    listed = pd.read_csv("log.csv.bad-rows.csv")
    assert (listed.line.tolist(), listed.column[0]) == ([11, 21, 31], "price")
    for options in (["--test-last", "1d"], ["--since", "2024-01-01"], ["--order", "shuffle"]):
        run = cli(*command, "--skip-bad-rows", *options)
        assert (run.json["rows"], run.json["bad_rows"]) == (597, 3)
        assert sorted(pd.read_csv("log.csv.bad-rows.csv").line) == [11, 21, 31]
    assert cli("evaluate", "m.cw", "log.csv", "--skip-bad-rows", "--json").json["rows"] == 597


def test_predict_keeps_a_row_and_its_id_for_each_input_row(priced, cli, tmp_path):
    model = cw.train(priced, label="click")
    model.save("m.cw")
    priced.loc[:3, "id"] = ["=1+1", "@cell", "+a", "12345678901234567890"]
    (tmp_path / "new.csv").write_text(damaged(priced))
    stopped = cli("predict", "m.cw", "new.csv", "-o", "out.csv")
    assert (stopped.code, (tmp_path / "out.csv").exists()) == (2, False)
    command = ["predict", "m.cw", "new.csv", "--keep", "id,si*", "--skip-bad-rows"]
    header, *lines = csv.reader(io.StringIO(cli(*command).out))
    assert (header, len(lines)) == (["id", "site", "probability"], 600)
    assert [line[0] for line in lines[:5]] == ["'=1+1", "'@cell", "'+a", "12345678901234567890", "00004"]
    assert lines[9][0] == "00009"
    expected = np.where(np.isin(np.arange(600), [9, 19, 29]), np.nan, model.predict(priced))
    assert np.allclose([float(line[2] or "nan") for line in lines], expected, rtol=1e-5, equal_nan=True)
    cli(*command, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").id[0] == "=1+1"
