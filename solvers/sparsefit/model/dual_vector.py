"""The gap of an energy bound at a dual point that is not the residual.

In basis pursuit the residual is zero, so the dual point is a vector theta of its own, which the result keeps.
If it is orthogonal to the unpenalized columns, and c = Z'W theta has ||c_g|| <= v_g, then

    gap = sum_g [v_g*||b_g|| - b_g'c_g] + [sqrt(E)*||theta|| - theta'W r].
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.model.duality import Evaluation, as_published, without_dual
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import squared_loss
from sparsefit.records import record

# A correlation errs by up to this share of the lengths of its column and of theta.
_NOISE = 16 * EPSILON


@record
class DualVector:
    """`held` columns were given their correlations by a factorization, and so have them but for rounding."""

    theta: Floats
    correlations: Floats
    length: float
    held: Indices


def residual_of(problem: Problem, iterates: Iterates) -> Floats:
    residual: Floats = (
        squared_loss(problem).responses[0] - problem.design.multiply(iterates.index, iterates.values)[0]
    )
    return residual


def observe_dual(problem: Problem, theta: Floats) -> DualVector:
    weighted = problem.design.row_weights * theta
    correlations = problem.design.correlate(weighted[None])[0]
    return DualVector(theta, correlations, float(weighted @ theta) ** 0.5, np.empty(0, np.int64))


def with_held(problem: Problem, dual: DualVector, index: Indices, targets: Floats) -> DualVector:
    """A further step of the length of theta's rounding would give these columns their targets exactly."""
    misses = np.abs(dual.correlations[index] - targets)
    if not (misses <= _NOISE * dual.length * problem.design.norms[index]).all():
        return dual
    correlations = dual.correlations.copy()
    correlations[index] = targets
    return replace(dual, correlations=correlations, held=index)


def _noise(problem: Problem, dual: DualVector) -> Floats:
    """The typical error in each group's correlations."""
    lengths = problem.design.norms.copy()
    lengths[dual.held] = 0.0
    noise: Floats = EPSILON * dual.length * problem.penalty.group_norms(lengths)
    return noise


def violating(problem: Problem, dual: DualVector, share: float) -> Mask:
    """The groups whose correlations pass that share of their weights, or may for all that rounding shows."""
    penalty = problem.penalty
    pulls = np.maximum(dual.correlations, 0.0) if penalty.positive else dual.correlations
    is_past: Mask = (
        penalty.group_norms(pulls) + _NOISE / EPSILON * _noise(problem, dual) > share * penalty.weights
    )
    return is_past


def evaluate_at(problem: Problem, iterates: Iterates, dual: DualVector, energy: float) -> Evaluation:
    """Certify one point at this dual vector, which is scaled until it is feasible."""
    penalty, radius, free = problem.penalty, energy**0.5, problem.penalty.unweighted
    levels, noise = penalty.terms.entry_levels(dual.correlations[None])[0], _noise(problem, dual)
    scale = levels.max()
    lam = radius * scale / dual.length if dual.length else 0.0
    evaluation = as_published(problem, without_dual(problem, iterates, np.array([lam])))
    [point] = figures = evaluation.figures
    figures["_is_blurred"] = False
    index = penalty.columns(free)
    pulls = (
        np.maximum(dual.correlations[index], 0.0) if penalty.positive else np.abs(dual.correlations[index])
    )
    is_orthogonal = (pulls <= _NOISE * dual.length * problem.design.norms[index]).all()
    if not (np.isfinite(point["gap"]) and scale > 0 and is_orthogonal):
        return evaluation
    residual = problem.design.row_weights * residual_of(problem, iterates)
    along = iterates.values[0] @ dual.correlations[iterates.index] + dual.theta @ residual
    gap = max(point["primal"] - (along - radius * dual.length) / scale, 0.0)
    noise[free] = 0.0
    blur = np.max(levels + noise / np.where(penalty.weights > 0, penalty.weights, 1.0)) / scale - 1
    size = problem.loss.residual_size + np.linalg.norm(iterates.values[0] * iterates.norms)
    floor = (blur + 4 * EPSILON) * point["primal"] + EPSILON * size * dual.length / scale
    if not gap < point["primal"]:
        return evaluation
    figures["gap"], figures["dual"], figures["dual_scale"] = gap, point["primal"] - gap, 1.0
    figures["rounding_floor"] = floor
    return Evaluation(iterates, figures, dual.correlations[None] / scale, dual.theta / scale)
