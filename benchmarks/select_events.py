"""What `select` finds on generated events, and under each treatment of imbalance. Grids, so nothing here is timed."""

import logging
import os
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from select_accuracy import read

import clickwise as cw

SPACE = {
    "logistic": {"solver": "trust-region", "l2": [1, 5]},
    "boosted": {"rate": 0.15, "leaves": 15},
    "fm": {"factor_alpha": [0.1, 0.2], "passes": [1, 3]},
}
ROWS = 100_000  # of each event; with a fifth of these, FM has too few to find the pairs, and trees win them
EVENTS = {"ids": "logistic", "thresholds": "boosted", "pairs": "fm"}


def generated(size, seed, truth, level=-1.0):
    """Rows whose events follow many small effects, thresholds on sums of numbers, or the match of two ids."""
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    codes, (x, z) = (
        random.integers(0, [[300]] * 4 + [[100]] * 2, (6, size)),
        random.normal(size=(2, size)).round(3),
    )
    effects, vectors = world.normal(0, 0.6, (4, 300)), world.normal(size=(2, 100, 2))
    margin = {
        "ids": np.take_along_axis(effects, codes[:4], 1).sum(0),
        "thresholds": 3.0 * (np.abs(x + z) < 0.5 + (x > z)) - 1,
        "pairs": (vectors[0, codes[4]] * vectors[1, codes[5]]).sum(1),
    }[truth]
    frame = pd.DataFrame(
        {f"c{at}": pd.Categorical(own).rename_categories("v{}".format) for at, own in enumerate(codes)}
    )
    return frame.assign(x=x, z=z, y=(random.random(size) < 1 / (1 + np.exp(-level - margin))).astype(int))


def events():
    def mixed(seed):
        parts = [generated(ROWS, seed + at, truth).assign(event=truth) for at, truth in enumerate(EVENTS)]
        return pd.concat(parts).sample(frac=1, random_state=seed)

    earlier, later = mixed(0), mixed(10)
    apart = cw.select(earlier, "y", by="event", space=SPACE, grid=True, blend=False)
    pooled, rows = cw.select(earlier, "y", space=SPACE, grid=True), []
    for name, part in [*later.groupby("event"), ("all", later)]:
        found = apart.selection["events"].get(name, {}).get("winner", {}).get("family", "")
        rows.append(
            [
                name,
                EVENTS.get(name, ""),
                found,
                *(f"{m.evaluate(part).log_loss:.5f}" for m in (apart, pooled)),
            ]
        )
    harness.table("A model for each event", ["event", "favours", "found", "log loss, --by", "pooled"], rows)


def imbalance():
    talking = read("TalkingData", Path(os.environ["CLICKWISE_DATA"]))[0]
    logs = {"1:35": generated(100_000, 0, "ids", -4.25), "1:440 (TalkingData)": talking}
    logs["1:5,000"], rows = generated(1_500_000, 0, "ids", -9.2), []
    for name, frame in logs.items():
        cut, space = int(len(frame) * 0.8), {"logistic": {"solver": "trust-region", "l2": [1, 5, 25]}}
        for treatment in ("none", "biased", "stratified", "reweight"):
            found = cw.select(frame[:cut], "y", space=space, grid=True, imbalance=treatment).evaluate(
                frame[cut:]
            )
            ratio = found.predicted_rate / found.observed_rate
            rows.append(
                [
                    name,
                    int(found.positives),
                    treatment,
                    f"{found.auc:.4f}",
                    f"{found.log_loss:.6f}",
                    f"{ratio:.3f}",
                ]
            )
    headings = ["ratio", "test events", "treatment", "AUC", "log loss", "predicted/observed"]
    harness.table("Treatments of imbalance, for logistic regression", headings, rows)


if __name__ == "__main__":
    logging.getLogger("clickwise").setLevel(logging.ERROR)
    events()
    imbalance()
