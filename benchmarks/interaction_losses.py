"""FM and FFM with default settings against the linear model: trained on the first 80% of a log, scored on the rest.

The real samples are read from the folder in CLICKWISE_DATA.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from planted_pairs import Design, generate

import clickwise as cw

DESIGNS = [
    (Design(2, 100, 4, 1.5, -1), 100_000),
    (Design(4, 50, 2, 1, -1.5), 100_000),
    (Design(6, 30, 4, 1, -1), 200_000),
    (Design(10, 100, 4, 1, -2, skew=1), 500_000),
    (Design(5, 40, 3, 1, -4.5), 500_000),
    (Design(20, 20, 2, 0.6, -1.5, active=4), 300_000),
    (Design(3, 1000, 3, 1.5, -1, skew=0.8), 500_000),
    (Design(8, 50, 4, 0.5, -1), 500_000),
    (Design(5, 30, 8, 1, -1), 300_000),
]


def samples(folder: Path) -> Iterator[tuple[str, pd.DataFrame, str]]:
    yield "Criteo", pd.read_csv(folder / "criteo.tsv.gz", sep="\t", header=None).add_prefix("c"), "c0"
    yield "Avazu", pd.read_csv(folder / "avazu.csv").drop(columns="id"), "click"
    adult = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True).add_prefix("c")
    yield "Adult", adult.assign(c14=adult.c14 == ">50K"), "c14"
    talking = pd.read_csv(folder / "talkingdata.csv").drop(columns=["click_time", "attributed_time"])
    yield "TalkingData", talking, "is_attributed"


def losses(frame: pd.DataFrame, label: str, **options: str) -> tuple[list[float], str]:
    """Of the linear model, FM and FFM; and the rates that were chosen for the vectors."""
    cut = len(frame) * 4 // 5
    models = [cw.train(frame[:cut], label, learner=name, **options) for name in ("ftrl", "fm", "ffm")]
    rates = ", ".join(str(model.settings.factor_alpha) for model in models[1:])
    return [model.evaluate(frame[cut:]).log_loss for model in models], rates


def real() -> Iterator[list[str]]:
    for name, frame, label in samples(Path(os.environ["CLICKWISE_DATA"])):
        (linear, *others), rates = losses(frame, label)
        yield [name, f"{linear:.5f}", *(f"{loss:.5f} ({loss / linear - 1:+.2%})" for loss in others), rates]


def planted() -> Iterator[list[object]]:
    for design, rows in DESIGNS:
        columns, margins = generate(design, rows, seed=1)
        truth = (np.logaddexp(0, margins) - columns["click"] * margins)[rows * 4 // 5 :].mean()
        (linear, *others), rates = losses(pd.DataFrame(columns), "click", categorical="f*")
        closed = (f"{(linear - loss) / (linear - truth):.0%}" for loss in others)
        shape = (design.fields, design.values, design.rank, design.strength, f"{columns['click'].mean():.1%}")
        yield [f"{rows:,}", *shape, f"{linear:.4f}", f"{truth:.4f}", *closed, rates]


if __name__ == "__main__":
    harness.table("Log loss on real samples", ["", "linear", "FM", "FFM", "rates"], real())
    headings = [
        "rows",
        "fields",
        "values",
        "rank",
        "strength",
        "clicks",
        "linear",
        "truth",
        "FM",
        "FFM",
        "rates",
    ]
    harness.table("Share of the gap to the truth that is closed", headings, planted())
