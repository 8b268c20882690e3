"""Bad input is refused in words, and never reaches the kernels."""

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression

A, y = regression(rows=8, columns=4)


@pytest.mark.parametrize(
    ("solver", "options", "words"),
    [
        ("lasso", {}, "needs `lam`"),
        ("lasso", {"lam": np.nan}, "finite"),
        ("lasso", {"lam": 1, "alpha": 1}, "only one"),
        ("lasso", {"lam": 1, "l1": 1}, "`l1` does not apply"),
        ("lasso", {"lam": 1, "smooth": "huber"}, "go together"),
        (
            "lasso",
            {"lam": 1, "smooth": "huber", "delta": 1, "ridge": 1},
            "`smooth` cannot be combined with `ridge`",
        ),
        ("lasso", {"lam": 1, "loss": "logistic"}, "two labels"),
        ("lasso", {"lam": 1, "penalty_weights": [1, -1, 1, 1]}, "column 2"),
        ("lasso", {"lam": 1, "row_weights": np.zeros(8)}, "sum"),
        ("lasso", {"lam": 1, "row_weights": [1, 2]}, "2 values for 8 rows"),
        ("lasso", {"lam": 1, "warm_start": [1, 2]}, "4 finite"),
        ("lasso", {"lam": 1, "intercept": "False"}, "True or False"),
        ("group-lasso", {"lam": 1, "groups": [1, 1, 2, None]}, "label 4 is missing"),
        ("omp", {"ridge": 1}, "`ridge` does not apply to omp"),
        ("omp", {"steps": 1.5}, "whole number"),
        ("group-lasso", {"lam": 1}, "needs groups"),
        ("group-lasso", {"lam": 1, "groups": [1, 1, 2]}, "incomplete"),
        ("group-lasso", {"lam": 1, "groups": [1, 1, 2, np.nan]}, "incomplete"),
        ("group-lasso", {"lam": 1, "group_size": 3}, "incomplete"),
        ("group-lasso", {"lam": 1, "groups": [[0, 1], [2, 4]]}, "from 0 to 3"),
        ("group-lasso", {"lam": 1, "groups": [[0, 1], [2, -1]]}, "from 0 to 3"),
        ("group-lasso", {"lam": 1, "groups": [[0, 1, 2, 3], []]}, "from 0 to 3"),
        ("group-lasso", {"lam": 1, "groups": [[0, 1, 1], [2, 3]]}, "overlap"),
        ("ridge", {}, "no solver"),
    ],
)
def test_bad_options(solver, options, words):
    with pytest.raises(sparsefit.InputError, match=words):
        sparsefit.solve(solver, A, y, **options)


def test_any_labels_are_only_labels():
    expected = sparsefit.group_lasso(A, y, 1, groups=[0, 1, 0, 2]).coef
    for labels in (
        [-5, 2**62, -5, 7],
        [0.5, np.inf, 0.5, -1],
        ["b", "", "b", "a"],
        np.array(["b", 2, "b", 3], object),
    ):
        assert np.array_equal(sparsefit.group_lasso(A, y, 1, groups=labels).coef, expected)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{"lam": 1}, {"lam": 1, "standardize": True}, {"lam": 1, "row_weights": np.arange(8) != 2}, {"steps": 1}],
)
def test_a_bad_entry_is_located_even_where_the_response_is_zero(value, store, options):
    spoiled = A.copy()
    spoiled[2, 3] = value
    with pytest.raises(sparsefit.InputError, match="row 3, column 4"):
        sparsefit.solve(
            "lasso" if "lam" in options else "omp", store(spoiled), y * (np.arange(8) != 2), **options
        )


@pytest.mark.parametrize(
    ("matrix", "response", "words"),
    [
        (A, y[1:], "shapes do not match"),
        (A, np.where(np.arange(8) == 4, np.nan, y), "NaN in row 5"),
        (A[:, :0], y, "empty"),
        (A[0], y, "two dimensions"),
        (A.astype(str), y, "real numbers"),
        (np.ma.masked_greater(A, 0), y, "masked"),
        (1e200 * A, y, "Change its units"),
        (A, 1e-200 * y, "Change its units"),
    ],
)
def test_bad_data(matrix, response, words):
    with pytest.raises(sparsefit.InputError, match=words):
        sparsefit.lasso(matrix, response, 1)


@pytest.mark.parametrize("layout", ["csc", "csr", "coo", "bsr"])
def test_damaged_sparse_indices_are_refused_or_harmless(layout, random):
    refused = 0
    for _ in range(150):
        matrix = scipy.sparse.csr_array(A).asformat(layout)
        index = random.choice(2)
        array = matrix.coords[index] if layout == "coo" else (matrix.indices, matrix.indptr)[index]
        array[random.integers(len(array))] = random.choice([-1, 0, 3, 4, 8, 33, 2**31 - 1, -(2**31)])
        try:
            fit = sparsefit.lasso(matrix, y, 1, standardize=True)
        except sparsefit.InputError:
            refused += 1
        else:
            dense = sparsefit.lasso(matrix.toarray(), y, 1, standardize=True)
            assert fit.certificate.primal == pytest.approx(dense.certificate.primal)
    assert refused > 50
