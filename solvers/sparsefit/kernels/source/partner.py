"""A quadratic form whose large products are shared with a second thread.

A product takes about as long as waking a thread, so the partner polls for a moment before it sleeps. The
solver takes back any half that the partner has not started, and the result is the same whoever runs it.
"""

import cython
import numpy as np
from cython.cimports.cpython.pythread import (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

from sparsefit.kernels.source.quadratic import Job, Quadratic, sparse_work
from sparsefit.kernels.source.vectors import Index, Integers, Reals, fill, next_line, reals

POLLS = cython.declare(Index, 8000)  # about 0.3 ms
FEWEST_SHARED = cython.declare(Index, 65)  # columns; a sweep takes one group at a time


@cython.cfunc
@cython.nogil
def wait_for(lock: PyThread_type_lock) -> cython.void:
    for _ in range(POLLS):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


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
class Partnered(Quadratic):
    """The same form as `base`, which must wrap no other. The second thread calls `serve`, until `dismiss`."""

    own: Quadratic
    other: Quadratic  # Each thread counts its work apart.
    product: Product
    # Each is free while there is news for its reader.
    posted: PyThread_type_lock
    finished: PyThread_type_lock
    is_dismissed: cython.bint
    # The second half: its job, which the caller of `share` keeps alive, its columns and its image.
    job: cython.p_void
    middle: Index
    end: Index
    spare: Reals
    _buffer: object

    def __init__(self, base: Quadratic) -> None:
        self.own, self.other, self.product = base, Quadratic(), Product()
        self.copy_from(base)
        self.other.copy_from(base)
        self._buffer = np.empty(self.length + 8)
        self.spare = next_line(reals(self._buffer))
        self.posted, self.finished = PyThread_allocate_lock(), PyThread_allocate_lock()
        if self.posted == cython.NULL or self.finished == cython.NULL:
            raise MemoryError
        PyThread_acquire_lock(self.posted, WAIT_LOCK)
        PyThread_acquire_lock(self.finished, WAIT_LOCK)

    def __dealloc__(self) -> None:
        if self.posted != cython.NULL:
            PyThread_free_lock(self.posted)
        if self.finished != cython.NULL:
            PyThread_free_lock(self.finished)

    def serve(self) -> None:
        with cython.nogil:
            wait_for(self.posted)
            while not self.is_dismissed:
                self.run_second_half()
                PyThread_release_lock(self.finished)
                wait_for(self.posted)
        self.is_dismissed = False

    def dismiss(self) -> None:
        """End one call of `serve`, which must return before the form is used again."""
        self.is_dismissed = True
        PyThread_release_lock(self.posted)

    @cython.cfunc
    @cython.nogil
    def run_second_half(self) -> cython.void:
        fill(self.spare, 0.0, self.length)
        cython.cast(Job, self.job).run(self.other, self.spare, self.middle, self.end)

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
        self.job, self.middle, self.end = cython.cast(cython.p_void, job), self.halfway(columns, count), count
        self.own.is_sketching = self.other.is_sketching = self.is_sketching
        self.own.work = self.other.work = 0.0
        PyThread_release_lock(self.posted)
        job.run(self.own, image, 0, self.middle)
        if PyThread_acquire_lock(self.posted, NOWAIT_LOCK):
            self.run_second_half()
        else:
            wait_for(self.finished)
        if image != cython.NULL:
            self.blend(image, 1.0, self.spare, 1.0)
        self.work += self.own.work + self.other.work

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
