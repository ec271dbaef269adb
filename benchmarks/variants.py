"""Sixteen variants in one pass, beside sixteen VW runs from its cache, two at a time."""

import argparse
import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import harness
import logs

SETTINGS = [
    {"alpha": alpha, "beta": 1.0, "l1": l1, "l2": l2}
    for alpha, l1, l2 in itertools.product((0.03, 0.06, 0.1, 0.2), (0.0, 1.0), (0.0, 5.0))
]
TOGETHER = """
import json, sys
import clickwise as cw
first, *others = json.loads(sys.argv[2])
variants = {str(number): settings for number, settings in enumerate(others)}
compared = cw.compare(sys.argv[1], "click", variants=variants, slice="C9", **first)
print(json.dumps([summary.log_loss for summary in compared.summaries.values()]))
"""


def together(rows: int) -> harness.Timing:
    return harness.process(sys.executable, "-c", TOGETHER, logs.path(rows, "csv"), json.dumps(SETTINGS))


def main(rows: int) -> None:
    together(10_000)  # compiles
    ours = together(rows)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as two:
        cached = f"-d {logs.path(rows, 'vw')} --cache_file {scratch}/cache"
        harness.vw(f"{cached} -b 24 --noop")  # writes the cache, which is not timed
        start = time.perf_counter()
        theirs = list(two.map(lambda settings: harness.vw(f"{cached} {harness.vw_ftrl(settings)}"), SETTINGS))
        seconds = time.perf_counter() - start
        flags = [f"--{name}={value}" for name, value in SETTINGS[-1].items()]
        alone = harness.clickwise(
            "train", logs.path(rows, "csv"), "--label=click", *flags, "-o", f"{scratch}/m", "--json"
        )
    harness.table(
        f"{len(SETTINGS)} variants on {rows:,} rows",
        ["", "seconds", "best log loss"],
        [
            [
                "VW from its cache, two at a time",
                f"{seconds:.1f}",
                f"{min(t.result['log_loss'] for t in theirs):.5f}",
            ],
            [
                "clickwise from CSV, one pass",
                f"{ours.seconds:.1f} ({seconds / ours.seconds:.1f}x)",
                f"{min(ours.result):.5f}",
            ],
        ],
    )
    difference = ours.result[-1] - alone.result["log_loss"]
    print(f"The last variant's log loss, less that of the same model alone: {difference:g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    main(parser.parse_args().rows)
