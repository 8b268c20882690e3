"""Deciding, before solving, whether unpenalized columns let the loss fall for ever.

A row may have a sign s: the direction in which its loss falls without end. Labels have one, and so has a
count of zero. The loss has no minimum exactly when some direction has margins s_i*(d0 + a_i'd) that are all
at least 0, and not all 0, and leaves every other row as it is (Albert and Anderson, 1984). Otherwise some
dual point orthogonal to the columns has the sign s_i in every such row. A few Newton steps usually find that
point. If they do not, a linear program looks for the direction (Konis, 2007), which is then checked against
the data.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import PROGRAM_ENTRY_BYTES, budget
from sparsefit.model.curved import CurvedIterates, curved_loss
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe, observe_zero
from sparsefit.model.problem import Problem, Separation
from sparsefit.model.projection import FlatLoss, project, require_factor
from sparsefit.threads.deadline import OutOfTime, within_time

# A margin counts as zero within this share of the magnitudes of its terms: a few hundred roundings.
_TIE = 1e-13
_PROGRAM_TIE = 1e-6  # HiGHS meets its constraints to 1e-7.
_NEWTON_STEPS = 12
# Past this many columns the program is slow, and a list of them of little use.
_MOST_NAMED = 100
_PROGRAM_WORK = 100  # multiplications that it takes as long as, for each entry and column


def _margin_block(columns: Indices, direction: Floats, block: Any) -> list[Floats]:
    entries = block[:, columns]
    return [np.stack([entries @ direction, abs(entries) @ np.abs(direction)])]


def _margins(problem: Problem, escapes: Floats, found: Separation) -> Floats:
    """Each row's margin over the magnitudes of its terms; 0 for rows with no weight. A row that has no
    sign counts against the direction whichever way it moves."""
    function = partial(_margin_block, found.columns, found.direction)
    fits, sizes = np.hstack(problem.design.raw.reduce(function, operator.add, height=1 << 14))
    sizes += abs(found.intercept)
    fits += found.intercept
    margins = np.where(escapes != 0, escapes * fits, -np.abs(fits))
    return np.divide(
        margins, sizes, out=np.zeros_like(sizes), where=(sizes > 0) & (problem.design.row_weights > 0)
    )


def _is_proof(margins: Floats) -> bool:
    return bool(margins.min() >= -_TIE and margins.max() > 16 * _TIE)


def _count_obstacles(columns: Indices, block: Any, escapes: Floats, weights: Floats) -> Floats:
    """For each column, the rows whose loss would rise without end if it fell, and if it grew."""
    entries = block[:, columns]
    above, below = (entries > 0).astype(np.float64), (entries < 0).astype(np.float64)
    resists = (np.stack([escapes >= 0, escapes <= 0]) & (weights > 0)).astype(np.float64)
    return resists @ above + resists[::-1] @ below


def _lone_columns(problem: Problem, escapes: Floats, columns: Indices) -> Separation | None:
    """The columns that separate on their own, such as a level that has one label only, or no counts."""
    design, function = problem.design, partial(_count_obstacles, columns)
    height = (1 << 20) // len(columns) + 1
    falling, growing = design.raw.reduce(function, operator.add, escapes, design.row_weights, height=height)
    direction = np.sign(falling) - np.sign(growing)
    lone = np.flatnonzero(direction > 0 if problem.penalty.positive else direction)
    return Separation(columns[lone], direction[lone], 0.0) if len(lone) else None


def _newton(problem: Problem, escapes: Floats, lam: float) -> CurvedIterates | None:
    """Step the unpenalized columns, whatever their signs. None once a step proves that a minimum exists."""
    problem = replace(problem, penalty=replace(problem.penalty, positive=False))
    free, loss = problem.penalty.free(lam), curved_loss(problem)
    index, has_sign = problem.penalty.columns(free), (escapes != 0) & (problem.design.row_weights > 0)
    require_factor(problem, len(index))
    problem.design.span(index)  # The certificate records their rank.
    iterates, values = observe_zero(problem), np.zeros((1, len(index)))
    for _ in range(_NEWTON_STEPS):
        assert isinstance(iterates, CurvedIterates)
        try:
            projection = project(problem, iterates, lam)
        except FlatLoss:
            break
        if projection is None:
            return None
        # The dual point is the residual less this. A half is far beyond its rounding.
        removed = iterates.state.bent(projection.change)
        if np.all(
            (escapes * removed < np.abs(iterates.state.residuals) / 2)[0, has_sign]
            | (removed[0, has_sign] == 0)
        ):
            return None
        fitted = problem.design.multiply(index, values) + iterates.intercepts[:, None]
        length = 1.0
        while length and not loss.values(fitted + length * projection.change)[0] <= iterates.losses[0]:
            length = length / 2 if length > 1e-9 else 0.0
        intercepts = iterates.intercepts + length * iterates.intercept_steps(problem, index, projection.steps)
        values = values + length * projection.steps
        iterates = observe(problem, free, values, intercept=intercepts)
    assert isinstance(iterates, CurvedIterates)
    return iterates


def _fitted_direction(problem: Problem, iterates: Iterates) -> Separation:
    design, index = problem.design, iterates.index
    intercept = iterates.intercepts[0] - design.offsets(index, iterates.values)[0][0]
    return Separation(
        design.source(index), design.to_input_units(index, iterates.values)[0], float(intercept)
    )


def _gather_rows(columns: Indices, block: Any, chosen: Any) -> list[Any]:
    from scipy.sparse import csr_array

    entries = block[:, columns]
    return [csr_array((entries.tocsr() if is_sparse(entries) else entries)[chosen], dtype=np.float64)]


def _with_exact_ties(rows: Any, direction: Floats) -> Floats:
    """The nearest direction that leaves as they are the rows that the program only nearly did."""
    moves = np.abs(rows @ direction)
    ties = rows[np.flatnonzero(moves <= _PROGRAM_TIE * moves.max())].toarray()
    ties /= np.abs(ties).max(axis=1, keepdims=True, initial=np.finfo(np.float64).tiny)
    for _ in range(2):  # The second step corrects the rounding of the first.
        direction = direction - np.linalg.lstsq(ties, ties @ direction)[0]
    return direction


def _by_linear_program(
    problem: Problem, escapes: Floats, columns: Indices, residuals: Floats
) -> Separation | None:
    """The direction of least l1 norm whose margins are not negative and sum to 1, so that it names few.

    The program starts with the rows that have the largest `residuals`, and gains those that it fails.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    design, count = problem.design, len(columns)
    centre, weighted = design.layout.centre, problem.design.row_weights > 0
    moments = design.raw.moments(weighted.astype(np.float64), centre)
    scales = np.sqrt(moments.squares[columns] / moments.weight)
    scales[scales == 0] = np.inf
    # Only a column far from zero is centred, so that sparse ones stay so.
    origins = np.where(np.abs(moments.means[columns]) > scales, moments.means[columns], 0.0)
    signs = escapes * weighted
    totals = (design.raw.correlate(signs[None])[0, columns] - signs.sum() * origins) / scales
    totals = np.concatenate([totals, -totals, [signs.sum()]]) / moments.weight
    falls = (0, 0) if problem.penalty.positive else (0, None)
    bounds = [(0, None)] * count + [falls] * count + [(None, None) if centre else (0, 0)]
    costs = np.append(np.ones(2 * count), 0.0)
    chosen, batch = np.zeros(len(signs), bool), 2 * count + 500
    wanted = np.argsort(np.where(weighted, -np.abs(residuals), np.inf))[
        : min(batch, np.count_nonzero(weighted))
    ]
    while len(wanted):
        chosen[wanted] = True
        parts = design.raw.reduce(partial(_gather_rows, columns), operator.add, chosen, height=1 << 14)
        ones = sparse.csr_array(np.ones((np.count_nonzero(chosen), 1)))
        rows = (sparse.vstack(parts) - ones @ sparse.csr_array(origins[None])).multiply(1 / scales)
        moves: Any = sparse.hstack([rows, -rows, ones], format="csr")
        margins: Any = sparse.vstack(
            [moves[np.flatnonzero(signs[chosen] >= 0)], -moves[np.flatnonzero(signs[chosen] <= 0)]]
        )
        budget().require(PROGRAM_ENTRY_BYTES * margins.nnz, "the linear program that tests for separation")
        program = within_time(
            _PROGRAM_WORK * margins.nnz * count,
            linprog,
            costs,
            -margins,
            np.zeros(margins.shape[0]),
            totals[None],
            [1.0],
            bounds,
        )
        if not program.success or program.x is None:
            return None
        solution = np.where(np.abs(program.x) > 1e-11 * np.abs(program.x).max(), program.x, 0.0)
        solution = np.append(solution[:count] - solution[count:-1], solution[-1])
        for is_repaired in (False, True):
            if is_repaired:
                solution = _with_exact_ties(sparse.hstack([rows, ones * centre], format="csr"), solution)
            direction = solution[:-1] / scales
            used = np.flatnonzero(direction)
            found = Separation(columns[used], direction[used], float(solution[-1] - origins @ direction))
            shares = _margins(problem, escapes, found)
            if _is_proof(shares) and not (problem.penalty.positive and direction.min() < 0):
                return found
            if shares[~chosen].min(initial=0.0) < -_TIE:
                break
        failed = np.flatnonzero((shares < -_TIE) & ~chosen)
        wanted = failed[np.argsort(shares[failed])[:batch]]
    return None


