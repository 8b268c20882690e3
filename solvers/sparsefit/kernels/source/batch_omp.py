"""omp for many signals on one Gram matrix G of unit atoms. Its picks are those of `Pursuit`.

Nearly all the work is c = c0 - G b for every atom, which is done in 16-bit whole numbers. The atoms within
twice the bound on the error of the best are rivals, and double precision decides between them. If they are
many, all of c is formed in double precision, and later steps start from there on a finer scale.

In place of a Cholesky factor it keeps the inverse of G on the members as T D T', whose products need not wait
for one another as the entries of a triangular solve do. Column k of T holds the coefficients of what the k-th
member adds to the span of those before it, and D is one over that direction's squared length.

Sums that should stay in registers are never cleared or copied as they are. GCC would call that `memset` or
`memcpy`, and without AVX-512 send them through memory: hence the changes of sign on the way in or out.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, rint, sqrt

from sparsefit.kernels.source.pursuit import (
    ENERGY_DRIFT,
    LEAST_SQUARED_PIVOT,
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
    first_largest,
    integers,
    largest_magnitude,
    lined_up,
    next_line,
    reals,
    row_of,
)

Short = cython.typedef(cython.short)

STEP_BLOCK = cython.declare(cython.const[Index], 32)  # steps, whose sums stay in registers
ROUGH_BLOCK = cython.declare(cython.const[Index], 128)  # atoms, likewise
ROUGH_ONE = cython.declare(cython.const[cython.double], 2**15)  # an entry of G
# A residual's length, which no correlation exceeds. A factor counts twice, so one of that size just fits.
ROUGH_LENGTH = cython.declare(cython.const[cython.double], 16_000)
LEAST_ENERGY = cython.declare(cython.const[cython.double], 1e-300)  # that has all its digits
# Past this share of rivals, it is quicker to form all of c.
ATOMS_PER_RIVAL = cython.declare(cython.const[Index], 64)


def rough_gram(gram: Table) -> object:
    """G in units of 1/ROUGH_ONE, to within one, with zeros after each row up to a whole block."""
    width = gram.shape[0]
    stride = (width + ROUGH_BLOCK - 1) // ROUGH_BLOCK * ROUGH_BLOCK
    table = lined_up(width * stride // 4).view(np.int16).reshape(width, stride)
    table[:, width:] = 0
    rows: cython.short[:, ::1] = table
    for i in range(width):
        row = row_of(gram, i)
        for j in range(width):
            rows[i, j] = as_short(max(min(row[j] * ROUGH_ONE, ROUGH_ONE - 1), 1 - ROUGH_ONE))
    return table


@cython.cfunc
@cython.inline
@cython.nogil
def as_short(value: float) -> Short:
    return cython.cast(Short, cython.cast(cython.int, rint(value)))


@cython.cfunc
@cython.inline
@cython.nogil
def rough_product(factor: Short, entry: Short) -> Short:
    """factor*entry/(2*ROUGH_ONE), rounded down, which every x86-64 does in one instruction."""
    product: cython.int = factor * entry
    return cython.cast(Short, product >> 16)


@cython.cfunc
@cython.inline
@cython.nogil
def combine_negated(out: Reals, table: Reals, stride: Index, factors: Reals, size: Index) -> cython.void:
    """out = -factors @ table[:size], to the first whole block past `size`. The table must be finite."""
    sums = cython.declare(cython.double[32])
    leading = factors[0] if size else 0.0
    for block in range(size // STEP_BLOCK + 1):
        first = block * STEP_BLOCK
        for j in range(STEP_BLOCK):
            sums[j] = leading * table[first + j]
        for i in range(1, size):
            for j in range(STEP_BLOCK):
                sums[j] += factors[i] * table[i * stride + first + j]
        for j in range(STEP_BLOCK):
            out[first + j] = -sums[j]


@cython.cfunc
@cython.inline
@cython.nogil
def past(size: Index) -> Index:
    """The end of the block that holds the next step."""
    return (size // STEP_BLOCK + 1) * STEP_BLOCK


@cython.final
@cython.cclass
class BatchOmp:
    """`rounded` is `rough_gram(gram)`. The `atoms`, under 2^15, are rows with the roots of any weights."""

    gram: Reals
    gram_stride: Index
    rounded: cython.p_short
    rounded_stride: Index
    atoms: Reals
    atom_stride: Index
    height: Index
    width: Index
    capacity: Index  # the most steps
    inverse_norms: Reals
    # The signal under way.
    gradient: Reals  # c0, before it is divided by the atoms' norms
    size: Index
    residual: Reals
    scale: float  # of the rough correlations
    least: Short  # that a rival's may be
    # By atom.
    c: Reals
    rough_base: cython.p_short  # c at `base`
    rough: cython.p_short  # |c|
    # By step. Vectors and rows have `stride` entries.
    stride: Index
    members: Integers
    inverse: Reals  # T
    transpose: Reals  # D T'
    values: Reals  # zero past `size`, as `base` is
    side: Reals
    column: Reals
    change: Reals
    base: Reals  # the values at which c was last formed in double precision
    rough_factors: cython.p_short  # 2*(values - base)
    _buffers: object

    def __init__(self, gram: Table, rounded: cython.short[:, :], atoms: Table, capacity: Index) -> None:
        width, height, stride = atoms.shape[0], atoms.shape[1], past(capacity)
        self.width, self.height, self.capacity, self.stride = width, height, capacity, stride
        self.gram, self.gram_stride = row_of(gram, 0), gram.strides[0] // 8
        self.rounded, self.rounded_stride = cython.address(rounded[0, 0]), rounded.strides[0] // 2
        self.atoms, self.atom_stride = row_of(atoms, 0), atoms.strides[0] // 8
        whole = np.zeros(stride, np.int64)
        real = np.zeros((2 * capacity + 6) * stride + width + rounded.shape[1] + height + 48)
        self._buffers = gram, rounded, atoms, whole, real
        self.members, self.inverse = integers(whole), next_line(reals(real))
        self.transpose = self.inverse + capacity * stride
        self.values = self.transpose + capacity * stride
        self.side, self.column = self.values + stride, self.values + 2 * stride
        self.change, self.base = self.values + 3 * stride, self.values + 4 * stride
        self.rough_factors = cython.cast(cython.p_short, self.values + 5 * stride)
        self.c = self.values + 6 * stride
        self.residual = next_line(self.c + width)
        self.rough_base = cython.cast(cython.p_short, next_line(self.residual + height))
        self.rough = self.rough_base + rounded.shape[1]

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
        self.inverse_norms = reals(inverse_norms)
        with cython.nogil:
            for row in range(count):
                self.begin(row_of(gradients, row), energies[row])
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
    def begin(self, gradient: Reals, energy: float) -> cython.void:
        self.gradient, self.size = gradient, 0
        for i in range(self.stride):
            self.values[i] = self.base[i] = 0.0
        self.form_exactly(energy)

    @cython.cfunc
    @cython.nogil
    def form_exactly(self, energy: float) -> cython.void:
        """Form c, and make it the base of the rough correlations. The residual has at most that energy."""
        c, rough_base, gradient, inverse_norms = self.c, self.rough_base, self.gradient, self.inverse_norms
        for i in range(self.size):
            self.change[i], self.base[i] = -self.values[i], self.values[i]
        for j in range(self.width):
            c[j] = gradient[j] * inverse_norms[j]
        add_rows(c, self.gram, self.gram_stride, self.members, self.change, self.size, self.width)
        scale = self.scale = ROUGH_LENGTH / sqrt(energy) if energy > LEAST_ENERGY else 0.0
        for j in range(self.width):
            rough_base[j] = as_short(c[j] * scale)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def form_roughly(self) -> cython.bint:
        """Set `rough` and `least`, unless the values have moved too far from the base.

        The base errs by 1/2. A term errs by 1/4 for its factor, |factor|/(2*ROUGH_ONE) for its entry, and
        1/2 for its product, once 1/2 is added back. That addition is itself rounded by 1/2, and another 1/2
        covers near ties. Sums may wrap around on the way, but not at the end.
        """
        size, members, rough, factors = self.size, self.members, self.rough, self.rough_factors
        rows, stride, base = self.rounded, self.rounded_stride, self.rough_base
        values, earlier, scale = self.values, self.base, 2 * self.scale
        moved, overflows = 0.0, 0
        for i in range(past(size)):
            factor = (values[i] - earlier[i]) * scale
            factors[i] = as_short(factor)
            moved += fabs(factor)
            overflows += not fabs(factor) < ROUGH_ONE - 1
        if overflows:
            return False
        sums = cython.declare(cython.short[128])
        halves: Short = size // 2
        for turn in range(stride // ROUGH_BLOCK):
            # To and fro, so that a step begins with the entries that the last one left in the cache.
            left = stride - (turn + 1) * ROUGH_BLOCK if size % 2 else turn * ROUGH_BLOCK
            for j in range(ROUGH_BLOCK):
                sums[j] = halves - base[left + j]
            for i in range(size):
                row, own = rows + members[i] * stride + left, factors[i]
                # In two loops, or GCC would interleave the rows and then not vectorize.
                for j in range(64):
                    sums[j] += rough_product(own, row[j])
                for j in range(64, 128):
                    sums[j] += rough_product(own, row[j])
            for j in range(ROUGH_BLOCK):
                rough[left + j] = max(sums[j], cython.cast(Short, -sums[j]))
        top: Short = 0
        for j in range(stride // ROUGH_BLOCK * ROUGH_BLOCK):
            top = max(top, rough[j])
        error: float = 1.5 + 0.75 * size + moved / (2 * ROUGH_ONE)
        self.least = max(top - cython.cast(Index, 2 * error), 0)
        return self.least > halves  # which is all that the padding holds

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def last_rival(self, counted: cython.p_short) -> Index:
        """Take the last rival off the list. `counted` gets how many there were."""
        rough, least = self.rough, self.least
        count: Short = 0
        last: Short = 0
        place: Short = 0
        for j in range(self.rounded_stride // ROUGH_BLOCK * ROUGH_BLOCK):
            mask: Short = -1 if rough[j] >= least else 0
            count -= mask
            last = max(last, cython.cast(Short, place & mask))
            place += 1  # noqa: SIM113  Counted apart, so that it too is in 16 bits.
        counted[0], rough[last] = count, 0
        return last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather(self, atom: Index) -> float:
        """Put the atom's products with the members in `side`, and return its correlation."""
        side, members, values = self.side, self.members, self.values
        row, correlation = self.gram + atom * self.gram_stride, self.gradient[atom] * self.inverse_norms[atom]
        for i in range(self.size):
            side[i] = row[members[i]]
            correlation -= side[i] * values[i]
        return correlation

    @cython.cfunc
    @cython.nogil
    def leader(self, energy: float) -> Index:
        """The first atom with the greatest correlation. The residual has at most that energy."""
        count: Short = 0
        best: Index = self.last_rival(cython.address(count)) if self.form_roughly() else -1
        if count == 1:
            return best
        if 1 < count <= 2 + self.width // ATOMS_PER_RIVAL:
            greatest, second = fabs(self.gather(best)), 0.0
            while count > 1:
                atom = self.last_rival(cython.address(count))
                size = fabs(self.gather(atom))
                second = max(second, min(size, greatest))
                best, greatest = atom if size > greatest else best, max(size, greatest)
            if second < (1 - 2.0**-34) * greatest:
                return best
        self.form_exactly(energy)
        return first_largest(self.c, self.width)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def solve(self) -> cython.void:
        """column = -T' side, and change = -T D column, which solves the members' normal equations."""
        combine_negated(self.column, self.inverse, self.stride, self.side, self.size)
        combine_negated(self.change, self.transpose, self.stride, self.column, self.size)

    @cython.cfunc
    @cython.nogil
    def pursue(self, limit: Index, energy: float, goal: float) -> cython.void:
        """It stops short of an atom near the span of the members, or whose correlation may be rounding."""
        members, values, change = self.members, self.values, self.change
        inverse, stride = self.inverse, self.stride
        level, drift = rounding_level(energy), ENERGY_DRIFT * energy
        magnification = 1.0  # of rounding by the normal equations: 1 + trace(inverse(G)) on the members
        for size in range(limit):
            if energy <= goal * (1 + 8 * EPSILON) + (drift if size else 0.0):
                return
            atom: Index = self.leader(max(energy, 0.0) + drift * magnification)
            correlation: float = self.gather(atom)
            self.solve()
            square = 1 - dot(self.side, change, past(size))
            if not (fabs(correlation) > level * magnification and square >= LEAST_SQUARED_PIVOT):
                return
            inverse_square, scaled = 1 / square, self.transpose + size * stride
            for i in range(past(size)):
                scaled[i] = ((1.0 if i == size else 0.0) - change[i]) * inverse_square
                values[i] += correlation * scaled[i]
            for i in range(size):
                inverse[i * stride + size] = -change[i]
            inverse[size * stride + size] = 1.0
            members[size] = atom
            energy -= correlation * correlation * inverse_square
            magnification += (1 + dot(change, change, past(size))) * inverse_square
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
        squares = energy + dot(self.values, self.values, size)
        figures.rounding_level = rounding_level(squares)
        blur = ENERGY_DRIFT * squares
        figures.largest_correlation = self.largest_correlation(figures.residual_energy + blur)

    @cython.cfunc
    @cython.nogil
    def largest_correlation(self, energy: float) -> float:
        """With the real residual, which has at most that energy. Only the rivals need it."""
        count: Short = 0
        is_ranked: cython.bint = self.form_roughly()
        if not is_ranked:
            self.form_exactly(energy)
            is_ranked = self.form_roughly()
        largest = 0.0
        for j in range(self.width):
            atom: Index = self.last_rival(cython.address(count)) if is_ranked else j
            largest = max(
                largest, fabs(dot(self.atoms + atom * self.atom_stride, self.residual, self.height))
            )
            if count == 1:
                break
        return largest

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
