import numpy as np
import pytest
from scipy import stats

from clickwise import InputError, em

HEADS = [5, 9, 8, 4, 7]


def draw(rates, weights, rows, most=200, seed=0):
    rng = np.random.default_rng(seed)
    coin, trials = rng.choice(len(rates), rows, p=weights), rng.integers(1, most, rows)
    return rng.binomial(trials, np.array(rates)[coin]), trials, coin


def test_two_coins_step_by_step():
    fit = em.fit_coins(HEADS, 10, start=[0.6, 0.5], weights="equal", trace=True)
    first, second, tenth = fit.steps[0], fit.steps[1], fit.steps[10]
    assert first.log_likelihood == pytest.approx(-33.09386252, abs=1e-7)
    assert first.successes == pytest.approx([21.29748190, 11.70251810], abs=1e-7)
    assert first.failures == pytest.approx([8.57224661, 8.42775339], abs=1e-7)
    assert [*second.rates, second.log_likelihood] == pytest.approx(
        [0.71301224, 0.58133931, -31.85925795], abs=1e-7
    )
    assert [*tenth.rates, tenth.log_likelihood] == pytest.approx(
        [0.79674415, 0.51965866, -31.57020050], abs=1e-7
    )
    assert [*fit.rates, fit.log_likelihood] == pytest.approx([0.79678907, 0.51958312, -31.57020024], abs=1e-7)


def test_two_coins_with_learned_weights():
    fit = em.fit_coins(HEADS, 10, start=[0.6, 0.5], trace=True)
    for found, expected in [
        (fit.steps[1], [0.71301224, 0.58133931, 0.59739457, -31.85065597]),
        (fit.steps[10], [0.78993265, 0.50891431, 0.53763641, -31.56947955]),
        (em.fit_coins(HEADS, 10, start=[0.6, 0.5]), [0.79336765, 0.51391659, 0.52275132, -31.56869490]),
    ]:
        assert [*found.rates, found.weights[0], found.log_likelihood] == pytest.approx(expected, abs=1e-7)


def test_first_memberships():
    fit = em.fit_coins(HEADS, 10, weights="equal")
    fit.rates[:] = 0.6, 0.5
    expected = [0.44914893, 0.80498552, 0.73346716, 0.35215613, 0.64721512]
    assert fit.membership(HEADS, 10)[:, 0] == pytest.approx(expected, abs=1e-7)


def test_equal_starts_stay_equal_and_swapped_starts_swap(caplog):
    assert em.fit_coins(HEADS, 10, start=[0.3, 0.3]).rates == pytest.approx([0.66, 0.66])
    assert "stay equal" in caplog.text
    assert em.fit_coins(HEADS, 10, start=[0.5, 0.6], weights="equal").rates == pytest.approx(
        [0.51958, 0.79679], abs=1e-5
    )


def test_known_coins_are_counted():
    fit = em.fit_coins(HEADS, 10, known=[1, 0, 0, 1, 0])
    assert [*fit.rates, *fit.weights] == pytest.approx([0.8, 0.45, 0.6, 0.4])


def test_a_few_known_rows_name_the_coins():
    hits, trials, coin = draw([0.5, 0.1, 0.3], [0.2, 0.5, 0.3], 3000)
    known = np.where(np.arange(3000) < 30, coin, -1)
    fit = em.fit_coins(hits, trials, known=known)
    assert fit.rates == pytest.approx([0.5, 0.1, 0.3], abs=0.01)
    assert (fit.membership(hits, trials, known)[np.arange(30), coin[:30]] == 1).all()


def test_likelihood_is_scipys_without_the_coefficients():
    hits, trials, _ = draw([0.02, 0.1], [0.7, 0.3], 500)
    fit = em.fit_coins(hits, trials)
    joint = stats.binom.pmf(hits[:, None], trials[:, None], fit.rates) * fit.weights
    coefficients = stats.binom.logpmf(hits, trials, 0.5) + trials * np.log(2)
    assert fit.log_likelihood == pytest.approx((np.log(joint.sum(axis=1)) - coefficients).sum())
    assert fit.membership(hits, trials) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("rates", [[0.1], [0.02, 0.1, 0.3]])
def test_bic_finds_the_number_of_coins(rates):
    hits, trials, _ = draw(rates, np.ones(len(rates)) / len(rates), 1000)
    assert em.fit_coins(hits, trials, components="auto", restarts=3).rates == pytest.approx(rates, abs=0.01)


def test_a_rare_coin_is_found_through_the_sample():
    hits, trials, _ = draw([0.01, 0.03, 0.4], [0.7, 0.298, 0.002], 60_000, most=3000)
    fit = em.fit_coins(hits, trials, components=3, restarts=5)
    assert fit.rates == pytest.approx([0.01, 0.03, 0.4], rel=0.02)
    assert fit.weights == pytest.approx([0.7, 0.298, 0.002], rel=0.2)


def test_rows_without_trials_change_nothing():
    fit = em.fit_coins([*HEADS, 0], [10] * 5 + [0])
    assert fit.summary()["bic"] == em.fit_coins(HEADS, 10).bic
    assert fit.membership(0, 0)[0] == pytest.approx(fit.weights)


def test_extreme_counts():
    assert em.fit_coins([0, 0], [5, 9]).rates.tolist() == [0, 0]
    assert em.fit_coins([3], [10], components=1).rates == pytest.approx([0.3])
    fit = em.fit_coins([0, 0, 50, 60], [50, 60, 50, 60])
    assert fit.rates.tolist() == [0, 1]
    assert fit.membership(1, 2)[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (([0, 0], 0), {}, "no row has any trials"),
        (([], []), {}, "no row has any trials"),
        (([3, 3], 10), {}, "use --components 1"),
        (([11], 10), {}, "item 0 has 11 successes in 10"),
        (([1, 0.5], 10), {}, "item 1"),
        (([1, 2], [3, 4, 5]), {}, "as many of each"),
        ((HEADS, 10), {"components": 0}, "1 to 50"),
        ((HEADS, 10), {"start": [0.5, 1.0]}, "below 1"),
        ((HEADS, 10), {"start": [0.5, 0.6], "components": 3}, "one value for each"),
        ((HEADS, 10), {"weights": [1, 0]}, "above 0"),
        ((HEADS, 10), {"known": [0, 1, 2, 0, 0], "components": 2}, "name 3 coins"),
    ],
)
def test_refusals(counts, options, message):
    with pytest.raises(InputError, match=message):
        em.fit_coins(*counts, **options)
