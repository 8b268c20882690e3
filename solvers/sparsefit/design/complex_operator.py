"""A complex matrix that is known only by its products. Its `rmatvec` is the conjugate transpose."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, both_parts, length_of, side_by_side
from sparsefit.design.complex_storage import ComplexDesign, pooled, sparse_parts
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.matrix_free import MatrixFree, checked_product
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.packed import Packed
from sparsefit.errors import InputError

_LINEARITY_TOLERANCE = EPSILON**0.5
_product = partial(checked_product, is_real=False)


def _real_source(source: Any, **attributes: Any) -> Any:
    kept = {name: getattr(source, name) for name in ("cost", "is_thread_safe") if hasattr(source, name)}
    return SimpleNamespace(**kept, **attributes)


def _on_pairs(source: Any) -> Any:
    """The same map between vectors whose real and imaginary parts alternate."""
    return _real_source(
        source,
        shape=tuple(2 * side for side in source.shape),
        matvec=lambda pairs: side_by_side(_product(source, "matvec", pairs.view(np.complex128))),
        rmatvec=lambda pairs: side_by_side(_product(source, "rmatvec", pairs.view(np.complex128))),
    )


def _of_parts(source: Any) -> Any:
    """R x + I z is the real part of A (x - iz), and R'v and I'v are those of the conjugate of A^H v."""
    parts = _real_source(
        source,
        shape=(source.shape[0], 2 * source.shape[1]),
        matvec=lambda pairs: _product(source, "matvec", pairs.view(np.complex128).conj()).real,
        rmatvec=lambda vector: side_by_side(_product(source, "rmatvec", vector + 0j).conj()),
    )

    def column_squares(weights: Floats) -> Floats | None:
        squares = source.column_squares(weights)
        return None if squares is None else np.repeat(squares / 2, 2)

    def sparse_columns(index: Indices) -> Any:
        atoms, places = np.unique(index // 2, return_inverse=True)
        return sparse_parts(source.sparse_columns(atoms))[:, 2 * places + index % 2].sorted_indices()

    for method in (column_squares, sparse_columns):
        if getattr(source, method.__name__, None) is not None:
            setattr(parts, method.__name__, method)
    return parts


class _FreeParts(MatrixFree):
    """One product gives both parts of a column. Only the sum of their squares is known, so each has half."""

    def __init__(self, source: Any, pairs: MatrixFree) -> None:
        super().__init__(_of_parts(source))
        self._pairs, self._whole = pairs, MatrixFree(source)

    def columns(self, index: Indices) -> Packed:
        if self.is_sparse:
            return super().columns(index)
        atoms, places = np.unique(index // 2, return_inverse=True)
        table, step = np.empty((len(index), self.shape[0])), budget().temporary_lines(2 * max(self.shape))
        for first in range(0, len(atoms), step):
            part = atoms[first : first + step]
            products = self._pairs.multiply(2 * part, np.eye(len(part))).reshape(len(part), -1, 2)
            own = np.flatnonzero((places >= first) & (places < first + step))
            table[own] = products[places[own] - first, :, index[own] % 2]
        return DenseColumns(table)

    def _measure(self, moments: Moments, index: Indices, weights: Floats, centre: bool) -> Moments:
        return super()._measure(moments, both_parts(np.unique(index // 2)), weights, centre)

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        own = super().moments(weights, centre)
        squares, spreads = (np.repeat(pooled(sums) / 2, 2) for sums in (own.squares, own.spreads))
        return replace(own, squares=squares, spreads=spreads)

    def record(self) -> dict[str, Any]:
        return self._whole.record()


class ComplexOperator(ComplexDesign):
    def __init__(self, source: Any) -> None:
        MatrixFree(source)  # for its test of the shape
        self._pairs = MatrixFree(_on_pairs(source))
        super().__init__(_FreeParts(source, self._pairs))
        if not getattr(source, "has_tested_adjoint", False):
            self._require_linear()
            self._pairs.require_adjoint()

    def multiply(self, index: Indices, values: Any) -> Any:
        return self._pairs.multiply(both_parts(index), side_by_side(values)).view(np.complex128)

    def correlate(self, vectors: Any) -> Any:
        return self._pairs.correlate(side_by_side(vectors)).view(np.complex128)

    def _require_linear(self) -> None:
        """An operator that drops or conjugates imaginary parts still has an adjoint over the reals."""
        width = self.shape[1]
        vector = np.random.default_rng(0).standard_normal(2 * width).view(np.complex128)
        plain, turned = self.multiply(np.arange(width), np.stack([vector, 1j * vector]))
        if length_of(turned - 1j * plain) > _LINEARITY_TOLERANCE * length_of(plain):
            raise InputError(
                "the operator is complex, but A(ix) is not i*A(x), to the precision of complex128. `matvec` "
                "must keep its input's imaginary part, and not conjugate it. For real coefficients, stack "
                "the real and imaginary parts of its output, and those of the response.",
                about_data=True,
            )
