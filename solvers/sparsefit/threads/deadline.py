"""The time limit, for work that is not an iteration of a solver.

Iterations look at the clock themselves. A factorization cannot, so under a time limit it runs on a thread of
its own, and is abandoned if it is late. Whoever catches `OutOfTime` goes on without it.
"""

from __future__ import annotations

import atexit
import math
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from sparsefit.contexts import Setting
from sparsefit.threads.blas import become_worker

Result = TypeVar("Result")

# What is under way at the limit gets this long to finish, so that a small problem never loses by it.
GRACE_SECONDS = 0.25
# Multiplications. Fewer take under 20 ms even in LAPACK, and are never cut short.
_BRIEF = 1e8

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_abandoned: list[threading.Thread] = []


class OutOfTime(Exception):
    """`work` is the multiplications that were given up, if they are known."""

    def __init__(self, work: float = 0.0) -> None:
        self.work = work


def time_limit(seconds: float | None) -> Setting:
    return Setting(_deadline, math.inf if seconds is None else time.perf_counter() + seconds + GRACE_SECONDS)


def is_late() -> bool:
    return time.perf_counter() > _deadline.get()


def check_time(work: float = math.inf) -> None:
    """Give up a job of this many multiplications, if time is up and it is not brief."""
    if work > _BRIEF and is_late():
        raise OutOfTime(work)


def within_time(work: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that takes about `work` multiplications, or is part of a job that does."""
    if work <= _BRIEF or _deadline.get() == math.inf:
        return function(*arguments)
    from sparsefit.threads.workers import Task

    check_time(work)
    task = Task(function, *arguments)

    def run() -> None:
        become_worker()
        task.run()

    thread = threading.Thread(target=run, name="sparsefit", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The interpreter is shutting down, or the system has no more threads.
        return function(*arguments)
    try:
        thread.join(min(max(_deadline.get() - time.perf_counter(), 0.0), threading.TIMEOUT_MAX))
    finally:
        if thread.is_alive():
            _abandoned[:] = [*filter(threading.Thread.is_alive, _abandoned), thread]
    if thread in _abandoned:
        raise OutOfTime(work)
    return task.result()


def has_abandoned_work() -> bool:
    """Whether work that passed its time limit still runs, which an orderly exit would wait for."""
    return any(thread.is_alive() for thread in _abandoned)


@atexit.register
def _wait_for_abandoned() -> None:
    """BLAS frees the memory that they work in when the process ends."""
    for thread in _abandoned:
        thread.join()
