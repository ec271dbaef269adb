"""Timing that every benchmark shares. Peer and product take turns, and the best run of each counts."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

VW_LOGISTIC = "--loss_function logistic --link logistic --quiet"
_RUN_VW = """
import json, sys, vowpalwabbit
vw = vowpalwabbit.Workspace(sys.argv[1])
print(json.dumps({"log_loss": vw.get_sum_loss() / max(vw.get_weighted_examples(), 1)}))
vw.finish()
"""
# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=int(sys.argv[1]), check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str

    @property
    def result(self) -> dict[str, Any]:
        """The JSON object that the process printed."""
        return json.loads(self.output)


def process(*command: object, env: Mapping[str, str] | None = None) -> Timing:
    """Time a whole process, start-up included."""
    with tempfile.TemporaryFile("w+") as output:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _WATCH, str(output.fileno()), *map(str, command)],
            env={**os.environ, **(env or {})},
            pass_fds=[output.fileno()],
            stdout=subprocess.PIPE,
            check=True,
        )
        seconds, kilobytes = done.stdout.split()
        output.seek(0)
        return Timing(float(seconds), int(kilobytes) * 1024, output.read())


def clickwise(*arguments: object, env: Mapping[str, str] | None = None) -> Timing:
    return process(sys.executable, "-m", "clickwise", *arguments, env=env)


def vw(arguments: str) -> Timing:
    """VW's native driver, which its Python package runs when given `-d FILE`. The result has its `log_loss`."""
    return process(sys.executable, "-c", _RUN_VW, f"{arguments} {VW_LOGISTIC}")


def vw_ftrl(settings: Mapping[str, Any], bits: int = 24) -> str:
    """VW's options for FTRL with these settings."""
    return (
        "--ftrl --ftrl_alpha {alpha} --ftrl_beta {beta} --l1 {l1} --l2 {l2}".format(**settings)
        + f" -b {bits}"
    )


def best(runs: Mapping[str, Callable[[], Timing]], repeats: int) -> dict[str, Timing]:
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {name: min(timings[name] for timings in rounds) for name in runs}


def per_call(loops: Mapping[str, Callable[[], object]], calls: int, repeats: int = 5) -> dict[str, float]:
    """Seconds a call, for loops that each make `calls` of them."""

    def timed(loop: Callable[[], object]) -> Timing:
        start = time.perf_counter()
        loop()
        return Timing(time.perf_counter() - start, 0, "")

    found = best({name: lambda loop=loop: timed(loop) for name, loop in loops.items()}, repeats)
    return {name: timing.seconds / calls for name, timing in found.items()}


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    print(
        f"### {title}\n",
        *("| " + " | ".join(map(str, line)) + " |" for line in lines),
        "",
        sep="\n",
        flush=True,
    )
