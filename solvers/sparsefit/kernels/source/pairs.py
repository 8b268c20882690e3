"""Quadratic forms for complex columns. Coordinates 2j and 2j + 1 are the parts of coefficient j.

The two columns of a coefficient are orthogonal and equally long.
"""

import cython

from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import Index, Integers, Reals, Table, row_of


@cython.cclass
class PairedGram(Quadratic):
    def __init__(self, matrix: Table) -> None:
        self._owners, self.is_gram = matrix, True
        self.data, self.stride, self.length = row_of(matrix, 0), matrix.strides[0] // 8, matrix.shape[1]

    @cython.cfunc
    @cython.nogil
    def is_round(self, start: Index, size: Index) -> cython.bint:
        return size == 1 or (size == 2 and start % 2 == 0)


@cython.cclass
class Paired(Quadratic):
    """`parts` has the columns R and I in turn. An image is its images of R u - I v and of I u + R v."""

    parts: Quadratic
    spacing: Index

    def __init__(self, parts: Quadratic) -> None:
        self.parts, self.rounded, self.spacing = parts, parts.rounded, (parts.length + 7) // 8 * 8
        self.length = 2 * self.spacing

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def gather(self, columns: Integers, count: Index, slots: Integers, places: Integers) -> Index:
        """List the parts of up to two coefficients that lead the columns, and each column's place among them.

        Return how many columns that covers.
        """
        found: Index = 0
        taken: Index = 0
        while taken < count and taken < 4:
            first = columns[taken] - columns[taken] % 2
            if found == 0 or slots[found - 2] != first:
                if found == 4:
                    break
                slots[found], slots[found + 1] = first, first + 1
                found += 2
            places[taken] = found - 2 + columns[taken] % 2
            taken += 1
        return taken

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        slots = cython.declare(cython.longlong[4])
        places = cython.declare(cython.longlong[4])
        own = cython.declare(cython.double[8])
        self.parts.is_sketching, self.parts.work = self.is_sketching, 0.0
        i: Index = 0
        while i < count:
            taken = self.gather(columns + i, count - i, slots, places)
            for place in range(8):
                own[place] = 0.0
            for k in range(taken):
                own[places[k]] += -factors[i + k] if places[k] % 2 else factors[i + k]
                own[4 + (places[k] ^ 1)] += factors[i + k]
            self.parts.push_twice(image, image + self.spacing, slots, own, (places[taken - 1] | 1) + 1)
            i += taken
        self.work += self.parts.work

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        slots = cython.declare(cython.longlong[4])
        places = cython.declare(cython.longlong[4])
        own = cython.declare(cython.double[8])
        self.parts.is_sketching, self.parts.work = self.is_sketching, 0.0
        i: Index = 0
        while i < count:
            taken = self.gather(columns + i, count - i, slots, places)
            self.parts.read_twice(image, image + self.spacing, slots, own, (places[taken - 1] | 1) + 1)
            for k in range(taken):
                out[i + k] = own[4 + (places[k] ^ 1)] + (-own[places[k]] if places[k] % 2 else own[places[k]])
            i += taken
        self.work += self.parts.work

    @cython.cfunc
    @cython.nogil
    def push_twice(
        self, image: Reals, other: Reals, columns: Integers, factors: Reals, count: Index
    ) -> cython.void:
        self.push(image, columns, factors, count)
        self.push(other, columns, factors + 4, count)

    @cython.cfunc
    @cython.nogil
    def read_twice(
        self, image: Reals, other: Reals, columns: Integers, out: Reals, count: Index
    ) -> cython.void:
        self.read(image, columns, out, count)
        self.read(other, columns, out + 4, count)

    @cython.cfunc
    @cython.nogil
    def blend(self, image: Reals, kept: float, other: Reals, factor: float) -> cython.void:
        self.parts.is_sketching = self.is_sketching
        self.parts.blend(image, kept, other, factor)
        self.parts.blend(image + self.spacing, kept, other + self.spacing, factor)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        self.parts.is_sketching = self.is_sketching
        real = self.parts.square(image, columns, values, 0)
        return real + self.parts.square(image + self.spacing, columns, values, 0)

    @cython.cfunc
    @cython.nogil
    def entry(self, i: Index, j: Index) -> float:
        if i ^ 1 == j:
            return 0.0
        own, partners = self.parts.entry(i, j), self.parts.entry(i ^ 1, j ^ 1)
        return partners + own if i % 2 == j % 2 else partners - own

    @cython.cfunc
    @cython.nogil
    def is_round(self, start: Index, size: Index) -> cython.bint:
        return size == 1 or (size == 2 and start % 2 == 0)
