"""Does `select` keep its budget on a large log? The time is the whole process's."""

import argparse
import collections
import tempfile
from pathlib import Path

import harness
import logs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--budget", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = ("--label", "click", "--budget", options.budget, "-o", Path(folder) / "model.cw")
        run = harness.clickwise("select", logs.path(options.rows, "csv"), *given, "--json")
    found = run.result
    rows = [
        ["budget and time", f"{options.budget:g} s, {run.seconds:.1f} s"],
        ["peak memory", f"{run.peak_bytes / 1e6:,.0f} MB"],
        ["rows, and those searched", f"{found['rows']:,}, {found['searched_rows']:,}"],
        ["trials", dict(collections.Counter(trial["family"] for trial in found["trials"]))],
        ["winner", f"{found['winner']['name']}: {found['winner']['log_loss']:.5f}"],
        ["best single trial", f"{found['trials'][0]['name']}: {found['trials'][0]['log_loss']:.5f}"],
    ]
    harness.table("select on a large log", ["", ""], rows)


if __name__ == "__main__":
    main()
