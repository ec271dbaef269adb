"""FM, FFM and all pairs of 39 columns against VW, as whole processes that save their model. Losses are progressive."""

import argparse
import string
import tempfile
from pathlib import Path
from typing import NamedTuple

import harness
import logs

LINEAR = {"alpha": 0.05, "beta": 1.0, "l1": 0.0, "l2": 1.0}
CROSSED = LINEAR | {"alpha": 0.01}  # twenty times the features want a lower rate
NAMESPACES = string.ascii_letters[:39]
# With its default rule, VW's low-rank terms diverge on 39 fields. These were the best of nine settings tried.
LRQ = "--lrq aa4 --initial_weight 0.01 -l 0.02 -b 24"
LRQFA = f"--lrqfa {NAMESPACES}4 --adaptive -l 0.02 -b 24"
QUADRATIC = f"-q aa {harness.vw_ftrl(CROSSED)}"


class Case(NamedTuple):
    title: str
    rows: int
    suffix: str  # of VW's file
    peer: str
    ours: dict[str, str]  # the options of each run, by name


def flags(settings: dict[str, float]) -> str:
    return " ".join(f"--{name} {value}" for name, value in settings.items())


def factorizing(name: str) -> dict[str, str]:
    tuned = f"--learner {name} --factors 4"
    return {"tuning included": tuned, "settings given": f"{tuned} {flags(LINEAR)} --factor-alpha 0.1"}


PAIRS = f"--cross *:* {flags(CROSSED)}"
CASES = {
    "fm": Case("FM with 4 factors", 200_000, "vw", LRQ, factorizing("fm")),
    "ffm": Case("FFM with 4 factors", 200_000, "fields.vw", LRQFA, factorizing("ffm")),
    "exact": Case("All pairs", 100_000, "vw", QUADRATIC, {"every pair kept": PAIRS}),
    "admitted": Case(
        "All pairs", 1_000_000, "vw", QUADRATIC, {"`--admit bloom:2`": f"{PAIRS} --admit bloom:2"}
    ),
}


def compare(case: Case, model: Path) -> None:
    csv, text = logs.path(case.rows, "csv"), logs.path(case.rows, case.suffix)
    peer = harness.vw(f"-d {text} {case.peer} -f {model}.vw")
    found = {f"VW `{case.peer.replace(NAMESPACES, 'a...M')}`": peer}
    for name, options in case.ours.items():
        train = ("train", "--label", "click", "--json", "-o", model, *options.split())
        harness.clickwise(*train, logs.path(10_000, "csv"))  # compiles
        found[f"clickwise, {name}"] = harness.clickwise(*train, csv)
    lines = [
        [
            name,
            f"{t.seconds:.2f}",
            f"{peer.seconds / t.seconds:.1f}x",
            f"{t.result['log_loss']:.5f}",
            f"{t.peak_bytes / 1e6:,.0f}",
        ]
        for name, t in found.items()
    ]
    harness.table(f"{case.title}, {case.rows:,} rows", ["", "seconds", "speed", "log loss", "peak MB"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="for every case, in place of its own")
    parser.add_argument("--only", choices=CASES)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [given.only] if given.only else CASES:
            compare(CASES[name]._replace(rows=given.rows or CASES[name].rows), Path(folder) / "model")
