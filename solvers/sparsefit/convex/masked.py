"""The lasso for a chunk of signals that each have their own row weights."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, aligned_table
from sparsefit.convex.batch import is_plain_lasso
from sparsefit.convex.batch_gaps import published
from sparsefit.convex.batch_paths import follow_paths
from sparsefit.design.memory import budget
from sparsefit.driver import Attempt, MaskedBatch, Stopping
from sparsefit.forms import EnergyBound
from sparsefit.kernels import compiled
from sparsefit.losses.squared import SquaredLoss, without_offset
from sparsefit.model.data import Data, form_of
from sparsefit.model.duality import evaluate_projected, lambda_max
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import QuadraticIterates
from sparsefit.threads import thread_count

# Each atom that enters costs a pass. On a larger matrix, one signal's own solve was measured to be quicker.
_MOST_CELLS = 1 << 19


def masked_lassos(problem: Problem, data: Data, stopping: Stopping) -> MaskedBatch | None:
    layout, penalty, cells = problem.design.layout, problem.penalty, math.prod(problem.design.shape)
    if not is_plain_lasso(problem, data.options, stopping) or penalty.has_ridge or penalty.l1s is not None:
        return None
    if not problem.loss.is_quadratic or problem.is_complex or layout.standardize or layout.orthonormalize:
        return None
    # Two copies of the matrix, and for each thread as many rows of a Gram matrix.
    is_small = cells <= _MOST_CELLS and budget().fits(8 * (2 + thread_count()) * cells)
    return _MaskedLassos(data) if is_small and not problem.plan.streams else None


def _take_means(table: Floats, weights: Floats) -> Floats:
    """Centre each row in place, and return its mean. A constant row becomes exact zeros."""
    origins, totals = table[np.arange(len(table)), weights.argmax(axis=1)], weights.sum(axis=1)
    table -= origins[:, None]
    shifts = np.vecdot(table, weights) / np.where(totals > 0, totals, 1.0)
    table -= shifts[:, None]
    means: Floats = origins + shifts
    return means


class _MaskedLassos:
    """In `_problem` every row has the greatest of all the weights.

    Its columns are then at least as long as any signal's, so the rounding of no gap is underestimated.
    """

    def __init__(self, data: Data) -> None:
        assert data.masks is not None
        heaviest = np.full(len(data.masks), data.masks.max())
        self._problem = problem = replace(data, weights=heaviest, masks=None).problem()
        self._norms = problem.design.norms
        self._rows = aligned_table(*problem.design.shape)
        columns = problem.design.columns(problem.penalty.everything).dense()
        np.divide(columns.T, problem.penalty.weights, out=self._rows)

    def _observe(
        self, values: Floats, responses: Floats, means: Floats, weights: Floats
    ) -> QuadraticIterates:
        """Each signal's fresh residual under its own weights, at its best intercept."""
        design, everything = self._problem.design, self._problem.penalty.everything
        residuals = responses - design.multiply(everything, values)
        intercepts = means + _take_means(residuals, weights) if design.layout.centre else means
        weighted = residuals * weights
        losses, gradients = np.vecdot(residuals, weighted) / 2, design.correlate(weighted)
        return QuadraticIterates(
            everything, everything, self._norms, values, intercepts, losses, gradients, None
        )

    def __call__(self, data: Data, stopping: Stopping) -> Attempt:
        assert data.masks is not None
        weights, design = np.ascontiguousarray(data.masks.T), self._problem.design
        targets = data.targets(0, len(weights))
        targets.require_finite()
        responses, totals = without_offset(targets).copy(), weights.sum(axis=1)
        means = _take_means(responses, weights) if design.layout.centre else np.zeros(len(weights))
        plain = replace(targets, weights=None, offset=None, has_intercept=False)
        loss = SquaredLoss(replace(plain, responses=responses * np.sqrt(weights)))  # for its energies
        problem = replace(self._problem, loss=loss, form=form_of(data.options))

        gradients = design.correlate(responses * weights)
        tops = problem.penalty.terms.entry_levels(gradients).max(axis=1)
        lambdas = data.options.lambdas(tops, totals)
        homotopy = compiled.MaskedHomotopy(
            self._rows, weights, design.layout.centre, problem.penalty.positive
        )
        values, ends = follow_paths(homotopy, problem, stopping, gradients, lambdas)
        iterates = self._observe(values, responses, means, weights)
        if not problem.form.has_given_lambda:
            lambdas = np.where(ends > 0, lambda_max(problem, iterates), 0.0)
        points = evaluate_projected(problem, iterates, lambdas, None)

        # These need a projection, or care with rounding, in the signal's own terms.
        figures = points.figures
        is_unsound = (lambdas == 0) | figures["_is_blurred"] | figures["_is_delicate"]
        is_unsound |= figures["_exact_fit"] & (
            (loss.energies > 0) | (data.offset is not None) | (totals == 0)
        )
        if isinstance(problem.form, EnergyBound):
            is_unsound |= np.isfinite(figures["gap"]) & (iterates.energies > problem.form.bound)
        figures["_is_blurred"] = False
        solutions = published(problem, points)
        solutions.figures["iterations"] = min(stopping.iterations, 1)
        return Attempt(solutions, loss.energies, is_unsound, float(tops.max()))
