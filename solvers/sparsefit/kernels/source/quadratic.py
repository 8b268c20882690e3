"""A quadratic form G = Z'Z, held as G itself, as dense columns of Z, or as sparse ones.

Its users keep an image of a vector d: G d for a Gram matrix, and Z d otherwise. `push` adds to an image
and `read` takes entries of G d from it, so that one loop serves all three.
"""

import cython
import numpy as np

from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    RowVector,
    Table,
    Vector,
    add_rows,
    add_rows_twice,
    dot,
    dot_rows,
    dot_rows_twice,
    integers,
    keep_and_add,
    reals,
    row_of,
)


@cython.cfunc
@cython.inline
@cython.nogil
def singles(image: Reals) -> cython.p_float:
    return cython.cast(cython.p_float, image)


@cython.cclass
class Quadratic:
    """Sparse columns X are centred implicitly, G = X'X - m m', and the image's last entry is m'd."""

    is_gram: cython.bint
    is_sparse: cython.bint
    data: Reals
    rounded: cython.p_float  # in place of `data`, dense columns in single precision
    is_sketching: cython.bint  # whether, with those columns, images are in single precision too
    stride: Index
    length: Index  # of an image
    batch: Index  # the columns that are best read or pushed at once
    starts: Integers
    rows: cython.p_int
    means: Reals
    work: float  # multiplications so far, a sparse one counting for several
    _owners: object

    def __cinit__(self) -> None:
        self.batch = 4

    @staticmethod
    def dense(matrix: Table, is_gram: cython.bint) -> object:
        self: Quadratic = Quadratic()
        self._owners, self.is_gram = matrix, is_gram
        self.data, self.stride, self.length = row_of(matrix, 0), matrix.strides[0] // 8, matrix.shape[1]
        return self

    @staticmethod
    def single(matrix: cython.float[:, :]) -> object:
        self: Quadratic = Quadratic()
        self._owners, self.rounded = matrix, cython.address(matrix[0, 0])
        self.stride, self.length = matrix.strides[0] // 4, matrix.shape[1]
        return self

    @staticmethod
    @cython.boundscheck(False)
    def sparse(starts: IndexVector, rows: RowVector, data: Vector, means: Vector, height: Index) -> object:
        self: Quadratic = Quadratic()
        self._owners, self.is_sparse, self.length = (starts, rows, data, means), True, height + 1
        self.starts, self.data, self.means = integers(starts), reals(data), reals(means)
        self.rows = cython.cast(cython.p_int, cython.address(rows[0]))
        return self

    def diagonal(self, width: Index) -> object:
        result = np.empty(width)
        out = reals(result)
        for j in range(width):
            out[j] = self.entry(j, j)
        return result

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        if not self.is_sparse:
            if self.is_sketching:
                add_rows(singles(image), self.rounded, self.stride, columns, factors, count, self.length)
            elif self.rounded != cython.NULL:
                add_rows(image, self.rounded, self.stride, columns, factors, count, self.length)
            else:
                add_rows(image, self.data, self.stride, columns, factors, count, self.length)
            self.work += count * self.length
            return
        rows, data = self.rows, self.data
        shift, entries = 0.0, 0
        for i in range(count):
            j, factor = columns[i], factors[i]
            sparse_add(rows, data, self.starts[j], self.starts[j + 1], factor, image)
            shift += factor * self.means[j]
            entries += self.starts[j + 1] - self.starts[j] + 8
        image[self.length - 1] += shift
        self.work += 4 * entries

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        if self.is_gram:
            for i in range(count):
                out[i] = image[columns[i]]
            self.work += 32 * count
        elif not self.is_sparse:
            if self.is_sketching:
                dot_rows(out, self.rounded, self.stride, columns, singles(image), count, self.length)
            elif self.rounded != cython.NULL:
                dot_rows(out, self.rounded, self.stride, columns, image, count, self.length)
            else:
                dot_rows(out, self.data, self.stride, columns, image, count, self.length)
            self.work += count * self.length
        else:
            rows, data, entries = self.rows, self.data, 0
            for i in range(count):
                j = columns[i]
                out[i] = sparse_dot(rows, data, self.starts[j], self.starts[j + 1], image)
                out[i] -= self.means[j] * image[self.length - 1]
                entries += self.starts[j + 1] - self.starts[j] + 8
            self.work += 4 * entries

    @cython.cfunc
    @cython.nogil
    def push_twice(
        self, image: Reals, other: Reals, columns: Integers, factors: Reals, count: Index
    ) -> cython.void:
        """Push up to four columns on two images. The other's factors start at the fifth."""
        if count < 4 or self.rounded == cython.NULL:
            self.push(image, columns, factors, count)
            self.push(other, columns, factors + 4, count)
            return
        if self.is_sketching:
            add_rows_twice(
                singles(image), singles(other), self.rounded, self.stride, columns, factors, self.length
            )
        else:
            add_rows_twice(image, other, self.rounded, self.stride, columns, factors, self.length)
        self.work += 8 * self.length

    @cython.cfunc
    @cython.nogil
    def read_twice(
        self, image: Reals, other: Reals, columns: Integers, out: Reals, count: Index
    ) -> cython.void:
        """The counterpart of `push_twice`."""
        if count < 4 or self.rounded == cython.NULL:
            self.read(image, columns, out, count)
            self.read(other, columns, out + 4, count)
            return
        if self.is_sketching:
            dot_rows_twice(
                out, self.rounded, self.stride, columns, singles(image), singles(other), self.length
            )
        else:
            dot_rows_twice(out, self.rounded, self.stride, columns, image, other, self.length)
        self.work += 8 * self.length

    @cython.cfunc
    @cython.nogil
    def blend(self, image: Reals, factor: float, other: Reals) -> cython.void:
        """image = factor*image + other."""
        if self.is_sketching:
            keep_and_add(singles(image), factor, singles(other), self.length)
        else:
            keep_and_add(image, factor, other, self.length)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        """d'Gd, given d's entries and its image."""
        total = 0.0
        if self.is_gram:
            for i in range(count):
                total += values[i] * image[columns[i]]
            return total
        if self.is_sketching:
            return dot(singles(image), singles(image), self.length)
        total = dot(image, image, self.length - self.is_sparse)
        return total - image[self.length - 1] * image[self.length - 1] if self.is_sparse else total

    @cython.cfunc
    @cython.nogil
    def is_round(self, start: Index, size: Index) -> cython.bint:
        """Whether these columns' block is known to be a multiple of the identity."""
        return size == 1

    @cython.cfunc
    @cython.nogil
    def entry(self, i: Index, j: Index) -> float:
        if self.is_gram:
            return self.data[i * self.stride + j]
        if self.rounded != cython.NULL:
            product = 0.0
            for row in range(self.length):
                product += (
                    cython.cast(cython.double, self.rounded[i * self.stride + row])
                    * self.rounded[j * self.stride + row]
                )
            return product
        if not self.is_sparse:
            return dot(self.data + i * self.stride, self.data + j * self.stride, self.length)
        total: float = -self.means[i] * self.means[j]
        left: Index = self.starts[i]
        right: Index = self.starts[j]
        if i == j:
            return total + dot(self.data + left, self.data + left, self.starts[i + 1] - left)
        while left < self.starts[i + 1] and right < self.starts[j + 1]:
            left_row, right_row = self.rows[left], self.rows[right]
            if left_row == right_row:
                total += self.data[left] * self.data[right]
            left += left_row <= right_row
            right += right_row <= left_row
        return total


