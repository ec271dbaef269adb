"""The two click models that a contextual bandit can stand on: its own, or a `Model`.

Each gives, for every candidate, the log-odds of a click and the variance of the candidate's part in them.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from clickwise.bandits.laplace import CANDIDATE, CONTEXT, CROSS, Laplace, R
from clickwise.bandits.pairs import Pairing, Side
from clickwise.data.records import flatten
from clickwise.errors import InputError
from clickwise.features.infer import from_first_value
from clickwise.features.numeric import named_as
from clickwise.features.rows import Rows
from clickwise.features.schema import Column, Schema
from clickwise.model.model import Model
from clickwise.model.one import batch_of
from clickwise.model.pieces import new_columns
from clickwise.model.stored import Contents, Dump

Row = Mapping[str, Any]


class OwnScorer:
    """Learns from nothing, taking in keys as they come."""

    def __init__(self, context: Schema, candidate: Schema, cross: bool, fade: float = 0.0) -> None:
        self.learner, self.cross = Laplace(fade), cross
        self._numbers: dict[tuple[int, int], int] = {}  # a field's columns on each side, or -1, to its number
        self._take(context, candidate)

    def _take(self, context: Schema, candidate: Schema) -> None:
        self.pairing = Pairing.crossing(context, candidate, self.cross)
        left, right = range(len(context.columns)), range(len(candidate.columns))
        fields = [*((i, -1) for i in left), *((-1, j) for j in right)]
        fields += [(i, j) for i in left for j in right if self.cross]
        if new := [field for field in fields if field not in self._numbers]:
            self._numbers |= {field: number for number, field in enumerate(new, len(self._numbers))}
            self.learner.add_fields([CONTEXT if j < 0 else CANDIDATE if i < 0 else CROSS for i, j in new])
        # A new column moves the later fields of a row along, but the learner knows each by its first number.
        self._renumbered = np.array([self._numbers[field] for field in fields], np.uint16)

    @property
    def evidence(self) -> float:
        """The precision that a weight would have if it were in every row."""
        return float(self.learner.state[R])

    def numbered(self, rows: Rows) -> Rows:
        return Rows(*rows[:3], self._renumbered.take(rows.fields))

    def moments(self, context: Row, candidates: Sequence[Row], uncertainty: bool = False) -> np.ndarray:
        return self.learner.moments(self.numbered(self.pairing.request(context, candidates)))

    def learn(self, context: Row, candidate: Row, reward: float) -> None:
        sides = self.pairing.context, self.pairing.candidate
        if not (sides[0].known.issuperset(context) and sides[1].known.issuperset(candidate)):
            schemas = _grown(sides[0], context), _grown(sides[1], candidate)
            if any(schema is not side.encoder.schema for schema, side in zip(schemas, sides, strict=True)):
                Pairing.crossing(*schemas, self.cross).request(
                    context, [candidate]
                )  # refuses a bad row first
                self._take(*schemas)
        self.learner.learn(self.numbered(self.pairing.request(context, [candidate])), np.array([reward]))

    def dump(self) -> Dump:
        schemas = [side.encoder.schema for side in (self.pairing.context, self.pairing.candidate)]
        meta = {
            "cross": self.cross,
            "fade": self.learner.fade,
            "fields": list(self._numbers),
            "sides": schemas,
        }
        return msgspec.json.decode(msgspec.json.encode(meta)), copy.deepcopy(self.learner.arrays())

    @classmethod
    def restore(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> "OwnScorer":
        self = cls(Schema(), Schema(), meta["cross"], meta["fade"])
        self.learner.restore(arrays)
        self._numbers = {(i, j): number for number, (i, j) in enumerate(meta["fields"])}
        self._take(*msgspec.convert(meta["sides"], tuple[Schema, Schema]))
        return self


def _grown(side: Side, row: Row) -> Schema:
    """The side's schema, with a column for each new key that has a value."""
    schema = side.encoder.schema
    if side.known.issuperset(flatten(row)):
        return schema
    batch, passed_over = batch_of([row], side.encoder), set[str]()
    columns = []
    for name in new_columns(batch, schema, passed_over):
        declared = schema.declared_kind(name)
        column = from_first_value(batch, name, declared)
        # Bins would each need clicks of their own with every candidate. A slope needs far fewer.
        amount = batch.column(name).type == pa.float64() and named_as(name) != "category"
        columns.append(
            Column(name, "real") if not declared and (amount or column.kind == "number") else column
        )
    side.known.update(passed_over)
    return schema.with_columns(columns) if columns else schema


def with_action(schema: Schema, action: str) -> Schema:
    """A candidate's id is a category, whatever it looks like."""
    return replace(schema, declared=((action, "category"), *schema.declared))


class ModelScorer:
    """A model whose columns are the keys of the context and of the candidates. It learns in place."""

    def __init__(self, model: Model) -> None:
        self.model, self._encoder = model, model.encoder
        self._pairings: dict[frozenset[str], Pairing] = {}

    evidence = 0.0

    def moments(self, context: Row, candidates: Sequence[Row], uncertainty: bool = False) -> np.ndarray:
        """With `uncertainty`, the square of the model's uncertainty score stands for the variance."""
        model = self.model
        with model.lock:
            if not model.schema.columns:
                return np.zeros((2, len(candidates)))
            pairing = self._pairing(frozenset().union(*candidates))
            rows = pairing.request(context, candidates)
            margins = model.learner.margins(rows)
            if uncertainty:
                return np.array([margins, model.learner.uncertainty(rows) ** 2])
            evidence, settings = model.learner.weights(rows.keys)[1], model.settings
        # FTRL's squared gradients estimate the curvature, and its first learning rate stands for a prior.
        prior = max((settings.l2 or 0) + (settings.beta or 0) / (settings.alpha or math.inf), 1.0)
        own = np.isin(np.arange(len(model.schema.columns) + 1), pairing.fields[1])
        varies = np.concatenate([own[:-1], own[pairing.crosses].any(axis=1)])[rows.fields]
        squares = np.square(rows.values, dtype=np.float64) if len(rows.values) else 1.0
        return np.array(
            [margins, np.bincount(rows.owners(), varies * squares / (prior + evidence), rows.size)]
        )

    def _pairing(self, keys: frozenset[str]) -> Pairing:
        if self._encoder is not self.model.encoder or len(self._pairings) > 64:
            self._encoder, self._pairings = self.model.encoder, {}
        if keys not in self._pairings:
            self._pairings[keys] = Pairing.splitting(self._encoder, keys)
        return self._pairings[keys]

    def learn(self, context: Row, candidate: Row, reward: float) -> None:
        if reward not in (0, 1):
            raise InputError(f"a model learns from rewards of 0 or 1; got {reward}")
        self.model.learn_one({**context, **candidate}, reward == 1)

    def dump(self) -> Dump:
        return self.model.__getstate__()

    @classmethod
    def restore(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> "ModelScorer":
        return cls(Model.of(Contents.restore(meta, arrays)))
