import numpy as np
import pytest
from planted import break_down, hidden_loss, sigmoid, zipf
from sklearn import metrics as peer

from clickwise import InputError
from clickwise.evaluation.breakdown import Breakdown
from clickwise.evaluation.changes import METRICS
from clickwise.evaluation.findings import reliability


def draw(rows, seed=0, centre=-2.0, noise=0.4):
    """Labels, and two variants that are equally far from the truth."""
    random = np.random.default_rng(seed)
    margin = random.normal(centre, 1, rows)
    scores = {name: sigmoid(margin + random.normal(0, noise, rows)) for name in ("a", "b")}
    return random, scores, (random.random(rows) < sigmoid(margin)).astype(float)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_slice_agrees_with_scikit_learn(weighted):
    random, scores, y = draw(30_000)
    site, w = zipf(random, 5, len(y)), random.integers(1, 5 if weighted else 2, len(y))
    found = break_down(scores, y, {"site": site}, w if weighted else None)
    for metric, function, tolerance in [
        ("log_loss", peer.log_loss, 1e-9),
        ("squared_error", peer.brier_score_loss, 1e-9),
        ("auc_loss", lambda *arrays, **more: 1 - peer.roc_auc_score(*arrays, **more), 1e-3),
    ]:
        for cell in found.cells(metric):
            rows = site == int(cell.slice)
            control, own = (
                function(y[rows], scores[v][rows], sample_weight=w[rows]) for v in ("a", cell.variant)
            )
            assert (cell.rows, cell.value) == (w[rows].sum(), pytest.approx(own, abs=tolerance))
            assert cell.change == pytest.approx(own / control - 1, abs=6 * tolerance)


def test_slices_average_to_the_total_and_the_control_is_level_with_its_copy():
    random, scores, y = draw(50_000)
    found = break_down(scores | {"copy": scores["a"]}, y, {"user": zipf(random, 50_000, len(y))})
    for slicing in (found.slicings[0], found.timeline):
        mean = np.average(slicing.measures["log_loss"].value, axis=1, weights=slicing.weight)
        assert mean == pytest.approx([summary.log_loss for summary in found.summaries.values()])
    for metric in METRICS:
        copies = [cell for cell in found.cells(metric) if cell.variant == "copy" and cell.value == cell.value]
        assert {(cell.change, cell.verdict) for cell in copies} == {(0, "within noise")}


def test_a_loss_in_one_small_slice_is_found_behind_a_gain():
    found = hidden_loss()
    assert [cell.verdict for cell in found.overall()] == ["within noise", "better", "within noise"]
    assert [(cell.variant, cell.place) for cell in found.losses()] == [("new", "country=NZ")]
    assert found.sentence().startswith("“new” won") and "lost in country=NZ" in found.sentence()


@pytest.mark.parametrize(("centre", "weighted"), [(-1.5, False), (-5.5, False), (-3, True)])
def test_equal_variants_seldom_differ_anywhere_even_where_slices_have_no_clicks(centre, weighted):
    alarms = dict.fromkeys(METRICS, 0)
    for seed in range(40):
        random, scores, y = draw(20_000, seed, centre)
        w = np.where(y, 1, 10) if weighted else None  # negatives kept at a tenth
        if weighted:
            w = w * ((y > 0) | (random.random(len(y)) < 0.1))
        found = break_down(scores, y, {"site": zipf(random, 100, len(y))}, w)
        for metric in METRICS:
            alarms[metric] += found.slicings[0].measures[metric].verdict.any()
    assert max(alarms.values()) <= 4, alarms


@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_the_truth_and_are_not_much_too_wide(metric):
    random, scores, y = draw(400_000)
    found = break_down(scores, y, {"site": random.integers(0, 200, len(y))})
    measure = found.slicings[0].measures[metric]
    assert 0.65 < np.std(measure.change[1] / measure.error[1]) < 1.1


@pytest.mark.parametrize("metric", METRICS)
def test_intervals_on_rows_of_counts_are_as_tight_as_their_trials_allow(metric):
    random = np.random.default_rng(0)
    margin, trials = random.normal(-4, 1, 100_000), random.integers(1, 60, 100_000)
    scores = {name: sigmoid(margin + random.normal(0, 0.1, len(margin))) for name in ("a", "b")}
    shares, site = random.binomial(trials, sigmoid(margin)) / trials, random.integers(0, 200, len(margin))
    measure = break_down(scores, shares, {"site": site}, trials, counts=True).slicings[0].measures[metric]
    assert 0.65 < np.std(measure.change[1] / measure.error[1]) < 1.1


def test_a_million_values_become_the_largest_slices_whatever_the_batches():
    random, scores, y = draw(400_000)
    user = zipf(random, 10**6, len(y))
    user[-20_000::4] = -1  # large, but first seen long after the slots have filled
    first, second = (break_down(scores, y, {"user": user}, batch=n).slicings[0] for n in (999, 50_000))
    assert (first.slices, first.rows.tolist()) == (second.slices, second.rows.tolist())
    assert first.measures["log_loss"].value == pytest.approx(second.measures["log_loss"].value)
    assert (first.slices[-1], first.rows.sum()) == ("(other)", len(y))
    counted = dict(zip(first.slices, first.rows, strict=True))
    values, counts = np.unique(user, return_counts=True)
    true = dict(zip(map(str, values), counts, strict=True))
    assert all(50 <= counted[name] <= true[name] for name in first.slices[:-1])
    assert all(counted[name] >= count - 60 for name, count in true.items() if count >= 120)


def test_small_slices_are_never_named():
    _, scores, y = draw(149)
    slicing = break_down(scores, y, {"who": ["ann"] * 49 + ["bo"] * 50 + list(map(str, range(50)))}).slicings[
        0
    ]
    assert (slicing.slices, slicing.rows.tolist()) == (["bo", "(other)"], [50, 99])


@pytest.mark.parametrize(("days", "step"), [(0.02, 60), (2, 3600), (90, 6 * 3600), (300, 86400)])
def test_time_is_cut_by_the_hour_or_as_near_as_the_log_allows(days, step):
    random, scores, y = draw(60_000)
    times = 1.7e9 + random.random(len(y)) * days * 86400
    times[::100] = np.nan
    found = break_down(scores, y, {}, times=times)
    assert (found.step, found.total.rows[0]) == (step, len(y))
    for start, positives in zip(found.timeline.slices, found.timeline.positives, strict=True):
        assert positives == y[(start <= times) & (times < start + step)].sum()


def test_reliability_shows_a_known_distortion():
    random = np.random.default_rng(0)
    p = sigmoid(random.normal(-4, 1, 500_000))
    curve = reliability(break_down({"a": p}, random.random(len(p)) < p / 2, {}).metrics[0])
    assert len(curve.predicted) == 20
    assert np.mean((curve.low < curve.predicted / 2) & (curve.predicted / 2 < curve.high)) >= 0.85
    assert (curve.high < curve.predicted).all()


def test_too_many_cells_are_refused_at_once():
    with pytest.raises(InputError, match="--slice"):
        Breakdown(["v"] * 30, ["s"] * 30)
