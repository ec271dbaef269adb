"""The grid of McMahan et al. (2013): a row for each variant and metric, a column for each slice."""

from typing import Any

import altair as alt
import numpy as np

from clickwise.evaluation.changes import METRICS, Slicing
from clickwise.evaluation.findings import Findings, percent
from clickwise.report import theme
from clickwise.report.blocks import Block, Chart, embed

_CONTROLS = """
<form class="controls">
<label>Slices <select name="column"></select></label>
<label>Filter <input name="pattern" type="search" placeholder="regular expression" autocomplete="off"
 autocapitalize="off" spellcheck="false"></label>
<label>Sort <select name="sort"><option value="size">Size<option value="name">Name</select></label>
<label>Width <select name="width"><option value="weight">Impressions<option value="positives">Clicks
<option value="equal">Equal</select></label>
<label>Colour range <select name="range"></select></label>
<fieldset></fieldset>
</form>
<div class="bands"></div>
<div class="key"><span>better</span><i></i><span>worse</span><span class="quiet"><i></i> within noise</span>
<output></output></div>
<div class="tip" role="tooltip" hidden></div>
"""
RANGES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0)


class Grid(Block):
    """The interactive grid. As a picture, it shows log loss by the column that it opens on."""

    assets = ("grid.css", "grid.js")

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        # Open where there is most to see: on the winner's worst loss, or else on anyone's.
        losses = sorted(findings.losses(), key=lambda cell: cell.variant != findings.winner)
        self.first = next(s for s in findings.slicings if not losses or s.name == losses[0].column)
        # Full colour is for a large change among the variants worth having; a hopeless one may saturate.
        measure = self.first.measures["log_loss"]
        contenders = np.array([cell.verdict != "worse" for cell in findings.overall()])
        clear = measure.verdict != 0
        clear &= contenders[:, None] | (not clear[contenders].any())
        large = np.quantile(np.nan_to_num(np.abs(measure.change[clear])), 0.9) if clear.any() else 0.05
        self.range = next((limit for limit in RANGES if limit >= large), RANGES[-1])

    def html(self) -> str:
        data = {
            "variants": self.findings.variants,
            "order": self.findings.ranked(),
            "metrics": METRICS,
            "total": _plain(self.findings.total),
            "slicings": [_plain(slicing) for slicing in self.findings.slicings],
            "first": [slicing is self.first for slicing in self.findings.slicings].index(True),
            "ranges": RANGES,
            "range": self.range,
        }
        return f'<div class="grid">{_CONTROLS}{embed(data)}</div>'

    def chart(self) -> Chart:
        """The grid as a still chart."""
        slicing, names = self.first, self.findings.variants
        edges = np.r_[0, np.cumsum(slicing.weight)] / slicing.weight.sum()
        cells = [
            {
                "variant": names[variant],
                "left": edges[index],
                "right": edges[index + 1],
                "change": 0 if cell.verdict == "within noise" else cell.change,
                "text": f"{cell.slice[:9]}\n{percent(cell.change)}" if share > 0.08 else "",
            }
            for index, share in enumerate(np.diff(edges))
            for variant in self.findings.ranked()
            for cell in [self.findings.cell(variant, slicing, index)]
        ]
        colors = alt.Scale(
            domain=[-self.range, 0, self.range],
            range=["#3d9bd1", theme.RULE, "#f07f24"],
            clamp=True,
            interpolate="rgb",
        )
        base = alt.Chart({"values": cells}).encode(
            x=alt.X("left:Q", title=f"Share of impressions, by {slicing.name}").axis(format="%", grid=False),
            y=alt.Y("variant:N", sort=None, title=None).scale(paddingInner=0.1),
        )
        fill = alt.Color("change:Q", scale=colors).legend(format="+%", orient="right")
        boxes = base.mark_rect(stroke="white", strokeWidth=0.3).encode(x2="right:Q", color=fill)
        texts = base.mark_text(align="left", dx=4, dy=-6, lineBreak="\n", color=theme.INK).encode(
            text="text:N"
        )
        layers = alt.layer(boxes, texts, height=40 * (len(names) - 1))
        losses = [
            f"“{c.variant}” loses in {c.place} ({percent(c.change)})." for c in self.findings.losses()[:2]
        ]
        note = " ".join([f"Against “{names[0]}”. Grey is within noise.", *losses])
        return Chart("Change in log loss by slice", layers, note)


def _plain(slicing: Slicing) -> dict[str, Any]:
    measures = {
        metric: {"value": m.value.round(9), "change": m.change.round(8), "error": m.error.round(8)}
        | {"verdict": m.verdict}
        for metric, m in slicing.measures.items()
    }
    counts = {"weight": slicing.weight, "positives": slicing.positives}
    return {"name": slicing.name, "slices": slicing.slices, **counts, "measures": measures}
