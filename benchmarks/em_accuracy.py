"""How near the EM models come to a known truth, and what they do on real logs. No timing.

python benchmarks/em_accuracy.py [--data FOLDER]
"""

import argparse
import itertools
import logging
import os
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from em_logs import CUTOFF, delayed_log, ranked_log
from sklearn.metrics import roc_auc_score

from clickwise import em

SHAPES = ("exponential", "piecewise")


def simulated_delays(rows):
    lines = []
    for ids, seed in itertools.product((3, 6), range(3)):
        columns, (rates, means) = delayed_log(rows, seed, ids)
        log = pd.DataFrame(columns)
        fit = em.delay(log, time="clicked_at", converted_at="converted_at", cutoff=CUTOFF)
        predicted = fit.model.predict(log)
        worst = [
            max(
                (
                    predicted[tenth].sum() / rates[tenth].sum() - 1
                    for tenth in np.array_split(np.argsort(by), 10)
                ),
                key=abs,
            )
            for by in (rates, means)
        ]
        errors = [predicted.mean() / rates.mean() - 1, *worst]
        lines.append(
            [
                ids,
                seed,
                f"{1 - fit.observed_rate / rates.mean():.1%}",
                fit.fit.shape,
                *(f"{e:+.1%}" for e in errors),
            ]
        )
    headings = [
        "Ids",
        "Seed",
        "Pending",
        "Shape chosen",
        "Error overall",
        "Worst decile of rate",
        "Worst decile of delay",
    ]
    harness.table(f"Delayed feedback, {rows:,} simulated clicks", headings, lines)


def cut_earlier(title, log, cuts, end, **options):
    """Fit the log as it stood at each cut, and forecast how many of its clicks had converted by the `end`."""
    clicked, converted = (pd.to_datetime(log[options[role]]) for role in ("time", "converted_at"))
    lines = []
    for cut in map(pd.Timestamp, cuts):
        early = clicked <= cut
        waiting = early & ~(converted <= cut)
        ages = [
            (moment - clicked[waiting]).dt.total_seconds().to_numpy() for moment in (cut, pd.Timestamp(end))
        ]
        seen, forecasts = early.sum() - waiting.sum(), []
        for shape in (*SHAPES, "auto"):
            found = em.delay(log[early], cutoff=cut, shape=shape, **options)
            coming = found.still_to_convert(log[waiting], ages[0], by_age=ages[1]).sum()
            forecasts.append(f"{seen + coming:,.0f}" if shape in SHAPES else found.fit.shape)
        lines.append(
            [cut, f"{early.sum():,}", f"{seen:,}", f"{(early & (converted <= end)).sum():,}", *forecasts]
        )
    headings = [
        "Cut at",
        "Clicks",
        "Converted then",
        f"Converted by {end}",
        "Exponential",
        "Piecewise",
        "Chosen",
    ]
    harness.table(title, headings, lines)


def simulated_ranking(rows):
    columns, curve = ranked_log(rows)
    fit = em.position(columns, item="query,doc", label="click")
    plain = fit.position_clicks / fit.position_clicks[0]
    lines = [
        [name, *(f"{x:.3f}" for x in values[[1, 2, 4, 9]])]
        for name, values in [("Truth", curve), ("em position", fit.examination), ("Click rates", plain)]
    ]
    harness.table(f"Examination by position, {rows:,} simulated views", ["", 2, 3, 5, 10], lines)


def real_counts(folder):
    players = pd.read_csv(folder / "lahman_career.csv")
    one = em.priors(players[players.is_pitcher == 0], trials="AB", successes="H")
    two = em.priors(players, trials="AB", successes="H", components=2).overall
    results = pd.read_csv(folder / "yandex_clicks.csv.gz")
    train, test = (results[results.split == split] for split in ("train", "test"))
    losses = em.position(train, item="query,doc", label="click", test=test).test
    lines = [
        ["Lahman non-pitchers: alpha, beta", "{:.2f}, {:.2f}".format(*one.prior())],
        ["Lahman non-pitchers: log-likelihood", f"{one.log_likelihood:.2f}"],
        ["Lahman, all: means of two components", ", ".join(f"{part.mean:.3f}" for part in two.components)],
        [
            "Lahman, all: AUC of membership for pitchers",
            f"{roc_auc_score(players.is_pitcher, two.membership(players.H, players.AB)[:, 0]):.4f}",
        ],
        *([f"Yandex test: {name.replace('_', ' ')}", f"{loss:.4f}"] for name, loss in losses.items()),
    ]
    harness.table("Priors and position on real data", ["Figure", "Value"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("CLICKWISE_DATA"))
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    logging.getLogger("clickwise").setLevel(logging.ERROR)
    simulated_delays(given.rows)
    simulated_ranking(given.rows)
    if given.data:
        real_counts(given.data)
        cut_earlier(
            "New York building violations: resolved, as forecast from an earlier date",
            pd.read_csv(given.data / "nyc_delays.csv").drop(columns=["category", "now"]),
            ["2000-01-01", "2005-01-01", "2010-01-01", "2015-01-01"],
            "2018-01-01",
            time="issue_date",
            converted_at="disposition_date",
        )
        cut_earlier(
            "TalkingData: installs, as forecast from an earlier time",
            pd.read_csv(given.data / "talkingdata.csv"),
            ["2017-11-07 04:00", "2017-11-07 16:00", "2017-11-08 04:00", "2017-11-09 04:00"],
            "2017-11-09 16:00",
            time="click_time",
            converted_at="attributed_time",
            label="is_attributed",
        )
