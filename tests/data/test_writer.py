import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clickwise.data.writer import table_writer

IDS = ["007", 'say "hi", then\nleave', "新闻", "-3"]
READERS = {
    "p.csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "p.tsv.gz": lambda path: pd.read_csv(path, dtype={"id": str}, sep="\t"),
    "p.jsonl": lambda path: pd.read_json(path, dtype={"id": str}, precise_float=True, lines=True),
    "p.parquet": pd.read_parquet,
}


@pytest.mark.parametrize("name", READERS)
def test_pandas_reads_back_every_digit(name, tmp_path):
    columns = {"id": pa.array(IDS).dictionary_encode(), "p": np.array([1 / 3, 1e-12, np.nan, 1])}
    with table_writer(tmp_path / name) as writer:
        writer.write({name: cells[:0] for name, cells in columns.items()})
        writer.write(columns)
        writer.write(writer.encode(columns))
    frame = READERS[name](tmp_path / name)
    assert frame["id"].tolist() == IDS * 2
    np.testing.assert_array_equal(frame["p"], np.tile(columns["p"], 2))


def test_formulas_stay_text(capfd):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]
    with table_writer(None) as writer:
        writer.write({"=name": [*formulas, "-1.5", "a=b", None]})
    rows = [cell for (cell,) in csv.reader(io.StringIO(capfd.readouterr().out))]
    assert rows == ["'=name", *(f"'{cell}" for cell in formulas), "-1.5", "a=b", ""]


@pytest.mark.parametrize("name", READERS)
def test_a_failure_leaves_the_old_file(name, tmp_path):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path) as writer:
        writer.write({"p": np.zeros(300_000 if "parquet" in name else 3)})
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
