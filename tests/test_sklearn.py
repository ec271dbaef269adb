import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

import clickwise as cw
from clickwise.sklearn import ClickClassifier

SETTINGS = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 1}
# In one online pass, a weight of 2 is one larger step, not two steps; and these checks also reorder the rows.
ORDER_DEPENDENT = "check_sample_weight_equivalence"
# It skips itself unless scipy was started in array API mode, which this estimator does not claim.
NOT_APPLICABLE = "check_array_api_input"
CHECKS = [
    pytest.param(estimator, check, id=check.func.__name__)
    for estimator, check in estimator_checks_generator(ClickClassifier())
    if not check.func.__name__.startswith((ORDER_DEPENDENT, NOT_APPLICABLE))
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("ClickClassifier", ClickClassifier())


@pytest.fixture(scope="module")
def log():
    """Clicks that depend on a pair of columns, and on a price that is sometimes missing."""
    rng = np.random.default_rng(0)
    site, ad, price = rng.integers(0, 4, 6000), rng.integers(0, 4, 6000), rng.lognormal(size=6000)
    truth = np.where(site == ad, 0.7, 0.1) * np.where(price > 1, 0.5, 1)
    price[::10] = np.nan
    frame = pd.DataFrame({"site": np.array(list("abcd"))[site], "ad": ad, "price": price})
    return frame, np.where(rng.random(6000) < truth, "clicked", "passed")


def test_it_is_the_model_that_train_gives(log):
    frame, y = log
    weights = np.arange(len(y)) % 3
    fitted = ClickClassifier(cross="site:ad").fit(frame.rename_axis("row"), y, sample_weight=weights)
    model = cw.train(frame.assign(y=y, w=weights), "y", positive="passed", weight="w", cross="site:ad")
    assert fitted.classes_.tolist() == ["clicked", "passed"]
    np.testing.assert_array_equal(fitted.predict_proba(frame)[:, 1], model.predict(frame))
    np.testing.assert_allclose(1 / (1 + np.exp(-fitted.decision_function(frame))), model.predict(frame))


@pytest.mark.parametrize(
    "form", [pl.from_pandas, pa.table, np.array, lambda frame: frame.to_numpy().tolist()]
)
def test_every_form_of_a_table_gives_the_same_model(log, form):
    frame, y = log[0].set_axis(["x0", "x1", "x2"], axis=1), log[1]
    expected = ClickClassifier(**SETTINGS).fit(frame, y).predict_proba(frame)
    found = ClickClassifier(**SETTINGS).fit(form(frame), y).predict_proba(form(frame))
    np.testing.assert_array_equal(found, expected)


def test_grid_search_finds_the_cross(log):
    search = GridSearchCV(
        ClickClassifier(**SETTINGS), {"cross": [None, "site:ad"]}, scoring="neg_log_loss", cv=2
    )
    assert search.fit(*log).best_params_ == {"cross": "site:ad"}
    assert np.diff(search.cv_results_["mean_test_score"]) > 0.05


def test_a_pipeline_survives_joblib_and_clone(log, tmp_path):
    frame, y = log
    encode = make_column_transformer((OneHotEncoder(), ["site", "ad"]), sparse_threshold=1)
    pipeline = make_pipeline(encode, ClickClassifier(cross="features:features")).fit(frame, y)
    joblib.dump(pipeline, tmp_path / "pipeline")
    for other in (joblib.load(tmp_path / "pipeline", mmap_mode="r"), clone(pipeline).fit(frame, y)):
        np.testing.assert_array_equal(other.predict_proba(frame), pipeline.predict_proba(frame))
    assert log_loss(y, pipeline.predict_proba(frame)) < 0.4


@pytest.mark.parametrize("step", [7, 200])
def test_partial_fit_in_any_steps_equals_fit(step):
    matrix = scipy.sparse.random_array((600, 20), density=0.3, rng=0, format="csr")
    y = np.where(np.arange(600) < 7, 5, np.random.default_rng(0).choice([2, 5], 600))
    stepwise = ClickClassifier(**SETTINGS)
    for start in range(0, 600, step):
        stepwise.partial_fit(matrix[start : start + step], y[start : start + step], classes=[2, 5])
    expected = ClickClassifier(**SETTINGS).fit(matrix, y).predict_proba(matrix)
    np.testing.assert_array_equal(stepwise.predict_proba(matrix.toarray()), expected)
    with pytest.raises(ValueError, match="not among the classes"):
        stepwise.partial_fit(matrix[:1], [3])


def test_rows_sorted_by_class_are_learned_well():
    """Iris is sorted, as many small data sets are; a naive pass would favour the last class."""
    scores = cross_val_score(OneVsRestClassifier(ClickClassifier()), *load_iris(return_X_y=True))
    assert scores.mean() > 0.88


def test_a9a_is_within_one_percent_of_liblinear(shared_data):
    (matrix, y), (test, truth) = (
        load_svmlight_file(shared_data / n, n_features=123) for n in ("a9a", "a9a.t")
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    ours, theirs = (
        log_loss(truth, model.fit(matrix, y).predict_proba(test))
        for model in (ClickClassifier(), LogisticRegression(solver="liblinear"))
    )
    assert ours < 1.01 * theirs
