"""Problems in which rounding could make a claim false, or keep a true one from being made."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression
from oracle import Reference, certified, claims_of, failures, statement_of
from sparsefit.checker.accurate import accurate_fit
from sparsefit.checker.check import check_claims
from sparsefit.checker.exact import exact_gaps
from sparsefit.design.accurate import accurate_product
from sparsefit.design.in_memory import in_memory
from sparsefit.design.statistics import summarize


def exactly(fit, A, y):
    return list(exact_gaps(statement_of(fit, A, y), claims_of(fit)))


@pytest.mark.parametrize("storage", [np.array, scipy.sparse.csr_array])
def test_accurate_products_survive_cancellation(storage, random):
    A = random.standard_normal((30, 6)) * (random.uniform(size=(30, 6)) < 0.8)
    A[:, 5] = A[:, 4] * (1 + 1e-14 * random.standard_normal(30))
    coef = np.array([1, 0, -2, 0.5, 3e14, -3e14])
    truth = [sum(Fraction(a) * Fraction(b) for a, b in zip(row, coef, strict=True)) for row in A]
    design = in_memory(storage(A))
    for parts in (accurate_fit(design, coef), accurate_product(design, np.arange(6), coef[None])):
        assert np.ravel(parts[0] + parts[1]) == pytest.approx(np.array(truth, float), rel=0, abs=4e-15)


def dummy_trap(random):
    A = np.column_stack([np.eye(3)[random.integers(3, size=200)], random.standard_normal(200)])
    return A, A @ [1, 2, 3, 1] + 0.05 * random.standard_normal(200)


@pytest.mark.parametrize("size", [1e6, 1e10, 1e13, 1e15])
@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0.0, "intercept": True},
        {"lam": 1.0, "standardize": True, "penalty_weights": [0, 0, 0, 1]},
        {"lam": 1.0, "groups": [1, 1, 1, 2], "orthonormalize": True},
        {"lam": 1.0, "intercept": True, "penalty_weights": [0, 0, 0, 1], "loss": "logistic"},
    ],
)
def test_cancelling_coefficients_buy_no_allowance(options, size, random):
    A, y = dummy_trap(random)
    y = (y + 2 * random.standard_normal(200) > 2) * 1.0 if "loss" in options else y
    fit = sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)
    coef, reference = fit.coef + np.array([size, size, size, 0.05]), Reference(A, y, **options)
    report, objective = (
        certified(fit, A, y, coef, fit.intercept - size),
        reference.objective(coef, fit.intercept - size),
    )
    assert report["status"] == "not-proved"
    assert report["primal"] == pytest.approx(float(objective), rel=1e-9)
    assert report["gap"] >= (objective - fit.certificate.primal) * (1 - 1e-6)


def test_coefficients_that_cancel_exactly_are_still_optimal():
    A, y = np.array([[1.0, 1], [1, 1], [2, 2]]), np.array([1.0, 3, 4])
    assert (
        certified(sparsefit.lasso(A, y, 0), A, y, np.array([2.0**45 + 2, -(2.0**45)]), 0.0)["status"]
        == "optimal"
    )


@pytest.mark.parametrize("options", [{}, {"ridge": 1.0}, {"groups": [1, 2, 3, 4, 4]}])
def test_a_coefficient_on_a_constant_column_is_charged_while_others_are_held(options, random):
    A, y = with_a_long_column(random, 1e10)
    A = np.column_stack([A, np.ones(len(y))])
    fit = sparsefit.solve(
        "group-lasso" if "groups" in options else "lasso", A, y, lam=2.0, intercept=True, **options
    )
    report = certified(fit, A, y, fit.coef + np.eye(5)[4], fit.intercept - 1)
    assert report["status"] == "not-proved"
    assert report["gap"] >= report["primal"] - fit.certificate.primal - 1e-9 > 1


def test_no_recorded_figure_is_taken_as_slack():
    A, y = regression()
    fit = sparsefit.lasso(A, y, 5.0, algorithm="cd", max_iter=1, tol=1e-2)
    statement, honest = statement_of(fit, A, y), fit.certificate
    assert honest.primal - sparsefit.lasso(A, y, 5.0).certificate.primal > 1.5e-2 * honest.primal

    def forged(**figures):
        claimed = claims_of(fit)
        claimed.figures.update({name: np.array([value]) for name, value in figures.items()})
        return " ".join(check_claims(statement, claimed).failures)

    floor = 0.99e-2 * honest.primal
    assert "gap" in forged(status="optimal", gap=floor, dual=honest.primal - floor, rounding_floor=floor)
    assert "status optimal" in forged(status="optimal", rounding_floor=floor)
    assert "primal" in forged(primal=honest.primal * (1 - 1e-9), dual=honest.dual, rounding_floor=floor)


@pytest.mark.parametrize("offset", [1e9, 1e12, 1.7e15])
@pytest.mark.parametrize("where", ["y", "A"])
@pytest.mark.parametrize("options", [{}, {"max_iter": 0}, {"standardize": True}, {"ridge": 2.0}])
def test_figures_are_those_of_the_coefficients_as_written(offset, where, options):
    A, y = regression(rows=100)
    A, y = (A, y + offset) if where == "y" else (A + offset / 1e3, y)
    options = options | {"lam": 5.0, "intercept": True}
    fit = sparsefit.lasso(A, y, **options)
    assert not failures(fit, A, y)
    objective = Reference(A, y, **options).objective(fit.coef, fit.intercept)
    assert fit.certificate.primal == pytest.approx(float(objective), rel=1e-10)
    [exact] = exactly(fit, A, y)
    assert exact.is_proved or fit.status != "optimal"
    assert exact.gap <= 2 * fit.certificate.gap + 1e-8 * objective * (fit.status == "optimal")


@pytest.mark.parametrize("solver", ["mp", "omp", "penalized-mp"])
def test_a_pursuit_s_energy_is_that_of_its_coefficients_as_written(solver):
    A, y = regression(rows=100)
    y = y + 1.7e15
    fit = sparsefit.solve(solver, A, y, steps=4, intercept=True, **{"lam": 1.0} if "-" in solver else {})
    energy = 2 * Reference(A, y, intercept=True).objective(fit.coef, fit.intercept)
    assert fit.certificate.residual_energy == pytest.approx(float(energy), rel=1e-10)
    assert not failures(fit, A, y)


@pytest.mark.parametrize(
    "options",
    [{"groups": [1, 1, 1, 2], "orthonormalize": True}, {"penalty_weights": [0, 0, 0, 1], "intercept": True}],
)
def test_columns_that_are_dependent_up_to_rounding_are_recorded(options, random):
    A = np.column_stack([random.dirichlet([2, 2, 2], 100), random.standard_normal(100)])
    y = 3 * A[:, 0] + A[:, 3] + random.standard_normal(100)
    fit = sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, lam=5.0, **options)
    assert (fit.status, fit.certificate.dependent_columns, fit.certificate.unique) == ("optimal", 1, False)
    assert [(exact.is_proved, exact.dependent_columns) for exact in exactly(fit, A, y)] == [(True, 1)]
    assert not failures(fit, A, y)


def with_a_long_column(random, scale):
    A = random.standard_normal((200, 4))
    y = A @ [2, -1, 0, 0.5] + random.standard_normal(200)
    A[:, 3] = scale * np.exp(A[:, 3])
    return A, y


@pytest.mark.parametrize("scale", [1e7, 1e10, 1e15, 1e60])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_long_column_is_an_ordinary_problem(scale, loss, random):
    A, y = with_a_long_column(random, scale)
    y = (y > 0) * 1.0 if loss == "logistic" else y
    fit = sparsefit.lasso(A, y, 2.0, intercept=True, loss=loss)
    units = np.array([1, 1, 1, scale])
    plain = sparsefit.lasso(
        A / units, y, 2.0, intercept=True, loss=loss, penalty_weights=1 / units, tol=1e-12
    )
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(plain.certificate.primal, rel=1e-8)
    assert not failures(fit, A, y)
    assert loss == "logistic" or exactly(fit, A, y)[0].is_proved
    assert sparsefit.cv(A, y, 3, [20, 2, 0.2], intercept=True, loss=loss).status == "optimal"


@pytest.mark.parametrize("shortfall", [0, 1e-14, 1e-12, 1e-9, 1e-6, 1e-4, -1e-9, -0.5])
@pytest.mark.parametrize("shape", [(40, 12), (40, 300)])
def test_a_bound_at_the_norm_of_an_exact_fit(shortfall, shape, random):
    A = random.standard_normal(shape)
    y = A[:, :3] @ [1.5, -2, 0.7]
    fit = sparsefit.lasso(A, y, l1_bound=4.2 * (1 - shortfall))
    assert fit.status == "optimal"
    assert fit.coef[:3] == pytest.approx([1.5, -2, 0.7], abs=10 * max(shortfall, 1e-12))
    assert np.count_nonzero(fit.coef) <= (3 if shortfall <= 0 else 11)
    assert not failures(fit, A, y)


@pytest.mark.parametrize("shortfall", [0, 1e-12, 1e-7])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_bound_at_the_norm_of_the_unpenalized_fit(shortfall, loss):
    A, y = regression(rows=200)
    y = (y > 1) * 1.0 if loss == "logistic" else y
    norm = np.abs(sparsefit.lasso(A, y, 0, loss=loss, tol=1e-15).coef).sum()
    fit = sparsefit.lasso(A, y, l1_bound=norm * (1 - shortfall), loss=loss)
    assert (fit.status, failures(fit, A, y)) == ("optimal", [])


@pytest.mark.parametrize("stored", [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("outliers", [[0], [-1], [0, 2000]])
def test_a_column_keeps_its_digits_whichever_rows_are_its_outliers(stored, outliers, random):
    A, ones = random.standard_normal((4000, 3)) + np.array([0, 1e6, 1e3]), np.ones(4000)
    A[outliers, :2] += 1e3 * np.pi
    A[7, 2] = 0.0
    exact = len(A) * A.astype(np.longdouble).var(axis=0)
    design = in_memory(stored(A))
    assert design.moments(ones).squares == pytest.approx(exact, rel=2e-14)
    [summary] = summarize(design, A.T[:1].copy(), None, centre=True).values()
    assert summary.scatter.diagonal() == pytest.approx([*exact, exact[0]], rel=2e-14)
