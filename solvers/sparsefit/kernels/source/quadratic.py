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
    Sum,
    Table,
    Vector,
    add_rows,
    add_rows_twice,
    dot,
    dot_rows,
    dot_rows_twice,
    fill,
    integers,
    keep_and_add,
    long_dot,
    reals,
    row_of,
)

# Entries in single precision, in the time of a sparse one.
DENSE_ADVANTAGE = cython.declare(cython.const[Index], 12)
LEADING_ONES = cython.declare(cython.double[7], [1, 1, 1, 1, 0, 0, 0])


@cython.cfunc
@cython.inline
@cython.nogil
def singles(image: Reals) -> cython.p_float:
    return cython.cast(cython.p_float, image)


@cython.cclass
class Job:
    """Work on a list of columns that can be cut anywhere, and whose parts add to an image."""

    @cython.cfunc
    @cython.nogil
    def run(self, form: Quadratic, image: Reals, first: Index, end: Index) -> cython.void:  # noqa: F821
        pass


@cython.cclass
class Quadratic:
    """Sparse columns X are centred implicitly, G = X'X - m m', and the image's last entry is m'd."""

    is_stored = cython.declare(cython.bint, visibility="readonly")  # and not made from another form
    is_gram: cython.bint
    is_sparse: cython.bint
    data: Reals
    rounded: cython.p_float  # in place of `data`, dense columns in single precision
    is_sketching: cython.bint  # whether, with those columns, images are in single precision too
    stride: Index
    length: Index  # of an image
    batch: Index  # the columns that are best read or pushed at once
    starts: Integers  # of each sparse column's entries
    ends: Integers
    rows: cython.p_int
    means: Reals
    # Each sparse column's row of `rounded`, or -1. The fullest are much faster there.
    places: Integers
    work: float  # multiplications so far, a sparse one counting for several
    _owners: object

    def __cinit__(self) -> None:
        self.batch = 4

    @staticmethod
    def dense(matrix: Table, is_gram: cython.bint) -> object:
        self: Quadratic = Quadratic()
        self.is_stored = True
        self._owners, self.is_gram = matrix, is_gram
        self.data, self.stride, self.length = row_of(matrix, 0), matrix.strides[0] // 8, matrix.shape[1]
        return self

    @staticmethod
    def single(matrix: cython.float[:, :]) -> object:
        self: Quadratic = Quadratic()
        self.is_stored = True
        self._owners, self.rounded = matrix, cython.address(matrix[0, 0])
        self.stride, self.length = matrix.strides[0] // 4, matrix.shape[1]
        return self

    @staticmethod
    @cython.boundscheck(False)
    def sparse(starts: IndexVector, rows: RowVector, data: Vector, means: Vector, height: Index) -> object:
        self: Quadratic = Quadratic()
        self.is_stored = True
        self._owners, self.is_sparse, self.length = (starts, rows, data, means), True, height + 1
        self.starts, self.data, self.means = integers(starts), reals(data), reals(means)
        self.ends, self.rows = self.starts + 1, cython.cast(cython.p_int, cython.address(rows[0]))
        return self

    def listing(self, starts: IndexVector, ends: IndexVector, means: Vector) -> object:
        """The form of the sparse columns whose entries are these ranges of this one's."""
        listed: Quadratic = Quadratic()
        listed.copy_from(self)
        listed._owners = self, starts, ends, means
        listed.starts, listed.ends, listed.means = integers(starts), integers(ends), reals(means)
        return listed

    @cython.cfunc
    def copy_from(self, base: Quadratic) -> cython.void:  # noqa: F821
        self._owners, self.is_gram, self.is_sparse = base, base.is_gram, base.is_sparse
        self.data, self.rounded, self.stride, self.length = base.data, base.rounded, base.stride, base.length
        self.starts, self.ends, self.rows = base.starts, base.ends, base.rows
        self.means, self.places, self.is_stored = base.means, base.places, True

    def are_full(self, width: Index) -> object:
        """Whether each sparse column would gain by a dense copy."""
        result = np.empty(width, np.uint8)
        marks: cython.uchar[::1] = result
        for j in range(width):
            marks[j] = DENSE_ADVANTAGE * (self.ends[j] - self.starts[j]) > self.length
        return result.view(bool)

    def write_dense(self, columns: IndexVector, out: cython.float[:, :]) -> None:
        with cython.nogil:
            for i in range(columns.shape[0]):
                column = cython.address(out[i, 0])
                fill(column, 0.0, out.shape[1])
                for entry in range(self.starts[columns[i]], self.ends[columns[i]]):
                    column[self.rows[entry]] = self.data[entry]

    @cython.boundscheck(False)
    def use_copies(self, copies: cython.float[:, :], places: IndexVector) -> None:
        self._owners, self.places = (self._owners, copies, places), integers(places)
        self.rounded, self.stride = cython.address(copies[0, 0]), copies.strides[0] // 4

    def diagonal(self, width: Index) -> object:
        result = np.empty(width)
        out = reals(result)
        for j in range(width):
            out[j] = self.entry(j, j)
        return result

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        if self.is_sparse and self.is_sketching:
            push_sparse(self, singles(image), columns, factors, count)
        elif self.is_sparse:
            push_sparse(self, image, columns, factors, count)
        else:
            if self.is_sketching:
                add_rows(singles(image), self.rounded, self.stride, columns, factors, count, self.length)
            elif self.rounded != cython.NULL:
                add_rows(image, self.rounded, self.stride, columns, factors, count, self.length)
            else:
                add_rows(image, self.data, self.stride, columns, factors, count, self.length)
            self.work += count * self.length

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        if self.is_gram:
            for i in range(count):
                out[i] = image[columns[i]]
            self.work += 32 * count
        elif self.is_sparse and self.is_sketching:
            read_sparse(self, singles(image), columns, out, count)
        elif self.is_sparse:
            read_sparse(self, image, columns, out, count)
        else:
            if self.is_sketching:
                dot_rows(out, self.rounded, self.stride, columns, singles(image), count, self.length)
            elif self.rounded != cython.NULL:
                dot_rows(out, self.rounded, self.stride, columns, image, count, self.length)
            else:
                dot_rows(out, self.data, self.stride, columns, image, count, self.length)
            self.work += count * self.length

    @cython.cfunc
    @cython.nogil
    def share(self, job: Job, image: Reals, columns: Integers, count: Index) -> cython.void:
        """Run the whole job, on as many threads as this form has."""
        job.run(self, image, 0, count)

    @cython.cfunc
    @cython.nogil
    def push_twice(
        self, image: Reals, other: Reals, columns: Integers, factors: Reals, count: Index
    ) -> cython.void:
        """Push up to four columns on two images. The other's factors start at the fifth."""
        if count < 4 or self.rounded == cython.NULL or self.is_sparse:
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
        if count < 4 or self.rounded == cython.NULL or self.is_sparse:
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
    def blend(self, image: Reals, kept: float, other: Reals, factor: float) -> cython.void:
        """image = kept*image + factor*other."""
        if self.is_sketching:
            keep_and_add(singles(image), kept, singles(other), factor, self.length)
        else:
            keep_and_add(image, kept, other, factor, self.length)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        """d'Gd, given d's entries and its image."""
        total = 0.0
        if self.is_gram:
            for i in range(count):
                total += values[i] * image[columns[i]]
            return total
        height = self.length - self.is_sparse
        if self.is_sketching:
            total, shift = dot(singles(image), singles(image), height), singles(image)[self.length - 1]
        else:
            total, shift = dot(image, image, height), image[self.length - 1]
        return total - shift * shift if self.is_sparse else total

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
        if self.rounded != cython.NULL and not self.is_sparse:
            return long_dot(self.rounded + i * self.stride, self.rounded + j * self.stride, self.length)
        if not self.is_sparse:
            return dot(self.data + i * self.stride, self.data + j * self.stride, self.length)
        total: float = -self.means[i] * self.means[j]
        left: Index = self.starts[i]
        right: Index = self.starts[j]
        if i == j:
            return total + dot(self.data + left, self.data + left, self.ends[i] - left)
        while left < self.ends[i] and right < self.ends[j]:
            left_row, right_row = self.rows[left], self.rows[right]
            if left_row == right_row:
                total += self.data[left] * self.data[right]
            left += left_row <= right_row
            right += right_row <= left_row
        return total


