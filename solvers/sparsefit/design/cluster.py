"""Where the passes over shards run: on this process's threads, or on a Dask cluster."""

from __future__ import annotations

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from sparsefit.design.stamps import ORIGINAL_DIGESTS, DigestNeeded, FileStamp
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.threads import in_order, limit_threads, thread_count, threaded_map

_CONNECT_SECONDS = 5
# How long a cluster may be without workers, or its scheduler silent. Dask restarts a worker in about two.
_WORKER_SECONDS = 30
_POLL_SECONDS = 0.25
# Some worker reports every half second. Past the time limit, this long a silence means that all are gone.
_HEARTBEAT_SECONDS = 5
# Even past the time limit, a scheduler gets this long to answer.
_LEAST_ANSWER_SECONDS = 2


@record
class Runner:
    """`map` yields its results in order, so sums do not depend on who finishes first."""

    map: Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
    # The threads of the cluster, or None in this process.
    workers: int | None


@record
class _Job:
    result: Callable[[], Any]
    cancel: Callable[[], object]


def _on_worker(digests: dict[FileStamp, str], function: Callable[[Any], Any], item: Any) -> Any:
    token = ORIGINAL_DIGESTS.set(digests)
    try:
        with limit_threads(1):  # Dask gives each task one thread.
            return function(item)
    except (InputError, DigestNeeded) as error:
        return error  # Handled by the client instead, which spares the user a worker's traceback.
    finally:
        ORIGINAL_DIGESTS.reset(token)


class _Cluster:
    """Dask would wait for ever for a worker, so every wait here is watched."""

    def __init__(self, client: Any, name: str, deadline: float) -> None:
        self._client = client
        self._name = name
        self._deadline = deadline
        self._digests: dict[FileStamp, str] = {}
        self._heartbeat: float | None = None  # the latest of any worker, by the scheduler's clock
        self._heard_at = time.monotonic()
        while not (workers := self._count_workers()):
            time.sleep(_POLL_SECONDS)
        self.workers = workers

    def _failure(self, cause: str, remedy: str) -> InputError:
        return InputError(f"--scheduler {self._name}: {cause}. {remedy}, and run again.")

    def _lost_scheduler(self) -> InputError:
        return self._failure("the scheduler has stopped answering", "Restart it")

    def _count_workers(self) -> int:
        """Raise if none has been heard from for too long. One whose machine went down stays listed."""
        if self._client.status != "running":
            raise self._lost_scheduler()
        patience = min(_WORKER_SECONDS, max(self._deadline - time.monotonic(), _LEAST_ANSWER_SECONDS))
        try:
            identity = self._client.sync(self._client.scheduler.identity, callback_timeout=patience)
        except OSError:
            raise self._lost_scheduler() from None
        workers = identity["workers"].values()
        now = time.monotonic()
        heartbeat = max((worker["last_seen"] for worker in workers), default=self._heartbeat)
        if heartbeat != self._heartbeat:
            self._heartbeat = heartbeat
            self._heard_at = now
        silence = now - self._heard_at
        if now >= self._deadline and (not workers or silence >= _HEARTBEAT_SECONDS):
            raise self._failure("the cluster has no workers, and --time-limit has passed", "Start some")
        if silence >= _WORKER_SECONDS:
            raise self._failure(f"the cluster has had no workers for {_WORKER_SECONDS} s", "Start some")
        return sum(worker["nthreads"] for worker in workers)

    def _await(self, future: Any) -> Any:
        """Fetching is watched too: a worker may die with a finished result."""
        import asyncio
        from concurrent.futures import wait

        async def fetch() -> Any:
            return await future

        fetching = asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)
        self._heard_at = time.monotonic()
        try:
            while not wait([fetching], _POLL_SECONDS).done and not fetching.cancelled():
                self._count_workers()
            return fetching.result()
        finally:
            fetching.cancel()

    def _submit(self, function: Callable[[Any], Any], item: Any) -> Any:
        task = partial(_on_worker, dict(self._digests), function)
        return self._client.submit(task, item, pure=False, retries=2)

    def _finish(self, function: Callable[[Any], Any], item: Any, future: Any) -> Any:
        result = self._await(future)
        while isinstance(result, DigestNeeded):
            stamp: FileStamp = result.args[0]
            if stamp not in self._digests:
                self._digests[stamp] = stamp.digest()
            result = self._await(self._submit(function, item))
        if isinstance(result, InputError):
            raise result
        return result

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        def start(item: Any) -> _Job:
            future = self._submit(function, item)
            return _Job(partial(self._finish, function, item, future), future.release)

        try:
            yield from in_order(start, items, 2 * self.workers + 2)
        except InputError:
            raise
        except Exception as error:  # Dask has a class for each way that a cluster can fail.
            if self._client.status != "running":
                raise self._lost_scheduler() from error
            raise self._failure(f"the cluster failed: {error!r:.300}", "See its workers' logs") from error


def _start_local(distributed: Any, stack: ExitStack) -> Any:
    """Start a cluster that `stack` closes, even if Ctrl-C comes while it is starting.

    A terminal sends Ctrl-C to the workers too, and each would print a traceback. So they are started
    from a thread that has blocked the signal, which they inherit.
    """
    from concurrent.futures import ThreadPoolExecutor
    from multiprocessing import resource_tracker

    def start(workers: int) -> Any:
        resource_tracker.ensure_running()  # Its start unblocks the signal, so it must come first.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        )
        return stack.enter_context(cluster)

    with ThreadPoolExecutor(1) as starter:
        return starter.submit(start, thread_count()).result()


def _close(client: Any) -> None:
    with suppress(OSError):  # A scheduler that is gone cannot be taken leave of.
        client.close(timeout=_LEAST_ANSWER_SECONDS)


@contextmanager
def connect(scheduler: str | None, time_limit: float | None = None) -> Iterator[Runner]:
    """`scheduler` is None for threads, "local" for a new cluster on loopback, or an address."""
    if scheduler is None:
        yield Runner(threaded_map, None)
        return
    seconds = math.inf if time_limit is None else time_limit
    deadline = time.monotonic() + seconds
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install sparsefit with its `dask` extra.") from None
    with ExitStack() as stack:
        # Whatever the client would log, with a traceback, also reaches us as an error.
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL + 1))
        address = _start_local(distributed, stack) if scheduler == "local" else scheduler
        timeout = min(_CONNECT_SECONDS, max(seconds, _LEAST_ANSWER_SECONDS))
        try:
            client = distributed.Client(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {scheduler}: {error}. Check the address.") from None
        stack.callback(_close, client)
        cluster = _Cluster(client, scheduler, deadline)
        yield Runner(cluster.map, cluster.workers)
