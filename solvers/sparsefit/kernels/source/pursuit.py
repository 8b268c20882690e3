"""The greedy loop of mp, omp and penalized-mp, on correlations with unit atoms.

A step picks the first atom with the greatest max(|c| - threshold, 0), changes b by d, and sets c -= G d.
For mp and penalized-mp, d touches that atom alone; for omp it refits all the chosen atoms.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, copysign, fabs, sqrt

from sparsefit.kernels.source.cholesky import Factor, append, backward, forward, remainder
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    add_rows,
    add_scaled,
    dot,
    fill,
    first_largest,
    integers,
    largest_magnitude,
    next_line,
    reals,
    row_of,
)

# Why `advance` returned.
FINISHED = cython.declare(cython.int, 0)  # as far as the running figures can tell
PAUSED = cython.declare(cython.int, 1)
NEEDS_ROW = cython.declare(cython.int, 2)
NEEDS_PIVOT = cython.declare(cython.int, 3)
STALE = cython.declare(cython.int, 4)  # the running figures must be measured afresh
REASONS = ("finished", "paused", "needs-row", "needs-pivot", "stale")


@cython.cfunc
@cython.inline
@cython.nogil
def rounding_level(squares: float) -> float:
    """The correlation that counts as zero, given ||y||^2 + sum_j (b_j*||a_j||)^2."""
    return 64 * EPSILON * sqrt(squares)


@cython.final
@cython.cclass
class Pursuit:
    """`rows[slots[j]]` is row j of the unit atoms' Gram matrix, or `slots[j]` is -1."""

    factor = cython.declare(Factor, visibility="readonly")
    chosen = cython.declare(object, visibility="readonly")
    steps = cython.declare(Index, visibility="readonly")
    atom = cython.declare(Index, visibility="readonly")  # the one picked last, taken or not
    energy = cython.declare(cython.double, visibility="readonly")
    # Whether steps update c from Gram rows. If not, the caller must restart after every step.
    follows = cython.declare(cython.bint, visibility="public")
    has_thresholds = cython.declare(cython.bint, visibility="public")
    refits: cython.bint
    width: Index
    rows: Reals
    stride: Index
    slots: Integers
    thresholds: Reals
    goal: float
    b: Reals
    c: Reals
    response_energy: float
    coefficient_energy: float
    measured_energy: float
    drift: float
    members: Integers
    member_slots: Integers
    column: Reals
    scores: Reals
    _buffers: object

    def __init__(
        self, rows: Table, slots: IndexVector, thresholds: Vector, refits: cython.bint, goal: float
    ) -> None:
        width = slots.shape[0]
        whole, real = np.empty(2 * width + 2, np.int64), np.empty(3 * width + 9)
        self._buffers, self.chosen, self.factor = (rows, slots, thresholds, real), whole, Factor()
        self.rows, self.slots, self.thresholds = row_of(rows, 0), integers(slots), reals(thresholds)
        self.stride = rows.strides[0] // 8
        self.width, self.refits, self.goal, self.follows = width, refits, goal * (1 + 8 * EPSILON), True
        self.has_thresholds = largest_magnitude(self.thresholds, width) > 0
        self.members, self.scores = integers(whole), reals(real)
        self.member_slots, self.column = self.members + width + 1, self.scores + width

    def restart(self, values: Vector, correlation: Vector, energy: float, response_energy: float) -> None:
        """Go on from figures measured on a real residual. The caller keeps both arrays alive."""
        self.b, self.c = reals(values), reals(correlation)
        self.resume(energy, response_energy)

    def advance(self, limit: Index, log: Table) -> object:
        """Step until there have been `limit` steps in all, logging (atom, increment, energy, score)."""
        with cython.nogil:
            reason = self.run(limit, row_of(log, 0))
        return REASONS[reason]

    def accept_pivot(self, column: Vector, pivot: float, log: Table) -> None:
        """Take the omp step that `advance` left, with a column of the factor found from real atoms."""
        for i in range(self.factor.size):
            self.column[i] = column[i]
        self.record(row_of(log, 0), self.extend(pivot), fabs(self.c[self.atom]))

    def solve(self, side: Vector, both: cython.bint) -> object:
        """Return inverse(R') side, or inverse(R'R) side."""
        result = np.array(side)
        forward(self.factor.upper, self.factor.stride, self.factor.size, reals(result), 1)
        if both:
            backward(self.factor.upper, self.factor.stride, self.factor.size, reals(result))
        return result

    def run_each(
        self, gradients: Table, inverse_norms: Vector, energies: Vector, limit: Index, out: Table
    ) -> object:
        """Pursue one signal per row from zero; return each one's steps and last atom."""
        result = np.empty((2, energies.shape[0]), np.int64)
        outcome: Index[:, ::1] = result
        with cython.nogil:
            for row in range(energies.shape[0]):
                self.b, self.c = row_of(out, row), next_line(self.column + self.width + 1)
                gradient = row_of(gradients, row)
                for j in range(self.width):
                    self.c[j] = gradient[j] * inverse_norms[j]
                self.steps, self.factor.size = 0, 0
                fill(self.b, 0.0, self.width)
                self.resume(energies[row], energies[row])
                self.run(limit, cython.NULL)
                outcome[0, row], outcome[1, row] = (
                    self.steps,
                    self.members[max(self.factor.size - 1, 0)] if self.steps else -1,
                )
        return result

    @cython.cfunc
    @cython.nogil
    def resume(self, energy: float, response_energy: float) -> cython.void:
        self.energy, self.measured_energy, self.response_energy = energy, energy, response_energy
        self.coefficient_energy, self.drift = dot(self.b, self.b, self.width) if self.steps else 0.0, 0.0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def run(self, limit: Index, log: Reals) -> cython.int:
        c, width = self.c, self.width
        while True:
            if self.energy <= self.goal + self.drift:
                return FINISHED
            # An energy kept by subtraction has lost its digits once it has fallen this far.
            if log != cython.NULL and self.energy < 1e-5 * self.measured_energy:
                return STALE
            if self.steps >= limit:
                return PAUSED
            size = self.factor.size
            for i in range(size):
                c[self.members[i]] = 0.0
            scores = self.scores if self.has_thresholds else c
            if self.has_thresholds:
                for j in range(width):
                    scores[j] = max(fabs(c[j]) - self.thresholds[j], 0.0)
            self.atom = atom = first_largest(scores, width)
            if not fabs(scores[atom]) > rounding_level(self.response_energy + self.coefficient_energy):
                return FINISHED
            if self.slots[atom] < 0:
                return NEEDS_ROW
            score, row = fabs(scores[atom]), self.rows + self.slots[atom] * self.stride
            if self.refits:
                if size == self.factor.stride:
                    with cython.gil:
                        self.factor.reserve(size + 32)
                for i in range(size):
                    self.column[i] = row[self.members[i]]
                square = remainder(self.factor.upper, self.factor.stride, size, self.column, 1.0)
                if square < 1e-6:
                    return NEEDS_PIVOT
                increment = self.extend(sqrt(square))
            else:
                increment, self.members[0] = copysign(score, c[atom]), atom
                self.energy -= increment * (2 * c[atom] - increment)
                self.change(atom, increment)
                add_scaled(c, -increment, row, width)
            self.record(log, increment, score)
            if log != cython.NULL:
                log += 4
            if not self.follows:
                return STALE

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def change(self, atom: Index, increment: float) -> cython.void:
        self.coefficient_energy += increment * (2 * self.b[atom] + increment)
        self.b[atom] += increment

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def extend(self, pivot: float) -> float:
        """Add the picked atom to the factor and refit; return its coefficient."""
        size, column = self.factor.size, self.column
        append(self.factor.upper, self.factor.stride, size, column, pivot)
        along = self.c[self.atom] / pivot
        self.energy -= along * along
        # The chosen atoms were orthogonal to the residual, so -d = (inverse(R) column, -1) * increment.
        backward(self.factor.upper, self.factor.stride, size, column)
        column[size], increment = -1.0, along / pivot
        self.members[size], self.member_slots[size] = self.atom, self.slots[self.atom]
        self.factor.size = size + 1
        for i in range(size + 1):
            column[i] *= increment
            self.change(self.members[i], -column[i])
        if self.follows:
            add_rows(self.c, self.rows, self.stride, self.member_slots, column, size + 1, self.width)
        return increment

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def record(self, log: Reals, increment: float, score: float) -> cython.void:
        self.steps += 1
        self.drift = 1e-11 * self.measured_energy if self.goal > -INFINITY else 0.0
        if log != cython.NULL:
            log[0], log[1], log[2], log[3] = self.atom, increment, max(self.energy, 0.0), score


def inspect_pursuits(values: Table, correlations: Table, thresholds: Vector, energies: Vector) -> object:
    """For each row, in unit atoms: the largest |c|, the best score, the largest |c| on the support, and
    the rounding level."""
    result = np.empty((4, energies.shape[0]))
    out: cython.double[:, ::1] = result
    width, limits = thresholds.shape[0], reals(thresholds)
    buffer = np.empty(2 * width)
    scores = reals(buffer)
    with cython.nogil:
        for row in range(energies.shape[0]):
            b, c = row_of(values, row), row_of(correlations, row)
            for j in range(width):
                scores[j] = max(fabs(c[j]) - limits[j], 0.0)
                scores[width + j] = c[j] if b[j] != 0 else 0.0
            out[0, row], out[1, row] = largest_magnitude(c, width), largest_magnitude(scores, width)
            out[2, row] = largest_magnitude(scores + width, width)
            out[3, row] = rounding_level(energies[row] + dot(b, b, width))
    return result
