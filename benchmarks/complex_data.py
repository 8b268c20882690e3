"""Complex problems beside SPGL1, PyLops' FISTA and a plain NumPy pursuit.

python benchmarks/complex_data.py dense | fourier [lasso | noisy | exact] | pursuit

Each time is the least of a few runs. FISTA gets its step size free, and the fewest steps, to a quarter, that
reach the gap. SPGL1 runs at the loosest of its tolerances that brings its l1 norm and its energy that near.
"""

import logging
import sys
import warnings
from functools import partial

import numpy as np
import pylops
import scipy.fft
import spgl1
from scipy.sparse.linalg import LinearOperator

import sparsefit
from dictionaries import fastest

GAP = 1e-6
NOISE = 0.01
LAMBDA_RATIO = 0.02


def normal(random, *shape):
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / 2**0.5


def gaussian(random):
    return normal(random, 1000, 4000) / 1000**0.5, 100


def partial_fourier(random, width=1 << 18):
    seen = np.sort(random.choice(width, width // 4, replace=False))

    def adjoint(residual):
        whole = np.zeros(width, complex)
        whole[seen] = residual
        return scipy.fft.ifft(whole, norm="ortho")

    shape = len(seen), width
    return LinearOperator(
        shape, lambda b: scipy.fft.fft(b, norm="ortho")[seen], adjoint, dtype=complex
    ), width // 40


def planted(random, A, count):
    coefficients = np.zeros(A.shape[1], complex)
    coefficients[random.choice(A.shape[1], count, replace=False)] = normal(random, count)
    return coefficients


def relative_gap(A, y, coefficients, lam):
    residual = y - A @ coefficients
    primal = np.vdot(residual, residual).real / 2 + lam * np.abs(coefficients).sum()
    dual_point = residual / max(1, np.abs(A.rmatvec(residual)).max() / lam)
    return (primal - np.vdot(dual_point, y - dual_point / 2).real) / primal


def as_operator(A):
    """A matrix's adjoint product is taken without a conjugated copy of it."""
    if isinstance(A, LinearOperator):
        return A
    return LinearOperator(A.shape, A.dot, lambda residual: (residual.conj() @ A).conj(), dtype=complex)


def report(title, peer, theirs, ours, fit):
    print(f"{title}: {peer} {theirs:.3f} s; sparsefit {ours:.3f} s ({theirs / ours:.1f}x), {fit.status}")


def race_fista(A, y):
    ours, fit = fastest(partial(sparsefit.lasso, A, y, lambda_ratio=LAMBDA_RATIO, tol=GAP))
    operator, lam = as_operator(A), fit.certificate.lam
    step = 1.0 if A is operator else np.linalg.norm(A, 2) ** -2
    # Its threshold is half of `eps` times the step.
    job = partial(
        pylops.optimization.sparsity.fista, pylops.aslinearoperator(operator), y, eps=2 * lam, alpha=step
    )
    steps = 64
    while relative_gap(operator, y, job(niter=steps, tol=0)[0], lam) > GAP:
        steps += steps // 4
    report("lasso", f"FISTA, {steps} steps,", fastest(partial(job, niter=steps, tol=0), 2)[0], ours, fit)


def race_spgl1(A, y, energy, title):
    ours, fit = fastest(partial(sparsefit.lasso, A, y, energy=energy, tol=GAP))
    operator, norm = as_operator(A), fit.certificate.primal
    for tolerance in 10.0 ** -np.arange(4, 11):
        limits = {"opt_tol": tolerance, "bp_tol": tolerance, "ls_tol": tolerance}
        job = partial(spgl1.spg_bpdn, operator, y, energy**0.5, iscomplex=True, iter_lim=2000, **limits)
        found = job()[0]
        excess = np.linalg.norm(y - A @ found) - energy**0.5
        if abs(np.abs(found).sum() / norm - 1) <= GAP and excess <= GAP * np.linalg.norm(y):
            break
    report(title, f"SPGL1 at {tolerance:g}", fastest(job, 2)[0], ours, fit)
    return fit


def convex(random, A, count, parts):
    coefficients = planted(random, A, count)
    noise = NOISE * normal(random, A.shape[0])
    exact = A @ coefficients
    if "lasso" in parts:
        race_fista(A, exact + noise)
    if "noisy" in parts:
        race_spgl1(A, exact + noise, np.vdot(noise, noise).real, "energy bound")
    if "exact" in parts:
        fit = race_spgl1(A, exact, 0.0, "basis pursuit")
        is_same = np.array_equal(fit.coef != 0, coefficients != 0)
        print(f"  largest error {np.abs(fit.coef - coefficients).max():.1e}; the planted support: {is_same}")


def plain_omp(A, y, steps):
    """With a QR factorization that grows by a column."""
    basis, residual, chosen = np.empty((steps, len(y)), complex), y.copy(), []
    lengths = np.linalg.norm(A, axis=0)
    for step in range(steps):
        chosen.append(np.argmax(np.abs(residual.conj() @ A) / lengths))
        rest = A[:, chosen[-1]] - (basis[:step] @ A[:, chosen[-1]].conj()).conj() @ basis[:step]
        basis[step] = rest / np.linalg.norm(rest)
        residual -= np.vdot(basis[step], residual) * basis[step]
    return np.linalg.lstsq(A[:, chosen], y)[0]


def pursuit(random):
    A, count = gaussian(random)
    y = A @ planted(random, A, count) + NOISE * normal(random, len(A))
    ours, fit = fastest(partial(sparsefit.omp, A, y, count))
    report(f"omp, {count} steps", "NumPy", fastest(partial(plain_omp, A, y, count))[0], ours, fit)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    case, *parts = sys.argv[1:]
    generator = np.random.default_rng(0)
    if case == "pursuit":
        pursuit(generator)
    else:
        matrix = {"dense": gaussian, "fourier": partial_fourier}[case](generator)
        convex(generator, *matrix, parts or ("lasso", "noisy", "exact"))
