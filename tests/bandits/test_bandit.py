import copy
import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import clickwise as cw
from clickwise.bandits.policies import POLICIES

ARMS = ["a", "b", "c"]


def trained(*args, **settings):
    bandit = cw.Bandit(*args, **{"seed": 0, **settings})
    for arm, successes, trials in [("a", 20, 1000), ("b", 23, 1000), ("c", 2, 100)]:
        bandit.update(arm, successes, trials)
    return bandit


def play(bandit, rates, rounds, seed=0, segment=None):
    rng, choices = np.random.default_rng(seed), []
    for u in rng.random(rounds):
        choices.append(bandit.decide(rates, segment))
        bandit.update(choices[-1].arm, u < rates[choices[-1].arm], segment=segment)
    return choices


def assert_frequencies(choices):
    """Each arm comes up as often as its logged probability says."""
    for (_, probability), count in Counter(choices).items():
        assert stats.binomtest(count, len(choices), probability).pvalue > 1e-4


def test_a_fresh_bandit_splits_evenly():
    assert cw.Bandit(seed=0).probabilities(["a", "b"], segment="mobile") == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("policy", POLICIES)
def test_choices_are_drawn_with_their_logged_probabilities(policy):
    bandit = trained(policy)
    shares = bandit.probabilities(ARMS)
    choices = [bandit.decide(ARMS) for _ in range(20_000)]
    assert sum(shares.values()) == pytest.approx(1)
    assert all(shares[arm] == probability > 0 for arm, probability in choices)
    assert_frequencies(choices)


def test_logged_probabilities_hold_while_learning():
    choices = play(cw.Bandit(seed=1, floor=0.2, half_life=200), {"a": 0.3, "b": 0.35, "c": 0.1}, 30_000)
    for arm in ARMS:
        assert np.mean([(c.arm == arm) / c.probability for c in choices]) == pytest.approx(1, abs=0.07)


def test_thompson_is_the_share_of_posterior_draws():
    draws = np.random.default_rng(0).beta([21, 24, 3], [981, 978, 99], (400_000, 3))
    wins, beliefs = np.bincount(draws.argmax(1)) / len(draws), trained("thompson").summary()
    assert [b.share for b in beliefs] == pytest.approx(wins, abs=0.003)
    assert [b.chance_best for b in beliefs] == pytest.approx(wins, abs=0.003)
    assert [b.expected_loss for b in beliefs] == pytest.approx(draws.max(1).mean() - draws.mean(0), rel=0.01)


def test_the_summary_is_never_narrowed():
    narrowed, plain = trained(prior="flat").summary(), trained("thompson").summary()
    assert [b._replace(share=0) for b in narrowed] == [b._replace(share=0) for b in plain]
    assert narrowed[0].share < 0.8 * plain[0].share


def test_baselines():
    assert trained("epsilon-greedy", epsilon=0.3).probabilities(ARMS) == pytest.approx(
        {"a": 0.1, "b": 0.8, "c": 0.1}
    )
    means = np.array([21 / 1002, 24 / 1002, 3 / 102])
    soft = np.exp(means / 0.01) / np.exp(means / 0.01).sum()
    assert list(trained("boltzmann", temperature=0.01).probabilities(ARMS).values()) == pytest.approx(soft)
    # At t = 100, 2 in 10 scores 1.1597, and the other arm 0.3199 plus its mean.
    for successes, leader in [(75, "a"), (76, "b")]:
        bandit = cw.Bandit("ucb1")
        bandit.update("a", 2, 10)
        bandit.update("b", successes, 90)
        assert bandit.decide(["a", "b"]) == (leader, 1)
        assert bandit.decide(ARMS) == ("c", 1)


def test_the_floor_keeps_every_probability_above_zero():
    bandit = cw.Bandit()
    bandit.update("good", 9000, 10_000)
    bandit.update("bad", 0, 10_000)
    assert bandit.probabilities(["good", "bad"])["bad"] == pytest.approx(0.0005)


def test_each_slot_has_its_probability_given_those_above():
    bandit = trained("thompson")
    rankings = [bandit.rank(ARMS, 2) for _ in range(10_000)]
    assert all(first.arm != second.arm for first, second in rankings)
    assert_frequencies([((x.arm, y.arm), x.probability * y.probability) for x, y in rankings])
    assert sorted(choice.arm for choice in bandit.rank(ARMS, 5)) == ARMS


