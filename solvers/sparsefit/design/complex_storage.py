"""A complex matrix, whose entries are read as a real matrix of their parts.

The parts of an n x p matrix are n x 2p: each column's real part, and then its imaginary part. That is how
NumPy lays out a row of complex numbers, so any real storage holds them, most often without a copy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, both_parts, from_pairs, side_by_side
from sparsefit.design.dense import DenseDesign
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator, Result, slices_of
from sparsefit.design.watch import SMALL, Probe, Probed, watch_exactly
from sparsefit.threads import serial_blas, split_among_threads, threaded_map

_STRIP_CELLS = 1 << 18
_GATHERED_SHARE = 8  # Under one column in this many, copying them beats a product with the whole matrix.


def pooled(values: Floats) -> Floats:
    """The sum over each column's two parts."""
    return values[..., ::2] + values[..., 1::2]


class ComplexDesign(Operator):
    """Its vectors are complex, and `correlate` is vectors @ conj(A). All else is asked of its `parts`."""

    is_complex = True

    def __init__(self, parts: Operator) -> None:
        self._parts = parts
        parts.parts_per_entry = 2
        self.shape, self.pass_cost = (parts.shape[0], parts.shape[1] // 2), 2 * parts.pass_cost
        self.is_sparse, self.has_entries = parts.is_sparse, parts.has_entries
        self.is_thread_safe, self.memory_limit = parts.is_thread_safe, parts.memory_limit

    @property
    def parts(self) -> Operator:
        return self._parts

    @property
    def reads(self) -> int:
        return self.parts.reads

    def record(self) -> dict[str, Any] | None:
        return self.parts.record()

    def multiply(self, index: Indices, values: Any) -> Any:
        """(R + iI)(u + iv) = (R u - I v) + i(R v + I u)."""
        conjugates = np.conj(values)
        table = side_by_side(np.stack([conjugates, 1j * conjugates], axis=1))
        return from_pairs(self.parts.multiply(both_parts(index), table.reshape(2 * len(values), -1)))

    def correlate(self, vectors: Any) -> Any:
        halves = np.stack([vectors.real, vectors.imag], axis=1).reshape(-1, self.shape[0])
        products = np.ascontiguousarray(self.parts.correlate(halves)).view(np.complex128).conj()
        return products[::2] + 1j * products[1::2]

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        own = self.parts.moments(weights, centre)
        means: Any = np.ascontiguousarray(own.means).view(np.complex128)
        return Moments(own.weight, means, pooled(own.squares), pooled(own.spreads))

    def checksum(self, first_row: int = 0) -> int:
        return self.parts.checksum(first_row)

    def can_form(self, count: int) -> bool:
        return self.parts.can_form(2 * count)


class _StripParts(Operator):
    """The parts of a matrix that is not stored by rows. They are laid side by side a strip at a time."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.shape, self.pass_cost = (matrix.shape[0], 2 * matrix.shape[1]), 2 * matrix.size

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        step = height or max(budget().temporary_lines(self.shape[1], _STRIP_CELLS), 1)

        def run(top: int) -> Result:
            strip = side_by_side(self._matrix[top : top + step])
            return function(strip, *slices_of(vectors, top, top + step))

        with serial_blas():
            return functools.reduce(merge, threaded_map(run, range(0, self.shape[0], step)))

    def correlate(self, vectors: Floats) -> Floats:
        return self.reduce(lambda strip, part: part @ strip, np.add, vectors)

    def multiply(self, index: Indices, values: Floats) -> Floats:
        out, step = np.zeros((len(values), self.shape[0])), budget().temporary_lines(self.shape[0])
        for first in range(0, len(index), step):
            out += self.columns(index[first : first + step]).multiply(values[:, first : first + step])
        return out

    def columns(self, index: Indices) -> DenseColumns:
        table, is_imaginary = np.empty((len(index), self.shape[0])), index % 2 == 1
        table[~is_imaginary] = self._matrix.T.real[index[~is_imaginary] // 2]
        table[is_imaginary] = self._matrix.T.imag[index[is_imaginary] // 2]
        return DenseColumns(table)


def _blas_product(vectors: Any, matrix: Any) -> Any:
    out = np.empty((len(vectors), matrix.shape[1]), np.complex128)

    def multiply(first: int, end: int) -> None:
        np.matmul(vectors, matrix[:, first:end], out=out[:, first:end])

    split_among_threads(multiply, matrix.shape[1], (1 + len(vectors)) * matrix.size)
    return out


class ComplexDense(ComplexDesign, Probed):
    """A NumPy matrix in any order and of any complex type. In complex128 a product is one call of BLAS."""

    def __init__(self, matrix: Any) -> None:
        is_by_row = matrix.strides[1] == matrix.itemsize
        super().__init__(DenseDesign(matrix.view(matrix.real.dtype)) if is_by_row else _StripParts(matrix))
        self._matrix = matrix
        is_usable = matrix.itemsize in matrix.strides and min(matrix.strides) > 0
        self._suits_blas = matrix.dtype == np.complex128 and matrix.flags.aligned and is_usable

    def multiply(self, index: Indices, values: Any) -> Any:
        if not self._suits_blas or _GATHERED_SHARE * len(index) < self.shape[1]:
            return super().multiply(index, values)
        whole = np.zeros((len(values), self.shape[1]), np.complex128)
        whole[:, index] = values
        return _blas_product(whole, self._matrix.T)

    def correlate(self, vectors: Any) -> Any:
        if not self._suits_blas:
            return self.remember(vectors, super().correlate(vectors))
        products = _blas_product(vectors.conj(), self._matrix)
        return self.remember(vectors, np.conj(products, out=products))

    def sample(self) -> Floats:
        return side_by_side(self._matrix[:1])

    def watch(self, other: Probe | None) -> Callable[[], bool]:
        if self.pass_cost > SMALL:
            return super().watch(None)  # A summary's probe is of the parts.
        return watch_exactly(self._matrix)


def sparse_parts(matrix: Any) -> Any:
    """Those of a SciPy matrix, by columns. A part that is zero is not stored."""
    from scipy.sparse import hstack

    from sparsefit.design.sparse import check_structure

    matrix = matrix if matrix.format in ("csc", "csr", "coo", "bsr") else matrix.tocoo()
    check_structure(matrix)
    matrix = matrix.astype(np.complex128, copy=False).tocsc()
    order = np.arange(2 * matrix.shape[1]).reshape(2, -1).T.ravel()
    parts = hstack([matrix.real, matrix.imag], format="csc")[:, order]
    parts.eliminate_zeros()
    return parts


class ComplexSparse(ComplexDesign):
    """The parts are a copy, so nothing that the caller does to the matrix reaches a fit."""

    def __init__(self, matrix: Any) -> None:
        from sparsefit.design.sparse import SparseDesign

        super().__init__(SparseDesign(sparse_parts(matrix)))
