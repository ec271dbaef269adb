"""`cw.train` and `cw.load`."""

from typing import Any

from clickwise import storage
from clickwise.evaluation.calibration import Calibrator
from clickwise.features.signals import vet_model
from clickwise.model.model import Model


def train(data: Any, label: Any = None, **options: Any) -> Model:
    """Learn a model in one pass over a file, a folder, a frame, an array or a list of dicts.

    The keywords mirror the options of `clickwise train`: `ignore="id"`, `cross=["site:ad"]`, `l1=1`,
    `resume="old.cw"` and so on. The schema is inferred, and settings that are left out are tuned.
    For data in memory, `label` and `weight` may be arrays in place of columns' names.
    `model.metrics` gives the progressive validation, and `report="train.html"` writes it as a page.
    """
    from clickwise.report.reporter import Reporter
    from clickwise.training.fit import fit

    reporter = Reporter.asked(options.pop("report", None), options.pop("slice", None))
    run = fit(data, {"label": label, **options}, reporter)
    if reporter:
        reporter.write(run.model, run.metrics, trained=True)
    return run.model


def load(path: storage.PathLike, **registry: Any) -> Any:
    """The `Model`, `Bandit` or `Calibrator` in a file.

    With `signals=` (and `platform=`, `domain=`), a registry vets a model.
    """
    stored = storage.load(path)
    if stored.kind == "calibrator":
        return Calibrator.restore(stored.meta, stored.arrays)
    if stored.kind == "bandit":
        from clickwise.bandits.bandit import Bandit

        return Bandit.from_stored(stored)
    model = Model.from_stored(stored)
    vet_model(model.schema, **registry)
    return model
