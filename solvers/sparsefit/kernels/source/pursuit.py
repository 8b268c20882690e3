"""The greedy loop of mp, omp and penalized-mp, on correlations with unit atoms.

A step picks the first atom with the greatest max(|c| - threshold, 0), changes b by d, and sets c -= G d.
For mp and penalized-mp, d touches that atom alone; for omp it refits all the chosen atoms.

Under b >= 0 a correlation counts only in a direction that its coefficient may take. mp cuts its increment
short at zero. omp refits as Lawson and Hanson do: an atom whose coefficient would turn negative leaves the
factor and is idle, and the step is over once no idle atom has a positive correlation.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, copysign, fabs, sqrt

from sparsefit.kernels.source.cholesky import Factor, append, backward, forward, remove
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
FINISHED = cython.declare(cython.const[cython.int], 0)  # as far as the running figures can tell
PAUSED = cython.declare(cython.const[cython.int], 1)
NEEDS_ROW = cython.declare(cython.const[cython.int], 2)
NEEDS_PIVOT = cython.declare(cython.const[cython.int], 3)
STALE = cython.declare(cython.const[cython.int], 4)  # the running figures must be measured afresh
REASONS = ("finished", "paused", "needs-row", "needs-pivot", "stale")
# Below this squared distance from the span of the members, Gram entries have lost too much of it.
LEAST_SQUARED_PIVOT = cython.declare(cython.const[cython.double], 1e-6)
# An energy that is kept by subtraction is trusted to this share of the one last measured.
ENERGY_DRIFT = cython.declare(cython.const[cython.double], 1e-11)
# It has lost its digits once it is below this share.
STALE_ENERGY = cython.declare(cython.const[cython.double], 1e-5)
PURSUIT_LIMITS = LEAST_SQUARED_PIVOT, ENERGY_DRIFT, STALE_ENERGY  # for the loops in Python
# Of one signal. `mean` and `peak` are its response's, and `offset` is what the columns' means add to its fit.
SignalFigures = cython.struct(
    iterations=cython.double,
    last_atom=cython.double,
    is_doubtful=cython.double,
    null_energy=cython.double,
    mean=cython.double,
    residual_energy=cython.double,
    largest_correlation=cython.double,
    orthogonality=cython.double,
    rounding_level=cython.double,
    offset=cython.double,
    offset_size=cython.double,
    peak=cython.double,
)


def figure_table(count: Index) -> tuple[object, object]:
    """The `SignalFigures` of that many signals, all zero: in one flat array, and by name."""
    blank = cython.declare(SignalFigures, SignalFigures(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
    names = list(cython.cast(object, blank))
    table = np.zeros((count, len(names)))
    return table.reshape(-1), dict(zip(names, table.T, strict=True))


@cython.ccall
@cython.inline
@cython.nogil
def rounding_level(squares: float) -> float:
    """The correlation that counts as zero, given ||y||^2 + sum_j (b_j*||a_j||)^2."""
    return 64 * EPSILON * sqrt(squares)


@cython.cfunc
@cython.inline
@cython.nogil
def usable(correlation: float, value: float) -> float:
    """Under b >= 0, as much of a correlation as its coefficient may follow."""
    return correlation if value > 0 else max(correlation, 0.0)


@cython.final
@cython.cclass
class Pursuit:
    """`rows[slots[j]]` is row j of the unit atoms' Gram matrix, or `slots[j]` is -1."""

    factor = cython.declare(Factor, visibility="readonly")
    chosen = cython.declare(object, visibility="readonly")
    steps = cython.declare(Index, visibility="readonly")
    moves = cython.declare(Index, visibility="readonly")  # of the coefficients; a step may take several
    atom = cython.declare(Index, visibility="readonly")  # the one picked last, taken or not
    energy = cython.declare(cython.double, visibility="readonly")
    # Whether steps update c from Gram rows. If not, the caller must restart after every step.
    follows = cython.declare(cython.bint, visibility="public")
    has_thresholds = cython.declare(cython.bint, visibility="public")
    refits: cython.bint
    positive: cython.bint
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
    # The step under way: its atom and score, and the idle atoms that may yet return within it.
    picked: Index
    last: Index  # the atom of the last step that is over
    picked_score: float
    is_refitting: cython.bint
    returns_left: Index
    idle: Integers
    idle_count: Index
    feasible: Reals  # by position in the factor, the last coefficients of which none was negative
    spare: Reals  # for the correlations of a batch
    _buffers: object
    _state: object

    def __init__(
        self,
        rows: Table,
        slots: IndexVector,
        thresholds: Vector,
        refits: cython.bint,
        goal: float,
        positive: cython.bint = False,
    ) -> None:
        width = slots.shape[0]
        whole, real = np.empty(3 * width + 3, np.int64), np.zeros(4 * width + 10)
        self._buffers, self.chosen, self.factor = (rows, slots, thresholds, real), whole, Factor()
        self.rows, self.slots, self.thresholds = row_of(rows, 0), integers(slots), reals(thresholds)
        self.stride = rows.strides[0] // 8
        self.width, self.refits, self.goal, self.follows = width, refits, goal * (1 + 8 * EPSILON), True
        self.has_thresholds = largest_magnitude(self.thresholds, width) > 0
        self.members, self.scores = integers(whole), reals(real)
        self.member_slots, self.column = self.members + width + 1, self.scores + width
        self.idle, self.feasible = self.member_slots + width + 1, self.column + width + 1
        self.positive, self.spare = positive, next_line(self.feasible + width + 1)

    def restart(self, values: Vector, correlation: Vector, energy: float, response_energy: float) -> None:
        """Go on from figures measured on a real residual. It works in both arrays."""
        self._state = values, correlation
        self.b, self.c = reals(values), reals(correlation)
        self.resume(energy, response_energy)

    def adopt(self, factor: Factor, members: IndexVector, steps: Index) -> None:
        """Go on from steps that were taken elsewhere. The factor of these members is that one's corner."""
        self.factor = factor
        self.steps, factor.size = steps, members.shape[0]
        for i in range(members.shape[0]):
            self.members[i], self.member_slots[i] = members[i], self.slots[members[i]]

    def advance(self, limit: Index, log: Table) -> object:
        """Step until there have been `limit` steps in all, logging (atom, increment, energy, score)."""
        with cython.nogil:
            reason = self.run(limit, row_of(log, 0))
        return REASONS[reason]

    def accept_pivot(self, column: Vector, pivot: float, log: Table) -> None:
        """Take the omp step that `advance` left, with a column of the factor found from real atoms."""
        for i in range(self.factor.size):
            self.column[i] = column[i]
        increment = self.refit(pivot)
        if not self.is_refitting:
            self.record(row_of(log, 0), increment)

    def solve(self, side: Vector, both: cython.bint) -> object:
        """Return inverse(R') side, or inverse(R'R) side."""
        result = np.array(side)
        forward(self.factor.upper, self.factor.stride, self.factor.size, reals(result), 1)
        if both:
            backward(self.factor.upper, self.factor.stride, self.factor.size, reals(result))
        return result

    def run_each(
        self,
        gradients: Table,
        inverse_norms: Vector,
        energies: Vector,
        thresholds: Table,
        limits: IndexVector,
        goals: Vector,
        out: Table,
    ) -> object:
        """Pursue one signal per row from zero; return each one's steps and last atom."""
        result = np.empty((2, energies.shape[0]), np.int64)
        outcome: Index[:, ::1] = result
        with cython.nogil:
            for row in range(energies.shape[0]):
                self.begin(row_of(out, row), goals[row])
                if thresholds.shape[0] > 1:
                    self.thresholds, self.has_thresholds = row_of(thresholds, row), True
                gradient, c = row_of(gradients, row), self.c
                for j in range(self.width):
                    c[j] = gradient[j] * inverse_norms[j]
                self.resume(energies[row], energies[row])
                self.run(limits[row], cython.NULL)
                if self.is_refitting:  # It met an atom that needs care, and has no whole step to show.
                    self.begin(self.b, goals[row])
                outcome[0, row], outcome[1, row] = self.steps, self.last
        return result

    @cython.cfunc
    @cython.nogil
    def begin(self, values: Reals, goal: float) -> cython.void:
        """Turn to another signal of a batch. The caller fills in c, and resumes."""
        self.b, self.c, self.goal = values, self.spare, goal * (1 + 8 * EPSILON)
        self.steps, self.last, self.factor.size, self.idle_count, self.is_refitting = 0, -1, 0, 0, False
        fill(values, 0.0, self.width)

    @cython.cfunc
    @cython.nogil
    def resume(self, energy: float, response_energy: float) -> cython.void:
        self.energy, self.measured_energy, self.response_energy = energy, energy, response_energy
        self.coefficient_energy, self.drift = dot(self.b, self.b, self.width) if self.steps else 0.0, 0.0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def run(self, limit: Index, log: Reals) -> cython.int:
        while True:
            if self.is_refitting:
                self.atom = self.returning()
                if self.atom < 0:
                    self.is_refitting = False
                    self.record(log, self.b[self.picked])
                    if log != cython.NULL:
                        log += 4
                    continue
            elif self.energy <= self.goal + self.drift:
                return FINISHED
            elif log != cython.NULL and self.energy < STALE_ENERGY * self.measured_energy:
                return STALE
            elif self.steps >= limit:
                return PAUSED
            elif not self.pick():
                return FINISHED
            if self.slots[self.atom] < 0:
                return NEEDS_ROW
            if not self.move(self.rows + self.slots[self.atom] * self.stride, log):
                return NEEDS_PIVOT
            if log != cython.NULL and not self.is_refitting:
                log += 4
            if not self.follows:
                return STALE

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def move(self, row: Reals, log: Reals) -> cython.int:
        """Take `atom`, which has this Gram row. Return False if it is too near the span of the members."""
        atom, c = self.atom, self.c
        if self.refits:
            square: float = self.factor.next_column(row, self.members, self.column, 1.0)
            if square < LEAST_SQUARED_PIVOT:
                return False
            increment = self.refit(sqrt(square))
        else:
            increment = copysign(self.picked_score, c[atom])
            if self.positive:
                increment = max(increment, -self.b[atom])
            self.energy -= increment * (2 * c[atom] - increment)
            self.change(atom, increment)
            self.moves += 1
            if self.follows:
                add_scaled(c, -increment, row, self.width)
        if not self.is_refitting:
            self.record(log, increment)
        return True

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
    def refit(self, pivot: float) -> float:
        """Refit with `atom` among the members. Return the coefficient of the step's own atom."""
        self.moves += 1
        if not self.positive:
            return self.extend(pivot)
        for i in range(self.factor.size):
            self.feasible[i] = self.b[self.members[i]]
        self.feasible[self.factor.size] = 0.0
        self.extend(pivot)
        for i in range(self.idle_count - 1, -1, -1):
            if self.idle[i] == self.atom:
                self.idle_count -= 1
                self.idle[i] = self.idle[self.idle_count]
        while self.release_blocker():
            pass
        self.is_refitting = self.idle_count > 0
        return self.b[self.picked]

    @cython.cfunc
    @cython.nogil
    def release_blocker(self) -> cython.bint:
        """Move `feasible` towards b until a coefficient is zero, and refit without that atom, if any.

        With g the atom's column of inverse(G), the refit takes b[atom]/g[atom]*g from b.
        """
        size, feasible, column = self.factor.size, self.feasible, self.column
        share: float = INFINITY
        blocker: Index = -1
        for i in range(size):
            value = self.b[self.members[i]]
            if value <= 0:
                reach = feasible[i] / (feasible[i] - value) if feasible[i] > 0 else 0.0
                if reach < share:
                    share, blocker = reach, i
        if blocker < 0:
            return False
        for i in range(size):
            feasible[i] += share * (self.b[self.members[i]] - feasible[i])
            column[i] = i == blocker
        forward(self.factor.upper, self.factor.stride, size, column, 1)
        atom = self.members[blocker]
        scale = self.b[atom] / dot(column, column, size)
        backward(self.factor.upper, self.factor.stride, size, column)
        self.energy += scale * self.b[atom]
        for i in range(size):
            column[i] *= scale
            self.change(self.members[i], -column[i])
        if self.follows:
            add_rows(self.c, self.rows, self.stride, self.member_slots, column, size, self.width)
        remove(self.factor.upper, self.factor.stride, size, blocker, column)
        for i in range(blocker, size - 1):
            self.members[i], self.member_slots[i] = self.members[i + 1], self.member_slots[i + 1]
            feasible[i] = feasible[i + 1]
        self.factor.size, self.b[atom], self.idle[self.idle_count] = size - 1, 0.0, atom
        self.idle_count += 1
        if self.has_thresholds:  # They mark atoms that were within the span, which has now shrunk.
            fill(self.thresholds, 0.0, self.width)
            self.has_thresholds = False
        return True

    @cython.cfunc
    @cython.nogil
    def returning(self) -> Index:
        """The idle atom with the greatest positive correlation, or -1."""
        best: Index = -1
        least = rounding_level(self.response_energy + self.coefficient_energy)
        self.returns_left -= 1
        for i in range(self.idle_count if self.returns_left > 0 else 0):
            atom = self.idle[i]
            if self.c[atom] - self.thresholds[atom] > least:
                best, least = atom, self.c[atom]
        return best

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def pick(self) -> cython.bint:
        """Begin a step. Return whether the best atom's score is above the rounding level."""
        b, c, thresholds, width = self.b, self.c, self.thresholds, self.width
        for i in range(self.factor.size):
            c[self.members[i]] = 0.0
        scores = self.scores if self.has_thresholds or self.positive else c
        if self.positive:
            for j in range(width):
                scores[j] = max(fabs(usable(c[j], b[j])) - thresholds[j], 0.0)
        elif self.has_thresholds:
            for j in range(width):
                scores[j] = max(fabs(c[j]) - thresholds[j], 0.0)
        self.atom = self.picked = first_largest(scores, width)
        self.picked_score = fabs(scores[self.atom])
        # Each return lowers the energy, so only rounding could make them go on for ever.
        self.returns_left = 16 * (self.factor.size + self.idle_count + 1)
        return self.picked_score > rounding_level(self.response_energy + self.coefficient_energy)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def record(self, log: Reals, increment: float) -> cython.void:
        self.steps += 1
        self.last = self.picked
        self.drift = ENERGY_DRIFT * self.measured_energy if self.goal > -INFINITY else 0.0
        if log != cython.NULL:
            log[0], log[1], log[2], log[3] = self.picked, increment, max(self.energy, 0.0), self.picked_score


