"""Columns that are free of the penalty, and weights given by name."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsefit
from oracle import Reference
from sparsefit import InputError

GROUPS = np.array([0, 1, 1, 2, 2, 2, 3, 3])
LOSSES = [
    {},
    {"loss": "logistic"},
    {"loss": "poisson"},
    {"loss": "tweedie", "power": 1.5},
    {"loss": "huber", "huber_delta": 0.7},
]
MODELS = [
    {"ridge": 30.0, "unpenalized": [0, 3]},
    {"ridge": 30.0, "penalty_weights": [0, 1, 2, 0, 1, np.inf, 1, 1], "positive": True},
    {"l1": 2.0, "groups": GROUPS, "unpenalized": [1, 2]},
    {"ridge": 30.0, "l1": 2.0, "groups": GROUPS, "group_weights": [1, 1, 0, 2], "unpenalized": [0]},
    {"ridge": 30.0, "groups": GROUPS, "unpenalized": [1, 2], "orthonormalize": True},
]


def data(random, loss="squared", **_):
    A = random.normal(size=(60, 8)) + 0.5 * random.normal(size=(60, 1))
    fit = A[:, :5] @ [0.5, -0.4, 0.3, 0.4, 0.2]
    if loss in ("poisson", "tweedie"):
        return A, random.poisson(np.exp(fit)).astype(float)
    y = fit + random.normal(size=60)
    return A, (y > 0).astype(float) if loss == "logistic" else y


def solve(A, y, **options):
    return sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)


def assert_verifies(fit, A, y, **how):
    assert sparsefit.verify(fit, A, y, **how).failures == []


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_optimum_is_that_of_an_independent_solver(random, loss, model):
    A, y = data(random, **loss)
    options = {"lam": 3.0, "intercept": True} | loss | model
    fit = solve(A, y, **options)
    reference = Reference(A, y, **options)
    assert fit.certificate.status == "optimal"
    assert fit.certificate.primal == pytest.approx(reference.optimum(), rel=1e-7)
    assert fit.certificate.primal == pytest.approx(float(reference.objective(fit.coef, fit.intercept)))
    assert_verifies(fit, A, y, exact=not loss)
    assert sparsefit.certify(A, y, fit.coef, intercept_value=fit.intercept, **options).status == "optimal"


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", LOSSES[:3])
def test_a_path_and_its_folds_verify(random, loss, model):
    A, y = data(random, **loss)
    options = {"n_lambdas": 5, "min_ratio": 0.05, "standardize": True} | loss | model
    path = sparsefit.path(scipy.sparse.csc_array(A), y, **options)
    assert path.certificate.status == "optimal"
    assert_verifies(path, scipy.sparse.csc_array(A), y)
    assert_verifies(sparsefit.cv(A, y, 3, **options), A, y, refit_folds=True)


@pytest.mark.parametrize("algorithm", ["auto", "cd", "proximal-gradient"])
def test_a_free_column_is_not_shrunk(algorithm):
    A, y = np.eye(3), np.full(3, 4.0)
    options = {"ridge": 1.0, "algorithm": algorithm, "tol": 1e-14}
    assert sparsefit.lasso(A, y, 1, penalty_weights=[0, 1, 1], **options).coef == pytest.approx([4, 1.5, 1.5])
    fit = sparsefit.group_lasso(
        A, y, 1, group_size=1, group_weights={2: 0}, unpenalized="x1", l1=1, **options
    )
    assert fit.coef == pytest.approx([4, 3, 1])


def test_the_gap_covers_a_shrunk_free_column():
    report = sparsefit.certify(np.eye(2), [4.0, 4.0], [2.0, 1.5], 1, ridge=1, unpenalized=[0])
    assert report.status == "not-proved"
    assert report.gap == pytest.approx(2)


def test_a_ridge_does_not_settle_free_columns(random):
    A, y = data(random)
    A[:, 1] = A[:, 0]
    for free, unique in (([0], True), ([0, 1], False)):
        fit = sparsefit.lasso(A, y, 1, ridge=1, unpenalized=free)
        assert fit.certificate.unique is unique
        assert_verifies(fit, A, y)


def test_a_ridge_does_not_hide_separation_by_a_free_column(random):
    A, _ = data(random)
    y = A[:, 0] > 0
    fit = sparsefit.lasso(A, y, 1, loss="logistic", ridge=1, unpenalized=[0])
    assert fit.certificate.status == "no-optimum"
    assert_verifies(fit, A, y)


def recorded(A, y, **options):
    fit = solve(A, y, lam=1, **options)
    assert_verifies(fit, A, y)
    return fit.certificate.problem["options"]


def test_names_choose_columns_and_factors(random):
    A, y = data(random)
    frame = pd.DataFrame(A, columns=["age", "town=a", "town=b", "c", "d", "e", "f", "g"])
    options = recorded(frame, y, penalty_weights={"town=b": 3, "town": 2, 7: 5}, unpenalized="age")
    assert options["weights"] == [0, 2, 3, 1, 1, 1, 1, 5]
    assert recorded(frame, y, unpenalized=["town"])["unpenalized"] == [2, 3]
    assert recorded(frame, y, unpenalized=[])["unpenalized"] is None


def test_column_and_group_weights_multiply(random):
    A, y = data(random)
    by_column = {"x2": 3, "x3": 3, "x7": np.inf}
    options = recorded(
        A, y, groups=list("abbcccdd"), group_weights="sqrt-size", penalty_weights=by_column, unpenalized="x5"
    )
    assert options["groups"] == [1, 2, 2, 3, 4, 3, 5, 6]
    assert options["group_labels"] == ["a", "b", "c", "c (unpenalized)", "d (excluded)", "d"]
    assert options["weights"] == [1, 3 * 2**0.5, 2**0.5, 0, "inf", 1]
    assert recorded(A, y, groups=list("abbcccdd"), penalty_weights={"c": 2})["weights"] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unpenalized": "x11"}, "Did you mean 'x1'"),
        ({"unpenalized": [8]}, "positions from 0 to 7"),
        ({"unpenalized": [True, False]}, "positions from 0 to 7"),
        ({"unpenalized": 0, "penalty_weights": {0: np.inf}}, "excludes"),
        ({"groups": GROUPS, "group_weights": {9: 1}}, "not a group"),
        ({"groups": GROUPS, "penalty_weights": {"x2": 2}}, "differ within group '1'"),
    ],
)
def test_what_cannot_be_meant_is_refused(random, options, message):
    with pytest.raises(InputError, match=message):
        solve(*data(random), lam=1, **options)
