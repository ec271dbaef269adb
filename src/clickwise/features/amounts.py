"""A feature's cells as numbers."""

import numpy as np

from clickwise.data.batch import Batch
from clickwise.errors import InputError

# Among numbers these can only mean that there is none. Among categories each is a value like any other.
PLACEHOLDERS = frozenset({"?", "-", "--", "unknown", "missing", "undefined", "n.a.", "(not set)"})


def amounts(batch: Batch, name: str) -> np.ndarray:
    try:
        return batch.numbers(name, PLACEHOLDERS)
    except InputError as error:
        if "is not a number" not in str(error):
            raise
        raise InputError(f"{error}; if the column holds ids, train with --categorical {name}") from None
