"""Training from JSON Lines against River, reading against pyarrow, and writing."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import harness
import logs
import pyarrow as pa
import pyarrow.compute as pc

RIVER = """
import itertools, json, math, sys, time
from river import linear_model, metrics, optim
model, loss = linear_model.LogisticRegression(optim.FTRLProximal(alpha=0.1, l1=1.0)), metrics.LogLoss()
start = time.perf_counter()
for line in itertools.islice(open(sys.argv[1]), int(sys.argv[2])):
    row = json.loads(line)
    label = row.pop("click")
    x = {f"{k}={int(math.log1p(v) ** 2) if type(v) is int else v}": 1 for k, v in row.items()}
    loss.update(label, model.predict_proba_one(x)[True])
    model.learn_one(x, label)
print(json.dumps({"loop": time.perf_counter() - start}))
"""
READ = """
import sys
from clickwise.data.source import open_source
sum(open_source(sys.argv[1]).stream(len))
"""
READ_ARROW = """
import sys, pyarrow as pa, pyarrow.csv as csv
text = dict.fromkeys(open(sys.argv[1]).readline().strip().split(","), pa.binary())
sum(map(len, csv.open_csv(sys.argv[1], convert_options=csv.ConvertOptions(column_types=text))))
"""
READ_ARROW_PARQUET = """
import sys, pyarrow.parquet as pq
sum(map(len, pq.ParquetFile(sys.argv[1], pre_buffer=False, buffer_size=1 << 16).iter_batches()))
"""
WRITE = """
import json, sys, time, numpy as np
from concurrent.futures import ThreadPoolExecutor
from clickwise.data.writer import table_writer
batches = [{"probability": p} for p in np.array_split(np.random.default_rng(0).random(int(sys.argv[2])), 600)]
start = time.perf_counter()
with table_writer(sys.argv[1]) as writer, ThreadPoolExecutor(2) as pool:
    for encoded in pool.map(writer.encode, batches):
        writer.write(encoded)
print(json.dumps({"seconds": time.perf_counter() - start}))
"""


def json_lines(rows: int) -> Path:
    """The generated log as JSON Lines, written on first use."""
    target = logs.FOLDER / f"log-{rows}.jsonl"
    if not target.exists():
        logs.FOLDER.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(".part")
        with partial.open("wb") as out:
            for table in logs.chunks(rows):
                pairs = []
                for name in table.column_names:
                    quote = '"' * (name in logs.IDS)
                    text = table[name].cast(pa.string()).fill_null("null")
                    pairs.append(pc.binary_join_element_wise(f'"{name}":{quote}', text, quote, ""))
                lines = pc.binary_join_element_wise("{", pc.binary_join_element_wise(*pairs, ","), "}\n", "")
                for start in range(0, len(lines), 100_000):
                    out.write("".join(lines[start : start + 100_000].to_pylist()).encode())
        partial.rename(target)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="JSON Lines has a fifth of them")
    rows = parser.parse_args().rows
    lines, sample = rows // 5, rows // 100
    log = json_lines(lines)
    readers = {
        f"{suffix}, {reader}": functools.partial(
            harness.process, sys.executable, "-c", script, logs.path(rows, suffix)
        )
        for suffix, peer in (("csv", READ_ARROW), ("parquet", READ_ARROW_PARQUET))
        for reader, script in (("pyarrow", peer), ("clickwise", READ))
    }
    with tempfile.TemporaryDirectory() as folder:
        train = ("train", log, "--label", "click", "-o", Path(folder, "m.cw"), "--json")
        runs = {
            "train": lambda: harness.clickwise(*train),
            "river": lambda: harness.process(sys.executable, "-c", RIVER, log, sample),
            "write": lambda: harness.process(sys.executable, "-c", WRITE, Path(folder, "p.csv"), rows),
        }
        best = harness.best(runs | readers, 2)
    river, ours = best["river"].result["loop"] * lines / sample, best["train"].seconds
    harness.table(
        f"Training on {lines:,} rows of JSON Lines, with progressive validation",
        ["", "Seconds", "Speed"],
        [
            [f"River FTRL, its loop alone, scaled from {sample:,} rows", f"{river:.1f}", "1x"],
            ["`clickwise train`, whole process", f"{ours:.1f}", f"{river / ours:.1f}x"],
        ],
    )
    harness.table(
        f"Streaming {rows:,} rows into Arrow batches, whole process",
        ["", "Seconds"],
        [[name, f"{best[name].seconds:.1f}"] for name in readers],
    )
    print(f"Writing {rows:,} probabilities to CSV takes {best['write'].result['seconds']:.2f} s.")


if __name__ == "__main__":
    main()