def may_score(
    levels: Vector,
    correlations: Table,
    radii: Vector,
    sizes: Vector,
    inverse_norms: Vector,
    thresholds: Vector,
) -> object:
    """Mark the atoms whose score may reach levels[k] in some row k. A NaN means that it may.

    There, column j's correlation is within radii[j]*sizes[k] of the truth.
    """
    result = np.zeros(radii.shape[0], np.int64)
    marks = integers(result)
    with cython.nogil:
        for row in range(levels.shape[0]):
            c, size, level = row_of(correlations, row), sizes[row], levels[row]
            for j in range(radii.shape[0]):
                marks[j] |= not (fabs(c[j]) + radii[j] * size) * inverse_norms[j] - thresholds[j] < level
    return result


def inspect_pursuits(values: Table, correlations: Table, thresholds: Table, energies: Vector) -> object:
    """For each row, in unit atoms: the largest |c|, the best score, the largest |c| on the support, and
    the rounding level."""
    result = np.empty((4, energies.shape[0]))
    out: cython.double[:, ::1] = result
    width = thresholds.shape[1]
    buffer = np.empty(2 * width)
    scores = reals(buffer)
    with cython.nogil:
        for row in range(energies.shape[0]):
            b, c, limits = row_of(values, row), row_of(correlations, row), row_of(thresholds, row)
            for j in range(width):
                scores[j] = max(fabs(c[j]) - limits[j], 0.0)
                scores[width + j] = c[j] if b[j] != 0 else 0.0
            out[0, row], out[1, row] = largest_magnitude(c, width), largest_magnitude(scores, width)
            out[2, row] = largest_magnitude(scores + width, width)
            out[3, row] = rounding_level(energies[row] + dot(b, b, width))
    return result
