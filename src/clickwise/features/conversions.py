"""Outcomes given as the time of a conversion, which may come long after its click."""

import datetime
import math

import numpy as np

from clickwise.data.arrays import nulls_of
from clickwise.data.batch import Batch
from clickwise.errors import notice
from clickwise.features.schema import Roles, Schema

_STRAY = 0.005  # the share of the latest times that may be mistakes


def read_times(batch: Batch, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """When each row was clicked, and when it converted or else NaN."""
    time, converted_at = str(roles.time), str(roles.converted_at)
    clicked, converted = (batch.times(name, roles.time_style) for name in (time, converted_at))
    batch.reject(np.isnan(clicked), time, lambda cell: "the time of the click is missing")
    cause = f"the conversion is before its click in {time!r}; where there is none, leave the cell empty"
    batch.reject(converted < clicked, converted_at, cause)
    if roles.label in batch.columns:
        labels, timed = batch.labels(roles.label, roles.positive) > 0, ~np.isnan(converted)
        batch.reject(labels & ~timed, converted_at, f"{roles.label!r} has the event, so it needs a time")
        batch.reject(timed & ~labels, converted_at, f"{roles.label!r} has no event, so it can have no time")
    return clicked, converted


def labels(batch: Batch, roles: Roles) -> np.ndarray:
    """1 for a conversion within the window. Until the style of times is known, 1 for any."""
    if roles.time not in batch.columns:
        return (~nulls_of(batch.texts(str(roles.converted_at)))).astype(np.float32)
    clicked, converted = read_times(batch, roles)
    return (converted - clicked <= (roles.window or math.inf)).astype(np.float32)


def hint(schema: Schema, name: str) -> str:
    """What else a column that gives the label away may be for."""
    if schema.roles.converted_at:
        return "" if schema.roles.label else f"; if it is the outcome itself, give --label {name}"
    times = [column.name for column in schema.columns if column.kind == "time"]
    if name not in times:
        return ""
    time = schema.roles.time or next((other for other in times if other != name), "COL")
    return (
        f". If it is when the event came, recent rows may still be waiting for theirs: add --time {time} "
        f"--converted-at {name} --window 7d to learn only settled rows, or fit them all with `clickwise em delay`"
    )


def thinned(times: np.ndarray) -> np.ndarray:
    """Enough of the times for `latest_time`: some from all over, and the extremes."""
    known = times[np.isfinite(times)]
    return known if len(known) < 1000 else np.append(known[:: len(known) // 500], [known.min(), known.max()])


def latest_time(times: np.ndarray) -> float:
    """The last moment that a log is known to cover, from its clicks' and conversions' times.

    One mistyped date would make every click look old, and every pending conversion look like none.
    A cut-off that is too early only loses the few events after it.
    """
    first, late, last = np.quantile(times, [_STRAY, 1 - _STRAY, 1], method="lower").tolist()
    if len(times) > 20 and last - late > max(0.2, 20 / len(times)) * (late - first):
        notice(f"A few times, up to {moment(last)}, lie far beyond the rest, and do not set the cut-off.")
        return late
    return last


def is_calendar(seconds: float) -> bool:
    """Times that all fall in the first weeks of 1970 are plain numbers, in a unit of the user's own."""
    return abs(seconds) >= 1e7


def moment(seconds: float) -> str:
    """A time as --cutoff takes it."""
    if not is_calendar(seconds):
        return f"{seconds:.10g}"
    return str(datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=math.floor(seconds)))
