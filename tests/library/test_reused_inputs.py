"""What a fit computes late is of the data that was fitted, or is refused."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse

import sparsefit

STORAGES = {
    "small": ((40, 12), np.array),
    "wide": ((60, 400), np.array),
    "by-column": ((60, 400), np.asfortranarray),
    "tall": ((30_000, 40), np.array),
    "off-centre": ((60, 400), lambda A: A + 100),
    "sparse": ((60, 400), scipy.sparse.csc_array),
}
JOBS = {
    "fit": lambda A, y: sparsefit.lasso(A, y, lambda_ratio=0.3),
    "standardized": lambda A, y: sparsefit.lasso(A, y, lambda_ratio=0.3, standardize=True),
    "zeros-in-y": lambda A, y: sparsefit.lasso(A, np.r_[y[:-2], 0, 0], lambda_ratio=0.3),
    "logistic": lambda A, y: sparsefit.lasso(A, y > 0, lambda_ratio=0.3, loss="logistic", intercept=True),
    "pursuit": lambda A, y: sparsefit.omp(A, y, 3),
    "cv": lambda A, y: sparsefit.cv(A, y, 3, n_lambdas=4, min_ratio=0.3, intercept=True),
}


def entries(A):
    """The caller's own memory, as a table."""
    return A.data.reshape(A.shape[::-1]).T if scipy.sparse.issparse(A) else A


def nudge(table):
    table[-1, -1] += 1e-3


def shift(table):
    table[:, 3] += 1


def scale(table):
    table *= 2


def swap(table):
    table[[-1, -2]] = table[[-2, -1]]


def spoil(table):
    table[5, 5] = np.inf


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("storage", STORAGES)
def test_a_changed_matrix_is_refused_and_an_unchanged_one_is_not(storage, job, random):
    shape, store = STORAGES[storage]
    A = store(random.standard_normal(shape))
    y = entries(A)[:, 0] + random.standard_normal(shape[0]) / 2
    y[-2:] = y.min(), y.max()
    fit = JOBS[job](A, y - y.mean())
    original = entries(A).copy()
    for change in (nudge, shift, scale, swap, spoil):
        change(entries(A))
        for field in ("unique", "proved_zero", "problem"):
            with pytest.raises(sparsefit.InputError, match=r"has changed.*detach"):
                getattr(fit.certificate, field)
        with pytest.raises(sparsefit.InputError, match="has changed"):
            fit.undecided  # noqa: B018
        entries(A)[:] = original
    assert fit.certificate.problem == JOBS[job](A, y - y.mean()).certificate.problem


@pytest.mark.parametrize("offset", [0.0, 1e12])
def test_rounding_in_a_gram_matrix_is_not_taken_for_a_change(offset, random):
    A = (random.standard_normal((30_000, 40)) + offset / 1e3) * np.geomspace(1e-6, 1e6, 40)
    y = random.standard_normal(30_000) + offset
    fit = sparsefit.lasso(A, y, lambda_ratio=1, intercept=True, row_weights=random.uniform(0.1, 9, 30_000))
    assert fit.certificate.problem["shape"] == [30_000, 40]


@pytest.mark.parametrize("solver", ["lasso", "penalized-mp"])
@pytest.mark.parametrize("responses", [(), (3,)])
def test_the_small_inputs_may_be_reused(solver, responses, random):
    A = random.standard_normal((60, 400))
    inputs = {"y": random.standard_normal((60, *responses)), "row_weights": random.uniform(1, 2, 60)}
    if solver == "lasso":
        inputs["penalty_weights"] = random.uniform(1, 2, 400)
    expected, fit = (sparsefit.solve(solver, A, lambda_ratio=0.5, **inputs) for _ in range(2))
    expected.detach()
    for array in inputs.values():
        array[:] = 7
    assert fit.certificate.to_dict(["seconds"]) == expected.certificate.to_dict(["seconds"])
    assert np.array_equal(fit.undecided, expected.undecided)


def test_a_detached_fit_lets_go_of_the_matrix(random):
    A = random.standard_normal((600, 2000))
    fit = sparsefit.lasso(A, A[:, 0].copy(), lambda_ratio=0.5)
    fit.detach()
    fit.detach()
    reference = weakref.ref(A)
    del A
    gc.collect()
    assert reference() is None
    assert pickle.loads(pickle.dumps(fit)).certificate.unique is True
