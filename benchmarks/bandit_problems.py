"""Generated contextual problems, and Vowpal Wabbit and clickwise as players of them."""

from typing import NamedTuple

import numpy as np

TOPICS = 5
CONTEXT = {"segment": 4, "device": 3, "region": 20}  # the region has no bearing on which candidate is best
LIVES = 4  # where candidates change, each is on offer for a quarter of the run


class Problem(NamedTuple):
    contexts: list[dict]
    pool: list[dict]
    first: np.ndarray  # each round's candidates are pool[first : first + count]
    rates: np.ndarray  # rounds by candidates
    luck: np.ndarray  # rounds by 2: the draws for the click, and for a peer's choice

    def regret(self, chosen):
        return float((self.rates.max(1) - self.rates[np.arange(len(chosen)), chosen]).sum())

    @property
    def uniform_regret(self):
        return float((self.rates.max(1) - self.rates.mean(1)).sum())


def problem(rate, count, changing, rounds, seed):
    """Log-odds are a sum of normal effects: of the context, the candidate, its topic, and three crosses."""
    rng = np.random.default_rng([seed, count, changing])
    first = np.arange(rounds) * (count * LIVES * changing) // rounds
    size = first[-1] + count
    topics = rng.integers(TOPICS, size=size)
    values = {name: rng.integers(n, size=rounds) for name, n in CONTEXT.items()}
    interest = rng.normal(size=rounds).round(3)
    offered = first[:, None] + np.arange(count)
    logits = rng.normal(0, 0.5, size)[offered] + rng.normal(0, 0.3, TOPICS)[topics[offered]]
    logits += sum(rng.normal(0, 0.3, n)[values[name]] for name, n in CONTEXT.items())[:, None]
    logits += rng.normal(0, 0.5, (CONTEXT["segment"], TOPICS))[values["segment"][:, None], topics[offered]]
    logits += rng.normal(0, 0.3, (CONTEXT["device"], size))[values["device"][:, None], offered]
    logits += rng.normal(0, 0.3, TOPICS)[topics[offered]] * interest[:, None]
    for _ in range(20):  # until a random choice is clicked at `rate`
        logits += np.log(rate / np.mean(1 / (1 + np.exp(-logits[::50]))))
    columns = {name: [f"v{value}" for value in column] for name, column in values.items()}
    columns["interest"] = interest.tolist()
    contexts = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    pool = [{"id": f"c{i}", "topic": f"t{topic}"} for i, topic in enumerate(topics)]
    return Problem(contexts, pool, first, 1 / (1 + np.exp(-logits)), rng.random((rounds, 2)))


def vw_line(row, start):
    return start + "".join(f" {k}:{v}" if isinstance(v, float) else f" {k}={v}" for k, v in row.items())


def play_vw(problem, options=""):
    """Regret of --cb_explore_adf. Candidates are parsed once, which saves time and changes nothing."""
    import vowpalwabbit
    from vowpalwabbit import pyvw

    vw = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA -b 20 --quiet {options}")
    lines = [vw_line(candidate, "|A") for candidate in problem.pool]
    parsed = [vw.example(line) for line in lines]
    native, count, chosen = pyvw.pylibvw.vw, problem.rates.shape[1], []
    for context, first, rates, (click, pick) in zip(problem.contexts, *problem[2:], strict=True):
        examples = [vw.example(vw_line(context, "shared |U")), *parsed[first : first + count]]
        native.predict_multi(vw, examples)
        shares = examples[0].get_action_scores()
        k = min(int(np.searchsorted(np.cumsum(shares), pick, "right")), count - 1)
        examples[k + 1] = vw.example(f"0:{-int(click < rates[k])}:{shares[k]} {lines[first + k]}")
        native.learn_multi(vw, examples)
        chosen.append(k)
    vw.finish()
    return problem.regret(chosen)


def play_clickwise(problem, policy="default"):
    from clickwise.bandits import ContextualBandit

    bandit, count, chosen = ContextualBandit(policy, seed=0), problem.rates.shape[1], []
    for context, first, rates, (click, _) in zip(problem.contexts, *problem[2:], strict=True):
        k = bandit.decide(problem.pool[first : first + count], context).index
        bandit.update(problem.pool[first + k], click < rates[k], context)
        chosen.append(k)
    return problem.regret(chosen)
