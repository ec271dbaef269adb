import math

import numpy as np
import pytest

import clickwise as cw
from clickwise.bandits import lai_robbins, simulate


def test_textbook_regrets(cli):
    found = cli("simulate", "--rates", "0.3,0.5,0.7", "--rounds", 5000, "--runs", 100, "--json").json
    regret = found["regret"]
    assert 12 < regret["thompson"] < 22 and 75 < regret["ucb1"] < 90 and 100 < regret["epsilon-greedy"] < 130
    assert regret["default"] < 22
    for name, outcome in found["policies"].items():
        assert sum(outcome["plays"]) == pytest.approx(5000)
        assert np.dot(outcome["plays"], [0.4, 0.2, 0]) == pytest.approx(regret[name])


def test_every_outcome_reaches_the_posterior_once():
    for batch, delay in [(1, 0), (100, 0), (1, 300), (50, 100)]:
        outcome = simulate([0.3, 0.5], 1000, 1, "thompson", batch=batch, delay=delay).outcomes["thompson"]
        assert (outcome.posteriors - 1).sum() == 1000 - delay
        assert delay or (outcome.posteriors[:, 0] - 1).sum() == outcome.clicks[-1]


@pytest.mark.parametrize(
    ("arms", "gap", "slope"),
    [(10, 0.1, 44.697), (10, 0.02, 224.940), (100, 0.1, 491.669), (100, 0.02, 2474.340)],
)
def test_lai_robbins(arms, gap, slope):
    assert lai_robbins([0.5] + [0.5 - gap] * (arms - 1)) == pytest.approx(slope, abs=0.001)


def test_lai_robbins_at_the_edges():
    assert lai_robbins([0, 0.5]) == pytest.approx(0.5 / math.log(2))
    assert lai_robbins([1, 0.5]) == lai_robbins([0.2, 0.2]) == 0


@pytest.mark.parametrize("policy", ["default", "thompson"])
def test_simulation_plays_as_a_bandit_does(policy):
    rates, rng, plays = [0.2, 0.3, 0.4], np.random.default_rng(0), np.zeros(3)
    for seed in range(1500):
        bandit = cw.Bandit(policy, seed=seed)
        for u in rng.random(60):
            arm = bandit.decide([0, 1, 2]).arm
            bandit.update(arm, u < rates[arm])
            plays[arm] += 1
    assert simulate(rates, 60, 5000, policy).outcomes[policy].plays[-1] == pytest.approx(
        plays / 1500, abs=1.5
    )


@pytest.mark.parametrize("rates", ["0.5,0.4x9", "0.5,0.48x9", "0.002,0.001x4", "0.7,0.68"])
def test_the_default_does_not_lock_on(rates):
    result = simulate(rates, 10**6, 12, "default", batch=100)
    wasted = 10**6 * np.ptp(result.rates)  # by a run that stays with a worse arm
    assert result.outcomes["default"].regrets.max() < 0.25 * wasted


def test_decay_finds_a_new_best_arm():
    def last_share(**settings):
        plays = (
            simulate("0.06,0.04,0.02", 100_000, 20, "default", batch=50, **settings).outcomes["default"].plays
        )
        return (plays[-1, 2] - plays[-10, 2]) / (plays[-1] - plays[-10]).sum()

    assert last_share(change_at=70_000, half_life=5000) > 0.9 > 0.5 > last_share(change_at=70_000)


def test_delay_and_drift_cost_clicks():
    def regret(**world):
        return simulate("0.3,0.5", 5000, 40, "thompson", **world).regret["thompson"]

    assert regret(delay=2000) > 0.95 * 2000 * 0.1 > 5 * regret()
    assert regret(drift=1.0) > 3 * regret()
    assert regret(drift=1.0, half_life=300) < regret(drift=1.0)


def test_results_depend_on_the_seed_alone(cli):
    common = ["simulate", "--rates", "2%,3%", "--rounds", 500, "--runs", 600, "--json"]
    both = cli(*common, "--policy", "ucb1", "thompson").json["regret"]
    assert list(both) == ["ucb1", "thompson"]
    assert cli(*common, "--policy", "thompson", "--policy", "ucb1").json["regret"] == both
    assert cli(*common, "--policy", "thompson").json["regret"]["thompson"] == both["thompson"]
    assert cli(*common, "--policy", "thompson", "--seed", 1).json["regret"]["thompson"] != both["thompson"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rates", "3,5"], "write 3%"),
        (["--rates", "0.5"], "from 2 to"),
        (["--rates", "a,b"], "cannot read the rates"),
        (["--rates", "0.1,0.2", "--rounds", "0"], "rounds must be"),
        (["--rates", "0.1,0.2", "--policy", "thomson"], "did you mean 'thompson'"),
        (["--rates", "0.1,0.2", "--report", "r.txt"], ".html"),
    ],
)
def test_bad_options(cli, arguments, message):
    outcome = cli("simulate", *arguments)
    assert outcome.code == 2 and message in outcome.err
