"""The duality gap, summed from its non-negative terms.

With theta = (r - projection) / rho,

    gap = [loss(fit) + loss*(-theta) + theta'fit] + sum_g [term_g(b_g) + term_g*(Z_g'theta) - b_g'Z_g'theta].

For the squared loss the first bracket is ||r - theta||^2 / 2. docs/mathematics.md has the details.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask, Records
from sparsefit.forms import EnergyBound, PenalizedFigures
from sparsefit.kernels import compiled
from sparsefit.model import rounding
from sparsefit.model.anchoring import anchor, long_groups
from sparsefit.model.iterates import Iterates, Projection, Written
from sparsefit.model.problem import Problem
from sparsefit.model.projection import NO_PROJECTION, can_factor, project
from sparsefit.model.written import as_written, leak
from sparsefit.records import record
from sparsefit.solutions import figure_type, join_records

# Hostile problems that the checker could not prove had floors over 3e-9 of the objective.
_DELICATE_FLOOR = 2e-10
# That is a fiftieth of the tolerance. Under a ridge rounding enters squared, and so does this margin.
_RIDGE_MARGIN = 50


@record
class Evaluation:
    """`correlations` are those of each row's dual point, before it is divided by `dual_scale`."""

    iterates: Iterates
    figures: Records
    correlations: Floats
    dual_vector: Floats | None = None  # of one point, if it does not follow from the residual

    def rows(self, first: int, end: int) -> Evaluation:
        part = slice(first, end)
        return Evaluation(
            self.iterates.rows(first, end), self.figures[part], self.correlations[part], self.dual_vector
        )


def lambda_max(problem: Problem, iterates: Iterates) -> Floats:
    """The least lambda that leaves every penalized group zero, given the solution at which they all are."""
    levels: Floats = problem.penalty.terms.entry_levels(iterates.gradients)
    return levels.max(axis=1)


def norms_of(problem: Problem, iterates: Iterates) -> Floats:
    """sum_g v_g*||b_g|| for each point."""
    own = problem.penalty.restricted(iterates.groups)
    return (
        own.group_norms(iterates.values) @ own.weights if len(own.weights) else np.zeros(len(iterates.values))
    )


def evaluate(problem: Problem, iterates: Iterates, lambdas: Floats) -> Evaluation:
    """Certify row i of `iterates` at `lambdas[i]`."""
    penalty, count = problem.penalty, len(lambdas)
    iterates.refine(problem, lambdas)
    nonzero = np.count_nonzero(lambdas)
    if not nonzero and problem.form.bounds_loss:
        return without_dual(problem, iterates, lambdas)
    if nonzero < count and not can_factor(problem, problem.design.shape[1]):
        evaluation = without_dual(problem, iterates, lambdas)
        if evaluation.figures["_exact_fit"].all():  # Any other fit needs the projection, and is refused.
            return evaluation
    if count > 1 and len(penalty.free(lambdas.min())) and (0 < nonzero < count or penalty.positive):
        # Each row needs its own projection.
        parts = [
            evaluate(problem.for_row(row), iterates.rows(row, row + 1), lambdas[row : row + 1])
            for row in range(count)
        ]
        correlations = np.concatenate([part.correlations for part in parts])
        return Evaluation(iterates, join_records([part.figures for part in parts]), correlations)
    return _projected(problem, iterates, lambdas)


def _projected(
    problem: Problem, iterates: Iterates, lambdas: Floats, written: Written | None = None
) -> Evaluation:
    if problem.form.bounds_loss and not lambdas[0]:
        return without_dual(problem, iterates, lambdas, written)
    try:
        projection = project(problem, iterates, lambdas[0])
    except NO_PROJECTION:
        return without_dual(problem, iterates, lambdas, written)
    return _measure(problem, iterates, lambdas, projection, written)


def evaluate_projected(
    problem: Problem, iterates: Iterates, lambdas: Floats, projection: Projection | None
) -> Evaluation:
    """The same at dual points that the caller has made feasible for the unpenalized columns."""
    return _measure(problem, iterates, lambdas, projection)