def test_minimum_impressions():
    choices = play(cw.Bandit(min_impressions=40, seed=0), {"a": 0.9, "b": 0.1, "c": 0.0}, 120)
    assert Counter(choice.arm for choice in choices) == dict.fromkeys(ARMS, 40)


@pytest.mark.parametrize("policy", POLICIES)
def test_clicks_on_probation_change_nothing(policy):
    lucky, unlucky = trained(policy, probation=500), trained(policy, probation=500)
    lucky.update("c", 90, 100)
    unlucky.update("c", 0, 100)
    assert lucky.probabilities(ARMS) == unlucky.probabilities(ARMS)
    lucky.update("c", 200, 300)
    assert lucky.probabilities(ARMS)["c"] > 0.9


def test_order_batching_and_lateness_make_no_difference():
    rng = np.random.default_rng(0)
    events = [(arm, int(rng.random() < 0.2)) for arm in rng.choice(ARMS, 300).tolist()]
    single, batched, late = cw.Bandit(), cw.Bandit(), cw.Bandit()
    for arm, click in events:
        single.update(arm, click)
        late.update(arm)
    for arm, click in reversed(events):
        late.update(arm, click, trials=0)
    for arm in ARMS:
        batched.update(arm, events.count((arm, 1)), events.count((arm, 1)) + events.count((arm, 0)))
    for other in (batched, late):
        assert other.probabilities(ARMS) == pytest.approx(single.probabilities(ARMS), abs=1e-9)


def test_segments_keep_apart():
    bandit = cw.Bandit(seed=0)
    play(bandit, {"a": 0.3, "b": 0.1}, 1000, segment="mobile")
    before = bandit.summary(segment="mobile")
    play(bandit, {"a": 0.1, "b": 0.3}, 1000, segment=("desktop", 7))
    assert bandit.summary(segment="mobile") == before
    assert bandit.probabilities(["a", "b"], "mobile")["a"] > 0.9
    assert bandit.probabilities(["a", "b"], ("desktop", "7"))["b"] > 0.9
    assert bandit.probabilities(["a", "b"]) == {"a": 0.5, "b": 0.5}


def test_decay_leads_to_the_prior():
    bandit = cw.Bandit(prior=(2, 98))
    bandit.update("idle", 50, 100)
    before = bandit.summary()
    bandit.decay(1.0)
    assert bandit.summary() == before
    for _ in range(300):
        bandit.decay(0.9)
        bandit.update("busy")
    idle, busy = bandit.summary()
    assert (idle.alpha, idle.beta, busy.trials) == pytest.approx((2, 98, 10))


@pytest.mark.parametrize("others", [1, 200])
def test_half_life(others):
    bandit = cw.Bandit(half_life=1000)
    bandit.update("old", 40, 100)
    for trial in range(1000):
        bandit.update(trial % others)
    assert bandit.summary(["old"])[0][1:3] == pytest.approx((20, 50), rel=0.01)


def test_names_are_text():
    bandit = cw.Bandit()
    for name in (7, "7", 7.0, np.int64(7), "07", "caf\u00e9", "cafe\u0301", "None", "a|b:\n新闻"):
        bandit.update(name)
    assert {b.arm: b.trials for b in bandit.summary()} == {
        "7": 4,
        "07": 1,
        "café": 2,
        "None": 1,
        "a|b:\n新闻": 1,
    }
    assert bandit.decide([7]) == (7, 1.0)


def test_removed_arms_are_forgotten_and_their_rows_reused(tmp_path):
    bandit = trained()
    for generation in range(200):
        bandit.update(generation, 1, 10)
        bandit.update("x", 1, 10, segment=generation)
        bandit.remove([generation, "never seen"])
        bandit.remove(["x"], segment=generation)
    assert bandit.arms() == ARMS and bandit.segments == [None]
    assert bandit.summary([5])[0].trials == 0
    bandit.save(tmp_path / "b.cw")
    assert (tmp_path / "b.cw").stat().st_size < 2500


