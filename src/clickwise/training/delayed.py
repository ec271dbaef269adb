"""`em delay`: from a log of clicks and their conversion times to an ordinary model of the eventual rate."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clickwise.data.batch import Batch
from clickwise.data.options import ReadOptions
from clickwise.data.source import Progress, Source, open_source
from clickwise.data.times import parse_moment
from clickwise.em.delay_model import fit_delay
from clickwise.em.delay_result import DelayResult, Timeline, describe
from clickwise.errors import InputError, notice, refuse_unknown
from clickwise.features import conversions
from clickwise.features.encoder import Encoder
from clickwise.features.layout import Layout
from clickwise.features.schema import Schema
from clickwise.learners.linear import Linear
from clickwise.learners.memory import widened
from clickwise.learners.objective import Block, Design
from clickwise.learners.settings import Settings
from clickwise.learners.table import Table
from clickwise.model.model import Model
from clickwise.model.pieces import Piece, scored
from clickwise.model.stored import Contents
from clickwise.training import maturity
from clickwise.training.prepare import choose_settings, infer_schema

_GRAINS = (86_400.0, 3600.0, 60.0, 1.0)
_GLANCES = 3  # batches kept to name features from


class _Log(NamedTuple):
    """The clicks up to the cut-off, encoded."""

    table: Table
    design: Design
    fields: np.ndarray  # of each slot from 1
    clicked: np.ndarray
    converted: np.ndarray
    cutoffs: np.ndarray | float
    weights: np.ndarray | None
    pieces: list[Piece]


def delay(
    data: Any,
    *,
    time: str,
    converted_at: str,
    cutoff: Any = None,
    window: str | float | None = None,
    shape: str = "auto",
    l2: float | None = None,
    max_iterations: int = 200,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> DelayResult:
    """Fit the delayed-feedback model. The result's `model` predicts the chance of converting in the end.

    `cutoff` is when the log was taken: a time, or a column; by default the log's latest time. With a
    `window`, later conversions do not count. Other keywords are `train`'s about columns and reading.
    """
    reading, layout = ReadOptions.take(options), Layout.take(options)
    refuse_unknown(options, ReadOptions, Layout)
    if layout.trials or layout.base or layout.group:
        raise InputError("em delay takes a row for each click, with no --trials, --base or --group")
    limit = None if window is None else maturity.duration(window)
    layout = replace(layout, time=time, converted_at=converted_at)
    source = open_source(data, reading, expect=layout.named())
    if isinstance(cutoff, str) and source.has(cutoff):
        cutoff = source.find(cutoff)
        layout = replace(layout, ignore=[*layout.ignore, cutoff])
    elif cutoff is not None:
        cutoff = parse_moment(cutoff)
    schema, head = infer_schema(source, layout)
    settings, tuning = choose_settings(head, schema, Settings(seed=seed))  # for the learning that follows
    del head
    log = _read(source, schema, cutoff, progress)
    timeline = _timeline(log, limit)
    newest = float(log.clicked.max())
    log = log._replace(clicked=np.empty(0), converted=np.empty(0), cutoffs=0.0)  # they have served
    fit = fit_delay(
        log.design,
        timeline.ages,
        timeline.delays,
        weights=log.weights,
        fields=log.fields,
        window=timeline.window,
        shape=shape,
        l2=l2,
        seed=seed,
        max_iterations=max_iterations,
    )

    # A slot's information stands in for the squared gradients that online learning would have summed.
    learner = Linear(settings)
    learner.assign(log.table.keys[1 : log.design.width], fit.rate_weights, fit.evidence)
    roles = replace(schema.roles, window=limit)
    contents = Contents(replace(schema, roles=roles), settings, learner, notes={"tuning": tuning})
    contents.notes[maturity.NOTE] = {"newest": newest, "waiting": None}
    for piece in log.pieces:
        contents.names.glance(piece, learner)
    result = describe(fit, Model.of(contents), log.design, timeline, log.weights, log.table)
    contents.notes["delay"] = result.figures()
    return result


def _read(source: Source, schema: Schema, cutoff: str | float | None, progress: Progress | None) -> _Log:
    roles, table, fields = schema.roles, Table(), np.zeros(1, np.uint16)
    encoder = Encoder(schema)

    def work(piece: Piece) -> tuple[Piece, np.ndarray, int]:
        batch = piece.batch
        clicked, converted = conversions.read_times(batch, roles)
        ends = _cutoffs(batch, cutoff, roles.time_style)
        kept = clicked <= ends
        if batch.bad is not None:
            kept &= ~batch.bad
        if len(piece.rows.weights):
            kept &= piece.rows.weights > 0
        later = int(np.count_nonzero(clicked > ends))
        times = np.stack([clicked, converted, ends] if isinstance(cutoff, str) else [clicked, converted])
        if not kept.all():
            rows = np.flatnonzero(kept)
            piece, times = Piece(batch.take(rows), piece.rows.take(rows), encoder), times[:, rows]
        return piece, times, later

    blocks, times, weights, dropped = [], [], [], 0
    pieces: list[Piece] = []
    extra = [cutoff] if isinstance(cutoff, str) else []
    for piece, own_times, later in scored(
        source, encoder, work, outcomes=True, extra=extra, progress=progress
    ):
        dropped += later
        if not piece.rows.size:
            continue
        for rows in encoder.slices(piece.rows):
            slots = table.slots(rows)
            fields = widened(fields, table.capacity)
            fields[slots] = rows.fields
            blocks.append(Block(rows.offsets, slots, rows.values))
        times.append(own_times)
        weights.append(piece.rows.weights)
        pieces[_GLANCES - 1 :] = [piece]
    if not blocks:
        raise InputError(f"{source.name} has no click at or before the cut-off")
    design, joined = Design(blocks, len(table) + 1), np.concatenate(times, axis=1)
    weighted = np.concatenate(weights) if roles.weight else None
    if progress:
        progress(design.rows, None)
    if cutoff is None:
        cutoff = conversions.latest_time(conversions.thinned(joined))
        notice(f"Taking the log to be complete up to {conversions.moment(cutoff)}; --cutoff says otherwise.")
        if dropped := int(np.count_nonzero(joined[0] > cutoff)):
            kept = np.flatnonzero(joined[0] <= cutoff)
            design, joined, weighted = (
                design.take(kept),
                joined[:, kept],
                None if weighted is None else weighted[kept],
            )
    if dropped:
        notice(f"Left out {dropped:,} clicks from after the cut-off.")
    ends = joined[2] if isinstance(cutoff, str) else cutoff
    return _Log(table, design, fields[1 : design.width], joined[0], joined[1], ends, weighted, pieces)


def _cutoffs(batch: Batch, cutoff: str | float | None, style: int) -> Any:
    if not isinstance(cutoff, str):
        return math.inf if cutoff is None else cutoff
    ends = batch.times(cutoff, style)
    batch.reject(np.isnan(ends), cutoff, lambda cell: "the cut-off is missing")
    return ends


def _timeline(log: _Log, window: float | None) -> Timeline:
    """Ages and delays. In a log of whole days, a click of the last day has had half a day, on average."""
    delays = log.converted - log.clicked
    delays[(log.converted > log.cutoffs) | (delays > (window or math.inf))] = np.nan
    seen = delays[~np.isnan(delays)]
    grain = next((g for g in _GRAINS if not (seen % g).any() and not (log.clicked[:10_000] % g).any()), 0.0)

    def through(times: Any) -> Any:
        return (np.floor(times / grain) + 0.5) * grain if grain else times

    return Timeline(
        ages=through(log.cutoffs - log.clicked).astype(np.float32),
        delays=np.maximum(delays, grain / 4).astype(np.float32),
        window=None if window is None else float(through(window)),
        grain=grain,
        cutoff=float(np.max(log.cutoffs)),
    )
