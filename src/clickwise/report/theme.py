"""The look of every chart."""

from typing import Any

INK, MUTED, RULE = "#1b2330", "#5d6878", "#e3e7ed"
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#a9b1bd"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three of Paul Tol's.
PALETTE = [BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, INK, "#882255", "#999933", "#332288"]

_LABELS = {"labelFontSize": 12, "labelColor": MUTED}
CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "aria": False,  # it describes each mark by an expression made of titles, which may be users' text
    "view": {"stroke": None},
    "range": {"category": PALETTE},
    "mark": {"color": BLUE},
    "title": {"anchor": "start", "fontSize": 15, "color": INK, "subtitleColor": MUTED, "offset": 12},
    "legend": {**_LABELS, "labelColor": INK, "orient": "top", "title": None, "symbolOpacity": 1},
    "axis": {
        **_LABELS,
        "titleFontSize": 12,
        "titleColor": MUTED,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelPadding": 6,
        "labelSeparation": 8,
        "gridColor": RULE,
        "domain": False,
        "ticks": False,
    },
}
