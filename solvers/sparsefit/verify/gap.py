"""The duality gap of any coefficients at one dual point, and a bound on it that covers our own rounding.

gap = loss_gap(theta/rho) + sum_g [penalty_g(b) + conjugate_g(c/rho) - b_g'c_g/rho]
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.records import record
from sparsefit.verify.dual_point import DualPoint
from sparsefit.verify.losses import Residuals
from sparsefit.verify.penalty import Penalty
from sparsefit.verify.rounding import growth
from sparsefit.verify.units import ScaledUnits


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
    length, held = np.sqrt(point.residuals.energy), dual.held
    if point.fit is None:
        if dual.dropped is None:
            return 0 * length
        sizes = np.linalg.norm(point.coordinates[:, held] * units.lengths[held], axis=1)
        return (dual.dropped + growth(len(held))) * sizes * length
    weights = units.columns.weights
    difference = np.vecdot(point.coordinates, dual.correlations) - weights @ (dual.move.vector() * point.fit)
    uncertainty = (growth(len(weights)) * length + dual.shift) * np.sqrt(weights @ point.fit**2)
    magnitudes = dual.noise + growth(len(weights)) * np.abs(dual.correlations)
    return np.maximum(difference - uncertainty - np.vecdot(np.abs(point.coordinates), magnitudes), 0.0)


def gaps_at(point: Primal, dual: DualPoint, penalty: Penalty, units: ScaledUnits) -> Gaps:
    statement, residuals, b = units.statement, point.residuals, point.coordinates
    values, pulls = penalty.values(b, point.norms), penalty.pulls(dual.correlations)
    inner = statement.by_group(np.add, b * dual.correlations)
    is_counted = penalty.is_limited | (penalty.ridge > 0)
    is_loose = units.lengths > 0
    is_loose[dual.held] = False
    is_held = (statement.by_group(np.add, is_loose.astype(np.float64)) == 0) & (len(dual.held) > 0)
    # How fast a group's term of the gap can change with its coordinates.
    slopes = (
        penalty.charges + penalty.l1 * np.sqrt(np.bincount(statement.group_of)) + penalty.ridge * point.norms
    )
    doubts = 2 * slopes * point.norm_errors + statement.by_group(np.add, np.abs(b) * dual.noise)
    doubts += 4 * EPSILON * values

    def gap_at(rho: Floats, pulls: Floats, doubts: Floats | float) -> tuple[Floats, Floats]:
        slacks = np.maximum(values + penalty.conjugates(pulls / rho[:, None]) - inner / rho[:, None], 0.0)
        is_zero = is_held & dual.is_tight & (rho == 1)[:, None]
        loss_gap = dual.move.loss_gap(rho)
        return loss_gap + np.where(is_counted & ~is_zero, slacks + doubts, 0.0).sum(axis=1), loss_gap

    def scaled(pulls: Floats, doubts: Floats | float) -> tuple[Floats, Floats, Floats]:
        ratios = (penalty.excess(pulls) + penalty.l1) / (penalty.thresholds + penalty.l1)
        # Without a ridge, a subgradient is feasible as it is.
        sets_scale = penalty.is_limited & ~(is_held & (not penalty.ridge))
        rho = np.where(sets_scale, ratios, 1.0).max(axis=1, initial=1.0)
        found = np.array([*gap_at(rho, pulls, doubts), rho])
        if penalty.ridge:  # Then every dual point is feasible, and rescaling is only an option.
            plain = np.array([*gap_at(np.ones_like(rho), pulls, doubts), np.ones_like(rho)])
            found = np.where(plain[0] < found[0], plain, found)
        return found[0], found[1], found[2]

    gap, _, rho = scaled(pulls, 0.0)
    bound, loss_gap, safe_rho = scaled(pulls + dual.noise, doubts)
    # The loss's term is half a squared distance, or less steep than one.
    error = residuals.error + residuals.offset_error + dual.move.error + dual.shift
    leak = _leak(point, dual, units)
    bound += error * np.sqrt(2 * loss_gap) + error**2 / 2 + leak + residuals.arithmetic_error
    gap += leak if point.fit is not None else 0.0

    charge = values.sum(axis=1)
    primal = np.where(point.is_feasible, residuals.loss + charge, np.inf)
    primal_error = residuals.loss_error() + growth(b.shape[1]) * charge + np.vecdot(slopes, point.norm_errors)
    # theta = 0 is feasible too, and gives gap = primal.
    gap = np.where(point.is_feasible & np.isfinite(gap + dual.shift), gap, primal)
    bound = np.where(point.is_feasible, np.fmin(bound, primal + primal_error), np.inf)
    return Gaps(point, dual, penalty, primal, primal_error, charge, gap, bound, rho, safe_rho)
