import tempfile

import numpy as np
import pandas as pd
import pytest
from days import FIXED, log, loss

import clickwise as cw
from clickwise.training import spool, window

ROWS, LATER = log(20_000), log(10_000, seed=1)
TIMELESS = ROWS.drop(columns="when")


def train(data, **options):
    return cw.train(data, label="click", **FIXED, **options)


def same(first, second):
    return np.array_equal(first.predict(LATER), second.predict(LATER))


def by(rows, *columns, **how):
    return rows.sort_values(list(columns), kind="stable", **how)


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(window, "ROWS", 1500)
    monkeypatch.setattr(window, "MOST_ROWS", 1500)


@pytest.mark.parametrize("rows", [ROWS, TIMELESS], ids=["timed", "timeless"])
@pytest.mark.parametrize("column", ["click", "site", "ad"])
@pytest.mark.parametrize("short", [False, True])
def test_a_grouped_log_gives_nearly_the_model_of_time_order(rows, column, short, request, caplog):
    if short:  # the first site, and the positives, are then longer than the window
        request.getfixturevalue("short_window")
    model = train(by(rows, column, ascending=False))
    assert f"grouped by {'its label' if column == 'click' else repr(column)}" in caplog.text
    assert len(caplog.messages) == 1
    assert model.metrics.rows == len(rows)
    assert loss(model, LATER) < loss(train(rows), LATER) + 0.002


def test_tuning_sees_shuffled_rows(short_window):
    grouped = by(TIMELESS, "site")
    found, asked = cw.train(grouped, label="click"), cw.train(grouped, label="click", order="shuffle")
    assert found.settings == asked.settings
    assert same(found, asked)


def test_a_resumed_run_that_starts_again_learns_each_row_once(short_window):
    first, grouped = train(log(500, seed=1).drop(columns="when")), by(TIMELESS, "site")
    assert same(cw.train(grouped, resume=first), cw.train(grouped, resume=first, order="shuffle"))


def test_keep_and_the_seed():
    grouped = by(TIMELESS, "click", ascending=False)
    assert train(grouped, order="keep").predict(LATER).mean() < 0.05
    assert same(train(grouped), train(grouped))
    assert not same(train(grouped), train(grouped, seed=1))
    with pytest.raises(cw.InputError, match="did you mean 'shuffle'"):
        train(grouped, order="shufle")


def test_a_stream_is_shuffled_if_its_window_tells_and_else_refused(request):
    grouped = by(TIMELESS, "site")
    assert same(train(iter(grouped.to_dict("records"))), train(grouped))
    request.getfixturevalue("short_window")
    with pytest.raises(cw.InputError, match=r"grouped by 'site'.*--order shuffle"):
        train(iter(grouped.to_dict("records")))
    assert same(train(iter(grouped.to_dict("records")), order="shuffle"), train(grouped))


