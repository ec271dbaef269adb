"""The speed of bandit decisions and of `simulate`, beside River, a numpy loop and Vowpal Wabbit."""

import argparse

import numpy as np
import vowpalwabbit
from bandit_problems import problem, vw_line
from harness import per_call, table
from river import bandit as river
from scipy import special

from clickwise.bandits import Bandit, ContextualBandit, simulate

ARMS = [f"arm {i}" for i in range(10)]
SETS = {"0.5, and nine at 0.4": [0.5] + [0.4] * 9, "2.0% to 2.9%": np.linspace(0.02, 0.029, 10).tolist()}


def rows(seconds, peer):
    return [[name, f"{1e6 * time:.2f}", f"{seconds[peer] / time:.1f}x"] for name, time in seconds.items()]


def worst_error(rates, luck):
    """How far logged probabilities stray from the integral, by quadrature at 40 points of a run."""
    bandit, counts, worst = Bandit("thompson", seed=0), np.ones((len(ARMS), 2)), 0.0
    looks, u = set(np.geomspace(1, len(luck) - 1, 40).astype(int)), (np.arange(500) + 0.5) / 500
    for step, chance in enumerate(luck):
        arm, probability = bandit.decide(ARMS)
        i = ARMS.index(arm)
        if step in looks:
            a, b = np.delete(counts, i, 0).T[:, :, None]
            exact = special.betainc(a, b, special.betaincinv(*counts[i], u)).prod(0).mean()
            worst = max(worst, abs(probability - exact))
        bandit.update(arm, chance < rates[arm])
        counts[i, int(chance >= rates[arm])] += 1
    return worst


def decisions(steps):
    luck = np.random.default_rng(0).random(steps).tolist()
    for title, values in SETS.items():
        rates = dict(zip(ARMS, values, strict=True))

        def ours(policy, rates=rates):
            bandit = Bandit(policy, seed=0)
            for chance in luck:
                arm, _ = bandit.decide(ARMS)
                bandit.update(arm, chance < rates[arm])

        def theirs(rates=rates):
            policy = river.ThompsonSampling(seed=0)
            for chance in luck:
                arm = policy.pull(ARMS)
                policy.update(arm, chance < rates[arm])

        error = worst_error(rates, luck)
        assert error < 0.01, f"a logged probability was {error} from the integral"
        loops = {"River": theirs} | {f"clickwise {p}": lambda p=p: ours(p) for p in ("default", "thompson")}
        heading = f"Decide and update, 10 arms at {title} (probabilities within {error:.4f} of the integral)"
        table(heading, ["", "us a step", "Speed"], rows(per_call(loops, steps, 3), "River"))


def simulation(steps, runs=200):
    for rates in ([0.3, 0.5, 0.7], [0.5] + [0.4] * 9):

        def loop(rates=rates):
            rng, a, b = np.random.default_rng(0), np.ones(len(rates)), np.ones(len(rates))
            for _ in range(steps):
                arm = rng.beta(a, b).argmax()
                (a if rng.random() < rates[arm] else b)[arm] += 1

        loops = {
            f"simulate {p}": lambda p=p, r=rates: simulate(r, steps, runs, p) for p in ("thompson", "default")
        }
        seconds = per_call({"numpy loop": loop}, steps, 3) | per_call(loops, steps * runs, 3)
        table(f"Simulation, {len(rates)} arms", ["", "us a round", "Speed"], rows(seconds, "numpy loop"))


def in_context(steps):
    world, ours = problem(0.05, 50, False, steps, 0), ContextualBandit(seed=0)
    vw = vowpalwabbit.Workspace("--cb_explore_adf -q UA --quiet")
    lines = [vw_line(candidate, "|A") for candidate in world.pool]
    texts = [[vw_line(context, "shared |U"), *lines] for context in world.contexts]
    for context, text, rates, (chance, _) in zip(world.contexts, texts, world.rates, world.luck, strict=True):
        _, probability, k = ours.decide(world.pool, context)
        ours.update(world.pool[k], chance < rates[k], context)
        vw.learn([*text[: k + 1], f"0:{-int(chance < rates[k])}:{probability} {lines[k]}", *text[k + 2 :]])
    parsed = [vw.example(line) for line in lines]
    loops = {
        "VW predict, from ready text": lambda: [vw.predict(text) for text in texts],
        "VW predict, candidates parsed beforehand": lambda: [
            vw.predict([vw.example(t[0]), *parsed]) for t in texts
        ],
        "clickwise decide, from dicts": lambda: [ours.decide(world.pool, c) for c in world.contexts],
    }
    seconds = per_call(loops, steps, 3)
    table("50 candidates in context", ["", "us a decision", "Speed"], rows(seconds, next(iter(loops))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    steps = parser.parse_args().steps
    decisions(steps)
    simulation(steps // 2)
    in_context(steps // 10)
