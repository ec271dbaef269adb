"""The page of `compare`."""

from pathlib import Path

from clickwise.evaluation.breakdown import LEAST_ROWS, OTHER
from clickwise.report import sections
from clickwise.report.blocks import Table
from clickwise.report.grid import Grid
from clickwise.report.page import Page, Section
from clickwise.training.compare import Comparison

CAUTION = (
    "Verdicts allow for the number of comparisons, so an interval may just miss zero and still be noise."
)


def comparison_page(comparison: Comparison) -> Page:
    names, losses = comparison.variants, comparison.losses_table()
    guide = (
        f"Change from “{names[0]}” on the same rows; lower is better. A column is a slice, as wide as its "
        f"traffic. Point at a cell for counts and intervals. Slices under {LEAST_ROWS} rows are in {OTHER}."
    )
    scored = "each scored before it was learned" if comparison.progressive else "scored and not learned"
    best = names.index(comparison.winner) or comparison.ranked()[0]
    return Page(
        f"{len(names)} {'variants' if comparison.progressive else 'models'} on {Path(comparison.source).name}",
        comparison.sentence(),
        Section("By slice", guide, Grid(comparison)),
        Section(
            "In total",
            f"{comparison.size}, {scored}. {CAUTION}",
            Table(*comparison.totals_table()),
        ),
        Section("Losses that the totals hide", Table(*losses, limit=20) if losses[1] else None),
        Section("Over time", *sections.time_charts(comparison, best)),
        sections.trust({names[v]: comparison.metrics[v] for v in (0, best)}, comparison.doubt),
        Section(
            "What was compared",
            Table(["Variant", "Settings"], zip(names, comparison.differences(), strict=True)),
        ),
    )
