import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

import clickwise as cw
from clickwise.learners.objective import Design, Objective
from clickwise.learners.solvers import SOLVERS, solve


@pytest.fixture(scope="module")
def a9a(shared_data):
    matrix, labels = load_svmlight_file(str(shared_data / "a9a"))
    return Design.of_matrix(matrix), (labels > 0).astype(float)


def problem(rows=600):
    random = np.random.default_rng(0)
    matrix = random_array((rows, 30), density=0.2, rng=random).toarray() * random.choice([1, 8], 30)
    labels = random.random(rows) < 1 / (
        1 + np.exp(1 - matrix @ (random.normal(size=30) * (np.arange(30) < 8)))
    )
    return (
        matrix.astype(np.float32).astype(float),
        labels.astype(float),
        random.integers(1, 4, rows).astype(float),
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_case_small_enough_to_check_by_hand(solver):
    design = Design.of_matrix(np.array([[1, 1, 0], [1, 0, 1], [0, 1, 0.5], [1, 1, 1]]))
    fit = solve(Objective(design, np.array([1, 0, 1, 0])), solver, intercept=False, tolerance=1e-8)
    assert fit.weights == pytest.approx([0, -0.28151351, 0.47539839, -0.51059560], abs=1e-7)
    assert fit.objective == pytest.approx(2.39384891, abs=1e-8)
    assert solver == "sgd" or (np.diff(fit.trace) <= 0).all()


@pytest.mark.parametrize(("solver", "within"), [("trust-region", 1e-6), ("lbfgs", 1e-6), ("sgd", 1e-3)])
def test_they_reach_liblinears_objective_on_a9a(a9a, solver, within):
    fit = solve(Objective(*a9a), solver, intercept=False, tolerance=within)
    assert fit.converged
    assert fit.objective == pytest.approx(10529.562585, rel=within)


@pytest.mark.parametrize("solver", SOLVERS)
def test_l1_gives_liblinears_objective_and_its_zeros(solver):
    matrix, labels, weights = problem()
    peer = LogisticRegression(C=0.1, l1_ratio=1, solver="liblinear", tol=1e-8, fit_intercept=False)
    wanted = np.r_[0, peer.fit(matrix, labels, weights).coef_[0]]
    objective = Objective(Design.of_matrix(matrix), labels, weights, l2=0.0)
    fit = solve(objective, solver, l1=10, intercept=False)
    assert fit.objective == pytest.approx(objective.value(wanted) + 10 * np.abs(wanted).sum(), rel=1e-7)
    assert 3 < np.count_nonzero(wanted) < 25
    assert np.array_equal(fit.weights == 0, wanted == 0)


def test_running_out_of_iterations_or_time_is_told():
    objective = Objective(Design.of_matrix(problem()[0]), problem()[1])
    assert not solve(objective, "lbfgs", iterations=2).converged
    with pytest.raises(TimeoutError):
        solve(objective, deadline=0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_train_gives_scikit_learns_model_which_can_learn_on(solver):
    matrix, labels, weights = problem()
    model = cw.train(matrix, label=labels, weight=weights, real="*", allow="*", solver=solver, l2=2)
    peer = LogisticRegression(C=0.5, tol=1e-10, max_iter=1000).fit(matrix, labels, weights)
    before = model.predict(matrix)
    assert before == pytest.approx(peer.predict_proba(matrix)[:, 1], abs=1e-4)
    model.learn(matrix[:5], label=labels[:5])
    assert 0 < np.abs(model.predict(matrix) - before).mean() < 0.03


def test_the_command_tunes_l2_and_refuses_what_is_online(cli, shared_data):
    found = cli("train", shared_data / "heart_scale", "--solver", "lbfgs", "-o", "m.cw", "--json").json
    assert found["solver"]["converged"]
    assert found["settings"]["l2"] > 0
    refused = cli("train", shared_data / "heart_scale", "--solver", "sgd", "--half-life", "9", "-o", "n.cw")
    assert (refused.code, "--half-life" in refused.err) == (2, True)
