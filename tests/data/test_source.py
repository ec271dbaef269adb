import csv
import gzip
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from reading import cells, read, small_blocks

from clickwise.data.options import ReadOptions
from clickwise.data.source import open_source
from clickwise.errors import InputError


def test_a_folder_of_partitions(write, caplog):
    write("Site,late\nb,x\n", "log/day=1/hour=10/part.csv")
    write("site\na\n", "log/day=1/hour=2/part.csv")
    write('{"site": "c"}', "log/day=new%20year/hour=__HIVE_DEFAULT_PARTITION__/part.jsonl")
    write("", "log/day=1/hour=3/empty.csv")
    for other in ("_SUCCESS", ".part.csv.crc", "_temporary/part.csv", "README.md"):
        write("junk", f"log/{other}")
    batch = read(["log", "log/day=1/hour=2/part.csv"])
    assert {name: cells(batch, name) for name in batch.names} == {
        "site": ["a", "b", "c"],
        "late": [None, "x", None],
        "day": ["1", "1", "new year"],
        "hour": ["2", "10", None],
    }
    assert "named twice" in caplog.text
    assert "README.md" in caplog.text


def test_files_differ_in_order_and_dialect(write):
    files = [write("a,b\n1.5,x\n", "1.csv"), write("b;a\ny;2,5\n", "2.csv"), write("3.5,z\n", "3.csv")]
    batch = read(files)
    assert (batch.numbers("a").tolist(), cells(batch, "b")) == ([1.5, 2.5, 3.5], ["x", "y", "z"])
    assert list(open_source(files).stream(lambda batch: batch.part, parts=[2, 0])) == [2, 0]


def test_a_later_file_that_lacks_the_header_loses_no_row(write):
    files = [write("site,click\na,yes\n", "1.csv"), write("b,no\nc,yes\n", "2.csv")]
    assert cells(open_source(files, expect=["click"]).read(), "site") == ["a", "b", "c"]


def test_finding_columns(write):
    source = open_source(write("Click,C1,C2,c10,a*b\n1,2,3,4,5\n"))
    assert source.find(" click") == "Click"
    assert source.match("C1*, a*b") == ["C1", "a*b"]
    assert source.read(["c2"]).names == ["c2"]
    with pytest.raises(InputError, match="did you mean 'Click'"):
        source.read(["Clik"])
    with pytest.raises(InputError, match="no column of"):
        source.match(["x*"])


def test_skipped_rows_keep_their_places_and_are_listed_once(write, caplog):
    source = open_source(write(b"y,x\n1,a\n=2,b\n0\n1,\xff\n0,e\n"), ReadOptions(skip_bad_rows=True))

    def work(batch):
        batch.labels("y")
        return [False] * len(batch) if batch.bad is None else batch.bad.tolist()

    next(source.stream(work, peek=True))
    assert source.bad_rows.count == 0
    for size in (4, 1000):
        with small_blocks(size):
            assert [bad for mask in source.stream(work) for bad in mask] == [False, True, True, True, False]
    with Path("log.csv.bad-rows.csv").open() as file:
        listed = [(row["line"], row["column"], row["text"]) for row in csv.DictReader(file)]
    assert listed == [("3", "y", "'=2,b"), ("4", "", "0"), ("5", "", "1,\\xff")]
    assert (source.bad_rows.count, caplog.text.count("Skipped 3 bad rows")) == (3, 1)


def test_nearly_all_bad_is_a_failure(write):
    source = open_source(write("y\n1\n" + "maybe\n" * 30), ReadOptions(skip_bad_rows=True))
    with pytest.raises(InputError, match=r"30 of 31 rows are bad.*line 3"):
        list(source.stream(lambda batch: batch.labels("y")))


def test_a_clean_run_empties_the_side_file(write):
    write("old", "log.csv.bad-rows.csv")
    read(write("a\n1\n"), skip_bad_rows=True)
    assert Path("log.csv.bad-rows.csv").read_text() == "file,line,column,cause,text\n"


def test_names_that_differ_in_case_alone_stay_apart(write):
    batch = open_source([write("id,ID\na,b\n", "1.csv"), write("id\nc\n", "2.csv")]).read(["id", "ID"])
    assert cells(batch, "ID") == ["b", None]


def test_the_side_file_never_replaces_an_input(write):
    with pytest.raises(InputError, match="one of the inputs"):
        read(write("a\n1\n"), bad_rows="log.csv")


SHEETS = {
    "last": "a,10,1\nb,20,2\nTotal,30,3\n",
    "first": "Grand Total,30,3\na,10,1\nb,20,2\n",
    "empty": "a,10,1\nb,20,2\nTOTAL:,,\n",
    "subtotals": "a,10,1\nx total,10,1\nb,20,2\ny total,20,2\nTotal,30,3\n",
}


@pytest.mark.parametrize("sheet", SHEETS)
def test_total_rows_are_left_out(sheet, write, caplog):
    path = write("arm,views,clicks\n" + SHEETS[sheet])
    assert open_source(path).read(["views"]).counts("views").tolist() == [10, 20]
    assert "total row" in caplog.text
    assert open_source(pd.read_csv(path)).read(["views"]).counts("views").tolist() == [10, 20]


@pytest.mark.parametrize("rows", ["a,10,1\nb,20,2\nTotal,25,2\n", "a,1,0\nb,0,1\nTotal,1,1\n"])
def test_total_may_be_a_name(rows, write):
    assert len(read(write("brand,views,clicks\n" + rows))) == 3


def test_errors_come_in_row_order_and_leave_no_thread(write):
    path, before = write("a,b\n" + "1,2\n" * 20 + "3\n" + "4,5,6\n" * 20), threading.active_count()
    seen = []
    with small_blocks(8), pytest.raises(InputError, match="line 22"):
        for size in open_source(path).stream(len):
            seen.append(size)
    assert (sum(seen), threading.active_count()) == (20, before)


def test_a_pipe_is_peeked_at_and_then_read_whole(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    text = gzip.compress(b"n\n" + b"".join(b"%d\n" % n for n in range(500_000)), 1)
    threading.Thread(target=path.write_bytes, args=[text], daemon=True).start()
    source, shares = open_source(path), []
    assert next(source.stream(lambda batch: batch.counts("n")[0], peek=True)) == 0
    sums = source.stream(lambda batch: batch.counts("n").sum(), progress=lambda *both: shares.append(both))
    assert (sum(sums), shares[-1]) == (sum(range(500_000)), (500_000, None))
    with pytest.raises(InputError, match="only once"):
        source.read()


SCRIPT = """
import sys
from clickwise.data.source import open_source
stream = open_source("-").stream(lambda batch: batch.labels("y"))
next(stream)
assert "pandas" not in sys.modules
print(flush=True)
if sys.argv[1] == "wait":
    list(stream)
"""


@pytest.mark.parametrize(("ending", "code"), [("leave", 0), ("wait", -signal.SIGINT)])
def test_a_silent_pipe_hangs_neither_an_early_exit_nor_ctrl_c(ending, code):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", SCRIPT, ending], bufsize=0, **pipes) as child:

        def feed():
            try:
                child.stdin.write(b"y\n" + b"1\n" * 2_000_000)
            except BrokenPipeError:
                return

        threading.Thread(target=feed, daemon=True).start()
        child.stdout.readline()
        if ending == "wait":
            child.send_signal(signal.SIGINT)
        assert child.wait(30) == code, child.stderr.read()
