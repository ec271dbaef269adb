"""The exact-key table: each feature's key gets a slot, numbered in order of first sight.

Learners keep their state in plain arrays indexed by slot. Frequent features are seen early, so they sit
together in the cache, and any number of learners can share one look-up. Slot 0 stands for "not there".
"""

from typing import Any, Self

import numpy as np

from clickwise.errors import InputError
from clickwise.features.rows import Rows
from clickwise.jit import inline, lean_kernel, prefetch
from clickwise.learners.admission import Admission, admits

U = np.uint64
ENTRY = np.dtype([("key", np.uint64), ("slot", np.uint32)])
LOAD = 0.7
SMALLEST = 1 << 10
LARGEST = 1 << 32
AHEAD = 48  # keys fetched in advance, to hide the wait for memory

# Counters that kernels advance: slots in use, sightings of unknown keys, and keys in the newest filter.
USED, MISSES, FILTERED = range(3)


@inline
def _home(index: np.ndarray, key: np.uint64) -> np.uint64:
    return ((key >> U(32)) * U(len(index))) >> U(32)


@inline
def _probe(index: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or else the empty entry where it would go."""
    at = _home(index, key)
    while index[at].key != key and index[at].slot != 0:
        at = at + U(1) if at + U(1) < U(len(index)) else U(0)
    return at


@lean_kernel
def find_slots(index: np.ndarray, keys: np.ndarray, slots: np.ndarray) -> None:
    last = U(max(len(keys) - 1, 0))
    for i in range(len(keys)):
        prefetch(index, np.int64(_home(index, keys[min(U(i + AHEAD), last)])))
        slots[i] = index[_probe(index, keys[i])].slot


@lean_kernel
def take_slots(
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    admission: Any,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    start: int,
) -> int:
    """Find each key from `start` on, admitting new ones. Return where it stopped for lack of room."""
    index, known, counters = table
    offsets, keys, weights = rows
    last = U(max(len(keys) - 1, 0))
    row = 0
    for i in range(U(start), U(len(keys))):
        prefetch(index, np.int64(_home(index, keys[min(i + U(AHEAD), last)])))
        key = keys[i]
        at = _probe(index, key)
        slot = index[at].slot
        if slot == 0:
            while len(weights) and offsets[row + 1] <= np.int64(i):
                row += 1
            if len(weights) == 0 or weights[row] > 0:
                if counters[USED] == len(known) or counters[FILTERED] >= admission.room:
                    return np.int64(i)  # type: ignore[return-value]
                admitted, filtered = admits(admission, key, counters[MISSES])
                counters[MISSES] += 1
                counters[FILTERED] += filtered
                if admitted:
                    slot = np.uint32(counters[USED])
                    counters[USED] += 1
                    known[slot] = index[at].key = key
                    index[at].slot = slot
        slots[i] = slot
    return len(keys)


@lean_kernel
def _enter(index: np.ndarray, known: np.ndarray) -> None:
    """Index keys in order of slot, which gives the frequent ones their first choice of entry."""
    for slot in range(1, len(known)):
        prefetch(index, np.int64(_home(index, known[min(slot + AHEAD, len(known) - 1)])))
        at = _probe(index, known[slot])
        index[at].key, index[at].slot = known[slot], slot


def widened(array: np.ndarray, length: int) -> np.ndarray:
    """`array` with zero rows added. They take no memory until they are written."""
    if len(array) >= length:
        return array
    wider = np.zeros((length, *array.shape[1:]), array.dtype)
    wider[: len(array)] = array
    return wider


class Table:
    """Keys and their slots. It grows as needed, up to `limit` slots. One thread may write at a time."""

    def __init__(self, admission: Admission | None = None, limit: int | None = None) -> None:
        self.admission = admission or Admission()
        self.limit = limit or int(LARGEST * LOAD)
        self.counters = np.array([1, 0, 0])
        self.keys = np.zeros(1, np.uint64)
        self._reserve(SMALLEST)

    def __len__(self) -> int:
        """The number of features."""
        return int(self.counters[USED]) - 1

    @property
    def capacity(self) -> int:
        """How many rows a state array needs."""
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + (len(self) + 1) * self.keys.itemsize + self.admission.nbytes

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key, or 0. Changes nothing."""
        slots = np.empty(len(keys), np.uint32)
        find_slots(self.index, keys, slots)
        return slots

    def take(self, rows: Rows) -> tuple[np.ndarray, int]:
        """The slots of the rows' keys, admitting new ones, and how many rows were done before it filled up."""
        slots = np.empty(len(rows.keys), np.uint32)
        at = 0
        while True:
            table, features = (self.index, self.keys, self.counters), (rows.offsets, rows.keys, rows.weights)
            at = take_slots(table, self.admission.gate, features, slots, at)
            if at == len(slots):
                return slots, rows.size
            if not self.make_room():
                return slots, int(np.searchsorted(rows.offsets, at, "right")) - 1

    def slots(self, rows: Rows) -> np.ndarray:
        """Like `take`, for a table that is not meant to fill up."""
        slots, done = self.take(rows)
        if done < rows.size:
            raise InputError(f"there are more than {self.limit - 1:,} features; bound them with --max-memory")
        return slots

    def make_room(self) -> bool:
        """Remove what stopped a look-up. False if that was the limit."""
        if self.counters[FILTERED] >= self.admission.gate.room:
            self.admission.roll(len(self))
            self.counters[FILTERED] = 0
        elif self.capacity < self.limit:
            # Doubling is quickest, but a large table must stay within 48 bytes a feature as it grows.
            self._reserve(int(self.capacity * (2 if len(self) < 4_000_000 else 1.4)))
        else:
            return False
        return True

    def keep(self, slots: np.ndarray) -> None:
        """Forget all but these slots (rising, from 0), which are numbered afresh."""
        self.keys[: len(slots)] = self.keys[slots]
        self.counters[USED] = len(slots)
        self._reserve(self.capacity)

    def _reserve(self, capacity: int) -> None:
        self.index = np.zeros(0, ENTRY)  # freed first, so that two are never held
        self.keys = widened(self.keys, min(capacity, self.limit))
        self.index = np.zeros(int(self.capacity / LOAD) + 1, ENTRY)
        if len(self):
            _enter(self.index, self.keys[: len(self) + 1])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"keys": self.keys[: len(self) + 1], "counters": self.counters, **self.admission.arrays()}

    def restore(self, arrays: dict[str, np.ndarray]) -> Self:
        """Take up the state that `arrays` gave."""
        self.keys, self.counters = arrays["keys"], arrays["counters"].copy()
        self.admission.restore(arrays)
        self._reserve(max(SMALLEST, len(self.keys) * 9 // 8))
        return self
