"""Coefficients together with what one pass over the data says about them, whatever lambda is."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.packed import Packed
from sparsefit.design.storage import refuse_entries
from sparsefit.model.loss import LogisticLoss, LogisticState
from sparsefit.model.penalty import NO_GROUPS
from sparsefit.model.problem import Problem
from sparsefit.records import record


@record
class Iterates:
    """One row per point. `values` are the coefficients of `groups`, on the columns `index` of Z."""

    groups: Indices
    index: Indices
    norms: Floats
    values: Floats
    intercepts: Floats  # on the centred columns
    energies: Floats  # twice the loss
    gradients: Floats  # Z'r, with r made orthogonal to the intercept
    logistic: LogisticState | None = None  # then there is one row
    summary_scales: Floats | None = None  # set if the summary stood in for the pass

    @property
    def residual_length(self) -> Floats:
        """sqrt(sum w*r^2), where the logistic r is the outcome less the probability."""
        if self.logistic is None:
            return np.sqrt(self.energies)
        return np.sqrt([self.logistic.loss.weights @ self.logistic.miss**2])

    def rows(self, first: int, end: int) -> Iterates:
        if first == 0 and end == len(self.values):
            return self
        part = slice(first, end)
        scales = None if self.summary_scales is None else self.summary_scales[part]
        by_row = self.values[part], self.intercepts[part], self.energies[part], self.gradients[part]
        return Iterates(self.groups, self.index, self.norms, *by_row, self.logistic, scales)


def observe(
    problem: Problem,
    groups: Indices,
    values: Floats,
    norms: Floats | None = None,
    packed: Packed | None = None,
    intercept: float = 0.0,
    from_summary: bool = False,
) -> Iterates:
    """Form fresh residuals and correlate them with every column.

    `norms` and `packed` describe the groups' columns, if at hand. The squared loss takes the best
    intercept; the logistic loss takes `intercept`.
    """
    design, loss, index = problem.design, problem.loss, problem.penalty.columns(groups)
    if norms is None:
        norms = design.norms[index] if len(index) else np.empty(0)
    if design.orthonormalizer is not None:
        values = design.orthonormalizer.without_slack(index, values)
    if isinstance(loss, LogisticLoss):
        fitted = (design.multiply(index, values) if packed is None else packed.multiply(values))[0]
        energies, gradients, state = observe_logistic(problem, fitted + intercept)
        return Iterates(groups, index, norms, values, np.array([intercept]), energies, gradients, state)
    scales = None
    if from_summary:
        energies, gradients, scales = design.summarized_products(index, values)
    else:
        energies, gradients = design.residual_products(index, values, loss.responses, packed)
    intercepts = loss.means if len(loss.means) == len(values) else loss.means.repeat(len(values))
    return Iterates(groups, index, norms, values, intercepts, energies, gradients, None, scales)


def observe_logistic(problem: Problem, fitted: Floats) -> tuple[Floats, Floats, LogisticState]:
    """The energies, gradients and state of `Iterates` at these log-odds."""
    assert isinstance(problem.loss, LogisticLoss)
    state = problem.loss.at(fitted)
    residual = state.residual - state.curvature * intercept_step(problem, state, 0.0)
    return np.array([2 * state.value]), problem.design.correlate(residual[None]), state


def intercept_step(problem: Problem, state: LogisticState, change: Floats | float) -> float:
    """The Newton step of the logistic intercept, if there is one, when the other terms move by `change`."""
    curvature = state.curvature
    if not problem.design.layout.centre or not curvature.any():
        return 0.0
    return float(np.sum(state.residual - curvature * change) / curvature.sum())


def observe_zero(problem: Problem, from_summary: bool = False) -> Iterates:
    """The first pass, at b = 0. It doubles as the check that every entry of the matrix is finite."""
    design, loss = problem.design, problem.loss
    if isinstance(loss, LogisticLoss):
        intercept = loss.best_constant() if design.layout.centre else 0.0
        iterates = observe(problem, NO_GROUPS, np.empty((1, 0)), intercept=intercept)
        reaches_every_row = True
    else:
        iterates = observe(problem, NO_GROUPS, np.empty((len(loss.means), 0)), from_summary=from_summary)
        reaches_every_row = from_summary or bool(loss.responses[0].all())
    if "finite" not in problem.cache:
        # A BLAS may skip the rows that a zero multiplies, NaN and all.
        covered = reaches_every_row and (design.weights is None or design.weights.all())
        checked = covered or design.layout.centre or design.layout.standardize or design.summary is not None
        products = iterates.gradients if checked else design.raw.correlate(np.ones((1, design.shape[0])))
        if not (np.isfinite(products).all() and np.isfinite(iterates.gradients).all()):
            refuse_entries(design.raw)
        problem.cache["finite"] = True
    return iterates


def observe_coefficients(problem: Problem, coefficients: Floats, intercept: float) -> Iterates:
    """Start from coefficients in the input's units, made feasible."""
    design, penalty = problem.design, problem.penalty
    values = design.from_input_units(coefficients)
    values = np.maximum(values, 0.0) if penalty.positive else values
    groups = np.flatnonzero(penalty.group_norms(values))
    index = penalty.columns(groups)
    values = values[None].take(index, axis=1)
    centred = intercept + design.offsets(index, values)[0][0] if design.layout.centre else 0.0
    return observe(problem, groups, values, intercept=centred)
