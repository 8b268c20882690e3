"""mp and omp with one atom for all the responses, against the textbook loop."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparsefit
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold
from sparsefit.checker.pursuit_folds import follow_steps
from sparsefit.checker.statement import Statement
from sparsefit.design.storage import open_design


def textbook(A, Y, steps, refits, weights=None, intercept=False):
    """The coefficients, intercepts and energy after 0, 1, ... steps."""
    weights = np.ones(len(A)) if weights is None else weights
    means, levels = (intercept * weights @ table / weights.sum() for table in (A, Y))
    X, T = np.sqrt(weights)[:, None] * (A - means), np.sqrt(weights)[:, None] * (Y - levels)
    norms, B, chosen, states = np.linalg.norm(X, axis=0), np.zeros((A.shape[1], Y.shape[1])), [], []
    for _ in range(steps + 1):
        R = T - X @ B
        states.append((B.T.copy(), levels - means @ B, np.sum(R**2)))
        C = X.T @ R
        chosen.append(np.argmax(np.linalg.norm(C, axis=1) / norms))
        if refits:
            B[chosen] = np.linalg.lstsq(X[:, chosen], T)[0]
        else:
            B[chosen[-1]] += C[chosen[-1]] / norms[chosen[-1]] ** 2
    return [np.array(column) for column in zip(*states, strict=True)]


def example(random, n=40, p=60):
    A = random.standard_normal((n, p)) * random.uniform(0.1, 10, p) * (random.uniform(size=(n, p)) < 0.5)
    return A, A[:, :5] @ random.standard_normal((5, 3)) + random.standard_normal((n, 3)) + [1, -2, 3]


@pytest.mark.parametrize("solver", ["mp", "omp"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [(40, 60), (60, 3000)])
@pytest.mark.parametrize("options", [{}, {"intercept": True}, {"standardize": True, "row_weights": True}])
def test_every_step_is_the_textbooks(solver, storage, shape, options, random):
    A, Y = example(random, *shape)
    weights = random.choice([0, 1, 2.5], len(A)) if "row_weights" in options else None
    coef, intercepts, energies = textbook(A, Y, 12, solver == "omp", weights, bool(options))
    options = options | {"joint": True, "row_weights": weights}
    fit = getattr(sparsefit, solver)(storage(A), Y, steps=12, **options)
    assert fit.status == "steps-reached"
    np.testing.assert_allclose(fit.coef, coef[-1], atol=1e-10)
    np.testing.assert_allclose(fit.intercept, intercepts[-1], atol=1e-10)
    assert fit.certificate.residual_energy == pytest.approx(energies[-1])
    path = sparsefit.path(storage(A), Y, solver=solver, steps=12, **options)
    np.testing.assert_allclose(path.coef.toarray(), coef.reshape(13, -1), atol=1e-10)
    np.testing.assert_allclose(path.intercept, intercepts, atol=1e-10)
    for result in fit, path:
        assert not sparsefit.verify(result, storage(A), Y).failures
    short = getattr(sparsefit, solver)(storage(A), Y, energy=energies[7] * (1 + 1e-9), **options)
    assert (short.status, short.certificate.iterations) == ("energy-reached", 7)


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_the_curve_is_that_of_the_textbooks_folds(solver, random):
    A, Y = example(random)
    folds, errors = np.arange(40) % 4, []
    for fold in range(4):
        coef, intercepts, _ = textbook(A, Y, 8, solver == "omp", 1.0 * (folds != fold), True)
        misses = Y[folds == fold].T - coef @ A[folds == fold].T - intercepts[..., None]
        errors.append(np.square(misses).sum(axis=1).mean(axis=1))
    fit = sparsefit.cv(A, Y, solver=solver, steps=8, folds=folds, joint=True, intercept=True)
    curve = np.mean(errors, axis=0)
    assert fit.certificate.cv["minimum"] == curve.argmin()
    assert fit.certificate.cv["mean_error"] == pytest.approx(curve[fit.certificate.iterations])
    verdict = sparsefit.verify(fit, A, Y)
    assert verdict.verified
    assert "cv.csv:mean_error" not in verdict.unchecked


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_the_checker_takes_only_steps_that_are_greedy_for_all_the_responses(solver, random):
    A, Y = example(random)
    options = sparsefit.solve(solver, A, Y, steps=1, joint=True).certificate.problem["options"]
    with open_design(A) as design:
        fold = Fold(Statement(design, Y, np.ones(40), options, outputs=3), np.zeros(40, bool), None)
    for scales, is_right in ([1, 1, 1], True), ([1, 1e-3, 1e-3], False):
        coef = textbook(A, Y * scales, 8, solver == "omp")[0] / np.c_[scales]
        fits = Fits(np.arange(180), coef.reshape(9, -1), np.zeros((9, 3)), 180)
        assert follow_steps(fold, fits, solver == "omp")[0][-1] == is_right


@pytest.mark.parametrize("unit", [1e-140, 1.0, 1e140])
def test_omp_ends_at_least_squares_on_nearly_dependent_atoms(unit, random):
    A, Y = example(random, 30, 6)
    A = np.c_[A, A[:, 0] + 1e-5 * random.standard_normal(30), A[:, 1], np.zeros(30)]
    fit = sparsefit.omp(A, Y * unit, joint=True)
    assert (fit.status, fit.certificate.iterations) == ("orthogonal", 7)
    np.testing.assert_allclose(fit.coef[:, :7] / unit, np.linalg.lstsq(A[:, :7], Y)[0].T, rtol=1e-6)
    assert not sparsefit.verify(fit, A, Y * unit).failures


def test_one_response_is_the_plain_pursuit(random):
    A, Y = example(random)
    joint = sparsefit.omp(A, Y[:, :1], steps=5, joint=True, intercept=True)
    np.testing.assert_allclose(joint.coef, [sparsefit.omp(A, Y[:, 0], steps=5, intercept=True).coef])


def test_penalized_mp_says_why_it_refuses(random):
    with pytest.raises(sparsefit.InputError, match="each coefficient on its own"):
        sparsefit.path(*example(random), solver="penalized-mp", lam=1.0, joint=True)
