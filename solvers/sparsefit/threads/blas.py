"""Holding BLAS to one thread during a run, and leaving its setting as it was found.

BLAS's threads spin while they wait for each other, so on a busy machine every product waits for the one
that has no processor. A run shares its products among threads of its own instead.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"


@cache
def _threadpoolctl() -> Any:
    """The module, less the variable that importing it adds to the caller's environment."""
    was_set = _SET_ON_IMPORT in os.environ
    import threadpoolctl

    if not was_set:
        os.environ.pop(_SET_ON_IMPORT, None)
    return threadpoolctl


def _libraries() -> list[Any]:
    """The BLAS libraries now loaded. threadpoolctl looks again only after an import."""
    loaded = _threadpoolctl().get_cached_controller().lib_controllers
    return [library for library in loaded if library.user_api == "blas"]


def _is_per_thread(library: Any) -> bool:
    """Whether threadpoolctl's setting applies to the calling thread, and not to the whole process."""
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _set_threads(library: Any, count: int) -> None:
    """threadpoolctl lets only the first thread that sets OpenBLAS set it again, and ignores the others.
    The last run to end may be on any thread, and so may the caller's next setting."""
    disown = _threadpoolctl().OpenBLASController.clear_controlling_thread
    disown(force=True)
    library.set_num_threads(count)
    disown(force=True)


# By a library's file, the library and the threads that it had.
Originals = dict[str, tuple[Any, int]]


def _limit(library: Any, originals: Originals) -> None:
    count = library.num_threads
    if count not in (None, 1):
        originals[library.filepath] = library, count
        _set_threads(library, 1)


def _restore(originals: Originals) -> None:
    for library, count in originals.values():
        if library.num_threads == 1:  # Any other is the caller's own choice, made meanwhile.
            _set_threads(library, count)
    originals.clear()


class _Holds:
    """A setting of the whole process is restored by the last thread to leave; a thread's own, by itself."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_thread: dict[int, Originals] = {}
        self._shared: Originals = {}

    def take(self, thread: int) -> None:
        with self.lock:
            own = self.by_thread.setdefault(thread, {})
            for library in _libraries():
                _limit(library, own if _is_per_thread(library) else self._shared)

    def release(self, thread: int) -> None:
        """Harmless to repeat."""
        with self.lock:
            _restore(self.by_thread.get(thread, {}))
            self.by_thread.pop(thread, None)
            if not self.by_thread:
                _restore(self._shared)

    def after_fork(self) -> None:
        """The child has only the thread that forked, so the runs of the others have ended."""
        for thread in self.by_thread.keys() - {threading.get_ident()}:
            self.by_thread[thread].clear()
            self.release(thread)
        self.lock.release()


_holds = _Holds()
os.register_at_fork(
    before=_holds.lock.acquire, after_in_parent=_holds.lock.release, after_in_child=_holds.after_fork
)


class _Role(threading.local):
    is_worker = False


_role = _Role()


def become_worker() -> None:
    """Mark a thread of our own. It relies on its caller's hold, which ends when the caller is interrupted."""
    _role.is_worker = True
    with _holds.lock:
        for library in filter(_is_per_thread, _libraries()):
            library.set_num_threads(1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold every BLAS to one thread inside the block. An inner block adds those loaded since the outer.

    A generator must not yield inside the block, since it may never be resumed.
    """
    if _role.is_worker:
        yield
        return
    thread = threading.get_ident()
    if thread in _holds.by_thread:
        _holds.take(thread)
        yield
        return
    try:
        _holds.take(thread)
        yield
    finally:
        try:
            _holds.release(thread)
        except BaseException:  # An interrupt can land in the release itself.
            _holds.release(thread)
            raise


@cache
def blas_architecture() -> str | None:
    """OpenBLAS's name for its kernels."""
    with _holds.lock:
        return next((getattr(library, "architecture", None) for library in _libraries()), None)