def _search(problem: Problem, escapes: Floats, lam: float) -> Separation | None:
    design, index = problem.design, problem.penalty.columns(problem.penalty.free(lam))
    if design.layout.excluded is not None:
        index = index[~design.layout.excluded[index]]
    if not len(index):
        return None
    columns = design.source(index)
    found = _lone_columns(problem, escapes, columns)
    iterates = None if found else _newton(problem, escapes, lam)
    if iterates is None:
        return found
    fit = _fitted_direction(problem, iterates)
    is_allowed = not problem.penalty.positive or fit.direction.min() >= 0
    if is_allowed and _is_proof(_margins(problem, escapes, fit)):
        found = fit
    if found is None or len(columns) <= _MOST_NAMED:
        return _by_linear_program(problem, escapes, columns, iterates.state.residuals[0]) or found
    return found


def find_separation(problem: Problem, lam: float) -> Separation | None:
    """A direction along which the objective at `lam` falls for ever. None unless one is proved."""
    escapes = problem.loss.escapes if len(problem.penalty.free(lam)) else None
    if escapes is None:
        return None
    known = problem.findings.separations
    if bool(lam) not in known:
        try:
            known[bool(lam)] = _search(problem, escapes, lam)
        except OutOfTime:
            known[bool(lam)] = None
    return known[bool(lam)]
