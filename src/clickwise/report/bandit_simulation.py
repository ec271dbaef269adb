"""The page of `simulate`: click rate, regret, each arm's share, and the posteriors."""

import numpy as np
from scipy import stats

from clickwise.bandits.simulation import Outcome, Simulation
from clickwise.report import theme
from clickwise.report.blocks import Chart, Table
from clickwise.report.charts import Axis, Series, lines
from clickwise.report.page import Page, Section

MOST_ARMS = len(theme.PALETTE)
_ROUND = Axis("Round", "~s", log=True)


def simulation_page(result: Simulation) -> Page:
    best = min(result.regret, key=result.regret.__getitem__)
    lead = (
        f"Over {result.runs:,} runs of {result.marks[-1]:,} rounds, {best} lost the fewest clicks: "
        f"{result.regret[best]:,.1f} a run against always playing the best of {len(result.rates):,} arms."
    )
    overall = Section("", Table(*result.shown()), _click_rate(result), _regret(result))
    arms = np.argsort(-result.rates, kind="stable")[:MOST_ARMS]
    labels = {int(arm): f"arm {arm + 1} ({100 * result.rates[arm]:.3g}%)" for arm in arms}
    cut = f"The {MOST_ARMS} arms that start best." if len(result.rates) > MOST_ARMS else None
    each = (
        Section(name, cut, _shares(name, outcome, result.marks, labels), _posteriors(name, outcome, labels))
        for name, outcome in result.outcomes.items()
    )
    return Page("Bandit policies side by side", lead, overall, *each)


def _click_rate(result: Simulation) -> Chart:
    marks = result.marks
    # Early on, a mean of few clicks is all noise, and would set the scale.
    steady = marks >= min(2000 / (result.runs * max(result.rates.mean(), 1e-9)), marks[-1] / 20)
    series = [Series(name, marks[steady], (o.clicks / marks)[steady]) for name, o in result.outcomes.items()]
    if result.stationary:
        series.append(Series("best arm", marks[steady][[0, -1]], [result.rates.max()] * 2, style="dashed"))
    return lines("Cumulative click rate", series, _ROUND, Axis("Clicks per round so far", ".3~p"))


def _regret(result: Simulation) -> Chart:
    marks, note = result.marks, ""
    series = [Series(name, marks, outcome.regret) for name, outcome in result.outcomes.items()]
    if result.slope:
        # Only the slope has meaning, so the line is laid through the end of the lowest curve.
        line = min(result.regret.values()) + result.slope * np.log(marks / marks[-1])
        series.append(Series("Lai-Robbins slope", marks[line >= 0], line[line >= 0], style="dashed"))
        note = f"In the limit, regret grows by at least {result.slope:,.1f} for each unit of ln(rounds)."
    return lines("Regret", series, _ROUND, Axis("Clicks lost", zero=True), note)


def _shares(name: str, outcome: Outcome, marks: np.ndarray, labels: dict[int, str]) -> Chart:
    shares = np.diff(outcome.plays, axis=0, prepend=0) / np.diff(marks, prepend=0)[:, None]
    series = [Series(label, marks, shares[:, arm]) for arm, label in labels.items()]
    share = Axis("Share of the traffic", ".0%", domain=(0, 1))
    return lines(f"Share of each arm: {name}", series, _ROUND, share, "The mean of all runs.")


def _posteriors(name: str, outcome: Outcome, labels: dict[int, str]) -> Chart:
    series = []
    for arm, label in labels.items():
        belief = stats.beta(*outcome.posteriors[arm])
        rates = np.linspace(belief.ppf(0.001), belief.ppf(0.999), 61)
        density = belief.pdf(rates)
        series.append(Series(label, rates, density / density.max()))
    note = "At the end of the first run, each scaled to its own peak."
    return lines(f"Posteriors: {name}", series, Axis("Click rate", ".3~p"), "Relative density", note)
