import numpy as np
import pytest
from scipy import stats

import clickwise as cw
from clickwise import em
from clickwise.bandits import beta_prior


def test_ways_to_state_a_prior():
    assert beta_prior(0.02, 100) == pytest.approx((2, 98))
    assert beta_prior(0.27, between=(0.21, 0.35)).strength == pytest.approx(163.10, abs=0.01)
    assert beta_prior(0.27, between=(0.21, 0.35), mass=0.99).strength == pytest.approx(287.33, abs=0.01)
    assert beta_prior(0.27, sd=0.035).strength == pytest.approx(159.90, abs=0.01)
    assert beta_prior(between=(0.01, 0.03)).mean == pytest.approx(0.02)


@pytest.mark.parametrize(
    "given",
    [{}, {"mean": 2, "strength": 1}, {"mean": 0.1, "sd": 1}, {"mean": 0.5, "between": (0.1, 0.2)}],
)
def test_impossible_priors_are_refused(given):
    with pytest.raises(cw.InputError):
        beta_prior(**given)


@pytest.mark.parametrize("prior", ["weak", (0, 1), (1,), 0.02, (float("nan"), 1), [{"alpha": 1}], {}])
def test_unreadable_priors_are_refused(prior):
    with pytest.raises(cw.InputError, match="a prior is"):
        cw.Bandit(prior=prior)


def test_batting_average():
    bandit = cw.Bandit(prior=(81, 219))
    bandit.update("rookie", 1)
    bandit.update("veteran", 100, 300)
    rookie, veteran = bandit.summary()
    assert (rookie.mean, veteran.mean) == pytest.approx((0.272425, 0.301667), abs=1e-6)
    assert (veteran.low, veteran.high) == pytest.approx(stats.beta(181, 419).interval(0.95))


@pytest.mark.parametrize(("prior", "share"), [("flat", 0.969), ((2, 98), 0.194)])
def test_share_of_a_new_arm(prior, share):
    bandit = cw.Bandit("thompson", priors={"untried": prior})
    bandit.assign("new", "untried")
    bandit.update("a", 20, 1000)
    bandit.update("b", 30, 1000)
    assert bandit.probabilities(["a", "b", "new"])["new"] == pytest.approx(share, abs=0.001)


@pytest.mark.parametrize("scale", [0.1, 1, 10])
def test_the_learned_prior_gives_a_new_arm_a_modest_share_at_any_rate(scale):
    bandit = cw.Bandit()
    bandit.update("a", 20, 1000 / scale)
    bandit.update("b", 30, 1000 / scale)
    assert 0.1 < bandit.probabilities(["a", "b", "new"])["new"] < 0.35


def test_an_unplayed_arm_has_its_category_mean():
    bandit = cw.Bandit(priors={"video": beta_prior(0.05, 200), "text": (1, 99)})
    bandit.update("other", 300, 1000)
    bandit.assign("clip", "video")
    bandit.assign("note", "text")
    assert [b.mean for b in bandit.summary(["clip", "note"])] == pytest.approx([0.05, 0.01])
    assert bandit.summary(["unassigned"])[0].mean == pytest.approx(0.3, abs=0.03)
    with pytest.raises(cw.InputError, match="did you mean 'video'"):
        bandit.assign("clip", "vidoe")


def test_a_fitted_mixture_is_updated_as_a_mixture():
    prior = em.Prior([em.Beta(2, 98), em.Beta(10, 90)], np.array([0.5, 0.5]))
    weights, parts = [0.84396327, 0.15603673], [stats.beta(5, 195), stats.beta(13, 187)]
    variance = np.dot(weights, [part.moment(2) for part in parts]) - 0.03124147**2
    for given in (prior, prior.summary()):
        bandit = cw.Bandit(prior=given)
        bandit.update("a", 3, 100)
        [belief] = bandit.summary()
        assert belief.mean == pytest.approx(0.03124147)
        assert stats.beta(belief.alpha, belief.beta).var() == pytest.approx(variance, rel=1e-5)


@pytest.mark.parametrize("mean", [0.002, 0.05, 0.6])
def test_the_learned_prior_recovers_the_arms_distribution(mean):
    rng = np.random.default_rng(0)
    truth = beta_prior(mean, 1 / (0.1 * mean * (1 - mean)))
    bandit, trials = cw.Bandit(), int(30 / mean)
    for arm, rate in enumerate(rng.beta(*truth, 1000)):
        bandit.update(arm, rng.binomial(trials, rate), trials)
    [new] = bandit.summary(["new"])
    assert new.mean == pytest.approx(mean, rel=0.03)
    assert new.alpha + new.beta == pytest.approx(truth.strength, rel=0.2)


def test_intervals_cover_across_many_small_tests():
    rng, bandit, covered = np.random.default_rng(1), cw.Bandit(), []
    for test in range(500):
        rates = 10 ** rng.uniform(-2.5, -1) * np.exp(0.3 * rng.normal(size=4))
        for arm, rate in enumerate(rates):
            bandit.update(arm, rng.binomial(1000, rate), 1000, segment=test)
        covered += [
            b.low < rate < b.high for b, rate in zip(bandit.summary(segment=test), rates, strict=True)
        ]
    assert 0.93 < np.mean(covered) < 0.98


def test_the_learned_prior_yields_to_an_arm_unlike_the_rest():
    bandit = cw.Bandit()
    for arm in range(20):
        bandit.update(arm, 100, 100_000)
    bandit.update("star", 14, 20)
    assert bandit.probabilities([*range(20), "star"])["star"] > 0.99
