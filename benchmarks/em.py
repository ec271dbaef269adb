"""Time the four EM commands on large logs, and `priors` against a direct fit with scipy.

python benchmarks/em.py [--rows 10000000] [--only delay]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
import pyarrow.csv
from em_logs import coin_counts, delayed_log, item_counts, ranked_log
from scipy import optimize, special, stats

COUNTS = "--trials views --successes clicks"
COMMANDS = {
    "coins": (coin_counts, f"coins {COUNTS} --components 3"),
    "priors": (item_counts, f"priors {COUNTS}"),
    "priors, two components": (item_counts, f"priors {COUNTS} --components 2"),
    "position": (ranked_log, "position --item query,doc --label click"),
    "delay": (delayed_log, "delay --time clicked_at --converted-at converted_at -o {folder}/m.cw"),
}


def write(make, rows, path):
    pyarrow.csv.write_csv(pa.table(make(rows)[0]), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def time_commands(rows, names):
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            make, arguments = COMMANDS[name]
            for size in (20_000, rows):  # the small one compiles the kernels
                path = Path(folder) / f"{make.__name__}{size}.csv"
                if not path.exists():
                    # In a process of its own, since a child's peak memory starts from its parent's.
                    with ProcessPoolExecutor(1) as pool:
                        pool.submit(write, make, size, path).result()
                took = harness.clickwise("em", *arguments.format(folder=folder).split(), path, "--json")
            lines.append(
                [name, f"{took.seconds:.1f}", f"{took.peak_bytes / 1e6:,.0f}", took.result["verdict"]]
            )
    harness.table(f"Whole process, {rows:,} rows of CSV", ["Model", "Seconds", "Peak MB", "Verdict"], lines)


def against_scipy(items):
    from clickwise import em

    table = item_counts(items)[0]
    hits, views = table["clicks"], table["views"]

    def with_gradient(logs):
        a, b = shape = np.exp(logs)
        value = special.betaln(hits + a, views - hits + b).mean() - special.betaln(a, b)
        shared = special.digamma(a + b) - special.digamma(views + a + b).mean()
        own = np.array([special.digamma(hits + a).mean(), special.digamma(views - hits + b).mean()])
        return -value, -shape * (own - special.digamma(shape) + shared)

    def plain(logs):
        return -stats.betabinom.logpmf(hits, views, *np.exp(logs)).mean()

    def direct(loss, **more):
        return np.exp(optimize.minimize(loss, np.log([1.0, 30.0]), method="L-BFGS-B", **more).x)

    fits = {
        "clickwise": lambda: em.fit_priors(hits, views).prior(),
        "scipy L-BFGS, exact gradient": lambda: direct(with_gradient, jac=True),
        "scipy L-BFGS on stats.betabinom": lambda: direct(plain),
    }
    shapes = {name: fit() for name, fit in fits.items()}
    seconds = harness.per_call(fits, 1, repeats=1)
    lines = [
        [name, f"{took:.3f}", f"{took / seconds['clickwise']:.0f}", *(f"{x:.5g}" for x in shapes[name])]
        for name, took in seconds.items()
    ]
    harness.table(
        f"One beta prior, {items:,} items", ["Fit", "Seconds", "Times as long", "alpha", "beta"], lines
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", default="", help="a model's name, or scipy")
    options = parser.parse_args()
    if chosen := [name for name in COMMANDS if options.only in name]:
        time_commands(options.rows, chosen)
    if options.only in "scipy":
        against_scipy(options.rows // 10)
