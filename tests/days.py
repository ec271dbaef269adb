"""A small click log with a known truth, by the hour."""

import numpy as np
import pandas as pd

FIXED = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1}
RATES = np.array([0.03, 0.1, 0.2, 0.35, 0.6])


def log(rows=6000, days=3, first=0, seed=0):
    rng = np.random.default_rng([seed, first])
    site, ad = rng.integers(0, 5, rows), rng.integers(0, 30, rows)
    hours = np.sort(rng.integers(24 * first, 24 * (first + days), rows))
    truth = 1 / (1 + (1 / RATES[site] - 1) * np.exp(np.sin(ad) / 2))
    frame = pd.DataFrame(
        {
            "when": (pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")).astype(str),
            "site": [f"s{value}" for value in site],
            "ad": [f"a{value}" for value in ad],
            "click": (rng.random(rows) < truth).astype(int),
        }
    )
    return frame


def loss(model, frame, label="click"):
    p, y = model.predict(frame), frame[label].to_numpy()
    return -np.mean(np.where(y == 1, np.log(p), np.log1p(-p)))
