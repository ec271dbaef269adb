"""Rows that stand for many, cut into slices that are learned one by one.

One step moves a weight by about the learning rate, however heavy its row, so a few hundred heavy rows teach little.
A row's successes are dealt out among its slices as a raw log's would fall, so each is still scored before it is seen.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from clickwise.data.arrays import from_numpy
from clickwise.data.batch import Batch
from clickwise.data.join import join
from clickwise.features.keys import ID
from clickwise.features.scalars import keys_of
from clickwise.features.schema import Roles
from clickwise.training.spool import Spool
from clickwise.training.window import Window

STEPS, STEPS_A_ROW = 500_000, 8  # slices in all: the larger of these, or the trials if they are fewer
CHUNK = 4096  # rows dealt at a time; fixed, so that the draws do not depend on the format
HEAVY = 10  # the mean weight from which a table of frequencies is cut
_MOST_DRAWN = 10**9 - 1  # numpy's limit for the hypergeometric


def stand_for_many(window: Window, roles: Roles) -> bool:
    """Whether the rows hold counts; or are a table of frequencies, with a row for each label of a set of features.

    Other weights say how much one event matters, and learning that event many times would overfit it.
    """
    batch = window.batch
    if roles.trials:
        return not window.whole or bool(batch.counts(roles.trials).max() > 1)
    if not (window.whole and roles.weight in batch.columns and window.positive.any()):
        return False
    weights = batch.numbers(str(roles.weight))
    if (
        weights.mean() < HEAVY
        or (weights % 1).any()
        or any(pa.types.is_nested(c.type) for c in batch.columns.values())
    ):
        return False
    keys = np.zeros(len(batch), np.uint64)
    for name in set(batch.names) - set(roles.outcomes()):
        keys += keys_of(batch.column(name), name, ID)
    twins = np.isin(keys[window.positive], keys[~window.positive]).mean()
    return bool(twins >= 0.8 and len(np.unique(weights)) >= min(20, len(batch) / 4))


def sliced(batches: Iterable[Batch], roles: Roles, seed: int) -> Iterator[Batch]:
    """Slices of all the rows. Half of the steps are shared equally among the rows, and half by their sizes."""
    column, spool, pages, rows, total = str(roles.trials or roles.weight), Spool(), [], 0, 0.0
    for batch in _rechunked(batches):
        sizes = batch.counts(column) if roles.trials else batch.numbers(column)
        rows, total = rows + len(batch), total + sizes.sum(dtype=np.float64)
        pages.append(spool.put(batch))
    steps, rng = max(STEPS, STEPS_A_ROW * rows), np.random.default_rng(seed)
    for batch in map(spool.get, pages):
        sizes = batch.counts(column) if roles.trials else batch.numbers(column).astype(np.int64)
        share = np.ceil(steps / 2 * (1 / rows + sizes / max(total, 1))).clip(max=STEPS).astype(np.int64)
        hits = batch.counts(roles.successes) if roles.successes else np.zeros_like(sizes)
        owners, sizes, hits = deal(sizes, hits, sizes if total <= steps else np.minimum(share, sizes), rng)
        for at in range(0, len(owners), 8 * CHUNK):
            some = slice(at, at + 8 * CHUNK)
            part = batch.take(owners[some])
            part.columns[column] = from_numpy(sizes[some])
            if roles.successes:
                part.columns[roles.successes] = from_numpy(hits[some])
            yield part


def deal(trials: np.ndarray, hits: np.ndarray, slices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each slice's row, trials and successes, by halving each row until it has its number of `slices`."""
    pending, done = np.array([np.arange(len(trials)), trials, hits, slices])[:, slices > 0], []
    while True:
        done.append(pending[:3, pending[3] == 1])
        rows, trials, hits, slices = pending[:, pending[3] > 1]
        if not len(rows):
            return np.concatenate(done, axis=1)
        half = slices // 2
        drawn = trials // slices * half + np.minimum(trials % slices, half)
        won, small = np.empty_like(hits), trials <= _MOST_DRAWN
        won[small] = rng.hypergeometric(hits[small], (trials - hits)[small], drawn[small])
        won[~small] = np.rint(hits[~small] * (drawn / trials)[~small])  # its noise is of no account here
        won = won.clip(np.maximum(hits - (trials - drawn), 0), np.minimum(hits, drawn))
        pending = np.hstack([[rows, drawn, won, half], [rows, trials - drawn, hits - won, slices - half]])


def _rechunked(batches: Iterable[Batch]) -> Iterator[Batch]:
    held: list[Batch] = []
    for batch in batches:
        start = 0
        while start < len(batch):
            held.append(batch.slice(start, start + CHUNK - sum(map(len, held))))
            start += len(held[-1])
            if sum(map(len, held)) == CHUNK:
                yield join(held)
                held = []
    if held:
        yield join(held)
