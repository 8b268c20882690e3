"""How far the checker's bound on a gap may lie above the solver's figure.

The floor is an estimate of typical rounding. The checker bounds each correlation's by
(4 + sqrt(n))*eps*||a||*||theta||. It can undo that by factoring the columns in use, unless they are too many
or an operator's. Then each coefficient pays for it, and the whole penalty pays for that of the dual scale.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask, Records, length_of
from sparsefit.model.duality import Evaluation, norms_of
from sparsefit.model.problem import Problem

_FLOORS = 64
_FACTORED_COLUMNS = 1000
# The checker's lengths are bounds: of an operator's columns, of uncentred ones, of a curved loss's theta.
_SLACK = 16


def _correlation_noise(height: int) -> float:
    """The most that the checker allows a correlation, over the lengths of its column and of theta."""
    return float(_SLACK * EPSILON * (4 + height**0.5))


def _scale_reach(problem: Problem, longest: float | None) -> float:
    """The greatest length over weight of a penalized group. That group's noise moves the dual scale most."""
    penalty = problem.penalty
    lengths = penalty.group_norms(problem.design.norms) if longest is None else longest
    return float(np.max(lengths / np.where(penalty.weights > 0, penalty.weights, np.inf)))


def is_beyond_factoring(problem: Problem, evaluation: Evaluation) -> bool:
    if problem.plan.is_matrix_free:
        return True
    is_large = len(evaluation.iterates.index) > _FACTORED_COLUMNS
    return is_large and evaluation.figures["nonzeros"].max() > _FACTORED_COLUMNS


def _dual_lengths(problem: Problem, evaluation: Evaluation) -> Floats:
    figures, theta = evaluation.figures, evaluation.dual_vector
    if theta is not None:
        return np.array([length_of(theta * np.sqrt(problem.design.row_weights))])
    lengths: Floats = np.sqrt(figures["residual_energy"])
    return lengths / figures["lambda"] if problem.form.bounds_loss else lengths


def checkable_gaps(
    problem: Problem, evaluation: Evaluation, longest: float | None = None, is_plain: bool = False
) -> Floats:
    """Under an energy bound the dual point is r/lambda, whose noise counts on any support.

    If no group is longer than `longest`, that spares the pass that measures them. A gap that `is_plain` is
    one that the checker can prove without factoring anything.
    """
    figures, iterates = evaluation.figures, evaluation.iterates
    gaps: Floats = figures["gap"] + _FLOORS * figures["rounding_floor"]
    if not (is_plain or problem.form.bounds_loss or is_beyond_factoring(problem, evaluation)):
        return gaps
    noise = _correlation_noise(problem.plan.shape[0]) * _dual_lengths(problem, evaluation)
    norms, lambdas = norms_of(problem, iterates), figures["lambda"]
    if not problem.loss.is_quadratic:  # Where a loss is straight, as Huber's is, it pays for the scale too.
        norms += figures["primal"] / np.where(lambdas > 0, lambdas, np.inf)
    return gaps + noise * (np.abs(iterates.values) @ iterates.norms + _scale_reach(problem, longest) * norms)


def mark_if_thin(figures: Records, checkable: Floats, targets: Floats) -> Mask:
    """Have the checker confirm each gap that its rounding might take past the target. Return which."""
    is_thin: Mask = (checkable > targets) & (figures["gap"] <= targets) & ~figures["_exact_fit"]
    is_new = is_thin & ~figures["_is_delicate"]
    figures["_checkable_gap"][is_new] = checkable[is_new]
    figures["_is_delicate"] |= is_thin
    return is_thin
