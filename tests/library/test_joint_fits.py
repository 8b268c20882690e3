"""Joint fits: their summary on tall data, against sparse storage, which takes none; and `compare`."""

import numpy as np
import pytest
import scipy.sparse

import sparsefit


@pytest.fixture(scope="module")
def tall():
    random = np.random.default_rng(0)
    A = random.standard_normal((26_000, 40)) * random.uniform(0.5, 2, 40) + 1
    Y = A[:, :4] @ random.standard_normal((4, 3)) * [1, 10, 0.1] + random.standard_normal((26_000, 3)) + 5
    return A, Y, random.uniform(0, 2, 26_000)


@pytest.mark.parametrize("options", [{}, {"standardize": True, "group_size": 4}], ids=str)
def test_a_joint_path_and_its_folds_come_from_one_pass(tall, options):
    A, Y, weights = tall
    options = {"joint": True, "n_lambdas": 6, "min_ratio": 0.01, **options}
    options |= {"row_weights": weights} if "standardize" in options else {}
    path = sparsefit.path(A, Y, **options)
    assert path.passes == 1
    assert sparsefit.verify(path, A, Y).verified
    chosen, reference = (sparsefit.cv(matrix, Y, 3, **options) for matrix in (A, scipy.sparse.csc_array(A)))
    np.testing.assert_allclose(chosen.curve.fold_errors, reference.curve.fold_errors, rtol=1e-5)


def test_compare_takes_a_joint_fit_and_a_cox_fit(random):
    A = random.standard_normal((40, 6))
    Y = A[:, :2] @ random.standard_normal((2, 3)) + random.standard_normal((40, 3))
    survival = np.column_stack([np.exp(Y[:, 0]), np.arange(40) % 3 > 0])
    for y, options, solvers in (
        (Y, {"joint": True}, ["lasso", "mp", "omp"]),
        (survival, {"loss": "cox"}, ["lasso"]),
    ):
        steps = {"steps": 3} if len(solvers) > 1 else {}
        rows = sparsefit.compare(A, y, 2.0, **options, **steps)
        assert [row["solver"] for row in rows] == solvers
        assert rows[0]["objective"] == pytest.approx(sparsefit.lasso(A, y, 2.0, **options).certificate.primal)
        assert all(row["objective"] >= rows[0]["objective"] for row in rows)
