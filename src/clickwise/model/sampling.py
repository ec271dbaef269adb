"""Negative subsampling (McMahan et al. 2013, section 4.6), done by weights so that probabilities stay true."""

import collections
from collections.abc import Iterable, Iterator

import numpy as np

from clickwise.features.keys import mix
from clickwise.features.rows import Rows
from clickwise.learners.settings import Settings
from clickwise.model.pieces import Piece


def restored(rows: Rows, sampled_at: float) -> Rows:
    """Rows from a log that kept only a share of its negatives, weighted to stand for the whole."""
    if sampled_at == 1:
        return rows
    factor = rows.labels + (1 - rows.labels) / np.float32(sampled_at)
    return rows._replace(labels=rows.labels / factor, weights=_weights(rows) * factor)


def thinned(rows: Rows, clicked: np.ndarray, first_row: int, settings: Settings) -> Rows:
    """Weight 1/r for the clickless rows or queries that are kept, and 0 for the rest.

    The draw comes from the query's key or the row's number, so it does not depend on batching.
    """
    ids = rows.groups if len(rows.groups) else np.arange(first_row, first_row + rows.size, dtype=np.uint64)
    draws = mix(mix(ids + np.uint64(settings.seed + 1)) ^ ids) / 2.0**64
    factor = np.where(clicked, 1, (draws < settings.negative_rate) / settings.negative_rate)
    return rows._replace(weights=(_weights(rows) * factor).astype(np.float32))


def with_clicks(pieces: Iterable[Piece]) -> Iterator[tuple[Piece, np.ndarray]]:
    """Each piece, and which rows have a click in their query: a run of rows with the same group.

    A piece waits while its last query is unfinished and has no click yet.
    """
    waiting: collections.deque[tuple[Piece, np.ndarray, int]] = collections.deque()
    last, last_clicked = None, False
    for piece in pieces:
        groups, clicked = piece.rows.groups, (piece.rows.labels > 0) & (_weights(piece.rows) > 0)
        if not len(groups):
            yield piece, clicked
            continue
        starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
        runs = np.logical_or.reduceat(clicked, starts)
        continues = groups[0] == last
        runs[0] |= continues and last_clicked
        for _, flags, tail in waiting:
            flags[tail:] |= continues and runs[0]
        while waiting and not (continues and len(starts) == 1 and not runs[0]):
            yield waiting.popleft()[:2]
        waiting.append((piece, np.repeat(runs, np.diff(np.r_[starts, len(groups)])), starts[-1]))
        last, last_clicked = groups[-1], runs[-1]
    yield from (entry[:2] for entry in waiting)


def for_learning(
    pieces: Iterable[Piece], settings: Settings, first_row: int
) -> Iterator[tuple[Piece, Piece]]:
    """Each piece twice: weighted as it is to be scored, and as it is to be learned."""
    pieces = (piece._replace(rows=restored(piece.rows, settings.sampled_at)) for piece in pieces)
    if settings.negative_rate == 1:
        yield from ((piece, piece) for piece in pieces)
        return
    for piece, clicked in with_clicks(pieces):
        yield piece, piece._replace(rows=thinned(piece.rows, clicked, first_row, settings))
        first_row += piece.rows.size


def _weights(rows: Rows) -> np.ndarray:
    return rows.weights if len(rows.weights) else np.ones(rows.size, np.float32)
