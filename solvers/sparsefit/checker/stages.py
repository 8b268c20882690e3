"""Proving the fits that a result keeps beside its own: a path, a first fit with its weights, and refits."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker import allowance
from sparsefit.checker.claims import Figures, Points, Test
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.fits import Fits
from sparsefit.checker.lambda_claims import lambda_tests
from sparsefit.checker.referee import Referee
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.statement import Statement
from sparsefit.design.narrow import with_only
from sparsefit.records import record

_NO_LEVEL = dict.fromkeys(("lambda", "alpha", "lambda_ratio", "l1_bound", "energy"))
_NO_PENALTY = _NO_LEVEL | {"ridge": 0.0, "l1": 0.0, "l1_ratio": 1.0, "orthonormalize": False}
_NO_PENALTY |= {"groups": None, "unpenalized": None}


def _points(statement: Statement, fits: Fits, figures: Figures) -> Points:
    """Unless the figures say otherwise, they are said to be optimal, with no claim on their gaps."""
    count = len(fits.values)
    claims = {"status": np.full(count, "optimal", object), "gap": np.full(count, np.inf)} | figures
    return Points(claims, statement.fit_response[None], fits.dense(), fits.intercepts)


def are_optimal(referee: Referee, fits: Fits, lambdas: Floats) -> Mask:
    """Whether each fit is proved to meet the statement's tolerance."""
    is_optimal = np.empty(len(lambdas), bool)
    for own in referee.batches(lambdas):
        found = Recomputed(referee, _points(referee.statement, fits.take(own), {"lambda": lambdas[own]}), 1)
        is_optimal[own] = found.is_optimal & found.plain.is_feasible
    return is_optimal


def deviances_of(referee: Referee, fits: Fits) -> tuple[Floats, Floats, float]:
    """Twice each fit's loss, how far one that was honestly computed may be, and the response's energy.

    A sum of squares may come from a Gram matrix, which keeps half the digits of that energy.
    """
    losses, errors = np.empty((2, len(fits.values)))
    for own in referee.batches(np.ones(len(losses))):
        part = fits.take(own)
        residuals = referee.residuals(referee.statement.fit_response[None], part.dense(), part.intercepts)
        losses[own] = residuals.loss
        errors[own] = residuals.loss_error() + residuals.loss_change(allowance.FLOAT64_ERROR)
    energy = float(residuals.null_energy[0])
    return 2 * losses, 2 * errors + allowance.HALF_THE_DIGITS * (2 * losses + energy), energy


def first_statement(statement: Statement, adaptive: dict[str, Any]) -> Statement:
    """The problem of the first fit, from the certificate's `adaptive`."""
    return replace(statement, options=statement.options | _NO_LEVEL | {"weights": adaptive["weights"]})


def first_lambda_test(referee: Referee, first: Fits, lam: float, ratio: float) -> Test:
    """A fit with no penalized group has a lambda_max of 0, and any lambda gives the same."""
    points = _points(referee.statement, first, {"lambda": np.array([lam])})
    [test] = lambda_tests({"kind": "fit", "lambda_max": lam / ratio}, referee, points, 1)
    is_penalized = referee.statement.group_weights[referee.statement.group_of[first.columns]] > 0
    if not is_penalized.any():
        return Test("adaptive.lambda", True, lam, None, is_vague=True)
    found = None if test.found is None else ratio * test.found
    return Test("adaptive.lambda", test.holds, lam, found, test.is_vague)


def adapted_weights(referee: Referee, first: Fits, gamma: float) -> tuple[Floats, Floats]:
    """v_g/||b_g||^gamma for each group of the features, and the share of it that rounding can account for."""
    statement = referee.statement
    given = statement.single.group_weights
    point = referee.point(statement.fit_response[None], first.dense(), first.intercepts)
    lengths, errors = (
        np.hypot.reduce(own.reshape(-1, len(given))) for own in (point.norms, point.norm_errors)
    )
    shares = gamma * (allowance.HALF_THE_DIGITS + np.where(lengths > 0, errors / lengths, 0.0))
    return np.where(given > 0, given / lengths**gamma, 0.0), shares


@record
class Refit:
    """The unpenalized problem on one `support`, in a matrix that has only `features`."""

    statement: Statement
    features: Indices
    support: Indices

    @classmethod
    def of(cls, whole: Statement, penalized: Fits) -> Refit:
        """The support of one fit is the features that it uses, and those that nothing penalizes."""
        used = whole.feature_of[penalized.columns[penalized.values[0] != 0]]
        support = np.union1d(used, whole.single.free_columns(1.0))
        design, features = with_only(whole.design, support)
        weights = np.where(np.isin(features, support), 0.0, np.inf).tolist()
        options = whole.options | _NO_PENALTY | {"weights": weights}
        return cls(replace(whole, design=design, options=options), features, support)

    def recomputed(self, fit: Fits, figures: Figures) -> Recomputed | None:
        """None if the fit uses a feature outside the support."""
        table = fit.dense().reshape(self.statement.output_count, -1)
        if np.delete(table, self.support, axis=1).any():
            return None
        values = table[:, self.features].reshape(1, -1)
        narrow = Fits(np.arange(values.size), values, fit.intercepts, values.size)
        points = _points(self.statement, narrow, figures | {"lambda": np.zeros(1)})
        return Recomputed(Referee(self.statement), points, 1)

    def is_separated_by(self, proof: dict[str, Any]) -> bool:
        """`proof` is as a certificate's `separation`."""
        columns = np.array(proof["columns"], np.int64) - 1
        places = {"columns": np.searchsorted(self.features, columns) + 1}
        response = self.statement.fit_response
        return bool(np.isin(columns, self.support).all()) and separates(
            self.statement, response, proof | places, 0.0
        )


def are_refits(whole: Statement, penalized: Fits, refits: Fits, points: Indices) -> Mask:
    """Whether each of these points of `refits` is proved optimal on the support of that of `penalized`."""
    proved: dict[bytes, bool] = {}
    is_refit = np.zeros(len(refits.values), bool)
    for point in points.tolist():
        parts = penalized.values[point] != 0, refits.values[point], refits.intercepts[point]
        key = b"".join(part.tobytes() for part in parts)
        if key not in proved:
            found = Refit.of(whole, penalized.take([point])).recomputed(refits.take([point]), {})
            proved[key] = found is not None and bool(found.is_optimal[0] and found.plain.is_feasible[0])
        is_refit[point] = proved[key]
    return is_refit
