"""The inner problem on sparse columns that each overlap only their neighbours, as in a deconvolution.

Such columns are nearly parallel, which defeats descent, and too many for one Gram matrix. But the trouble is
local. So overlapping windows of them are solved exactly, one after another, with the rest held fixed: the
alternating method of Schwarz. A few passes then settle the whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparsefit.arrays import Floats, Indices
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.kernels import compiled
from sparsefit.model.penalty import Penalty

# A window is a core of up to this many columns, and as many again of those that overlap it most. On
# deconvolutions in one and two dimensions, smaller ones took more passes and larger ones more time for each.
_CORE = 128
_MOST_NEIGHBOURS = 256  # of a column, on average
_SAMPLE, _STRIDE = 32, 7  # columns whose neighbours are counted, among one in so many
_MOST_KEPT = 1 << 21  # entries of a Gram matrix whose windows keep their parts, which are four times as many
_MOST_PASSES = 30  # to one solve, whose goal may lie under its rounding
_WINDOW_WORK = 7e5  # to solve one, with the Python around it
_MAKING_WORK = 2.5e6  # to find one, and its Gram matrix
_PRODUCT_WORK = 10  # for each multiplication in the product of two sparse matrices
_SOLVE_WORK = 1e9  # the most for one window, which a sound one never needs


def _window_count(columns: SparseColumns) -> float:
    return 1.2 * len(columns.means) / _CORE


def windows_work(columns: SparseColumns, passes: float) -> float:
    """To make them and take that many passes, if the rows are about equally full."""
    products = columns.entries**2 / columns.height
    return float(_PRODUCT_WORK * products + _window_count(columns) * (_MAKING_WORK + passes * _WINDOW_WORK))


def are_local(columns: SparseColumns, penalty: Penalty) -> bool:
    """Whether each column overlaps few others, and a group fits in a window."""
    matrix, count = columns.matrix, len(columns.means)
    sample = matrix[:, np.linspace(0, count - 1, _SAMPLE).astype(np.int64)]
    has_few = _STRIDE * (matrix[:, ::_STRIDE].T @ sample).nnz <= _SAMPLE * min(_MOST_NEIGHBOURS, count / 8)
    return bool(has_few and np.diff(penalty.starts).max() <= _CORE / 4)


def _overlaps(gram: Any, penalty: Penalty) -> Any:
    """For each pair of groups, the sum of their columns' squared cosines."""
    squares = gram.diagonal()
    inverse = np.divide(1.0, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    cosines = inverse.repeat(np.diff(gram.indptr))
    cosines *= gram.data
    cosines *= inverse[gram.indices]
    cosines = np.square(cosines, dtype=np.float32)
    overlaps = csr_array((cosines, gram.indices.copy(), gram.indptr), gram.shape)
    if len(penalty.weights) == len(squares):
        return overlaps
    members = csr_array((np.ones(len(squares), np.float32), np.arange(len(squares)), penalty.starts))
    return members @ overlaps @ members.T


def _cores(overlaps: Any, groups: Indices, most: int) -> Iterator[Indices]:
    """Halve the groups again and again, across the direction in which they reach farthest."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # It loads all of SciPy's linear algebra.

    if len(groups) <= most:
        yield groups
        return
    is_everything = len(groups) == overlaps.shape[0]
    order = groups[reverse_cuthill_mckee(overlaps if is_everything else overlaps[groups][:, groups], True)]
    for half in np.array_split(order, 2):
        yield from _cores(overlaps, half, most)


def _with_neighbours(overlaps: Any, core: Indices, most: int) -> Indices:
    rows = overlaps[core]
    neighbours, places = np.unique(rows.indices, return_inverse=True)
    strengths = np.where(np.isin(neighbours, core), 0.0, np.bincount(places, rows.data))
    strongest = np.argsort(-strengths, kind="stable")[: min(most, np.count_nonzero(strengths))]
    return np.append(core, neighbours[strongest])


class _Window:
    """Centring takes the products of `means` from the Gram matrix."""

    def __init__(self, gram: Any, means: Floats, penalty: Penalty, groups: Indices) -> None:
        self.index = penalty.columns(groups)
        self._gram, self.means = gram, means[self.index]
        self._penalty = penalty.restricted(groups)
        self._kept: tuple[Any, Any] | None = None

    def parts(self) -> tuple[Any, Any]:
        """Its columns' rows of the Gram matrix, and their block among themselves."""
        if self._kept is not None:
            return self._kept
        rows = self._gram[self.index]
        parts = rows, rows[:, self.index]
        if self._gram.nnz <= _MOST_KEPT:
            self._kept = parts
        return parts

    def solve(self, block: Floats, lam: float, values: Floats, correlation: Floats, energy: float) -> None:
        """In place."""
        terms = self._penalty.terms
        if self.means.any():
            block -= np.outer(self.means, self.means)
        if self._penalty.is_lasso_like:
            active = compiled.ActiveSet()
            active.attach(block, terms, self.index)
            out = np.empty((1, len(values)))
            active.solve_path(np.array([lam]), values, correlation, energy**0.5, out, _SOLVE_WORK)
            return
        descent = compiled.Descent(terms, compiled.Quadratic.dense(block, True), True)
        descent.start(values, correlation, energy)
        descent.solve(lam, 0.0, 0.0, _SOLVE_WORK, 3)
        descent.write(values, correlation)


class Windows:
    """Used as a compiled `Descent` is. One of those sweeps between passes and has the gap."""

    def __init__(self, columns: SparseColumns, penalty: Penalty) -> None:
        self._descent = compiled.Descent(penalty.terms, columns.quadratic(), False)
        self._means = columns.means * columns.weight**0.5
        gram = columns.matrix.T @ columns.matrix
        overlaps, most = _overlaps(gram, penalty), _CORE * len(penalty.weights) // len(self._means)
        self._windows = [
            _Window(gram, self._means, penalty, _with_neighbours(overlaps, core, most))
            for core in _cores(overlaps, penalty.everything, most)
        ]
        self.jump, self.write, self.polish = self._descent.jump, self._descent.write, self._descent.polish
        self.work, self.passes, self.reached = 0.0, 0, False

    def start(self, values: Floats, gradient: Floats, energy: float) -> None:
        self._descent.start(values, gradient, energy)
        self._energy = energy

    def solve(self, lam: float, relative: float, absolute: float, work: float, most_rounds: int) -> None:
        descent, self.passes = self._descent, 0
        while True:
            descent.solve(lam, relative, absolute, 0.0, 0)
            self.work, self.reached = self.passes * len(self._windows) * _WINDOW_WORK, descent.reached
            if self.reached or self.passes in (most_rounds, _MOST_PASSES) or self.work > work:
                return
            self._pass(lam)
            self.passes += 1

    def _pass(self, lam: float) -> None:
        values, correlation = np.empty((2, len(self._means)))
        self.write(values, correlation)
        changes, shift = np.zeros(len(values)), 0.0
        for window in self._windows:
            index = window.index
            before = values[index]
            own = before.copy()
            rows, block = window.parts()
            pull = correlation[index] - rows @ changes + shift * window.means
            window.solve(block.toarray(), lam, own, pull, self._energy)
            values[index] = own
            changes[index] += own - before
            shift += float(window.means @ (own - before))
        self.jump(values)
