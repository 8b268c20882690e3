"""How a run uses its matrix. Every choice that depends on the storage is made here, from its stated costs.

Work is counted in the multiplications of a dense matrix times one vector.
"""

from __future__ import annotations

import math
import sys

from sparsefit.arrays import padded_length
from sparsefit.design.memory import (
    FACTOR_SQUARES,
    GROWING_GRAM_SQUARES,
    PURSUIT_ROWS_SHARE,
    SPARSE_BYTES_PER_COST,
    TEMPORARY_CELLS,
    budget,
    default_memory_limit,
    square_bytes,
)
from sparsefit.design.operator import Operator
from sparsefit.design.sparse_columns import SPARSE_ENTRY_WORK
from sparsefit.design.statistics import summarizing_bytes
from sparsefit.records import record

# A summary pays on data with this many rows to a column and this many entries. For a single fit it must also
# be narrow enough to cost no more than the passes that it saves.
_TALL = 4
_LEAST_SUMMARIZED = 1e6
_WIDEST_FOR_ONE_FIT = 256
# The whole Gram matrix costs as much as p/20 passes, and saves each response about ten.
_COLUMNS_PER_RESPONSE = 100
_WIDEST_SHARED_GRAM = 6000
_GRAM_ENTRIES_PER_WORK = 64  # Past this, reading a sparse matrix's Gram matrix is slower than its passes.
# One solve spends about this much on choosing columns, and a path as much as twenty solves.
_CHOOSING_WORK = 1e6
_MOST_CHOICES = 20
_GRAM_ENTRY_WORK = 16  # the least for an entry, however few the rows
# The active-set solver may make only the rows of the Gram matrix that it uses, each by a pass. That beat both
# the whole matrix and choosing columns from this many columns to a row, and up to this many entries. Room is
# reserved for every row, though few are touched, which limits the width.
_WIDE = 5
_MOST_FOR_ROWS = 6e4
_WIDEST_FOR_ROWS = 2000
# Copied columns, or a pursuit's Gram rows, may take this many numbers, or these shares of a matrix in memory.
_FREE_CELLS = 1 << 23
_COLUMNS_SHARE = 1 / 8
_PURSUIT_SHARE = 1 / 5
# A curved loss reads its columns many times in a round, so it holds them up to this share of the limit.
_CURVED_SHARE = 1 / 8
# On disk, the bytes of the limit for each number of: copied columns, a pursuit's rows, a batch's residuals.
_LIMIT_PER_COLUMN_CELL = 48
_LIMIT_PER_PURSUIT_CELL = 32
_LIMIT_PER_BATCH_CELL = 200
_BATCH_TABLES = 4  # at once: the last round's correlations, a pass's sums, a block's, and their scaled form
_AHEAD_SHARE, _MOST_AHEAD = 1 / 16, 1000  # of the room for copied columns, and columns
# The bytes of the limit for each entry of a Gram matrix: a working set's with its factor, and a shared one.
_LIMIT_PER_SET_ENTRY = 32
_LIMIT_PER_SHARED_ENTRY = 64
_ALWAYS_MODEST = 1000  # columns
_WORTH_ROUNDING = 20_000  # entries of the matrix
# A coarse copy pays once the matrix outgrows the cache, unless its columns are too short to multiply quickly.
# Its bound on the error is derived for columns no longer than the most.
_WORTH_COARSENING = 2e6
_LEAST_COARSE_ROWS, _MOST_COARSE_ROWS = 128, 1 << 16
# A pursuit would take a pass for every few steps, so the copy pays it sooner.
_WORTH_SHORTLISTING, _LEAST_SHORTLIST_ROWS = 5e5, 48
_SLOW_PASS = 5e7  # about 10 ms, so that a round of them delays Ctrl-C
# The vectors that one pass takes for little more than the price of one.
_SPARSE_BATCH = 8
_DENSE_BATCH = 32
# A pursuit's pass for Gram rows: its work in Python; and for each row a share of the pass, and so much for
# each product that is written to fresh memory. Beside reading files, a row counts for this share of that.
_FETCHING_WORK = 5e5
_VECTOR_SHARE = 1 / 6
_KEPT_PRODUCT_WORK = 40
_DISK_SHARE = 1 / 16


