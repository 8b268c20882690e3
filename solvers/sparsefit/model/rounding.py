"""What rounding does to the solver's figures. docs/rounding.md derives each estimate.

These are estimates of typical size, for deciding when to stop and when to take more care. The bounds that a
proof needs are the checker's. Those that every round needs are in `kernels/source/figures.py`.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.kernels import compiled
from sparsefit.model.iterates import Errors, Iterates, Projection
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import squared_loss


def offset_error(problem: Problem, intercepts: Floats, offset_sizes: Floats) -> Floats:
    """The length of the change in the fit when the intercept b0 - m'b is rounded."""
    if intercepts.ndim == 2:
        intercepts, offset_sizes = np.linalg.norm([intercepts, offset_sizes], axis=2)
    error: Floats = compiled.intercept_rounding(intercepts, offset_sizes, problem.design.total_weight)
    return error


def energy_rounding(problem: Problem, iterates: Iterates) -> Floats:
    """By how much each residual may be longer than an energy bound allows. The checker allows more."""
    size, offset_sizes = (
        np.sqrt(squared_loss(problem).energies),
        problem.design.offsets(iterates.index, iterates.values)[1],
    )
    terms = np.abs(iterates.values) @ iterates.norms / problem.plan.outputs**0.5
    constants = 32 * offset_error(problem, iterates.intercepts, offset_sizes)
    rounding: Floats = np.minimum(16 * EPSILON * (size + terms) + constants, 1e-10 * size)
    return rounding


def _leverage(problem: Problem, iterates: Iterates, lam: float, anchored: Mask) -> float:
    """The largest length over threshold among the groups in use that are not anchored."""
    own = problem.penalty.restricted(iterates.groups)
    limits = own.limits(lam)
    counted = ~anchored[iterates.groups] & (own.group_norms(iterates.values[0]) > 0) & (limits > 0)
    return float(np.max(own.group_norms(iterates.norms)[counted] / limits[counted], initial=0.0))


def _with_ridge(
    problem: Problem,
    iterates: Iterates,
    lambdas: Floats,
    anchored: Mask | None,
    error: Floats,
    charge: Floats,
    by_scale: Floats,
) -> Floats:
    """A group with a ridge need not set rho: the error in its correlation enters squared, over the ridge.

    A group that has only an l1 term still sets it. One that has only a ridge has no threshold to be scaled
    within, so it adds its part to the floor `by_scale` too. Either way the products b'c are rounded, which
    shows where the coefficients cancel.
    """
    own = problem.penalty.restricted(iterates.groups)
    if not len(iterates.groups):
        return np.zeros_like(charge)
    lengths = own.group_norms(iterates.norms)
    if anchored is not None:
        lengths = np.where(anchored[iterates.groups], 0.0, lengths)
    ridges, limits = own.ridges_at(lambdas), own.limits(0.0)
    scaled = np.divide(lengths, np.sqrt(ridges), out=np.zeros_like(ridges), where=ridges > 0)
    unscaled = (error * np.linalg.norm(scaled, axis=1)) ** 2
    has_no_limit = np.outer(lambdas * own.l1_ratio, own.weights) + limits == 0
    by_scale = by_scale + (error * np.linalg.norm(scaled * has_no_limit, axis=1)) ** 2
    reach = np.divide(lengths, limits, out=np.zeros_like(ridges), where=(ridges == 0) & (limits > 0))
    shift = np.minimum(error * reach.max(axis=1), 1.0)
    floor = np.minimum(by_scale, unscaled + shift * (charge + shift * (iterates.losses + charge)))
    products: Floats = EPSILON * np.sqrt(iterates.energies) * (own.group_norms(iterates.values) @ lengths)
    return floor + products


def scale_floor(
    problem: Problem,
    iterates: Iterates,
    lambdas: Floats,
    projection: Projection | None,
    errors: Errors,
    leverage: Floats,
    charge: Floats,
) -> Floats:
    """The part of the gap that comes of rounding in the dual scale rho."""
    design, penalty = problem.design, problem.penalty
    error = errors.residual
    anchored = None if projection is None else projection.anchored
    if anchored is not None and len(iterates.groups):
        leverage = np.array([_leverage(problem, iterates, lambdas[0], anchored)])
    floor: Floats = compiled.shift_floor(error, leverage, iterates.losses, charge)
    if projection is not None and lambdas.all():
        # Projection can cancel a zero group's correlation down to noise, which then sets rho by chance.
        counted = penalty.weights > 0 if anchored is None else (penalty.weights > 0) & ~anchored
        reach = np.max(penalty.group_norms(design.norms)[counted] / penalty.weights[counted], initial=0.0)
        floor += np.fmin(error * reach / (penalty.l1_ratio * lambdas), 1.0) ** 2 * (iterates.losses + charge)
    if penalty.has_ridge:
        floor = _with_ridge(problem, iterates, lambdas, anchored, error, charge, floor)
    if projection is not None and projection.span is not None:
        angle = EPSILON / 2 * projection.span.magnification
        if projection.span.rank < len(projection.index):
            # Which directions are kept then defines the problem, and the checker's may lie as far off as a
            # factorization's error allows: (4 + sqrt(n))*eps of the unit columns' norm, at most sqrt(k).
            angle *= 2 * (4 + design.shape[0] ** 0.5) * len(projection.index) ** 0.5
        floor += angle**2 * iterates.energies / errors.stiffness
    if design.orthonormalizer is not None:
        used = np.where(iterates.values != 0, design.orthonormalizer.errors[iterates.index], 0.0)
        floor += used.max(axis=1, initial=0.0) * charge
    return floor


def basis_magnification(problem: Problem) -> float:
    """The most by which orthonormalizing a group magnifies the rounding of its correlations."""
    bases = problem.design.orthonormalizer
    return 1.0 if bases is None else max(float(bases.errors.max()) / EPSILON, 1.0)


def summary_can_certify(problem: Problem, lambdas: Floats) -> bool:
    """Whether `summary_margin` covers this problem."""
    penalty = problem.penalty
    has_thresholds = penalty.has_zeros and not len(penalty.unweighted) and bool(lambdas.all())
    return has_thresholds and problem.design.summary is not None


def summary_margin(
    problem: Problem, iterates: Iterates, lambdas: Floats, rho: Floats, charge: Floats
) -> Floats:
    """Bound what rounding in the Gram matrix can hide of the gap.

    With g its relative rounding and s the row's scale, let e = g*s*max_g ||sizes_g|| / t_g. The true
    correlations over rho + e then lie between ours over rho and a point within the thresholds, so their
    conjugate is no greater. That scale moves b'c by at most e*b'c, which is under e*penalty unless there is a
    ridge, and the loss's term by e*(e/2 + rho - 1)*||r||^2. The errors in ||r||^2 and b'c add 2*g*s^2.
    """
    design, penalty, scales = problem.design, problem.penalty, iterates.summary_scales
    assert design.summary is not None and scales is not None
    rounding = design.summary.rounding() + EPSILON * design.shape[1] / 2
    reach = np.max(penalty.group_norms(design.correlation_sizes) / penalty.weights)
    extra = rounding * scales * reach / (penalty.l1_ratio * lambdas)
    if penalty.has_ridge:
        charge = np.maximum(charge, np.vecdot(iterates.values, iterates.gradients[:, iterates.index]))
    margin: Floats = extra * (charge + (extra / 2 + rho - 1) * iterates.energies) + 2 * rounding * scales**2
    return margin
