"""The charts that the pages of one model and of several share."""

from collections.abc import Sequence

import numpy as np

from clickwise.evaluation.changes import Slicing
from clickwise.evaluation.findings import Findings, reliability
from clickwise.evaluation.metrics import Metrics
from clickwise.evaluation.timeline import DAY, HOUR
from clickwise.report import theme
from clickwise.report.blocks import Chart
from clickwise.report.charts import Axis, Series, lines
from clickwise.report.page import Section
from clickwise.training.doubt import Doubt

MOST_LINES = 8
EVENTS_A_POINT = 400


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
        charts.insert(0, _changes(findings, x, axis, per))
    return charts


def _changes(findings: Findings, x: np.ndarray, axis: Axis, per: str) -> Chart:
    """Differences are small beside their noise, so stretches with few events are drawn together."""
    timeline = findings.timeline
    events = np.cumsum(np.minimum(timeline.positives, timeline.weight - timeline.positives))
    steps = max(min(events[-1] // EVENTS_A_POINT, 1e6), 3)
    _, point = np.unique(np.minimum(events / max(events[-1], 1) * steps, steps - 1) // 1, return_inverse=True)
    totals = np.nan_to_num(timeline.measures["log_loss"].value) * timeline.weight
    losses, middles = [np.bincount(point, own) for own in totals], np.bincount(point, x) / np.bincount(point)
    with np.errstate(invalid="ignore", divide="ignore"):
        series = [
            Series(findings.variants[v], middles, losses[v] / losses[0] - 1, color=_color(findings, v))
            for v in (0, *findings.ranked()[:MOST_LINES])
        ]
    series[0] = series[0]._replace(style="dashed")
    title = f"Change in log loss {per if len(middles) > 0.8 * len(x) else 'along the log'}"
    return lines(title, series, axis, Axis("Change", "+~%"))


def _color(findings: Findings, variant: int) -> str:
    """One colour for each variant throughout the page, the best first."""
    if len(findings.variants) == 1:
        return theme.BLUE
    return theme.PALETTE[findings.ranked().index(variant) % len(theme.PALETTE)] if variant else theme.GREY


def _rates(timeline: Slicing, x: np.ndarray, variant: int) -> list[Series]:
    weight = np.where(timeline.weight > 0, timeline.weight, np.nan)
    observed = Series("observed", x, timeline.positives / weight, color=theme.INK)
    return [observed, Series("predicted", x, timeline.predicted[variant] / weight, color=theme.PALETTE[4])]


def _duration(seconds: int) -> str:
    unit, name = next(pair for pair in ((DAY, "day"), (HOUR, "hour"), (60, "minute")) if seconds >= pair[0])
    return name if seconds == unit else f"{seconds // unit:,} {name}s"


def _reliability(metrics: dict[str, Metrics]) -> Chart | None:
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


def trust(metrics: dict[str, Metrics], doubt: Doubt | None) -> Section:
    """Reliability, and error against uncertainty."""
    charts = [_reliability(metrics)]
    if doubt is not None:
        note = (
            f"Median and quartiles on {doubt.rows:,} rows whose labels were redrawn from a fitted "
            "model, so that the truth is known. A rising line means that the score can be trusted."
        )
        series = [
            Series("error", np.linspace(0.05, 0.95, len(doubt.median)), doubt.median, doubt.low, doubt.high)
        ]
        x, y = Axis("Rank of the uncertainty score", "%", domain=(0, 1)), Axis("Error in log odds", zero=True)
        charts.append(lines("Error against uncertainty", series, x, y, note))
    return Section("How far to trust a prediction", *charts)