@cython.cfunc
@cython.inline
@cython.nogil
def sparse_dot(rows: cython.p_int, data: Reals, start: Index, end: Index, vector: Reals) -> float:
    first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    # The second test never fails. It keeps the compiler from using vector gathers, which are slower.
    while start + 3 < end and rows[start] >= 0:
        first += data[start] * vector[rows[start]]
        second += data[start + 1] * vector[rows[start + 1]]
        third += data[start + 2] * vector[rows[start + 2]]
        fourth += data[start + 3] * vector[rows[start + 3]]
        start += 4
    while start < end and rows[start] >= 0:
        first += data[start] * vector[rows[start]]
        start += 1
    return first + second + third + fourth


@cython.cfunc
@cython.inline
@cython.nogil
def sparse_add(
    rows: cython.p_int, data: Reals, start: Index, end: Index, factor: float, vector: Reals
) -> cython.void:
    # A column's rows are distinct, so four can be loaded before any is stored.
    while start + 3 < end:
        a, b, c, d = rows[start], rows[start + 1], rows[start + 2], rows[start + 3]
        first, second = vector[a] + factor * data[start], vector[b] + factor * data[start + 1]
        third, fourth = vector[c] + factor * data[start + 2], vector[d] + factor * data[start + 3]
        vector[a], vector[b], vector[c], vector[d] = first, second, third, fourth
        start += 4
    for entry in range(start, end):
        vector[rows[entry]] += factor * data[entry]
