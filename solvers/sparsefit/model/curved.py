"""Iterates of a loss that is not quadratic, which keep the loss's state at their fitted values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.packed import Packed
from sparsefit.losses.base import CurvedLoss, LossState
from sparsefit.losses.curvature import Curvature
from sparsefit.model.iterates import Errors, Iterates, Projection, Written
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property, record


def curved_loss(problem: Problem) -> CurvedLoss:
    assert isinstance(problem.loss, CurvedLoss)
    return problem.loss


def _balancing_steps(problem: Problem, state: LossState, change: Floats | None = None) -> Floats:
    """The intercepts' Newton steps, when the rest of the fit moves by `change`."""
    if not problem.design.layout.centre:
        return np.zeros((len(state.values), *problem.design.intercept_shape))
    return state.intercept_steps(change)


def _correlations(problem: Problem, state: LossState, change: Floats) -> Floats:
    return problem.design.correlate(state.moved_residuals(np.where(np.isfinite(change), change, 0.0)))


@record
class CurvedIterates(Iterates):
    """A projection's `change` is that of the fit, the intercept's step included."""

    state: LossState
    shifts: Floats  # the change of the fit by the intercepts' own Newton steps

    @classmethod
    def observe(
        cls,
        problem: Problem,
        groups: Indices,
        index: Indices,
        norms: Floats,
        values: Floats,
        packed: Packed | None,
        intercepts: Floats,
    ) -> CurvedIterates:
        fitted = problem.design.multiply(index, values) if packed is None else packed.multiply(values)
        fitted += problem.design.constants(intercepts)
        state = curved_loss(problem).at(fitted)
        shifts = problem.design.constants(_balancing_steps(problem, state))
        gradients = _correlations(problem, state, shifts)
        return cls(groups, index, norms, values, intercepts, state.values, gradients, None, state, shifts)

    def _own_rows(self, first: int, end: int) -> dict[str, Any]:
        return {"state": self.state.rows(first, end), "shifts": self.shifts[first:end]}

    @cached_property
    def energies(self) -> Floats:
        return self.state.energies()

    @property
    def curvatures(self) -> Sequence[Curvature]:
        return [self.state.curvature(point) for point in range(len(self.values))]

    def reaches_every_row(self, problem: Problem) -> bool:
        return bool(self.state.residuals[0].all())

    def after_steps(self, problem: Problem, index: Indices, steps: Floats) -> Projection:
        change = problem.design.multiply(index, steps)
        change += problem.design.constants(_balancing_steps(problem, self.state, change))
        return Projection(index, steps, _correlations(problem, self.state, change), change)

    def intercept_steps(self, problem: Problem, index: Indices, steps: Floats) -> Floats:
        return _balancing_steps(problem, self.state, problem.design.multiply(index, steps))

    def _change(self, projection: Projection | None) -> Floats:
        return self.shifts if projection is None else projection.change

    def slack(self, projection: Projection | None, rho: Floats) -> Floats:
        return self.state.slack(self._change(projection), rho)

    def least_scales(self, projection: Projection | None) -> Floats:
        return self.state.least_scales(self._change(projection))

    def imbalances(self) -> Floats:
        worst = np.abs(self.state.imbalances).reshape(len(self.values), -1).max(axis=1)
        return np.where(self.shifts.any(axis=1), worst, 0.0)

    def errors(self, problem: Problem, sizes: Floats | None) -> Errors:
        loss = curved_loss(problem)
        lengths, mean_curvature, typical_curvature = self.state.sensitivities()
        fit_error = EPSILON / 2 * (lengths if sizes is None else np.hypot(lengths, sizes))
        error = EPSILON / 2 * np.sqrt(self.energies) + typical_curvature * fit_error
        return Errors(fit_error, error, mean_curvature, loss.fit_energies(lengths), loss.null_energy)

    def as_written(self, problem: Problem, intercept: Floats, fit: Floats, fit_error: Floats) -> Written:
        design = problem.design
        state = curved_loss(problem).at_sum(design.constants(intercept), fit, fit_error)
        shifts = problem.design.constants(_balancing_steps(problem, state))
        gradients = _correlations(problem, state, shifts)
        iterates = replace(self, losses=state.values, gradients=gradients, state=state, shifts=shifts)
        return Written(iterates, intercept, 0.0, design.centred_fit(fit, fit_error), state.residuals[0])

    def dual_vector(self, problem: Problem, written: Written, projection: Projection) -> Floats:
        return written.residual - self.state.bent(projection.change)[0]
