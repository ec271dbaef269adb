"""The clicks of a log whose conversion window has closed, so that their labels can change no more."""

from typing import Any

import numpy as np

from clickwise.data.batch import Batch
from clickwise.data.source import Source
from clickwise.data.times import parse_moment, read_times
from clickwise.errors import InputError, notice
from clickwise.features import conversions
from clickwise.features.schema import Roles
from clickwise.model.period import Between, Clock


def find_cutoff(source: Source, clock: Clock, converted_at: str, given: Any) -> float:
    """When the log was taken: as given, or else its latest click or conversion."""
    if given is not None:
        return parse_moment(given)
    if not source.rereadable:
        raise InputError(f"{source.name} can be read only once, so say when the log was taken with --cutoff")

    def some(batch: Batch) -> np.ndarray:
        times = np.append(clock.read(batch), read_times(batch, converted_at, clock.style))
        return conversions.thinned(times)

    times = np.concatenate([[], *source.stream(some, [clock.name, converted_at], peek=True)])
    if not len(times):
        raise InputError(f"{source.name} has no rows with a time in {clock.name!r}")
    return conversions.latest_time(times)


class Closed(Between):
    """The clicks from `since` on whose window had closed by the cut-off."""

    def __init__(
        self, source: Source, clock: Clock, window: float, cutoff: float, since: float = -np.inf
    ) -> None:
        super().__init__(source, clock, since, cutoff - window)
        self.closed = True  # views of this one inherit it
        if not any(self.stream(len, [clock.name], peek=True)):
            new = "new " * bool(np.isfinite(since))
            raise InputError(
                f"no {new}click's window has closed: {self.name} has no rows. The log is taken to be complete up "
                f"to {conversions.moment(cutoff)}; if it is so for longer, give --cutoff"
                + ", or else a shorter --window"
                * (not new)
            )


def for_scoring(source: Source, whole: Source, roles: Roles, cutoff: Any) -> Source:
    """The rows of `source`, which is part of `whole`, that can judge a model with these roles."""
    if not roles.converted_at:
        if cutoff is not None:
            raise InputError("--cutoff is for a model whose labels come from --converted-at")
        return source
    if getattr(source, "closed", False):
        return source
    if roles.window is None:
        notice(
            "Conversions that are still pending count as none, so recent clicks make the model look too high."
        )
        return source
    clock = Clock(str(roles.time), roles.time_style)
    closed = Closed(source, clock, roles.window, find_cutoff(whole, clock, roles.converted_at, cutoff))
    notice(
        f"Scoring the clicks before {conversions.moment(closed.until)}; the windows of later ones are still open."
    )
    return closed
