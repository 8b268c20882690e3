"""The checker's side of a fold: it proves only the right fits, and its bounds hold."""

from dataclasses import replace

import numpy as np
import pytest

import sparsefit
from examples import regression
from sparsefit.checker.convex_folds import convex_distance, prove_convex
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold
from sparsefit.checker.pursuit_folds import follow_steps, prove_penalized, steps_distance
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory


def fit_fold(solve, A, y, **options):
    """Hold out every fourth row. Return the fold, and the fits that `solve` makes on the rest."""
    is_held_out = np.arange(len(y)) % 4 == 0
    fit = solve(A, y, row_weights=1.0 * ~is_held_out, **options)
    statement = Statement(in_memory(A), y[:, None], np.ones(len(y)), fit.certificate.problem["options"])
    return Fold(statement, is_held_out, None), Fits(
        *fit.model.rows.packed(), fit.model.intercepts, A.shape[1]
    )


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-8])
@pytest.mark.parametrize(("columns", "loss"), [(8, "squared"), (90, "squared"), (8, "logistic")])
def test_a_rough_fit_predicts_within_the_bound(tol, columns, loss):
    A, y = regression(0, 80, columns)
    y = y if loss == "squared" else 1.0 * (y + 3 * np.sin(np.arange(80)) > np.median(y))
    tol /= 1 if loss == "squared" else 100
    options = {"lam": 9.0 if loss == "squared" else 1.5, "loss": loss, "intercept": True}
    algorithm = "cd" if loss == "squared" else "proximal-gradient"
    fold, rough = fit_fold(sparsefit.lasso, A, y, tol=tol, algorithm=algorithm, **options)
    fine = fit_fold(sparsefit.lasso, A, y, tol=1e-12, **options)[1]
    moves = A[::4] @ (rough.dense() - fine.dense())[0] + rough.intercepts - fine.intercepts
    bound = convex_distance(fold, fine, np.array([options["lam"] / fold.share]))
    assert 0 < np.linalg.norm(moves) <= bound < np.inf


@pytest.mark.parametrize(
    "options", [{"loss": "poisson"}, {"loss": "tweedie", "power": 1.5}, {"loss": "huber", "huber_delta": 2.0}]
)
def test_a_rough_fit_s_deviance_is_within_the_bound(options, random):
    A = random.standard_normal((120, 5))
    y = 1.0 * random.poisson(np.exp(A[:, 0] / 2 + 1))
    options = options | {"lam": 3.0, "intercept": True}
    fold, rough = fit_fold(sparsefit.lasso, A, y, tol=1e-6, **options)
    fine = fit_fold(sparsefit.lasso, A, y, tol=1e-12, **options)[1]
    distance = convex_distance(fold, fine, np.array([3.0 / fold.share]))
    assert 0 < np.linalg.norm((fold.fitted(rough) - fold.fitted(fine))[::4]) <= distance
    leeway = fold.loss.deviance_change(y, fold.fitted(fine), fold.held_out, distance)
    assert abs(fold.errors(rough) - fold.errors(fine)) <= leeway < fold.errors(fine) / 10


def test_a_convex_fit_is_proved_only_at_its_own_lambda_however_loose_the_tolerance():
    fold, fits = fit_fold(sparsefit.path, *regression(), lambdas=[6.0, 3.0], intercept=True)
    fold.statement.options["tol"] = 0.5
    assert prove_convex(fold, fits, np.array([6.0, 3.01]) / fold.share).is_right.tolist() == [True, False]


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_a_pursuit_is_proved_up_to_its_first_wrong_step(solver):
    A, y = regression()
    fold, fits = fit_fold(sparsefit.path, A, y, solver=solver, steps=4, intercept=True)
    assert follow_steps(fold, fits, solver == "omp")[0].all()
    assert follow_steps(fold, fits.take([0, 1, 3, 4]), solver == "omp")[0].tolist() == [1, 1, 0, 0]
    second_best = np.delete(np.arange(A.shape[1]), np.flatnonzero(fits.dense()[1]))
    other = fit_fold(sparsefit.path, A[:, second_best], y, solver=solver, steps=1, intercept=True)[1]
    other = replace(other, columns=second_best[other.columns], width=A.shape[1])
    assert follow_steps(fold, other, solver == "omp")[0].tolist() == [1, 0]


def test_a_tie_between_atoms_leaves_the_held_out_rows_unbounded():
    A, y = regression()
    twins = np.hstack([A, A])
    twins[::4, A.shape[1] :] = 0.0
    fold, fits = fit_fold(sparsefit.path, twins, y, solver="omp", steps=2)
    assert follow_steps(fold, fits, True)[0].all()
    assert steps_distance(fold, fits, 2, True) == np.inf


def test_penalized_mp_is_not_proved_by_another_point_at_which_it_would_stall():
    A, y = regression()
    fold, pursued = fit_fold(sparsefit.penalized_mp, A, y, lam=4.0)
    optimal = fit_fold(sparsefit.lasso, A, y, lam=2.0)[1]
    lambdas = np.array([4.0 / fold.share])
    assert prove_penalized(fold, pursued, lambdas).meets_target.all()
    assert not prove_penalized(fold, optimal, lambdas).is_right.any()
