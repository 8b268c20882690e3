"""Worker threads, and the tasks that either they or the caller may run.

The standard executors refuse work once the main thread has ended, and take twice as long to hand it over.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, Generic, TypeVar

from sparsefit.threads.blas import become_worker

Result = TypeVar("Result")


class Task(Generic[Result]):
    """A call in a copy of the caller's context, made once, by the first thread to claim it."""

    _value: Result

    def __init__(self, function: Callable[..., Result], *arguments: Any) -> None:
        self._call = [(copy_context(), function, arguments)]
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        try:
            context, function, arguments = self._call.pop()  # Atomic, so only one thread gets it.
        except IndexError:
            return
        try:
            self._value = context.run(function, *arguments)
        except BaseException as error:
            self._error = error  # Even an interrupt, which `result` raises in its turn.
        finally:
            del context, function, arguments
            self._unfinished.release()

    def cancel(self) -> None:
        self._call.clear()

    def result(self) -> Result:
        self._unfinished.acquire()
        if self._error is not None:
            raise self._error
        return self._value


class Workers:
    """Threads that sleep until there is a task. If none can be started, the caller runs each task."""

    def __init__(self, count: int) -> None:
        from queue import SimpleQueue  # A small run starts no thread, and is spared the import.

        self._tasks: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        with suppress(RuntimeError):  # The interpreter is shutting down, or the system has no more threads.
            for _ in range(count):
                thread = threading.Thread(target=self._serve, name="sparsefit", daemon=True)
                thread.start()
                self._threads.append(thread)
        atexit.register(self._stop)

    def submit(self, task: Task[Result]) -> Task[Result]:
        if self._threads:
            self._tasks.put(task)
        else:
            task.run()
        return task

    def _serve(self) -> None:
        become_worker()
        for task in iter(self._tasks.get, None):
            task.run()
            del task

    def _stop(self) -> None:
        """Let the tasks of an interrupted run end before BLAS frees the memory that they work in."""
        threads, self._threads = self._threads, []
        for _ in threads:
            self._tasks.put(None)
        for thread in threads:
            thread.join()


@cache
def workers(count: int) -> Workers:
    return Workers(count)


# A forked child has none of its parent's threads.
os.register_at_fork(after_in_child=workers.cache_clear)
