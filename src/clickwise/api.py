"""`cw.train` and `cw.load`."""

from typing import Any

from clickwise import storage
from clickwise.model.model import Model


def train(data: Any, label: Any = None, **options: Any) -> Model:
    """Learn a model in one pass over a file, a folder, a frame, an array or a list of dicts.

    The keywords mirror the options of `clickwise train`: `ignore="id"`, `cross=["site:ad"]`, `l1=1`,
    `resume="old.cw"` and so on. The schema is inferred, and settings that are left out are tuned.
    For data in memory, `label` and `weight` may be arrays in place of columns' names.
    `model.metrics` gives the progressive validation.
    """
    from clickwise.training.fit import fit

    return fit(data, {"label": label, **options}).model


def load(path: storage.PathLike) -> Any:
    """The `Model` or `Bandit` in a file."""
    stored = storage.load(path)
    if stored.kind == "bandit":
        from clickwise.bandits.bandit import Bandit

        return Bandit.from_stored(stored)
    return Model.from_stored(stored)