def without_dual(
    problem: Problem, iterates: Iterates, lambdas: Floats, written: Written | None = None
) -> Evaluation:
    """The figures at the dual point 0, which needs no projection. The gap is then the whole objective."""
    evaluation = _measure(problem, iterates, lambdas, None, written)
    figures = evaluation.figures
    figures["gap"] = np.where(np.isinf(figures["gap"]), np.inf, figures["primal"])
    figures["dual"], figures["dual_scale"] = 0.0, np.inf
    figures["_exact_fit"] &= figures["primal"] <= 64**2 * figures["rounding_floor"]
    return evaluation


def _anchored(problem: Problem, plain: Evaluation, written: Written | None) -> Evaluation:
    """The better of one point's plain evaluation and that with its long groups anchored."""
    iterates, lambdas = plain.iterates, plain.figures["lambda"].copy()
    long = long_groups(problem, lambdas[0])
    remainder = None if written is None else written.remainder
    if problem.form.bounds_loss and not (lambdas[0] and np.isfinite(plain.figures["gap"][0])):
        return plain  # There is no gap that anchoring could better.
    if not problem.form.has_given_lambda and lambdas[0]:
        # The tolerance is then a share of the loss alone, which any column's rounding may exceed.
        own = problem.penalty.restricted(iterates.groups)
        long[iterates.groups[own.group_norms(iterates.values[0]) > 0]] = True
    if not long.any() and remainder is None:
        return plain
    # Rounding sets the plain gap in part, so it is known only to within its floor.
    figures = plain.figures.copy()
    if not figures["_exact_fit"][0] and np.isfinite(figures["dual_scale"][0]):
        figures["gap"] += figures["rounding_floor"]
        figures["dual"] = figures["primal"] - figures["gap"]
    with suppress(*NO_PROJECTION):
        projection = anchor(problem, iterates, lambdas[0], long, remainder)
        if projection is not None:
            other = _measure(problem, iterates, lambdas, projection, written)
            if other.figures["gap"][0] + other.figures["rounding_floor"][0] < figures["gap"][0]:
                return other
    return replace(plain, figures=figures)


def with_care(problem: Problem, evaluation: Evaluation, row: int) -> Evaluation:
    """Certify one row again: as it is written if its figures are blurred, and with long groups anchored."""
    evaluation.iterates.refine(problem)
    problem = problem.for_row(row)
    best = given = evaluation.rows(row, row + 1)
    written = as_written(problem, given.iterates) if given.figures["_is_blurred"][0] else None
    if written is not None:
        best = _projected(problem, written.iterates, given.figures["lambda"].copy(), written)
    best = _anchored(problem, best, written)
    if best is given:
        return evaluation
    figures, correlations = evaluation.figures.copy(), evaluation.correlations.copy()
    figures[row], correlations[row] = best.figures[0], best.correlations[0]
    for name in ("iterations", "nonzeros", "_is_separated", "_is_out_of_reach"):
        figures[name] = evaluation.figures[name]
    return replace(evaluation, figures=figures, correlations=correlations)


def as_published(problem: Problem, evaluation: Evaluation) -> Evaluation:
    """Make every row's figures those of its coefficients as written."""
    for row in evaluation.figures["_is_blurred"].nonzero()[0].tolist():
        evaluation = with_care(problem, evaluation, row)
    return evaluation


