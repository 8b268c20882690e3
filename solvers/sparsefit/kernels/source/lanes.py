"""Sparse columns against eight vectors at once.

The vectors are interleaved, as an n x 8 table, so that each entry of a column meets one run of memory and one
vector instruction. Eight then cost about as much as one.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.quadratic import LEADING_ONES, Quadratic, singles
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    Sum,
    Table,
    Vector,
    fill,
    integers,
    next_line,
    reals,
    row_of,
)


@cython.cfunc
@cython.inline
@cython.nogil
def lane_dots(
    sums: cython.pointer[Sum],
    rows: cython.p_int,
    data: cython.pointer[Sum],
    count: Index,
    table: cython.pointer[Sum],
) -> cython.void:
    """sums[lane] = column . vector_lane. It has room for 32, as four parts need not wait for one another."""
    if count == 0:
        fill(sums, 0.0, 8)
        return
    # The sums start from the first one to four entries. As in `sparse_dot`, the last of them repeats, times
    # zero.
    last = (count - 1) & 3
    for part in range(4):
        own = min(part, last)
        value: Sum = LEADING_ONES[3 - last + part] * data[own]
        first = table + 8 * cython.cast(Index, rows[own])
        for lane in range(8):
            sums[8 * part + lane] = value * first[lane]
    entry: Index = last + 1
    # The test of the row never fails. It keeps the compiler from vectorizing over the entries, by gathers.
    while entry < count and rows[entry] >= 0:
        first = table + 8 * cython.cast(Index, rows[entry])
        second = table + 8 * cython.cast(Index, rows[entry + 1])
        third = table + 8 * cython.cast(Index, rows[entry + 2])
        fourth = table + 8 * cython.cast(Index, rows[entry + 3])
        for lane in range(8):
            sums[lane] += data[entry] * first[lane]
            sums[8 + lane] += data[entry + 1] * second[lane]
            sums[16 + lane] += data[entry + 2] * third[lane]
            sums[24 + lane] += data[entry + 3] * fourth[lane]
        entry += 4
    for lane in range(16):
        sums[lane] += sums[16 + lane]
    for lane in range(8):
        sums[lane] += sums[8 + lane]


@cython.cfunc
@cython.inline
@cython.nogil
def lane_add(
    table: cython.pointer[Sum],
    factors: cython.pointer[Sum],
    rows: cython.p_int,
    data: cython.pointer[Sum],
    count: Index,
    sums: cython.pointer[Sum],
) -> cython.void:
    """vector_lane += factors[lane] * column.

    GCC makes one instruction of the lanes only if the scratch `sums` are local to the caller, and the
    `factors` are not: it would hold local ones in eight registers.
    """
    for entry in range(count):
        value, lanes = data[entry], table + 8 * cython.cast(Index, rows[entry])
        for lane in range(8):
            sums[lane] = lanes[lane] + value * factors[lane]
        for lane in range(8):
            lanes[lane] = sums[lane]


def sparse_correlate_eight(
    matrix: Quadratic, interleaved: Vector, out: Table, first: Index, end: Index
) -> None:
    """out[k, j - first] = a_j . vector_k for up to eight vectors."""
    sums = cython.declare(cython.double[32])
    with cython.nogil:
        for j in range(first, end):
            start, count = matrix.starts[j], matrix.ends[j] - matrix.starts[j]
            lane_dots(sums, matrix.rows + start, matrix.data + start, count, reals(interleaved))
            for which in range(out.shape[0]):
                row_of(out, which)[j - first] = sums[which]


def sparse_spread_eight(matrix: Quadratic, factors: Table, interleaved: Vector, first: Index) -> None:
    """Add factors[k, i] * a_(first + i) to vector k, for up to eight vectors."""
    sums = cython.declare(cython.double[8])
    buffer = np.zeros(16)
    own = next_line(reals(buffer))
    with cython.nogil:
        for i in range(factors.shape[1]):
            for which in range(factors.shape[0]):
                own[which] = factors[which, i]
            start, count = matrix.starts[first + i], matrix.ends[first + i] - matrix.starts[first + i]
            lane_add(reals(interleaved), own, matrix.rows + start, matrix.data + start, count, sums)


@cython.final
@cython.cclass
class LaneDescent:
    """Coordinate descent on d'Gd/2 - gradient'd + penalty(b + d) for eight lambdas, on groups of one.

    Columns and images are in single precision, scaled to stay in its range. That only blurs a step, since
    the next starts from an exact gradient.
    """

    terms: Terms
    columns: Quadratic
    unit_data: cython.p_float  # the entries over their column's length
    unit_starts: Integers
    lengths: Reals
    image: cython.p_float  # its last row holds the moves of the column in hand
    active: Integers
    b: Reals  # interleaved, like the gradient
    gradient: Reals
    _buffers: object

    def __init__(self, terms: Terms, columns: Quadratic) -> None:
        self.terms, self.columns = terms, columns
        width = terms.width
        whole = np.zeros(2 * width + 1, np.int64)
        self.active = integers(whole)
        self.unit_starts = self.active + width
        for j in range(width):
            self.unit_starts[j + 1] = self.unit_starts[j] + columns.ends[j] - columns.starts[j]
        real = np.empty(17 * width + 4 * columns.length + self.unit_starts[width] // 2 + 16)
        self._buffers = real, whole
        self.b = next_line(reals(real))
        self.gradient = self.b + 8 * width
        self.image = singles(self.gradient + 8 * width)
        self.lengths = self.gradient + 8 * width + 4 * columns.length
        self.unit_data = singles(self.lengths + width)
        with cython.nogil:
            for j in range(width):
                self.lengths[j] = sqrt(max(columns.entry(j, j), 0.0))
                inverse = 1 / self.lengths[j] if self.lengths[j] > 0 else 0.0
                data, unit = columns.data + columns.starts[j], self.unit_data + self.unit_starts[j]
                for entry in range(columns.ends[j] - columns.starts[j]):
                    unit[entry] = inverse * data[entry]

    def step(self, lambdas: Vector, values: Table, gradients: Table, size: float, sweeps: Index) -> None:
        """Improve each row of `values` in place. `size` is the length of a typical residual."""
        levels = cython.declare(cython.double[8])
        shifts = cython.declare(cython.double[8])
        with cython.nogil:
            count = self.take(lambdas, values, gradients, levels)
            fill(self.image, 0.0, 8 * self.columns.length)
            fill(shifts, 0.0, 8)
            for _ in range(sweeps):
                for which in range(count):
                    self.update(self.active[which], levels, shifts, size)
            for row in range(lambdas.shape[0]):
                for j in range(self.terms.width):
                    row_of(values, row)[j] = self.b[8 * j + row]

    @cython.cfunc
    @cython.nogil
    def take(self, lambdas: Vector, values: Table, gradients: Table, levels: Reals) -> Index:
        """Interleave the rows, the last standing in for any that lack. List the columns that may move."""
        for lane in range(8):
            row = min(lane, lambdas.shape[0] - 1)
            levels[lane] = lambdas[row]
            for j in range(self.terms.width):
                self.b[8 * j + lane] = row_of(values, row)[j]
                self.gradient[8 * j + lane] = row_of(gradients, row)[j]
        count: Index = 0
        for j in range(self.terms.width):
            may_move: cython.bint = False
            for lane in range(8):
                threshold = self.terms.threshold(j, levels[lane]) + self.terms.l1(j)
                may_move |= (
                    self.b[8 * j + lane] != 0 or self.terms.beyond(self.gradient[8 * j + lane], threshold) > 0
                )
                if self.lengths[j] == 0:
                    self.b[8 * j + lane] = 0.0
            self.active[count] = j
            count += may_move and self.lengths[j] > 0
        return count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def update(self, j: Index, levels: Reals, shifts: Reals, size: float) -> cython.void:
        """b = shrink(c + G_jj*b) / G_jj. The image is Z d / size, and `shifts` are m'd / size."""
        sums = cython.declare(cython.float[32])
        moves = self.image + 8 * (self.columns.length - 1)
        length = self.lengths[j]
        start, count = self.columns.starts[j], self.columns.ends[j] - self.columns.starts[j]
        rows, unit = self.columns.rows + start, self.unit_data + self.unit_starts[j]
        lane_dots(sums, rows, unit, count, self.image)
        b, gradient, mean = self.b + 8 * j, self.gradient + 8 * j, self.columns.means[j] / length
        curvature = length * length
        weight, l1, ridge = self.terms.threshold(j, 1.0), self.terms.l1(j), self.terms.ridge(j, 0.0)
        growth: float = 1 - self.terms.l1_ratio if self.terms.weights[j] > 0 else 0.0
        lowest = -INFINITY if self.terms.positive else -1.0
        values = cython.declare(cython.double[8])
        for lane in range(8):
            pull = gradient[lane] - size * length * (sums[lane] - mean * shifts[lane]) + curvature * b[lane]
            threshold = levels[lane] * weight + l1
            excess = pull - min(max(pull, lowest * threshold), threshold)
            values[lane] = excess / (curvature + ridge + growth * levels[lane])
        for lane in range(8):
            sums[lane] = (values[lane] - b[lane]) * (length / size)
        for lane in range(8):
            moves[lane] = sums[lane]
        for lane in range(8):
            b[lane] = values[lane]
        for lane in range(8):
            shifts[lane] += mean * sums[lane]
        lane_add(self.image, moves, rows, unit, count, sums)
