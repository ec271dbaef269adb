"""Generated logs shaped like Criteo's, written once in each format that a benchmark asks for."""

import os
import string
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

# Distinct values in each id column of the full Criteo log.
CARDINALITIES = [
    1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194,
    27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572,
]  # fmt: skip
COUNTS = [f"I{i}" for i in range(1, 14)]
IDS = [f"C{i}" for i in range(1, 27)]
ZIPF = 1.1
CHUNK = 1_000_000
FOLDER = Path(os.environ.get("CLICKWISE_BENCH_DIR", Path(tempfile.gettempdir()) / "clickwise-bench"))


def _scramble(values: np.ndarray, salt: int) -> np.ndarray:
    mixed = (values.astype(np.uint64) + np.uint64(salt << 32)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(32)).astype(np.uint32)


def _hex(values: np.ndarray) -> pa.Array:
    text = pa.py_buffer(values.tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(8), len(values), [None, text]).cast(pa.string())


def chunks(rows: int, seed: int = 0) -> Iterator[pa.Table]:
    """Yield the log: a label, 13 skewed counts with gaps, and 26 ids with Zipf frequencies."""
    shape = np.random.default_rng(0)
    centres, slopes = shape.uniform(0, 5, 13), shape.normal(0, 0.2, 13)
    gaps = shape.choice([0.0, 0.04, 0.2, 0.45], 13)
    rng = np.random.default_rng(seed + 1)
    for start in range(0, rows, CHUNK):
        size = min(CHUNK, rows - start)
        margin = np.full(size, -1.3)
        columns = {}
        for name, centre, slope, gap in zip(COUNTS, centres, slopes, gaps, strict=True):
            level = rng.normal(0, 1, size)
            missing = rng.random(size) < gap
            columns[name] = pa.array(np.exp(centre + 1.5 * level).astype(np.int64), mask=missing)
            margin += np.where(missing, 0, slope * np.tanh(level) * 1.5)
        for salt, (name, distinct) in enumerate(zip(IDS, CARDINALITIES, strict=True)):
            tail = 1 - (distinct + 1) ** (1 - ZIPF)
            rank = ((1 - rng.random(size) * tail) ** (1 / (1 - ZIPF))).astype(np.int64)
            columns[name] = _hex(_scramble(rank, salt))
            margin += (_scramble(rank, salt + 100) / 2**32 - 0.5) * 0.7
        click = (rng.random(size) < 1 / (1 + np.exp(-margin))).astype(np.int8)
        yield pa.table({"click": click, **columns})


def vw_lines(table: pa.Table, namespaces: bool = False) -> pa.Array:
    """The same rows as VW text, as short as it allows, with counts binned by floor(ln(1 + x)^2)."""
    tokens = []
    for letter, name in zip(string.ascii_letters, COUNTS + IDS, strict=False):
        column = table[name]
        if name in COUNTS:
            column = pc.floor(pc.power(pc.log1p(column), 2)).cast(pa.int64()).cast(pa.string())
        prefix = f"|{letter} " if namespaces else letter
        tokens.append(pc.binary_join_element_wise(prefix, column.fill_null("_"), ""))
    head = pc.if_else(pc.equal(table["click"], 1), "1", "-1")
    return pc.binary_join_element_wise(head, *([] if namespaces else ["|a"]), *tokens, " ")


def path(rows: int, suffix: str) -> Path:
    """Return the log's file, written on first use: csv, parquet, vw, or fields.vw (a namespace a column)."""
    target = FOLDER / f"log-{rows}.{suffix}"
    if target.exists():
        return target
    FOLDER.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + ".part")
    if suffix == "parquet":
        with pq.ParquetWriter(partial, next(chunks(1)).schema) as writer:
            for table in chunks(rows):
                writer.write_table(table)
    else:
        with partial.open("wb") as out:
            if suffix == "csv":
                out.write(",".join(["click", *COUNTS, *IDS]).encode() + b"\n")
            plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            for table in chunks(rows):
                if suffix != "csv":
                    table = pa.table({"line": vw_lines(table, namespaces=suffix == "fields.vw")})
                pyarrow.csv.write_csv(table, out, plain)
    return partial.rename(target)
