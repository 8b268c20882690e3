"""Each loss against an independent solver, and the checker's bound against the truth."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from hostile import Rows
from oracle import Reference, claims_of, failures, statement_of
from sparsefit.checker.audit import audit
from sparsefit.checker.check import check_claims
from sparsefit.checker.claims import Findings
from sparsefit.checker.curve_claims import ClaimedCurve, CurveCheck
from sparsefit.checker.exact import exact_gaps
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold_rows import NumberedRows
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory
from sparsefit.design.shards import Shards

LOSSES = {
    "squared": {"loss": "squared"},
    "logistic": {"loss": "logistic"},
    "poisson": {"loss": "poisson"},
    "tweedie": {"loss": "tweedie", "power": 1.4},
    "gamma": {"loss": "tweedie", "power": 2.0},
    "huber": {"loss": "huber", "huber_delta": 0.7},
}
PENALTIES = {
    "lasso": {},
    "ridge": {"ridge": 2.0, "standardize": True},
    "positive": {"positive": True, "intercept": False},
    "unpenalized": {"penalty_weights": [0, 0, 1, 1, 3, np.inf]},
    "groups": {"groups": [1, 1, 2, 2, 3, 3], "l1": 0.5},
    "orthonormal": {"groups": [1, 1, 2, 2, 3, 3], "orthonormalize": True},
    "smooth": {"smooth": "pseudo-huber", "delta": 0.1},
    "bound": {"lam": None, "l1_bound": 0.4},
}
NO_OPTIONS = dict.fromkeys(("standardize", "orthonormalize", "positive", "ridge", "l1", "abs_tol"), 0)
NO_OPTIONS |= dict.fromkeys(("groups", "smooth", "delta", "l1_bound", "unpenalized"))
NO_OPTIONS |= {"ridge_on_unweighted": False, "joint": False, "l1_ratio": 1.0}


def problem(name, penalty="lasso", rows=60):
    """A, y and the options, with an offset and with rows of no weight."""
    random = np.random.default_rng(0)
    A = random.standard_normal((rows, 6)) * (random.uniform(size=(rows, 6)) < 0.7)
    offset = random.standard_normal(rows) / 2
    fit = A @ [0.6, -0.5, 0.4, 0, 0, 0.1] + offset + 0.3
    responses = {
        "logistic": fit + random.logistic(size=rows) > 0,
        "poisson": random.poisson(np.exp(fit)),
        "tweedie": random.gamma(random.poisson(np.exp(fit))),
        "gamma": random.exponential(np.exp(fit)),
    }
    y = responses.get(name, fit + random.standard_t(2, rows)).astype(float)
    options = {
        "lam": 3.0,
        "intercept": True,
        "offset": offset,
        "row_weights": random.choice([0, 0.5, 2], rows),
    }
    return A, y, options | LOSSES[name] | PENALTIES[penalty]


def statement(A, y, options, tol=1e-8):
    """The checker's statement, written with no help from the solver."""
    recorded = NO_OPTIONS | options | {"tol": tol, "weights": options.get("penalty_weights")}
    return Statement(in_memory(A), y[:, None], options["row_weights"], recorded, options["offset"])


@cache
def independent_solution(name, penalty="lasso"):
    A, y, options = problem(name, penalty)
    return tuple(np.array(part, float) for part in Reference(A, y, **options).solve())


def solved(A, y, options):
    return sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_agrees_with_the_independent_solver_in_each_storage(name, penalty):
    A, y, options = problem(name, penalty)
    coef, intercept = independent_solution(name, penalty)
    optimum = float(Reference(A, y, **options).objective(coef, intercept))
    for matrix in (A, scipy.sparse.csr_array(A), Shards([Rows(A[:25]), Rows(A[25:])], 6)):
        fit = solved(matrix, y, options)
        assert fit.status == "optimal"
        assert fit.certificate.primal == pytest.approx(optimum, rel=2e-8)
        assert fit.coef == pytest.approx(coef, abs=1e-3)
        assert not failures(fit, A, y, options["row_weights"], options["offset"])


@pytest.mark.parametrize("name", LOSSES)
def test_a_result_verifies_only_with_its_own_offset(name):
    A, y, options = problem(name)
    found = " ".join(failures(solved(A, y, options), A, y, options["row_weights"], 1.001 * options["offset"]))
    assert "primal" in found
    assert "lambda_max" in found


@pytest.mark.parametrize(
    ("name", "claim", "value"),
    [("poisson", "proved_zero", 1), ("gamma", "proved_zero", 1), ("huber", "unique", True)],
)
def test_a_claim_that_the_loss_cannot_support_fails(name, claim, value):
    A, y, options = problem(name)
    fit = solved(A, y, options | {"lam": 1e3})
    claimed = claims_of(fit)
    forged = replace(claimed, certificate=claimed.certificate | {claim: value}, undecided=None)
    posed = statement_of(fit, A, y, options["row_weights"], options["offset"])
    assert [failure.split(":")[0] for failure in check_claims(posed, forged).failures] == [claim]


def test_the_exact_bound_takes_the_offset():
    A, y, options = problem("squared")
    fit = solved(A, y, options)
    for offset, is_proved in ((options["offset"], True), (1.01 * options["offset"], False)):
        [exact] = exact_gaps(statement_of(fit, A, y, options["row_weights"], offset), claims_of(fit))
        assert exact.is_proved == is_proved


