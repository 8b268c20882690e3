"""How much memory a run may use, and what each of its parts takes.

A limit is shared out to the matrix or its blocks, to temporary tables, to what is set aside for the whole
run, and to the room that is left for one solve. Without a limit everything fits.
"""

from __future__ import annotations

import math
import os
import resource
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from sparsefit.contexts import Setting
from sparsefit.errors import InputError
from sparsefit.records import cached_property, record
from sparsefit.threads import thread_count

if TYPE_CHECKING:
    from sparsefit.losses.base import Loss

# The most numbers that a temporary table should hold.
TEMPORARY_CELLS = 1 << 22
# A smaller limit is less than the interpreter takes. It only makes the blocks of a file smaller.
LEAST_LIMIT = 32_000_000

# The shares of the limit: for the blocks of a file that are being read, and for temporary tables.
BLOCKS_SHARE = 1 / 4
# A mapped block is sized with its copy in float64, which under a limit is made only tile by tile.
MAPPED_BLOCKS_SHARE = BLOCKS_SHARE / 2
# Further threads decode a table only while their decoders take no more than this.
_DECODERS_SHARE = 1 / 4
_TEMPORARY_SHARE = 1 / 8
_TABLES_AT_ONCE = 4
# A matrix is loaded if, in float64, it takes no more than this share.
LOADED_SHARE = 1 / 2
# The share of the room in which a pursuit keeps rows of the Gram matrix. The rest is for its factor.
PURSUIT_ROWS_SHARE = 1 / 2

# Bytes of vectors, measured on two million rows, on a million columns, and on paths of a million nonzeros.
ROW_BYTES = 24
CURVED_ROW_BYTES = 176
JOINT_ROW_BYTES = 40  # for each output; 34 measured on 100,000 rows
RISK_SET_ROW_BYTES = 312  # 307 measured on 100,000 rows in strata
WEIGHTED_ROW_BYTES = 16  # more, under row weights
FOLD_ROW_BYTES = 56  # more, in a cross-validation
CHECKED_ROW_BYTES = 56
CHECKED_OFFSET_ROW_BYTES = 24  # more, under an offset
CHECKED_CURVED_ROW_BYTES = 336  # measured on 600,000 rows with weights and an offset
CHECKED_COX_ROW_BYTES = 1200  # measured with no ties, through every dual point
CERTIFIED_ROW_BYTES = 72  # more, for each output, to hold two fits in twice the precision
CHECKED_FOLD_ROW_BYTES = 72  # more, to check a cross-validation
COLUMN_BYTES = 320  # with the name that a result writes for each
CHECKED_COLUMN_BYTES = 280
NONZERO_BYTES = 16  # while a path is being solved
RESULT_NONZERO_BYTES = 72  # while the finished points are joined and written
RESULT_POINT_BYTES = 600
PRINTED_BYTES = 256  # a prediction on its way to text, with as much again left for the rows
PRINTED_COLUMN_BYTES = 800  # more, for each response that is predicted
# Of a saved result, measured on 730,000 nonzeros, 60,000 responses, 400,000 columns and 500,000 rows.
DOCUMENT_COPIES = 3.5  # of a JSON file: its bytes, its text, its strings, and one array being decoded
DOCUMENT_ITEM_BYTES = 72  # a number or a name in one of its lists
SAVED_COEFFICIENT_BYTES = 128  # a row of the table, while it is compared with the model's
SAVED_POINT_BYTES = 200
SAVED_FOLD_BYTES = 32  # a row's fold
FORMED_COPIES = 2  # of the orthonormal columns of nearly dependent groups: by group, and as one table
FORMING_COPIES = 4  # of one such group, while its product in twice the precision is centred
CHECKED_FORMED_COPIES = 5
PROGRAM_ENTRY_BYTES = 200  # of a linear program: 147 measured in HiGHS, and our own copies
# A sparse entry takes twelve bytes, and counts as four multiplications in the cost of a pass.
SPARSE_BYTES_PER_COST = 3
ARROW_BATCHES = 2  # the one being read, and the one before
# A run is not started without room for the Gram matrix of this many columns, as its first rounds need.
FIRST_SET_COLUMNS = 400

# Square tables that are held at once, by what is done with their columns.
GROWING_GRAM_SQUARES = 2  # the old matrix and the new
FACTOR_SQUARES = 2.5  # a Cholesky factor, while it grows by half
SUMMARY_SQUARES = 3  # with its uncentred and its scaled form
MERGING_SQUARES = 4  # for each fold and thread: the sums of a block, of a shard and of the pass
SPAN_SQUARES = 2  # a triangular factor and a basis
CHOLESKY_SPAN_SQUARES = 5  # while they are found, with LAPACK's copies
SVD_SPAN_SQUARES = 11

