"""A matrix that stays on disk. Each operation is one pass, made of the in-memory one on each block."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.design.cluster import Runner
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.edits import Edits
from sparsefit.design.in_memory import in_memory
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator, Result, add_each, slices_of
from sparsefit.design.packed import Packed
from sparsefit.design.shards import Shard, Shards
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.errors import InputError
from sparsefit.monitor import Monitor
from sparsefit.records import record
from sparsefit.threads import limit_threads, thread_count


@record
class _Task:
    """One shard's part in a pass."""

    shard: Shard
    first_row: int
    vectors: list[Any]
    edits: Edits
    wants_checksum: bool
    wants_crc: bool

    def blocks(self) -> Iterator[tuple[Any, int]]:
        shard: Any = self.shard
        return shard.blocks_with_crc() if self.wants_crc else ((block, 0) for block in shard.blocks())


def _merge_block(
    function: Callable[..., Result], merge: Callable[[Result, Result], Result], total: Any, *arguments: Any
) -> Result:
    return function(*arguments) if total is None else merge(total, function(*arguments))


def _add_correlations(total: Floats | None, block: Operator, vectors: Floats) -> Floats:
    """In place, since a wide block's table of them may be as large as the block."""
    if total is None:
        return block.correlate(vectors)
    block.add_correlations(total, vectors)
    return total


def _run(take: Callable[..., Result], task: _Task) -> Any:
    """Return the shard's result, its checksum and its term of the CRC.

    `take` makes the result so far from the one before, which is None at first, and the next block.
    """
    total = None
    top = end = checksum = crc = 0
    with np.errstate(all="ignore"):
        for matrix, crc_term in task.blocks():
            crc ^= crc_term
            end = top + matrix.shape[0]
            if end == top:
                continue
            if end > task.shard.rows:
                break
            block = matrix if isinstance(matrix, Operator) else in_memory(matrix).parts
            checksum += block.checksum(task.first_row + top) if task.wants_checksum else 0
            block = task.edits.within(top, 0, block.shape).applied(block)
            total, top = take(total, block, *slices_of(tuple(task.vectors), top, end)), end
    if top != task.shard.rows or end != top:
        raise InputError(
            f"the shard from row {task.first_row + 1} changed its length between passes.", about_data=True
        )
    return total, checksum, crc


@dataclass
class _Findings:
    """What the first pass learns, shared by every view of the same files."""

    passes: int = 0
    checksum: int | None = None


class ShardedDesign(Operator):
    def __init__(self, shards: Shards, runner: Runner, memory_limit: int, monitor: Monitor) -> None:
        """If the shards are complex, this is the real matrix of their parts."""
        self.shape = shards.shape[0], shards.columns * (1 + shards.is_complex)
        self.memory_limit = memory_limit
        if 0 in self.shape:
            raise InputError(
                f"the matrix is empty (shape {self.shape}). It needs a row and a column at least.",
                about_data=True,
            )
        self.pass_cost = 10.0 * self.shape[0] * self.shape[1]
        self._parts = [part for part in shards.parts if part.rows]
        self._crc = shards.crc
        self._runner, self._monitor, self._findings = runner, monitor, _Findings()
        self._edits = Edits()

    @property
    def reads(self) -> int:
        return self._findings.passes

    def _pass(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *vectors: Any
    ) -> Result:
        return self._fold(partial(_merge_block, function, merge), merge, *vectors)

    def _fold(
        self, take: Callable[..., Result], merge: Callable[[Result, Result], Result], *vectors: Any
    ) -> Result:
        findings = self._findings
        findings.passes += 1
        label, starts = f"pass {findings.passes}", offsets([part.rows for part in self._parts]).tolist()
        is_first = findings.checksum is None
        expected_crc = self._crc if is_first else None
        tasks = []
        for part, first in zip(self._parts, starts, strict=False):
            sliced = slices_of(vectors, first, first + part.rows)
            edits = self._edits.within(first, 0, (part.rows, self.shape[1]))
            tasks.append(_Task(part, first, sliced, edits, is_first, expected_crc is not None))

        def results() -> Iterator[Result]:
            total = crc = 0
            self._monitor.progress(label, 0, len(tasks))
            outcomes = self._runner.map(partial(_run, take), tasks)
            for done, (result, checksum, crc_term) in enumerate(outcomes, 1):
                total += checksum
                crc ^= crc_term
                self._monitor.progress(label, done, len(tasks))
                yield result
            if expected_crc is not None:
                expected_crc.check(crc)
            if is_first:
                findings.checksum = total % 2**64

        is_crowded = budget().readers < min(budget().threads, thread_count())
        with limit_threads(budget().readers) if is_crowded else nullcontext():
            return functools.reduce(merge, results())

    def correlate(self, vectors: Floats) -> Floats:
        return self._fold(_add_correlations, np.add, vectors)

    def multiply(self, index: Indices, values: Floats) -> Floats:
        if not values.any():
            return np.zeros((len(values), self.shape[0]))
        return np.hstack(self._pass(lambda block: [block.multiply(index, values)], operator.add))

    def residual_products(
        self, index: Indices, values: Floats, intercepts: Floats, responses: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        def products(block: Operator, responses: Floats, weights: Floats | None) -> tuple[Any, ...]:
            return block.residual_products(index, values, intercepts, responses, weights)

        energies, sums, correlations = self._pass(products, add_each, responses, weights)
        return energies, sums, correlations

    def columns(self, index: Indices) -> Packed:
        parts = self._pass(lambda block: [block.columns(index).copied()], operator.add)
        if len(parts) == 1:
            return parts[0]
        if isinstance(parts[0], DenseColumns):
            return DenseColumns(np.hstack([part.table for part in parts]))
        from scipy.sparse import vstack

        matrix = vstack([part.matrix for part in parts], format="csc").sorted_indices()
        return SparseColumns(matrix, np.zeros(len(index)), self.shape[0])

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        return self._pass(lambda block, part: block.moments(part, centre), Moments.merge, weights)

    def checksum(self, first_row: int = 0) -> int:
        if self._findings.checksum is None:
            self._pass(lambda block: 0, operator.add)
        return self._findings.checksum or 0

    def shifted(self, shift: Floats) -> ShardedDesign:
        view = copy.copy(self)
        view._edits = self._edits.shifted(shift)
        return view

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> ShardedDesign:
        view = copy.copy(self)
        view._edits = self._edits.patched(rows, columns, changes)
        return view

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        return self._pass(
            lambda block, *parts: block.reduce(function, merge, *parts, height=height), merge, *vectors
        )
