import numpy as np
import pytest
from scipy import optimize, special

from clickwise import InputError, em
from clickwise.em.delay_likelihood import Clicks, Delayed, will_convert
from clickwise.learners.objective import Design, Objective


def censored(rng, rates, waits, oldest=10.0):
    ages = rng.uniform(0, oldest, len(waits))
    return ages, np.where((rng.random(len(waits)) < rates) & (waits <= ages), waits, np.nan)


def with_features(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.random((rows, 2)) < 0.5, rng.normal(size=rows)].astype(np.float32)
    rates, means = special.expit(x @ [0.8, -0.5, 0.3] - 1.5), 3 * np.exp(x @ [0.6, 0.4, -0.2])
    return x, *censored(rng, rates, rng.exponential(means)), rates, means


def reference(x, ages, delays, weights, w, knots, window):
    """The log-likelihood, straight from its definition."""
    dense = np.c_[np.ones(len(x)), x]
    p, speed = special.expit(dense @ w[:4, 0]), np.exp(dense @ w[:4, 1])
    hazards, widths = np.exp(w[4:, 1]), np.diff([*knots, np.inf])

    def survival(t):
        return np.exp(-speed * (np.clip(np.subtract.outer(t, knots), 0, widths) @ hazards))

    never = survival(np.full(len(x), window))
    d = np.nan_to_num(delays)
    density = speed * hazards[np.searchsorted(knots, d, "right") - 1] * survival(d) / (1 - never)
    late = (survival(np.minimum(ages, window)) - never) / (1 - never)
    return weights @ np.log(np.where(np.isnan(delays), 1 - p + p * late, p * density)), p, late


def test_posterior_by_hand():
    assert will_convert(0.1, np.exp(-1)) == pytest.approx(0.03927030, abs=1e-7)


@pytest.mark.parametrize("window", [np.inf, 6.0])
@pytest.mark.parametrize("knots", [[0.0], [0.0, 0.5, 2.0, 4.0]])
def test_likelihood_and_gradient_match_the_definition(knots, window):
    x, ages, delays, *_ = (part.astype(np.float32) for part in with_features(300))
    rng, knots, design = np.random.default_rng(1), np.array(knots), Design.of_matrix(x)
    delays[delays > window] = np.nan
    weights, w = rng.random(300, np.float32), rng.normal(-0.3, 0.4, (4 + len(knots), 2))
    problem = Delayed(Clicks(design, ages, delays, weights), knots, window, np.zeros_like(w))
    height, slope = problem.expect(w)

    def truth(flat):
        return reference(
            x, ages.astype(float), delays.astype(float), weights, flat.reshape(-1, 2), knots, window
        )

    expected, p, late = truth(w)
    assert height == pytest.approx(expected)
    assert slope.gradient.ravel() == pytest.approx(
        optimize.approx_fprime(w.ravel(), lambda f: truth(f)[0]), abs=1e-4
    )
    assert problem.baseline(w).late(design.margins(w[:4, 1]), ages.astype(float)) == pytest.approx(late)
    # It is also the gradient of the M-step: logistic regression on the E-step's soft labels.
    soft = np.where(np.isnan(delays), will_convert(p, late), 1)
    assert slope.gradient[:4, 0] == pytest.approx(
        -Objective(design, soft, weights, l2=0).gradient(w[:4, 0]), abs=1e-4
    )


def test_without_features_it_is_the_fixed_point_of_plain_em():
    rng = np.random.default_rng(0)
    ages, delays = censored(rng, 0.1, rng.exponential(4, 50_000))
    seen, p, hazard = ~np.isnan(delays), 0.5, 1.0
    for _ in range(300):
        r = np.where(seen, 1, will_convert(p, np.exp(-hazard * ages)))
        p, hazard = r.mean(), seen.sum() / (r @ np.where(seen, delays, ages))
    fit = em.fit_delay(None, ages, delays)
    assert (fit.shape, fit.converged) == ("exponential", True)
    assert seen.mean() == pytest.approx(0.063, abs=0.003)
    assert fit.rate()[0] == pytest.approx(0.1, abs=0.01)
    assert fit.rate()[0] == pytest.approx(p, rel=2e-3)
    assert fit.late(None, 4.0)[0] == pytest.approx(np.exp(-4 * hazard), rel=5e-3)


def test_rates_are_right_in_every_decile_of_rate_and_of_delay():
    x, ages, delays, rates, means = with_features(300_000)
    assert 1 - np.mean(~np.isnan(delays)) / rates.mean() > 0.4
    predicted = em.fit_delay(x, ages, delays).rate(x)
    assert predicted.mean() == pytest.approx(rates.mean(), rel=0.03)
    for by in (rates, means):
        for rows in np.array_split(np.argsort(by), 10):
            assert predicted[rows].mean() == pytest.approx(rates[rows].mean(), rel=0.05)


def test_pieces_are_chosen_where_one_exponential_misleads():
    rng = np.random.default_rng(0)
    ages, delays = censored(rng, 0.2, rng.exponential(np.where(rng.random(60_000) < 0.5, 0.02, 3.0)))
    assert em.fit_delay(None, ages, delays, shape="exponential").rate()[0] < 0.19
    fit = em.fit_delay(None, ages, delays)
    assert fit.shape == "piecewise"
    assert fit.rate()[0] == pytest.approx(0.2, rel=0.03)


def test_a_window_gives_the_rate_within_it():
    rng = np.random.default_rng(0)
    ages, delays = censored(rng, 0.3, rng.lognormal(1.0, 2.0, 60_000))
    fit = em.fit_delay(None, ages, delays, window=np.e)
    assert fit.rate()[0] == pytest.approx(0.15, rel=0.04)
    assert fit.pending(None, 3.0)[0] == 0


def test_the_unit_of_time_changes_nothing_and_weights_repeat_rows():
    x, ages, delays, *_ = with_features(3000)
    plain = em.fit_delay(x, ages, delays).rate(x)
    assert em.fit_delay(x, ages * 86400, delays * 86400).rate(x) == pytest.approx(plain, rel=0.01)
    repeats = 1 + np.isnan(delays)
    repeated = em.fit_delay(*(part.repeat(repeats, axis=0) for part in (x, ages, delays)))
    assert em.fit_delay(x, ages, delays, weights=repeats).rate(x) == pytest.approx(repeated.rate(x), rel=0.01)


def test_a_field_of_noise_is_penalised_more_than_one_of_signal():
    rng = np.random.default_rng(0)
    signal, noise = rng.integers(0, 40, (2, 20_000))
    ages, delays = censored(rng, special.expit(rng.normal(-1, 1, 40))[signal], rng.exponential(1, 20_000))
    fit = em.fit_delay(
        np.c_[np.eye(40)[signal], np.eye(40)[noise]], ages, delays, fields=np.repeat([0, 1], 40)
    )
    assert 0.4 < fit.l2[0, 0] < 2.5
    assert fit.l2[1, 0] > 50


@pytest.mark.parametrize(
    ("ages", "delays", "message"),
    [
        ([3, 3], [1, -1], "click 1: it converted before"),
        ([3, 3], [4, 1], "click 0: its delay is longer"),
        ([3, np.nan], [1, np.nan], "click 1: its age"),
        ([3, 3], [np.nan, np.nan], "no click has converted"),
        ([], [], "no click has converted"),
        ([3, 3], [1], "one value for each"),
    ],
)
def test_refusals(ages, delays, message):
    with pytest.raises(InputError, match=message):
        em.fit_delay(None, ages, delays)
