"""What descent does only on large or nearly dependent working sets."""

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from sparsefit import threads
from sparsefit.convex import inner, working_set
from sparsefit.convex.descents import PartneredDescent
from sparsefit.design.full_columns import FullColumns
from sparsefit.design.in_memory import in_memory
from sparsefit.design.layout import Layout
from sparsefit.design.listed import ListedColumns
from sparsefit.design.standardized import Standardized
from sparsefit.kernels import compiled
from sparsefit.model.penalty import Penalty
from sparsefit.threads.workers import Workers


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(inner, "_WORTH_A_PARTNER", 0)
    monkeypatch.setattr(working_set, "_ROUNDED_CELLS", 0)
    monkeypatch.setattr(working_set, "_DOUBLE_ADVANTAGE", 0.01)
    monkeypatch.setattr(threads, "_processors", lambda: 2)


def calls_of(monkeypatch, kind, name):
    calls, method = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda *arguments: calls.append(1) or method(*arguments))
    return calls


def wide(random):
    A = np.asfortranarray(random.standard_normal((301, 1200)) + np.cos(np.arange(1200)))
    return A, A[:, :60] @ random.standard_normal(60) + random.standard_normal(301)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("count", [1, 3, 11])
def test_listed_columns_are_the_copied_ones(kind, count, random, monkeypatch):
    monkeypatch.setattr("sparsefit.design.dense.TEMPORARY_CELLS", 0)
    A = np.asfortranarray(random.standard_normal((1100, 40)) + 2, kind)
    design = Standardized(in_memory(A), None, Layout(True, True, order=random.permutation(40)))
    index = random.permutation(40)[:23]
    listed, table = design.listed(index), design.columns(index).dense()
    values, vectors = random.standard_normal((count, 23)), random.standard_normal((count, 1100))
    np.testing.assert_allclose(listed.multiply(values), values @ table, atol=1e-12)
    np.testing.assert_allclose(listed.correlate(vectors), vectors @ table.T, atol=1e-11)
    np.testing.assert_array_equal(listed.after(5).rounded().table, table[5:].astype(np.float32))
    np.testing.assert_array_equal(listed.take(np.array([2, 7])).dense(), table[[2, 7]])


def test_listed_sparse_columns_and_their_dense_copies_are_the_matrix(random):
    """Over two rounds, in which columns leave, and others join with some that have copies already."""
    A = random.standard_normal((200, 30)) * (random.uniform(size=(200, 30)) < np.geomspace(0.01, 0.9, 30))
    design = Standardized(in_memory(scipy.sparse.csc_array(A)), None, Layout(True))
    fullest, index = FullColumns(*A.shape), random.permutation(30)
    first = design.columns(index[:20])
    second = first.take(np.arange(5, 20)).join(design.columns(np.roll(index, 10)[:12]))
    y = random.standard_normal(200)
    for columns, own in (first, index[:20]), (second, np.append(index[5:], index[:2])):
        Z = (A - A.mean(axis=0))[:, own]
        quadratic, values = columns.quadratic(), np.zeros(len(own))
        fullest.lend(quadratic, own)
        penalty = Penalty(np.arange(len(own) + 1), np.ones(len(own)), None)
        descent, correlation = compiled.Descent(penalty.terms, quadratic, False), np.empty(len(own))
        descent.start(values, y @ Z, y @ y)
        descent.solve(0.5, 1e-9, 0.0, np.inf, -1)
        descent.write(values, correlation)
        assert np.count_nonzero(values) > len(own) / 2 and "matrix" not in vars(columns)
        np.testing.assert_allclose(correlation, (y - Z @ values) @ Z, atol=1e-5)
        np.testing.assert_allclose(columns.dense(), Z.T, atol=1e-14)


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"group_size": 6}, {"group_size": 4, "l1": 2.0}])
@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_two_threads_on_listed_columns_reach_the_optimum(as_if_large, options, scale, random, monkeypatch):
    A, y = wide(random)
    shared = calls_of(monkeypatch, PartneredDescent, "run")
    listed = calls_of(monkeypatch, ListedColumns, "multiply")
    solve = sparsefit.group_lasso if "group_size" in options else sparsefit.lasso
    options = options | ({"l1": scale * options["l1"]} if "l1" in options else {})
    fit = solve(A, scale * y, lambda_ratio=0.05, standardize=True, threads=2, **options)
    assert shared and listed
    assert fit.status == "optimal"
    assert sparsefit.verify(fit, A, scale * y).failures == []


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_result_is_the_same_if_the_partner_never_starts(as_if_large, is_sparse, random, monkeypatch):
    A, y = wide(random)
    A = scipy.sparse.csc_array(A * (random.random(A.shape) < np.geomspace(1, 0.01, 1200))) if is_sparse else A
    shared = calls_of(monkeypatch, PartneredDescent, "run")
    helped = sparsefit.lasso(A, y, lambda_ratio=0.03, threads=2)
    monkeypatch.setattr(Workers, "submit", lambda self, task: task)
    alone = sparsefit.lasso(A, y, lambda_ratio=0.03, threads=2)
    assert shared and helped.status == "optimal"
    np.testing.assert_array_equal(alone.coef, helped.coef)


