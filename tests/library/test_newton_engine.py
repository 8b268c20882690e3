"""The engine for curved losses: its fused products, its economy along a path, and its hard starts."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, log_expit

import hostile
import sparsefit
from oracle import failures
from sparsefit.convex import local_model
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.design import packed, plan, sparse_columns
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.products import block_product
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.kernels import compiled
from sparsefit.threads import limit_threads


def columns_of(kind, A):
    if kind == "sparse":
        return SparseColumns(scipy.sparse.csc_array(A), A.mean(axis=0), len(A))
    columns = DenseColumns(np.ascontiguousarray((A - A.mean(axis=0)).T))
    return columns.rounded() if kind == "rounded" else columns


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("count", [1, 3, sparse_columns.LANES])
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


@pytest.mark.parametrize("count", [1, 2, 3, 8, 9])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(3, 1), (7, 1301), (1301, 6), (600, 600)])
def test_a_product_with_a_few_vectors_is_the_plain_one(count, order, shape):
    random = np.random.default_rng(3)
    matrix = np.array(random.normal(size=(shape[0] + 1, shape[1] + 1)), order=order)[1:, 1:]
    vectors = random.normal(size=(shape[0], count)).T * (random.uniform(size=shape[0]) < 0.2)
    assert block_product(vectors, matrix) == pytest.approx(vectors @ matrix, abs=1e-11)


def test_special_functions_keep_their_digits():
    f = np.array([[-800.0, -40.0, -1.0, -1e-9, 0.0, 1e-9, 1.0, 40.0, 700.0] * 3])
    labels = np.arange(27.0) % 2
    signs, terms = 2 * labels - 1, np.empty((3, 1, 27))
    compiled.softplus_terms(labels, f, *terms)
    close = {"rel": 2e-15, "abs": 1e-300}
    assert terms[0] == pytest.approx(-log_expit(signs * f), **close)
    assert terms[1] == pytest.approx(signs * expit(-signs * f), **close)
    assert terms[2] == pytest.approx(expit(f) * expit(-f), **close)
    assert compiled.sigmoid_misses(labels, f.copy()) == pytest.approx(terms[1], **close)
    assert compiled.exponentiate(f.copy()) == pytest.approx(np.exp(f), **close)
    assert compiled.weigh(np.array([[np.inf, np.nan, 2.0]]), np.array([0.0, 0.0, 3.0])).tolist() == [
        [0, 0, 6]
    ]


def spy_on_methods(monkeypatch):
    used, choose = [], LockstepInnerSolver._method_for
    monkeypatch.setattr(
        LockstepInnerSolver, "_method_for", lambda *given: used.append(choose(*given)) or used[-1]
    )
    return used


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"ridge": 0.5}, {"unpenalized": [0]}])
@pytest.mark.parametrize("method", ["lanes", "sweeps"])
def test_a_few_sweeps_to_a_step_solve_a_path(method, options, monkeypatch):
    random = np.random.default_rng(4)
    A = random.normal(size=(400, 600)) * (random.uniform(size=(400, 600)) < 0.1)
    y = counts_or_labels("logistic", random, A[:, :100].sum(axis=1))
    used = spy_on_methods(monkeypatch)
    stored, groups = (scipy.sparse.csc_array(A), {}) if method == "lanes" else (A, {"group_size": 4})
    options = {"unpenalized": [0, 1, 2, 3]} if groups and "unpenalized" in options else options
    fit = sparsefit.path(stored, y, loss="logistic", intercept=True, min_ratio=0.05, **groups, **options)
    assert method in used
    assert fit.certificate.status == "optimal"
    assert not failures(fit, A, y)


def test_sweeps_give_way_on_columns_that_are_nearly_alike(monkeypatch):
    random = np.random.default_rng(5)
    base = random.normal(size=(300, 150)) * (random.uniform(size=(300, 150)) < 0.1)
    A = np.hstack([base * (1 + 0.01 * random.normal(size=base.shape)) for _ in range(3)])
    y = counts_or_labels("poisson", random, base[:, :60].sum(axis=1) / 3)
    used = spy_on_methods(monkeypatch)
    fit = sparsefit.path(scipy.sparse.csc_array(A), y, loss="poisson", intercept=True, min_ratio=0.01)
    assert "lanes" in used
    assert used[-1] != "lanes"
    assert fit.certificate.status == "optimal"
    assert not failures(fit, A, y)
