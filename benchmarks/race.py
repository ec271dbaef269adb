"""The online race: its forms, its distance from the best candidate in hindsight, drift, and `select` beside it.

Nothing here is timed, though `select` has a budget. It takes some minutes; `--only` picks parts.
"""

import argparse
import logging

import numpy as np
import pyarrow as pa
from harness import table
from race_streams import SLOTS, WORLDS, stream

import clickwise as cw
from clickwise.report.charts import Axis, Series, lines
from clickwise.report.page import Page, Section

FORMS = {
    "explore only": {"race": "explore", "race_temperature": 100},
    "exploit only": {"race": "exploit"},
    "mixed, lambda 1": {"race": "mixed", "race_temperature": 1},
    "mixed, lambda 100": {"race": "mixed", "race_temperature": 100},
    "paired (default)": {},
}
RATE, EARLY = 0.2, 2000


def losses(log: pa.Table, p: np.ndarray) -> np.ndarray:
    return -np.log(np.where(log["event"].to_numpy() == 1, p, 1 - p))


def empty(**options: object) -> cw.Model:
    """A race that has seen nothing: no tuning, and no knowledge of the rate."""
    return cw.Model(learner="race", label="event", **options)


def forms(rows: int, runs: int, plot: str) -> None:
    """Mean log loss so far, over that of the true probabilities, so that the luck of the draw cancels."""
    sections, found = [], {name: [] for name in FORMS}
    for world in WORLDS:
        excess = {name: np.zeros(rows) for name in FORMS}
        for seed in range(runs):
            log, truth = stream(world, rows, RATE, seed)
            for name, options in FORMS.items():
                excess[name] += (
                    losses(log, empty(seed=seed, **options).learn(log)) - losses(log, truth)
                ) / runs
        rounds, charts = np.arange(1, rows + 1), []
        means = {name: np.cumsum(each) / rounds for name, each in excess.items()}
        for title, some in (
            (f"First {EARLY:,} rounds", slice(100, EARLY, 10)),
            ("The long run", slice(EARLY, None, rows // 200)),
        ):
            series = [Series(name, rounds[some], mean[some]) for name, mean in means.items()]
            charts.append(
                lines(
                    f"{world}: {title.lower()}", series, Axis("Round", "~s"), "Mean log loss above the truth"
                )
            )
        sections.append(Section("", *charts))
        for name, mean in means.items():
            found[name] += [f"{mean[EARLY - 1]:.4f}", f"{mean[-1]:.4f}"]
    Page("The forms of the race", f"Means of {runs} runs on each generated stream.", *sections).save(plot)
    headings = ["Form", *(f"{world}, {count:,}" for world in WORLDS for count in (EARLY, rows))]
    table(
        f"Mean log loss above the truth, by rounds ({runs} runs)",
        headings,
        [[n, *f] for n, f in found.items()],
    )


def since(before: dict, after: dict) -> tuple[float, dict[str, float]]:
    """The race's mean loss between two standings, and each candidate's."""

    def mean(first: float | None, last: float) -> float:
        return (last * after["rows"] - (first or 0) * before["rows"]) / (after["rows"] - before["rows"])

    pairs = zip(before["candidates"], after["candidates"], strict=True)
    return mean(before["loss"], after["loss"]), {
        b["name"]: mean(a["overall_loss"], b["overall_loss"]) for a, b in pairs
    }


def hindsight(rows: int) -> None:
    found = []
    for world in WORLDS:
        for rate in (RATE, 1 / 36):
            model = empty()
            start = model.race
            model.learn(stream(world, rows, rate, 10)[0])
            own, each = since(start, race := model.race)
            best = min(each, key=each.get)
            others = [loss for name, loss in each.items() if name.split(",")[0] != best.split(",")[0]]
            gaps = (f"{loss / each[best] - 1:+.2%}" for loss in (min(others), max(each.values()), own))
            found.append(
                [world, f"{rate:.1%}", best, *gaps, race["champion"], race["converged"], race["drifts"]]
            )
    headings = [
        "Stream",
        "Rate",
        "Best in hindsight",
        "Next family",
        "Worst",
        "Race",
        "Champion",
        "Converged",
        "Alarms",
    ]
    table(f"Log loss over all {rows:,} rows, against the best candidate's", headings, found)


def drift(rows: int) -> None:
    """The stream changes half way. A race that is told so, and starts afresh there, is the mark to reach."""
    found, half = [], rows // 2
    for old, new in zip((*WORLDS, "additive"), (*WORLDS[1:], WORLDS[0], "additive"), strict=True):
        first, second = stream(old, half, RATE, 20)[0], stream(new, half, RATE, 20, truth=1)[0]
        model, plain = empty(), cw.Model(label="event")
        model.learn(first), plain.learn(first)
        led = model.race["champion"]
        model.learn(second[: half // 2])
        middle, late = model.race, second[half // 2 :]
        raced = losses(late, model.learn(late)).mean()
        own, each = since(middle, model.race)
        fresh, single = (
            losses(second, other.learn(second))[half // 2 :].mean() for other in (empty(), plain)
        )
        alarms = ", ".join(f"{e['row'] - half:+,}" for e in model.race["events"] if e["event"] == "drift")
        figures = [f"{raced:.4f}", f"{own / min(each.values()) - 1:+.2%}", f"{fresh:.4f}", f"{single:.4f}"]
        found.append([f"{old} to {new}", alarms or "none", f"{led} to {model.race['champion']}", *figures])
    headings = [
        "Change",
        "Alarms, in rows after it",
        "Champion",
        "Race",
        "Over its best candidate",
        "Fresh race",
        "One FTRL",
    ]
    table(f"Log loss on the last quarter of {rows:,} rows", headings, found)


def video(rows: int, budget: str) -> None:
    """`select` fits the first half and then stands still. The races go on learning, each row after predicting it."""
    found, half = [], rows // 2
    for slot, (rate, world) in SLOTS.items():
        log, truth = stream(world, rows, rate, 30)
        chosen = cw.select(log[:half], label="event", budget=budget)
        winner = chosen.selection["winner"]["family"]
        for name, (later, p) in {
            "no": (log[half:], truth[half:]),
            "yes": stream(world, half, rate, 30, truth=1),
        }.items():
            race = empty()
            race.learn(log[:half])
            predictions = (
                chosen.predict(later),
                race.learn(later),
                cw.Model(from_model=chosen).learn(later),
                p,
            )
            figures = [f"{losses(later, each).mean():.4f}" for each in predictions]
            found.append([slot, f"{rate:.1%}", name, *figures, winner, race.race["champion"]])
    headings = [
        "Event",
        "Rate",
        "Drift",
        "select",
        "Race",
        "Race --from select",
        "Truth",
        "select's winner",
        "Champion",
    ]
    table(f"Log loss on the later half of {rows:,} rows (select: {budget})", headings, found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--budget", default="15s")
    parser.add_argument("--plot", default="race.png", help=".png, .svg or .html")
    parser.add_argument("--only", nargs="+", default=["forms", "hindsight", "drift", "video"])
    given = parser.parse_args()
    logging.getLogger("clickwise").setLevel(logging.ERROR)
    parts = {
        "forms": lambda: forms(given.rows, given.runs, given.plot),
        "hindsight": lambda: hindsight(given.rows),
        "drift": lambda: drift(given.rows),
        "video": lambda: video(given.rows, given.budget),
    }
    for part in given.only:
        parts[part]()
