"""From coefficients to iterates: fresh residuals, correlated with every column."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.packed import Packed
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.model.curved import CurvedIterates
from sparsefit.model.iterates import Iterates
from sparsefit.model.penalty import NO_GROUPS
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import QuadraticIterates, squared_loss


def observe(
    problem: Problem,
    groups: Indices,
    values: Floats,
    norms: Floats | None = None,
    packed: Packed | None = None,
    intercept: Floats | float = 0.0,
    from_summary: bool = False,
) -> Iterates:
    """`norms` and `packed` describe the groups' columns, if at hand.

    A quadratic loss takes the best intercept, and any other `intercept`.
    """
    design, index = problem.design, problem.penalty.columns(groups)
    if norms is None:
        norms = design.norms[index] if len(index) else np.empty(0)
    if design.orthonormalizer is not None:
        values = design.orthonormalizer.without_slack(index, values)
    if problem.loss.is_quadratic:
        return QuadraticIterates.observe(problem, groups, index, norms, values, packed, from_summary)
    intercepts = np.zeros((len(values), *design.intercept_shape)) + intercept
    return CurvedIterates.observe(problem, groups, index, norms, values, packed, intercepts)


def observe_zero(problem: Problem, from_summary: bool = False, coarsens: bool = False) -> Iterates:
    """The first pass, at b = 0. It checks that every entry is finite and, if asked, makes the coarse copy."""
    design, loss = problem.design, problem.loss
    intercept = loss.best_constant() if design.layout.centre else 0.0
    values = np.empty((len(squared_loss(problem).responses) if loss.is_quadratic else 1, 0))
    if coarsens and len(values) == 1 and design.single.coarse_copy is None:
        iterates: Iterates = QuadraticIterates.while_coarsening(problem)
    else:
        iterates = observe(problem, NO_GROUPS, values, intercept=intercept, from_summary=from_summary)
    if not compiled.all_finite(iterates.energies):
        raise InputError(
            "the loss overflows float64 before anything is fitted. Check the offset's units.", about_data=True
        )
    if "finite" not in problem.cache:
        # A BLAS may skip the rows that a zero multiplies, NaN and all. Centring has seen every row.
        is_checked = design.layout.centres_moments or design.summary is not None
        is_checked = is_checked or iterates.reaches_every_row(problem)
        products = (
            iterates.gradients if is_checked else design.raw.correlate(np.ones((1, design.raw.shape[0])))
        )
        if not (compiled.all_finite(products) and compiled.all_finite(iterates.gradients)):
            refuse_entries(design.raw)
        problem.cache["finite"] = True
    return iterates


def observe_coefficients(problem: Problem, coefficients: Floats, intercept: Floats | float) -> Iterates:
    """Start from coefficients in the input's units, made feasible."""
    design, penalty = problem.design, problem.penalty
    values = design.from_input_units(coefficients)
    values = np.maximum(values, 0.0) if penalty.positive else values
    groups = np.flatnonzero(penalty.group_norms(values))
    index = penalty.columns(groups)
    values = values[None].take(index, axis=1)
    centred = intercept + design.offsets(index, values)[0][0] if design.layout.centre else 0.0
    return observe(problem, groups, values, intercept=centred)