_CONTROL_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def available_memory() -> int:
    """Return the least of the physical memory, the container's limit and `ulimit -v` or `-d`, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTROL_GROUP_LIMITS:
        with suppress(OSError, ValueError), open(path) as file:
            limits.append(int(file.read()))
    return min(limit for limit in limits if limit > 0)


def default_memory_limit() -> int:
    return available_memory() // 2


def square_bytes(count: int, squares: float = 1) -> float:
    return 8 * count**2 * squares


def span_bytes(height: int, count: int, squares: float) -> float:
    """The triangular factor of more columns than rows is not square."""
    return 8 * min(height, count) * count * squares


def formed_bytes(count: int, height: int) -> int:
    return FORMED_COPIES * 8 * count * height


def require_formed(count: int, largest: int, height: int, copies: int = FORMED_COPIES) -> None:
    """Refuse unless that many orthonormal columns fit while a group of `largest` columns is formed."""
    size = 8 * height * (copies * count + FORMING_COPIES * largest)
    budget().require(size, f"the {count} columns of nearly dependent groups")


def solving_bytes(
    shape: tuple[int, int], loss: type[Loss], has_weights: bool, has_folds: bool, outputs: int | None = None
) -> int:
    """The vectors that a run holds from start to end."""
    row = CURVED_ROW_BYTES if loss.is_sum_over_rows else RISK_SET_ROW_BYTES
    if loss.is_quadratic:
        row = ROW_BYTES if outputs is None else JOINT_ROW_BYTES
    row += WEIGHTED_ROW_BYTES * has_weights + FOLD_ROW_BYTES * has_folds
    return (row * shape[0] + COLUMN_BYTES * shape[1]) * (outputs or 1)


def result_bytes(points: int, nonzeros: int) -> int:
    return RESULT_POINT_BYTES * points + RESULT_NONZERO_BYTES * nonzeros


@record
class Budget:
    """All sizes are in bytes."""

    limit: float = math.inf
    loaded: float = 0  # the matrix, if it was loaded for this run
    blocks_share: float = 0  # of the limit, if it is on disk
    loadable: float = math.inf  # the matrix on disk, once a higher limit has it loaded
    decoder: float = 0  # for each thread that reads it
    is_remote: bool = False  # The passes run on a cluster.
    threads: int = 1
    set_aside: float = 0

    @cached_property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def readers(self) -> int:
        """How many threads may read the matrix at once."""
        return int(
            max(min(self.threads, max(self.limit, LEAST_LIMIT) * _DECODERS_SHARE / max(self.decoder, 1)), 1)
        )

    @property
    def _free_share(self) -> float:
        return 1 - _TEMPORARY_SHARE - self.blocks_share

    @cached_property
    def room(self) -> float:
        """The bytes that one solve may hold."""
        held = self.loaded + self.readers * self.decoder + self.set_aside
        return max(self.limit, LEAST_LIMIT) * self._free_share - held

    def fits(self, size: float) -> bool:
        return size <= self.room

    def table_cells(self, most: float = TEMPORARY_CELLS) -> int:
        """The numbers in a temporary table that the threads share."""
        return int(min(most, max(self.limit, LEAST_LIMIT) * _TEMPORARY_SHARE / (8 * _TABLES_AT_ONCE)))

    def temporary_cells(self, most: float = TEMPORARY_CELLS) -> int:
        """The numbers in a temporary table of which each thread makes its own."""
        if not self.is_limited:
            return int(most)
        return int(min(most, self.table_cells(most * self.threads) / self.threads))

    def table_lines(self, length: int, most: float = TEMPORARY_CELLS) -> int:
        return max(self.table_cells(most) // length, 1)

    def temporary_lines(self, length: int, most: float = TEMPORARY_CELLS) -> int:
        return max(self.temporary_cells(most) // length, 1)

    def threads_for(self, size: float) -> int:
        """How many threads can each hold this much; one at least."""
        return int(max(min(thread_count(), self.room / max(size, 1)), 1))

    def has_room_for_each_thread(self, shape: tuple[int, int], outputs: int = 1) -> bool:
        """Whether every thread could run a solve of its own, even one that came to need all the columns."""
        height, width = shape
        squares = square_bytes(outputs * width, GROWING_GRAM_SQUARES + FACTOR_SQUARES + SVD_SPAN_SQUARES)
        vectors = (RISK_SET_ROW_BYTES + FOLD_ROW_BYTES) * height * outputs
        return self.fits(self.threads * (3 * 8 * height * width + squares + vectors))

    def megabytes_for(self, size: float) -> int:
        """The limit under which `size` fits."""
        held = size + self.loaded + self.set_aside
        limit = (held + self.decoder) / self._free_share
        for readers in range(2, self.threads + 1):
            if readers * self.decoder <= (limit + 1e6) * _DECODERS_SHARE:
                limit = (held + readers * self.decoder) / self._free_share
        if self.loadable <= (limit + 1e6) * LOADED_SHARE:
            limit = max(limit, (held + self.loadable) / (1 - _TEMPORARY_SHARE))
        return math.floor(limit / 1e6) + 1

    def require(self, size: float, what: str, remedy: str = "", most: float | None = None) -> None:
        """Refuse the run unless `size` fits. `most` is given if the need may grow, and is how far."""
        if self.fits(size):
            return
        least = self.megabytes_for(size)
        advice = f"Raise it to {least}MB or more{remedy and ', or ' + remedy}."
        if most is not None and self.megabytes_for(most) > least:
            advice += f" That is a lower bound: the need may grow, to about {self.megabytes_for(most)}MB."
        beside = " beside the matrix" if self.loaded else " beside the file's decoder" if self.decoder else ""
        raise InputError(f"--memory-limit cannot hold {what}{beside}. {advice}")


_UNLIMITED = Budget()
_in_force: ContextVar[Budget] = ContextVar("budget", default=_UNLIMITED)


def budget() -> Budget:
    """That of the current run."""
    return _in_force.get()


def within(chosen: Budget) -> Setting:
    return Setting(_in_force, chosen)


def setting_aside(size: float) -> Setting:
    return within(replace(budget(), set_aside=budget().set_aside + size))
