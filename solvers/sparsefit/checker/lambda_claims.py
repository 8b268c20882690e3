"""The tests that lambda is the one that the options ask for, and lambda_max what the data gives."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker import allowance
from sparsefit.checker.claims import Points, Test, agree, unchecked
from sparsefit.checker.referee import Referee

# The unpenalized columns are fitted until their gap is a few roundings of the loss. That leaves their fit
# within the root of as much.
_NULL_FIT_ERROR = 4 * allowance.HALF_THE_DIGITS


def _lambda_max(referee: Referee, responses: Floats) -> tuple[Floats, Floats]:
    """Return it for each response, and what rounding can account for."""
    statement = referee.statement
    zeros = np.zeros((len(responses), statement.width))
    null = referee.gaps(responses, zeros, None, np.ones(len(responses)))
    penalty, span = null.penalty, null.dual_point.span
    inverse = np.where(statement.threshold_weights > 0, 1 / statement.threshold_weights, 0.0)
    levels = penalty.excess(penalty.pulls(null.dual_point.correlations)) * inverse
    errors = allowance.correlation_errors(referee, null)
    if span is not None:
        lengths = referee.units.spectral_norms()
        errors = errors * span.condition + _NULL_FIT_ERROR * np.outer(null.residuals.length, lengths)
    tops = levels.max(axis=1)
    errors = errors * inverse
    at_the_top = errors.max(where=levels == tops[:, None], initial=0.0)
    return tops, (levels + errors).max(axis=1) - tops + at_the_top


def _lambda_max_tests(
    certificate: dict[str, Any], referee: Referee, points: Points, units: int
) -> Iterator[Test]:
    options, figures, recorded = referee.statement.options, points.figures, certificate["lambda_max"]
    ratio, is_weighted = options["lambda_ratio"], referee.statement.group_weights.all()
    if not options["l1_ratio"]:
        yield Test("lambda_max", recorded is None, recorded, "none, since a ridge makes nothing zero")
        return
    if recorded is None:
        # Only a fit of unpenalized columns can fail to exist, or be cut short.
        yield Test("lambda_max", not is_weighted, None, "a number", is_vague=True)
        if ratio is not None:
            yield unchecked("lambda")
        return
    if certificate["kind"] != "responses" and ratio is not None:
        yield agree("lambda", figures, ratio * recorded, 0.0)
    if certificate["kind"] != "responses" and points.numbers[0]:
        return  # The points share one lambda_max, which was tested with the first.
    # Otherwise lambda_max depends on a fit of the unweighted groups that no projection gives.
    statement = referee.statement
    is_shrunk = (statement.ridges(0.0) + statement.l1s)[statement.group_weights == 0].any()
    is_projection = referee.loss.is_quadratic and not (is_shrunk or options["positive"])
    if not is_weighted and not is_projection:
        yield unchecked("lambda_max")
        if certificate["kind"] == "responses" and ratio is not None:
            yield unchecked("lambda")
        return
    tops, slack = (units * figure for figure in _lambda_max(referee, points.responses))
    if certificate["kind"] != "responses":
        yield agree("lambda_max", certificate, tops, slack, tops)
        return
    yield Test("lambda_max", tops <= recorded + slack, recorded, tops)
    yield Test("lambda_max", recorded <= tops + slack, recorded, tops.max(), needs_one=True)
    if ratio is not None:
        yield agree("lambda", figures, ratio * tops, ratio * slack, ratio * tops)


def lambda_tests(certificate: dict[str, Any], referee: Referee, points: Points, units: int) -> Iterator[Test]:
    options, figures = referee.statement.options, points.figures
    if options["lambda"] is not None:
        yield agree("lambda", figures, options["lambda"], 0.0)
    if options["alpha"] is not None:
        yield agree("lambda", figures, units * options["alpha"] * referee.columns.total, 0.0)
    if referee.statement.bounds_norm and certificate["kind"] == "responses":
        yield unchecked("bound_active")
    yield from _lambda_max_tests(certificate, referee, points, units)
