"""Fits whose gap is so near its rounding that the solver's estimate of that is not enough."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import hostile
import sparsefit
from oracle import Reference
from sparsefit.selection import second_opinion


def far_from_zero(seed):
    """Without an intercept, columns with offsets up to 1e8 are long and nearly parallel."""
    random = np.random.default_rng(seed)
    A = random.standard_normal((20, 12))
    y = A[:, :3].sum(axis=1) + random.standard_normal(20)
    options = {"standardize": True, "intercept": False, "unpenalized": [10]}
    return A + 10.0 ** random.integers(0, 9, 12), y, options


@pytest.mark.parametrize("job", ["lasso", "path", "stability"])
def test_what_is_called_optimal_verifies(job, monkeypatch):
    overruled, consult = [], second_opinion.consult_checker
    monkeypatch.setattr(
        second_opinion, "consult_checker", lambda *given: overruled.append(consult(*given)) or overruled[-1]
    )
    own = {"lasso": {"lam": 3.0}, "path": {"lambdas": [6.0, 3.0]}, "stability": {"pairs": 1}}[job]
    for seed in (0, 48, 49, 60, 61, 85, 130):
        A, y, options = far_from_zero(seed)
        assert sparsefit.verify(getattr(sparsefit, job)(A, y, **own, **options), A, y).failures == []
    assert any(overruled) and not all(overruled)


def test_a_floor_near_the_target_is_put_to_the_checker(monkeypatch):
    asked, consult = [], second_opinion.consult_checker
    monkeypatch.setattr(second_opinion, "consult_checker", lambda *given: asked.append(1) or consult(*given))
    assert hostile.multinomial(616).wrong == []
    assert asked


def test_an_ordinary_fit_is_not(random, monkeypatch):
    monkeypatch.delattr(second_opinion, "consult_checker")
    A = random.standard_normal((300, 20))
    A[:, 0] = 1e9 * np.exp(A[:, 0])
    y = A[:, 1] + random.standard_normal(300)
    assert set(sparsefit.path(A, y, [100.0, 10.0, 1.0], intercept=True).status) == {"optimal"}


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        *product([scipy.sparse.csc_array, aslinearoperator], [{}, {"tol": 1e-11}, {"ridge": 0.1}]),
        (scipy.sparse.csc_array, {"loss": "huber", "huber_delta": 1.0}),
    ],
)
def test_a_support_too_large_to_factor_claims_only_what_verify_proves(stored, options):
    A = stored(scipy.sparse.diags_array([0.2, 1, -0.3], offsets=[-1, 0, 1], shape=(60_000, 60_000)).tocsc())
    y = np.random.default_rng(0).standard_normal(60_000)
    fit = sparsefit.lasso(A, y, lambda_ratio=0.05, **options)
    assert fit.status == "optimal" or "tol" in options
    assert sparsefit.verify(fit, A, y).failures == []


def with_no_room(*_):
    raise sparsefit.InputError("the checker's vectors need more memory")


@pytest.mark.parametrize(
    ("name", "stand_in", "status"),
    [("is_late", lambda: True, "budget-exhausted"), ("Referee", with_no_room, "precision-limit")],
)
@pytest.mark.parametrize("level", [{"lambda_ratio": 0.05}, {"energy": 500.0}, None])
def test_a_fit_that_cannot_be_put_to_the_checker_is_not_optimal(name, stand_in, status, level, monkeypatch):
    A, y, options = far_from_zero(0)
    options["lam"] = 3.0
    if level is not None:
        A = aslinearoperator(scipy.sparse.diags_array([0.2, 1, -0.3], offsets=[-1, 0, 1], shape=(2000, 2000)))
        y, options = np.random.default_rng(0).standard_normal(2000), level | {"tol": 1e-11}
    checked = sparsefit.lasso(A, y, time_limit=1000, **options)

    def stop_the_clock(solver, data, stopping, *others):
        stopping.started -= 1000 * (status == "budget-exhausted")
        return consult(solver, data, stopping, *others)

    consult = second_opinion.consult_checker
    monkeypatch.setattr(second_opinion, "consult_checker", stop_the_clock)
    monkeypatch.setattr(second_opinion, name, stand_in)
    fit = sparsefit.lasso(A, y, time_limit=1000, **options)
    assert (checked.status, fit.status) == ("optimal", status)
    assert np.array_equal(fit.coef, checked.coef)
    assert fit.certificate.gap == (fit.certificate.primal if level is None else checked.certificate.gap)
    assert sparsefit.verify(fit, A, y).failures == []


def test_an_exact_fit_whose_proof_rests_on_anchors_claims_only_what_verify_proves(random):
    A = random.standard_normal((20, 64))
    for column in range(6):
        y, weights = -0.1267 * A[:, column], np.full(20, 1e20)
        assert sparsefit.verify(sparsefit.lasso(A, y, 0.01, row_weights=weights), A, y).failures == []


@pytest.mark.parametrize(
    ("job", "seed"),
    [("batch", 1250), ("losses", 804), ("unpenalized", 2752), ("unpenalized", 3304), ("complex_energy", 418)],
)
def test_a_miss_that_the_checker_can_prove_is_optimal(job, seed, monkeypatch):
    outcome = hostile.JOBS[job](seed)
    assert (outcome.status, outcome.wrong) == ("optimal", [])
    monkeypatch.setattr(second_opinion, "_LEAST_PROVABLE", 1.0)
    assert hostile.JOBS[job](seed).wrong == []


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_penalized_column_that_almost_repeats_a_free_one_still_counts(loss, random):
    free, difference = random.standard_normal((2, 40))
    y = 1.0 * (difference + random.standard_normal(40) > 0)
    A = np.column_stack([free, free + 5e-13 * difference])
    fit = sparsefit.lasso(A, y, 1e-13, unpenalized=[0], loss=loss)
    better = Reference(A, y, lam=1e-13, unpenalized=[0], loss=loss).objective([-5e11, 5e11], 0)
    assert fit.certificate.dual <= better
    assert sparsefit.verify(fit, A, y).failures == []


def test_a_ridge_alone_on_a_long_column_claims_only_what_verify_proves():
    assert hostile.mixed(4194).wrong == []
