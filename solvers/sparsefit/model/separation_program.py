"""The linear program that looks for a separating direction (Konis, 2007), and the test of one on the data.

A condition's margin is v[above] - v[below], for the change v that the direction makes in the fitted values.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import PROGRAM_ENTRY_BYTES, budget
from sparsefit.losses.escapes import GROUND, Escapes
from sparsefit.model.findings import Separation
from sparsefit.model.problem import Problem
from sparsefit.threads.deadline import within_time

# A margin counts as zero within this share of the magnitudes of its terms: a few hundred roundings.
_TIE = 1e-13
# What cancels to this share is made 0, since it would be the whole margin of a row with no other term.
_DUST = _TIE / 16
_TRACE = 0.01  # of the largest scaled coefficient
_PROGRAM_TIE = 1e-6  # HiGHS meets its constraints to 1e-7.
_PROGRAM_WORK = 100  # multiplications that it takes as long as, for each entry and column


def _fit_block(columns: Indices, direction: Floats, block: Any) -> list[Floats]:
    entries = block[:, columns]
    return [np.stack([(entries @ direction.T).T, (abs(entries) @ np.abs(direction).T).T])]


def _gather_rows(columns: Indices, block: Any, chosen: Mask) -> list[Any]:
    entries = block[:, columns]
    return [sparse.csr_array((entries.tocsr() if is_sparse(entries) else entries)[chosen], dtype=np.float64)]


def _without_dust(solution: Floats, share: float) -> Floats:
    return np.where(np.abs(solution) > share * np.abs(solution).max(), solution, 0.0)


def _with_exact_ties(rows: Any, solution: Floats) -> Floats:
    """The nearest solution whose margins are 0 where the program's only nearly were."""
    moves = np.abs(rows @ solution)
    ties = rows[np.flatnonzero(moves <= _PROGRAM_TIE * moves.max())].toarray()
    ties /= np.abs(ties).max(axis=1, keepdims=True, initial=np.finfo(np.float64).tiny)
    for _ in range(2):  # The second step corrects the rounding of the first.
        solution = solution - np.linalg.lstsq(ties, ties @ solution)[0]
    return solution


def _readings(rows: Any, solution: Floats) -> Iterator[Floats]:
    """The solution, and then its repairs. Dust may be what spoils a tie, or what makes it exact."""
    yield solution
    repaired = _with_exact_ties(rows, solution)
    yield _without_dust(repaired, _DUST)
    yield repaired


