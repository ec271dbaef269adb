"""Give slots to the commonest values of a stream, in flat memory and whatever the batch size.

The first values to come get the slots, so up to `SLOTS` values are followed exactly. After that,
newcomers are counted in a small table of majority votes (as in Misra and Gries, 1982), and one that
clearly outgrows the rarest slot takes it over. Rows with no slot belong to `OTHER`.
"""

import numpy as np

from clickwise.jit import inline, lean_kernel

SLOTS = 1200
OTHER = SLOTS
_INDEX, _CANDIDATES = 1 << 13, 1 << 15
_KEY, _COUNT = range(2)
_USED, _BAR = range(2)


class Largest:
    """Slots for keys, which must be well mixed in their low bits."""

    def __init__(self) -> None:
        self.held = np.zeros((SLOTS, 2), np.int64)
        self.index = np.full(_INDEX, OTHER, np.int16)
        self.candidates = np.zeros((_CANDIDATES, 2), np.int64)
        self.state = np.zeros(2, np.int64)

    def assign(self, keys: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Write each row's slot. Return the slots that have a new owner, and a row of each owner."""
        since = np.full(SLOTS + 1, -1)
        _assign(keys, self.held, self.index, self.candidates, self.state, slots, since)
        taken = np.flatnonzero(since >= 0)
        return taken, since[taken]


@inline
def _place(key: int, held: np.ndarray, index: np.ndarray) -> int:
    at = key & (_INDEX - 1)
    while index[at] != OTHER and held[index[at], _KEY] != key:
        at = (at + 1) & (_INDEX - 1)
    return at


@lean_kernel
def _assign(
    keys: np.ndarray,
    held: np.ndarray,
    index: np.ndarray,
    candidates: np.ndarray,
    state: np.ndarray,
    slots: np.ndarray,
    since: np.ndarray,
) -> None:
    last_takeover = 0
    for row in range(len(keys)):
        key = keys[row]
        at = _place(key, held, index)
        slot = np.int64(index[at])
        if slot != OTHER:
            held[slot, _COUNT] += 1
        elif state[_USED] < SLOTS:
            slot = index[at] = state[_USED]
            held[slot, _KEY], held[slot, _COUNT], since[slot] = key, 1, row
            state[_USED] += 1
        else:
            seat = (key >> 13) & (_CANDIDATES - 1)
            if candidates[seat, _COUNT] == 0:
                candidates[seat, _KEY] = key
            candidates[seat, _COUNT] += 1 if candidates[seat, _KEY] == key else -1
            if candidates[seat, _KEY] == key and candidates[seat, _COUNT] > state[_BAR]:
                rarest = 0
                for other in range(SLOTS):
                    if held[other, _COUNT] < held[rarest, _COUNT]:
                        rarest = other
                # The margin keeps equals from trading places: a slot changes hands log(rows) times at most.
                state[_BAR] = held[rarest, _COUNT] * 3 // 2 + 4
                if candidates[seat, _COUNT] > state[_BAR]:
                    slot, last_takeover = np.int64(rarest), row
                    held[slot, _KEY], held[slot, _COUNT], since[slot] = key, candidates[seat, _COUNT], row
                    candidates[seat, _COUNT] = 0
                    for place in range(_INDEX):
                        index[place] = OTHER
                    for other in range(SLOTS):
                        index[_place(held[other, _KEY], held, index)] = other
        slots[row] = slot
    for row in range(last_takeover):
        if row < since[slots[row]]:  # a row of the slot's former owner
            slots[row] = OTHER