@record
class Plan:
    shape: tuple[int, int]
    entries: float  # that are stored
    pass_work: float
    # One pass yields the Gram matrix with the response, and stands in for the data from then on.
    summarizes: bool
    # Solvers work from the whole Gram matrix, and copy no columns.
    keeps_gram: bool
    # A pass reads files. It then takes every thread, reports its progress, and is cheap beside the reading.
    streams: bool
    memory_limit: float
    column_bytes: float  # of one copied column
    column_cells: float  # the most numbers to hold in copied columns
    may_round: bool  # whether to keep those in single precision too
    batch_cells: float  # the most numbers in a table with a row for each lambda
    pursuit_cells: float  # the most numbers in a pursuit's rows of the Gram matrix
    pass_batch: int
    outputs: int = 1
    # Each column costs a product, and is as long as the response.
    buys_columns: bool = False
    # No matrix is stored, so a large working set would be most of the run's memory.
    is_matrix_free: bool = False
    is_thread_safe: bool = True
    # A dense copy of the whole matrix is small, and as quick to read as the storage.
    may_copy_whole: bool = False
    # Passes may read an eight-bit copy. Picking out more columns than this is slower than a real pass.
    coarsens: bool = False
    columns_per_pass: float = 0
    shortlists: bool = False  # whether a pursuit should prove its steps from that copy
    # An active set takes every column, and makes the rows of their Gram matrix as it needs them.
    makes_gram_rows: bool = False

    @property
    def has_slow_passes(self) -> bool:
        return self.pass_work > _SLOW_PASS

    @property
    def guess_share(self) -> float:
        """What one more Gram row adds to a pursuit's pass, and so how likely to be used it must be."""
        work = _VECTOR_SHARE * self.pass_work + _KEPT_PRODUCT_WORK * self.shape[1]
        return (_DISK_SHARE if self.streams else 1.0) * work / (self.pass_work + _FETCHING_WORK)

    def is_gram_cheap(self, solves: int) -> bool:
        """Whether the whole Gram matrix costs less than choosing columns for that many solves."""
        width = self.shape[1]
        work = width * max(self.pass_work, _GRAM_ENTRY_WORK * width)
        return self.keeps_gram or work <= _CHOOSING_WORK * min(solves, _MOST_CHOICES)

    def is_gram_modest(self, count: int) -> bool:
        """Without a limit, the Gram matrix of this many columns keeps well within the default."""
        is_small = count <= _ALWAYS_MODEST or _LIMIT_PER_SET_ENTRY * count**2 <= self.memory_limit
        return is_small or budget().is_limited

    def solves_side_by_side(self) -> bool:
        """Whether each thread may take a solve of its own."""
        is_shared = self.is_thread_safe and not self.streams
        return is_shared and budget().has_room_for_each_thread(self.shape, self.outputs)

    def batch_size(self, wanted: int, spare_bytes: float = 0) -> int:
        """How many of that many lambdas have room for their residuals and correlations."""
        cells = max(budget().table_cells(self.batch_cells), spare_bytes / (8 * _BATCH_TABLES))
        return int(max(min(wanted, cells / (self.outputs * max(self.shape))), 1))

    @property
    def columns_per_read(self) -> int:
        """On disk it takes a pass to fetch any columns, so this many are worth fetching ahead of need."""
        return min(int(_AHEAD_SHARE * self.column_cells / self.shape[0]), _MOST_AHEAD) if self.streams else 0

    def pursuit_rows(self) -> int:
        width = self.shape[1]
        cells = min(self.pursuit_cells, budget().room * PURSUIT_ROWS_SHARE / 8)
        return min(max(int(cells / width), _SPARSE_BATCH), width)


def _suits_summary(design: Operator, solves: int, folds: int, outputs: int) -> bool:
    height, width = design.shape[0], design.shape[1] + outputs - 1  # Each response is a column of it.
    if not design.has_entries or not budget().fits(summarizing_bytes(width, folds)):
        return False
    if design.memory_limit is not None:
        return height >= width and square_bytes(width, 3 * folds + 8) <= design.memory_limit
    is_tall = height >= _TALL * width * folds and height * width > _LEAST_SUMMARIZED
    return is_tall and not design.is_sparse and (solves > 1 or width <= _WIDEST_FOR_ONE_FIT)


