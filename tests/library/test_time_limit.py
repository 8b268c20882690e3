"""When time is up, every phase gives way, and what is recorded is still true. No test here is timed."""

import threading

import numpy as np
import pytest

import sparsefit
from examples import regression
from oracle import failures
from sparsefit.convex.descents import Descents
from sparsefit.convex.inner import InnerSolver
from sparsefit.threads import deadline

FREE = np.arange(12) > 2


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(deadline, "GRACE_SECONDS", 0)


@pytest.fixture
def nothing_brief(no_grace, monkeypatch):
    monkeypatch.setattr(deadline, "_BRIEF", 0)


def test_late_work_is_abandoned(nothing_brief):
    release = threading.Event()
    with deadline.time_limit(0.01), pytest.raises(deadline.OutOfTime):
        deadline.within_time(1, release.wait)
    release.set()
    with deadline.time_limit(60):
        assert deadline.within_time(1, max, 1, 2) == 2


@pytest.mark.parametrize("is_tall", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0.0},
        {"lambda_ratio": 0.1, "penalty_weights": FREE},
        {"lambda_ratio": 0.1, "penalty_weights": FREE, "loss": "logistic", "intercept": True},
        {"lam": 1.0, "algorithm": "proximal-gradient"},
        {"lam": 1.0, "algorithm": "cd"},
        {"l1_bound": 1.0, "penalty_weights": FREE},
    ],
)
def test_nothing_is_factored_once_time_is_up(nothing_brief, monkeypatch, options, is_tall):
    A, y = regression()
    y = (y > 1) * 1.0 if "loss" in options else y
    with monkeypatch.context() as patch:
        patch.setattr("sparsefit.design.plan._suits_summary", lambda *_: is_tall)
        for name in ("svd", "qr", "cholesky", "eigvalsh"):
            patch.setattr(np.linalg, name, None)
        fit = sparsefit.lasso(A, y, time_limit=0, **options)
        fit.detach()
    assert (fit.status, failures(fit, A, y)) == ("budget-exhausted", [])
    assert (fit.certificate.lambda_max is None) == ("penalty_weights" in options)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("lasso", {"lam": 1.0}),
        ("lasso", {"l1_bound": 1.0}),
        ("group-lasso", {"lambda_ratio": 0.1, "group_size": 3, "group_weights": [0, 1, 1, 1]}),
        ("omp", {"steps": 3}),
        ("penalized-mp", {"lambda_ratio": 0.1}),
    ],
)
def test_responses_that_time_did_not_reach_are_recorded_at_zero(no_grace, solver, options, random):
    A, Y = regression()[0], random.standard_normal((40, 5))
    fit = sparsefit.solve(solver, A, Y, time_limit=0, intercept=True, **options)
    assert (fit.certificate.counts, fit.coef.nnz, failures(fit, A, Y)) == ({"budget-exhausted": 5}, 0, [])


@pytest.mark.parametrize("options", [{}, {"loss": "logistic"}, {"solver": "omp"}])
def test_folds_that_time_did_not_reach_take_no_pass(no_grace, options):
    A, y = regression()
    fit = sparsefit.cv(A, (y > 1) * 1.0, time_limit=0, intercept=True, **options)
    assert fit.status == "budget-exhausted"
    assert fit.passes < 10


@pytest.mark.parametrize(
    "job", [sparsefit.path, lambda *data, **options: sparsefit.group_lasso(*data, 1.0, **options)]
)
def test_a_round_that_is_abandoned_leaves_the_last_certified_point(nothing_brief, monkeypatch, job):
    A, y = regression()
    release = threading.Event()
    monkeypatch.setattr(Descents, "run", lambda *_: release.wait())
    monkeypatch.setattr(InnerSolver, "_solve_exactly", None)
    fit = job(A, y, group_size=3, time_limit=0.05)
    release.set()
    assert (fit.certificate.status, failures(fit, A, y)) == ("budget-exhausted", [])


def test_a_limit_too_short_for_any_certificate_is_refused(nothing_brief):
    with pytest.raises(sparsefit.InputError, match=r"`time_limit=0` ran out.*Allow about \d+ seconds"):
        sparsefit.group_lasso(*regression(), 1.0, group_size=3, orthonormalize=True, time_limit=0)
