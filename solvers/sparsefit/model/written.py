"""The coefficients as they are written out, where that is not quite what the solver holds.

The solver's coefficients are on centred, scaled columns. Written in the input's units each is rounded, and
so is the intercept. If large terms cancel, the fit that they give is measurably another.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.accurate import accurate_product, two_sum
from sparsefit.model.iterates import Iterates, observe_logistic
from sparsefit.model.loss import LogisticLoss
from sparsefit.model.problem import Problem
from sparsefit.records import record


@record
class Written:
    """`iterates` is at the written coefficients, and comes from a residual in twice the precision."""

    iterates: Iterates
    intercept: float
    stray: float  # the energy that the squared loss gains because no float64 is the best intercept
    remainder: Floats | None  # the solver's coefficients less the written ones, if that can be told


def written_residual(
    problem: Problem, index: Indices, values: Floats, intercept: float
) -> tuple[Floats, float, float]:
    """For the squared loss: the centred residual, the float64 nearest the best intercept, and its stray."""
    design, loss = problem.design, problem.loss
    assert not isinstance(loss, LogisticLoss)
    fit, fit_error = accurate_product(design.raw, design.source(index), design.to_input_units(index, values))
    residual, first_error = two_sum(loss.given[0], -intercept)
    residual, second_error = two_sum(residual, -fit[0])
    residual += first_error + second_error - fit_error[0]
    if not design.layout.centre:
        return residual, 0.0, 0.0
    mean = float(design.row_weights @ residual) / design.total_weight
    best, miss = two_sum(intercept, mean)
    return residual - mean, float(best), design.total_weight * float(miss) ** 2


def _written_values(problem: Problem, iterates: Iterates) -> Floats | None:
    """None unless some group in use is so ill-conditioned that writing moves its coordinates."""
    design = problem.design
    bases = design.orthonormalizer
    if bases is None or not bases.formed:
        return None
    coefficients, values = design.to_input_units(iterates.index, iterates.values), iterates.values.copy()
    starts = problem.penalty.restricted(iterates.groups).starts
    for place, group in enumerate(iterates.groups.tolist()):
        own = slice(starts[place], starts[place + 1])
        if group in bases.formed and values[0, own].any():
            values[0, own] = bases.group_coordinates(group, coefficients[0, own])
    return values


def as_written(problem: Problem, iterates: Iterates) -> Written:
    """For one iterate of one response."""
    design, index = problem.design, iterates.index
    intercept = float(iterates.intercepts[0] - design.offsets(index, iterates.values)[0][0])
    values = _written_values(problem, iterates)
    remainder = None if values is None else (iterates.values - values)[0]
    moved = replace(iterates, values=iterates.values if values is None else values, summary_scales=None)
    if isinstance(problem.loss, LogisticLoss):
        coefficients = design.to_input_units(index, iterates.values)
        fit, fit_error = accurate_product(design.raw, design.source(index), coefficients)
        energies, gradients, state = observe_logistic(problem, (fit[0] + intercept) + fit_error[0])
        moved = replace(moved, energies=energies, gradients=gradients, logistic=state)
        return Written(moved, intercept, 0.0, remainder)
    residual, intercept, stray = written_residual(problem, index, iterates.values, intercept)
    weighted = design.row_weights * residual
    moved = replace(
        moved, energies=np.array([weighted @ residual]), gradients=design.correlate(weighted[None])
    )
    return Written(moved, intercept, stray, remainder)
