"""A Cholesky factor that gains and loses columns.

The solves multiply by each pivot's reciprocal, which need not wait for the entries before it.
"""

import cython
import numpy as np
from cython.cimports.libc.math import hypot, sqrt

from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    add_four,
    add_four_twice,
    dot,
    dot_four,
    lined_up,
    reals,
)

# Entries of each of several sides, which stay in the cache.
TILE = cython.declare(cython.const[Index], 512)


@cython.cfunc
@cython.inline
@cython.nogil
def forward(upper: Reals, stride: Index, size: Index, sides: Reals, count: Index) -> cython.void:
    """Solve R'x = side in place for `count` sides that lie `stride` apart; R is upper triangular by rows."""
    factors = cython.declare(cython.double[8])
    tile = TILE if count > 2 else size + 1
    for turn in range((size + tile - 1) // tile):
        left, right = turn * tile, min((turn + 1) * tile, size)
        for top in range(0, right, 4):
            end = min(top + 4, size)
            start = max(end, left)
            first, length = upper + top * stride + start, right - start
            second, third, fourth = first + stride, first + 2 * stride, first + 3 * stride
            for which in range(count):
                x, own = sides + which * stride, factors + 4 * (which % 2)
                for i in range(top, end if top >= left else top):
                    total = x[i]
                    for earlier in range(top, i):
                        total -= upper[earlier * stride + i] * x[earlier]
                    x[i] = total * (1 / upper[i * stride + i])
                if length <= 0:
                    continue
                for i in range(4):
                    own[i] = -x[top + i]
                if which % 2 == 1:
                    add_four_twice(
                        x + start - stride, x + start, factors, first, second, third, fourth, length
                    )
                elif which == count - 1:
                    add_four(x + start, factors, first, second, third, fourth, length)


@cython.cfunc
@cython.inline
@cython.nogil
def backward(upper: Reals, stride: Index, size: Index, x: Reals) -> cython.void:
    """Solve R x = side in place."""
    sums = cython.declare(cython.double[4])
    end = size
    while end > 0:
        top = (end - 1) & ~3
        sums[0], sums[1], sums[2], sums[3] = 0.0, 0.0, 0.0, 0.0
        if end < size:
            tail = upper + top * stride + end
            dot_four(sums, x + end, tail, tail + stride, tail + 2 * stride, tail + 3 * stride, size - end)
        for i in range(end - 1, top - 1, -1):
            total = x[i] - sums[i - top]
            for later in range(end - 1, i, -1):
                total -= upper[i * stride + later] * x[later]
            x[i] = total * (1 / upper[i * stride + i])
        end = top


@cython.cfunc
@cython.inline
@cython.nogil
def remainder(upper: Reals, stride: Index, size: Index, column: Reals, diagonal: float) -> float:
    """Turn a new column of G = R'R into the new column of R, in place; return its squared pivot."""
    forward(upper, stride, size, column, 1)
    return diagonal - dot(column, column, size)


@cython.cfunc
@cython.inline
@cython.nogil
def append(upper: Reals, stride: Index, size: Index, column: Reals, pivot: float) -> cython.void:
    for i in range(size):
        upper[i * stride + size] = column[i]
    upper[size * stride + size] = pivot


@cython.cfunc
@cython.nogil
def remove(upper: Reals, stride: Index, size: Index, position: Index, solved: Reals) -> cython.void:
    """Delete a column by Givens rotations, keeping `solved` equal to inverse(R') times its side."""
    for i in range(position + 1):
        row = upper + i * stride
        for j in range(position, size - 1):
            row[j] = row[j + 1]
    for i in range(position, size - 1):
        row = upper + i * stride
        below = row + stride
        square = row[i] * row[i] + below[i + 1] * below[i + 1]
        length = sqrt(square) if 1e-280 < square < 1e280 else hypot(row[i], below[i + 1])  # which is slow
        cosine, sine = row[i] / length, below[i + 1] / length
        # The row below moves one place left as it turns.
        for j in range(i, size - 1):
            kept, moved = row[j], below[j + 1]
            row[j] = cosine * kept + sine * moved
            below[j] = cosine * moved - sine * kept
        kept, moved = solved[i], solved[i + 1]
        solved[i], solved[i + 1] = cosine * kept + sine * moved, cosine * moved - sine * kept


@cython.final
@cython.cclass
class Factor:
    """Storage for R, which grows on demand."""

    array = cython.declare(object, visibility="readonly")
    size = cython.declare(Index, visibility="readonly")
    upper: Reals
    stride: Index

    def __init__(self) -> None:
        self.array = np.empty((0, 0))

    @cython.cfunc
    @cython.exceptval(-1)
    def reserve(self, capacity: Index) -> cython.int:
        if capacity > self.stride:
            # An odd number of cache lines to a row, so that a column does not fall into one cache set.
            stride = 8 * ((max(capacity, self.stride * 3 // 2) // 8 + 1) | 1)
            array = lined_up(stride * stride).reshape(stride, stride)
            array[: self.size, : self.size] = self.array[: self.size, : self.size]
            self.array, self.stride, self.upper = array, stride, reals(array.reshape(-1))
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-2, check=True)
    def next_column(self, row: Reals, members: Integers, column: Reals, diagonal: float) -> float:
        """Make room for one more column, and find it from its `row` of G. Return its squared pivot."""
        if self.size == self.stride:
            with cython.gil:
                self.reserve(self.size + 32)
        for i in range(self.size):
            column[i] = row[members[i]]
        return remainder(self.upper, self.stride, self.size, column, diagonal)
