"""Matrices that are known only by their products. tests/library/test_storage.py has their conformance."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pylops
import pytest
import scipy.fft
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsefit
from examples import regression
from sparsefit.convex.operator_engine import OperatorEngine

MODELS = {
    "plain": {},
    "weighted": {"intercept": True, "row_weights": np.arange(80) % 3},
    "groups": {"group_size": 4, "l1": 0.5, "positive": True},
    "elastic net": {"l1_ratio": 0.5, "unpenalized": [1]},
    "smooth": {"smooth": "huber", "delta": 0.1},
    "bound": {"l1_bound": 2.0, "lambda_ratio": None},
    "joint": {"joint": True, "intercept": True},
    "logistic": {"loss": "logistic", "intercept": True},
    "poisson": {"loss": "poisson", "standardize": True},
    "multinomial": {"loss": "multinomial", "intercept": True},
    "cox": {"loss": "cox"},
}


def response_for(model, y):
    ranks = y.argsort().argsort()
    return {
        "joint": np.column_stack([y, y[::-1]]),
        "logistic": ranks // 40,
        "poisson": ranks // 10,
        "multinomial": ranks // 27,
        "cox": np.column_stack([ranks, ranks % 3 > 0]),
    }.get(model, y)


def partial_dct(rows, width):
    def adjoint(residual):
        whole = np.zeros(width)
        whole[rows] = residual
        return scipy.fft.idct(whole, norm="ortho")

    def forward(values):
        return scipy.fft.dct(values, norm="ortho", overwrite_x=True)[rows]

    return SimpleNamespace(shape=(len(rows), width), matvec=forward, rmatvec=adjoint)


@pytest.mark.parametrize("takes_columns", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_an_operator_gives_its_matrix_s_answer(model, takes_columns, monkeypatch):
    if not takes_columns:
        monkeypatch.setattr(OperatorEngine, "_steps_before_columns", lambda *_: np.inf)
    A, y = regression(rows=80, columns=200)
    y, options = response_for(model, y), {"lambda_ratio": 0.2, **MODELS[model]}
    solver = "group-lasso" if model == "groups" else "lasso"
    fit, wanted = (sparsefit.solve(solver, matrix, y, **options) for matrix in (aslinearoperator(A), A))
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(wanted.certificate.primal, rel=2e-8)
    np.testing.assert_allclose(fit.predict(aslinearoperator(A)), wanted.predict(A), atol=1e-2, rtol=1e-2)
    for matrix in (aslinearoperator(A), A):
        verdict = sparsefit.verify(fit, matrix, y)
        assert verdict.verified and "problem.operator" in verdict.unchecked


def test_a_large_support_takes_memory_in_proportion_to_the_vectors(random):
    width = 1 << 15
    A = partial_dct(np.sort(random.choice(width, width // 4, replace=False)), width)
    planted = np.where(random.uniform(size=width) < 0.02, random.standard_normal(width), 0.0)
    y = A.matvec(planted.copy()) + 0.005 * random.standard_normal(width // 4)
    tracemalloc.start()
    fit = sparsefit.lasso(A, y, 0.004)
    verdict = sparsefit.verify(fit, A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.status == "optimal" and verdict.verified and fit.certificate.nonzeros > 2000
    assert peak < 60 * 8 * width
    assert "adjoint" in fit.certificate.problem["operator"]["rests_on"]
    assert fit.certificate.proved_zero is None and fit.certificate.unique is None
    assert not sparsefit.verify(fit, partial_dct(np.arange(width // 4), width), y).verified


def test_a_path_outgrows_its_columns(random, monkeypatch):
    monkeypatch.setattr("sparsefit.design.plan._FREE_CELLS", 256 * 250)
    A, y = partial_dct(np.arange(0, 1024, 4), 1024), random.standard_normal(256)
    path = sparsefit.path(A, y, n_lambdas=30, min_ratio=0.1)
    assert set(path.status) == {"optimal"} and sparsefit.verify(path, A, y).verified
    assert path.points["nonzeros"][-1] > 150


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_a_pursuit_measures_the_columns_exactly(solver):
    A, y = regression(rows=30, columns=50)
    A *= np.geomspace(0.1, 10, 50)
    fit = sparsefit.solve(solver, aslinearoperator(A), y, steps=8)
    np.testing.assert_allclose(fit.coef, sparsefit.solve(solver, A, y, steps=8).coef, atol=1e-10)
    assert sparsefit.verify(fit, aslinearoperator(A), y).verified


def test_every_job_takes_an_operator(tmp_path):
    A, y = regression(rows=60, columns=150)
    operator = aslinearoperator(A)
    for job, options in [
        (sparsefit.cv, {"folds": 3, "n_lambdas": 8, "intercept": True}),
        (sparsefit.path, {"n_lambdas": 8, "select": "ebic"}),
        (sparsefit.lasso, {"lam": 9.0, "refit": True, "adaptive": 1.0}),
    ]:
        fit = job(operator, y, **options)
        np.testing.assert_allclose(fit.predict(A), job(A, y, **options).predict(A), atol=1e-5)
        assert sparsefit.verify(fit.save(tmp_path), operator, y).verified
        assert len(fit.table()["feature"])
    selected = (sparsefit.stability(matrix, y, pairs=3).frequency for matrix in (operator, A))
    np.testing.assert_array_equal(*selected)
    coef = sparsefit.lasso(A, y, 9.0).coef
    assert [sparsefit.certify(operator, y, c, 9.0).status for c in (coef, 0.9 * coef)] == [
        "optimal",
        "not-proved",
    ]


def test_pylops(random):
    A = pylops.Restriction(300, np.arange(0, 300, 2)) @ pylops.Smoothing1D(5, 300)
    y = random.standard_normal(150)
    fit, wanted = (sparsefit.lasso(matrix, y, lambda_ratio=0.3) for matrix in (A, A.todense()))
    assert fit.certificate.primal == pytest.approx(wanted.certificate.primal, rel=2e-8)


def spoiled(A, entry):
    other = A.copy()
    other[3, 4] += entry
    return LinearOperator(A.shape, A.__matmul__, other.T.__matmul__)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda A: spoiled(A, 0.1), "by its transpose"),
        (lambda A: spoiled(A, np.nan), "NaN"),
        (lambda A: LinearOperator(A.shape, A.__matmul__, np.linalg.pinv(A).__matmul__), "not by its inverse"),
        (lambda A: LinearOperator(A.shape, lambda b: A @ b + 1, A.T.__matmul__), "must be linear"),
        (lambda A: LinearOperator(A.shape, lambda b: np.float32(A @ b), A.T.__matmul__), "single precision"),
        (lambda A: LinearOperator(A.shape, A.__matmul__), "has no `rmatvec`"),
        (lambda A: SimpleNamespace(shape=A.shape, matvec=A.__matmul__, rmatvec=np.copy), "must give 12"),
    ],
)
def test_a_false_operator_is_refused(make, message):
    A, y = regression()
    with pytest.raises(sparsefit.InputError, match=message):
        sparsefit.lasso(make(A), y, 1.0)
