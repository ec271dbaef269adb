"""The general charts. Each takes plain sequences or arrays, and leaves out points that are not finite."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import altair as alt
import numpy as np

from clickwise.report import theme
from clickwise.report.blocks import Chart

MOST_POINTS = 1500  # of one series; a screen shows no more, so longer ones are thinned evenly
MOST_BARS = 40
_TIME_TICKS = {"minutes": "%H:%M", "hours": "%H:%M", "date": "%b %-d", "week": "%b %-d", "month": "%b %Y"}


class Axis(NamedTuple):
    """`format` is d3's, such as ".1%". With `time`, values are seconds since 1970, shown in UTC."""

    title: str
    format: str = ""
    log: bool = False
    zero: bool = False
    time: bool = False
    domain: tuple[float, float] | None = None
    ticks: Sequence[float] = ()


class Series(NamedTuple):
    """Points to draw. `low` and `high` add a band, or whiskers where the points are marked.

    A "line" is plain, "marked" adds its points, "points" has no line, "dashed" is for a reference,
    and "steps" is a filled histogram whose x are the middles of its bins.
    """

    name: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    style: Literal["line", "marked", "points", "dashed", "steps"] = "line"
    color: str | None = None  # the default is the palette's next, and grey for "dashed" and "steps"


def lines(
    title: str, series: Sequence[Series], x: Axis | str, y: Axis | str, note: str = "", *, wide: bool = False
) -> Chart:
    """Series over a shared pair of axes, with a legend if there are several."""
    x, y = _axis(x, [s.x for s in series]), _axis(y, [s.y for s in series])
    fresh = iter(theme.PALETTE * len(series))
    colors = {
        s.name: s.color or (theme.GREY if s.style in ("dashed", "steps") else next(fresh)) for s in series
    }
    room = 30 + 6 * min(max(map(len, colors), default=0), 28)
    legend = alt.Legend(
        columns=alt.ExprRef(f"max(1, floor(((containerSize()[0] || 700) - 60) / {room}))"),
        labelLimit=200,
        symbolType="circle",
    )
    color = alt.Color("name:N", scale=alt.Scale(domain=list(colors), range=list(colors.values())))
    base = alt.Chart().encode(
        x=_channel(alt.X, "x", x), color=color.legend(legend if len(colors) > 1 else None)
    )
    tips = [alt.Tooltip("name:N", title="Series")] * (len(colors) > 1) + [_tip("x", x), _tip("y", y)]
    dots = sum(len(s.x) for s in series if s.style == "points")
    layers = []
    for style in ("steps", "dashed", "line", "marked", "points"):
        rows = [row for s in series if s.style == style for row in _points(s, x, y)]
        if not rows:
            continue
        chart = base.properties(data=_data(rows))
        if any("low" in row for row in rows):
            spread = chart.encode(y=_channel(alt.Y, "low", y), y2="high:Q")
            whiskers = style in ("marked", "points")
            layers.append(spread.mark_rule(opacity=0.6) if whiskers else spread.mark_area(opacity=0.16))
        chart = chart.encode(y=_channel(alt.Y, "y", y))
        if style == "steps":
            layers.append(chart.mark_area(interpolate="step", opacity=0.45))
        elif style != "points":
            layers.append(chart.mark_line(strokeWidth=2, strokeDash=[5, 4] if style == "dashed" else [1, 0]))
        # Unmarked lines get unseen points, for the pointer to find.
        size, opacity = {"marked": (36, 1), "points": (40, 0.9) if dots < 200 else (14, 0.45)}.get(
            style, (120, 0)
        )
        layers.append(chart.mark_circle(size=size, opacity=opacity).encode(tooltip=tips))
    return Chart(title, alt.layer(*layers or [base.properties(data=_data([])).mark_point()]), note, wide=wide)


def scatter(
    title: str, series: Sequence[Series], x: Axis | str, y: Axis | str, note: str = "", *, wide: bool = False
) -> Chart:
    """Like `lines`, with series of the default style drawn as points."""
    series = [s._replace(style="points") if s.style == "line" else s for s in series]
    return lines(title, series, x, y, note, wide=wide)


def bars(
    title: str,
    labels: Sequence[str],
    values: Any,
    axis: Axis | str,
    note: str = "",
    *,
    colors: Sequence[str] | None = None,
    wide: bool = False,
) -> Chart:
    """A horizontal bar for each of the first 40 labels, in the order given."""
    axis = _axis(axis, [values])._replace(zero=True)
    chart, note = _by_label(labels, {"value": values}, colors, note)
    tips = [alt.Tooltip("name:N", title="Name"), _tip("value", axis)]
    chart = chart.mark_bar(size=15, cornerRadiusEnd=2).encode(x=_channel(alt.X, "value", axis), tooltip=tips)
    return Chart(title, chart.properties(height=24 * min(len(labels), MOST_BARS)), note, wide=wide)


