"""Generated logs whose log-odds hold low-rank interactions, with the true probability of each row."""

from typing import NamedTuple

import numpy as np


class Design(NamedTuple):
    fields: int
    values: int  # in each field
    rank: int
    strength: float  # the standard deviation of the pair term
    bias: float
    skew: float = 0.0  # the Zipf exponent of the values' frequencies
    active: int | None = None  # how many of the fields interact; all if None


def generate(design: Design, rows: int, seed: int = 0) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Columns f0, f1, ... and click, and each row's true log-odds."""
    rng = np.random.default_rng(seed)
    shares = np.arange(1, design.values + 1) ** -float(design.skew)
    columns, margin = {}, np.full(rows, float(design.bias))
    sums, squares = np.zeros((rows, design.rank)), np.zeros(rows)
    for field in range(design.fields):
        ids = columns[f"f{field}"] = rng.choice(design.values, rows, p=shares / shares.sum())
        margin += rng.normal(0, 0.6 / design.fields**0.5, design.values)[ids]
        if field < (design.active or design.fields):
            vectors = rng.normal(0, 1, (design.values, design.rank))[ids]
            sums += vectors
            squares += (vectors**2).sum(axis=1)
    pairs = (sums**2).sum(axis=1) - squares
    margin += design.strength * (pairs - pairs.mean()) / pairs.std()
    columns["click"] = (rng.random(rows) < 1 / (1 + np.exp(-margin))).astype(np.int8)
    return columns, margin
