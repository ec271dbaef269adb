"""The names of a model's most influential features, so that it can be inspected without its data.

An influential feature is a frequent one, so a glance at some rows now and then finds it.
"""

from typing import NamedTuple

import numpy as np

from clickwise.features.naming import Namer
from clickwise.learners.contract import Learner, influence
from clickwise.model.pieces import Piece

KEPT = 1000
NEW_AT_ONCE = 400
GLANCE = 40_000  # features


class Feature(NamedTuple):
    name: str
    weight: float
    influence: float  # about twice the log loss that it saves over the rows learned


class Names:
    def __init__(self, by_key: dict[int, str] | None = None) -> None:
        self.by_key = by_key or {}

    def glance(self, piece: Piece, learner: Learner) -> None:
        """Name those of a piece's last features that rank among the most influential."""
        own = max(len(piece.rows.keys) // max(piece.rows.size, 1), 1)
        start = max(piece.rows.size - max(GLANCE // (own + len(piece.encoder.crosses)), 20), 0)
        *_, rows = piece.encoder.slices(piece.rows.slice(start, piece.rows.size))
        keys, places = np.unique(rows.keys, return_index=True)
        known = np.fromiter(self.by_key, np.uint64, len(self.by_key))
        fresh = ~np.isin(keys, known, assume_unique=True)
        keys, places = np.concatenate([known, keys[fresh]]), places[fresh]
        scores = influence(*learner.weights(keys))
        best = np.argsort(-scores, kind="stable")[:KEPT]
        best = best[scores[best] > 0]
        self.by_key = {key: self.by_key[key] for key in keys[best[best < len(known)]].tolist()}
        places = places[best[best >= len(known)][:NEW_AT_ONCE] - len(known)]
        if len(places):
            namer = Namer(piece.encoder, piece.batch.slice(piece.rows.size - rows.size, piece.rows.size))
            owners = np.searchsorted(rows.offsets, places, "right") - 1
            found = zip(
                owners.tolist(), rows.fields[places].tolist(), rows.keys[places].tolist(), strict=True
            )
            self.by_key.update({key: namer.name(row, field, key) for row, field, key in found})

    def ranked(self, learner: Learner) -> list[Feature]:
        """The named features, most influential first."""
        weights, evidence = learner.weights(np.fromiter(self.by_key, np.uint64, len(self.by_key)))
        found = zip(
            self.by_key.values(), weights.tolist(), influence(weights, evidence).tolist(), strict=True
        )
        return sorted((Feature(*feature) for feature in found if feature[1]), key=lambda f: -f.influence)