def intervals(
    title: str,
    labels: Sequence[str],
    values: Any,
    low: Any,
    high: Any,
    axis: Axis | str,
    note: str = "",
    *,
    reference: float | None = None,
    colors: Sequence[str] | None = None,
    wide: bool = False,
) -> Chart:
    """An estimate and its interval for each of the first 40 labels, with a rule at `reference`."""
    axis = _axis(axis, [low, high])
    chart, note = _by_label(labels, {"value": values, "low": low, "high": high}, colors, note)
    ends = [_tip("low", axis._replace(title="From")), _tip("high", axis._replace(title="To"))]
    chart = chart.encode(tooltip=[alt.Tooltip("name:N", title="Name"), _tip("value", axis), *ends])
    layers = [
        chart.mark_rule(strokeWidth=2).encode(x=_channel(alt.X, "low", axis), x2="high:Q"),
        chart.mark_circle(size=70, opacity=1).encode(x=_channel(alt.X, "value", axis)),
    ]
    if reference is not None:
        rule = alt.Chart(_data([{"value": reference}])).mark_rule(color=theme.MUTED, strokeDash=[4, 3])
        layers.insert(0, rule.encode(x=_channel(alt.X, "value", axis)))
    return Chart(title, alt.layer(*layers, height=26 * min(len(labels), MOST_BARS)), note, wide=wide)


def _axis(axis: Axis | str, arrays: list[Any]) -> Axis:
    if isinstance(axis, str):
        return Axis(axis)
    if axis.log and not axis.ticks:  # Vega would draw nine lines to a decade
        values = np.concatenate([[], *arrays]).astype(float)
        powers = np.log10(values[np.isfinite(values) & (values > 0)])
        if len(powers) and (span := np.ptp(powers)) > 1:
            decades = range(int(powers.min()) - 2, int(powers.max()) + 2, 1 + int(span) // 10)
            steps = (1, 2, 5) if span < 3 else (1,)
            return axis._replace(ticks=[float(f"{step}e{power}") for power in decades for step in steps])
    return axis


def _data(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"values": rows}


def _channel(kind: Any, field: str, axis: Axis) -> Any:
    scale: dict[str, Any] = {"type": "utc" if axis.time else "log" if axis.log else "linear"}
    scale |= {"nice": False, "padding": 8} if axis.log or axis.time else {"zero": axis.zero}
    if axis.domain:
        scale |= {"domain": list(axis.domain), "clamp": True}
    ticks: dict[str, Any] = {"values": list(axis.ticks), "tickCount": 99} if axis.ticks else {"tickCount": 5}
    ticks["labelOverlap"] = "greedy"
    if axis.format or axis.time:
        ticks["format"] = axis.format or _TIME_TICKS
    stack = {} if axis.time else {"stack": None}
    return kind(f"{field}:{'T' if axis.time else 'Q'}", title=axis.title, scale=scale, axis=ticks, **stack)


def _tip(field: str, axis: Axis) -> alt.Tooltip:
    # Vega-Lite pastes this title into an expression, and escapes only its quotes.
    title = " ".join(axis.title.split()).replace("\\", "\\\\")
    if axis.time:
        return alt.Tooltip(f"{field}:T", title=title, timeUnit="utcyearmonthdatehoursminutes")
    return alt.Tooltip(f"{field}:Q", title=title, format=".3~p" if "%" in axis.format else ",.5~r")


def _points(series: Series, x: Axis, y: Axis) -> list[dict[str, Any]]:
    given = {"x": series.x, "y": series.y, "low": series.low, "high": series.high}
    columns = {name: np.asarray(values, float) for name, values in given.items() if values is not None}
    usable = np.ones(len(columns["x"]), bool)
    for name, axis in (("x", x), ("y", y)):
        usable &= np.isfinite(columns[name]) & ((columns[name] > 0) | (not axis.log))
    rows = np.flatnonzero(usable)
    if len(rows) > MOST_POINTS:
        spaced = np.geomspace if x.log and series.style != "points" else np.linspace
        rows = rows[np.unique(spaced(1, len(rows), MOST_POINTS).round().astype(int)) - 1]
    if y.log and "low" in columns and len(rows):  # a log axis has no zero for an interval to reach
        columns["low"] = np.maximum(columns["low"], columns["y"][rows].min() / 2)
    if x.time:
        columns["x"] = columns["x"] * 1000
    return [{"name": series.name, **_row(columns, row)} for row in rows.tolist()]


def _row(columns: dict[str, np.ndarray], row: int) -> dict[str, float | None]:
    return {name: float(v[row]) if np.isfinite(v[row]) else None for name, v in columns.items()}


def _by_label(
    labels: Sequence[str], columns: dict[str, Any], colors: Sequence[str] | None, note: str
) -> tuple[alt.Chart, str]:
    columns = {name: np.asarray(values, float) for name, values in columns.items()}
    rows = [
        {
            "name": str(label),
            "order": row,
            "color": colors[row] if colors else theme.BLUE,
            **_row(columns, row),
        }
        for row, label in enumerate(labels[:MOST_BARS])
    ]
    if len(labels) > MOST_BARS:
        note = f"{note} The first {MOST_BARS} of {len(labels):,}.".strip()
    # Rows are placed by number and labelled by look-up, so that two with the same label stay apart.
    text = f"{json.dumps([row['name'] for row in rows])}[datum.value]"
    axis = alt.Axis(labelExpr=text, labelLimit=150, labelColor=theme.INK, title=None)
    chart = alt.Chart(_data(rows)).encode(
        y=alt.Y("order:O", axis=axis), color=alt.Color("color:N", scale=None)
    )
    return chart, note
