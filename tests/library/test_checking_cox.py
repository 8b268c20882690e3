"""`verify` and `certify` on Cox fits, and those fits against R's."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from oracle import Reference, certified, claims_of, partial_likelihood_terms, statement_of
from sparsefit.checker.check import check_claims
from sparsefit.checker.losses.risk_sets import PartialLikelihood, RiskSets
from sparsefit.checker.separation_claims import separates

ROWS = np.arange(60)
STRATA, WEIGHTS = ROWS % 3, ROWS % 7 / 4
OPTIONS = {
    "plain": {},
    "strata": {"ties": "breslow", "strata": STRATA, "row_weights": WEIGHTS, "standardize": True},
    "unpenalized": {"unpenalized": [1], "ridge": 0.5, "offset": np.sin(ROWS), "strata": STRATA},
    "groups": {"solver": "group-lasso", "group_size": 2, "orthonormalize": True},
}
# From coxph of R's survival 3.8.12: the coefficients, then their gain in log partial likelihood.
COXPH = {
    "efron": [-0.43026861424611484, 0.02000972265831985, -0.09049818836441789, 23.976878396410953],
    "breslow": [-0.3859558339666339, 0.07651380377719347, -0.07967448696648938, 20.2489992121629],
}
each_kind_of_ties = pytest.mark.parametrize("ties", COXPH)


@pytest.fixture
def problem(random):
    A = random.normal(1, 2, (60, 8)) * (random.random((60, 8)) < 0.6)
    times = np.ceil(4 * random.exponential(np.exp(A[:, :3] @ [0.4, -0.3, 0.2])))
    return A, np.column_stack([times, random.random(60) < 0.7])


def solved(A, y, solver="lasso", **options):
    return sparsefit.solve(solver, A, y, loss="cox", **options)


def failed(statement, claimed):
    return {line.split(":")[0] for line in check_claims(statement, claimed).failures}


@each_kind_of_ties
def test_the_unpenalized_fit_is_that_of_coxph(ties):
    A = np.column_stack([ROWS * 7 % 11, ROWS % 2, ROWS**2 % 13 / 4])
    y = np.column_stack([(ROWS * 5 % 9 + A[:, 0]) // 2, ROWS % 5 > 0])
    options = {"ties": ties, "strata": STRATA, "row_weights": 0.5 + WEIGHTS}
    fit, null = solved(A, y, lam=0, tol=1e-13, **options), solved(A, y, lambda_ratio=1, **options)
    assert fit.status == "optimal" and sparsefit.verify(fit, A, y).failures == []
    assert fit.coef == pytest.approx(COXPH[ties][:3], abs=1e-6)
    assert null.certificate.primal - fit.certificate.primal == pytest.approx(COXPH[ties][3], rel=1e-12)


@each_kind_of_ties
@pytest.mark.parametrize("spread", [1, 30, 1e4])
def test_the_running_sums_are_those_of_each_term_within_their_bounds(problem, random, ties, spread):
    y, (fit, step) = problem[1], random.standard_normal((2, 60)) * [[spread], [0.1]]
    residuals, bent = np.zeros((2, 60), np.longdouble)
    weights = WEIGHTS.astype(np.longdouble)
    for weight, rows, factors, outcome in partial_likelihood_terms(*y.T, weights, STRATA, ties):
        risks = factors * np.exp(fit[rows].astype(np.longdouble) - fit[rows].max())
        risks /= risks.sum()
        residuals[rows] += weight * (outcome - risks)
        bent[rows] += weight * risks * (step[rows] - risks @ step[rows])
    options = {"loss": "cox", "ties": ties, "strata": STRATA, "row_weights": WEIGHTS}
    value = Reference(fit[:, None], y, **options).objective([1], 0)

    sets = RiskSets(y.T, WEIGHTS, STRATA, ties == "efron")
    with np.errstate(all="ignore"):
        terms = PartialLikelihood(sets, fit[sets.order])
        moved = np.finfo(float).eps * np.abs(fit).max()  # by the change of base
        slack = 2 * moved * terms.diagonal + 1e-18
        assert abs(terms.value - value) <= terms.value_error + moved * np.abs(residuals).sum()
        assert np.all(np.abs(terms.residuals - residuals) <= terms.residual_errors + slack)
        assert np.all(np.abs(terms.bent(step) - bent) <= 2 * terms.rounding * terms.diagonal + slack)
        assert terms.deviation(step) ** 2 == pytest.approx(float(bent @ step), rel=1e-10, abs=1e-18)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("options", OPTIONS)
def test_fits_paths_and_curves_verify(problem, storage, options):
    A, y = storage(problem[0]), problem[1]
    fit = solved(A, y, lambda_ratio=0.3, **OPTIONS[options])
    verdict = sparsefit.verify(fit, A, y)
    assert (fit.status, verdict.failures) == ("optimal", [])
    assert not {"gap", "primal", "dual_scale", "kkt_violation"} & set(verdict.unchecked)
    keywords = {"loss": "cox", "n_lambdas": 4, "min_ratio": 0.05, **OPTIONS[options]}
    assert sparsefit.verify(sparsefit.path(A, y, **keywords), A, y).failures == []
    verdict = sparsefit.verify(sparsefit.cv(A, y, folds=3, **keywords), A, y)
    assert verdict.failures == [] and "curve.mean_error" not in verdict.unchecked


def test_a_bound_verifies(problem):
    fit = solved(*problem, l1_bound=0.3, strata=STRATA)
    assert (fit.status, sparsefit.verify(fit, *problem).failures) == ("optimal", [])


def test_unpenalized_columns_that_are_constant_in_each_stratum_need_no_step(problem):
    A, y = problem
    A[:, 0] = 0.1 * STRATA
    A[:, 1] = STRATA**2 - A[:, 2]
    fit = solved(A, y, lam=0, strata=STRATA)
    assert (fit.status, sparsefit.verify(fit, A, y).failures) == ("optimal", [])
    assert certified(fit, A, y, fit.coef + 100 * np.eye(8)[0], 0.0)["status"] == "optimal"


@pytest.mark.parametrize("change", [1e-3, 0.1, 1e5])
@pytest.mark.parametrize("lam", [0.0, 2.0])
def test_certify_bounds_the_true_error_of_any_coefficients(problem, random, lam, change):
    options = {"loss": "cox", "lam": lam, **OPTIONS["strata"]}
    best = sparsefit.lasso(*problem, **options)
    assert sparsefit.certify(*problem, best.coef, **options).status == "optimal"
    coef = best.coef + change * random.standard_normal(8)
    found, reference = sparsefit.certify(*problem, coef, **options), Reference(*problem, **options)
    assert found.status == "not-proved"
    assert found.primal == pytest.approx(float(reference.objective(coef, 0)), rel=1e-13)
    assert found.gap >= found.primal - best.certificate.primal


@pytest.mark.parametrize("figure", ["primal", "residual_energy", "dual_scale", "kkt_violation", "lambda"])
def test_a_forged_figure_fails(problem, figure):
    fit = solved(*problem, lambda_ratio=0.3, strata=STRATA)
    claimed = claims_of(fit)
    figures = claimed.figures | {figure: claimed.figures[figure] + 1e-5}
    assert figure in failed(statement_of(fit, *problem), replace(claimed, figures=figures))


@pytest.mark.parametrize("lam", [0.0, 4.0])
def test_a_forged_status_or_gap_fails(problem, lam):
    fit, other = solved(*problem, lam=lam), solved(*problem, lam=lam + 0.02)
    # The other fit's objective is stated truly, so that only its gap can give it away.
    truth, claimed = certified(fit, *problem, other.coef, 0.0), claims_of(fit)
    figures = claimed.figures | {name: np.array([truth[name]]) for name in ("primal", "residual_energy")}
    figures["dual"] = figures["primal"] - figures["gap"]
    forged = replace(claims_of(other), certificate=claimed.certificate, figures=figures)
    names = failed(statement_of(fit, *problem), forged)
    assert {"gap", "status optimal"} <= names and "primal" not in names


def test_a_fit_fails_under_other_ties_or_strata(problem):
    fit = solved(*problem, lam=2.0, strata=STRATA)
    statement = statement_of(fit, *problem)
    for changes in ({"strata": ROWS % 2}, {"options": statement.options | {"ties": "breslow"}}):
        assert {"primal", "status optimal"} <= failed(replace(statement, **changes), claims_of(fit))


@pytest.mark.parametrize("options", ["plain", "strata"])
def test_a_forged_curve_is_refuted(problem, options):
    fit = sparsefit.cv(*problem, loss="cox", folds=3, n_lambdas=3, min_ratio=0.3, **OPTIONS[options])
    fit.curve.mean_error[1] *= 1.01
    assert any("mean_error at point 2" in line for line in sparsefit.verify(fit, *problem).failures)


def test_only_a_true_separation_verifies(problem):
    A, y = problem
    A[:, 0] = -y[:, 0]
    fit = solved(A, y, lam=1.0, unpenalized=[0])
    assert (fit.status, sparsefit.verify(fit, A, y).failures) == ("no-optimum", [])
    proof = {"columns": [1], "direction": [1.0], "intercept": 0.0}
    assert separates(statement_of(fit, A, y), y.T, proof, 1.0)
    assert not separates(statement_of(fit, A, y), y.T, proof | {"direction": [-1.0]}, 1.0)
    A[np.argmax(y[:, 0]), 0] = 0.0
    assert not separates(statement_of(fit, A, y), y.T, proof, 1.0)
    A[:, 0] = 1.0
    assert not separates(statement_of(fit, A, y), y.T, proof, 1.0)


def test_exact_arithmetic_is_refused(problem):
    with pytest.raises(sparsefit.InputError, match="with the squared loss"):
        sparsefit.verify(solved(*problem, lambda_ratio=0.3), *problem, exact=True)