def test_sorting_on_disk_changes_nothing_and_leaves_nothing(tmp_path, monkeypatch):
    grouped = by(ROWS, "site")
    expected = [train(grouped), train(grouped, time="when")]
    for index in range(20):
        grouped[1000 * index : 1000 * (index + 1)].to_csv(tmp_path / f"{index}.csv", index=False)
    (scratch := tmp_path / "_scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for name, value in {"RUN": 60_000, "PAGES": 8, "FAN": 3}.items():
        monkeypatch.setattr(spool, name, value)
    assert same(train(tmp_path), expected[0])
    whole = tmp_path / "_whole.parquet"
    grouped.to_parquet(whole, row_group_size=1000)
    assert same(train(whole, time="when"), expected[1])
    assert not list(scratch.iterdir())


def test_a_bad_row_keeps_its_line_through_a_shuffle(cli):
    rows = by(TIMELESS, "click").assign(price=np.random.default_rng(0).random(len(ROWS)).round(3).astype(str))
    rows.iloc[700, -1] = "cheap"
    rows.to_csv("log.csv", index=False)
    command = ["train", "log.csv", "--label", "click", "--numeric", "price", "-o", "m.cw", "--json"]
    assert "log.csv, line 702, column 'price'" in cli(*command).err
    assert cli(*command, "--skip-bad-rows").json["rows"] == len(rows) - 1
    assert pd.read_csv("log.csv.bad-rows.csv").line.tolist() == [702]


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("digits", [10, 19], ids=["days", "hours"])
def test_a_log_that_runs_backwards_gives_the_forward_model(digits, short, request, caplog):
    if short:
        request.getfixturevalue("short_window")
    rows = ROWS.assign(when=ROWS.when.str[:digits])
    assert same(train(rows[::-1]), train(rows))
    assert "runs backwards in 'when'" in caplog.text


def test_days_that_are_each_grouped_stay_in_their_order(caplog):
    rows, later = (each.assign(when=each.when.str[:10]) for each in (ROWS, LATER))
    for column in ("click", "site"):
        caplog.clear()
        assert loss(train(by(rows, "when", column)), later) < loss(train(rows), later) + 0.002
        assert "in the order of 'when', and shuffled within it" in caplog.text


def test_a_time_that_belongs_to_the_group_does_not_order_the_rows(caplog):
    train(
        by(TIMELESS.assign(made=TIMELESS.site.map(lambda site: f"2023-01-1{3 * int(site[1]) % 5}")), "site")
    )
    assert "grouped by 'site', so its rows are shuffled" in caplog.text


def test_a_log_sorted_by_an_amount_is_shuffled(caplog):
    train(by(TIMELESS.assign(price=np.random.default_rng(0).random(len(ROWS))), "price"))
    assert "grouped by 'price'" in caplog.text


STEP = np.arange(len(ROWS))
ORDINARY = {
    "as it is": ROWS,
    "in no order": ROWS.sample(frac=1, random_state=0),
    "a rollout beside the time": ROWS.assign(layout=np.where(STEP < 9000, "old", "new")),
    "a rollout beside the date": ROWS.assign(
        when=ROWS.when.str[:10], layout=np.where(STEP < 9000, "old", "new")
    ),
    "a day and a rollout": TIMELESS.assign(day=STEP // 3000, layout=np.where(STEP < 9000, "old", "new")),
    "the hour of the day": TIMELESS.assign(hour=STEP // 600 % 24),
    "sessions": TIMELESS.assign(session=[f"v{step // 40}" for step in STEP]),
    "a rare flag": TIMELESS.assign(flag=np.where(STEP % 5000 < 30, "on", "off")),
    "a constant": TIMELESS.assign(country="nz"),
    "rare clicks": TIMELESS.assign(click=(STEP % 2500 == 2000) * 1),
    "late arrivals": by(ROWS.assign(at=STEP + np.random.default_rng(0).normal(0, 200, len(STEP))), "at").drop(
        columns="at"
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("short", [False, True])
def test_an_ordinary_log_is_left_alone(name, short, request, caplog):
    if short:
        request.getfixturevalue("short_window")
    rows = ORDINARY[name]
    assert train(rows).metrics == train(rows, order="keep").metrics
    assert not caplog.text


def test_avazu_in_any_order(shared_data, caplog):
    rows = pd.read_csv(shared_data / "avazu.csv", dtype=str).astype({"click": int})
    early, late = rows[:34_600], rows[34_600:]
    expected = loss(cw.train(early, label="click"), late)
    assert "rows are" not in caplog.text
    for grouped in (by(early, "site_category"), by(early, "click", ascending=False), by(early, "site_id")):
        model = cw.train(grouped, label="click")
        assert loss(model, late) < expected + 0.003
        assert model.predict(late).mean() == pytest.approx(late.click.mean(), abs=0.03)


def test_sparse_text_sorted_by_label(shared_data, tmp_path):
    lines = (shared_data / "a9a").read_text().splitlines()
    (tmp_path / "sorted.svm").write_text("\n".join(sorted(lines, key=lambda line: line[0])))
    found, expected = (
        cw.train(path, **FIXED).evaluate(shared_data / "a9a.t")
        for path in (tmp_path / "sorted.svm", shared_data / "a9a")
    )
    assert found.log_loss < expected.log_loss + 0.002
