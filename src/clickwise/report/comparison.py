"""The page of `compare`, and the sections that the pages of single models share with it."""

from collections.abc import Sequence

import numpy as np

from clickwise.evaluation.breakdown import LEAST_ROWS, OTHER
from clickwise.evaluation.changes import Slicing
from clickwise.evaluation.findings import Findings, percent, reliability
from clickwise.evaluation.metrics import Metrics
from clickwise.evaluation.timeline import DAY, HOUR
from clickwise.report import theme
from clickwise.report.blocks import Chart, Table
from clickwise.report.charts import Axis, Series, lines
from clickwise.report.grid import Grid
from clickwise.report.page import Page, Section

MOST_LINES = 8


def comparison_page(findings: Findings, title: str, method: str, *more: Chart | None) -> Page:
    """`method` is a sentence on how the rows were scored."""
    control, winner = findings.variants[0], findings.variants.index(findings.winner)
    guide = (
        f"Change from “{control}” on the same rows; lower is better. A column is a slice, as wide as its "
        f"traffic. Point at a cell for counts and intervals. Slices under {LEAST_ROWS} rows are in {OTHER}."
    )
    shown = list(dict.fromkeys([0, winner or _by_loss(findings)[0]]))
    curves = reliability_chart({findings.variants[v]: findings.metrics[v] for v in shown})
    return Page(
        title,
        findings.sentence(),
        Section("By slice", guide, Grid(findings)) if findings.slicings else None,
        Section("In total", method, _totals(findings)),
        Section("Losses that the totals hide", _losses(findings)),
        Section("Over time", *time_charts(findings, winner)),
        Section("How far to trust a prediction", curves, *more),
    )


def _by_loss(findings: Findings) -> list[int]:
    """The variants other than the control, best first."""
    return (1 + np.argsort(findings.total.measures["log_loss"].value[1:, 0], kind="stable")).tolist()


def _totals(findings: Findings) -> Table:
    rows = [
        [
            cell.variant,
            f"{summary.log_loss:.5f}",
            *([percent(cell.change), f"{percent(cell.low)} to {percent(cell.high)}"] if v else ["", ""]),
            cell.verdict if v else "control",
            "-" if summary.auc is None else f"{summary.auc:.4f}",
            f"{summary.squared_error:.5f}",
            f"{summary.predicted_rate / summary.observed_rate:.3f}" if summary.positives else "-",
        ]
        for v, (cell, summary) in enumerate(zip(findings.overall(), findings.summaries.values(), strict=True))
    ]
    headings = ["Variant", "Log loss", "Change", "95% interval", "Verdict", "AUC", "Squared error"]
    return Table([*headings, "Predicted / observed"], [rows[v] for v in [0, *_by_loss(findings)]])


def _losses(findings: Findings) -> Table | None:
    rows = [
        [c.variant, c.place, c.rows, percent(c.change), f"{percent(c.low)} to {percent(c.high)}"]
        for c in findings.losses()
    ]
    return Table(["Variant", "Slice", "Rows", "Log loss", "95% interval"], rows, limit=20) if rows else None


def time_charts(findings: Findings, main: int = 0) -> Sequence[Chart]:
    """Metrics by stretch of time. `main` is the variant that the charts with room for one show."""
    timeline, names = findings.timeline, findings.variants
    if len(timeline.slices) < 2:
        return []
    timed = timeline.name == "time"
    per = f"by {_duration(findings.step)}" if timed else f"per {findings.step:,} rows"
    x = np.array(timeline.slices) + (0 if timed else timeline.rows)
    axis = Axis("Time (UTC)", time=True) if timed else Axis("Rows", "~s", zero=True)

    def series(values: np.ndarray, variants: Sequence[int]) -> list[Series]:
        return [Series(names[v], x, values[v], color=_color(findings, v)) for v in dict.fromkeys(variants)]

    loss, ranking = timeline.measures["log_loss"], timeline.measures["auc_loss"]
    charts = [
        lines(f"Log loss {per}", series(loss.value, [0, main]), axis, "Log loss"),
        lines(f"AUC {per}", series(1 - ranking.value, [0, main]), axis, "AUC"),
        lines(f"Predicted and observed rate {per}", _rates(timeline, x, main), axis, Axis("Rate", "~%")),
    ]
    if len(names) > 1:
        changes = series(loss.change, [0, *_by_loss(findings)[:MOST_LINES]])
        changes[0] = changes[0]._replace(style="dashed")
        charts.insert(0, lines(f"Change in log loss {per}", changes, axis, Axis("Change", "+~%")))
    return charts


def _color(findings: Findings, variant: int) -> str:
    """One colour for each variant throughout the page, the best first."""
    if len(findings.variants) == 1:
        return theme.BLUE
    return theme.PALETTE[_by_loss(findings).index(variant) % len(theme.PALETTE)] if variant else theme.GREY


def _rates(timeline: Slicing, x: np.ndarray, variant: int) -> list[Series]:
    weight = np.where(timeline.weight > 0, timeline.weight, np.nan)
    observed = Series("observed", x, timeline.positives / weight, color=theme.INK)
    return [observed, Series("predicted", x, timeline.predicted[variant] / weight, color=theme.PALETTE[4])]


def _duration(seconds: int) -> str:
    unit, name = next(pair for pair in ((DAY, "day"), (HOUR, "hour"), (60, "minute")) if seconds >= pair[0])
    return name if seconds == unit else f"{seconds // unit:,} {name}s"


def reliability_chart(metrics: dict[str, Metrics]) -> Chart | None:
    """Observed against predicted rate for one model, or for a control and another."""
    curves = {name: reliability(m) for name, m in metrics.items() if m.summary().auc is not None}
    if not curves:
        return None
    predicted = np.concatenate([curve.predicted for curve in curves.values()])
    ends = np.array([predicted.min(), predicted.max()])
    log = bool(ends[1] > 30 * ends[0])
    colors = [theme.GREY, theme.BLUE][-len(curves) :]
    series = [Series(n, *c, "marked", color) for (n, c), color in zip(curves.items(), colors, strict=True)]
    series.append(Series("perfectly calibrated", ends, ends, style="dashed", color=theme.INK))
    note = "Rows grouped by their prediction, with 95% intervals. Points on the dashed line are true."
    x, y = (Axis(f"{name} rate", "~%", log=log) for name in ("Predicted", "Observed"))
    return lines("Reliability", series, x, y, note)
