"""omp for many signals on one Gram matrix G of unit atoms. Its picks are those of `Pursuit`.

Nearly all the work is c = c0 - G b for every atom, which is done in single precision. That settles a pick
only if one atom leads by twice the bound on the error. Otherwise c is formed again in double precision.

In place of the Cholesky factor R it keeps T = inverse(R), whose products need not wait for one another as
the entries of a triangular solve do. Column k of T holds the coefficients of the k-th orthonormal direction.

Sums that should stay in registers are never cleared or copied as they are. GCC would call that `memset` or
`memcpy`, and without AVX-512 send them through memory: hence the changes of sign on the way in or out.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, fabsf, sqrt

from sparsefit.kernels.source.pursuit import (
    ENERGY_DRIFT,
    LEAST_SQUARED_PIVOT,
    SINGLE_ROUNDING,
    SignalFigures,
    figure_table,
    rounding_level,
)
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    add_rows,
    copy,
    dot,
    dot_rows,
    fill,
    first_largest,
    integers,
    largest_magnitude,
    next_line,
    reals,
    row_of,
)


@cython.cfunc
@cython.inline
@cython.nogil
def combine_negated(out: Reals, table: Reals, stride: Index, factors: Reals, size: Index) -> cython.void:
    """out = -factors @ table[:size], to the first multiple of 32 past `size`."""
    sums = cython.declare(cython.double[32])
    for first in range(0, size + 1, 32):
        for j in range(32):
            sums[j] = factors[0] * table[first + j] if size else 0.0
        for i in range(1, size):
            for j in range(32):
                sums[j] += factors[i] * table[i * stride + first + j]
        for j in range(32):
            out[first + j] = -sums[j]


@cython.final
@cython.cclass
class BatchOmp:
    """`rounded` is `gram` in float32, with zeros after each row up to a multiple of 64.

    The `atoms` are rows, and carry the roots of any row weights.
    """

    gram: Reals
    gram_stride: Index
    rounded: cython.p_float
    rounded_stride: Index
    atoms: Reals
    atom_stride: Index
    height: Index
    width: Index
    capacity: Index  # the most steps
    place_mask: cython.int  # the bits that an atom's number takes
    # The signal under way.
    length: float
    size: Index
    residual: Reals
    # By atom. `rough` and `rough_start` are |c| and c0 over `length`.
    start: Reals
    c: Reals
    rough_start: cython.p_float
    rough: cython.p_float
    # By step. Vectors and rows have `stride` entries, and are zero past `size`.
    stride: Index
    members: Integers
    inverse: Reals
    transpose: Reals
    values: Reals
    side: Reals
    column: Reals
    change: Reals
    rough_factors: cython.p_float  # values/length
    _buffers: object

    def __init__(self, gram: Table, rounded: cython.float[:, :], atoms: Table, capacity: Index) -> None:
        width, height, stride = atoms.shape[0], atoms.shape[1], capacity // 32 * 32 + 32
        self.width, self.height, self.capacity, self.stride = width, height, capacity, stride
        self.gram, self.gram_stride = row_of(gram, 0), gram.strides[0] // 8
        self.rounded, self.rounded_stride = cython.address(rounded[0, 0]), rounded.strides[0] // 4
        self.atoms, self.atom_stride = row_of(atoms, 0), atoms.strides[0] // 8
        self.place_mask = (1 << int(width - 1).bit_length()) - 1
        whole = np.zeros(stride, np.int64)
        real = np.zeros((2 * capacity + 5) * stride + 2 * width + rounded.shape[1] + height + 48)
        self._buffers = gram, rounded, atoms, whole, real
        self.members, self.inverse = integers(whole), next_line(reals(real))
        self.transpose = self.inverse + capacity * stride
        self.values = self.transpose + capacity * stride
        self.side, self.column = self.values + stride, self.values + 2 * stride
        self.change, self.start = self.values + 3 * stride, self.values + 5 * stride
        self.rough_factors = cython.cast(cython.p_float, self.values + 4 * stride)
        self.c = next_line(self.start + width)
        self.residual = next_line(self.c + width)
        self.rough_start = cython.cast(cython.p_float, next_line(self.residual + height))
        self.rough = self.rough_start + rounded.shape[1]

    def run_each(
        self,
        gradients: Table,
        inverse_norms: Vector,
        responses: Table,
        energies: Vector,
        limits: IndexVector,
        goals: Vector,
        scales: Vector,
        means: Vector,
    ) -> object:
        """One signal per row. Return the compressed rows of coefficients times `scales`, and the figures."""
        count = energies.shape[0]
        table, by_name = figure_table(count)
        results = cython.cast(cython.pointer[SignalFigures], reals(table))
        row_starts, row_columns = np.zeros(count + 1, np.int64), np.empty(count * self.capacity, np.int64)
        row_values = np.empty(count * self.capacity)
        starts: Integers = integers(row_starts)
        columns: Integers = integers(row_columns)
        values: Reals = reals(row_values)
        end: Index = 0
        with cython.nogil:
            for row in range(count):
                self.begin(row_of(gradients, row), reals(inverse_norms), energies[row])
                self.pursue(min(limits[row], self.capacity), energies[row], goals[row])
                self.measure(row_of(responses, row), energies[row], results + row)
                end += self.write(columns + end, values + end, reals(scales))
                starts[row + 1] = end
                for i in range(starts[row], end):
                    results[row].offset += values[i] * means[columns[i]]
                    results[row].offset_size += fabs(values[i] * means[columns[i]])
        rows = row_starts, row_columns[:end].copy(), row_values[:end].copy()
        return rows, by_name

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def begin(self, gradient: Reals, inverse_norms: Reals, energy: float) -> cython.void:
        start, rough_start = self.start, self.rough_start
        self.size, self.length = 0, sqrt(energy) if energy > 0 else 1.0
        scale = 1 / self.length
        for j in range(self.width):
            start[j] = gradient[j] * inverse_norms[j]
            rough_start[j] = start[j] * scale
        fill(self.values, 0.0, self.stride)

    @cython.cfunc
    @cython.nogil
    def leader(self) -> Index:
        """Form the rough correlations, and return an atom whose own is the greatest or nearly so."""
        size, width, members, rough = self.size, self.width, self.members, self.rough
        rows, stride, start, factors = self.rounded, self.rounded_stride, self.rough_start, self.rough_factors
        scale = 1 / self.length
        for i in range(size):
            factors[i] = self.values[i] * scale
        sums = cython.declare(cython.float[64])  # They stay in registers, of which AVX2 has only sixteen.
        for turn in range(0, width, 64):
            # To and fro, so that a step begins with the entries that the last one left in the cache.
            left = (width - 1) // 64 * 64 - turn if size % 2 else turn
            for j in range(64):
                sums[j] = -start[left + j]
            for i in range(size):
                row, factor = rows + members[i] * stride + left, factors[i]
                # In two loops, or GCC would interleave the rows and then not vectorize.
                for j in range(32):
                    sums[j] += factor * row[j]
                for j in range(32, 64):
                    sums[j] += factor * row[j]
            for j in range(64):
                rough[left + j] = fabsf(sums[j])
        # As in `first_largest`, the last bits of each magnitude make way for its place.
        top: cython.int = 0
        place: cython.int
        for place in range(cython.cast(cython.int, width)):
            top = max(top, (cython.cast(cython.p_int, rough)[place] & ~self.place_mask) | place)
        return top & self.place_mask

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_clear(self, atom: Index) -> cython.bint:
        """Whether the rough correlations prove that the atom's is the greatest.

        Each has size + 1 terms, of at most |b_i|/length or 1, which are rounded at most size + 3 times.
        One more rounding covers the error of double precision, and another that of the comparison.
        """
        rough, terms = self.rough, self.length
        for i in range(self.size // 32 * 32 + 32):
            terms += fabs(self.values[i])
        error = (self.size + 5) * SINGLE_ROUNDING * terms / self.length
        least: cython.float = rough[atom] - 2 * error
        count: cython.int = 0
        for j in range(self.width):
            count += rough[j] >= least
        return count == 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather(self, atom: Index) -> float:
        """Put the atom's products with the members in `side`, and return its correlation."""
        side, members, values = self.side, self.members, self.values
        row, correlation = self.gram + atom * self.gram_stride, self.start[atom]
        for i in range(self.size):
            side[i] = row[members[i]]
            correlation -= side[i] * values[i]
        return correlation

    @cython.cfunc
    @cython.nogil
    def exact_leader(self) -> Index:
        for i in range(self.size):
            self.change[i] = -self.values[i]
        copy(self.c, self.start, self.width)
        add_rows(self.c, self.gram, self.gram_stride, self.members, self.change, self.size, self.width)
        return first_largest(self.c, self.width)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def solve(self) -> cython.void:
        """column = -T' side, and change = -T column, which solves the members' normal equations."""
        combine_negated(self.column, self.inverse, self.stride, self.side, self.size)
        combine_negated(self.change, self.transpose, self.stride, self.column, self.size)

    @cython.cfunc
    @cython.nogil
    def pursue(self, limit: Index, energy: float, goal: float) -> cython.void:
        """It stops short of an atom near the span of the members, or whose correlation may be rounding."""
        members, values, change, stride = self.members, self.values, self.change, self.stride
        level, drift = rounding_level(energy), ENERGY_DRIFT * energy
        magnification = 1.0  # of rounding by the normal equations: 1 + trace(inverse(G)) on the members
        for size in range(limit):
            if energy <= goal * (1 + 8 * EPSILON) + (drift if size else 0.0):
                return
            atom: Index = self.leader()
            correlation: float = self.gather(atom)  # First, so that the test runs while its entries arrive.
            if not self.is_clear(atom):
                atom = self.exact_leader()
                correlation = self.gather(atom)
            self.solve()
            padded = size // 32 * 32 + 32
            square = 1 - dot(self.column, self.column, padded)
            if not (fabs(correlation) > level * magnification and square >= LEAST_SQUARED_PIVOT):
                return
            scale = 1 / sqrt(square)
            along, direction = correlation * scale, self.transpose + size * stride
            for i in range(padded):
                direction[i] = ((1.0 if i == size else 0.0) - change[i]) * scale
                values[i] += along * direction[i]
            fill(self.inverse + size * stride, 0.0, stride)
            for i in range(size + 1):
                self.inverse[i * stride + size] = direction[i]
            members[size] = atom
            energy -= along * along
            magnification += dot(direction, direction, padded)
            self.size = size + 1

    @cython.cfunc
    @cython.nogil
    def observe(self, response: Reals) -> float:
        """Form the residual, and put the members' correlations in `side`. Return the largest."""
        for i in range(self.size):
            self.change[i] = -self.values[i]
        copy(self.residual, response, self.height)
        add_rows(
            self.residual, self.atoms, self.atom_stride, self.members, self.change, self.size, self.height
        )
        dot_rows(self.side, self.atoms, self.atom_stride, self.members, self.residual, self.size, self.height)
        return largest_magnitude(self.side, self.size)

    @cython.cfunc
    @cython.nogil
    def measure(self, response: Reals, energy: float, figures: cython.pointer[SignalFigures]) -> cython.void:
        """The figures of the real residual. An inexact refit is first refined."""
        size, residual, height = self.size, self.residual, self.height
        figures.orthogonality = self.observe(response)
        if figures.orthogonality > rounding_level(energy) / 4:
            self.solve()
            for i in range(size):
                self.values[i] += self.change[i]
            figures.orthogonality = self.observe(response)
        figures.iterations, figures.last_atom = size, self.members[size - 1] + 1 if size else 0
        figures.residual_energy = dot(residual, residual, height)
        figures.rounding_level = rounding_level(energy + dot(self.values, self.values, size))
        best: Index = self.leader()
        is_clear: cython.bint = self.is_clear(best)
        for j in range(best if is_clear else 0, best + 1 if is_clear else self.width):
            correlation = dot(self.atoms + j * self.atom_stride, residual, height)
            figures.largest_correlation = max(figures.largest_correlation, fabs(correlation))

    @cython.cfunc
    @cython.nogil
    def write(self, columns: Integers, values: Reals, scales: Reals) -> Index:
        """Put the nonzero coefficients in the order of their atoms, and return their number."""
        members, size = self.members, self.size
        for i in range(size):
            place: Index = 0
            for other in range(size):
                place += members[other] < members[i]
            columns[place], values[place] = members[i], self.values[i] * scales[members[i]]
        count: Index = 0
        for i in range(size):
            columns[count], values[count] = columns[i], values[i]
            count += values[i] != 0
        return count
