import numpy as np
import pytest
from scipy import stats

from clickwise import InputError, em


class Linkage:
    """The genetic linkage example of Dempster, Laird and Rubin: cells 1/2 + t/4, (1-t)/2 and t/4."""

    def start(self, rng):
        return rng.random()

    def expect(self, t):
        return 125 * np.log(2 + t) + 38 * np.log(1 - t) + 34 * np.log(t), 125 * t / (2 + t)

    def maximize(self, hidden, t):
        return (hidden + 34) / (hidden + 72)


class Normals:
    """Means of unit normals with equal weights."""

    def __init__(self, centres, size=400):
        rng = np.random.default_rng(1)
        self.x, self.size = np.repeat(centres, size) + rng.normal(size=size * len(centres)), len(centres)
        self.calls = 0

    def start(self, rng):
        return rng.choice(self.x, self.size)

    def expect(self, means):
        self.calls += 1
        rows, shares = em.posterior(stats.norm.logpdf(self.x[:, None], means))
        return rows.sum(), shares

    def maximize(self, shares, means):
        return self.x @ shares / shares.sum(axis=0)


def test_reaches_the_root_known_in_closed_form():
    result = em.run(Linkage(), tolerance=1e-13)
    assert result.converged
    assert result.parameters == pytest.approx((15 + np.sqrt(53809)) / 394, abs=1e-7)
    assert result.trace == sorted(result.trace)


def test_restarts_escape_local_optima_and_are_seeded():
    problem = Normals([0, 8, 16, 40], 50)
    result = em.run(problem, restarts=20, seed=3)
    assert np.sort(result.parameters) == pytest.approx([0, 8, 16, 40], abs=0.5)
    assert min(result.optima) < max(result.optima) - 100
    assert result.optima == em.run(problem, restarts=20, seed=3).optima != em.run(problem, restarts=20).optima


def test_acceleration_reaches_the_same_point_with_fewer_steps():
    plain, fast = Normals([0, 0.7, 1.4]), Normals([0, 0.7, 1.4])
    start = np.array([-1.0, 0.2, 3.0])
    slow = em.run(plain, start=start, max_iterations=20000)
    quick = em.run(fast, start=start, accelerate=True)
    assert quick.log_likelihood == pytest.approx(slow.log_likelihood, abs=1e-6)
    assert fast.calls < plain.calls / 4
    assert quick.trace == sorted(quick.trace)


def test_patience_outlasts_a_lull():
    class Scripted:
        heights = (0, 1, 1.001, 2, 2.001, 2.003, 2.004, 9)

        def expect(self, step):
            return self.heights[step], None

        def maximize(self, expected, step):
            return step + 1

    assert [em.run(Scripted(), start=0, tolerance=0.01, patience=n).parameters for n in (1, 3)] == [2, 6]


def test_says_when_it_ran_out_of_iterations():
    result = em.run(Linkage(), start=0.01, max_iterations=2)
    assert (result.verdict, result.converged, result.iterations) == ("iteration limit", False, 2)


@pytest.mark.parametrize("wrong", [0.99, float("nan")])
def test_a_wrong_m_step_is_caught_and_not_taken(wrong):
    class Wrong(Linkage):
        def maximize(self, hidden, t):
            return wrong

    result = em.run(Wrong(), start=0.5)
    assert (result.verdict, result.parameters) == ("likelihood fell", 0.5)


def test_refuses_a_start_where_the_data_are_impossible():
    with np.errstate(divide="ignore"), pytest.raises(InputError, match="not finite"):
        em.run(Linkage(), start=0.0)


def test_posterior_survives_tiny_probabilities():
    rows, shares = em.posterior(np.array([[-5000.0, -5000.0 + np.log(3)]]))
    assert rows == pytest.approx([-5000 + np.log(4)])
    assert shares[0] == pytest.approx([0.25, 0.75])
