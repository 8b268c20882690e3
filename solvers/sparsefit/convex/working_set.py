"""The groups that the inner solvers work on, with their columns and their Gram matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, Floats, Indices, Mask, aligned_table
from sparsefit.convex.column_set import CurvedSet
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.memory import (
    FACTOR_SQUARES,
    GROWING_GRAM_SQUARES,
    SUMMARY_SQUARES,
    Budget,
    budget,
    square_bytes,
)
from sparsefit.design.packed import Packed, extend_gram
from sparsefit.design.sparse_columns import SPARSE_ENTRY_WORK, SparseColumns
from sparsefit.kernels import compiled
from sparsefit.losses.curvature import Curvature
from sparsefit.model.problem import Problem
from sparsefit.threads.deadline import within_time

# How much faster than sweeps over dense columns their Gram matrix is formed: in single precision, and double.
BLAS_ADVANTAGE, _DOUBLE_ADVANTAGE = 12, 4
_TRANSPOSING_SWEEPS = 45
GRAM_READ_WORK = 32  # for one coordinate of a sweep on the Gram matrix, apart from its row
_CACHED_CELLS = 1 << 20  # of columns; more are read from memory in each sweep
_ROUNDED_CELLS = 1 << 17  # of columns; more outgrow the second-level cache
_LONGEST_PRODUCT = 2e10  # multiplications in one call of BLAS, which no signal can interrupt
_LEAST_FOR_WINDOWS = 1000  # columns; fewer are quickly factored whole
_WINDOW_BYTES = 15_000  # for each column, in the copies of a sparse Gram matrix as full as windows allow
_ROUNDABLE = 1e8  # Columns longer than this, or shorter than its inverse, are left in double precision.


def _are_roundable(norms: Floats) -> bool:
    """Whether columns of these lengths can be held in single precision."""
    return not np.any((norms > _ROUNDABLE) | ((norms < 1 / _ROUNDABLE) & (norms > 0)))


class WorkingSet(CurvedSet):
    """Holds the groups' columns while they are small beside the matrix, and otherwise their Gram matrix
    alone.

    The Gram matrix is computed when first asked for, and extended rather than recomputed.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.packed: Packed | None = None
        # `_weighted` is `packed` under the weights of the loss's curvature.
        self._weighted: Packed | None = None
        self._curvature: Curvature | None = None
        self._gram, self.known = np.empty((0, 0)), 0
        self._plan = problem.plan
        self._holds_columns = not self._plan.keeps_gram
        self._budget = budget()
        # The columns in single precision, in which a curved loss takes its Hessians and its early gradients.
        self._rounded: Any = None
        self.may_round = self._plan.may_round
        # The first of `_weighted` in single precision, for descent where `_rounded` is not kept.
        self._rounded_weighted: Any = None
        self._fullest: Any = None  # the same for sparse columns
        is_weighted = self._design.weights is not None or not problem.loss.is_quadratic
        self._copies = 2 if is_weighted else 1
        # What the solve holds apart from the set.
        self.other_bytes: float = self._design.held_bytes

    def _fits(self, size: float) -> bool:
        return self._budget.fits(self.other_bytes + size)

    def _copy_bytes(self, count: int) -> float:
        """One copy of this many columns. Sparse ones are taken to be as full as those that are held."""
        if self.packed is not None and len(self.index):
            return self.packed.nbytes * count / len(self.index)
        return count * self._plan.column_bytes

    def _column_bytes(self, count: int) -> float:
        """Joining columns, gathering them from blocks or mixing them takes one copy more."""
        is_pieced = self._plan.streams or self.packed is not None or self._design.layout.orthonormalize
        return self._copy_bytes(count) * (self._copies + is_pieced)

    def _gram_bytes(self, count: int) -> float:
        """With the columns, if they are held."""
        if self._plan.keeps_gram:
            return square_bytes(count, SUMMARY_SQUARES if self._design.summary is not None else 1)
        if self._holds_columns:
            return self._column_bytes(count) + square_bytes(count, GROWING_GRAM_SQUARES)
        return square_bytes(count)

    def _has_room_for_gram(self, count: int, squares: float = 0) -> bool:
        """With that many `squares` of its size beside it."""
        if not self._budget.is_limited:
            return True
        return self._fits(self._gram_bytes(count) + square_bytes(count, squares))

    def gram_fits(self, count: int) -> bool:
        return self._plan.is_gram_modest(count) and self._has_room_for_gram(count)

    def factor_fits(self, count: int) -> bool:
        """Whether there is memory for a Cholesky factor beside the Gram matrix."""
        return self._has_room_for_gram(count, FACTOR_SQUARES)

    def spare_bytes(self) -> float:
        count = len(self.index) + max(self._plan.columns_per_read, len(self.index) // 2)
        room = self._budget.room if self._budget.is_limited else self._plan.memory_limit / 2
        return room - self.other_bytes - self._gram_bytes(count) - square_bytes(count, FACTOR_SQUARES)

    def rounded_copy_fits(self) -> bool:
        """Whether there is memory for the columns in single precision too."""
        count = len(self.index)
        held = self._gram_bytes(count) if self.known else self._column_bytes(count)
        return self._fits(held + self._copy_bytes(count) / 2)

    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        """Keep the marked groups and add others; return each old column's new position, or -1."""
        positions = np.arange(len(self.index))
        if kept is not None:
            stay = self.penalty.columns(np.flatnonzero(kept))
            positions[:] = -1
            positions[stay] = np.arange(len(stay))
            self._keep(kept, stay)
        count = len(self.index) + len(self._whole.columns(added))
        if len(added) and self._budget.is_limited:
            self._require_room(count, self._budget)
        if not self.factor_fits(count):
            self._rounded_weighted = None
        if len(added) and self._holds_columns and not self._columns_fit(count):
            self.stop_rounding()
            self._holds_columns = False
            self.packed = self._weighted = self._rounded_weighted = None
        if len(added) and not self._holds_columns:
            width = self._design.shape[1]
            # The factor is given up for the sake of the whole Gram matrix only when that is near.
            reach = 4 if self.factor_fits(width) == self.factor_fits(count) else 2
            if width <= reach * (len(self.index) + len(added)) and self.gram_fits(width):
                added = np.flatnonzero(~self.contains)  # One pass now spares one in each later round.
        if len(added) and not (self._holds_columns and self._has_room_for_gram(count)):
            self._gram, self.known = np.empty((0, 0)), 0
        if len(added):
            self._add(added)
        self.penalty = self._whole.restricted(self.groups)
        return positions

    def _least_bytes(self, count: int) -> float:
        """The columns alone, or their Gram matrix alone."""
        return min(self._column_bytes(count) if self._holds_columns else np.inf, square_bytes(count))

    def _require_room(self, count: int, within: Budget) -> None:
        within.require(
            self.other_bytes + self._least_bytes(count),
            f"the {count} columns that the fit needs at once",
            "use a larger lambda",
            most=self.other_bytes + self._least_bytes(self._design.shape[1]),
        )

    def _columns_fit(self, count: int) -> bool:
        """Past the plan's share, they are held only if their Gram matrix would be no better."""
        plan, height = self._plan, self._design.shape[0]
        if self._budget.is_limited and not self._fits(self._column_bytes(count)):
            return False
        if plan.column_cells == np.inf or (count * height <= plan.column_cells and self.factor_fits(count)):
            return True
        if 2 * count < height and plan.is_gram_modest(count):
            return False
        if plan.streams and not self._budget.is_limited:
            self._require_room(count, Budget(plan.memory_limit))
        return True

    def _keep(self, kept: Mask, stay: Indices) -> None:
        self.contains[self.groups[~kept]] = False
        self.groups, self.index, self.norms = self.groups[kept], self.index[stay], self.norms[stay]
        if self.packed is not None:
            shared, self.packed = self._weighted is self.packed, self.packed.take(stay)
            self._weighted = self.packed if shared else self._weighted and self._weighted.take(stay)
        self._rounded = self._rounded and self._rounded.take(stay)
        if self._rounded_weighted is not None:
            self._rounded_weighted = self._rounded_weighted.take(
                stay[stay < len(self._rounded_weighted.table)]
            )
        stay = stay[stay < self.known]
        compiled.keep_square(self._gram, stay)
        self.known = len(stay)

    def _add(self, added: Indices) -> None:
        index = self._whole.columns(added)
        norms = self._list(index) if self._rounded_weighted is not None else None
        if norms is None:
            norms = self._copy(index) if self._holds_columns else self._design.norms[index]
        if not norms.max() < LONGEST:
            refuse_entries(self._design.raw)
        self.contains[added] = True
        self.groups, self.index = np.concatenate([self.groups, added]), np.concatenate([self.index, index])
        self.norms = np.concatenate([self.norms, norms])

    def _list(self, index: Indices) -> Floats | None:
        """While descent reads rounded columns, leave the exact ones in the matrix if it allows.

        Return the norms of the new ones, or None if they must be copied.
        """
        design = self._design.single
        listed = design.listed(np.concatenate([self.index, index])) if self._copies == 1 else None
        norms = None if listed is None else design.known_norms(index)
        if norms is not None:
            self.packed = self._weighted = listed
        return norms

    def _copy(self, index: Indices) -> Floats:
        """Append these columns to each copy that is held, and return their norms."""
        design = self._design
        fresh: Any
        self.packed, fresh = design.single.appended(self.packed, index)
        weighted: Any = fresh.weighted(design.weights, design.layout.centre)
        norms: Floats = weighted.norms()
        if self.may_round and not _are_roundable(norms):
            self.stop_rounding()
        if self.may_round:
            fresh = fresh.rounded()
            self._rounded = fresh if self._rounded is None else self._rounded.join(fresh)
        if self._curvature is not None:
            reweighted: Any = self._weighted and self._under_curvature(fresh)
            self._weighted = self._weighted and self._weighted.join(reweighted)
        elif self.may_round:
            self._weighted = None
        elif design.weights is None:
            self._weighted = self.packed
        else:
            self._weighted = weighted if self._weighted is None else self._weighted.join(weighted)
        return norms

    def reweight(self, curvature: Curvature) -> None:
        is_sparse = self.packed is not None and not self.packed.is_dense
        if is_sparse and len(self.index) * self._design.shape[0] > _CACHED_CELLS:
            curvature = Curvature(curvature.weights)  # A root would make them dense.
        self._curvature, self.known = curvature, 0
        self._weighted = self._rounded_weighted = self._fullest = None

    def intercept_terms(self) -> tuple[Floats, Floats]:
        assert self._curvature is not None
        if not self._design.layout.centre:
            return np.zeros((1, 1)), np.zeros((1, len(self.index)))
        weights = self._curvature.weights[None]
        total = weights.sum(keepdims=True)
        return 1 / total, self.correlate(weights) / total

    def stop_rounding(self) -> None:
        if self._rounded is not None:
            self._rounded, self._weighted, self.known = None, None, 0
        self.may_round = False

    def held(self, roughly: bool) -> Packed | None:
        """The columns, if they are held; `roughly`, in single precision if they are held so too."""
        return self._rounded if roughly and self.may_round else self.packed

    def _rounded_columns(self) -> Packed | None:
        """The weighted dense columns in single precision, if they suit it and there is room."""
        columns: Any = self.columns
        if not (_are_roundable(self.norms) and self.rounded_copy_fits()):
            self._rounded_weighted = None
        elif self._rounded_weighted is None:
            self._rounded_weighted = columns.rounded()
        elif len(self._rounded_weighted.table) < len(self.index):
            self._rounded_weighted = self._rounded_weighted.join(
                columns.after(len(self._rounded_weighted.table))
            )
        return self._rounded_weighted

    def _under_curvature(self, columns: Packed) -> Packed:
        curvature = self._curvature
        if curvature is not None and curvature.root is not None:
            return DenseColumns(curvature.root(columns.dense()))
        return columns.weighted(None if curvature is None else curvature.weights, self._design.layout.centre)

    @property
    def columns(self) -> Packed | None:
        """The weighted columns, if they are held."""
        if self._weighted is None and self.packed is not None:
            self._weighted = self._under_curvature(self._rounded or self.packed)
        return self._weighted

    def gram(self) -> Floats:
        design, count, columns = self._design, len(self.index), self.columns
        if self.known < count and columns is None:
            self._gram = np.empty((0, 0))  # The old one makes way for the new.
            beside = self.other_bytes + self.factor_fits(count) * square_bytes(count, FACTOR_SQUARES)
            self._gram = (
                design.whole_gram
                if self._plan.keeps_gram
                else design.gram(
                    self.index, None if self._curvature is None else self._curvature.weights, beside
                )
            )
        elif self.known < count and columns is not None:
            self._rounded_weighted = self._fullest = None  # Descent on them is over, for now.
            if columns.is_dense:
                columns.dense()  # Listed ones are copied out, before the threads could each do so.
            if len(self._gram) < count:
                wanted = min(2 * count, count + 1024, design.shape[1])
                capacity = wanted if self.factor_fits(wanted) else count
                grown = aligned_table(capacity, capacity)
                grown[: self.known, : self.known] = self._gram[: self.known, : self.known]
                self._gram = grown
            step = max(int(_LONGEST_PRODUCT / columns.cost), 64)
            if self._budget.is_limited and not columns.is_dense:
                step = min(step, self._budget.table_lines(count))  # Sparse products go through temporaries.
            for first in range(self.known, count, step):
                end = min(first + step, count)
                within_time((end - first) * columns.cost, extend_gram, columns, self._gram, first, end)
        self.known = count
        return self._gram[:count, :count]

    def on_gram(self) -> Any:
        return compiled.Quadratic.dense(self.gram(), True)

    def on_columns(self, may_round: bool) -> Any:
        """Columns that outgrow the caches are rounded to single precision; of sparse ones, the fullest.

        That only blurs a step: the gradient that it starts from, and the gap, come from the data."""
        columns = self.columns
        assert columns is not None
        if columns.is_rounded or columns.cost * self._plan.outputs <= _ROUNDED_CELLS or not may_round:
            return columns.quadratic()
        if columns.is_dense:
            return (self._rounded_columns() or columns).quadratic()
        quadratic = columns.quadratic()
        if _are_roundable(self.norms) and not self._budget.is_limited:
            from sparsefit.design.full_columns import FullColumns  # A dense run is spared the import.

            self._fullest = self._fullest or FullColumns(*self._design.shape)
            self._fullest.lend(quadratic, self.index)
        return quadratic

    def for_gram_rows(self) -> Floats | None:
        columns = self.columns if self.makes_gram_rows and not self.known else None
        return None if columns is None else columns.dense()

    def in_lanes(self) -> bool:
        is_sparse = self.columns is not None and not self.columns.is_dense
        return is_sparse and self.penalty.singles and self.rounded_copy_fits()

    def for_windows(self) -> SparseColumns | None:
        columns, count = self.columns, len(self.index)
        if not isinstance(columns, SparseColumns) or count < _LEAST_FOR_WINDOWS:
            return None
        return columns if self._fits(self._column_bytes(count) + _WINDOW_BYTES * count) else None

    def column_sweep_work(self) -> float | None:
        return None if self.columns is None else self.columns.cost

    def gram_sweep_work(self) -> float:
        return len(self.index) * (len(self.index) / 2 + GRAM_READ_WORK)

    def gram_work(self) -> float:
        columns, count = self.columns, len(self.index)
        if columns is None or self.known == count:
            return 0.0  # There is no other way.
        fresh = count**2 - self.known**2
        if columns.is_dense:
            advantage = BLAS_ADVANTAGE if columns.is_rounded else _DOUBLE_ADVANTAGE
            return fresh * (columns.cost / count / 2 / advantage + 4)
        # Each row multiplies its entries in pairs, once the columns have been turned into rows.
        row_length = columns.cost / SPARSE_ENTRY_WORK / self._design.shape[0]
        return columns.cost * (_TRANSPOSING_SWEEPS + row_length / 2 * fresh / count**2) + 4 * fresh
