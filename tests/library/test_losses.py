"""Each loss against an independent solver, and the checker's bound against the truth."""

import numpy as np
import pytest
import scipy.sparse

from oracle import Reference
from sparsefit.design.in_memory import in_memory
from sparsefit.verify.audit import audit
from sparsefit.verify.separation_claims import separates
from sparsefit.verify.statement import Statement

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
NO_OPTIONS |= dict.fromkeys(("groups", "smooth", "delta", "l1_bound"))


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


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", LOSSES)
def test_the_checker_s_gap_is_small_at_the_optimum_and_true_away_from_it(name, penalty, random):
    A, y, options = problem(name, penalty)
    reference, posed = Reference(A, y, **options), statement(scipy.sparse.csr_array(A), y, options, tol=1e-4)
    coef, intercept = (np.array(part, float) for part in reference.solve())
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
    coef, intercept = reference.solve()
    report = audit(statement(A, y, options), coef.astype(float), None, 3.0, 1)
    assert report["primal"] == pytest.approx(float(reference.objective(coef, intercept)), rel=1e-11)


@pytest.mark.parametrize("size", [1e-150, 1e-9, 1e9, 1e150])
@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.4), ("gamma", 2)])
def test_the_checker_s_figures_scale_with_the_counts(name, power, size):
    A, y, options = problem(name, "unpenalized")
    coef, intercept = (np.array(part, float) for part in Reference(A, y, **options).solve())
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
    coef, intercept = (np.array(part, float) for part in Reference(A, y, **options).solve())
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
