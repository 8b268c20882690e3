"""Pursuits of signals that each have their own row weights, and so share no Gram matrix.

After every move the residual is formed afresh on the rows that were seen, and correlated with all the atoms
in single precision. Every correlation that might be the greatest is then taken again in double precision. So
the pursuit's picks and its figures are those that double precision would give, for half the reading.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt

from sparsefit.kernels.source.pursuit import (
    NEEDS_ROW,
    Pursuit,
    SignalFigures,
    figure_table,
    rounding_level,
    usable,
)
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    add_rows,
    add_scaled,
    copy,
    dot,
    fill,
    first_largest,
    integers,
    largest_magnitude,
    next_line,
    reals,
    row_of,
    total_of,
)

# A column is centred through its products only while its length falls by no more than this factor.
MOST_CENTRING = cython.declare(cython.const[cython.double], 8)
# Seen by less than this share of its squared length, a column might underflow in single precision.
LEAST_SEEN = cython.declare(cython.const[cython.double], 1e-24)
SINGLE_ROUNDING = cython.declare(cython.const[cython.double], 2.0**-24)  # the most that float32 rounds by


@cython.final
@cython.cclass
class MaskedPursuit:
    """`columns` has a row for each atom, of a length near 1 or 0. `rounded` is its transpose in float32."""

    loop: Pursuit
    columns: Reals
    column_stride: Index
    rounded: cython.p_float
    rounded_stride: Index
    height: Index
    width: Index
    centres: cython.bint
    # By row seen. Vectors are multiplied by the roots of the weights.
    seen: Index
    rows: Integers
    roots: Reals
    response: Reals
    residual: Reals
    factors: Reals
    # The unit atoms that have been used, in the form of those vectors, and one more for a trial.
    units: Reals
    used: Integers
    used_count: Index
    trial: Index  # the atom that follows those, or -1
    largest: float  # of the correlations
    # By column.
    places: Integers  # among the `units`, or -1
    means: Reals
    inverse_norms: Reals
    values: Reals
    rough: cython.p_float
    _buffers: object

    def __init__(
        self,
        columns: Table,
        rounded: cython.float[:, :],
        refits: cython.bint,
        positive: cython.bint,
        centres: cython.bint,
        most_steps: Index,
    ) -> None:
        width, height = columns.shape[0], columns.shape[1]
        self.width, self.height, self.centres = width, height, centres
        self.loop = Pursuit(np.zeros((1, width)), np.full(width, -1), np.zeros(width), refits, 0.0, positive)
        self.loop.follows = False
        self.columns, self.column_stride = row_of(columns, 0), columns.strides[0] // 8
        self.rounded, self.rounded_stride = cython.address(rounded[0, 0]), rounded.strides[0] // 4
        whole = np.full(height + 2 * width + 1, -1)
        real = np.zeros((min(most_steps, width) + 6) * height + 3 * width + 16)
        self._buffers = columns, rounded, whole, real
        self.rows = integers(whole)
        self.places, self.used = self.rows + height, self.rows + height + width
        self.rough = cython.cast(cython.p_float, next_line(reals(real)))
        self.inverse_norms = next_line(reals(real) + width + 8)
        self.values = self.inverse_norms + width
        self.roots = self.values + width
        self.response, self.residual = self.roots + height, self.roots + 2 * height
        self.factors, self.units = self.roots + 3 * height, self.roots + 4 * height

    def run_each(
        self,
        responses: Table,
        weights: Table,
        squares: Table,
        means: Table,
        limits: IndexVector,
        goals: Vector,
        scales: Vector,
        out: Table,
    ) -> object:
        """One signal per row, with its weights, and the columns' weighted sums of squares and means.

        `out` gets the coefficients times `scales`, and may be `squares`. Return the figures by name.
        """
        table, by_name = figure_table(responses.shape[0])
        results = cython.cast(cython.pointer[SignalFigures], reals(table))
        with cython.nogil:
            for row in range(responses.shape[0]):
                figures, coefficients = results + row, row_of(out, row)
                self.means = row_of(means, row)
                figures.mean = self.gather(row_of(responses, row), row_of(weights, row))
                figures.null_energy = dot(self.response, self.response, self.seen)
                figures.peak = largest_magnitude(self.response, self.seen)
                is_safe = self.measure_atoms(row_of(squares, row))
                self.pursue(limits[row] if is_safe else 0, goals[row], figures)
                figures.is_doubtful = self.loop.is_refitting or not is_safe
                fill(coefficients, 0.0, self.width)
                for i in range(self.used_count):
                    atom = self.used[i]
                    value = self.values[atom] * self.inverse_norms[atom]
                    coefficients[atom], self.places[atom] = value * scales[atom], -1
                    figures.offset += value * self.means[atom]
                    figures.offset_size += fabs(value * self.means[atom])
        return by_name

    @cython.cfunc
    @cython.nogil
    def gather(self, response: Reals, weights: Reals) -> float:
        """Take up a signal's rows that have weight. Return the mean that is taken from it."""
        seen: Index = 0
        rows, roots, own = self.rows, self.roots, self.response
        for i in range(self.height):
            rows[seen], roots[seen], own[seen] = i, weights[i], response[i]
            seen += weights[i] > 0
        self.seen, self.used_count, self.trial = seen, 0, -1
        origin, shift = 0.0, 0.0
        if self.centres and seen:
            # Measured from one of its own values, a constant response centres to exact zeros.
            origin = own[first_largest(roots, seen)]
            for i in range(seen):
                own[i] -= origin
            shift = dot(own, roots, seen) / total_of(roots, seen)
        for i in range(seen):
            roots[i] = sqrt(roots[i])
            own[i] = (own[i] - shift) * roots[i]
        return origin + shift

    @cython.cfunc
    @cython.nogil
    def is_constant(self, atom: Index, value: float) -> cython.bint:
        column = self.columns + atom * self.column_stride
        for i in range(self.seen):  # noqa: SIM110  A generator would need the GIL.
            if column[self.rows[i]] != value:
                return False
        return True

    @cython.cfunc
    @cython.nogil
    def measure_atoms(self, squares: Reals) -> cython.bint:
        """Find the inverse norms on the rows seen. Return whether all are as precise as the method needs."""
        total, heaviest = dot(self.roots, self.roots, self.seen), largest_magnitude(self.roots, self.seen)
        least, means, inverse_norms = LEAST_SEEN * heaviest * heaviest, self.means, self.inverse_norms
        share = 1 / (MOST_CENTRING * MOST_CENTRING)
        doubts: Index = 0
        for j in range(self.width):
            square = squares[j] - total * means[j] * means[j]
            is_clear: cython.bint = square > least + share * squares[j]
            inverse = 1 / sqrt(fabs(square))
            inverse_norms[j] = inverse if is_clear else 0.0
            doubts += not is_clear
        for j in range(self.width if doubts and self.seen else 0):
            if inverse_norms[j] == 0:
                value = self.columns[j * self.column_stride + self.rows[0]] if self.centres else 0.0
                if not self.is_constant(j, value):
                    return False
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def unit(self, atom: Index) -> Reals:
        """The atom as a unit vector. Unless it is in use, that lasts only until the next is asked for."""
        if self.places[atom] >= 0:
            return self.units + self.places[atom] * self.height
        unit = self.units + self.used_count * self.height
        column = self.columns + atom * self.column_stride
        mean, inverse_norm, rows, roots = self.means[atom], self.inverse_norms[atom], self.rows, self.roots
        for i in range(self.seen if atom != self.trial else 0):
            unit[i] = (column[rows[i]] - mean) * roots[i] * inverse_norm
        self.trial = atom
        return unit

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def correlation(self, atom: Index) -> float:
        """As much of it as the atom's coefficient may follow."""
        found = dot(self.unit(atom), self.residual, self.seen)
        return usable(found, self.values[atom]) if self.loop.positive else found

    @cython.cfunc
    @cython.nogil
    def observe(self) -> float:
        """Form the residual and the loop's correlations, and return the energy."""
        seen, width, values = self.seen, self.width, self.values
        residual, factors = self.residual, self.factors
        c, rough, inverse_norms = self.loop.c, self.rough, self.inverse_norms
        copy(residual, self.response, seen)
        for i in range(self.used_count):
            add_scaled(residual, -values[self.used[i]], self.units + i * self.height, seen)
        if self.centres and seen:
            # What rounding left along the constant would be magnified by the columns' means.
            along = dot(residual, self.roots, seen) / dot(self.roots, self.roots, seen)
            add_scaled(residual, -along, self.roots, seen)
        energy = dot(residual, residual, seen)
        size = sqrt(energy) * largest_magnitude(self.roots, seen)
        self.largest = 0.0
        if not size > 0:
            fill(c, 0.0, width)
            return energy
        inverse, roots = 1 / size, self.roots
        for i in range(seen):
            factors[i] = residual[i] * roots[i] * inverse
        fill(rough, 0.0, width)
        add_rows(rough, self.rounded, self.rounded_stride, self.rows, factors, seen, width)
        for j in range(width):
            c[j] = rough[j] * size * inverse_norms[j]
        if self.loop.positive:
            for j in range(width):
                c[j] = usable(c[j], values[j])
        # By Cauchy and Schwarz, a sum of that many rounded products errs by less than this.
        error = (seen + 4) * SINGLE_ROUNDING * sqrt(energy) * (MOST_CENTRING if self.centres else 1.0)
        best = first_largest(c, width)
        least = fabs(c[best]) - 2 * error
        rivals: Index = -1
        for j in range(width):
            rivals += fabs(c[j]) >= least
        for j in range(0 if rivals else best, width if rivals else best + 1):
            if fabs(c[j]) >= least:
                c[j] = self.correlation(j)
                self.largest = max(self.largest, fabs(c[j]))
        for i in range(self.loop.idle_count):
            c[self.loop.idle[i]] = self.correlation(self.loop.idle[i])
        return energy

    @cython.cfunc
    @cython.nogil
    def use(self, atom: Index) -> cython.void:
        """Put the atom in use, and give the loop the entries of its Gram row that a refit reads."""
        unit = self.unit(atom)
        if self.places[atom] < 0:
            self.places[atom], self.used[self.used_count] = self.used_count, atom
            self.used_count, self.trial = self.used_count + 1, -1
        for i in range(self.loop.factor.size):
            member = self.loop.members[i]
            self.loop.rows[member] = dot(unit, self.units + self.places[member] * self.height, self.seen)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def pursue(self, limit: Index, goal: float, figures: cython.pointer[SignalFigures]) -> cython.int:
        self.loop.begin(self.values, goal)
        while True:
            self.loop.resume(self.observe(), figures.null_energy)
            # The loop has no rows, so it stops at each atom that it wants.
            if self.loop.run(limit, cython.NULL) != NEEDS_ROW:
                break
            self.use(self.loop.atom)
            if not self.loop.move(self.loop.rows, cython.NULL):
                break
        figures.iterations, figures.last_atom = self.loop.steps, self.loop.last + 1
        figures.residual_energy, figures.largest_correlation = self.loop.energy, self.largest
        for i in range(self.loop.factor.size):
            figures.orthogonality = max(figures.orthogonality, fabs(self.correlation(self.loop.members[i])))
        if self.loop.steps and not self.loop.refits:
            figures.orthogonality = fabs(self.correlation(self.loop.last))
        figures.rounding_level = rounding_level(
            figures.null_energy + dot(self.values, self.values, self.width)
        )
        return 0
