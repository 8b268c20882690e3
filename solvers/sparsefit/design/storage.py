"""From whatever the caller passed to an Operator."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.design.in_memory import in_memory, is_operator, is_sparse, number_array
from sparsefit.design.memory import (
    BLOCKS_SHARE,
    MAPPED_BLOCKS_SHARE,
    Budget,
    budget,
    default_memory_limit,
    within,
)
from sparsefit.design.operator import Operator
from sparsefit.design.shards import Shards
from sparsefit.errors import InputError
from sparsefit.monitor import Monitor
from sparsefit.threads import thread_count


def _stays_on_disk(matrix: Any, is_asked: bool) -> bool:
    """A view of a map, such as joblib makes of any large argument, is an ordinary array unless `is_asked`."""
    if not isinstance(matrix, np.ndarray) or not (is_asked or isinstance(matrix, np.memmap)):
        return False
    from sparsefit.design.mapped import underlying_map

    root = underlying_map(matrix)
    if root is None or not (is_asked or root is matrix):
        return False
    return bool(number_array(matrix, "the matrix").ndim == 2 and matrix.size)


def _loaded_bytes(matrix: Any, design: Any) -> int:
    """A sparse matrix is held twice, unless it came as float64 columns."""
    if not is_sparse(matrix):
        return int(matrix.nbytes)
    design = design.parts
    forms = [matrix] if np.may_share_memory(matrix.data, design.matrix.data) else [matrix, design.matrix]
    indices = (form.coords if form.format == "coo" else (form.indices, form.indptr) for form in forms)
    return sum(form.data.nbytes for form in forms) + sum(part.nbytes for parts in indices for part in parts)


def _of_shards(parts: Operator, shards: Shards) -> Operator:
    if not shards.is_complex:
        return parts
    from sparsefit.design.complex_storage import ComplexDesign

    return ComplexDesign(parts)


@contextmanager
def open_design(
    matrix: Any,
    memory_limit: int | None = None,
    scheduler: str | None = None,
    monitor: Monitor | None = None,
    time_limit: float | None = None,
    is_own: bool = False,
) -> Iterator[Operator]:
    """Wrap an array, a sparse matrix, a read-only memory map or Shards; connect to the cluster, if any.

    A cluster that has no workers is not waited for beyond `time_limit` seconds from now. The matrix counts
    towards `memory_limit` only if it `is_own`: loaded for this run, as a higher limit would load one on disk.
    """
    if isinstance(matrix, Operator):
        yield matrix
        return
    mapped = _stays_on_disk(matrix, is_asked=memory_limit is not None or scheduler is not None)
    if not mapped and not isinstance(matrix, Shards):
        if scheduler is not None and is_operator(matrix):
            raise InputError(
                "--scheduler shares out a matrix's rows, and an operator has none stored. Leave it out."
            )
        if scheduler is not None:
            raise InputError(
                "--scheduler needs data that workers can read: Parquet, CSV, HDF5, .npy or a plain .npz."
            )
        chosen = Budget(memory_limit, threads=thread_count()) if memory_limit else budget()
        with within(chosen):
            design = in_memory(matrix)
        loaded = _loaded_bytes(matrix, design) if is_own and memory_limit else 0
        with within(replace(chosen, loaded=loaded) if loaded else chosen):
            yield design
        return
    from sparsefit.design.cluster import connect
    from sparsefit.design.mapped import mapped_shards
    from sparsefit.design.sharded import ShardedDesign

    limit = memory_limit or default_memory_limit()
    with connect(scheduler, time_limit) as runner:
        shards = mapped_shards(matrix, limit, thread_count(), runner.workers) if mapped else matrix
        limited = Budget(
            limit,
            blocks_share=MAPPED_BLOCKS_SHARE if mapped else BLOCKS_SHARE,
            decoder=shards.reader_bytes if scheduler is None else 0,
            loadable=8 * (1 + shards.is_complex) * math.prod(shards.shape)
            if is_own and scheduler is None
            else math.inf,
            is_remote=scheduler is not None,
            threads=thread_count(),
        )
        with within(limited if memory_limit else budget()):
            yield _of_shards(ShardedDesign(shards, runner, limit, monitor or Monitor()), shards)
