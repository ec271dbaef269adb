"""What a row says beside its features: its label, weight, base margin, group and time."""

import numpy as np
import pyarrow as pa

from clickwise.data.batch import Batch
from clickwise.data.values import plain_numbers
from clickwise.features import conversions, placement
from clickwise.features.bags import only_item
from clickwise.features.keys import ID
from clickwise.features.scalars import keys_of
from clickwise.features.schema import Roles

MAX_WEIGHT = 1e15


def targets(batch: Batch, roles: Roles, outcomes: bool) -> dict[str, np.ndarray]:
    """Those arrays of `Rows`. Without `outcomes`, only what a prediction needs."""
    found = {}
    if roles.base:
        found["base"] = _base(batch, roles.base, roles.base_scale)
    if roles.slice:
        found["slice_keys"] = slice_keys(batch, roles.slice)
    if outcomes:
        found["labels"], weights = _outcomes(batch, roles)
        if roles.position in batch.columns:
            placement.looks(batch, roles)  # for its rejections
        if roles.group in batch.columns:
            found["groups"] = keys_of(batch.column(roles.group), "", ID)
        if roles.time in batch.columns:
            found["times"] = batch.times(roles.time, roles.time_style)
        if batch.bad is not None:
            weights = np.where(batch.bad, 0, 1 if weights is None else weights)
        if weights is not None:
            found["weights"] = weights.astype(np.float32)
    return found


def slice_keys(batch: Batch, name: str) -> np.ndarray:
    """The keys that a column would have as a category."""
    cells = batch.column(name)
    return keys_of(only_item(batch, name) if pa.types.is_nested(cells.type) else cells, name, ID)


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.clip(np.log(probabilities) - np.log1p(-probabilities), -35.0, 35.0)


def _base(batch: Batch, name: str, scale: str) -> np.ndarray:
    values = batch.numbers(name)
    if scale == "probability":
        values = log_odds(values)
    if scale != "offset" and (wrong := np.isnan(values)).any():
        cause = "a score must lie between 0 and 1 (for log-odds, use --base)"
        batch.reject(wrong, name, cause if scale == "probability" else "the score is missing")
    return np.clip(np.nan_to_num(values), -1e6, 1e6).astype(np.float32)


def _reject_labels_read_as_tags(batch: Batch) -> None:
    for row in np.flatnonzero(np.isnan(plain_numbers(batch.column(":label")))).tolist():
        if (tag := batch.column(":tag")[row].as_py()) in ("1", "+1", "-1", "0"):
            why = f"the label is missing, for a word that touches the bar is a tag; put a space after {tag}"
            batch.reject(row, None, why)


def _outcomes(batch: Batch, roles: Roles) -> tuple[np.ndarray, np.ndarray | None]:
    weights = None
    if roles.weight in batch.columns:
        weights = batch.numbers(roles.weight)
        if (wrong := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
            batch.reject(wrong, roles.weight, f"a weight must be a number from 0 to {MAX_WEIGHT:g}")
    if roles.successes and roles.trials:
        successes, trials = batch.counts(roles.successes), batch.counts(roles.trials)
        if (wrong := successes > trials).any():
            batch.reject(wrong, roles.successes, f"there are more successes than {roles.trials!r} has trials")
        shares = np.minimum(successes / np.maximum(trials, 1), 1).astype(np.float32)
        return shares, trials if weights is None else np.minimum(trials * weights, MAX_WEIGHT)
    if roles.converted_at:
        return conversions.labels(batch, roles), weights
    if roles.label == ":label" and ":tag" in batch.columns:
        _reject_labels_read_as_tags(batch)
    return batch.labels(str(roles.label), roles.positive), weights
