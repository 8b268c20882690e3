"""Deciding, before solving, whether unpenalized columns let the loss fall for ever.

The loss has no minimum exactly when those columns and the intercept can make one of its `Escapes` (Albert and
Anderson, 1984, for labels). Otherwise some dual point orthogonal to the columns is strictly inside the loss's
domain. A few Newton steps usually find that point. If they do not, a linear program looks for the direction,
which is then checked against the data.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.design.span import Span
from sparsefit.losses.escapes import Escapes
from sparsefit.model.curved import CurvedIterates
from sparsefit.model.findings import Separation
from sparsefit.model.iterates import Iterates
from sparsefit.model.newton_steps import fitted_values, stepped
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.model.projection import FlatLoss, newton_step, require_factor
from sparsefit.threads.deadline import OutOfTime

_NEWTON_STEPS = 12
# Past this many columns the program is slow, and a list of them of little use.
_MOST_NAMED = 100


def _count_obstacles(columns: Indices, block: Any, signs: Floats, rows: Mask) -> Floats:
    """For each output and column, the rows that are against it if it falls, and then if it grows."""
    entries = block[:, columns]
    above, below = (entries > 0).astype(np.float64), (entries < 0).astype(np.float64)
    resists = (np.vstack([signs >= 0, signs <= 0]) & rows).astype(np.float64)
    return resists @ above + np.roll(resists, len(signs), axis=0) @ below


def _lone_columns(problem: Problem, escapes: Escapes, columns: Indices) -> Separation | None:
    """The columns that separate on their own, such as a level that lacks a label, or counts, or events."""
    function, height = partial(_count_obstacles, columns), (1 << 20) // len(columns) + 1
    obstacles = problem.design.raw.narrowed(columns).reduce(
        function, operator.add, escapes.signs, escapes.rows, height=height
    )
    falling, growing = np.split(obstacles, 2)
    direction = np.sign(falling) - np.sign(growing)
    if problem.penalty.positive:
        direction = np.maximum(direction, 0.0)
    return Separation(columns, direction, np.zeros(len(direction))) if direction.any() else None


def _is_clear_of_rounding(problem: Problem, plain: Floats, curved: Span) -> bool:
    """Whether the gradient's rounding moves a Newton step's fit by much less than 1.

    A step that went far along an escape leaves so little curvature there that the next one is only noise.
    `plain` is a factor of the columns' own Gram matrix.
    """
    softness = np.square(plain @ curved.basis).sum()  # trace(inverse(Hessian) Gram)
    return bool(16 * EPSILON * softness * problem.design.shape[0] ** 0.5 < 1)


def _newton(problem: Problem, escapes: Escapes, lam: float, start: Iterates | None) -> CurvedIterates | None:
    """Step the unpenalized columns, whatever their signs. None once a step proves that a minimum exists."""
    design, free = problem.design, problem.penalty.free(lam)
    index = problem.penalty.columns(free)
    require_factor(problem, len(index))
    # Only differences between outputs matter. Holding the last at 0 leaves a Hessian that is quick to factor.
    moves = design.source(index) < max(len(escapes.signs) - 1, 1) * design.raw.shape[1]
    plain = design.span(index).factor[:, moves]  # The certificate records their rank.
    iterates, conditions = start or observe_zero(problem), escapes.conditions()
    for _ in range(_NEWTON_STEPS):
        assert isinstance(iterates, CurvedIterates)
        fitted = fitted_values(problem, iterates)
        if not conditions.is_tied.any() and np.greater(*conditions.sides(fitted)).all():
            break  # The fit itself separates.
        try:
            projection = newton_step(problem, iterates, index[moves])
        except FlatLoss:
            break
        assert projection.span is not None
        if escapes.are_ruled_out(iterates.state, projection.change):
            is_proved = not iterates.values.any() or _is_clear_of_rounding(problem, plain, projection.span)
            return None if is_proved else iterates
        iterates = stepped(problem, iterates, fitted, projection, free)
    assert isinstance(iterates, CurvedIterates)
    return iterates


def _fitted_direction(problem: Problem, iterates: Iterates) -> Separation:
    design, index = problem.design, iterates.index
    intercepts = np.ravel(iterates.intercepts[0] - design.offsets(index, iterates.values)[0][0])
    outputs, features = np.divmod(design.source(index), design.raw.shape[1])
    columns, places = np.unique(features, return_inverse=True)
    direction = np.zeros((len(intercepts), len(columns)))
    direction[outputs, places] = design.to_input_units(index, iterates.values)[0]
    return Separation(columns, direction, np.where(problem.loss.targets.has_intercept, intercepts, 0.0))


def _search(problem: Problem, escapes: Escapes, lam: float, start: Iterates | None) -> Separation | None:
    single = problem.one_output
    design, index = single.design, single.penalty.columns(single.penalty.free(lam))
    if design.layout.excluded is not None:
        index = index[~design.layout.excluded[index]]
    if not len(index):
        return None
    columns = design.source(index)
    found = _lone_columns(problem, escapes, columns)
    iterates = None if found else _newton(problem, escapes, lam, start)
    if iterates is None:
        return found
    from sparsefit.model.separation_program import SeparationProgram  # It needs SciPy.

    program = SeparationProgram(problem, escapes, columns)
    fit = _fitted_direction(problem, iterates)
    if program.examine(fit)[0]:
        found = fit
    if found is None or len(columns) <= _MOST_NAMED:
        return program.solve(iterates.state.residuals[0]) or found
    return found


def find_separation(problem: Problem, lam: float, start: Iterates | None = None) -> Separation | None:
    """A direction along which the objective at `lam` falls for ever. None unless one is proved.

    A `start` on the unpenalized columns, near their best fit, shortens the search.
    """
    escapes = problem.loss.escapes if len(problem.penalty.free(lam)) else None
    if escapes is None:
        return None
    known = problem.findings.separations
    if bool(lam) not in known:
        try:
            known[bool(lam)] = _search(problem, escapes, lam, start)
        except OutOfTime:
            known[bool(lam)] = None
    return known[bool(lam)]
