"""Does the uncertainty score foretell error? The test of McMahan et al. (2013, section 6).

True probabilities are never known. So a model fitted to real rows stands in for the truth, labels are
redrawn from it, and a second model learns those. Its error in log odds is then known for every row.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clickwise.data.batch import Batch
from clickwise.features.encoder import Encoder
from clickwise.features.rows import NO_FLOATS
from clickwise.features.schema import Schema
from clickwise.learners.contract import probabilities
from clickwise.learners.rules import RULES
from clickwise.learners.settings import Settings
from clickwise.learners.variants import Variants

GROUPS, FEWEST_ROWS = 10, 500
MOST_SLICES = 8  # of the encoder's, which bounds the work where there are many crosses


class Doubt(NamedTuple):
    """Rows in ten groups by uncertainty: each group's median score, and the quartiles of its error."""

    rows: int
    uncertainty: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray


def error_by_uncertainty(sample: Batch, schema: Schema, settings: Settings) -> Doubt | None:
    """None if the sample is too small, or the learner is not linear."""
    if len(sample) < FEWEST_ROWS or settings.learner not in RULES:
        return None
    encoder, settings = Encoder(schema), replace(settings, half_life=None, admit=None)
    slices = itertools.islice(encoder.slices(encoder.uncrossed(sample, outcomes=True)), MOST_SLICES)
    truth, random = Variants([settings]), np.random.default_rng(settings.seed)
    found = [(rows, truth.table.slots(rows)) for rows in slices]
    truth.sweep(found, lambda *_: None)
    true = [truth.coordinates[0].sweep(rows, slots, learn=False) for rows, slots in found]
    redrawn = [
        (
            rows._replace(
                labels=(random.random(rows.size) < probabilities(m)).astype(np.float32), weights=NO_FLOATS
            ),
            slots,
        )
        for (rows, slots), m in zip(found, true, strict=True)
    ]
    ((margins, scores),) = Variants([settings], table=truth.table).sweep(redrawn, lambda _, *both: both, True)
    if len(scores) < FEWEST_ROWS:
        return None
    errors, groups = np.abs(margins - np.concatenate(true)), np.array_split(np.argsort(scores), GROUPS)
    quartiles = np.array([np.quantile(errors[group], [0.25, 0.5, 0.75]) for group in groups])
    return Doubt(len(scores), np.array([np.median(scores[group]) for group in groups]), *quartiles.T)
