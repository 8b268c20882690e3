"""How far a figure that was honestly computed in float64 may be from the true one.

These allowances only decide whether a recorded figure is accepted. None enters a proof of `optimal`, and none
comes from the certificate. docs/rounding.md derives them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker.claims import targets
from sparsefit.checker.rounding import growth
from sparsefit.checker.units import MOST_CANCELLATION

if TYPE_CHECKING:
    from sparsefit.checker.gap import Gaps
    from sparsefit.checker.referee import Referee
    from sparsefit.checker.residuals import Residuals

# The length of a float64 residual's error, as a share of the length that it would have if nothing cancelled.
FLOAT64_ERROR = 16 * EPSILON
# Whatever the coefficients, a figure must be right to half the digits of the objective, or of a fit to ten.
HALF_THE_DIGITS = 2.0**-26
_TEN_DIGITS = 1e-10


def length_error(referee: Referee) -> Any:
    """The relative error of a centred column's length, if it is merged from those of blocks of rows."""
    columns = referee.columns
    offsets = (np.abs(columns.means) / np.where(columns.varies, columns.lengths, np.inf)).max(axis=-1)
    return FLOAT64_ERROR * (len(columns.weights) ** 0.5 + offsets * columns.total**0.5)


def scale_error(referee: Referee) -> float:
    """The relative error of a standard deviation, or of a group's basis."""
    options = referee.statement.options
    if not (options["standardize"] or options["orthonormalize"]):
        return 0.0
    return float(length_error(referee)) * min(referee.units.condition, MOST_CANCELLATION)


def ceiling(residuals: Residuals, objective: Floats) -> Floats:
    """The most that cancellation among the coefficients is allowed to cost. It does not grow with them."""
    error = _TEN_DIGITS * np.sqrt(residuals.null_energy)
    return HALF_THE_DIGITS * objective + error * (error + np.sqrt(2 * residuals.loss))


def is_rough(residuals: Residuals, objective: Floats, own_error: Floats) -> Mask:
    """Whether the checker's error is so large a part of the ceiling that it must take more care."""
    return ~(own_error <= ceiling(residuals, objective) / 16)


def _gram_allowance(referee: Referee, residuals: Residuals, objective: Floats) -> Floats:
    """A Gram matrix may stand in for tall data, while its rounding is within the tolerance."""
    statement, (height, width) = referee.statement, referee.statement.design.shape
    if height < width or not referee.loss.is_quadratic:
        return 0 * objective
    squares = np.minimum(residuals.sizes**2, 64**2 * residuals.null_energy)
    return (
        np.where(FLOAT64_ERROR * squares <= targets(statement.options, objective), growth(height), 0)
        * squares
    )


def _fit_allowance(referee: Referee, residuals: Residuals, objective: Floats) -> Floats:
    """What the rounding of the fit can do to the loss."""
    capped = np.fmin(residuals.loss_change(FLOAT64_ERROR), ceiling(residuals, objective))
    return capped + _gram_allowance(referee, residuals, objective)


def _summing(referee: Referee) -> float:
    return float(FLOAT64_ERROR + growth(len(referee.columns.weights)))


def loss_allowance(referee: Referee, residuals: Residuals, objective: Floats) -> Floats:
    return 2 * _summing(referee) * residuals.loss + _fit_allowance(referee, residuals, objective)


def energy_allowance(referee: Referee, residuals: Residuals, objective: Floats, own_error: Floats) -> Floats:
    """Half the energy changes at most as much as the loss does, times the largest curvature.

    `own_error` bounds the checker's error in the loss.
    """
    change = residuals.stiffness**2 * (_fit_allowance(referee, residuals, objective) + own_error)
    return 2 * (_summing(referee) * residuals.energy + change)


def charge_error(referee: Referee) -> float:
    """The relative error of the penalty."""
    rebased = min(FLOAT64_ERROR * referee.units.condition, HALF_THE_DIGITS)
    return scale_error(referee) + rebased + FLOAT64_ERROR


def primal_allowance(referee: Referee, gaps: Gaps, objective: Floats) -> Floats:
    charge = 0.0 if referee.statement.bounds_norm else gaps.charge
    return loss_allowance(referee, gaps.residuals, objective) + charge_error(referee) * charge


