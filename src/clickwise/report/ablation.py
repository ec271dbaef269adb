"""The page of `ablate`."""

from pathlib import Path

from clickwise.report.blocks import Table
from clickwise.report.charts import Axis, intervals
from clickwise.report.page import Page, Section
from clickwise.training.ablation import Ablation


def ablation_page(found: Ablation) -> Page:
    names, costs, low, high = zip(*found.columns, strict=True)
    axis = Axis("Rise in log loss", format=".2~%")
    chart = intervals(
        "What dropping each column costs",
        names,
        costs,
        low,
        high,
        axis,
        "Lines are 95% intervals.",
        reference=0,
        wide=True,
    )
    scored = f"{found.rows:,} rows, with a progressive log loss of {found.log_loss:.5f} on every column."
    return Page(
        f"The columns of {Path(found.source).name}",
        found.sentence(),
        Section("", f"{scored} {found.caution()}", chart),
        Section("Every column", Table(*found.table(), limit=len(names))),
    )
