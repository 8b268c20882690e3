"""Iterates of the squared loss. Every figure is a sum over the rows, so no vector of that length is kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, two_sum
from sparsefit.design.packed import Packed
from sparsefit.kernels import compiled
from sparsefit.losses.squared import SquaredLoss, accurate_residual
from sparsefit.model.iterates import Errors, Iterates, Projection, Written
from sparsefit.model.penalty import NO_GROUPS
from sparsefit.model.problem import Problem
from sparsefit.records import record


def squared_loss(problem: Problem) -> SquaredLoss:
    assert isinstance(problem.loss, SquaredLoss)
    return problem.loss


def written_residual(
    problem: Problem, intercept: Any, fit: Floats, fit_error: Floats
) -> tuple[Floats, Any, float]:
    """The centred residual, the float64 nearest the best intercept, and the energy that it strays by."""
    targets = problem.loss.targets
    shape = (*np.shape(intercept), -1)
    residual = accurate_residual(
        targets, np.asarray(intercept)[..., None], fit.reshape(shape), fit_error.reshape(shape)
    )
    if not targets.has_intercept:
        return residual.ravel(), 0 * intercept, 0.0
    mean = residual @ targets.row_weights / targets.total_weight
    best, miss = two_sum(intercept, mean)
    return (residual - mean[..., None]).ravel(), best, targets.total_weight * float(np.square(miss).sum())


@record
class QuadraticIterates(Iterates):
    """The intercept is always the best one. A projection's `change` is ||Z d||^2."""

    @classmethod
    def observe(
        cls,
        problem: Problem,
        groups: Indices,
        index: Indices,
        norms: Floats,
        values: Floats,
        packed: Packed | None,
        from_summary: bool,
    ) -> QuadraticIterates:
        design, loss, scales = problem.design, squared_loss(problem), None
        if from_summary:
            energies, gradients, scales = design.summarized_products(index, values)
        else:
            energies, gradients = design.fresh_products(index, values, loss.responses, packed)
        intercepts = loss.means if len(loss.means) == len(values) else loss.means.repeat(len(values), axis=0)
        return cls(groups, index, norms, values, intercepts, energies / 2, gradients, scales)

    @classmethod
    def while_coarsening(cls, problem: Problem) -> QuadraticIterates:
        """At b = 0, by the pass that makes the coarse copy."""
        design, loss = problem.design, squared_loss(problem)
        weighted = design.row_weights * loss.responses
        losses, gradients = np.vecdot(loss.responses, weighted) / 2, design.single.coarsen(weighted)
        return cls(NO_GROUPS, NO_GROUPS, np.empty(0), np.empty((1, 0)), loss.means, losses, gradients, None)

    def _own_rows(self, first: int, end: int) -> dict[str, Any]:
        return {"summary_scales": None if self.summary_scales is None else self.summary_scales[first:end]}

    @property
    def energies(self) -> Floats:
        return 2 * self.losses

    @property
    def curvatures(self) -> Sequence[None]:
        return [None]

    def reaches_every_row(self, problem: Problem) -> bool:
        response, weights = squared_loss(problem).responses[0], problem.design.weights
        return bool(np.count_nonzero(response) == len(response) and (weights is None or weights.all()))

    def after_steps(self, problem: Problem, index: Indices, steps: Floats) -> Projection:
        design = problem.design
        energies, removed = design.fresh_products(index, steps, np.zeros((1, design.shape[0])))
        return Projection(index, steps, self.gradients + removed, energies)

    def intercept_steps(self, problem: Problem, index: Indices, steps: Floats) -> Floats:
        return np.zeros(len(steps))

    def slack(self, projection: Projection | None, rho: Floats) -> Floats:
        """||r - (r - Z d)/rho||^2 / 2."""
        shrinkage = 1 - 1 / rho
        slack: Floats = shrinkage**2 * self.losses
        if projection is None:
            return slack
        along = np.vecdot(projection.steps, self.gradients.take(projection.index, axis=1))
        return np.maximum(slack + (shrinkage * along + projection.change / (2 * rho)) / rho, 0.0)

    def least_scales(self, projection: Projection | None) -> Floats:
        return np.ones(len(self.losses))

    def imbalances(self) -> float:
        return 0.0

    def errors(self, problem: Problem, sizes: Floats | None) -> Errors:
        loss = squared_loss(problem)
        energies, terms = (self.energies, 0.0) if sizes is None else (loss.energies, sizes)
        error = compiled.residual_rounding(energies, terms, len(self.losses))
        return Errors(error, error, 1.0, loss.fit_energies, loss.energies)

    def as_written(self, problem: Problem, intercept: Floats, fit: Floats, fit_error: Floats) -> Written:
        design = problem.design
        residual, intercept, stray = written_residual(problem, intercept, fit, fit_error)
        weighted = design.row_weights * residual
        losses, gradients = np.array([weighted @ residual / 2]), design.correlate(weighted[None])
        iterates = replace(self, losses=losses, gradients=gradients, summary_scales=None)
        return Written(iterates, intercept, stray, design.centred_fit(fit, fit_error), weighted)

    def dual_vector(self, problem: Problem, written: Written, projection: Projection) -> Floats:
        design = problem.design
        return written.residual - design.row_weights * design.multiply(projection.index, projection.steps)[0]
