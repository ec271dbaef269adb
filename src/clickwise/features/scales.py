"""Real values in their own units, such as `price:3500`, brought near 1.

One learning rate serves all features, so without this the largest values decide it and the rest learn nothing.
"""

from collections.abc import Sequence

import numpy as np

from clickwise.features.keys import HUGE, U
from clickwise.jit import lean_kernel

LARGE = 4.0  # the root mean square above which a feature is divided
MOST = 20_000  # features that are divided; the commonest come first

Table = tuple[np.ndarray, np.ndarray]  # keys, open-addressed with 0 for free, and their factors


def divisors(keys: np.ndarray, values: np.ndarray) -> tuple[tuple[int, float], ...]:
    """Each large feature's key and divisor: a power of two, so that dividing is exact."""
    sizes = np.abs(values, dtype=np.float64)
    large = np.unique(keys[(sizes > LARGE) & (sizes < HUGE)])
    if not len(large):
        return ()
    places = np.searchsorted(large, keys).clip(max=len(large) - 1)
    counted = (large[places] == keys) & (sizes > 0) & (sizes < HUGE)
    counts = np.bincount(places[counted])
    typical = np.sqrt(np.bincount(places[counted], sizes[counted] ** 2) / counts)
    order = np.argsort(-counts, kind="stable")
    order = order[typical[order] > LARGE][:MOST]
    return tuple(zip(large[order].tolist(), (2 ** np.round(np.log2(typical[order]))).tolist(), strict=True))


def table_of(given: Sequence[tuple[int, float]]) -> Table:
    size = 1 << (16 * len(given)).bit_length()
    keys, factors = np.zeros(size, np.uint64), np.ones(size, np.float32)
    for key, divisor in given:
        at = key % size
        while keys[at]:
            at = (at + 1) % size
        keys[at], factors[at] = key, 1 / divisor
    return keys, factors


@lean_kernel
def divide(table: Table, keys: np.ndarray, values: np.ndarray) -> None:
    known, factors = table
    last = U(len(known) - 1)
    for i in range(len(values)):
        at = keys[i] & last
        while known[at] != 0 and known[at] != keys[i]:
            at = (at + U(1)) & last
        values[i] *= factors[at]
