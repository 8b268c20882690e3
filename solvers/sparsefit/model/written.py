"""The coefficients as they are written out, where that is not quite what the solver holds.

The solver's coefficients are on centred, scaled columns. Written in the input's units each is rounded, and
so is the intercept. If large terms cancel, the fit that they give is measurably another.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.model.iterates import Iterates, Projection, Written
from sparsefit.model.problem import Problem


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
    intercept = problem.loss.written_intercepts(
        iterates.intercepts - design.offsets(index, iterates.values)[0]
    )[0]
    written = iterates.as_written(problem, intercept, *design.written_fit(index, iterates.values))
    values = _written_values(problem, iterates)
    if values is None:
        return written
    moved = replace(written.iterates, values=values)
    return replace(written, iterates=moved, remainder=(iterates.values - values)[0])


def leak(problem: Problem, written: Written, projection: Projection | None) -> float:
    """The gap takes sum b'c for theta'A b. That falls short if b leans on a direction that counts as zero."""
    if projection is None or projection.span is None or projection.span.rank == len(projection.index):
        return 0.0
    iterates = written.iterates
    dual = iterates.dual_vector(problem, written, projection)
    difference = iterates.values[0] @ projection.correlations[0, iterates.index] - dual @ written.fit
    is_rounding = difference <= 4 * EPSILON * (np.abs(dual) @ np.abs(written.fit))
    return 0.0 if is_rounding else float(difference)
