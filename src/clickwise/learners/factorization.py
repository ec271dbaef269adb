"""FM and FFM: the linear model, with a pair term in its loop."""

import numpy as np

from clickwise.features.rows import NO_DOUBLES, Rows
from clickwise.learners import pairs
from clickwise.learners.contract import Size
from clickwise.learners.coordinates import Coordinates
from clickwise.learners.linear import Linear
from clickwise.learners.settings import Settings
from clickwise.learners.vectors import SHARE, Pool

SPARE = 1024  # blocks kept free, so that a batch seldom stops for more


class PairedCoordinates(Coordinates):
    """Coordinates with vectors. They hold no keys either, so they can be one of many variants."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.pool = Pool(self.settings)

    @property
    def vectors(self) -> pairs.Vectors:
        return self.pool.vectors

    @property
    def slot_bytes(self) -> int:
        return super().slot_bytes + self.pool.vectors.places.itemsize

    def reserve(self, capacity: int) -> None:
        super().reserve(capacity)
        self.pool.reserve(capacity)

    def sweep(
        self, rows: Rows, slots: np.ndarray, learn: bool, uncertainties: np.ndarray = NO_DOUBLES
    ) -> np.ndarray:
        if not learn:
            return self._sweep(rows, slots, False, uncertainties, self._find(rows, slots))
        pool, longest, margins = self.pool, rows.longest(), []
        pool.widen(rows.columns or pool.columns or int(rows.fields.max(initial=0)) + 1)
        while True:
            pool.grow(SPARE + longest)
            blocks = np.empty(len(slots), np.int32)
            # Unless the pool is at its limit, stop while any row still fits, so that growth never shows in results.
            margin = longest if len(pool.vectors.pool) < pool.limit else 0
            found = (rows.offsets, slots, rows.fields, rows.weights)
            done = pairs.place(pool.vectors, found, len(pool.vectors.pool) - margin, blocks)
            work, end = pairs.begin(pool.vectors, blocks, rows.fields, longest), rows.offsets[done]
            margins.append(self._sweep(rows.slice(0, done), slots[:end], True, uncertainties[:done], work))
            if done == rows.size:
                return np.concatenate(margins)
            if not margin:
                pool.make_way()
            rows, slots, uncertainties = rows.slice(done, rows.size), slots[end:], uncertainties[done:]

    def _find(self, rows: Rows, slots: np.ndarray) -> pairs.Pairs:
        blocks = np.empty(len(slots), np.int32)
        pairs.place(self.pool.vectors, (rows.offsets, slots, rows.fields, rows.weights), pairs.LOOK, blocks)
        return pairs.begin(self.pool.vectors, blocks, rows.fields, rows.longest())

    def parts(self, rows: Rows, slots: np.ndarray) -> np.ndarray:
        """Each feature's part of its row's pair term."""
        parts = np.zeros(len(slots))
        pairs.apportion(self._find(rows, slots), rows.offsets, rows.values, parts)
        return parts

    def fade(self, features: int, kept: float) -> None:
        super().fade(features, kept)
        squares, floor = self.vectors.pool[1 : self.pool.used, 1], self.vectors.plan.floor
        squares[:] = floor + kept * (squares - floor)
        self.vectors.seen[:, pairs.COMMON] *= kept

    def keep(self, slots: np.ndarray) -> None:
        super().keep(slots)
        self.pool.keep(slots)

    def arrays(self, features: int) -> dict[str, np.ndarray]:
        return super().arrays(features) | self.pool.arrays(features)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        self.pool.restore(arrays)


class Factorization(Linear):
    """`weights` and `assign` concern the linear part alone."""

    kind = "factorization"
    holder = PairedCoordinates
    coordinates: PairedCoordinates

    def _limit(self, memory: int | None) -> int | None:
        return super()._limit(memory and int(memory * (1 - SHARE)))

    def contributions(self, rows: Rows) -> np.ndarray:
        """A feature's weight, and half of each pair that it is in: its Shapley value."""
        return super().contributions(rows) + self.coordinates.parts(rows, self.table.find(rows.keys))

    def size(self) -> Size:
        size = super().size()
        return size._replace(bytes=size.bytes + self.coordinates.pool.nbytes)
