"""What holds for every model, on any data: no step lowers the likelihood, and no answer is NaN.

The loop declines a step that falls, so its trace proves nothing. These tests take the steps themselves.
"""

import contextlib

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from clickwise import InputError, em
from clickwise.em.beta import Region
from clickwise.em.beta_mixture import Betas
from clickwise.em.coin_mixture import Coins
from clickwise.em.counts import Counts
from clickwise.em.delay_likelihood import Clicks, Delayed
from clickwise.em.examination import Cells, Examination
from clickwise.em.position_model import Attraction
from clickwise.learners.objective import Design

SEEDS = st.integers(0, 1000)
SIZES = st.integers(1, 4)


@st.composite
def counts(draw, most=10**4):
    trials = draw(st.lists(st.integers(0, 12) | st.integers(0, most), min_size=1, max_size=25))
    return np.array([draw(st.integers(0, n)) for n in trials]), np.array(trials)


def placed(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 5, rows, np.int32), rng.integers(0, 3, rows, np.int32)


def assert_never_falls(problem, parameters, steps=15):
    heights = []
    for _ in range(steps):
        height, expected = problem.expect(parameters)
        parameters = problem.maximize(expected, parameters)
        heights.append(height)
    assert np.isfinite(heights).all()
    assert np.diff(heights).min() >= -1e-9


@given(counts(), SIZES, SEEDS, st.booleans(), st.booleans())
def test_coins_never_fall(data, size, seed, fixed, labelled):
    assume(data[1].any())
    rng = np.random.default_rng(seed)
    table = Counts.merged(*data, rng.integers(-1, size, len(data[0])) if labelled else None)
    coins = Coins(table, size, rng.random(size) if fixed else None)
    assert_never_falls(coins, coins.start(rng))


@given(counts(), SIZES, SEEDS, st.booleans())
def test_priors_never_fall(data, size, seed, anchored):
    assume(data[1].any())
    region = Region.around(float(data[1].sum()), em.Beta(2.0, 9.0) if anchored else None)
    betas = Betas(Counts.merged(*data), [region] * size, np.full(size, float(anchored)))
    assert_never_falls(betas, betas.start(np.random.default_rng(seed)))


@given(counts(), SEEDS)
def test_position_never_falls(data, seed):
    assume(data[0].any())
    rng = np.random.default_rng(seed)
    cells = Cells.tally(*placed(len(data[0]), seed), *data, (5, 3))
    assert_never_falls(Examination(cells, 3), rng.normal(size=3))
    assert_never_falls(Attraction(cells, np.append(1, rng.random(2)), em.Beta(0.5, 3.0)), rng.normal(size=5))


@st.composite
def clicks(draw):
    """Ages and delays, with at least one conversion."""
    share = st.floats(0, 1, width=16)
    rows = [
        (draw(share), draw(share)),
        *draw(st.lists(st.tuples(share, share | st.just(np.nan)), max_size=40)),
    ]
    ages, shares = np.float32(rows).T
    return 10 * ages, 10 * ages * shares


@given(clicks(), SEEDS, st.sampled_from([[0.0], [0.0, 1.0, 4.0]]), st.sampled_from([10.0, np.inf]))
def test_delay_never_falls(data, seed, knots, window):
    rng = np.random.default_rng(seed)
    rows = Clicks(Design.of_matrix(rng.integers(0, 3, (len(data[0]), 3))), *data, np.empty(0, np.float32))
    l2 = np.full((4 + len(knots), 2), 0.5)
    assert_never_falls(Delayed(rows, np.array(knots), window, l2), rng.normal(size=l2.shape))


@given(clicks(), SEEDS, st.sampled_from([None, 10.0]))
def test_delay_always_gives_probabilities(data, seed, window):
    x = np.random.default_rng(seed).integers(0, 3, (len(data[0]), 3))
    fit = em.fit_delay(x, *data, window=window)
    assert np.isfinite(fit.log_likelihood)
    assert ((fit.rate(x) > 0) & (fit.rate(x) < 1) & (fit.pending(x, data[0]) <= fit.rate(x) + 1e-9)).all()


@given(counts(10**12), SIZES, SEEDS)
def test_a_sound_answer_or_a_clear_error(data, size, seed):
    with contextlib.suppress(InputError):
        coins = em.fit_coins(*data, components=size, restarts=2, max_iterations=30)
        assert coins.run.verdict != "likelihood fell"
        assert np.allclose(coins.membership(*data).sum(axis=1), 1)
    with contextlib.suppress(InputError):
        priors = em.fit_priors(*data, components=size, restarts=1, max_iterations=10)
        smoothed = priors.smooth(*data)
        assert priors.run.verdict != "likelihood fell"
        assert np.isfinite([priors.log_likelihood, *priors.prior(), *smoothed.rate]).all()
        assert ((smoothed.low >= 0) & (smoothed.low <= smoothed.high) & (smoothed.high <= 1)).all()
    with contextlib.suppress(InputError):
        where = placed(len(data[0]), seed)
        position = em.fit_position(*where, *data, max_iterations=30)
        assert "likelihood fell" not in (position.run.verdict, position.curve_run.verdict)
        assert np.isfinite(
            [position.log_likelihood, *position.low, *position.high, *position.intervals()[0]]
        ).all()
        assert ((position.predict(*where) > 0) & (position.predict(*where) <= 1)).all()
