"""The eight-bit copy may steer, but a fit's figures must be those of the real data."""

import gc
import weakref

import numpy as np
import pytest

import sparsefit
from sparsefit.design import coarse, plan
from sparsefit.design.coarse import CoarseCopy
from sparsefit.design.dense import DenseDesign


def awkward(generator, height, width):
    A = generator.standard_normal((height, width))
    A[:, 0] = 0.0
    A[:, 1] = 0.1
    A[:, 2] += 1e12
    A[:, 3] = generator.random(height) < 0.02
    A[0, 4] = 1e9
    A[:, 5] = 1 + 2.0**-52 * generator.integers(3, size=height)
    A[:, 6] = np.resize([1.0, -1.0], height)
    A[:, 7:12] *= [1e-140, 1e140, 1e-30, 1e30, 1e-310]
    return A


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(129, 603), (2051, 13)])
def test_every_rough_product_is_within_its_bound(order, shape):
    generator = np.random.default_rng(0)
    A = np.asarray(awkward(generator, *shape), order=order)
    vectors = generator.standard_normal((7, len(A)))
    vectors[1], vectors[2], vectors[3, 1:] = 0.0, A[:, 6], 1e-7
    vectors[4] *= 1e-100
    copy = CoarseCopy(DenseDesign(A), vectors[0])
    # The worst vector for a column is its own rounding error.
    vectors[5] = A[:, 12] - copy.correlate(np.eye(len(A)))[0][:, 12]
    rough, sizes = copy.correlate(vectors)
    shares = np.abs(rough - vectors.astype(np.longdouble) @ A) / np.maximum(
        np.outer(sizes, copy.radii), 1e-320
    )
    assert 0.9 < shares[5, 12] <= shares.max() <= 1
    for count in (1, 2, 3, 4):  # Each has its own arrangement of the sums.
        errors = np.abs(copy.correlate(vectors[-count:])[0] - vectors[-count:].astype(np.longdouble) @ A)
        assert (errors <= np.maximum(np.outer(sizes[-count:], copy.radii), 1e-320)).all()
    assert (np.abs(copy.product - vectors[0] @ A) <= 1e-13 * np.abs(vectors[0]) @ np.abs(A) + 1e-320).all()


@pytest.fixture
def copies(monkeypatch):
    """Small matrices get a copy too. This lists those that were made."""
    made = []

    class Listed(CoarseCopy):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(weakref.ref(self))

    monkeypatch.setattr(plan, "_WORTH_COARSENING", 0)
    monkeypatch.setattr("sparsefit.design.standardized.CoarseCopy", Listed)
    return made


def wide(order="F"):
    generator = np.random.default_rng(1)
    A = np.asarray(generator.standard_normal((130, 2400)) + 2 * np.cos(np.arange(2400)), order=order)
    return A, A[:, :12] @ generator.standard_normal(12) + generator.standard_normal(130)


MODELS = [
    {},
    {"standardize": True, "row_weights": np.arange(130.0) % 3},
    {"intercept": True, "positive": True, "penalty_weights": 1 + np.arange(2400.0) % 5},
    {"intercept": True, "l1_ratio": 0.5},
    {"intercept": True, "groups": np.arange(2400) % 600},
    {"intercept": True, "group_size": 4, "l1": 3.0},
]


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("rounds", [1, 2, None])
def test_the_checker_confirms_every_figure_finished_or_not(copies, options, rounds):
    A, y = wide("C" if rounds else "F")
    solve = sparsefit.group_lasso if {"groups", "group_size"} & set(options) else sparsefit.lasso
    fit = solve(A, y, lambda_ratio=0.03, max_iter=rounds, **options)
    assert len(copies) == 1
    assert fit.status == ("budget-exhausted" if rounds else "optimal")
    assert sparsefit.verify(fit, A, y).failures == []


def test_a_violation_too_small_for_the_copy_to_show_is_found(copies):
    A, y = wide()
    first = sparsefit.lasso(A, y, lambda_ratio=0.1, tol=1e-12)
    lam, residual = first.lambdas[0], y - A @ first.coef
    hidden = np.flatnonzero(first.coef == 0)[:300]
    A[:, hidden] += np.outer(residual, lam * (1 + 1e-6) - residual @ A[:, hidden]) / (residual @ residual)
    fit = sparsefit.lasso(A, y, lam, tol=1e-10, warm_start=first)
    assert fit.status == "optimal"
    assert np.abs((y - A @ fit.coef) @ A).max() <= lam * (1 + 1e-9)


def test_folds_share_one_copy_which_the_fit_does_not_keep(copies, monkeypatch):
    A, y = wide()
    fit = sparsefit.cv(A, y, 3, n_lambdas=12, min_ratio=0.05)
    gc.collect()
    assert [copy() for copy in copies] == [None]
    assert not coarse.coarse_copies()
    monkeypatch.undo()
    exact = sparsefit.cv(A, y, 3, n_lambdas=12, min_ratio=0.05)
    np.testing.assert_allclose(fit.coef, exact.coef, atol=1e-7)
    assert fit.certificate.proved_zero == exact.certificate.proved_zero


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("entry", [np.nan, np.inf])
def test_an_unusable_entry_is_still_refused(copies, order, entry):
    A, y = wide(order)
    A[5, 700], y[5] = entry, 0.0
    with pytest.raises(sparsefit.InputError, match="row 6, column 701"):
        sparsefit.lasso(A, y, 1.0)
