"""`verify` and `certify` on fits with several outputs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from hostile import Rows
from oracle import certified, claims_of, statement_of
from sparsefit.checker.check import check_claims
from sparsefit.design.shards import Shards

MODELS = {
    "joint": {"joint": True},
    "multinomial": {"loss": "multinomial"},
    "joint-multinomial": {"loss": "multinomial", "joint": True},
}
OPTIONS = {
    "plain": {},
    "weighted": {"standardize": True, "row_weights": np.arange(45) % 4 / 2},
    "unpenalized": {"intercept": True, "unpenalized": [1], "ridge": 0.5},
    "groups": {"solver": "group-lasso", "group_size": 2, "l1": 0.3, "intercept": True},
}
STORAGES = {
    "dense": np.asarray,
    "sparse": scipy.sparse.csc_array,
    "shards": lambda A: Shards([Rows(A[:20]), Rows(A[20:])], A.shape[1]),
}
each_model = pytest.mark.parametrize("model", MODELS)


def problem(model, width=8, seed=0):
    random = np.random.default_rng(seed)
    A = random.normal(1, 2, (45, width)) * (random.random((45, width)) < 0.6)
    fit = (A[:, :3] - 0.6) @ random.normal(0, 0.5, (3, 3))
    if model == "joint":
        return A, fit + random.normal(3, 1, fit.shape)
    return A, np.array(["a", "b", "c"])[np.argmax(fit + random.gumbel(size=fit.shape), axis=1)]


def solved(A, y, solver="lasso", **options):
    return sparsefit.solve(solver, A, y, **options)


@each_model
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("options", OPTIONS)
def test_fits_verify(model, storage, options):
    A, y = problem(model)
    A = STORAGES[storage](A)
    fit = solved(A, y, lambda_ratio=0.3, **MODELS[model], **OPTIONS[options])
    verdict = sparsefit.verify(fit, A, y)
    assert fit.status == "optimal" and fit.certificate.proved_zero
    assert verdict.failures == []
    assert not {"gap", "primal", "dual_scale", "kkt_violation"} & set(verdict.unchecked)
    assert "lambda_max" not in verdict.unchecked or (options == "unpenalized" and model != "joint")


@each_model
@pytest.mark.parametrize(("options", "storage"), [*zip(OPTIONS, [*STORAGES, "dense"], strict=True)])
def test_paths_and_curves_verify(model, options, storage):
    A, y = problem(model)
    A = STORAGES[storage](A)
    keywords = {"n_lambdas": 4, "min_ratio": 0.05, **MODELS[model], **OPTIONS[options]}
    assert sparsefit.verify(sparsefit.path(A, y, **keywords), A, y).failures == []
    verdict = sparsefit.verify(sparsefit.cv(A, y, folds=3, **keywords), A, y)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked


@each_model
@pytest.mark.parametrize(
    "figure", ["primal", "residual_energy", "dual_scale", "kkt_violation", "lambda", "nonzeros"]
)
def test_a_forged_figure_fails(model, figure):
    A, y = problem(model)
    fit = solved(A, y, lambda_ratio=0.3, standardize=True, **MODELS[model])
    claimed = claims_of(fit)
    figures = claimed.figures | {figure: claimed.figures[figure] * (1 + 1e-6) + 1e-5}
    failures = check_claims(statement_of(fit, A, y), replace(claimed, figures=figures)).failures
    assert any(line.startswith(figure) for line in failures)


@each_model
def test_a_forged_status_or_gap_fails(model):
    A, y = problem(model)
    fit = solved(A, y, lam=4.0, standardize=True, **MODELS[model])
    other = solved(A, y, lam=4.004, standardize=True, **MODELS[model])
    # The other fit's objective is stated truly, so that only its gap can give it away.
    truth = certified(fit, A, y, other.coef.ravel(), other.intercept)
    claimed = claims_of(fit)
    figures = claimed.figures | {name: np.array([truth[name]]) for name in ("primal", "residual_energy")}
    figures["dual"] = figures["primal"] - figures["gap"]
    forged = replace(claims_of(other), certificate=claimed.certificate, figures=figures)
    failed = {line.split(":")[0] for line in check_claims(statement_of(fit, A, y), forged).failures}
    assert {"gap", "status optimal"} <= failed and "primal" not in failed


@each_model
def test_forged_claims_of_every_optimum_fail(model):
    A, y = problem(model)
    A[:, 7] = A[:, 0]
    fit = solved(A, y, lambda_ratio=0.1, standardize=True, **MODELS[model])
    statement, claimed = statement_of(fit, A, y), claims_of(fit)
    assert {0, 7} <= set(claimed.undecided)
    forged = {"unique": True, "proved_zero": 9 - len(claimed.undecided)}
    forged["lambda_max"] = 1.001 * fit.certificate.lambda_max
    claimed = replace(claimed, certificate=claimed.certificate | forged, undecided=claimed.undecided[:-1])
    assert {*forged, "undecided"} <= {
        line.split(":")[0] for line in check_claims(statement, claimed).failures
    }


@each_model
def test_a_forged_curve_is_refuted(model):
    A, y = problem(model)
    fit = sparsefit.cv(A, y, folds=3, n_lambdas=3, min_ratio=0.3, standardize=True, **MODELS[model])
    fit.curve.mean_error[0] *= 1.05
    assert any("mean_error at point 1" in line for line in sparsefit.verify(fit, A, y).failures)


@each_model
def test_exact_arithmetic_is_refused(model):
    A, y = problem(model)
    with pytest.raises(sparsefit.InputError, match="covers"):
        sparsefit.verify(solved(A, y, lambda_ratio=0.3, **MODELS[model]), A, y, exact=True)
