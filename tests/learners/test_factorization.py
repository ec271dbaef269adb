"""FM and FFM against the papers' sums over pairs, and the laws of every learner."""

import copy
import itertools

import numpy as np
import pytest

from clickwise import InputError
from clickwise.features.rows import NO_FLOATS, Rows, offsets_of
from clickwise.learners import kinds, vectors
from clickwise.learners.settings import Settings

BOTH = pytest.mark.parametrize("name", ["fm", "ffm"])


def create(name, **options):
    return kinds.create(Settings(learner=name, **options).filled())


def log(size, columns=4, values=30, seed=0):
    """Rows with gaps, lists, real values, weights, a base and a cross."""
    rng = np.random.default_rng(seed)
    features = [
        [
            (field, value)
            for field in range(columns + 1)
            for value in np.unique(rng.zipf(1.3, rng.choice([0, 1, 1, 1, 3])) % values)
        ]
        for _ in range(size)
    ]
    fields, ids = np.array(list(itertools.chain(*features))).T
    keys = (ids * 64 + fields + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    amounts = np.where(fields == 1, rng.normal(0, 30, len(keys)), 1).astype(np.float32)
    per_row = np.array(
        [rng.random(size) < 0.3, rng.choice([0, 1, 1, 2.5], size), rng.normal(0, 0.3, size)], np.float32
    )
    offsets = offsets_of(np.array([len(row) for row in features]))
    return Rows(offsets, keys, amounts, fields.astype(np.uint16), *per_row, columns=columns)


class OneRow:
    """A learner with no linear part, given vectors v[feature, side], and AdaGrad alone, as in the papers.

    The product scales a row by 1 / sqrt(its length), which this undoes by the units of v.
    """

    def __init__(self, name, v, fields, x=None, label=1.0, alpha=1.0, l2=0.0, common=0.0):
        v, count = np.array(v, float), len(fields)
        self.shape, self.unit = v.shape, count**0.5
        self.learner = create(name, factors=v.shape[2], factor_after=1, l1=1e9, intercept=False)
        keys, x = np.arange(1, count + 1, dtype=np.uint64), NO_FLOATS if x is None else np.float32(x)
        self.rows = Rows(
            np.array([0, count]), keys, x, np.uint16(fields), np.float32([label]), columns=max(fields) + 1
        )
        self.learner.learn(self.rows)
        pool = self.learner.coordinates.pool
        pool.grow(2000)  # now, since growing restores the plan
        rates = {
            "alpha": alpha * self.unit,
            "common": common * self.unit,
            "l2": l2 / count,
            "floor": 1 / count,
        }
        pool.vectors = pool.vectors._replace(plan=pool.vectors.plan._replace(**rates))
        self.blocks = pool.vectors.places[1 : count + 1]
        self.pool[self.blocks, 0, : v[0].size] = v.reshape(count, -1) * self.unit
        self.pool[self.blocks, 1] = 1 / count

    @property
    def pool(self):
        return self.learner.coordinates.vectors.pool

    @property
    def v(self):
        return self.pool[self.blocks, 0, : np.prod(self.shape[1:])].reshape(self.shape) / self.unit

    def phi(self):
        return self.learner.margins(self.rows)[0]

    def derivatives(self):
        """Read off a step of -d / sqrt(1 + d^2)."""
        before = self.v
        error = 1 / (1 + np.exp(-self.learner.learn(self.rows)[0])) - self.rows.labels[0]
        step = before - self.v
        return step / np.sqrt(1 - step**2) / error


def pair_terms(v, sides, x):
    terms = np.zeros((len(x), len(x)))
    for i, j in itertools.combinations(range(len(x)), 2):
        terms[i, j] = v[i, sides[j]] @ v[j, sides[i]] * x[i] * x[j]
    return terms


def test_fm_worked_example():
    row = OneRow("fm", [[[0.1, 0.2]], [[0.3, -0.1]], [[-0.2, 0.4]]], [0, 1, 2], [1, 1, 0.5])
    assert row.phi() == pytest.approx(-0.01, abs=1e-7)
    assert row.derivatives()[0, 0] == pytest.approx([0.2, 0.1], abs=1e-6)


def test_ffm_worked_example():
    row = OneRow("ffm", [[[9, 9], [0.1, 0.2]], [[0.3, -0.1], [9, 9]]], [0, 1], alpha=0.2)
    assert 1 / (1 + np.exp(-row.learner.learn(row.rows)[0])) == pytest.approx(0.50249998, abs=1e-8)
    assert row.v[0, 1] == pytest.approx([0.12952299, 0.19006229], abs=1e-7)
    assert row.v[1, 0] == pytest.approx([0.30993771, -0.08019778], abs=1e-7)


@BOTH
@pytest.mark.parametrize("factors", [1, 3, 4, 8, 13])
def test_phi_parts_and_derivatives_match_the_sum_over_pairs(name, factors):
    rng, fields = np.random.default_rng(factors), [0, 0, 0, 1, 3, 3, 4]
    sides = fields if name == "ffm" else [0] * 7
    v, x = rng.normal(0, 0.3, (7, max(sides) + 1, factors)), np.float32(rng.uniform(-1, 1, 7))
    row, terms = OneRow(name, v, fields, x), pair_terms(v, sides, x)
    assert row.phi() == pytest.approx(terms.sum(), abs=1e-6)
    assert row.learner.contributions(row.rows) == pytest.approx((terms + terms.T).sum(axis=0) / 2, abs=1e-6)
    nudges = np.eye(v.size).reshape(-1, *v.shape) * 1e-6
    differences = [(pair_terms(v + nudge, sides, x).sum() - terms.sum()) / 1e-6 for nudge in nudges]
    assert row.derivatives().ravel() == pytest.approx(differences, abs=2e-5)


def test_ffm_with_one_field_equals_fm():
    v = np.random.default_rng(0).normal(0, 0.3, (5, 1, 4))
    fm, ffm = OneRow("fm", v, range(5)), OneRow("ffm", v, [0] * 5)
    for _ in range(3):
        assert fm.learner.learn(fm.rows) == ffm.learner.learn(ffm.rows)
    assert np.array_equal(fm.v, ffm.v)


@pytest.mark.parametrize("factors", [3, 4])
def test_the_common_step_follows_the_sum_of_the_gradients(factors):
    v = np.random.default_rng(0).normal(0, 0.3, (4, 3, factors))
    summed = OneRow("ffm", v, [0, 1, 1, 2]).derivatives().sum(axis=1, keepdims=True)
    row = OneRow("ffm", v, [0, 1, 1, 2], alpha=0.0, common=0.3)
    d = summed * (1 / (1 + np.exp(-row.learner.learn(row.rows)[0])) - 1)
    assert row.v == pytest.approx(v - 0.3 * d / np.sqrt(1 + (d**2).mean(axis=2, keepdims=True)), abs=1e-5)


def test_l2_shrinks_only_the_numbers_in_phi():
    v = np.random.default_rng(0).normal(0, 0.3, (2, 2, 2))
    row = OneRow("ffm", v, [0, 1], alpha=0.2, l2=0.5)
    d = (1 / (1 + np.exp(-row.learner.learn(row.rows)[0])) - 1) * v[1, 0] + 0.5 * v[0, 1]
    assert row.v[0] == pytest.approx(np.array([v[0, 0], v[0, 1] - 0.2 * d / np.sqrt(1 + d * d)]), abs=1e-6)


def test_with_no_pairs_it_is_ftrl():
    rows = log(500)._replace(columns=1)
    rows = rows._replace(
        fields=np.where(np.isin(np.arange(len(rows.keys)), rows.offsets), 0, 1).astype(np.uint16)
    )
    assert np.array_equal(create("ffm").learn(rows), create("ftrl").learn(rows))


def same_state(one, other):
    ours, theirs = one.state()[1], other.state()[1]
    return ours.keys() == theirs.keys() and all(
        ours[name].tobytes() == theirs[name].tobytes() for name in ours
    )


def reloaded(learner):
    return kinds.restore(learner.coordinates.settings, *copy.deepcopy(kinds.dump(learner, "")), "")


@pytest.fixture(scope="module")
def long_log():
    return log(6000, values=10**6)


@BOTH
@pytest.mark.parametrize(
    "options",
    [
        {"factor_after": 1},
        {"admit": "bloom:2", "half_life": 500},
        {"max_memory": "1MB", "factor_after": 1, "factors": 40},
    ],
    ids=["growing", "admitting", "evicting"],
)
def test_splitting_predicting_and_reloading_change_nothing(name, options, long_log):
    whole, split = create(name, **options), create(name, **options)
    expected, found = whole.learn(long_log), []
    for start, stop in itertools.pairwise([0, 1, 2, 9, 700, 701, 2500, 4321, 6000]):
        for score in (split.margins, split.uncertainty, split.contributions):
            score(long_log)
        found.append(split.learn(long_log.slice(start, stop)))
        split = reloaded(split)
    assert np.array_equal(np.concatenate(found), expected)
    assert same_state(whole, split)
    assert whole.size().bytes <= (10**6 if "max_memory" in options else 10**8)


@BOTH
def test_learn_returns_the_prediction_from_before(name):
    learner, rows = create(name, factor_after=3), log(200)
    for r in range(rows.size):
        row = rows.slice(r, r + 1)
        assert learner.margins(row) == learner.learn(row)


@BOTH
def test_rows_of_weight_zero_leave_no_trace(name):
    rows, one, other = log(800), create(name), create(name)
    one.learn(rows)
    other.learn(rows.take(np.flatnonzero(rows.weights)))
    assert same_state(one, other)


@BOTH
def test_contributions_sum_to_the_margin(name):
    learner, rows = create(name), log(300, seed=1, values=1000)
    learner.learn(log(2000))
    parts = np.bincount(rows.owners(), learner.contributions(rows), rows.size)
    intercept = learner.coordinates.read()[0, 0]
    assert parts + intercept + rows.base == pytest.approx(learner.margins(rows), abs=1e-9)


@BOTH
def test_uncertainty_is_near_the_move_that_the_worst_label_makes(name):
    v = np.random.default_rng(0).normal(0, 0.5, (4, 4 if name == "ffm" else 1, 4))
    row = OneRow(name, v, range(4), alpha=0.001, common=0.002 * (name == "ffm"))
    linear = create("ftrl", l1=1e9, intercept=False)
    linear.learn(row.rows)
    foreseen, before = row.learner.uncertainty(row.rows) - linear.uncertainty(row.rows), row.phi()
    row.learner.learn(row.rows._replace(base=np.float32([-30])))
    assert row.phi() - before == pytest.approx(foreseen[0], rel=0.01)


@BOTH
def test_only_frequent_values_of_columns_get_vectors(name, long_log):
    learner, rows = create(name, factor_after=5), long_log._replace(weights=NO_FLOATS)
    learner.learn(rows)
    counts = np.unique(rows.keys[rows.fields < 4], return_counts=True)[1]
    assert learner.coordinates.pool.used == 1 + 4 + (counts >= 5).sum() < len(counts) / 10


def test_a_full_pool_keeps_the_frequent_values(long_log):
    learner = create("ffm", max_memory="1MB", factor_after=1, factors=40)
    learner.learn(long_log)
    keys, counts = np.unique(long_log.keys[long_log.fields < 4], return_counts=True)
    owners = learner.coordinates.vectors.places[learner.table.find(keys)] > 0
    assert owners[counts > 200].all()
    assert owners.mean() < 0.2


def test_a_small_machine_bounds_the_pool_and_says_so(long_log, monkeypatch, caplog):
    monkeypatch.setattr(vectors, "machine_memory", lambda: (10**12, 10**6))
    learner = create("ffm", factor_after=1)
    assert np.isfinite(learner.learn(long_log)).all()
    assert learner.coordinates.pool.nbytes < 10**6
    assert caplog.text.count("This machine has no room") == 1


def test_a_model_that_cannot_fit_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"2,592 bytes for each frequent value.*raise --max-memory"):
        vectors.most_blocks(Settings(learner="ffm", max_memory="1MB").filled(), 40)
    with pytest.raises(InputError, match="at most 500 columns"):
        vectors.most_blocks(Settings(learner="ffm").filled(), 501)
    monkeypatch.setattr(vectors, "machine_memory", lambda: (10**9, 10**9))
    with pytest.raises(InputError, match="this machine leaves"):
        vectors.most_blocks(Settings(learner="ffm", factors=64).filled(), 400)


@BOTH
def test_huge_values_and_weights_stay_finite(name):
    rows, learner = log(1000), create(name)
    rows = rows._replace(values=rows.values * np.float32(1e6), weights=rows.weights * np.float32(1e9))
    assert np.isfinite(learner.learn(rows)).all()
    assert np.isfinite(learner.coordinates.vectors.pool).all()
