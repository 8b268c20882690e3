"""The duality gap, summed from its non-negative terms.

With theta = (r - projection) / rho,

    gap = [loss(fit) + loss*(-theta) + theta'fit] + sum_g [term_g(b_g) + term_g*(Z_g'theta) - b_g'Z_g'theta].

For the squared loss the first bracket is ||r - theta||^2 / 2. docs/certificate.md has the details.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Records
from sparsefit.kernels import compiled
from sparsefit.model import rounding
from sparsefit.model.anchoring import anchor, long_groups
from sparsefit.model.iterates import Iterates, intercept_step
from sparsefit.model.loss import SquaredLoss
from sparsefit.model.problem import Problem
from sparsefit.model.projection import NO_PROJECTION, Projection, can_factor, project
from sparsefit.model.written import Written, as_written
from sparsefit.records import record
from sparsefit.solutions import figure_type, join_records

FIGURES = figure_type(duality=True, pursuit=False)


@record
class Evaluation:
    """`correlations` are those of each row's dual point, before it is divided by `dual_scale`.

    Under a `bound` on the norm the figures are those of the constrained problem.
    """

    iterates: Iterates
    figures: Records
    correlations: Floats
    bound: float | None = None

    def rows(self, first: int, end: int) -> Evaluation:
        part = slice(first, end)
        return Evaluation(
            self.iterates.rows(first, end), self.figures[part], self.correlations[part], self.bound
        )


def lambda_max(problem: Problem, iterates: Iterates) -> Floats:
    """The least lambda that leaves every penalized group zero, given the solution at which they all are."""
    levels: Floats = problem.penalty.terms.entry_levels(iterates.gradients)
    return levels.max(axis=1)


def evaluate(problem: Problem, iterates: Iterates, lambdas: Floats, bound: float | None = None) -> Evaluation:
    """Certify row i of `iterates` at `lambdas[i]`."""
    penalty, count = problem.penalty, len(lambdas)
    differ = lambdas.any() and not lambdas.all()
    if not lambdas.all() and not can_factor(problem, problem.design.shape[1]):
        evaluation = without_dual(problem, iterates, lambdas, bound)
        if evaluation.figures["_exact_fit"].all():  # Any other fit needs the projection, and is refused.
            return evaluation
    if count > 1 and len(penalty.free(lambdas.min())) and (differ or penalty.positive):
        # Each row needs its own projection.
        parts = [
            evaluate(problem.for_row(row), iterates.rows(row, row + 1), lambdas[row : row + 1])
            for row in range(count)
        ]
        correlations = np.concatenate([part.correlations for part in parts])
        return Evaluation(iterates, join_records([part.figures for part in parts]), correlations)
    return _projected(problem, iterates, lambdas, bound)


def _projected(
    problem: Problem, iterates: Iterates, lambdas: Floats, bound: float | None, written: Written | None = None
) -> Evaluation:
    try:
        projection = project(problem, iterates, lambdas[0])
    except NO_PROJECTION:
        return without_dual(problem, iterates, lambdas, bound, written)
    return _measure(problem, iterates, lambdas, projection, bound, written)


def without_dual(
    problem: Problem, iterates: Iterates, lambdas: Floats, bound: float | None, written: Written | None = None
) -> Evaluation:
    """The figures at the dual point 0, which needs no projection. The gap is then the whole objective."""
    evaluation = _measure(problem, iterates, lambdas, None, bound, written)
    figures = evaluation.figures
    figures["gap"], figures["dual"], figures["dual_scale"] = figures["primal"], 0.0, np.inf
    figures["_exact_fit"] &= figures["primal"] <= 64**2 * figures["rounding_floor"]
    return evaluation


def _anchored(problem: Problem, plain: Evaluation, written: Written | None) -> Evaluation:
    """The better of one point's plain evaluation and that with its long groups anchored."""
    iterates, lambdas = plain.iterates, plain.figures["lambda"].copy()
    long = long_groups(problem, lambdas[0])
    remainder = None if written is None else written.remainder
    if plain.bound is not None:
        # The tolerance is then a share of the loss alone, which any column's rounding may exceed.
        long[iterates.index[iterates.values[0] != 0]] = True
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
            other = _measure(problem, iterates, lambdas, projection, plain.bound, written)
            if other.figures["gap"][0] + other.figures["rounding_floor"][0] < figures["gap"][0]:
                return other
    return replace(plain, figures=figures)


def with_care(problem: Problem, evaluation: Evaluation, row: int) -> Evaluation:
    """Certify one row again: as it is written if its figures are blurred, and with long groups anchored."""
    problem = problem.for_row(row)
    best = given = evaluation.rows(row, row + 1)
    written = as_written(problem, given.iterates) if given.figures["_is_blurred"][0] else None
    if written is not None:
        best = _projected(problem, written.iterates, given.figures["lambda"].copy(), given.bound, written)
    best = _anchored(problem, best, written)
    if best is given:
        return evaluation
    figures, correlations = evaluation.figures.copy(), evaluation.correlations.copy()
    figures[row], correlations[row] = best.figures[0], best.correlations[0]
    for name in ("iterations", "nonzeros", "_is_separated"):
        figures[name] = evaluation.figures[name]
    return replace(evaluation, figures=figures, correlations=correlations)


def as_published(problem: Problem, evaluation: Evaluation) -> Evaluation:
    """Make every row's figures those of its coefficients as written."""
    for row in np.flatnonzero(evaluation.figures["_is_blurred"]).tolist():
        evaluation = with_care(problem, evaluation, row)
    return evaluation


