"""The degrees of freedom of one point: trace(H (H + P)^+) on its movable coefficients, and its intercepts."""

from __future__ import annotations

import numpy as np

from sparsefit.checker.allowance import HALF_THE_DIGITS
from sparsefit.checker.curvature import EVEN
from sparsefit.checker.fits import Fits
from sparsefit.checker.penalty import Penalty
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.span import Span


def freedom_bounds(referee: Referee, fit: Fits, lam: float | None) -> tuple[float, float]:
    """The least and the most that rounding allows. `lam` is None for a fit that has no penalty.

    With R'R = H and S'S = P, the trace is the share of R in the left singular vectors of R stacked on S. A
    singular value within a factor of two of the cut may have been counted either way.
    """
    statement = referee.statement
    point = referee.point(statement.fit_response[None], fit.dense(), fit.intercepts)
    curvature, b = point.residuals.curvature, point.coordinates
    is_softmax = referee.loss.sees_only_contrasts
    intercepts = statement.options["intercept"] * (statement.output_count - is_softmax)
    whole_groups = np.flatnonzero(point.norms[0, statement.group_of] > 0)
    if not len(whole_groups):
        return intercepts, intercepts
    index = whole_groups if statement.is_complex else np.flatnonzero(b[0])
    hessian = np.zeros((len(index), len(index)))
    if lam is not None:
        penalty = Penalty(statement, np.array([lam]))
        index = np.intersect1d(penalty.movable(b), whole_groups)
        hessian = penalty.hessian(b, index)
        if len(index) == np.count_nonzero(point.norms):  # A length of one coefficient has no curvature.
            hessian = np.diag(penalty.ridges[0, statement.group_of[index]])
    is_curved = bool(hessian.any())
    if not is_curved:  # Only the rank counts, and rounding in uneven curvature could hide some of it.
        curvature = curvature.even() if is_softmax else EVEN
    factor = referee.units.span(whole_groups, curvature).factor[:, np.searchsorted(whole_groups, index)]
    if not is_curved:
        span = Span(factor)
        least, most = span.rank_at(2 * RANK_CUT), span.rank_at(RANK_CUT / 2)
        slack = HALF_THE_DIGITS * len(index)  # It may have been found as a trace.
        return intercepts + least - slack, intercepts + most + slack
    # Within a group, H + P is taken apart into its curved directions, so that no rounding passes for one.
    root = np.zeros_like(hessian)
    for group in np.unique(statement.group_of[index]).tolist():
        own = np.ix_(*[statement.group_of[index] == group] * 2)
        values, vectors = np.linalg.eigh(hessian[own])
        root[own] = np.sqrt(np.where(values > RANK_CUT * values.max(), values, 0.0))[:, None] * vectors.T
    span = Span(np.vstack([factor, root]))
    trace = float(np.square(factor @ span.basis).sum())
    slack = HALF_THE_DIGITS * len(index) * max(1.0, HALF_THE_DIGITS * span.condition**2)
    least, most = span.rank_at(2 * RANK_CUT) - span.rank, span.rank_at(RANK_CUT / 2) - span.rank
    return intercepts + trace + least - slack, intercepts + trace + most + slack
