"""`--report` on a run of one model. The charts' libraries load only when the page is written."""

from clickwise.errors import InputError
from clickwise.evaluation.metrics import Summary
from clickwise.features.layout import Columns
from clickwise.model.model import Model
from clickwise.report.page import check_path
from clickwise.storage import PathLike
from clickwise.training.observer import Observer


class Reporter(Observer):
    """Watches a run, and then writes its page."""

    def __init__(self, path: PathLike, slices: Columns | None, time: str | None = None) -> None:
        check_path(path)
        super().__init__(slices, time=time)
        self.path = path

    @staticmethod
    def asked(path: PathLike | None, slices: Columns | None, time: str | None = None) -> "Reporter | None":
        if path is None and slices:
            raise InputError("--slice says how to divide a report; add --report FILE.html")
        return None if path is None else Reporter(path, slices, time)

    def write(self, model: Model, summary: Summary, trained: bool) -> None:
        from clickwise.report.model import model_page

        model_page(model, self, summary, trained).save(self.path)
