import numpy as np
import pytest
from scipy import special

from clickwise.bandits.best import FAST, best_chances


def by_quantiles(a, b, points=4000):
    """The integral after substituting each arm's quantile, by the midpoint rule."""
    u = (np.arange(points) + 0.5) / points
    chances = []
    for i in range(len(a)):
        cdfs = special.betainc(a[:, None], b[:, None], special.betaincinv(a[i], b[i], u))
        chances.append(np.delete(cdfs, i, 0).prod(0).mean())
    return np.array(chances)


def hard_case(rng, arms):
    """Arms near one rate, some with no trials and some with millions."""
    trials = (10 ** rng.uniform(0, rng.uniform(1, 7), arms)).astype(int) - 1
    successes = rng.binomial(trials, special.expit(rng.uniform(-8, 4)))
    prior = rng.choice([0.3, 1, 5])
    return successes + prior, trials - successes + prior


@pytest.mark.parametrize(
    ("a", "b", "chances"),
    [
        ([2, 1], [1, 1], [2 / 3, 1 / 3]),
        ([2, 1], [1, 2], [5 / 6, 1 / 6]),
        ([201, 41, 2], [801, 761, 5], [0.34610735, 0, 0.65389265]),
        ([3], [4], [1]),
    ],
)
def test_known_chances(a, b, chances):
    assert best_chances(a, b)[0] == pytest.approx(chances, abs=1e-7)


def test_expected_highest_of_uniforms():
    for arms in (1, 2, 5, 100):
        assert best_chances(np.ones(arms), np.ones(arms))[1] == pytest.approx(arms / (arms + 1), abs=1e-6)


def test_against_quadrature():
    rng = np.random.default_rng(0)
    for _ in range(25):
        a, b = hard_case(rng, rng.integers(2, 6))
        assert best_chances(a, b)[0] == pytest.approx(by_quantiles(a, b), abs=2e-4)


def test_the_fast_step_is_within_its_bound():
    rng = np.random.default_rng(1)
    for arms in [2, 3, 10, 100] * 300 + [10_000] * 2:
        a, b = hard_case(rng, arms)
        assert np.abs(best_chances(a, b, FAST)[0] - best_chances(a, b)[0]).max() < 0.001


def test_extreme_shapes():
    # Beta(a, 1) has the cdf x^a, so each arm's chance is its share of the a's.
    for a in ([1e-6, 3e-6], [0.01, 0.03], [1e9, 3e9]):
        assert best_chances(a, [1, 1], FAST)[0] == pytest.approx([0.25, 0.75], abs=0.002)
    assert best_chances([1e15, 1], [1e15, 1], FAST)[0] == pytest.approx([0.5, 0.5], abs=0.001)
