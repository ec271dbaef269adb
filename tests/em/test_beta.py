import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from clickwise import InputError
from clickwise.em.beta import Beta, fit_beta, log_terms


def draw(items, alpha, beta, low, high, seed=0):
    rng = np.random.default_rng(seed)
    trials = rng.integers(low, high + 1, items)
    return rng.binomial(trials, rng.beta(alpha, beta, items)), trials


def reference(successes, trials, penalty=lambda u, v: 0.0):
    def loss(point):
        return penalty(*point) - stats.betabinom.logpmf(successes, trials, *Beta.at(*point)).sum()

    options = {"xatol": 1e-7, "fatol": 1e-10}
    return Beta.at(*optimize.minimize(loss, [-2.0, 3.0], method="Nelder-Mead", options=options).x)


@pytest.mark.parametrize(
    "shape", [(12, 2, 98, 100, 2000), (400, 0.3, 0.6, 0, 9), (400, 40, 3, 50, 500), (300, 0.5, 900, 1, 10**6)]
)
def test_finds_the_maximum_that_scipy_does(shape):
    counts = draw(*shape)
    assert fit_beta(*counts) == pytest.approx(reference(*counts), rel=1e-4)


def test_recovers_a_known_prior():
    prior = fit_beta(*draw(2000, 2, 98, 100, 2000))
    assert prior.mean == pytest.approx(0.02, abs=0.002)
    assert prior.strength == pytest.approx(100, rel=0.25)


def test_penalised_fit_matches_scipy():
    counts, near = ([3, 4, 3], [100, 120, 90]), Beta(2.0, 18.0)
    u0, v0 = near.point
    expected = reference(*counts, lambda u, v: (u - u0) ** 2 / 2 + (v - v0) ** 2 / 8)
    assert fit_beta(*counts, near=near, spread=(1, 2)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("alpha", "beta"), [(0.01, 0.3), (2, 98), (11.5, 12.5), (3000, 50000)])
@pytest.mark.parametrize(("successes", "trials"), [(0, 0), (0, 7), (3, 100), (11, 11), (4000, 90000)])
def test_terms_add_up_to_the_probability(alpha, beta, successes, trials):
    terms = np.empty(3)
    log_terms(
        np.array([successes, trials - successes, trials], float), (1, 2), *Beta(alpha, beta).point, terms
    )
    assert terms.sum() == pytest.approx(stats.betabinom.logpmf(successes, trials, alpha, beta), abs=1e-8)


def test_items_with_one_rate_give_a_prior_worth_all_their_trials():
    prior = fit_beta([20] * 5, [1000] * 5)
    assert (prior.mean, prior.strength) == pytest.approx((0.02, 5000), rel=0.01)


def test_counts_with_no_maximum():
    assert fit_beta([0, 0], [40, 60]) == (0.5, 100.5)
    assert fit_beta([], []) == (0.5, 0.5)
    assert fit_beta([0], [0], near=(2, 98)) == (2, 98)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1e12)), max_size=6), st.booleans())
def test_always_a_proper_prior(items, anchored):
    prior = fit_beta([r * n for r, n in items], [n for _, n in items], near=(1, 9) if anchored else None)
    assert 0 < min(prior) <= max(prior) < np.inf


@pytest.mark.parametrize("counts", [([5], [4]), ([-1], [4]), ([np.nan], [4]), ([1], [np.inf]), ([1], [2, 3])])
def test_refuses_impossible_counts(counts):
    with pytest.raises(InputError):
        fit_beta(*counts)