@pytest.mark.parametrize("name", LOSSES)
def test_a_curve_of_deviances_is_confirmed_and_a_false_one_refuted(name):
    A, y, options = problem(name)
    weights, folds, lambdas = options.pop("row_weights"), np.arange(len(y)) % 3 + 1, np.array([3.0, 1.0])
    del options["lam"]
    paths = []
    for fold in range(4):
        training = weights * (folds != fold)
        share = training.sum() / weights.sum()
        paths.append(sparsefit.path(A, y, lambdas=share * lambdas, row_weights=training, **options))
    held_out = [weights * (folds == fold) for fold in (1, 2, 3)]
    errors = np.empty((3, 2))
    for fold, point in np.ndindex(3, 2):
        reference, model = Reference(A, y, row_weights=held_out[fold], **options), paths[fold + 1].model
        loss = reference.objective(model.rows.dense(point), model.intercepts[point])
        errors[fold, point] = 2 * loss / held_out[fold].sum()
    shares = np.sum(held_out, axis=1) / weights.sum()
    mean = shares @ errors
    nonzeros = paths[0].points["nonzeros"]
    curve = ClaimedCurve(
        "lasso",
        lambdas,
        mean,
        np.sqrt(shares @ (errors - mean) ** 2 / 2),
        nonzeros,
        NumberedRows(folds[None]),
        0,
    )

    def findings(curve):
        def refit(fold):
            return Fits(*paths[fold].model.rows.packed(), paths[fold].model.intercepts, 6)

        posed = statement_of(paths[0], A, y, weights, options["offset"])
        return CurveCheck(posed, None, curve, refit).run(lambda *_: None)

    assert findings(curve) == Findings()
    assert findings(replace(curve, mean_error=1.05 * mean)).failures[0].startswith("cv.csv:mean_error")


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", LOSSES)
def test_the_checker_s_gap_is_small_at_the_optimum_and_true_away_from_it(name, penalty, random):
    A, y, options = problem(name, penalty)
    reference, posed = Reference(A, y, **options), statement(scipy.sparse.csr_array(A), y, options, tol=1e-4)
    coef, intercept = independent_solution(name, penalty)
    optimum = reference.objective(coef, intercept)
    assert audit(posed, coef, intercept, options["lam"] or 0, 1)["status"] == "optimal"
    for size in (1e-4, 1e-2, 0.3, 1):
        moved = coef * (1 - size * random.uniform(size=6))
        constant = intercept + size * random.standard_normal() * options["intercept"]
        report, objective = (
            audit(posed, moved, constant, options["lam"] or 0, 1),
            reference.objective(moved, constant),
        )
        assert report["primal"] == pytest.approx(float(objective), rel=1e-13)
        assert report["gap"] >= objective - optimum


@pytest.mark.parametrize("name", LOSSES)
def test_the_checker_assumes_the_best_intercept_if_none_is_given(name):
    A, y, options = problem(name)
    reference = Reference(A, y, **options)
    coef, intercept = independent_solution(name)
    report = audit(statement(A, y, options), coef, None, 3.0, 1)
    assert report["primal"] == pytest.approx(float(reference.objective(coef, intercept)), rel=1e-11)


@pytest.mark.parametrize("size", [1e-150, 1e-9, 1e9, 1e150])
@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.4), ("gamma", 2)])
def test_the_checker_s_figures_scale_with_the_counts(name, power, size):
    A, y, options = problem(name, "unpenalized")
    coef, intercept = independent_solution(name, "unpenalized")
    unit = size ** (2 - power)
    for shrinking, status in ((1, "optimal"), (0.99, "not-proved")):
        plain = audit(statement(A, y, options, tol=1e-5), shrinking * coef, intercept, 3.0, 1)
        scaled = statement(A, size * y, options, tol=1e-5)
        report = audit(scaled, shrinking * coef, intercept + np.log(size), 3.0 * unit, 1)
        assert report["status"] == status
        assert report["primal"] / unit == pytest.approx(plain["primal"], rel=1e-11)
        assert report["gap"] / unit == pytest.approx(plain["gap"], abs=1e-9)
        assert report["residual_energy"] / unit**2 == pytest.approx(plain["residual_energy"], rel=1e-11)


@pytest.mark.parametrize("name", ["poisson", "tweedie", "gamma"])
def test_a_fit_that_overflows_counts_only_on_a_row_with_weight(name):
    A, y, options = problem(name)
    coef, intercept = independent_solution(name)
    for is_weighted, status in ((False, "optimal"), (True, "not-proved")):
        far = A.copy()
        far[np.argmax((options["row_weights"] > 0) == is_weighted), 0] = 1e4
        assert audit(statement(far, y, options, tol=1e-4), coef, intercept, 3.0, 1)["status"] == status


@pytest.mark.parametrize(
    ("name", "y", "direction", "is_proof"),
    [
        ("poisson", [0, 0, 2, 0], -1, True),
        ("tweedie", [0, 0, 2, 0], -1, True),
        ("poisson", [0, 0, 2, 0], 1, False),
        ("poisson", [0, 1, 2, 0], -1, False),
        ("logistic", [0, 0, 1, 0], -1, True),
        ("huber", [0, 0, 2, 0], -1, False),
        ("squared", [0, 0, 2, 0], -1, False),
    ],
)
def test_only_rows_with_no_counts_may_escape(name, y, direction, is_proof):
    y, options = np.array(y, float), {"intercept": True, "row_weights": np.ones(4), "offset": None}
    posed = statement(np.array([[1.0], [1], [0], [0]]), y, options | LOSSES[name])
    assert separates(posed, y, {"columns": [1], "direction": [direction], "intercept": 0}, 0.0) == is_proof
