import csv
import io
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import clickwise as cw

TRAIN = ("train", "log.csv", "--label", "click", "-o", "m.cw")
PROGRAM = (sys.executable, "-m", "clickwise")


@pytest.fixture
def log(cli):
    table = cw.sample_log(5000).table
    pyarrow.csv.write_csv(table, "log.csv")
    pyarrow.csv.write_csv(cw.sample_log(2000, seed=1).table, "later.csv")
    return table


def test_train_predict_and_evaluate_agree_with_the_library(cli, log):
    trained, expected = cli(*TRAIN, "--json").json, cw.train(log, label="click")
    assert (trained["rows"], trained["log_loss"]) == (5000, expected.metrics.log_loss)
    assert 0 < trained["nonzero"] <= trained["features"]
    printed = [
        float(row["probability"])
        for row in csv.DictReader(io.StringIO(cli("predict", "m.cw", "later.csv").out))
    ]
    assert printed == pytest.approx(expected.predict("later.csv"), rel=1e-6)
    assert cli("predict", "m.cw", "later.csv", "-o", "p.parquet", "--uncertainty").code == 0
    written = pyarrow.parquet.read_table("p.parquet")
    assert written["probability"].to_pylist() == expected.predict("later.csv").tolist()
    assert written["uncertainty"].to_pylist() == expected.uncertainty("later.csv").tolist()
    scored, labels = (
        cli("evaluate", "m.cw", "later.csv", "--json").json,
        pyarrow.csv.read_csv("later.csv")["click"],
    )
    assert scored["auc"] == pytest.approx(roc_auc_score(labels, written["probability"]))
    assert scored["log_loss"] == pytest.approx(log_loss(labels, written["probability"]))


def test_the_tables_show_the_schema_the_settings_and_the_features(cli, log):
    shown = cli(*TRAIN, "--cross", "site:ad").out
    assert all(
        text in shown for text in ("unique to each row", "impression_id", "site:ad", "tuned on 5,000 rows")
    )
    assert "position=1" in cli("inspect", "m.cw", "--top", 50).out
    explained = cli("explain", "m.cw", "later.csv", "--row", 7, "--rows", 1, "--json").json["rows"][0]
    assert explained["probability"] == pytest.approx(cw.load("m.cw").predict("later.csv")[6])
    assert "Row 1: probability" in cli("explain", "m.cw", "later.csv").out


def test_a_model_remembers_the_names_of_a_file_without_a_header(cli, log):
    Path("bare.csv").write_text(Path("log.csv").read_text().split("\n", 1)[1])
    assert (
        cli("train", "bare.csv", "--names", ",".join(log.column_names), "--label", "click", "-o", "m.cw").code
        == 0
    )
    assert cli("predict", "m.cw", "bare.csv").out == cli("predict", "m.cw", "log.csv").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "log.csv", "-o", "new.cw"), "--label"),
        (("train", "log.csv", "--label", "clack", "-o", "new.cw"), "'click'"),
        (("train", "absent.csv", "--label", "click", "-o", "new.cw"), "absent.csv"),
        (("train", "log.csv", "--label", "click", "-o", "nowhere/new.cw"), "no folder"),
        (("train", "log.csv", "--label", "click", "-o", "log.csv"), "also an input"),
        (("train", "later.csv", "--resume", "m.cw", "--alpha", "9", "-o", "new.cw"), "--alpha"),
        (("train", "later.csv", "--resume", "m.cw", "--cross", "site:ad", "-o", "new.cw"), "--cross"),
        (("predict", "log.csv", "log.csv", "-o", "new.csv"), "not a clickwise model"),
        (("predict", "m.cw", "log.csv", "-o", "m.cw"), "also an input"),
    ],
)
def test_bad_input_exits_with_a_message_and_writes_nothing(cli, log, arguments, message):
    cli(*TRAIN)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli(*arguments)
    assert outcome.code == 2
    assert message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_leaves_the_earlier_model_whole(cli, log):
    cli(*TRAIN)
    before, text = Path("m.cw").read_bytes(), io.BytesIO()
    pyarrow.csv.write_csv(cw.sample_log(300_000).table, text)
    child = subprocess.Popen(
        [*PROGRAM, "train", "-", *TRAIN[2:]], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    )
    child.stdin.write(text.getvalue())  # returns only once most of it has been read
    child.stdin.flush()
    time.sleep(0.2)
    child.send_signal(signal.SIGINT)
    assert child.wait(60) == 130
    assert b"Traceback" not in child.stderr.read()
    assert Path("m.cw").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["later.csv", "log.csv", "m.cw"]


def test_a_terminal_gets_a_progress_bar(cli, log):
    ours, theirs = pty.openpty()
    subprocess.run(
        [*PROGRAM, *TRAIN], stderr=theirs, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"}
    )
    assert b"Training" in os.read(ours, 1 << 16)


def test_help_imports_nothing_heavy():
    code = "import sys; from clickwise.cli.app import run; run(['--help']); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "train" in printed
    assert not {"numba", "numpy", "pyarrow", "scipy"} & set(printed)


def test_terminal_escapes_in_users_text_stay_text(cli):
    Path("log.csv").write_text("title,click\n" + "a\x1b[2J[bold]x,1\nb,0\nb,0\nb,1\n" * 50)
    cli(*TRAIN)
    assert "title=a\\x1b[2J[bold]x" in cli("inspect", "m.cw").out