class SeparationProgram:
    """Its unknowns are, output by output, the coefficients of the scaled `columns` and then the intercept."""

    def __init__(self, problem: Problem, escapes: Escapes, columns: Indices) -> None:
        self._raw, self._columns, self._conditions = problem.design.raw, columns, escapes.conditions()
        self._outputs, self._positive = len(escapes.signs), problem.penalty.positive
        self._escapes, self._has_intercept = escapes, problem.loss.targets.has_intercept
        moments = self._raw.moments(escapes.rows.astype(np.float64), problem.design.layout.centre)
        self._scales = np.sqrt(moments.squares[columns] / moments.weight)
        self._scales[self._scales == 0] = np.inf
        # Only a column far from zero is centred, so that sparse ones stay so.
        means = moments.means[columns]
        self._origins = np.where(np.abs(means) > self._scales, means, 0.0)

    def _fits_and_sizes(self, found: Separation) -> Floats:
        """Without the intercepts."""
        function = partial(_fit_block, found.columns, found.direction)
        return np.concatenate(self._raw.reduce(function, operator.add, height=1 << 14), axis=2)

    def _tied_by_intercept(self, found: Separation, condition: int) -> Separation:
        """With the intercept that ties a condition on one row. Centring loses the digits of a small one."""
        below, above = sorted(side[condition] for side in (self._conditions.below, self._conditions.above))
        if below != GROUND or self._outputs > 1 or not self._has_intercept:
            return found
        return Separation(found.columns, found.direction, -self._fits_and_sizes(found)[0, :, above])

    def examine(self, found: Separation) -> tuple[bool, Floats]:
        """Whether it is a proof, and its margins, from one pass.

        Each is over the magnitudes of its terms. A tied condition's counts against it, whatever its sign.
        """
        fits, sizes = self._fits_and_sizes(found)
        margins = np.subtract(*self._conditions.sides(fits + found.intercepts[:, None]))
        terms = np.add(*self._conditions.sides(sizes + np.abs(found.intercepts)[:, None]))
        margins = np.where(self._conditions.is_tied, -np.abs(margins), margins)
        margins = np.divide(margins, terms, out=np.zeros_like(terms), where=terms > 0)
        is_allowed = not self._positive or found.direction.min(initial=0.0) >= 0
        if not (is_allowed and margins.min(initial=0.0) >= -_TIE and margins.max(initial=0.0) > 16 * _TIE):
            return False, margins
        return self._escapes.holds_along_chains(fits - _TIE * sizes, fits + _TIE * sizes), margins

    def _mean_margin(self) -> Floats:
        """As a function of the unknowns, with the tied conditions taken as 0."""
        conditions = self._conditions
        counts = np.zeros(self._outputs * self._raw.shape[0] + 1)
        np.add.at(counts, conditions.above[~conditions.is_tied], 1.0)
        np.add.at(counts, conditions.below[~conditions.is_tied], -1.0)
        table = counts[:GROUND].reshape(self._outputs, -1)
        sums = table.sum(axis=1, keepdims=True)
        products = (self._raw.correlate(table)[:, self._columns] - sums * self._origins) / self._scales
        return np.hstack([products, sums * self._has_intercept]).ravel() / len(conditions.above)

    def _margin_rows(self, chosen: Indices) -> Any:
        """The sparse matrix that takes the unknowns to the margins of these conditions."""
        places = np.append(self._conditions.above[chosen], self._conditions.below[chosen])
        terms = np.flatnonzero(places != GROUND)
        outputs, rows = np.divmod(places[terms], self._raw.shape[0])
        rows, slots = np.unique(rows, return_inverse=True)
        is_needed = np.zeros(self._raw.shape[0], bool)
        is_needed[rows] = True
        parts = self._raw.reduce(
            partial(_gather_rows, self._columns), operator.add, is_needed, height=1 << 14
        )
        ones = sparse.csr_array(np.ones((len(rows), 1)))
        scaled = (sparse.vstack(parts) - ones @ sparse.csr_array(self._origins[None])).multiply(
            1 / self._scales
        )
        entries = sparse.hstack([scaled, ones * self._has_intercept], format="csr")
        sides, numbers = np.divmod(terms, len(chosen))
        shape = len(chosen), len(rows)
        blocks = [
            sparse.csr_array((1.0 - 2 * sides[own], (numbers[own], slots[own])), shape=shape) @ entries
            for own in outputs == np.arange(self._outputs)[:, None]
        ]
        return sparse.hstack(blocks, format="csr")

    def _least_norm(self, rows: Any, is_tied: Mask, mean_margin: Floats) -> Floats | None:
        """Each unknown is a rise less a fall. An intercept's are free of charge."""
        is_coefficient = np.tile(np.append(np.ones(len(self._columns)), 0.0), self._outputs)
        most_falls = np.where(is_coefficient * self._positive, 0.0, np.inf)
        bounds = [(0.0, np.inf)] * len(most_falls) + [(0.0, most) for most in most_falls]
        margins: Any = sparse.vstack([rows, -rows[np.flatnonzero(is_tied)]])
        budget().require(
            2 * PROGRAM_ENTRY_BYTES * margins.nnz, "the linear program that tests for separation"
        )
        program = within_time(
            2 * _PROGRAM_WORK * margins.nnz * len(is_coefficient),
            linprog,
            np.tile(is_coefficient, 2),
            sparse.hstack([-margins, margins]),
            np.zeros(margins.shape[0]),
            np.append(mean_margin, -mean_margin)[None],
            [1.0],
            bounds,
        )
        if not program.success or program.x is None:
            return None
        return _without_dust(np.subtract(*np.split(program.x, 2)), 1e-11)

    def _in_input_units(self, solution: Floats) -> Separation:
        table = solution.reshape(self._outputs, -1)
        direction = table[:, :-1] / self._scales
        intercepts = table[:, -1] - direction @ self._origins
        is_real = np.abs(intercepts) > _DUST * (np.abs(direction) @ np.abs(self._origins))
        return Separation(self._columns, direction, np.where(is_real & self._has_intercept, intercepts, 0.0))

    def solve(self, residuals: Floats) -> Separation | None:
        """Where margins have room, the program spends it on traces of other columns. Try without those."""
        found = self._least_direction(residuals)
        if found is None:
            return None
        sizes = np.abs(found.direction).max(axis=0) * np.where(np.isinf(self._scales), 0.0, self._scales)
        is_minor = sizes < _TRACE * sizes.max()
        if not sizes[is_minor].any():
            return found
        self._scales[is_minor] = np.inf
        return self._least_direction(residuals) or found

    def _least_direction(self, residuals: Floats) -> Separation | None:
        """The direction of least l1 norm whose margins are not negative and average 1, so that it names few.

        The program starts with the conditions that have the largest `residuals`, and gains those it fails.
        """
        is_tied = self._conditions.is_tied
        if is_tied.all():
            return None
        mean_margin = self._mean_margin()
        is_chosen, batch = np.zeros(len(is_tied), bool), 2 * len(mean_margin) + 500
        wanted = np.argsort(-np.minimum(*self._conditions.sides(np.abs(residuals), np.inf)))[:batch]
        while len(wanted):
            is_chosen[wanted] = True
            rows = self._margin_rows(np.flatnonzero(is_chosen))
            solution = self._least_norm(rows, is_tied[is_chosen], mean_margin)
            if solution is None:
                return None
            for reading in _readings(rows, solution):
                found = self._in_input_units(reading)
                is_proof, margins = self.examine(found)
                if is_proof:
                    return found
                failed = np.flatnonzero((margins < -_TIE) & ~is_chosen)
                if len(failed):
                    break
            else:
                found = self._tied_by_intercept(found, int(margins.argmin()))
                return found if self.examine(found)[0] else None
            wanted = failed[np.argsort(margins[failed])[:batch]]
        return None
