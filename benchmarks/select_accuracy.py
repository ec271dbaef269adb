"""`select` on real data, trained on the first 80% of each file and scored on the rest, beside FLAML's AutoML.

Each run takes its whole budget. With --flaml, FLAML gets the budget and `select` gets half of it.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import harness
import pandas as pd
from sklearn.metrics import log_loss

import clickwise as cw

NAMES = ("Criteo", "Avazu", "TalkingData", "Adult")


def read(name, folder):
    """The rows, with the label in `y`, and the columns that hold ids."""
    if name == "Criteo":
        frame = pd.read_csv(folder / "criteo.tsv.gz", sep="\t", header=None).add_prefix("c")
        frame = frame.rename(columns={"c0": "y"})
    elif name == "Adult":
        frame = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True).add_prefix("c")
        frame = frame.assign(y=(frame.c14 == ">50K").astype(int)).drop(columns="c14")
    elif name == "Avazu":
        frame = (
            pd.read_csv(folder / "avazu.csv", dtype={"id": str})
            .drop(columns="id")
            .rename(columns={"click": "y"})
        )
    else:
        frame = pd.read_csv(folder / "talkingdata.csv").drop(columns=["click_time", "attributed_time"])
        frame = frame.rename(columns={"is_attributed": "y"})
    ids = frame.columns.drop("y") if name in NAMES[1:3] else frame.select_dtypes(exclude="number").columns
    return frame, list(ids)


def ours(frame, cut, budget):
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder) / "train.csv", Path(folder) / "model.cw"
        frame[:cut].to_csv(data, index=False)
        run = harness.clickwise("select", data, "--label", "y", "--budget", budget, "-o", model, "--json")
        loss = cw.load(model).evaluate(frame[cut:]).log_loss
    return [
        f"select, {budget:g} s",
        f"{loss:.5f}",
        f"{run.seconds:.1f}",
        len(run.result["trials"]),
        run.result["winner"]["name"],
    ]


def flaml(frame, ids, cut, budget):
    """Its time leaves out start-up and reading, which ours includes."""
    from flaml import AutoML

    features, automl = frame.drop(columns="y").astype(dict.fromkeys(ids, "category")), AutoML()
    start = time.perf_counter()
    automl.fit(
        features[:cut], frame.y[:cut], task="classification", metric="log_loss", time_budget=budget, verbose=0
    )
    seconds, loss = (
        time.perf_counter() - start,
        log_loss(frame.y[cut:], automl.predict_proba(features[cut:])[:, 1]),
    )
    return [f"FLAML, {budget:g} s", f"{loss:.5f}", f"{seconds:.1f}", "", automl.best_estimator]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--flaml", action="store_true")
    options = parser.parse_args()
    logging.getLogger("clickwise").setLevel(logging.ERROR)
    for name in options.data:
        frame, ids = read(name, Path(os.environ["CLICKWISE_DATA"]))
        cut = int(len(frame) * 0.8)
        rows = [ours(frame, cut, options.budget / (1 + options.flaml))]
        if options.flaml:
            rows.append(flaml(frame, ids, cut, options.budget))
        harness.table(name, ["search", "log loss", "seconds", "trials", "winner"], rows)


if __name__ == "__main__":
    main()
