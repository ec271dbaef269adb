"""Give slots to stretches of time, which widen as the log grows so that memory stays flat."""

from collections import defaultdict

import numpy as np

from clickwise.evaluation.changes import Slicing
from clickwise.evaluation.tally import ROWS, Tally

SLOTS = 800  # a month by the hour
UNTIMED = SLOTS
HOUR, DAY = 3600, 86400
_SECONDS = (60, 600, HOUR, 6 * HOUR, DAY, 7 * DAY)  # each divides the next; past these, widths double
_FIRST_ROWS, _ROW_POINTS = 50, 40


class Timeline:
    """Stretches of `width` seconds or, in a log without times, of `width` rows."""

    def __init__(self, tally: Tally, timed: bool) -> None:
        self.tally, self.timed = tally, timed
        self.width = _SECONDS[0] if timed else _FIRST_ROWS
        self.slots: dict[float, int] = {}  # by the number of widths before the stretch

    def assign(self, clock: np.ndarray) -> np.ndarray:
        """The slot for each time or row number."""
        stretches = np.floor(clock / self.width)
        starts = np.flatnonzero(np.r_[True, stretches[1:] != stretches[:-1]])  # logs are mostly in order
        distinct, which = np.unique(stretches[starts], return_inverse=True)
        new = [s for s in distinct[np.isfinite(distinct)].tolist() if s not in self.slots]
        if len(self.slots) + len(new) > SLOTS:
            self._widen()
            return self.assign(clock)
        if new:
            self.slots.update(zip(new, sorted(set(range(SLOTS)) - set(self.slots.values())), strict=False))
        slots = np.array([self.slots.get(stretch, UNTIMED) for stretch in distinct.tolist()])
        return np.repeat(slots[which], np.diff(starts, append=len(clock)))

    def _wider(self, width: int) -> int:
        return next((wider for wider in _SECONDS if wider > width and self.timed), 2 * width)

    def _groups(self, width: int) -> dict[float, list[int]]:
        groups = defaultdict(list)
        for stretch, slot in sorted(self.slots.items()):
            groups[stretch // (width // self.width)].append(slot)
        return groups

    def _widen(self) -> None:
        groups = self._groups(self._wider(self.width))
        for first, *others in groups.values():
            for slot in others:
                self.tally.move(slot, first)
        self.width, self.slots = self._wider(self.width), {s: group[0] for s, group in groups.items()}

    def slicing(self, least_rows: int) -> tuple[Slicing, int]:
        """Findings by the start of each stretch, and its width: an hour, if the log can fill enough."""
        rows = self.tally.sums[:UNTIMED, ROWS]
        width = self.width
        while True:
            points, wider = len(self._groups(width)), self._wider(width)
            finer_than_need_be = width < HOUR and len(self._groups(wider)) >= 6
            thin = points > 2 and rows.sum() < 2 * least_rows * points
            if not (thin or (finer_than_need_be if self.timed else points > _ROW_POINTS)):
                break
            width = wider
        groups = {s: group for s, group in self._groups(width).items() if rows[group].sum() >= least_rows}
        starts = [stretch * width for stretch in groups]
        return Slicing.of(
            "time" if self.timed else "row", starts, self.tally.pooled([*groups.values()])
        ), width
