from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression
from oracle import Reference
from sparsefit.checker.exact import ExactReferee
from sparsefit.checker.rational import root_above
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory

GROUPS = np.arange(12) % 5


def referee(A, y, fit, weights):
    statement = Statement(in_memory(A), y[:, None], weights, fit.certificate.problem["options"])
    return ExactReferee(statement, fit.certificate.solver, fit.lambdas)


@pytest.mark.parametrize(
    "square", [Fraction(2), Fraction(1, 3), Fraction(10) ** 401, Fraction(7, 10**333), Fraction(9, 4)]
)
def test_roots_are_rounded_outward(square):
    assert square <= root_above(square) ** 2 <= square * (1 + Fraction(1, 2**120))


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 3.0},
        {"lam": 0.0, "intercept": True},
        {"lam": 3.0, "standardize": True, "ridge": 2.0},
        {"lam": 3.0, "positive": True, "penalty_weights": [0, 0, 0, np.inf, *[1] * 8]},
        {"l1_bound": 1.0, "intercept": True},
        {"lam": 3.0, "groups": GROUPS, "l1": 1.0, "standardize": True},
        {"lam": 3.0, "groups": GROUPS, "orthonormalize": True},
    ],
)
def test_the_bound_is_tight_at_the_optimum_and_true_away_from_it(options, random):
    A, y = regression(density=0.6)
    options = options | {"row_weights": random.choice([0, 0.1, 2], len(y))}
    fit = sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)
    exact = referee(scipy.sparse.csr_array(A), y, fit, options["row_weights"])
    primal, gap = exact.bound(y, fit.coef, fit.intercept, fit.certificate.lam)
    assert float(primal) == pytest.approx(fit.certificate.primal, rel=1e-13)
    assert gap < 1e-11 * primal
    primal, gap = exact.bound(y, 0.9 * fit.coef, fit.intercept, fit.certificate.lam)
    # At lambda 0 the bound is the error itself, so allow for the rounding of the reference.
    assert float(gap) + 1e-13 >= primal - Reference(A, y, **options).optimum() > 0


def test_an_exact_optimum_has_no_gap_at_all():
    A, y = np.eye(2), np.array([3.0, -1])
    assert referee(A, y, sparsefit.lasso(A, y, 1), np.ones(2)).bound(y, np.array([2.0, 0]), 0, 1) == (3, 0)


def test_limits():
    A, y = regression(rows=60, columns=50)
    with pytest.raises(sparsefit.InputError, match="at most 40"):
        referee(A, y, sparsefit.lasso(A, y, 0), np.ones(60))
    with pytest.raises(sparsefit.InputError, match="squared loss"):
        referee(A, y, sparsefit.lasso(A, y > 0, 1, loss="logistic"), np.ones(60))
