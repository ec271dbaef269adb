"""`train --converted-at COL --window 7d`: learn each click once, in the first run after its window closes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from clickwise.data.batch import Batch
from clickwise.data.source import Source
from clickwise.data.times import parse_duration
from clickwise.errors import InputError, notice
from clickwise.features.conversions import moment
from clickwise.features.layout import Layout
from clickwise.features.schema import Roles, Schema
from clickwise.model.period import Clock, View, find_clock
from clickwise.model.settled import Closed, find_cutoff

T = TypeVar("T")
NOTE = "settled"  # in a model's notes: the `newest` click learned, and the oldest that is `waiting`


class Maturity:
    """Holds back the clicks whose window is open, and passes over those that an earlier run learned."""

    def __init__(self, keywords: dict[str, Any]) -> None:
        """Removes its options from `keywords`."""
        self.converted_at, window, self.cutoff = (
            keywords.pop(n, None) for n in ("converted_at", "window", "cutoff")
        )
        self.window = None if window is None else duration(window)
        self.census: _Census | None = None
        self.before: dict[str, Any] = {}

    def laid_out(self, layout: Layout, source: Source, earlier: Schema | None) -> Layout:
        """The layout with the conversion's column, the click's and the window, given or inherited."""
        old = Roles() if earlier is None else earlier.roles
        column, window = self.converted_at or old.converted_at, self.window or old.window
        if column and not (window or self.converted_at or source.has(column)) and (layout.label or old.label):
            column = None  # after `em delay`, plain settled labels will do
        if not column:
            if self.window or self.cutoff is not None:
                raise InputError("--window and --cutoff go with --converted-at COL")
            return layout
        if not window:
            raise InputError(
                f"recent clicks may still be waiting for their {column!r}; say how long one may take with "
                "--window, such as 7d, or allow for the wait with `clickwise em delay`"
            )
        if old.window and window != old.window:
            raise InputError(
                f"the model was trained with --window {old.window / 86_400:g}d, which --resume cannot change"
            )
        time = find_clock(source, layout.time, earlier).name
        if source.find(column) == source.find(time):
            raise InputError("--converted-at must be another column than the click's --time")
        return replace(layout, converted_at=column, window=window, time=time)

    def closed(
        self,
        source: Source,
        whole: Source,
        layout: Layout,
        earlier: Schema | None,
        notes: dict[str, Any],
        again: bool,
    ) -> Source:
        """The rows of `source`, which is part of `whole`, that this run is to learn."""
        if not (layout.converted_at and layout.window):
            return source
        clock, self.before = find_clock(whole, layout.time, earlier), notes.get(NOTE, {})
        cutoff = find_cutoff(whole, clock, layout.converted_at, self.cutoff)
        since = math.nextafter(self.before["newest"], math.inf) if self.before and not again else -math.inf
        self.census = _Census(source, clock, since, cutoff - layout.window)
        return Closed(self.census, clock, layout.window, cutoff, since)

    def write(self, notes: dict[str, Any]) -> None:
        """After the run: say what was left out, and note where the next is to begin."""
        if (census := self.census) is None:
            return
        (old, _, later), (oldest, newest, waiting) = census.counts.tolist(), census.times.tolist()
        if old:
            notice(
                f"Passed over {old:,} clicks up to {moment(self.before['newest'])}, where the model had got to."
            )
        if later:
            notice(
                f"Held back {later:,} clicks from {moment(waiting)} on; --resume learns them once their window closes."
            )
        if (missed := self.before.get("waiting")) is not None and missed < oldest:
            notice(
                f"The last run held back clicks from {moment(missed)} on, but this data starts at {moment(oldest)}. "
                f"To learn those between, resume on their files with --again --until '{moment(oldest)}'."
            )
        if newest >= self.before.get("newest", -math.inf):
            notes[NOTE] = {"newest": newest, "waiting": waiting if later else None}


def duration(window: Any) -> float:
    seconds = window.total_seconds() if hasattr(window, "total_seconds") else parse_duration(window)
    if not seconds > 0:
        raise InputError(f"--window {window}: give a time above 0, such as 7d")
    return seconds


class _Census(View):
    """Counts the rows before, within and after a period, as a full pass goes by."""

    def __init__(self, source: Source, clock: Clock, since: float, until: float) -> None:
        super().__init__(source)
        self.clock, self.edges = clock, np.array([since, max(since, until)])
        self.counts, self.times = np.zeros(3, np.int64), np.full(3, np.nan)

    def stream(self, work: Callable[[Batch], T], columns: Any = None, **how: Any) -> Iterator[T]:
        if how.get("peek"):
            yield from self.source.stream(work, columns, **how)
            return
        counts, oldest, newest, waiting = np.zeros(3, np.int64), math.inf, -math.inf, math.inf
        for times, result in self.source.stream(lambda b: (self.clock.read(b), work(b)), columns, **how):
            times = times[~np.isnan(times)]
            place = np.searchsorted(self.edges, times, "right")
            counts += np.bincount(place, minlength=3)
            oldest, newest = times.min(initial=oldest), times[place == 1].max(initial=newest)
            waiting = times[place == 2].min(initial=waiting)
            yield result
        self.counts, self.times = counts, np.array([oldest, newest, waiting])
