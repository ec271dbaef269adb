"""Scores with a known truth, and their breakdown."""

import numpy as np
import pandas as pd

from clickwise.evaluation.breakdown import Breakdown
from clickwise.evaluation.metrics import Metrics


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


def zipf(random, values, rows):
    chances = np.arange(1, values + 1) ** -1.1
    return random.choice(values, rows, p=chances / chances.sum())


def break_down(scores, labels, columns, weights=None, times=None, batch=7000, counts=False):
    """`scores` maps variants to probabilities, and `columns` slicings to each row's value."""
    p, values = np.array(list(scores.values())), [np.asarray(column) for column in columns.values()]
    keys = np.array([pd.util.hash_array(column) for column in values]).reshape(len(values), len(labels))
    breakdown = Breakdown(list(scores), list(columns), timed=times is not None, counts=counts)
    for start in range(0, len(labels), batch):
        part = slice(start, start + batch)
        w, t = (None if array is None else array[part] for array in (weights, times))

        def name(slicing, rows, start=start):
            return [str(value) for value in values[slicing][start + rows]]

        breakdown.add(p[:, part], labels[part], w, keys[:, part], name, t)
    metrics = [Metrics() for _ in p]
    for total, row in zip(metrics, p, strict=True):
        total.add(row, labels, weights)
    return breakdown.findings(metrics)


def hidden_loss(small="NZ", rows=200_000):
    """The variant "new" is better everywhere but in one country with 0.5% of the rows."""
    random = np.random.default_rng(0)
    margin = random.normal(-2, 1, rows)
    labels = random.random(rows) < sigmoid(margin)
    names = np.array(["US", "IN", "BR", "DE", "JP", "FR", "MX", small], object)
    country = random.choice(names, rows, p=[0.4, 0.2, 0.15, 0.1, 0.07, 0.045, 0.03, 0.005])
    noise = random.normal(0, 1, (3, rows))
    scores = {
        "control": sigmoid(margin + 0.5 * noise[0]),
        "new": sigmoid(margin + np.where(country == small, 1.5, 0.2) * noise[1]),
        "twin": sigmoid(margin + 0.5 * noise[2]),
    }
    columns = {"site": zipf(random, 3000, rows), "country": country}
    return break_down(scores, labels, columns, times=1.7e9 + np.arange(rows))


def shop_log(rows=40_000, seed=0):
    """A log in which "banner" matters only in NZ, a country with 2% of the rows, and "noise" nowhere."""
    random = np.random.default_rng(seed)
    country = random.choice(["US", "IN", "DE", "NZ"], rows, p=[0.5, 0.3, 0.18, 0.02])
    site, device, banner = zipf(random, 40, rows), random.integers(0, 3, rows), random.integers(0, 2, rows)
    price = random.lognormal(3, 1, rows).round(2)
    margin = -1.5 + np.sin(site) + 0.7 * np.cos(site * (device + 1)) - 0.3 * (np.log(price) - 3)
    margin += np.where(country == "NZ", 3 * banner - 1.5, 0)
    return pd.DataFrame(
        {
            "click": (random.random(rows) < sigmoid(margin)).astype(int),
            "when": pd.Timestamp("2024-03-04") + pd.to_timedelta(np.arange(rows) * 3, "s"),
            "country": country,
            "site": [f"s{each}" for each in site],
            "device": np.array(["phone", "laptop", "tablet"])[device],
            "banner": np.where(country == "NZ", np.array(["small", "large"])[banner], "none"),
            "price": price,
            "noise": random.choice(list("abcd"), rows),
        }
    )
