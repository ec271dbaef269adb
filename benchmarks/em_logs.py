"""Logs with a known truth, for the EM benchmarks. Each function returns columns, and the truth."""

import numpy as np
from scipy.special import expit

DAY = 86_400
CUTOFF = 1_704_931_200  # 2024-01-11
# An id's values, and the spread of their effects on the log odds and on the log of the delay.
EFFECTS = [
    ("device", 4, 0.4, 0.3),
    ("country", 20, 0.3, 0.0),
    ("campaign", 60, 0.4, 0.35),
    ("site", 200, 0.2, 0.1),
    ("browser", 10, 0.0, 0.2),
]


def _views(rng, rows):
    """A median of 150, and a tail that reaches the hundreds of thousands."""
    return rng.lognormal(5.0, 1.5, rows).astype(np.int64)


def _skewed(rng, values, rows):
    return (values * rng.random(rows) ** 2).astype(np.int64)


def coin_counts(rows):
    rng = np.random.default_rng(0)
    rates, views = rng.choice([0.01, 0.03, 0.1], rows, p=[0.6, 0.3, 0.1]), _views(rng, rows)
    return {"views": views, "clicks": rng.binomial(views, rates)}, rates


def item_counts(rows):
    rng = np.random.default_rng(0)
    rates = np.where(rng.random(rows) < 0.7, rng.beta(2, 98, rows), rng.beta(10, 90, rows))
    views = _views(rng, rows)
    return {"views": views, "clicks": rng.binomial(views, rates)}, rates


def ranked_log(rows):
    """Pages of ten results from twenty documents a query, ranked by a noisy guess at their appeal."""
    rng = np.random.default_rng(0)
    queries, curve = max(rows // 200, 1), np.arange(1, 11) ** -0.7
    appeal, query = rng.beta(1.5, 6, (queries, 20)), _skewed(rng, queries, rows // 10)
    shown = np.argsort(rng.normal(0, 0.1, (len(query), 20)) - appeal[query])[:, :10]
    columns = {
        "query": query.repeat(10),
        "doc": (query[:, None] * 20 + shown).ravel(),
        "position": np.tile(np.arange(1, 11), len(query)),
        "click": (rng.random(shown.shape) < appeal[query[:, None], shown] * curve).ravel().astype(np.int8),
    }
    return columns, curve


def delayed_log(rows, seed=0, ids=6):
    """Ten days of clicks, with a price and `ids` ids; about 40% of conversions are pending.

    The truth is each click's rate and mean delay.
    """
    rng, columns = np.random.default_rng(seed), {}
    logit, log_delay = np.full(rows, -2.3), np.zeros(rows)
    for name, values, on_rate, on_delay in [*EFFECTS, ("user", rows // 10, 0.0, 0.0)][:ids]:
        codes = columns[f"{name}_id"] = _skewed(rng, values, rows)
        logit += rng.normal(0, on_rate, values)[codes]
        log_delay += rng.normal(0, on_delay, values)[codes]
    size = rng.normal(size=rows)
    columns["price"] = np.exp(3 + 0.8 * size).round(2)
    rates = expit(logit - 0.3 * size)
    means = 4.9 * DAY * np.exp(log_delay - log_delay.mean() + 0.25 * size)
    clicked = np.sort(rng.integers(CUTOFF - 10 * DAY, CUTOFF, rows))
    converted = (clicked + rng.exponential(means).astype(np.int64)).astype("datetime64[s]")
    converted[(rng.random(rows) >= rates) | (converted > np.datetime64(CUTOFF, "s"))] = np.datetime64("NaT")
    return columns | {"clicked_at": clicked.astype("datetime64[s]"), "converted_at": converted}, (
        rates,
        means,
    )
