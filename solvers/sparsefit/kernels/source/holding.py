"""Dual points for many responses at lambda 0, where each holds its own columns to a correlation of zero.

The held columns H are all of them or, under b >= 0, those in use and any other whose correlation would be
positive. The dual point is r - Z_H d, with G_HH d = c_H. The correlations c come from real residuals and are
nearly zero on H, so a few digits of d are enough, and those the Gram matrix can give.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt

from sparsefit.kernels.source.cholesky import Factor, append, backward, forward
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    Table,
    add_rows,
    copy,
    dot,
    fill,
    integers,
    reals,
    row_of,
)

# With the unit columns' least eigenvalue above this, a solve with their Gram matrix keeps four digits.
LEAST_EIGENVALUE = cython.declare(cython.const[cython.double], 1e-11)


@cython.final
@cython.cclass
class Holder:
    factor: Factor
    gram: Reals
    stride: Index
    width: Index
    positive: cython.bint
    determinant: float  # of the held unit columns' Gram matrix
    members: Integers
    is_held: Integers
    column: Reals
    _buffers: object

    def __init__(self, gram: Table, positive: cython.bint) -> None:
        width = gram.shape[0]
        whole, real = np.empty(2 * width + 1, np.int64), np.empty(width + 1)
        self._buffers, self.factor, self.positive = (gram, whole, real), Factor(), positive
        self.gram, self.stride, self.width = row_of(gram, 0), gram.strides[0] // 8, width
        self.members, self.is_held, self.column = integers(whole), integers(whole) + width + 1, reals(real)

    def project_each(self, values: Table, gradients: Table, steps: Table, correlations: Table) -> object:
        """Fill in `steps`, which are zero, and the dual points' `correlations`.

        Return ||Z d||^2 for each row: infinite where the held columns are too near to dependent.
        """
        result = np.empty(values.shape[0])
        changes = reals(result)
        with cython.nogil:
            for row in range(values.shape[0]):
                changes[row] = self.project(
                    row_of(values, row), row_of(gradients, row), row_of(steps, row), row_of(correlations, row)
                )
        return result

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def hold(self, j: Index) -> cython.int:
        """Return whether the column is independent of those held."""
        size, row = self.factor.size, self.gram + j * self.stride
        square: float = self.factor.next_column(row, self.members, self.column, row[j])
        if not square > LEAST_EIGENVALUE * row[j]:
            return False
        append(self.factor.upper, self.factor.stride, size, self.column, sqrt(square))
        self.members[size], self.is_held[j], self.factor.size = j, True, size + 1
        self.determinant *= square / row[j]
        return True

    @cython.cfunc
    @cython.nogil
    def is_well_posed(self) -> cython.bint:
        """The other eigenvalues multiply to under e. If that shows too little, the inverse's trace may."""
        if self.determinant > 3 * LEAST_EIGENVALUE:
            return True
        size, trace = self.factor.size, 0.0
        for i in range(size):
            fill(self.column, 0.0, size - i)
            self.column[0] = sqrt(self.gram[self.members[i] * (self.stride + 1)])
            corner = self.factor.upper + i * (self.factor.stride + 1)
            forward(corner, self.factor.stride, size - i, self.column, 1)
            trace += dot(self.column, self.column, size - i)
        return trace * LEAST_EIGENVALUE < 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def project(self, b: Reals, gradient: Reals, step: Reals, c: Reals) -> float:
        """If it fails, `step` is still the last one that was found, which refines b."""
        width, column, members, change = self.width, self.column, self.members, 0.0
        self.factor.size, self.determinant = 0, 1.0
        for j in range(width):
            self.is_held[j] = False
            if b[j] != 0 and not self.hold(j):
                return INFINITY
        size: Index = -1
        while size < self.factor.size:
            size = self.factor.size
            for i in range(size):
                column[i] = -gradient[members[i]]
            forward(self.factor.upper, self.factor.stride, size, column, 1)
            change = dot(column, column, size)
            backward(self.factor.upper, self.factor.stride, size, column)
            copy(c, gradient, width)
            add_rows(c, self.gram, self.stride, members, column, size, width)
            for i in range(size):
                step[members[i]], c[members[i]] = -column[i], 0.0
            for j in range(width):
                is_wanted: cython.bint = c[j] > 0 if self.positive else c[j] != 0
                if is_wanted and not self.is_held[j] and not self.hold(j):
                    return INFINITY
        return change if self.is_well_posed() else INFINITY
