"""`verify` confirms a curve under each measure, refutes a false one, and passes none on trust."""

import numpy as np
import pytest
from test_measures import EVENT, GRID, RISK, STRATA, TIME, WEIGHTS, problem

import sparsefit
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold
from sparsefit.checker.measures import MEASURES
from sparsefit.checker.pairs import ComparablePairs
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory
from sparsefit.selection import measures

CASES = [
    ("squared", "mse"),
    ("squared", "mae"),
    ("poisson", "mse"),
    ("logistic", "mae"),
    ("logistic", "error-rate"),
    ("logistic", "auc"),
    ("multinomial", "mse"),
    ("multinomial", "error-rate"),
    ("multinomial", "auc"),
    ("cox", "c-index"),
]


def fitted_curve(random, loss, measure, **options):
    A, y, weights = problem(random, loss, 90)
    if loss == "cox":
        options["strata"] = np.array(["z", "b", "k"])[random.integers(0, 3, len(y))]
    if loss != "multinomial":
        options["offset"] = random.integers(0, 2, len(y)) / 3
    return sparsefit.cv(A, y, 3, loss=loss, measure=measure, row_weights=weights, **GRID, **options), A, y


def test_the_checkers_c_is_that_of_r():
    found = ComparablePairs(TIME, EVENT, WEIGHTS, STRATA).wrong_share(RISK, RISK)
    assert 1 - found == pytest.approx(0.82790697674418601, 1e-14)


@pytest.mark.parametrize(("loss", "measure"), CASES)
def test_a_true_curve_is_confirmed(random, loss, measure):
    verdict = sparsefit.verify(*fitted_curve(random, loss, measure))
    assert verdict.verified, verdict.failures
    assert not {"curve.mean_error", "cv.measure", "curve.folds"} & set(verdict.unchecked)


@pytest.mark.parametrize(("loss", "measure"), CASES)
def test_a_flattering_curve_is_refuted(random, monkeypatch, loss, measure):
    kind = measures.MEASURES[measure]
    errors = kind.errors
    monkeypatch.setattr(kind, "errors", lambda self, fitted: 0.5 * errors(self, fitted))
    verdict = sparsefit.verify(*fitted_curve(random, loss, measure))
    assert verdict.failures[0].startswith("curve.mean_error")


def test_ranks_that_the_tolerance_leaves_open_are_unchecked(random, monkeypatch):
    """A tiny coefficient would break the ties between rows, so a slightly better AUC cannot be ruled out."""
    errors = measures.AreaUnderCurve.errors
    monkeypatch.setattr(measures.AreaUnderCurve, "errors", lambda self, fitted: errors(self, fitted) - 1e-4)
    verdict = sparsefit.verify(*fitted_curve(random, "logistic", "auc"))
    assert not verdict.failures
    assert "curve.mean_error" in verdict.unchecked


@pytest.mark.parametrize(
    ("claimed", "failure"), [("error-rate", "curve."), ("c-index", "cv.measure"), ("r2", "cv.measure")]
)
def test_another_measures_name_is_refuted(random, claimed, failure):
    fit, A, y = fitted_curve(random, "logistic", "mae")
    fit.certificate.cv["measure"] = claimed
    assert sparsefit.verify(fit, A, y).failures[0].startswith(failure)


@pytest.mark.parametrize(("loss", "measure"), CASES)
def test_no_nearby_fit_changes_an_error_by_more_than_the_bound(random, loss, measure):
    """On an identity matrix the coefficients are the fitted values, so they can move in any direction."""
    A, y, weights = problem(random, loss, 30)
    fit = sparsefit.lasso(A, y, 1e6, loss=loss)
    response = np.unique(y, return_inverse=True)[1] if fit.labels else y
    outputs = fit.certificate.problem["outputs"]
    options = fit.certificate.problem["options"]
    statement = Statement(in_memory(np.eye(30)), response.reshape(30, -1), weights, options, outputs=outputs)
    scored = MEASURES[measure](Fold(statement, np.arange(30) < 24, None))
    width = statement.width
    for distance in 0.01, 0.3, 2.0:
        moves = random.normal(size=(40, width)) ** 5
        moves *= distance / np.sqrt(moves**2 @ np.resize(weights, width))[:, None]
        moves[0] = 0.0
        intercepts = np.zeros((40, *statement.intercept_shape))
        fits = Fits(np.arange(width), random.normal(size=width) + moves, intercepts, width)
        errors = scored.errors(fits)
        assert np.abs(errors - errors[0]).max() <= scored.change(fits.take([0]), distance)