def _suits_shared_gram(design: Operator, responses: int) -> bool:
    width = design.shape[1]
    fits = _LIMIT_PER_SHARED_ENTRY * width**2 <= (design.memory_limit or math.inf)
    fits = fits and budget().fits(square_bytes(width, GROWING_GRAM_SQUARES + FACTOR_SQUARES))
    fits = fits and (design.has_entries or design.is_sparse or design.shape[0] * width <= _FREE_CELLS)
    is_narrow = width <= min(_WIDEST_SHARED_GRAM, _COLUMNS_PER_RESPONSE * responses)
    return fits and is_narrow and width**2 <= _GRAM_ENTRIES_PER_WORK * design.pass_cost


def _suits_coarse_copy(design: Operator, least_rows: int, least_cells: float) -> bool:
    height, width = design.shape
    if design.picking_cost is None or budget().is_limited or sys.byteorder != "little":
        return False
    return least_rows <= height <= min(width, _MOST_COARSE_ROWS) and height * width >= least_cells


def _suits_gram_rows(design: Operator) -> bool:
    height, width = design.shape
    is_held = design.picking_cost is not None and not budget().is_limited
    return is_held and _WIDE * height <= width <= _WIDEST_FOR_ROWS and height * width <= _MOST_FOR_ROWS


def plan(
    design: Operator,
    is_quadratic: bool,
    solves: int = 1,
    responses: int = 0,
    folds: int = 1,
    outputs: int | None = None,
) -> Plan:
    """For that many `solves`, of which `responses` are a batch, with summaries of `folds` held at once."""
    height, width = design.shape
    limit = design.memory_limit
    summarizes = is_quadratic and _suits_summary(design, solves, folds, outputs or 1)
    shares_gram = is_quadratic and responses > 0 and _suits_shared_gram(design, responses)
    takes_passes = is_quadratic and not (summarizes or shares_gram)
    buys_columns = not (design.has_entries or design.is_sparse)
    has_spare_room = not is_quadratic and limit is None and not budget().is_limited
    if limit is None:
        column_cells = max(_COLUMNS_SHARE * design.pass_cost, _FREE_CELLS)
        pursuit_cells = max(_PURSUIT_SHARE * design.pass_cost, _FREE_CELLS)
    else:
        column_cells = limit / _LIMIT_PER_COLUMN_CELL
        pursuit_cells = limit / _LIMIT_PER_PURSUIT_CELL
    if has_spare_room and not buys_columns:
        column_cells = max(column_cells, _CURVED_SHARE * default_memory_limit() / 8)
    column_bytes = (
        SPARSE_BYTES_PER_COST * design.pass_cost / width if design.is_sparse else 8 * padded_length(height)
    )
    return Plan(
        shape=design.shape,
        entries=design.pass_cost / SPARSE_ENTRY_WORK if design.is_sparse else height * width,
        pass_work=design.pass_cost,
        summarizes=summarizes,
        keeps_gram=summarizes or shares_gram,
        streams=limit is not None,
        memory_limit=limit or default_memory_limit(),
        column_bytes=column_bytes,
        column_cells=math.inf if design.is_sparse else column_cells,
        may_round=has_spare_room and not design.is_sparse and design.pass_cost > _WORTH_ROUNDING,
        batch_cells=TEMPORARY_CELLS if limit is None else limit // _LIMIT_PER_BATCH_CELL,
        pursuit_cells=pursuit_cells,
        pass_batch=(_SPARSE_BATCH if design.is_sparse else _DENSE_BATCH) if design.has_entries else 1,
        outputs=outputs or 1,
        buys_columns=buys_columns,
        is_matrix_free=not design.has_entries,
        is_thread_safe=design.is_thread_safe,
        may_copy_whole=not design.is_sparse and height * width <= TEMPORARY_CELLS,
        coarsens=takes_passes and _suits_coarse_copy(design, _LEAST_COARSE_ROWS, _WORTH_COARSENING),
        shortlists=takes_passes and _suits_coarse_copy(design, _LEAST_SHORTLIST_ROWS, _WORTH_SHORTLISTING),
        makes_gram_rows=is_quadratic and not (shares_gram or outputs) and _suits_gram_rows(design),
        columns_per_pass=width / (design.picking_cost or 1),
    )
