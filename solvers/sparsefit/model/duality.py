"""The duality gap, summed from its non-negative terms.

With theta = (r - projection) / rho,

    gap = [loss(fit) + loss*(-theta) + theta'fit] + sum_g [term_g(b_g) + term_g*(Z_g'theta) - b_g'Z_g'theta].

For the squared loss the first bracket is ||r - theta||^2 / 2. docs/certificate.md has the details.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Records
from sparsefit.kernels import compiled
from sparsefit.model.iterates import Iterates, intercept_step
from sparsefit.model.loss import SquaredLoss
from sparsefit.model.problem import Problem
from sparsefit.model.projection import Projection, project
from sparsefit.records import record
from sparsefit.solutions import figure_type, join_records

FIGURES = figure_type(duality=True, pursuit=False)


@record
class Evaluation:
    iterates: Iterates
    figures: Records

    def rows(self, first: int, end: int) -> Evaluation:
        return Evaluation(self.iterates.rows(first, end), self.figures[first:end])


def lambda_max(problem: Problem, iterates: Iterates) -> Floats:
    """The least lambda that leaves every penalized group zero, given the solution at which they all are."""
    levels: Floats = problem.penalty.terms.entry_levels(iterates.gradients)
    return levels.max(axis=1)


def projection_for(problem: Problem, iterates: Iterates, lam: float) -> Projection | None:
    free = problem.penalty.free(lam)
    return project(problem, free, iterates) if len(free) and iterates.gradients.any() else None


def evaluate(problem: Problem, iterates: Iterates, lambdas: Floats) -> Evaluation:
    """Certify row i of `iterates` at `lambdas[i]`."""
    penalty, count = problem.penalty, len(lambdas)
    differ = lambdas.any() and not lambdas.all()
    if count > 1 and len(penalty.free(lambdas.min())) and (differ or penalty.positive):
        # Each row needs its own projection.
        loss, parts = problem.loss, []
        assert isinstance(loss, SquaredLoss)
        for row in range(count):
            own = Problem(
                problem.design, loss.take(row if len(loss.means) > 1 else 0), penalty, problem.cache
            )
            parts.append(_figures(own, iterates.rows(row, row + 1), lambdas[row : row + 1]))
        return Evaluation(iterates, join_records(parts))
    return Evaluation(iterates, _figures(problem, iterates, lambdas))


def _figures(problem: Problem, iterates: Iterates, lambdas: Floats) -> Records:
    design, penalty, state = problem.design, problem.penalty, iterates.logistic
    projection = projection_for(problem, iterates, lambdas[0])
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
    primal = iterates.energies / 2 + charge
    figures = np.zeros(len(lambdas), FIGURES)
    if state is None:
        assert isinstance(problem.loss, SquaredLoss)
        removed = 0.0 if projection is None else np.minimum(projection.energies, iterates.energies)
        scaled += (removed + (1 - 1 / rho) ** 2 * (iterates.energies - removed)) / 2
        figures["residual_energy"] = iterates.energies
        error = EPSILON / 2 * np.sqrt(problem.loss.energies + size**2)
        exact = primal <= np.minimum((64 * error) ** 2, 1e-20 * problem.loss.energies)
    else:
        change = 0.0 if projection is None or projection.change is None else projection.change
        step = np.broadcast_to(change + intercept_step(problem, state, change), state.fitted.shape)
        scaled += state.slack(step, rho[0])
        unscaled += state.slack(step, 1.0) if penalty.ridge else 0.0
        weights = design.row_weights
        figures["residual_energy"] = energy = weights @ state.miss**2
        damping = np.sqrt(state.curvature @ (state.miss * state.hit) / design.total_weight)
        error, exact = EPSILON / 2 * (np.sqrt(energy) + damping * size), np.zeros(1, bool)
        violation = np.maximum(violation, abs(state.residual.sum()) if design.layout.centre else 0.0)
    gap = np.minimum(scaled, unscaled)
    rho = np.where(unscaled < scaled, 1.0, rho)
    # theta = 0, the limit of large rho, is always feasible, and its dual value is 0.
    hopeless = ~np.isfinite(gap) | (exact & (gap > primal))
    if hopeless.any():
        gap, rho = np.where(hopeless, primal, gap), np.where(hopeless, np.inf, rho)

    # An error in r moves rho by `error * leverage` and the gap by that share of the penalty.
    wobble = np.minimum(error * leverage, 1.0)
    floor = wobble * (charge + wobble * primal)
    if projection is not None and lambdas.all():
        # Projection can cancel a zero group's correlation down to noise, which then sets rho by chance.
        lengths = penalty.group_norms(design.norms)
        reach = np.max(lengths / np.where(penalty.weights > 0, penalty.weights, np.inf))
        floor += np.minimum(error * reach / lambdas, 1.0) ** 2 * primal
    if penalty.ridge:
        floor = np.minimum(floor, (error * np.linalg.norm(iterates.norms)) ** 2 / penalty.ridge)
    if design.basis_errors is not None:
        used = np.where(iterates.values != 0, design.basis_errors[iterates.index], 0.0)
        floor += used.max(axis=1, initial=0.0) * charge
    offsets, offset_sizes = design.offsets(iterates.index, iterates.values)
    if design.layout.centre:
        error = error + EPSILON / 2 * (np.abs(iterates.intercepts) + offset_sizes) * design.total_weight**0.5
    floor += EPSILON * primal + error**2
    if iterates.summary_scales is not None and summary_can_certify(problem, lambdas):
        margin = _summary_margin(problem, iterates, lambdas, rho, charge)
        gap, floor = gap + margin, floor + margin
    for name, column in (
        *(("lambda", lambdas), ("primal", primal), ("dual", primal - gap), ("gap", gap), ("dual_scale", rho)),
        *(
            ("kkt_violation", violation),
            ("nonzeros", nonzeros),
            ("rounding_floor", floor),
            ("_exact_fit", exact),
        ),
    ):
        figures[name] = column
    figures["intercept"] = iterates.intercepts - offsets
    return figures


def summary_can_certify(problem: Problem, lambdas: Floats) -> bool:
    """Whether `_summary_margin` covers this problem."""
    penalty = problem.penalty
    plain = not (penalty.ridge or penalty.smooth or len(penalty.unweighted)) and bool(lambdas.all())
    return plain and problem.design.summary is not None


def _summary_margin(
    problem: Problem, iterates: Iterates, lambdas: Floats, rho: Floats, charge: Floats
) -> Floats:
    """Bound what rounding in the Gram matrix can hide of the gap.

    With g its relative rounding and s the row's scale, the true correlations are feasible at rho + e, where
    e = g*s*max_g ||sizes_g|| / t_g. That moves the penalty's terms by at most e*penalty and the loss's by
    e*(e/2 + rho - 1)*||r||^2, and the errors in ||r||^2 and b'c add 2*g*s^2.
    """
    design, penalty, scales = problem.design, problem.penalty, iterates.summary_scales
    assert design.summary is not None and scales is not None
    rounding = design.summary.rounding() + EPSILON * design.shape[1] / 2
    reach = np.max(penalty.group_norms(design.correlation_sizes) / penalty.weights)
    extra = rounding * scales * reach / lambdas
    margin: Floats = extra * (charge + (extra / 2 + rho - 1) * iterates.energies) + 2 * rounding * scales**2
    return margin
