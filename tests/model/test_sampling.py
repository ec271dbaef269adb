import itertools

import numpy as np
import pandas as pd
import pytest
from reference import rows_of

import clickwise as cw
from clickwise.model.pieces import Piece
from clickwise.model.sampling import with_clicks


def log(rate, rows=400_000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ad": rng.choice(["a", "b"], rows), "click": rng.random(rows) < rate})
    return frame, frame[frame.click | (rng.random(rows) < 0.1)]


def test_probabilities_and_rates_stay_true_when_negatives_are_dropped(tmp_path):
    whole, sampled = log(0.01)
    for model in (
        cw.train(whole, label="click", negative_rate=0.1),
        cw.train(sampled, label="click", sampled_at=0.1),
    ):
        model.save(tmp_path / "m.cw")
        for each in (model, cw.load(tmp_path / "m.cw")):
            found = [each.predict(whole).mean(), each.metrics.predicted_rate, each.metrics.observed_rate]
            assert found == pytest.approx([0.01] * 3, rel=0.1)
        assert model.evaluate(sampled, sampled_at=0.1).observed_rate == pytest.approx(0.01, rel=0.05)


def test_without_the_weights_a_sampled_log_misleads():
    whole, sampled = log(0.02)
    assert cw.train(sampled, label="click").predict(whole).mean() == pytest.approx(0.16949153, rel=0.08)


def test_a_query_is_kept_or_dropped_whole():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"query": np.arange(60_000) // 3, "ad": np.arange(60_000), "click": rng.random(60_000) < 0.05}
    )
    model = cw.train(
        frame, label="click", group="query", categorical="ad", ignore="query", negative_rate=0.25
    )
    unseen = model.uncertainty(frame.assign(ad=-1))
    learned = (model.uncertainty(frame) < unseen).reshape(-1, 3)
    clicked = frame.click.to_numpy().reshape(-1, 3).any(axis=1)
    assert (learned.all(axis=1) == learned.any(axis=1)).all()
    assert learned[clicked].all()
    assert learned[~clicked].mean() == pytest.approx(0.25, abs=0.015)
    assert model.predict(frame.assign(ad=-1)).mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_a_click_counts_for_its_whole_query_across_batches(seed):
    rng = np.random.default_rng(seed)
    groups, labels = np.cumsum(rng.random(200) < 0.1).astype(np.uint64), rng.random(200) < 0.06
    rows = rows_of([([1], label) for label in labels])._replace(groups=groups)
    cuts = [0, *np.sort(rng.choice(np.arange(1, 200), 40, replace=False)), 200]
    pieces = (Piece(None, rows.slice(a, b), None) for a, b in itertools.pairwise(cuts))
    found = np.concatenate([clicked.copy() for _, clicked in with_clicks(pieces)])
    assert (found == np.isin(groups, groups[labels])).all()