def _measure(
    problem: Problem,
    iterates: Iterates,
    lambdas: Floats,
    projection: Projection | None,
    written: Written | None = None,
) -> Evaluation:
    design, penalty = problem.design, problem.penalty
    correlations = iterates.gradients if projection is None else projection.correlations
    groups, values, norms = iterates.groups, iterates.values, iterates.norms
    if penalty.has_ridge or not penalty.has_corners:
        # Their conjugates are not zero on the zero groups, so every group has a term.
        groups, values, norms = penalty.everything, np.zeros(correlations.shape), np.zeros(design.shape[1])
        values[:, iterates.index], norms[iterates.index] = iterates.values, iterates.norms
    least = iterates.least_scales(projection)
    rho, charge, gap, unscaled, violation, nonzeros, sizes, leverage = compiled.measure(
        penalty.terms, lambdas, groups, values, norms, iterates.gradients, correlations, least
    )
    gap += iterates.slack(projection, rho)
    if penalty.has_ridge:  # A ridge allows any correlation, so rescaling for it is only an option.
        least = compiled.feasible_scales(penalty.terms, lambdas, correlations, least)
        unscaled += iterates.slack(projection, least)
        gap, rho = np.fmin(gap, unscaled), np.where(unscaled < gap, least, rho)
    loss, energy = iterates.losses, iterates.energies
    offsets, offset_sizes = design.offsets(iterates.index, iterates.values)
    offset_error = rounding.offset_error(problem, iterates.intercepts, offset_sizes)
    errors = noise = iterates.errors(problem, sizes)
    if written is not None:
        gap += written.stray / 2 + leak(problem, written, projection)
        loss, energy = loss + written.stray / 2, energy + written.stray
        noise = iterates.errors(problem, None)

    floor = rounding.scale_floor(problem, iterates, lambdas, projection, noise, leverage, charge)
    compiled.add_fit_floor(floor, loss, charge, noise, offset_error if written is None else 0.0)
    if iterates.summary_scales is not None and rounding.summary_can_certify(problem, lambdas):
        margin = rounding.summary_margin(problem, iterates, lambdas, rho, charge)
        gap, floor = gap + margin, floor + margin
    form = problem.form
    norm = None if form.has_given_lambda else norms_of(problem, iterates)
    loss_error = noise.fit * np.sqrt(energy) if form.bounds_loss else 0.0
    primal, gap, floor = form.figures(PenalizedFigures(lambdas, loss, charge, norm, gap, floor, loss_error))
    if norm is not None and not form.bounds_loss:
        floor = np.maximum(floor, EPSILON * loss + noise.stiffness * noise.fit**2)

    figures = np.zeros(len(lambdas), figure_type(True, False, design.intercept_shape))
    compiled.record_gaps(figures, primal, gap, floor, rho, errors, 0.0 if written is None else offset_error)
    figures["lambda"] = lambdas
    figures["kkt_violation"] = np.maximum(violation, iterates.imbalances())
    figures["nonzeros"] = nonzeros
    figures["residual_energy"] = energy
    if written is not None:
        figures["intercept"] = written.intercept
    else:
        figures["intercept"] = problem.loss.written_intercepts(iterates.intercepts - offsets)
        figures["_is_blurred"] = compiled.is_blurred(
            loss if form.bounds_loss else primal, energy, errors, offset_error
        )
        if _may_leak(problem, projection) or _uses_formed_columns(problem, iterates):
            figures["_is_blurred"] = True
    if isinstance(form, EnergyBound):
        _mark_infeasible(figures, form.is_met(energy, rounding.energy_rounding(problem, iterates)))
    if iterates.summary_scales is None:
        figures["_is_delicate"] = _is_delicate(problem, figures, projection, written)
    return Evaluation(iterates, figures, correlations)


def _mark_infeasible(figures: Records, is_feasible: Mask) -> None:
    """A point with too much energy has no gap."""
    figures["_exact_fit"] = False
    for name, value in (("gap", np.inf), ("dual", 0.0), ("dual_scale", np.inf)):
        figures[name][~is_feasible] = value


def _may_leak(problem: Problem, projection: Projection | None) -> bool:
    """Whether a direction that counts as zero is longer than its rounding, so that `leak` may be more too."""
    dropped = None if projection is None or projection.span is None else projection.span.dropped
    return dropped is not None and dropped > (4 + problem.design.shape[0] ** 0.5) * EPSILON


def _uses_formed_columns(problem: Problem, iterates: Iterates) -> bool:
    """Their coefficients in the input's units cancel, by the condition number that forming them undid."""
    bases = problem.design.orthonormalizer
    return bases is not None and not bases.formed.keys().isdisjoint(iterates.groups.tolist())


def _is_delicate(
    problem: Problem, figures: Records, projection: Projection | None, written: Written | None
) -> Any:
    """Whether a bound on the rounding might be far above our estimate of it, and matter."""
    is_anchored = projection is not None and projection.anchored is not None and projection.span is not None
    is_doubtful = projection is not None and projection.is_doubtful
    is_cancelled = written is not None and not problem.loss.is_quadratic
    least_floor = _DELICATE_FLOOR / rounding.basis_magnification(problem)
    least_floor /= _RIDGE_MARGIN if problem.penalty.has_ridge else 1
    is_near = figures["rounding_floor"] > least_floor * figures["primal"]
    if not (is_doubtful or is_cancelled or np.count_nonzero(is_near)):
        return False
    is_delicate = is_near | (is_doubtful or is_cancelled)
    # An exact fit needs no second opinion, unless its proof rests on anchors.
    return is_delicate if is_anchored else is_delicate & ~figures["_exact_fit"]
