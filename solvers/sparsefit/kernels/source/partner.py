"""A second thread that takes half of a compiled solver's large steps.

A step takes about as long as waking a thread, so the partner polls for a moment before it sleeps. The solver
takes back any half that the partner has not started, and the result is the same whoever runs it.
"""

import cython
from cython.cimports.cpython.pythread import (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

from sparsefit.kernels.source.vectors import Index

POLLS = cython.declare(cython.const[Index], 8000)  # about 0.3 ms


@cython.cfunc
@cython.nogil
def wait_for(lock: PyThread_type_lock) -> cython.void:
    for _ in range(POLLS):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


@cython.cclass
class Halves:
    """A step in two parts that write to no place in common."""

    @cython.cfunc
    @cython.nogil
    def run_half(self, is_second: cython.bint) -> cython.void:
        pass


@cython.final
@cython.cclass
class Partner:
    """The second thread calls `serve`, which returns when the solver's calls `dismiss`."""

    # Each is free while there is news for its reader.
    posted: PyThread_type_lock
    finished: PyThread_type_lock
    is_dismissed: cython.bint
    step: cython.p_void  # the `Halves` in hand, which the caller of `run` keeps alive

    def __init__(self) -> None:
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
                cython.cast(Halves, self.step).run_half(True)
                PyThread_release_lock(self.finished)
                wait_for(self.posted)
        self.is_dismissed = False

    def dismiss(self) -> None:
        """End one call of `serve`, which must return before the partner is used again."""
        self.is_dismissed = True
        PyThread_release_lock(self.posted)

    @cython.cfunc
    @cython.nogil
    def run(self, step: Halves) -> cython.void:
        self.step = cython.cast(cython.p_void, step)
        PyThread_release_lock(self.posted)
        step.run_half(False)
        if PyThread_acquire_lock(self.posted, NOWAIT_LOCK):
            step.run_half(True)
        else:
            wait_for(self.finished)
