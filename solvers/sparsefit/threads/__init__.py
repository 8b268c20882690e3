"""Threads: how many a run may use, and the ways to share work among them.

How work is cut depends on the count of threads alone, never on the load or on who runs a piece, so neither
changes a result.
"""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import Any, Protocol, TypeVar

from sparsefit.threads.blas import blas_architecture, serial_blas
from sparsefit.threads.workers import Task, workers

__all__ = [
    "WORTH_SIDE_BY_SIDE",
    "WORTH_THREADS",
    "blas_architecture",
    "in_order",
    "interruptible",
    "limit_threads",
    "serial_blas",
    "split_among_threads",
    "thread_count",
    "threaded_map",
    "threaded_stream",
    "with_partner",
]

Item = TypeVar("Item")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

# Work is counted in the multiplications of a matrix times one vector, of which a million take 0.2 ms.
WORTH_THREADS = 1e6
_WAKING_WORK = 1e5
# Fits with less work in a pass lose more in waiting for the interpreter than they gain from a thread each.
WORTH_SIDE_BY_SIDE = 3e5

_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The threads of the current run: as asked, else OMP_NUM_THREADS, else the processors at hand."""
    return _allowed.get() or _asked_by_environment() or _processors()


def _asked_by_environment() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else 0


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """The block is a run, with at most `count` threads of ours (None for the default) and none of BLAS's."""
    token = _allowed.set(thread_count() if count is None else min(count, _processors()))
    try:
        with serial_blas():
            yield
    finally:
        _allowed.reset(token)


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    _allowed.set(1)
    return function(*arguments)


class Pending(Protocol[Result_co]):
    def result(self) -> Result_co: ...

    def cancel(self) -> object: ...


def in_order(
    submit: Callable[[Item], Pending[Result]], items: Iterable[Item], window: int
) -> Iterator[Result]:
    """Yield results in the items' order, with at most `window` of them under way or waiting."""
    pending: deque[Pending[Result]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def threaded_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on the run's threads, taking only a few items ahead. Any inner map gets one thread."""
    count = thread_count()
    if count == 1:
        return map(function, items)
    return in_order(lambda item: workers(count).submit(Task(_alone, function, item)), items, 2 * count)


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
    """The same for a sequence. A lone item keeps all the threads for its own work."""
    yield from map(function, items) if len(items) < 2 else threaded_stream(function, items)


def interruptible(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call on another thread and wait, since Python handles no signal while this one is in compiled code.

    After an interrupt the call runs on to its end, and its result is dropped.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    return workers(1).submit(Task(function, *arguments)).result()


def split_among_threads(function: Callable[[int, int], Result], length: int, work: float) -> list[Result]:
    """`function(first, end)` for one range of `range(length)` per thread, as far as `work` repays threads."""
    threads = thread_count() if work > WORTH_THREADS else 1
    if threads == 1 or length < 2:
        return [function(0, length)]
    count = int(min(threads, length, 1 + work / WORTH_THREADS))
    lead = int(length * _WAKING_WORK / work)  # which the caller does while the others wake
    edges = [lead + (length - lead) * part // count for part in range(1, count + 1)]
    tasks = [workers(threads).submit(Task(_alone, function, *share)) for share in pairwise(edges)]
    try:
        results = [copy_context().run(_alone, function, 0, edges[0])]
        # The caller has a processor, and a woken worker may wait long for one.
        for task in reversed(tasks):
            task.run()
        return results + [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        raise


def with_partner(partner: Any, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call while a second thread, if the run has one, serves the compiled `Partner` that the call uses."""

    def work(first: int, end: int) -> Any:
        if first:
            return partner.serve()
        try:
            return function(*arguments)
        finally:
            if end == 1:
                partner.dismiss()

    result: Result = split_among_threads(work, 2, math.inf)[0]
    return result
