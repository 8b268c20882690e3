"""The engine for curved losses: its fused products, its economy along a path, and its hard starts."""

import numpy as np
import pytest
import scipy.sparse

import hostile
import sparsefit
from oracle import failures
from sparsefit.convex import local_model
from sparsefit.design import packed, plan
from sparsefit.design.packed import DenseColumns, SparseColumns
from sparsefit.threads import limit_threads


def columns_of(kind, A):
    if kind == "sparse":
        return SparseColumns(scipy.sparse.csc_array(A), A.mean(axis=0), len(A))
    columns = DenseColumns(np.ascontiguousarray((A - A.mean(axis=0)).T))
    return columns.rounded() if kind == "rounded" else columns


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("count", [1, 3, packed.LANES])
@pytest.mark.parametrize(("kind", "error"), [("dense", 1e-12), ("sparse", 1e-12), ("rounded", 1e-4)])
def test_fused_products_and_gram_matrices_are_the_plain_ones(kind, error, count, threads):
    random = np.random.default_rng(0)
    A = random.normal(size=(9001, 61)) * (random.uniform(size=(9001, 61)) < 0.3)
    values, y, Z = random.normal(size=(count, 62)), random.normal(size=9001), A - A.mean(axis=0)
    columns, gram = columns_of(kind, A), np.empty((61, 61))
    with limit_threads(threads):
        found = columns.correlate_function(
            values, lambda fitted, rows: np.tanh(fitted) - y[rows].astype(fitted.dtype)
        )
        packed.extend_gram(columns, gram, 0, 20)
        packed.extend_gram(columns, gram, 20, 61)
    with_ones = np.column_stack([Z, np.ones(9001)])
    expected = (np.tanh(values @ with_ones.T) - y) @ with_ones
    assert found == pytest.approx(expected, abs=error * np.abs(expected).max())
    assert gram == pytest.approx(Z.T @ Z, abs=error * len(A))


def counts_or_labels(loss, random, fit):
    if loss == "poisson":
        return random.poisson(np.exp(fit)).astype(float)
    return (fit > random.logistic(size=len(fit))).astype(float)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("shape", [(3000, 30), (100, 600)])
def test_a_path_takes_far_fewer_passes_and_hessians_than_lambdas(loss, shape, monkeypatch):
    random = np.random.default_rng(1)
    A = random.normal(size=shape)
    y = counts_or_labels(loss, random, A[:, :5].sum(axis=1) / 3)
    hessians, reweight = [], local_model.LocalModel.reweight
    monkeypatch.setattr(local_model.LocalModel, "reweight", lambda *given: hessians.append(reweight(*given)))
    fit = sparsefit.path(A, y, loss=loss, intercept=True, n_lambdas=100, min_ratio=0.01)
    assert fit.certificate.status == "optimal"
    assert not failures(fit, A, y)
    assert fit.certificate.passes <= 25
    assert len(hessians) <= 25


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("closeness", [1e-2, 1e-3, 1e-4])
def test_columns_too_alike_for_single_precision_are_still_solved(loss, closeness):
    random = np.random.default_rng(2)
    base, apart = random.normal(size=(2, 3000, 8))
    A = np.hstack([base, base + closeness * apart])
    y = counts_or_labels(loss, random, (base[:, 0] + apart[:, 1]) / 2)
    fit = sparsefit.lasso(A, y, lam=closeness, loss=loss, intercept=True)
    assert fit.status == "optimal"
    assert not failures(fit, A, y)


@pytest.mark.parametrize("start", [-30.0, 30.0])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_start_far_away_reaches_the_same_optimum(loss, start):
    random = np.random.default_rng(3)
    A = random.uniform(size=(80, 4))
    y = counts_or_labels(loss, random, A[:, 0] - A[:, 1])
    near = sparsefit.lasso(A, y, lam=0.5, loss=loss, intercept=True)
    far = sparsefit.lasso(A, y, lam=0.5, loss=loss, intercept=True, warm_start=np.full(4, start))
    assert far.status == "optimal"
    assert far.certificate.primal == pytest.approx(near.certificate.primal, rel=2e-8)


def test_hostile_problems_make_no_false_claim_in_single_precision(monkeypatch):
    monkeypatch.setattr(plan, "_WORTH_ROUNDING", 0)
    monkeypatch.setattr(local_model, "_TALL", 0)
    outcomes = {seed: hostile.JOBS["losses"](seed) for seed in range(2000, 2030)}
    assert {seed: outcome.wrong for seed, outcome in outcomes.items() if outcome.wrong} == {}
    assert not [seed for seed, outcome in outcomes.items() if outcome.status in hostile.MISSES]


@pytest.mark.parametrize("seed", [388, 524, 894])
def test_separation_is_found_when_rows_of_both_labels_tie_on_small_powers(seed):
    outcome = hostile.JOBS["separation"](seed)
    assert (outcome.status, outcome.wrong) == ("no-optimum", [])


@pytest.mark.parametrize("seed", [254, 304, 367, 519])
def test_tiny_counts_and_large_offsets_are_solved(seed):
    outcome = hostile.JOBS["losses"](seed)
    assert (outcome.status, outcome.wrong) == ("optimal", [])


@pytest.mark.parametrize("seed", [413, 1301])
def test_a_response_that_is_constant_only_by_rounding_is_not_called_exact(seed):
    assert hostile.JOBS["losses"](seed).wrong == []
