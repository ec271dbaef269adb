import math

import numpy as np
import pytest
from sklearn import metrics as peer

from clickwise import InputError
from clickwise.evaluation.metrics import ExactMetrics, Metrics, exact_metrics


def scores(rate, rows=200_000, spread=1.0):
    random = np.random.default_rng(0)
    p = 1 / (1 + np.exp(-random.normal(math.log(rate / (1 - rate)), spread, rows)))
    return p, (random.random(rows) < p).astype(np.float32), random.integers(0, 9, rows).astype(np.float32)


def gathered(*arrays, kind=Metrics):
    metrics = kind()
    metrics.add(*arrays)
    return metrics


@pytest.mark.parametrize("kind", [Metrics, ExactMetrics])
def test_cases_workable_by_hand(kind):
    assert gathered([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], kind=kind).summary().auc == 0.75
    constant = gathered([0.02] * 50, [1] + [0] * 49, kind=kind).summary()
    assert (constant.log_loss, constant.auc, constant.gain) == pytest.approx((0.09803911, 0.5, 0), abs=1e-8)
    certain = gathered([0.0, 1.0, 0.0], [0, 1, 1], kind=kind).summary()
    assert (certain.log_loss, certain.auc) == pytest.approx((-math.log(1e-15) / 3, 0.75))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rate", "spread"), [(0.5, 1), (0.03, 0.1), (0.0001, 1), (0.999, 1)])
def test_agrees_with_scikit_learn(rate, spread, weighted):
    p, y, w = scores(rate, spread=spread)
    w = w if weighted else None
    auc = peer.roc_auc_score(y, p, sample_weight=w)
    found = gathered(p, y, w).summary()
    assert found.auc == pytest.approx(auc, abs=1e-4 if spread == 1 else 3e-4)  # close scores share bins
    assert exact_metrics(p, y, w).auc == pytest.approx(auc, abs=1e-12)
    assert found.log_loss == pytest.approx(peer.log_loss(y, p, sample_weight=w))
    assert found.squared_error == pytest.approx(peer.brier_score_loss(y, p, sample_weight=w))
    assert found.predicted_rate == pytest.approx(np.average(p, weights=w))
    assert found.gain == pytest.approx(peer.d2_log_loss_score(y, p, sample_weight=w), abs=1e-6)


@pytest.mark.parametrize("kind", [Metrics, ExactMetrics])
def test_a_row_of_counts_equals_its_single_rows(kind):
    counted = gathered([0.2, 0.6, 0.2], [1 / 4, 5 / 8, 0], [4, 8, 2], kind=kind).summary()
    singles = gathered([0.2] * 6 + [0.6] * 8, [1] + [0] * 5 + [1] * 5 + [0] * 3, kind=kind).summary()
    assert vars(counted) == pytest.approx(vars(singles) | {"rows": 3})


def test_resuming_at_any_split_gives_the_same_bits():
    p, y, w = scores(0.1, 5000)
    resumed = Metrics()
    for part in np.split(np.arange(5000), [0, 1, 777, 4096]):
        resumed.add(p[part], y[part], w[part])
        resumed = Metrics.restore(resumed.arrays())
    assert resumed.summary() == gathered(p, y, w).summary()


@pytest.mark.parametrize("kind", [Metrics, ExactMetrics])
def test_merging_equals_one_pass(kind):
    p, y, w = scores(0.2, 5000)
    p, w[:2000] = p.round(2), 1
    merged = gathered(p[:2000], y[:2000], kind=kind)
    merged.merge(gathered(p[2000:], y[2000:], w[2000:], kind=kind))
    assert vars(merged.summary()) == pytest.approx(vars(gathered(p, y, w, kind=kind).summary()))
    assert merged.summary().auc == pytest.approx(peer.roc_auc_score(y, p, sample_weight=w))


def test_what_cannot_be_known_is_left_blank():
    one_class = exact_metrics([0.1, 0.2], [0, 0])
    assert (one_class.auc, one_class.gain, one_class.observed_rate) == (None, None, 0)
    assert math.isnan(Metrics().summary().log_loss)


@pytest.mark.parametrize(
    "arrays", [([0.5], [0, 1]), ([math.nan], [1]), ([1.5], [1]), ([0.5], [-1]), ([0.5], [1], [-2])]
)
def test_bad_arrays_are_refused(arrays):
    with pytest.raises(InputError):
        exact_metrics(*arrays)