def _squared_slack(iterates: Iterates, projection: Projection | None, rho: Floats | float) -> Floats:
    """||r - (r - Z d)/rho||^2 / 2."""
    shrinkage = 1 - 1 / rho
    slack: Floats = shrinkage**2 * iterates.energies / 2
    if projection is not None:
        along = np.vecdot(projection.steps, iterates.gradients[:, projection.index])
        slack += (shrinkage * along + projection.energies / (2 * rho)) / rho
    return np.maximum(slack, 0.0)


def _measure(
    problem: Problem,
    iterates: Iterates,
    lambdas: Floats,
    projection: Projection | None,
    bound: float | None,
    written: Written | None = None,
) -> Evaluation:
    design, penalty, state = problem.design, problem.penalty, iterates.logistic
    correlations = iterates.gradients if projection is None else projection.correlations
    groups, values, norms = iterates.groups, iterates.values, iterates.norms
    if penalty.ridge or penalty.smooth:
        # Their conjugates are not zero on the zero groups, so every group has a term.
        groups, values, norms = penalty.everything, np.zeros(correlations.shape), np.zeros(design.shape[1])
        values[:, iterates.index], norms[iterates.index] = iterates.values, iterates.norms
    measured = compiled.measure(
        penalty.terms, lambdas, groups, values, norms, iterates.gradients, correlations
    )
    rho, charge, scaled, unscaled, violation, nonzeros, size, leverage = measured
    offsets, offset_sizes = design.offsets(iterates.index, iterates.values)
    stray = 0.0 if written is None else written.stray
    loss = (iterates.energies + stray) / 2
    if state is None:
        assert isinstance(problem.loss, SquaredLoss)
        scaled += _squared_slack(iterates, projection, rho)
        unscaled += 0.0 if projection is None else _squared_slack(iterates, projection, 1.0)
        energy, null_energy = 2 * loss, problem.loss.energies
        error = EPSILON / 2 * np.sqrt(null_energy + size**2)
    else:
        change = 0.0 if projection is None or projection.change is None else projection.change
        step = np.broadcast_to(change + intercept_step(problem, state, change), state.fitted.shape)
        scaled += state.slack(step, rho[0])
        unscaled += state.slack(step, 1.0) if penalty.ridge else 0.0
        energy, null_energy = iterates.residual_length**2, np.full(1, design.total_weight)
        damping = np.sqrt(state.curvature @ (state.miss * state.hit) / design.total_weight)
        error = EPSILON / 2 * (np.sqrt(energy) + damping * size)
        imbalance = abs(state.residual.sum()) if design.layout.centre else 0.0
        violation = np.maximum(violation, imbalance)
        if imbalance and not state.curvature.any():
            scaled = unscaled = np.full(
                1, np.inf
            )  # No step makes the dual point orthogonal to the intercept.
    gap = np.minimum(scaled, unscaled) + stray / 2
    rho = np.where(unscaled < scaled, 1.0, rho)
    primal = loss + charge

    offset_error = rounding.offset_error(problem, iterates.intercepts, offset_sizes)
    noise = error if written is None else EPSILON / 2 * iterates.residual_length
    floor = rounding.scale_floor(problem, iterates, lambdas, projection, noise, leverage, charge)
    floor += EPSILON * primal + (noise + offset_error * (written is None)) ** 2
    if iterates.summary_scales is not None and rounding.summary_can_certify(problem, lambdas):
        margin = rounding.summary_margin(problem, iterates, lambdas, rho, charge)
        gap, floor = gap + margin, floor + margin
    if bound is not None:
        primal = loss
        gap, floor = _under_bound(problem, iterates, lambdas, bound, gap, floor)
        floor = np.maximum(floor, EPSILON * loss + noise**2)

    figures = np.zeros(len(lambdas), FIGURES)
    # theta = 0, the limit of large rho, is always feasible, and its dual value is 0.
    hopeless = ~np.isfinite(gap)
    if state is None and (primal <= rounding.EXACT_FIT * null_energy).any():
        reach = error if written is None else error + offset_error
        exact = rounding.is_exact_fit(primal, np.maximum(gap, floor), reach, null_energy)
        figures["_exact_fit"] = exact
        hopeless |= exact & (gap > primal)
    if hopeless.any():
        gap, rho = np.where(hopeless, primal, gap), np.where(hopeless, np.inf, rho)
    figures["lambda"] = lambdas
    figures["primal"] = primal
    figures["dual"] = primal - gap
    figures["gap"] = gap
    figures["dual_scale"] = rho
    figures["kkt_violation"] = violation
    figures["nonzeros"] = nonzeros
    figures["residual_energy"] = energy
    figures["rounding_floor"] = floor
    if written is not None:
        figures["intercept"] = written.intercept
    else:
        figures["intercept"] = iterates.intercepts - offsets
        figures["_is_blurred"] = rounding.is_blurred(primal, energy, error, offset_error, null_energy)
        if design.orthonormalizer is not None and design.orthonormalizer.formed:
            figures["_is_blurred"] |= np.isin(iterates.groups, list(design.orthonormalizer.formed)).any()
    return Evaluation(iterates, figures, correlations, bound)


def _under_bound(
    problem: Problem, iterates: Iterates, lambdas: Floats, bound: float, gap: Floats, floor: Floats
) -> tuple[Floats, Floats]:
    """For any lambda, loss(b) - optimum <= gap_lambda(b) + lambda*(bound - norm(b)).

    A norm that passes the bound by rounding makes the last term negative. That pays for the floor first.
    """
    norm = np.abs(iterates.values) @ problem.penalty.weights[iterates.index]
    total = gap + lambdas * (bound - norm)
    floor = floor + 4 * EPSILON * lambdas * bound
    return np.maximum(total, 0.0), floor + np.minimum(total, 0.0)
