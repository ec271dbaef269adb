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
        start = time.perf_counter()
        child = subprocess.Popen(
            [str(part) for part in command], stdout=output, env={**os.environ, **(env or {})}
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        output.seek(0)
        return Timing(seconds, usage.ru_maxrss * 1024, output.read())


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
