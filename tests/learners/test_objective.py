import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression

from clickwise import InputError
from clickwise.learners import objective as objectives
from clickwise.learners.objective import Block, Design, Objective


def problem(rows, columns=12, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.3)).astype(np.float32)
    labels, weights, offset = rng.random((3, rows), np.float32)
    return x, labels, weights, offset, rng.normal(size=columns + 1)


@pytest.mark.parametrize("rows", [7, 90_000])
def test_matches_dense_algebra(rows):
    x, labels, weights, offset, w = problem(rows)
    objective = Objective(Design.of_matrix(x), labels, weights, offset, l2=0.7)
    dense, l2, s = np.c_[np.ones(rows), x], np.r_[0, np.full(12, 0.7)], w[::-1]
    margins = dense @ w + offset
    p = special.expit(margins)
    hessian = dense.T * (weights * p * (1 - p)) @ dense + np.diag(l2)
    assert objective.value(w) == pytest.approx(
        weights @ (np.logaddexp(0, margins) - labels * margins) + l2 @ w**2 / 2
    )
    assert objective.gradient(w) == pytest.approx(dense.T @ (weights * (p - labels)) + l2 * w)
    objective.value(-w)  # a solver's rejected trial must not leave its curvature behind
    assert objective.hessian_product(w, s) == pytest.approx(hessian @ s)
    assert objective.diagonal(w) == pytest.approx(np.diag(hessian))
    assert objective.design.margins(w) == pytest.approx(dense @ w)


def test_a_trust_region_solver_agrees_with_scikit_learn():
    x, labels, weights, _, w = problem(500)
    labels = labels < special.expit(x @ w[1:])
    objective = Objective(Design.of_matrix(sparse.csr_array(x)), labels, weights, l2=2.0)
    found = optimize.minimize(
        objective.value_and_gradient,
        0 * w,
        jac=True,
        hessp=objective.hessian_product,
        method="trust-ncg",
        tol=1e-8,
    )
    peer = LogisticRegression(C=0.5, tol=1e-10, solver="newton-cg").fit(x.astype(float), labels, weights)
    assert found.x == pytest.approx(np.r_[peer.intercept_, peer.coef_[0]], abs=1e-6)


def test_four_rows_with_a_known_optimum():
    x = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 0.5], [1, 1, 1]])
    objective = Objective(Design.of_matrix(x), np.array([1, 0, 1, 0]))
    value, gradient = objective.value_and_gradient(np.array([0, -0.28151351, 0.47539839, -0.51059560]))
    assert value == pytest.approx(2.39384891, abs=1e-7)
    assert gradient[1:] == pytest.approx(0, abs=1e-7)


def test_partitions_add_up_and_cores_change_nothing(monkeypatch):
    x, labels, _, _, w = problem(90_000)
    design = Design.of_matrix(x)
    whole = Objective(design, labels, l2=0).gradient(w)
    parts = [np.flatnonzero(labels < 0.3), np.flatnonzero(labels >= 0.3)]
    assert sum(
        Objective(design.take(rows), labels[rows], l2=0).gradient(w) for rows in parts
    ) == pytest.approx(whole)
    monkeypatch.setattr(objectives, "workers", lambda: 1)
    assert np.array_equal(Objective(design, labels, l2=0).gradient(w), whole)


def test_absent_values_are_ones_and_huge_margins_stay_finite():
    design = Design([Block(np.array([0, 2, 2]), np.uint32([1, 2]))], 3)
    value, gradient = Objective(design, np.array([0, 1]), l2=0).value_and_gradient(
        np.array([-900.0, 900, 900])
    )
    assert (value, gradient.tolist()) == (1800, [0, 1, 1])


def test_refuses_shapes_that_a_kernel_would_overrun():
    design = Design.of_matrix(np.eye(2))
    with pytest.raises(InputError, match="2 rows"):
        Objective(design, np.zeros(3))
    with pytest.raises(InputError, match="3 slots"):
        Objective(design, np.zeros(2)).value(np.zeros(2))
    with pytest.raises(InputError, match="1 to 1"):
        Design(design.blocks, 2)