@cython.cfunc
@cython.inline
@cython.nogil
def sparse_work(form: Quadratic, j: Index) -> Index:
    entries = form.ends[j] - form.starts[j]
    if form.rounded != cython.NULL:
        entries = min(entries, form.length // DENSE_ADVANTAGE)
    return 4 * (entries + 8)


@cython.cfunc
@cython.nogil
def push_sparse(
    form: Quadratic, image: cython.pointer[Sum], columns: Integers, factors: Reals, count: Index
) -> cython.void:
    """Those with dense copies wait until there are four."""
    places = cython.declare(cython.longlong[4])
    own = cython.declare(cython.double[4])
    shift, height = 0.0, form.length - 1
    waiting: Index = 0
    for i in range(count):
        j, factor = columns[i], factors[i]
        if form.rounded != cython.NULL and form.places[j] >= 0:
            places[waiting], own[waiting] = form.places[j], factor
            waiting += 1
        else:
            sparse_add(form.rows, form.data, form.starts[j], form.ends[j], factor, image)
        if waiting == 4 or (waiting > 0 and i == count - 1):
            add_rows(image, form.rounded, form.stride, places, own, waiting, height)
            waiting = 0
        shift += factor * form.means[j]
        form.work += sparse_work(form, j)
    image[height] += shift


@cython.cfunc
@cython.nogil
def read_sparse(
    form: Quadratic, image: cython.pointer[Sum], columns: Integers, out: Reals, count: Index
) -> cython.void:
    places = cython.declare(cython.longlong[4])
    positions = cython.declare(cython.longlong[4])
    own = cython.declare(cython.double[4])
    height = form.length - 1
    waiting: Index = 0
    for i in range(count):
        j = columns[i]
        out[i] = -form.means[j] * image[height]
        if form.rounded != cython.NULL and form.places[j] >= 0:
            places[waiting], positions[waiting] = form.places[j], i
            waiting += 1
        else:
            out[i] += sparse_dot(form.rows, form.data, form.starts[j], form.ends[j], image)
        if waiting == 4 or (waiting > 0 and i == count - 1):
            dot_rows(own, form.rounded, form.stride, places, image, waiting, height)
            for which in range(waiting):
                out[positions[which]] += own[which]
            waiting = 0
        form.work += sparse_work(form, j)


@cython.cfunc
@cython.inline
@cython.nogil
def sparse_dot(
    rows: cython.p_int, data: Reals, start: Index, end: Index, vector: cython.pointer[Sum]
) -> float:
    first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    # The second test never fails. It keeps the compiler from using vector gathers, which are slower.
    while start + 4 < end and rows[start] >= 0:
        first += data[start] * vector[rows[start]]
        second += data[start + 1] * vector[rows[start + 1]]
        third += data[start + 2] * vector[rows[start + 2]]
        fourth += data[start + 3] * vector[rows[start + 3]]
        start += 4
    if start < end:
        # A loop over the last few would cost a mispredicted branch. So the very last repeats, times zero.
        last = end - 1
        one, two = min(start + 1, last), min(start + 2, last)
        counted = LEADING_ONES + (3 - (last - start))
        first += data[start] * vector[rows[start]]
        second += counted[1] * data[one] * vector[rows[one]]
        third += counted[2] * data[two] * vector[rows[two]]
        fourth += counted[3] * data[last] * vector[rows[last]]
    return first + second + third + fourth


@cython.cfunc
@cython.inline
@cython.nogil
def sparse_add(
    rows: cython.p_int, data: Reals, start: Index, end: Index, factor: float, vector: cython.pointer[Sum]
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
