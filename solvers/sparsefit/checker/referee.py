"""Recomputing gaps for one statement: quickly for many points, and with all care for one."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.accurate import added, centred
from sparsefit.checker.dual_point import anchored_point, newton_steps, plain_point
from sparsefit.checker.gap import Gaps, Primal, gaps_at
from sparsefit.checker.held_apart import points_held_apart
from sparsefit.checker.losses import loss_of
from sparsefit.checker.outputs import columns_of
from sparsefit.checker.penalty import Penalty
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.statement import Statement
from sparsefit.checker.units import MOST_CANCELLATION, ScaledUnits, units_of
from sparsefit.design.memory import budget
from sparsefit.design.plan import plan
from sparsefit.records import cached_property

# A group is long if its length times the response's is this many times its threshold.
_LONG = 2.0**16
# Those may be too many to be independent. Short of this, rounding is still under 1e-9 of the threshold.
_VERY_LONG = 2.0**22


class Referee:
    """`responses` has a row for all the points, or for each. Without `intercepts` the best are assumed."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.columns = columns_of(statement)
        self.loss = loss_of(statement)

    @cached_property
    def units(self) -> ScaledUnits:
        return units_of(self.statement, self.columns)

    def for_points(self, numbers: Indices) -> Referee:
        """Itself, unless each response has options or weights of its own."""
        statement = self.statement.for_responses(numbers)
        if statement is self.statement:
            return self
        if self.statement.masks is not None:
            return Referee(statement)
        other = copy(self)
        other.statement, other.units = statement, self.units
        return other

    def for_point(self, row: int) -> Referee:
        return self.for_points(np.array([row]))

    def points_at_once(self, lambdas: Floats, holds_apart: bool = False) -> int:
        """How many points one call of `gaps` can take. Some need a projection of their own.

        Under b >= 0 each does, but if it `holds_apart`, those are found together.
        """
        options, (height, width) = self.statement.options, self.statement.design.shape
        free = len(self.statement.free_columns(lambdas.min()))
        has_own_holds = options["positive"] and not holds_apart
        projects_each = free and (has_own_holds or lambdas.min() == 0 < lambdas.max())
        if not self.loss.is_quadratic or projects_each or self.units.is_rebased:
            return 1
        count, streams = self.statement.output_count, plan(self.statement.design.parts, False).streams
        shares_rows = streams and self.statement.response.shape[1] == count
        # A gap takes about four times as many tables as a pass does.
        cells = budget().table_cells(1 << 21) // (4 * count)
        basis = options["positive"] * free * min(free, height + 1)
        return max(cells // max(width, basis, 0 if shares_rows else height // 8), 1)

    def batches(self, lambdas: Floats) -> Iterator[slice]:
        step = self.points_at_once(lambdas)
        return (slice(first, first + step) for first in range(0, len(lambdas), step))

    def residuals(
        self,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: tuple[Floats, Floats] | None = None,
    ) -> Residuals:
        if fit is None and self.units.is_rebased:  # The coefficients are not on the columns of the units.
            fit = self.columns.accurate_fit(coefficients[0])
        return self.loss.residuals(self.columns, self.units.columns, responses, coefficients, intercepts, fit)

    def _is_feasible(self, coefficients: Floats) -> Mask:
        statement = self.statement
        is_excluded = np.isinf(statement.group_weights)[statement.group_of]
        breaks = (is_excluded & (coefficients != 0)) | (statement.options["positive"] & (coefficients < 0))
        feasible: Mask = ~breaks.any(axis=1)
        return feasible

    def accurate_point(self, responses: Floats, coefficients: Floats, intercepts: Floats | None) -> Primal:
        """For one point, with errors that do not grow with the coefficients."""
        units, weights = self.units, self.columns.weights
        fit = self.columns.accurate_fit(coefficients[0])
        coordinates, extras = units.accurate_coordinates(coefficients)
        norms = self.statement.by_group(np.hypot, np.abs(coordinates)) + extras
        errors = np.minimum(units.norm_errors(coefficients, norms), MOST_CANCELLATION * units.error * norms)
        residuals = self.residuals(responses, coefficients, intercepts, fit)
        whole = centred(weights, *fit) if self.columns.centre else added(*fit)
        return Primal(residuals, coordinates, norms, errors, self._is_feasible(coefficients), whole)

    def point(self, responses: Floats, coefficients: Floats, intercepts: Floats | None) -> Primal:
        if self.units.is_rebased:
            return self.accurate_point(responses, coefficients, intercepts)
        coordinates = self.units.coordinates(coefficients)
        norms = self.statement.by_group(np.hypot, np.abs(coordinates))
        errors = self.units.norm_errors(coefficients, norms)
        residuals = self.residuals(responses, coefficients, intercepts)
        return Primal(residuals, coordinates, norms, errors, self._is_feasible(coefficients))

    def plain_gaps(self, point: Primal, lambdas: Floats) -> Gaps:
        """At the dual point that the manual defines: the residual, projected and rescaled."""
        statement = self.statement
        free: Indices = statement.free_columns(lambdas[0])
        if statement.options["positive"] and len(free) and len(lambdas) > 1:
            dual = points_held_apart(point.residuals, self.units, free, point.coordinates[:, free] > 0)
        else:
            held = free[point.coordinates[0, free] > 0] if statement.options["positive"] else free
            dual = plain_point(point.residuals, self.units, free, held)
        return gaps_at(point, dual, Penalty(statement, lambdas), self.units)

    def gaps(
        self, responses: Floats, coefficients: Floats, intercepts: Floats | None, lambdas: Floats
    ) -> Gaps:
        return self.plain_gaps(self.point(responses, coefficients, intercepts), lambdas)

    def violations(self, gaps: Gaps) -> Floats:
        """Each group's distance from its correlation to the subdifferential of its penalty."""
        gradients, penalty = self.units.correlations(gaps.residuals.gradients), gaps.penalty
        return penalty.norms(gradients - penalty.subgradient(gaps.point.coordinates, gradients))

    def are_independent(self, index: Indices) -> bool:
        """Whether the features of these columns are."""
        index = np.unique(self.statement.feature_of[index])
        if not 0 < len(index) <= self.statement.design.shape[0]:
            return not len(index)
        index = self.statement.spanning(index)
        return self.units.span(index).rank == len(index)

    def dependent_columns(self, lam: float, cut: float) -> int:
        """How many of the unpenalized features, and of those in orthonormalized groups, depend on others."""
        statement, units = self.statement, self.units
        free = statement.single.free_columns(lam)
        is_apart = np.isfinite(statement.group_weights)
        is_apart[statement.group_of[free]] = False
        dependent = int(units.deficiencies(cut)[is_apart].sum())
        if not len(free):
            return dependent
        index = statement.spanning(free)  # two for each complex feature
        rank = units.span(index).rank_at(cut) * len(free) // len(index)
        return dependent + len(free) - rank

    def long_groups(self, residuals: Residuals, penalty: Penalty, factor: float = _LONG) -> Mask:
        """Those whose correlations rounding may blur. A ridge acts as a threshold of sqrt(ridge)*||y||."""
        size = residuals.response_size[:, None]
        by_ridge = np.sqrt(penalty.ridges) * np.sqrt(residuals.null_energy)[:, None]
        limits = penalty.thresholds + penalty.l1s + by_ridge
        lengths = self.units.group_lengths
        long: Mask = (limits > 0) & (lengths * size > factor * limits)
        return long

    def careful_gaps(self, point: Primal, lam: float) -> Iterator[Gaps]:
        """The gaps of one accurate point at ever costlier dual points. Each is a valid bound."""
        yield from self._gaps_by_curvature(point, lam)
        sharpened = point.residuals.sharpened()
        if sharpened is not None:
            yield from self._gaps_by_curvature(replace(point, residuals=sharpened), lam)

    def _gaps_by_curvature(self, point: Primal, lam: float) -> Iterator[Gaps]:
        lambdas, residuals, b = np.array([lam]), point.residuals, point.coordinates
        yield self.plain_gaps(point, lambdas)
        if not (point.is_feasible[0] and np.isfinite(residuals.loss + residuals.gradients).all()):
            return
        penalty = Penalty(self.statement, lambdas)
        long = self.long_groups(residuals, penalty)[0]
        # A softmax's correlations sum to 0 over the outputs, which can put a zero copy on its threshold.
        is_unused = self.statement.in_every_output(point.norms[0] == 0)
        in_use = long | np.resize(~is_unused, len(long))

        def anchored(anchors: Mask, steps: Floats | None) -> Iterator[Gaps]:
            dual = anchored_point(residuals, self.units, penalty, b, anchors, steps)
            if dual is not None:
                yield gaps_at(point, dual, penalty, self.units)

        if long.any():
            yield from anchored(long, None)
        if (in_use != long).any():
            yield from anchored(in_use, None)
        steps = newton_steps(residuals, self.units, penalty, b)
        if steps is not None:
            yield from anchored(long, steps)
            yield from anchored(in_use, steps)
        very_long = self.long_groups(residuals, penalty, _VERY_LONG)[0]
        if very_long.any() and (very_long != long).any():
            yield from anchored(very_long, None)
