"""The page of `select`."""

from typing import Any

import numpy as np

from clickwise.report.blocks import Table
from clickwise.report.charts import Axis, intervals
from clickwise.report.page import Page, Section
from clickwise.training.search import leaderboard

SHOWN = 40  # trials of each contest, beside those that failed


def leaderboard_page(selection: dict[str, Any]) -> Page:
    sections = []
    if "events" in selection:
        sections.append(Section("Events", Table(*leaderboard.events_table(selection)[1:])))
    for event, (winner, trials) in leaderboard.contests(selection).items():
        leaders = leaderboard.leaders(winner, trials)
        names = [" ".join(filter(None, [t["family"], t.get("params", {}).get("solver")])) for t in leaders]
        names = [
            name + " (streamed)" * ("streamed" in t.get("params", ()))
            for name, t in zip(names, leaders, strict=True)
        ]
        gaps = (
            np.array([[t[name] for t in leaders] for name in ("behind", "low", "high")]) / winner["log_loss"]
        )
        axis, note = (
            Axis("Log loss above the winner's", format=".1~%"),
            "Lines are 95% intervals, on the same rows.",
        )
        chart = intervals(
            "The best of each family", names, gaps[0], gaps[1], gaps[2], axis, note, reference=0, wide=True
        )
        listed = trials[:SHOWN] + [trial for trial in trials[SHOWN:] if trial["error"]]
        listed = [winner] * (winner["family"] == "blend") + listed
        sections.append(
            Section(
                f"Leaderboard{f': {event}' if event else ''}",
                chart,
                Table(*leaderboard.members_table(winner)[1:]),
                f"The best of {len(trials):,} trials, and any that failed. Names leave out default settings.",
                Table(*leaderboard.trials_table("", listed)[1:]),
            )
        )
    lead = f"{leaderboard.sentence(selection)} {leaderboard.CAUTION}"
    return Page(f"Models for {selection['source']}", lead, *sections)
