"""Threads: how many a run may use, and a map over them."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_THREADS = 1e6  # multiplications

_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The threads of the current run: as asked, else OMP_NUM_THREADS, else the processors at hand."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return _allowed.get() or (int(asked) if asked.isdecimal() else 0) or _processors()


@cache
def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads inside the block, BLAS's included. None changes nothing."""
    if count is None:
        yield
        return
    count = min(count, _processors())
    token = _allowed.set(count)
    try:
        with _blas.held_to(count):
            yield
    finally:
        _allowed.reset(token)


class _BlasLimits:
    """BLAS has one setting for the whole process, so overlapping runs share the least that any asks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.requests: list[int] = []
        self.libraries: list[Any] | None = None
        self._originals: list[int] = []

    @contextmanager
    def held_to(self, count: int) -> Iterator[None]:
        self._change(self.requests.append, count)
        try:
            yield
        finally:
            self._change(self.requests.remove, count)

    def _change(self, edit: Callable[[int], None], count: int) -> None:
        with self._lock:
            if self.libraries is None:
                from threadpoolctl import ThreadpoolController

                self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self.requests:
                self._originals = [library.num_threads for library in self.libraries]
            edit(count)
            for library, original in zip(self.libraries, self._originals, strict=True):
                library.set_num_threads(min(self.requests, default=original))


_blas = _BlasLimits()


def blas_architecture() -> str | None:
    """OpenBLAS's name for its kernels, known once BLAS has been limited."""
    return getattr(_blas.libraries[0], "architecture", None) if _blas.libraries else None


def blas_is_serial() -> bool:
    return 1 in _blas.requests


def serial_blas() -> AbstractContextManager[None]:
    """For work that our own threads carry: BLAS's would spin after each call, and take their processors."""
    return _blas.held_to(1)


@cache
def _pool(size: int) -> Executor:
    """Pool 0 is for work that may itself wait on the others."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(size or None, thread_name_prefix="sparsefit")


# A forked child has none of its parent's threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    _allowed.set(1)
    return function(*arguments)


def in_order(
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], window: int
) -> Iterator[Result]:
    """Yield results in the items' order, with at most `window` of them under way or waiting."""
    pending: deque[Future[Result]] = deque()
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
    return in_order(
        lambda item: _pool(count).submit(copy_context().run, _alone, function, item), items, 2 * count
    )


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
    """The same for work that calls BLAS, which is held to one thread meanwhile."""
    if len(items) < 2 or thread_count() == 1:
        yield from map(function, items)
        return
    with serial_blas():
        yield from threaded_stream(function, items)


def interruptible(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call on another thread and wait, since Python handles no signal while this one is in compiled code.

    After an interrupt the call runs on to its end, and its result is dropped.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    return _pool(0).submit(copy_context().run, function, *arguments).result()


def split_among_threads(function: Callable[[int, int], object], length: int, work: float) -> None:
    """Call `function(first, end)` on one range of `range(length)` per thread, if `work` repays that."""
    count = min(thread_count(), length) if work > WORTH_THREADS else 1
    if count == 1:
        function(0, length)
        return
    first, *others = pairwise(length * part // count for part in range(count + 1))
    # The caller takes a share itself: it is already on a processor, and a woken thread may wait for one.
    with serial_blas():
        futures = [
            _pool(thread_count()).submit(copy_context().run, _alone, function, *edges) for edges in others
        ]
        copy_context().run(_alone, function, *first)
        for future in futures:
            future.result()
