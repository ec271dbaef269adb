"""Where the vectors of FM and FFM live: a pool of blocks that grows up to a limit, and then makes way."""

import math
from typing import Any

import numpy as np

from clickwise.errors import InputError, notice
from clickwise.learners.lanes import LANES
from clickwise.learners.memory import machine_memory, widened
from clickwise.learners.pairs import ROWS, SQUARES, Plan, Vectors, scatter
from clickwise.learners.settings import Settings

NOISE = 0.2
FLOOR = 0.01  # the papers' 1 leaves rare events, whose gradients are small, with too short a step
OWN = 0.25  # in FFM, the rate of each vector's own step beside that of the common one
MOST_COLUMNS = 500  # for FFM, whose time for a row grows with their square
FEWEST = 16  # blocks to a column, below which there is little to factorize
SHARE = 0.7  # of --max-memory; the rest is the linear part's
MACHINE_SHARE = 0.25  # growing, saving and undoing a failed batch each hold a second copy
SURVIVORS = 0.75
_SEEN = 4  # columns, so that a block's never straddle two cache lines
_CHUNK = 1 << 22  # numbers moved at a time


def _sides(settings: Settings, columns: int) -> int:
    return max(columns, 1) if settings.learner == "ffm" else 1


def _width(settings: Settings, columns: int) -> int:
    return -(-_sides(settings, columns) * (settings.factors or 1) // LANES) * LANES


def block_bytes(settings: Settings, columns: int) -> int:
    """What the vectors of one value take."""
    return 8 * _width(settings, columns) + 8 * _SEEN


def most_blocks(settings: Settings, columns: int) -> int:
    """How many blocks fit. Refuses a model that would have too few."""
    name, each = f"--learner {settings.learner}", block_bytes(settings, columns)
    if settings.learner == "ffm" and columns > MOST_COLUMNS:
        raise InputError(
            f"{name} takes at most {MOST_COLUMNS} columns, since its cost grows with their square, and there are "
            f"{columns:,}; use --learner fm, or --ignore some"
        )
    room, bound, fix = MACHINE_SHARE * machine_memory()[0], "this machine", ""
    if settings.max_memory is not None and SHARE * settings.max_memory < room:
        room, bound, fix = SHARE * settings.max_memory, "--max-memory", "raise --max-memory, "
    if room < (needed := FEWEST * columns * each):
        other = ", use --learner fm" if settings.learner == "ffm" else ""
        raise InputError(
            f"{name} with {columns:,} columns and {settings.factors} factors takes {each:,} bytes for each frequent "
            f"value, and {needed / 1e6:,.1f} MB for just {FEWEST} values a column, but {bound} leaves its vectors "
            f"{room / 1e6:,.1f} MB; {fix}lower --factors{other} or --ignore some columns"
        )
    return min(int(room / each), np.iinfo(np.int32).max)


def _aligned(*shape: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Pool:
    """Owns `vectors`, and replaces it whenever an array must change shape."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limit, self._told = settings, 2, False
        pool, seen = np.zeros((1, 2, 0), np.float32), np.zeros((1, _SEEN))
        places, shared = np.zeros(1, np.int32), np.zeros(0, np.int32)
        self.vectors = Vectors(self._plan(0), pool, seen, places, shared, pool[0], np.ones(1, np.int64))
        self._resize(0, self.limit)

    @property
    def used(self) -> int:
        return int(self.vectors.used[0])

    @property
    def columns(self) -> int:
        return len(self.vectors.shared)

    @property
    def nbytes(self) -> int:
        return self.used * block_bytes(self.settings, self.columns)

    def _plan(self, columns: int) -> Plan:
        s = self.settings
        assert s.factors and s.factor_after and s.factor_alpha and s.factor_l2 is not None
        noise = NOISE / s.factors**0.25  # so that phi starts as large with any number of factors
        rates = (OWN * s.factor_alpha, s.factor_alpha) if s.learner == "ffm" else (s.factor_alpha, 0.0)
        return Plan(s.factors, _sides(s, columns), *rates, s.factor_l2, s.factor_after, s.seed, noise, FLOOR)

    def _resize(self, columns: int, blocks: int) -> None:
        old, plan, width, used = self.vectors, self._plan(columns), _width(self.settings, columns), self.used
        pool, seen = _aligned(blocks, 2, width, dtype=np.float32), _aligned(blocks, _SEEN, dtype=np.float64)
        pool[:used, :, : old.pool.shape[2]], seen[:used] = old.pool[:used], old.seen[:used]
        masks = _aligned(plan.sides, width, dtype=np.float32)
        masks[:] = np.arange(width) // plan.factors == np.arange(plan.sides)[:, None]
        self.vectors = old._replace(plan=plan, pool=pool, seen=seen, masks=masks)

    def widen(self, columns: int) -> None:
        """Give each new column a shared block, and in FFM, every block a vector for it."""
        if (new := columns - self.columns) <= 0:
            return
        self.limit = most_blocks(self.settings, columns)
        while self.used + new > self.limit:
            self._reclaim()
        before, first = self.vectors.plan, self.used
        self._resize(columns, min(max(len(self.vectors.pool), first + new), self.limit))
        vectors = self.vectors
        scatter(vectors.plan, vectors.pool, 1, first, before.sides * before.factors)
        scatter(vectors.plan, vectors.pool, first, first + new, 0)
        vectors.used[0] += new
        self.vectors = vectors._replace(
            shared=np.append(vectors.shared, first + np.arange(new, dtype=np.int32))
        )

    def reserve(self, slots: int) -> None:
        self.vectors = self.vectors._replace(places=widened(self.vectors.places, slots))

    def grow(self, spare: int) -> None:
        """Have `spare` free blocks, if the limit and the machine allow."""
        held = len(self.vectors.pool)
        if self.used + spare > held and held < self.limit:
            wanted = min(max(2 * held, self.used + spare), self.limit)
            if 2 * wanted * block_bytes(self.settings, self.columns) > machine_memory()[1]:
                self.limit = wanted = min(max(held, FEWEST * self.columns), self.limit)
            self._resize(self.columns, wanted)

    def make_way(self) -> None:
        """Free some blocks of a pool that cannot grow."""
        if not self._told and self.settings.max_memory is None:
            notice(
                f"This machine has no room for more than {self.nbytes / 1e6:,.0f} MB of vectors, so the least "
                "frequent values go back to sharing theirs. With --max-memory the result is the same anywhere."
            )
        self._told = True
        self._reclaim()

    def _reclaim(self) -> None:
        """Take the blocks of the least seen values. Halving the counts lets newer values overtake older ones."""
        seen = self.vectors.seen[: self.used]
        rows = seen[:, ROWS].copy()
        rows[0] = rows[self.vectors.shared] = np.inf
        self._retain(np.sort(np.argsort(-rows, kind="stable")[: int(self.used * SURVIVORS)]))
        seen[: self.used, [ROWS, SQUARES]] *= np.where(seen[: self.used, [ROWS]] > 2, 0.5, 1.0)

    def keep(self, slots: np.ndarray) -> None:
        """Follow `Table.keep`."""
        places = self.vectors.places
        places[: len(slots)] = places[slots]
        places[len(slots) :] = 0
        self._retain(np.sort(np.concatenate([[0], self.vectors.shared, places[places > 0]])))

    def _retain(self, blocks: np.ndarray) -> None:
        """Keep only these blocks (rising, from 0), and number them afresh."""
        _, pool, seen, places, shared, _, used = self.vectors
        renamed = np.zeros(self.used, np.int32)
        renamed[blocks] = np.arange(len(blocks))
        owners = np.flatnonzero(places > 0)
        places[owners], shared[:] = renamed[places[owners]], renamed[shared]
        step = max(_CHUNK // pool[0].size, 1)
        for start in range(0, len(blocks), step):
            moved = blocks[start : start + step]
            pool[start : start + len(moved)], seen[start : start + len(moved)] = pool[moved], seen[moved]
        pool[len(blocks) : self.used] = seen[len(blocks) : self.used] = 0
        used[0] = len(blocks)

    def arrays(self, features: int) -> dict[str, np.ndarray]:
        _, pool, seen, places, shared, _, _ = self.vectors
        return {
            "pool": pool[: self.used],
            "seen": seen[: self.used],
            "places": places[: features + 1],
            "shared": shared,
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        saved: dict[str, Any] = {name: arrays[name] for name in ("pool", "seen", "places", "shared")}
        self.vectors = self.vectors._replace(used=np.array([len(arrays["pool"])]), **saved)
        self.limit = max(most_blocks(self.settings, self.columns), self.used)
        self._resize(self.columns, self.used)
