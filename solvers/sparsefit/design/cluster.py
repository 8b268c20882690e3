"""Where the passes over shards run: on this process's threads, or on a Dask cluster."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.threads import in_order, limit_threads, thread_count, threaded_map

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30


@record
class Runner:
    """`map` yields its results in order, so sums do not depend on who finishes first."""

    map: Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
    workers: int


def _on_worker(function: Callable[[Any], Any], item: Any) -> Any:
    with limit_threads(1):  # Dask gives each task one thread.
        try:
            return function(item)
        except InputError as error:
            return error  # Raised by the client instead, which spares the user a worker's traceback.


@contextmanager
def connect(scheduler: str | None) -> Iterator[Runner]:
    """`scheduler` is None for threads, "local" for a new cluster on loopback, or an address."""
    if scheduler is None:
        yield Runner(threaded_map, 1)
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install sparsefit with its `dask` extra.") from None
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler == "local":
            address = distributed.LocalCluster(
                n_workers=thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            )
            stack.enter_context(address)
        try:
            client = stack.enter_context(
                distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {scheduler}: {error}. Check the address, and that the cluster has workers."
            ) from None
        workers = sum(client.nthreads().values())

        def run(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            def submit(item: Any) -> Any:
                return client.submit(_on_worker, function, item, pure=False, retries=2)

            try:
                for result in in_order(submit, items, 2 * workers + 2):
                    if isinstance(result, InputError):
                        raise result
                    yield result
            except InputError:
                raise
            except Exception as error:  # Dask has a class for each way that a cluster can fail.
                raise InputError(f"--scheduler {scheduler}: the cluster failed: {error!r}") from error

        yield Runner(run, workers)
