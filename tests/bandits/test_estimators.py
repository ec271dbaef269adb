import numpy as np
import pytest
from scipy import optimize, stats

import clickwise as cw
from clickwise.bandits import estimate, replay
from clickwise.bandits.likelihood import mean_interval


def test_worked_example():
    model = [0.6, 0.2, 0.5, 0.4, 0.3, 0.1], [0.6, 0.3, 0.2, 0.5, 0.2, 0.2]
    found = estimate([2, 2, 0, 2, 0.5, 3], [1, 0, 1, 1, 0, 0], *model)
    figures = [figure for e in (found.ips, found.snips, found.dr) for figure in (e.value, e.standard_error)]
    assert figures == pytest.approx([0.66666667, 0.42163702, 0.42105263, 0.23609170, 0.525, 0.32958307])
    assert found.effective_size == pytest.approx(4.24705882)
    assert not found.supported and "cannot support" in found.verdict


def test_laws():
    rng = np.random.default_rng(0)
    rewards, taken = rng.random(5000) < 0.2, rng.random(5000) < 0.25
    same = estimate(np.ones(5000), rewards)
    assert same.ips[:3] == pytest.approx(same.snips[:3], rel=1e-4) and same.ips.value == rewards.mean()
    found = estimate(4.0 * taken, rewards, np.zeros(5000), np.zeros(5000))
    assert found.dr == pytest.approx(found.ips)
    assert found.replay.value == pytest.approx(found.snips.value)
    wilson = stats.binomtest(rewards[taken].sum(), taken.sum()).proportion_ci(method="wilson")
    assert found.replay[1:3] == pytest.approx(wilson)


@pytest.mark.parametrize("rows", [200, 50_000])
def test_the_interval_is_where_the_likelihood_ratio_crosses_its_limit(rows):
    values = np.random.default_rng(1).exponential(size=rows)
    for end in mean_interval(values, values.min(), values.max(), 0.95):
        g = values - end
        tilt = optimize.brentq(lambda t, g=g: np.sum(g / (1 + t * g)), -0.999 / g.max(), -0.999 / g.min())
        assert 2 * np.log1p(tilt * g).sum() == pytest.approx(stats.chi2(1).ppf(0.95), rel=1e-3)


def test_no_clicks_is_not_certainty():
    found = estimate(np.ones(1000), np.zeros(1000))
    assert found.ips[:3] == found.snips[:3] == pytest.approx((0, 0, 1.92 / 1000), rel=0.01)
    assert not found.supported


def test_coverage_with_bounded_weights():
    rng, covered = np.random.default_rng(2), []
    logging, target, rates = np.array([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6], [0.1, 0.2, 0.3]])
    guess = np.array([0.2, 0.2, 0.25])
    for _ in range(1000):
        a = rng.choice(3, 1000, p=logging)
        found = estimate(
            (target / logging)[a], rng.random(1000) < rates[a], guess[a], np.full(1000, target @ guess)
        )
        covered.append(
            [e.low <= target @ rates <= e.high for e in (found.ips, found.snips, found.dr, found.replay)]
        )
        covered[-1].append(found.gain.low <= (target - logging) @ rates <= found.gain.high)
        assert found.supported
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.02)


def test_coverage_with_heavy_weights_and_rare_clicks():
    rng, covered = np.random.default_rng(3), []
    logging = np.geomspace(1, 1000, 30) / np.geomspace(1, 1000, 30).sum()
    for _ in range(200):
        found = estimate(1 / 30 / rng.choice(logging, 5000, p=logging), rng.random(5000) < 0.005)
        normal = abs(found.ips.value - 0.005) < 1.96 * found.ips.standard_error
        covered.append(
            [found.ips.low < 0.005 < found.ips.high, found.snips.low < 0.005 < found.snips.high, normal]
        )
    ips, snips, normal = np.mean(covered, 0)
    assert min(ips, snips) >= 0.93 and normal < 0.85


def test_a_target_that_leaves_the_log_behind():
    # The target sends half its traffic to an action that was never logged, and might earn anything there.
    found = estimate(np.full(4000, 0.5), np.arange(4000) % 10 == 0)
    assert not found.supported and "50% of the target's choices" in found.verdict
    for interval in (found.ips, found.snips):
        assert interval.low < 0.05 and interval.high > 0.55
    assert "some probabilities are wrong" in estimate(np.full(4000, 2.0), np.arange(4000) % 2).verdict
    assert estimate(np.zeros(10), np.ones(10)).snips is None


def test_rewards_may_be_amounts_or_costs():
    rng = np.random.default_rng(4)
    found = estimate(2.0 * rng.integers(2, size=20_000), rng.normal(-3, 10, 20_000))
    for interval in (found.ips, found.snips, found.replay):
        assert interval.low < -3 < interval.high < interval.low + 0.5


@pytest.mark.parametrize(
    "columns", [([], []), ([1], [1, 0]), ([-1], [1]), ([1], [np.nan]), ([1], [1], [0.5])]
)
def test_bad_columns(columns):
    with pytest.raises(cw.InputError):
        estimate(*columns)


def test_replay_of_a_learning_policy_matches_its_live_value():
    rng, rates, logging = np.random.default_rng(5), np.array([0.1, 0.3, 0.5]), np.array([0.6, 0.2, 0.2])
    actions = rng.choice(3, 60_000, p=logging)
    bandit = cw.Bandit("epsilon-greedy", epsilon=0.5, seed=0)
    found = replay(bandit, actions, rng.random(60_000) < rates[actions], logging[actions])
    assert found.rows == pytest.approx(60_000 * 0.2, rel=0.03)
    assert found.value == pytest.approx(0.5 * 0.5 + 0.5 * 0.3, abs=0.015)
