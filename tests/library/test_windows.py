"""Large supports of nearly parallel sparse columns, which are solved in overlapping windows."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.csgraph  # Its import is slow to trace.

import sparsefit
from sparsefit.convex import operator_engine, windows


def blur(length, reach):
    offsets = np.arange(-reach, reach + 1)
    taps = np.exp(-((2.5 * offsets / reach) ** 2))
    return scipy.sparse.diags_array(list(taps), offsets=list(offsets), shape=(length, length), format="csc")


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"group_size": 2}, {"loss": "huber", "huber_delta": 2.0}, "image"],
    ids=str,
)
def test_a_deconvolution_needs_no_dense_gram_matrix(options, random, monkeypatch):
    A = (
        scipy.sparse.kron(blur(150, 4), blur(150, 4), format="csc")
        if options == "image"
        else blur(20_000, 15)
    )
    options = {} if options == "image" else options
    spikes = (random.uniform(size=A.shape[1]) < 0.025) * random.uniform(1, 2, A.shape[1])
    y = A @ spikes + 0.05 * random.standard_normal(A.shape[0])
    made, make = [], windows.Windows
    monkeypatch.setattr(windows, "Windows", lambda *arguments: made.append(1) or make(*arguments))
    tracemalloc.start()
    solver = "group-lasso" if "group_size" in options else "lasso"
    fit = sparsefit.solve(solver, A, y, lambda_ratio=0.005, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert made and fit.status == "optimal" and sparsefit.verify(fit, A, y).verified
    assert peak < 8 * 3000**2  # Their working sets have more columns than that.


@pytest.mark.parametrize("is_coherent", [False, True])
def test_a_large_support_of_shifts_is_held_only_if_they_are_coherent(is_coherent, random, monkeypatch):
    kernel = np.exp(-(np.linspace(-2.5, 2.5, 15) ** 2)) if is_coherent else np.array([0.2, 1.0, -0.3])
    y = np.convolve(random.laplace(size=20_000) ** 3, kernel, "same") + random.standard_normal(20_000)
    A = sparsefit.operators.convolution(kernel, len(y))
    held = sparsefit.lasso(A, y, lambda_ratio=1e-3)
    monkeypatch.setattr(operator_engine, "_FEW_ENTRIES", 0)
    monkeypatch.setattr(operator_engine, "_COHERENT_STEPS", 200)
    monkeypatch.setattr(windows, "_MOST_KEPT", 0)
    made, make = [], windows.Windows
    monkeypatch.setattr(windows, "Windows", lambda *arguments: made.append(1) or make(*arguments))
    fit = sparsefit.lasso(A, y, lambda_ratio=1e-3)
    assert bool(made) == is_coherent and fit.status == "optimal" and sparsefit.verify(fit, A, y).verified
    assert fit.certificate.primal == pytest.approx(held.certificate.primal, rel=1e-8)
