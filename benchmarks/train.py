"""The main job beside VW and River: train, predict, single rows, memory and start-up."""

import argparse
import tempfile
from pathlib import Path

import harness
import logs


def whole_processes(rows: int, repeats: int, folder: Path) -> None:
    model, vw_model = folder / "m.cw", folder / "m.vw"

    def train(suffix: str, *options: object, size: int = rows) -> harness.Timing:
        return harness.clickwise(
            "train", logs.path(size, suffix), "--label", "click", "-o", model, "--json", *options
        )

    for suffix in ("parquet", "csv"):  # compiles
        train(suffix, size=1000)
    blooms = {rule: train("csv", "--admit", rule).result for rule in ("bloom:1", "bloom:2")}
    settings, text = train("csv").result["settings"], logs.path(rows, "vw")
    runs = {
        "VW": lambda: harness.vw(f"-d {text} {harness.vw_ftrl(settings)} -f {vw_model}"),
        "CSV": lambda: train("csv"),
        "Parquet": lambda: train("parquet"),
    }
    found = harness.best(runs, repeats)
    plain = found["CSV"].result
    harness.table(
        f"Train on {rows:,} rows ({plain['features']:,} features; allowed {400 + 48e-6 * plain['features']:.0f} MB)",
        ["", "seconds", "times VW's speed", "log loss", "peak MB"],
        [
            [
                name,
                f"{t.seconds:.2f}",
                f"{found['VW'].seconds / t.seconds:.1f}",
                f"{t.result['log_loss']:.5f}",
                f"{t.peak_bytes / 1e6:.0f}",
            ]
            for name, t in found.items()
        ],
    )
    harness.table(
        "Bloom admission",
        ["", "features", "table MB, filters included", "bytes a feature", "log loss"],
        [
            [
                name,
                f"{r['features']:,}",
                f"{r['bytes'] / 1e6:.0f}",
                f"{r['bytes'] / r['features']:.1f}",
                f"{r['log_loss']:.5f} ({r['log_loss'] / plain['log_loss'] - 1:+.3%})",
            ]
            for name, r in {"default": plain, **blooms}.items()
        ],
    )

    def predict(suffix: str, size: int = rows) -> harness.Timing:
        return harness.clickwise("predict", model, logs.path(size, suffix), "-o", folder / "p.csv")

    predict("csv", 1000)
    runs = {
        "VW": lambda: harness.vw(f"-d {text} -t -i {vw_model} -p {folder / 'p.txt'}"),
        "CSV": lambda: predict("csv"),
        "Parquet": lambda: predict("parquet"),
    }
    found = harness.best(runs, 1)
    harness.table(
        f"Predict {rows:,} rows to a file",
        ["", "seconds", "times VW's speed"],
        [[name, f"{t.seconds:.2f}", f"{found['VW'].seconds / t.seconds:.1f}"] for name, t in found.items()],
    )


def single_rows(count: int) -> None:
    """A few rows stay in the cache, as a request that was just parsed does. Many must come from memory."""
    import vowpalwabbit
    from river import linear_model, optim

    import clickwise as cw

    table = next(logs.chunks(100_000 + count))
    model, later = cw.train(table[:100_000], label="click"), table[100_000:]
    rows, labels = later.drop_columns("click").to_pylist(), later["click"].to_pylist()
    labelled = logs.vw_lines(later).to_pylist()
    lines = [line.split(" ", 1)[1] for line in labelled]
    one_hot = [dict.fromkeys(line.split()[1:], 1.0) for line in lines]
    settings = {name: getattr(model.settings, name) for name in model.settings.tunable}
    vw = vowpalwabbit.Workspace(f"{harness.vw_ftrl(settings)} {harness.VW_LOGISTIC}")
    river = linear_model.LogisticRegression(optimizer=optim.FTRLProximal(**settings))
    loops = {
        "learn clickwise": lambda: list(map(model.learn_one, rows, labels)),
        "learn VW": lambda: list(map(vw.learn, labelled)),
        "learn River": lambda: list(map(river.learn_one, one_hot, labels)),
        "predict clickwise": lambda: list(map(model.predict_one, rows)),
        "predict VW": lambda: list(map(vw.predict, lines)),
        "predict River": lambda: list(map(river.predict_proba_one, one_hot)),
    }
    found = harness.per_call(loops, count, repeats=100_000 // count)
    harness.table(
        f"One row of 39 fields from Python, over {count:,} rows, in microseconds",
        ["", "clickwise, raw dict", "VW, ready text", "River, ready one-hot dict"],
        [
            [job, f"{found[f'{job} clickwise'] * 1e6:.2f}"]
            + [
                f"{found[f'{job} {peer}'] * 1e6:.2f} ({found[f'{job} {peer}'] / found[f'{job} clickwise']:.1f}x)"
                for peer in ("VW", "River")
            ]
            for job in ("predict", "learn")
        ],
    )


def start_up(folder: Path) -> None:
    small = ("train", logs.path(1000, "csv"), "--label", "click", "-o", folder / "small.cw")
    runs = {
        "--help": lambda: harness.clickwise("--help"),
        "train on 1,000 rows": lambda: harness.clickwise(*small),
    }
    found = harness.best(runs, 3)
    found["the same, first run ever"] = harness.clickwise(
        *small, env={"CLICKWISE_CACHE": str(folder / "cache")}
    )
    harness.table("Start-up", ["", "seconds"], [[name, f"{t.seconds:.2f}"] for name, t in found.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", choices=["files", "rows", "start"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.only in (None, "files"):
            whole_processes(given.rows, given.repeats, Path(scratch))
        if given.only in (None, "start"):
            start_up(Path(scratch))
        if given.only in (None, "rows"):
            single_rows(500)
            single_rows(20_000)
