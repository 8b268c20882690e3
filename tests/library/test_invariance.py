import pickle

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression

SOLVERS = {
    "lasso": {"lam": 3.0},
    "group-lasso": {"lam": 3.0, "group_size": 3},
    "mp": {"steps": 20},
    "omp": {"steps": 6},
    "penalized-mp": {"lam": 3.0},
}
every_solver = pytest.mark.parametrize(("solver", "options"), SOLVERS.items(), ids=SOLVERS)


def close(values):
    return pytest.approx(values, rel=1e-8, abs=1e-9)


@every_solver
@pytest.mark.parametrize("factor", [1e-100, 1e-7, 3.0, 1e100])
def test_scaling(solver, options, factor):
    A, y = regression()
    coef = sparsefit.solve(solver, A, y, **options).coef
    scaled = options | ({"lam": factor * options["lam"]} if "lam" in options else {})
    assert sparsefit.solve(solver, factor * A, y, **scaled).coef * factor == close(coef)
    assert sparsefit.solve(solver, A, factor * y, **scaled).coef / factor == close(coef)


@every_solver
def test_column_and_row_order(solver, options, random):
    A, y = regression()
    rows, columns = random.permutation(40), random.permutation(12)
    moved = {"lam": 3.0, "groups": columns // 3} if solver == "group-lasso" else options
    coef = sparsefit.solve(solver, A, y, standardize=True, **options).coef
    assert sparsefit.solve(solver, A[rows][:, columns], y[rows], standardize=True, **moved).coef == close(
        coef[columns]
    )


@every_solver
def test_weights_are_repeated_rows(solver, options, random):
    A, y = regression()
    counts = random.integers(4, size=40)
    repeated = sparsefit.solve(
        solver, A.repeat(counts, axis=0), y.repeat(counts), standardize=True, **options
    )
    weighted = sparsefit.solve(solver, A, y, row_weights=counts, standardize=True, **options)
    assert [weighted.intercept, *weighted.coef] == close([repeated.intercept, *repeated.coef])


@every_solver
@pytest.mark.parametrize(
    "store",
    [np.array, np.asfortranarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.lil_array],
)
def test_storage_and_offsets_do_not_matter_and_inputs_are_untouched(solver, options, store):
    A, y = regression(density=0.5)
    A = np.round(8 * A)
    expected = sparsefit.solve(solver, A, y, intercept=True, **options)
    A[:, :2] += 1e7
    matrix = store(A.astype(np.float32))
    before = pickle.dumps((matrix, y))
    fit = sparsefit.solve(solver, matrix, y, intercept=True, **options)
    assert fit.coef == close(expected.coef)
    assert pickle.dumps((matrix, y)) == before
    assert np.sum((y - fit.predict(matrix)) ** 2) == pytest.approx(fit.certificate.residual_energy, rel=1e-7)


def test_three_ways_to_give_lambda():
    A, y = regression()
    assert sparsefit.lasso(A, y, alpha=0.1).certificate.lam == close(4)
    assert sparsefit.lasso(A, y, alpha=0.1, row_weights=np.full(40, 3)).certificate.lam == close(12)
    assert sparsefit.penalized_mp(A, y, alpha=0.1).certificate.lam == close(8)
    assert sparsefit.lasso(A, y, lambda_ratio=0.5).certificate.lam == close(np.abs(y @ A).max() / 2)
    free = {"penalty_weights": [0, *[1] * 11]}
    assert sparsefit.lasso(A, y, lambda_ratio=1, **free).certificate.nonzeros == 1
    assert sparsefit.lasso(A, y, lambda_ratio=0.99, **free).certificate.nonzeros == 2


def test_a_fit_can_be_pickled():
    A, y = regression()
    fit = sparsefit.lasso(A, y, 3.0)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.certificate.to_dict() == fit.certificate.to_dict()
    assert np.array_equal(copy.predict(A), fit.predict(A))
