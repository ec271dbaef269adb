"""Regret and coverage. Nothing here is timed. The contextual part takes about a quarter of an hour.

The Upworthy replay and the heavy weights need the folder of public data sets in CLICKWISE_DATA.
"""

import argparse
import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from bandit_problems import play_clickwise, play_vw, problem
from harness import table

from clickwise.bandits import Bandit, estimate, simulate

VW_GRID = ["", "--squarecb", "--squarecb --gamma_scale 100 -l 0.1", "--squarecb --gamma_scale 1000 -l 0.02"]


def public(name):
    return pd.read_csv(Path(os.environ["CLICKWISE_DATA"]) / name)


def replay_tests(tests, policy, seed):
    """Regret as a share of an even split's: one bandit, a segment for each test, updates every 100."""
    bandit, rng, lost, even = Bandit(policy, seed=seed), np.random.default_rng(seed), 0.0, 0.0
    for segment, (rates, total) in enumerate(tests):
        arms, best = list(range(len(rates))), max(rates)
        even += total * (best - np.mean(rates))
        for start in range(0, total, 100):
            views = rng.multinomial(min(100, total - start), [*bandit.probabilities(arms, segment).values()])
            for arm, count in enumerate(views.tolist()):
                if count:
                    bandit.update(arm, rng.binomial(count, rates[arm]), count, segment)
                    lost += count * (best - rates[arm])
    return lost / even


def upworthy(seeds):
    groups = public("upworthy.csv").groupby("clickability_test_id", sort=False)
    tests = [((test.clicks / test.impressions).tolist(), int(test.impressions.sum())) for _, test in groups]
    rows = [
        [policy, ", ".join(f"{replay_tests(tests, policy, seed):.3f}" for seed in range(count))]
        for policy, count in (("default", seeds), ("thompson", 1))
    ]
    table("Upworthy replay", ["Policy", "Regret as a share of an even split's, by seed"], rows)


def long_runs(seeds):
    steady = ["0.5,0.4x9", "0.5,0.48x9", "0.5,0.4x99", "0.5,0.48x99"]  # Chapelle and Li's
    steady += ["0.0015,0.001x4", "0.012,0.01x4", "0.12,0.1x9", "0.7,0.68x2"]
    change = {"change_at": 500_000, "half_life": 50_000}
    worlds = [(rates, {}) for rates in steady] + [("0.5,0.4x9", change), ("0.03,0.02,0.01x3", change)]
    rows = []
    for rates, settings in worlds:
        result = simulate(rates, 10**6, 10 * seeds, "default,thompson", batch=100, **settings)
        best = result.rates.argmin() if settings else result.rates.argmax()
        rows.append([rates + " (best and worst swap half way; half-life 50,000)" * bool(settings)])
        for outcome in result.outcomes.values():
            last = outcome.plays[-1] - outcome.plays[-11]
            figures = f"{outcome.regrets.mean():,.0f}", f"{outcome.regrets.max():,.0f}"
            rows[-1] += [*figures, f"{last[best] / last.sum():.1%}"]
    figures = ("regret", "worst run", "best arm's share of the last tenth")
    headings = ["Rates", *(f"{policy}: {figure}" for policy in ("default", "thompson") for figure in figures)]
    table(f"{10 * seeds} runs of a million rounds, updated every 100", headings, rows)


def coverage(_):
    rng, heavy = (
        np.random.default_rng(0),
        1 / 34 / public("open_bandit_bts.csv.gz").propensity_score.to_numpy(),
    )
    logging, target, rates = np.array([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4], [0.02, 0.04, 0.06, 0.08]])

    def bounded():
        shown = rng.choice(4, 5000, p=logging)
        return (target / logging)[shown], rng.random(5000) < rates[shown], target @ rates

    def rare():
        return rng.choice(heavy, len(heavy)), rng.random(len(heavy)) < 0.005, 0.005

    rows = []
    for name, make in (
        ("Weights up to 4, rates of 2% to 8%", bounded),
        ("Open Bandit's weights, 0.5%", rare),
    ):
        covered = []
        for _ in range(2000):
            weights, rewards, truth = make()
            guess = np.full(len(weights), 0.8 * truth)
            found = estimate(weights, rewards, guess, guess)
            covered.append(
                [e.low <= truth <= e.high for e in (found.ips, found.snips, found.dr, found.replay)]
            )
            covered[-1].append(abs(found.ips.value - truth) <= 1.96 * found.ips.standard_error)
        rows.append([name, *(f"{share:.1%}" for share in np.mean(covered, 0))])
    headings = ["", "IPS", "SNIPS", "Doubly robust", "Replay", "IPS, normal interval"]
    table("Coverage of 95% intervals over 2,000 logs", headings, rows)


def contextual(seeds):
    rows = []
    for rate, count, changing in itertools.product((0.01, 0.05, 0.3), (10, 50), (False, True)):
        worlds = (problem(rate, count, changing, 100_000, seed) for seed in range(seeds))
        ours, *grid = np.mean(
            [[play_clickwise(w), *(play_vw(w, o) for o in VW_GRID)] for w in worlds], axis=0
        )
        regrets = (f"{regret:,.0f}" for regret in (ours, grid[0], min(grid)))
        name = f"{rate:.0%}, {count} {'changing' if changing else 'fixed'}"
        rows.append([name, *regrets, f"{ours / grid[0]:.2f}", f"{ours / min(grid):.2f}"])
    headings = ["Rate, candidates", "clickwise", "VW default", "VW, best of grid", "To default", "To best"]
    table(f"Contextual regret in 100,000 rounds, mean of {seeds} seeds", headings, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (upworthy, long_runs, coverage, contextual)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.seeds)