@pytest.mark.parametrize(
    "call",
    [
        lambda b: b.update("a", 5, 3),
        lambda b: b.update("a", -1),
        lambda b: b.update("a", 0.03, 100),
        lambda b: b.update("a", float("nan")),
        lambda b: b.update("a", 1, float("inf")),
        lambda b: b.update("a", "many"),
        lambda b: b.update("new", 1, 0),
        lambda b: b.update(None, 1),
        lambda b: b.reward("a", 2),
        lambda b: b.decide([]),
        lambda b: b.decide("abc"),
        lambda b: b.decide(["a", "a"]),
        lambda b: b.decide([{"id": 1}]),
        lambda b: b.rank(ARMS, 0),
        lambda b: b.decay(1.5),
        lambda b: b.snapshot().update("a"),
        lambda b: cw.Bandit("thomson"),
        lambda b: cw.Bandit(floor=2),
        lambda b: cw.Bandit(seed=-1),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call):
    bandit = trained()
    with pytest.raises(cw.InputError):
        call(bandit)
    assert bandit.summary() == trained().summary() and bandit.version == 3


def test_an_event_id_fixes_the_draw():
    first, second = trained(), trained()
    choices = [first.decide(ARMS, event_id=f"e{i}") for i in range(5000)]
    assert [second.decide(ARMS, event_id=f"e{i}") for i in reversed(range(5000))] == choices[::-1]
    assert [trained(seed=1).decide(ARMS, event_id=f"e{i}") for i in range(50)] != choices[:50]
    assert_frequencies(choices)


def test_snapshots_stay_put_and_draw_afresh():
    bandit = trained()
    first, second = bandit.snapshot(), bandit.snapshot()
    bandit.update("a", 500, 500)
    bandit.update("d", 1, 1)
    assert first.summary() == trained().summary()
    assert [first.decide(ARMS) for _ in range(50)] != [second.decide(ARMS) for _ in range(50)]


def test_threads_lose_nothing():
    bandit = cw.Bandit(seed=0)

    def work(thread):
        for step in range(2000):
            choice = bandit.decide(range(step % 50, step % 50 + 5), segment=step % 7)
            bandit.update(choice.arm, step % 2, segment=step % 7)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    beliefs = [belief for segment in range(7) for belief in bandit.summary(segment=segment)]
    assert (sum(b.trials for b in beliefs), sum(b.successes for b in beliefs)) == (8000, 4000)


def test_a_saved_or_copied_bandit_goes_on_as_the_unbroken_one(tmp_path):
    rates = {f"arm {i}": i / 200 for i in range(70)}
    bandit = cw.Bandit(half_life=3000, priors={"new": (1, 9)})
    bandit.assign("arm 3", "new")
    for arm in rates:
        bandit.update(arm)
    play(bandit, rates, 501)
    bandit.update("gone", segment="other")
    bandit.remove(["gone"], "other")
    bandit.save(tmp_path / "b.cw")
    twins = [cw.load(tmp_path / "b.cw"), pickle.loads(pickle.dumps(bandit)), copy.deepcopy(bandit)]
    script = f"import clickwise, sys; print(clickwise.load(sys.argv[1]).rank({list(rates)}, 3))"
    elsewhere = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "b.cw"], capture_output=True, text=True
    )

    def go_on(one):
        return (
            one.rank(rates, 3),
            play(one, rates, 500),
            play(one, rates, 50, segment=1),
            one.save(tmp_path / "c"),
        )

    expected = go_on(bandit)
    assert all(go_on(twin) == expected for twin in twins)
    assert elsewhere.stdout.strip() == str(expected[0])


def test_many_segments_and_many_arms(tmp_path):
    bandit, rng = cw.Bandit(seed=0), np.random.default_rng(0)
    for segment in range(100_000):
        bandit.update("a", segment % 2, segment=segment)
    for arm, successes in enumerate(rng.binomial(200, 0.05, 10_000).tolist()):
        bandit.update(arm, successes, 200)
    bandit.update(1234, 100, 200)
    bandit.save(tmp_path / "b.cw")
    loaded = cw.load(tmp_path / "b.cw")
    assert loaded.probabilities(range(10_000))[1234] > 0.99
    assert loaded.summary(segment=99_999)[0].successes == 1
