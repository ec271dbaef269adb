"""Find a column that gives the label away, as one written after the event does."""

import numpy as np

from clickwise.data.batch import Batch
from clickwise.features.encoder import Encoder
from clickwise.features.keys import BIN, missing_key
from clickwise.features.numeric import tally

# Mistakes allowed, as a share of the rarer class, and the size of that class below which chance could do it.
BY_PRESENCE, FEWEST_BY_PRESENCE = 0.05, 8
BY_VALUE, FEWEST_BY_VALUE = 0.002, 50
_GLANCE = 2000


def find_leaks(encoder: Encoder, window: Batch, positive: np.ndarray) -> dict[str, str]:
    """Each leaking column, with the way that it leaks."""
    rarer = positive if 2 * np.count_nonzero(positive) <= len(positive) else ~positive
    rare = int(rarer.sum())
    if len(encoder.schema.columns) < 2 or rare < FEWEST_BY_PRESENCE or len(window) < 50:
        return {}
    # Rows of both classes from all over the window: enough to tell, and quick to sort.
    picked = [rows[:: -(-len(rows) // _GLANCE)] for rows in map(np.flatnonzero, (rarer, ~rarer))]
    keys, rarer = encoder.scalar_keys(window.take(np.concatenate(picked))).T, rarer[np.concatenate(picked)]
    rare = len(picked[0])
    leaks = {}
    with np.errstate(over="ignore"):
        missing = missing_key(encoder.recipes.salts)
    for (_, column, part), own, absent in zip(encoder.scalars, keys, missing, strict=True):
        _, rows, hits = tally(own, rarer)
        mistakes = np.count_nonzero((own == absent) == rarer)
        # A value seen once tells nothing about another row, so it counts as a guess of the commoner class.
        confusions = np.where(rows > 1, np.minimum(hits, rows - hits), hits).sum()
        if min(mistakes, len(own) - mistakes) <= BY_PRESENCE * rare:
            leaks[column.name] = "whether it is filled in"
        elif rare >= FEWEST_BY_VALUE and confusions <= (part != BIN) * BY_VALUE * rare:
            leaks.setdefault(column.name, "its value")
    return leaks
