"""Train on other tools' own formats, beside those tools. Whole processes, start-up included.

clickwise runs with no options, so its time includes tuning. VW is then given the settings that it chose.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import harness
import logs
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SCIKIT_LEARN = """
import sys, numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import SGDClassifier
X, y = load_svmlight_file(sys.argv[1])
X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
SGDClassifier(loss="log_loss", max_iter=1, tol=None, shuffle=False).fit(X, y)
"""
# River only learns, where clickwise also scores each row.
RIVER = """
import itertools, json, math, sys, time
from river import linear_model, optim
model = linear_model.LogisticRegression(optimizer=optim.FTRLProximal())
start = time.perf_counter()
for line in itertools.islice(open(sys.argv[1]), int(sys.argv[2])):
    row = json.loads(line)
    click = row.pop("click")
    row = {(k, int(math.log1p(v) ** 2) if type(v) is int else v): 1.0 for k, v in row.items()}
    model.learn_one(row, click == 1)
print(json.dumps({"loop": time.perf_counter() - start}))
"""
RIVER_SHARE = 10  # River reads one row in so many, and its loop's time is scaled up


def text(cells: pa.Array | np.ndarray) -> pa.Array:
    return (pa.array(cells) if isinstance(cells, np.ndarray) else cells).cast(pa.string())


def pairs(table: pa.Table, start: str, values: Callable[[], pa.Array | str]) -> bytes:
    """Lines of `index:value`: counts by their logarithm, and ids hashed into a range for each column."""
    words = [pc.if_else(pc.equal(table["click"], 1), "1" + start, "-1" + start)]
    for index, name in enumerate(logs.COUNTS, 1):
        amounts = pc.round(pc.divide(pc.log1p(table[name]), 10), 6)
        words.append(pc.binary_join_element_wise(str(index), text(amounts), ":"))
    for index, name in enumerate(logs.IDS, 1):
        codes = np.frombuffer(bytes.fromhex("".join(table[name].to_pylist())), np.uint32)
        words.append(pc.binary_join_element_wise(text((index << 16) + codes % (1 << 16)), values(), ":"))
    lines = pc.binary_join_element_wise(*words, " ", null_handling="skip")
    return "".join(line + "\n" for line in lines.to_pylist()).encode()


def generated(rows: int, suffix: str) -> Path:
    """The log in one more format, written on first use, and read once so that no one waits for the disk."""
    rng = np.random.default_rng(0)
    writers = {
        "svm": lambda table: pairs(table, "", lambda: "1"),
        "real.vw": lambda table: pairs(table, " |f", lambda: text(rng.random(len(table), np.float32) / 2)),
        "jsonl": lambda table: msgspec.json.Encoder().encode_lines(table.to_pylist()),
    }
    path = logs.FOLDER / f"log-{rows}.{suffix}" if suffix in writers else logs.path(rows, suffix)
    if not path.exists():
        logs.FOLDER.mkdir(parents=True, exist_ok=True)
        with (partial := path.with_name(path.name + ".part")).open("wb") as out:
            for table in logs.chunks(rows):
                out.writelines(
                    writers[suffix](table.slice(at, 50_000)) for at in range(0, len(table), 50_000)
                )
        partial.rename(path)
    with path.open("rb") as file:
        while file.read(1 << 22):
            pass
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of VW text; other files have a fifth")
    parser.add_argument("--only", nargs="+", choices=["vw", "fields.vw", "real.vw", "svm", "jsonl"])
    options = parser.parse_args()
    cases = {
        "vw": ("VW text, one namespace", options.rows),
        "fields.vw": ("VW text, 39 namespaces", options.rows // 5),
        "real.vw": ("VW text, real values", options.rows // 5),
        "svm": ("LIBSVM", options.rows // 5),
        "jsonl": ("JSON Lines", options.rows // 5),
    }
    results = []
    for suffix in options.only or cases:
        (title, rows), losses = cases[suffix], ""
        path = generated(rows, suffix)
        with tempfile.TemporaryDirectory() as folder:
            command = [
                "train",
                path,
                "-o",
                f"{folder}/model.cw",
                "--json",
                *["--label", "click"] * (suffix == "jsonl"),
            ]
            ours = min(harness.clickwise(*command) for _ in range(2))  # the first may have to compile
        if suffix == "svm":
            peer = "scikit-learn's loader and one SGD pass"
            seconds = harness.process(sys.executable, "-c", SCIKIT_LEARN, path).seconds
        elif suffix == "jsonl":
            peer = f"River, scaled from {rows // RIVER_SHARE:,} rows"
            theirs = harness.process(sys.executable, "-c", RIVER, path, rows // RIVER_SHARE)
            seconds = theirs.seconds + (RIVER_SHARE - 1) * theirs.result["loop"]
        else:
            theirs = harness.vw(f"-d {path} {harness.vw_ftrl(ours.result['settings'])}")
            peer, seconds = "VW, FTRL", theirs.seconds
            losses = f"{theirs.result['log_loss']:.5f}, {ours.result['log_loss']:.5f}"
        times = f"{seconds:.1f} s", f"{ours.seconds:.1f} s", f"{seconds / ours.seconds:.1f}x"
        results.append([title, f"{rows:,}", peer, *times, losses])
    headings = ["Format", "Rows", "Peer", "Peer's time", "clickwise", "Speed", "Log loss (peer, clickwise)"]
    harness.table("One training pass over the same file", headings, results)


if __name__ == "__main__":
    main()
