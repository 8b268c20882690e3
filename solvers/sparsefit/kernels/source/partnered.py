"""A quadratic form whose large products are shared with a partner."""

import cython
import numpy as np

from sparsefit.kernels.source.partner import Halves, Partner
from sparsefit.kernels.source.quadratic import Job, Quadratic, sparse_work
from sparsefit.kernels.source.vectors import Index, Integers, Reals, fill, next_line, reals

FEWEST_SHARED = cython.declare(cython.const[Index], 65)  # columns; a sweep takes one group at a time


@cython.final
@cython.cclass
class Product(Job):
    """Reads `source` into `values`, or without one pushes them."""

    source: Reals
    columns: Integers
    values: Reals

    @cython.cfunc
    @cython.nogil
    def run(self, form: Quadratic, image: Reals, first: Index, end: Index) -> cython.void:
        if self.source == cython.NULL:
            form.push(image, self.columns + first, self.values + first, end - first)
        else:
            form.read(self.source, self.columns + first, self.values + first, end - first)


@cython.final
@cython.cclass
class HalvedJob(Halves):
    """Each half has a form of its own, which counts its work, and an image of its own."""

    job: cython.p_void
    first_form: Quadratic
    second_form: Quadratic
    image: Reals
    spare: Reals
    middle: Index
    end: Index

    @cython.cfunc
    @cython.nogil
    def run_half(self, is_second: cython.bint) -> cython.void:
        if is_second:
            fill(self.spare, 0.0, self.second_form.length)
            cython.cast(Job, self.job).run(self.second_form, self.spare, self.middle, self.end)
        else:
            cython.cast(Job, self.job).run(self.first_form, self.image, 0, self.middle)


@cython.final
@cython.cclass
class Partnered(Quadratic):
    """The same form as `base`, which must be stored."""

    partner: Partner
    halves: HalvedJob
    product: Product
    _buffer: object

    def __init__(self, base: Quadratic, partner: Partner) -> None:
        self.copy_from(base)
        self.partner, self.halves, self.product = partner, HalvedJob(), Product()
        self._buffer = np.empty(self.length + 8)
        self.halves.spare = next_line(reals(self._buffer))
        self.halves.first_form, self.halves.second_form = base, Quadratic()
        self.halves.second_form.copy_from(base)

    @cython.cfunc
    @cython.nogil
    def halfway(self, columns: Integers, count: Index) -> Index:
        """The place that halves the work."""
        if not self.is_sparse:
            return count // 2
        ahead: Index = 0
        for i in range(count):
            ahead += sparse_work(self, columns[i])
        for i in range(count):
            ahead -= 2 * sparse_work(self, columns[i])
            if ahead < 0:
                return i
        return count

    @cython.cfunc
    @cython.nogil
    def share(self, job: Job, image: Reals, columns: Integers, count: Index) -> cython.void:
        self.halves.job, self.halves.image = cython.cast(cython.p_void, job), image
        self.halves.middle, self.halves.end = self.halfway(columns, count), count
        self.halves.first_form.is_sketching = self.halves.second_form.is_sketching = self.is_sketching
        self.halves.first_form.work = self.halves.second_form.work = 0.0
        self.partner.run(self.halves)
        if image != cython.NULL:
            self.blend(image, 1.0, self.halves.spare, 1.0)
        self.work += self.halves.first_form.work + self.halves.second_form.work

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        if count < FEWEST_SHARED:
            Quadratic.push(self, image, columns, factors, count)
        else:
            self.product.source, self.product.columns, self.product.values = cython.NULL, columns, factors
            self.share(self.product, image, columns, count)

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        if count < FEWEST_SHARED or self.is_gram:
            Quadratic.read(self, image, columns, out, count)
        else:
            self.product.source, self.product.columns, self.product.values = image, columns, out
            self.share(self.product, cython.NULL, columns, count)