def gap_allowance(referee: Referee, gaps: Gaps, objective: Floats, spread: Floats) -> Floats:
    """By how much a recorded gap may fall short of a proved one."""
    allowed = np.fmin(spread, ceiling(gaps.residuals, objective))
    if not referee.statement.bounds_norm:
        return allowed
    # The gap then has the term lambda*(bound - norm), whose parts cancel. lambda*norm is b'c.
    parts = np.abs(np.vecdot(gaps.point.coordinates, gaps.dual_point.correlations))
    return allowed + (FLOAT64_ERROR + scale_error(referee)) * parts


def residual_error(referee: Referee, residuals: Residuals) -> Floats:
    """The length of a float64 residual's error, with that of summing over its rows."""
    summing = growth(len(referee.columns.weights)) * residuals.summed_sizes
    return residuals.residual_change(FLOAT64_ERROR) + summing


def magnification(referee: Referee, gaps: Gaps) -> Any:
    """Of the residual's error, by the units and by the projection."""
    span = gaps.dual_point.span
    return referee.units.condition * (1 if span is None else span.condition)


def _theta_error(referee: Referee, gaps: Gaps) -> Any:
    return magnification(referee, gaps) * residual_error(referee, gaps.residuals)


def correlation_errors(referee: Referee, gaps: Gaps) -> Floats:
    """For each point and group, the length of the error in correlations that come of a float64 residual."""
    lengths = referee.units.group_lengths
    errors = np.outer(_theta_error(referee, gaps), lengths)
    return errors + scale_error(referee) * gaps.penalty.norms(gaps.dual_point.correlations)


def threshold_blur(referee: Referee, gaps: Gaps) -> Floats:
    """The largest share of its threshold by which rounding the response can move a correlation."""
    penalty, size = gaps.penalty, gaps.residuals.response_size[:, None]
    shares = FLOAT64_ERROR * size * referee.units.spectral_norms() / (penalty.thresholds + penalty.l1s)
    return np.minimum(np.where(penalty.is_limited, shares, 0.0).max(axis=1), 1.0)


def projection_blur(gaps: Gaps) -> Floats:
    """How far rounding can move the loss's term of the gap, through the condition of the held columns."""
    span = gaps.dual_point.span
    error = FLOAT64_ERROR * (0.0 if span is None else span.condition) * np.sqrt(2 * gaps.residuals.loss)
    return error * (error + np.sqrt(2 * gaps.gap))


def scale_allowance(referee: Referee, gaps: Gaps, errors: Floats) -> Floats:
    """For rho: only a group that is within its error of its threshold can set it."""
    penalty = gaps.penalty
    excess = penalty.excess(penalty.pulls(gaps.dual_point.correlations))
    may_set_scale = penalty.is_limited & (excess + errors >= penalty.thresholds)
    shifts = np.where(may_set_scale, errors / (penalty.thresholds + penalty.l1s), 0.0)
    shift = np.maximum(shifts.max(axis=1), gaps.residuals.scale_change(_theta_error(referee, gaps)))
    return shift + HALF_THE_DIGITS * (gaps.rho - 1) + FLOAT64_ERROR


def gap_spread(referee: Referee, gaps: Gaps, errors: Floats) -> Floats:
    """How far the gaps of two dual points may be apart, if their residuals differ by rounding."""
    options, residuals, penalty = referee.statement.options, gaps.residuals, gaps.penalty
    share = np.minimum(scale_allowance(referee, gaps, errors), 1.0)
    spread = (
        FLOAT64_ERROR * gaps.primal
        + (errors * gaps.point.norms).sum(axis=1)
        + (gaps.bound - gaps.gap).clip(0)
    )
    spread += (
        share * (gaps.charge + (share + 2) * gaps.gap + share * gaps.primal) + HALF_THE_DIGITS * gaps.gap
    )
    if not referee.loss.is_quadratic:
        # Its term may be of first order in the scale, and as much again in the Newton step.
        term = gaps.dual_point.move.term
        spread += 2 * np.fmin(np.abs(term.at(gaps.rho + share) - term.at(gaps.rho)), share * residuals.loss)
    error = FLOAT64_ERROR * (residuals.sizes + residuals.constant_sizes)
    if penalty.has_ridge.any():
        # At rho = 1 the error of a correlation enters squared, over the ridge.
        scaled = np.where(penalty.has_ridge, errors / np.sqrt(penalty.ridges), 0.0)
        error = error + np.hypot.reduce(scaled, axis=1)
    spread += error * (error + np.sqrt(2 * gaps.gap))
    if options["smooth"] == "pseudo-huber":
        # Its conjugate has a square root that vanishes at the threshold.
        spread += np.sqrt(2 * share) * options["delta"] * penalty.charges.sum(axis=1)
    return spread
