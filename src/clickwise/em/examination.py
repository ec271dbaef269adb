"""How much each position is looked at, judged only by comparing an item with itself.

A ranker puts good items on top, so click rates by position mix placement with appeal. Fitting every
attraction together with the curve does not part them when items have few views: the prior pulls all items
towards one mean, and the curve takes up the difference. But given an item's total clicks, the expected
share of each position is in proportion to its views times its examination, whatever the attraction
(Hausman, Hall and Griliches, 1984). EM maximises that conditional likelihood, with attraction hidden.
"""

from typing import NamedTuple

import numpy as np

from clickwise.jit import inline, kernel

_LENT_CLICKS = 0.25  # at each position, from a made-up item that follows the plain click rates


class Cells(NamedTuple):
    """Clicks and views of each item at each position, an item's cells side by side."""

    offsets: np.ndarray  # where each item's cells start
    positions: np.ndarray
    clicks: np.ndarray
    views: np.ndarray

    @classmethod
    def tally(
        cls,
        items: np.ndarray,
        positions: np.ndarray,
        clicks: np.ndarray,
        views: np.ndarray,
        shape: tuple[int, int],
    ) -> "Cells":
        codes = (part.astype(np.int32) for part in (items, positions))
        return cls(
            *_tally(*codes, *(np.require(part, np.int64, ["C", "W"]) for part in (clicks, views)), *shape)
        )

    @property
    def items(self) -> np.ndarray:
        """Each cell's item."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def by_item(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.items, values, len(self.offsets) - 1)

    def of_items(self, chosen: np.ndarray) -> "Cells":
        sizes = np.diff(self.offsets)
        cells = np.repeat(chosen, sizes)
        offsets = np.concatenate([[0], np.cumsum(sizes[chosen])])
        return Cells(offsets, self.positions[cells], self.clicks[cells], self.views[cells])


class Examination:
    """A problem for the EM loop. Its parameters are the logs of the curve, at any scale."""

    def __init__(self, cells: Cells, size: int) -> None:
        clicks, views = (np.bincount(cells.positions, part, size) for part in (cells.clicks, cells.views))
        self.plain = (clicks + 0.5) / (views + 0.5 * views.sum() / clicks.sum())
        self.moved = cells.of_items((np.diff(cells.offsets) > 1) & (cells.by_item(cells.clicks) > 0))
        # The made-up item keeps the curve finite, and decides it only where no real item does.
        self.cells = Cells(
            np.append(self.moved.offsets, len(self.moved.views) + size),
            np.append(self.moved.positions, np.arange(size, dtype=np.int32)),
            np.append(self.moved.clicks, np.full(size, _LENT_CLICKS)),
            np.append(self.moved.views, 1.0 / self.plain),
        )
        self.clicks = np.bincount(self.cells.positions, self.cells.clicks, size)
        self.constant = float(self.cells.clicks @ np.log(self.cells.views))

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return np.log(self.plain)

    def expect(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Also the clicks that each position would get if it were always examined."""
        appeal = np.zeros(len(parameters))
        total = _expect(*self.cells, np.exp(parameters), appeal)
        return self.constant + self.clicks @ parameters + total, appeal

    def maximize(self, expected: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return np.log(self.clicks / expected)

    def errors(self, parameters: np.ndarray, reference: int) -> np.ndarray:
        """Standard errors of the log of each position's examination over the reference's."""
        information = _information(*self.cells, np.exp(parameters))
        others = np.arange(len(parameters)) != reference
        errors = np.zeros(len(parameters))
        errors[others] = np.sqrt(np.diag(np.linalg.inv(information[np.ix_(others, others)])))
        return errors


@kernel
def _tally(
    items: np.ndarray, positions: np.ndarray, clicks: np.ndarray, views: np.ndarray, size: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    ends = np.zeros(size + 1, np.int64)
    for item in items:
        ends[item + 1] += 1
    for item in range(size):
        ends[item + 1] += ends[item]
    order = np.empty(len(items), np.int64)
    for row in range(len(items)):
        order[ends[items[row]]] = row
        ends[items[row]] += 1
    room = min(len(items), size * width)
    offsets, latest = np.zeros(size + 1, np.int64), np.full(width, -1, np.int64)
    where, hits, seen = np.empty(room, np.int32), np.empty(room), np.empty(room)
    count = start = 0
    for item in range(size):
        for row in order[start : ends[item]]:
            position = positions[row]
            if views[row] == 0:
                continue
            if latest[position] < offsets[item]:
                latest[position], where[count], hits[count], seen[count] = count, position, 0.0, 0.0
                count += 1
            hits[latest[position]] += clicks[row]
            seen[latest[position]] += views[row]
        start, offsets[item + 1] = ends[item], count
    return offsets, where[:count], hits[:count], seen[:count]


@inline
def _totals(cells: tuple[np.ndarray, ...], curve: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """An item's clicks, and its views weighted by the curve."""
    positions, clicks, views = cells
    hits = looks = 0.0
    for cell in range(start, stop):
        hits += clicks[cell]
        looks += views[cell] * curve[positions[cell]]
    return hits, looks


@kernel
def _expect(
    offsets: np.ndarray,
    positions: np.ndarray,
    clicks: np.ndarray,
    views: np.ndarray,
    curve: np.ndarray,
    appeal: np.ndarray,
) -> float:
    total = 0.0
    for item in range(len(offsets) - 1):
        hits, looks = _totals((positions, clicks, views), curve, offsets[item], offsets[item + 1])
        for cell in range(offsets[item], offsets[item + 1]):
            appeal[positions[cell]] += views[cell] * hits / looks
        total -= hits * np.log(looks)
    return total


@kernel
def _information(
    offsets: np.ndarray, positions: np.ndarray, clicks: np.ndarray, views: np.ndarray, curve: np.ndarray
) -> np.ndarray:
    """The sum of the items' multinomial covariances."""
    information = np.zeros((len(curve), len(curve)))
    for item in range(len(offsets) - 1):
        hits, looks = _totals((positions, clicks, views), curve, offsets[item], offsets[item + 1])
        for cell in range(offsets[item], offsets[item + 1]):
            j = positions[cell]
            due = hits * views[cell] * curve[j] / looks
            for other in range(offsets[item], cell):
                k = positions[other]
                link = due * views[other] * curve[k] / looks
                information[j, j] += link
                information[k, k] += link
                information[j, k] -= link
                information[k, j] -= link
    return information
