"""The duality gap of any coefficients at one dual point, and a bound on it that covers our own rounding.

gap = loss_gap(theta/rho) + sum_g [penalty_g(b) + conjugate_g(c/rho) - b_g'c_g/rho]
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker.dual_point import DualPoint
from sparsefit.checker.penalty import Penalty
from sparsefit.checker.residuals import LossTerm, Residuals
from sparsefit.checker.rounding import growth
from sparsefit.checker.units import ScaledUnits
from sparsefit.records import record


@record
class Primal:
    """The coefficients' side of the gap. One row for each point; tables are in the penalty's units."""

    residuals: Residuals
    coordinates: Floats
    norms: Floats
    norm_errors: Floats
    is_feasible: Mask
    fit: Floats | None = None  # centred, for one point that is measured accurately


@record
class Gaps:
    """One row for each point. `gap` is as computed, and `bound` is at least the true gap."""

    point: Primal
    dual_point: DualPoint
    penalty: Penalty
    primal: Floats
    primal_error: Floats
    charge: Floats  # the penalty's part of the primal
    gap: Floats
    bound: Floats
    rho: Floats
    safe_rho: Floats  # the scale that `bound` is for

    @property
    def residuals(self) -> Residuals:
        return self.point.residuals


def _leak(point: Primal, dual: DualPoint, units: ScaledUnits) -> Floats:
    """The sum of b'c stands for theta'W A b. It falls short if b leans on a direction that counts as zero."""
    length, held = point.residuals.length, dual.held
    if point.fit is None:
        if dual.dropped is None:
            return 0 * length
        sizes = np.linalg.norm(point.coordinates[:, held] * units.lengths[held], axis=1)
        return np.where(np.isnan(dual.dropped), 0.0, (dual.dropped + growth(len(held))) * sizes * length)
    weights = units.columns.weights
    product = np.sum((dual.move.vector() * point.fit) @ weights)
    difference = np.vecdot(point.coordinates, dual.correlations) - product
    distance = growth(len(weights)) * length + point.residuals.stiffness * dual.shift + dual.move.error
    uncertainty = distance * np.sqrt(np.sum(point.fit**2 @ weights))
    magnitudes = dual.noise + growth(len(weights)) * np.abs(dual.correlations)
    return np.maximum(difference - uncertainty - np.vecdot(np.abs(point.coordinates), magnitudes), 0.0)


def gaps_at(point: Primal, dual: DualPoint, penalty: Penalty, units: ScaledUnits) -> Gaps:
    statement, residuals, b = units.statement, point.residuals, point.coordinates
    values, pulls = penalty.values(b, point.norms), penalty.pulls(dual.correlations)
    inner = statement.by_group(np.add, b * dual.correlations)
    is_counted = penalty.is_limited | penalty.has_ridge
    is_loose = units.lengths > 0
    is_loose[dual.held] = False
    is_held = (statement.by_group(np.add, is_loose.astype(np.float64)) == 0) & (len(dual.held) > 0)
    # A column of zeros has no correlation to hold, so nothing offsets the penalty on its coefficient.
    is_idle = statement.by_group(np.add, np.abs(b) * (units.lengths == 0)) > 0
    is_tight = is_held & ~is_idle & dual.is_tight
    # How fast a group's term of the gap can change with its coordinates.
    slopes = (
        penalty.charges
        + penalty.l1s * np.sqrt(np.bincount(statement.group_of))
        + penalty.ridges * point.norms
    )
    doubts = 2 * slopes * point.norm_errors + statement.by_group(np.add, np.abs(b) * dual.noise)
    doubts += 4 * EPSILON * values

    def gap_at(rho: Floats, term: LossTerm, pulls: Floats, doubts: Floats | float) -> Floats:
        slacks = np.maximum(values + penalty.conjugates(pulls / rho[:, None]) - inner / rho[:, None], 0.0)
        is_zero = is_tight & (rho == 1)[:, None]
        gap: Floats = term.at(rho) + np.where(is_counted & ~is_zero, slacks + doubts, 0.0).sum(axis=1)
        return gap

    def scaled(term: LossTerm, pulls: Floats, doubts: Floats | float) -> tuple[Floats, Floats]:
        """The gap, and its scale."""
        ratios = penalty.ratios(pulls)
        # Without a ridge, a subgradient is feasible as it is.
        sets_scale = penalty.has_ridge | ~is_held
        rho = np.where(sets_scale, ratios, 1.0).max(axis=1, initial=term.least_scale)
        if not penalty.has_ridge.any():
            return gap_at(rho, term, pulls, doubts), rho
        # Within its limit a group has no conjugate. A small ridge would magnify the division's rounding.
        gap = gap_at(rho, term, np.where(penalty.is_limited[:, statement.group_of], 0.0, pulls), doubts)
        # A ridge allows any correlations, and rescaling for them is only an option.
        least = np.where(sets_scale & ~penalty.has_ridge, ratios, 1.0).max(axis=1, initial=term.least_scale)
        unscaled = gap_at(least, term, pulls, doubts)
        return np.where(unscaled < gap, unscaled, gap), np.where(unscaled < gap, least, rho)

    gap, rho = scaled(dual.move.term, pulls, 0.0)
    bound, safe_rho = scaled(dual.move.term_bound(dual.shift, dual.stretch), pulls + dual.noise, doubts)
    leak = _leak(point, dual, units)
    bound += leak
    gap += leak if point.fit is not None else 0.0

    charge = values.sum(axis=1)
    primal = np.where(point.is_feasible, residuals.loss + charge, np.inf)
    primal_error = residuals.loss_error() + growth(b.shape[1]) * charge + np.vecdot(slopes, point.norm_errors)
    # theta = 0 is feasible too, and gives gap = primal.
    gap = np.where(point.is_feasible & np.isfinite(gap + dual.shift), gap, primal)
    bound = np.where(point.is_feasible, np.fmin(bound, primal + primal_error), np.inf)
    return Gaps(point, dual, penalty, primal, primal_error, charge, gap, bound, rho, safe_rho)