def test_the_active_set_gives_one_result_whether_or_not_its_partner_is_served(random):
    Z, y = random.standard_normal((900, 701)), random.standard_normal(900)
    terms, lambdas, paths = Penalty(np.arange(702), np.ones(701)).terms, np.array([30.0, 3.0]), []
    for count in (1, 2):
        solver, values, path = compiled.ActiveSet(), np.zeros(701), np.empty((2, 701))
        solver.attach(Z.T @ Z, terms, np.arange(701))
        with threads.limit_threads(count):
            threads.with_partner(
                solver.partner, solver.solve_path, lambdas, values, y @ Z, 30.0, path, np.inf
            )
        paths.append(path)
    np.testing.assert_array_equal(*paths)
    correlations = (y - Z @ values) @ Z
    np.testing.assert_allclose(correlations[values != 0], 3 * np.sign(values[values != 0]), atol=1e-9)
    assert np.abs(correlations).max() <= 3 + 1e-9


def test_a_common_factor_costs_descent_few_products(random):
    own, shared, best = (
        random.standard_normal((150, 600)),
        random.standard_normal(600),
        random.random(150) + 1,
    )
    start, terms = best + 0.1 * random.standard_normal(150), Penalty(np.arange(151), np.ones(150)).terms

    def work_on(Z):
        descent = compiled.Descent(terms, compiled.Quadratic.dense(Z, False), False)
        residual = (best - start) @ Z
        descent.start(start, Z @ residual, residual @ residual)
        descent.solve(1.0, 1e-8, 0.0, np.inf, -1)
        assert descent.reached
        return descent.work

    assert work_on(own + 3 * shared) < 1.5 * work_on(own)


@pytest.mark.parametrize("shape", [(6, 300), (50, 200)])
@pytest.mark.parametrize("is_joint", [False, True])
def test_groups_of_nearly_parallel_columns_are_solved(shape, is_joint):
    random = np.random.default_rng(0)
    A = random.standard_normal((shape[0], 1)) + 1e-3 * random.standard_normal(shape)
    y = random.standard_normal((shape[0], 2))
    if is_joint:
        fit = sparsefit.lasso(A, y, lambda_ratio=1e-3, joint=True, max_iter=30)
    else:
        fit = sparsefit.group_lasso(A, y := y[:, 0], lambda_ratio=1e-3, group_size=4, max_iter=30)
    assert fit.status == "optimal"
    assert sparsefit.verify(fit, A, y).failures == []


def test_nearly_parallel_complex_columns_are_solved(random):
    A = random.standard_normal((6, 1)) + 1e-3 * (random.standard_normal((6, 100, 2)) @ [1, 1j])
    y = random.standard_normal((6, 2)) @ [1, 1j]
    fit = sparsefit.lasso(A, y, lambda_ratio=1e-3, max_iter=30)
    assert fit.status == "optimal"
    assert sparsefit.verify(fit, A, y).failures == []
