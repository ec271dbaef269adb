"""The page of `allocate`: each test's verdict, rates and next split."""

from clickwise.bandits.allocation import Allocation, Test
from clickwise.report import theme
from clickwise.report.blocks import Table
from clickwise.report.charts import Axis, bars, intervals
from clickwise.report.page import Page, Section

MOST_DRAWN = 12
MOST_LISTED = 1000


def allocation_page(result: Allocation) -> Page:
    tests = result.tests
    if len(tests) == 1:
        return Page("Traffic split", tests[0].message, _section(tests[0], alone=True))
    verdicts = Table(["Test", "Verdict"], ([test.test, test.message] for test in tests), MOST_LISTED)
    drawn = [_section(test, alone=False) for test in tests[:MOST_DRAWN]]
    rest = f" The first {MOST_DRAWN} are drawn." * (len(tests) > MOST_DRAWN)
    return Page("Traffic split", f"{result.tally}.{rest}", *drawn, Section("All verdicts", verdicts))


def _section(test: Test, alone: bool) -> Section:
    arms = sorted(test.arms, key=lambda arm: -arm.share)
    names, means, lows, highs, shares = zip(
        *((a.arm, a.mean, a.low, a.high, a.share) for a in arms), strict=True
    )
    colors = [theme.BLUE if name == test.leader else theme.GREY for name in names]
    rate = Axis("Rate", ".3~p")
    return Section(
        "" if alone else str(test.test),
        None if alone else test.message,
        intervals("Rate, with its 95% interval", names, means, lows, highs, rate, colors=colors),
        bars("Next share of the traffic", names, shares, Axis("Share", ".0%", domain=(0, 1)), colors=colors),
        Table(*test.shown()),
    )
