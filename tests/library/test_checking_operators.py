"""What the checker takes from a matrix that has too many columns in use to form them."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsefit
from sparsefit.checker.entries import fit_magnitudes
from sparsefit.design import matrix_free
from sparsefit.design.in_memory import in_memory


@pytest.fixture(autouse=True)
def few_columns_can_be_formed(monkeypatch):
    monkeypatch.setattr(matrix_free, "_FORMED_CELLS", 4000)


@pytest.mark.parametrize("density", [0.01, 1.0])
def test_the_estimate_of_a_fit_s_magnitudes_is_a_bound_on_each_row(density, random):
    A = random.choice([-1.0, 1.0], (400, 300)) * (random.uniform(size=(400, 300)) < density)
    A *= 10.0 ** random.integers(-100, 100, (400, 1))
    coefficients = random.standard_normal((2, 300))
    found, true = fit_magnitudes(in_memory(aslinearoperator(A)), coefficients), abs(coefficients) @ abs(A).T
    assert (true <= found).all()
    assert (found <= 12 * 300**0.5 * true).all()


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "cox"])
def test_verify_takes_no_product_for_each_row(loss, random):
    matrix, products = scipy.sparse.diags_array([0.2, 1.0], offsets=[-1, 0], shape=(400, 400)), []

    def counted(own):
        return lambda vector: products.append(1) or own @ vector

    A = LinearOperator(matrix.shape, counted(matrix), counted(matrix.T), dtype=float)
    ranks = random.permutation(400)
    y = {"logistic": ranks % 2, "multinomial": ranks % 3, "cox": np.column_stack([ranks, ranks % 3 > 0])}[
        loss
    ]
    fit = sparsefit.lasso(A, y, lambda_ratio=0.3, loss=loss)
    fit.detach()
    products.clear()
    assert sparsefit.verify(fit, A, y).failures == []
    assert fit.status == "optimal" and fit.certificate.nonzeros > 10
    assert len(products) < 60
