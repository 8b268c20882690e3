"""A matrix that is known only by its products, such as a SciPy `LinearOperator` or a PyLops operator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, length_of
from sparsefit.design.dense import DenseDesign
from sparsefit.design.in_memory import is_dictionary
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.operator import GramRuns, Operator
from sparsefit.design.packed import Packed
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.errors import InputError
from sparsefit.threads import split_among_threads
from sparsefit.threads.deadline import check_time

RESTS_ON = "the operator's two products, which were taken to be linear and each other's adjoint"
# An FFT of m numbers takes as long as this many times m*log2(m) multiplications of a dense matrix.
_TRANSFORM_WORK = 2
_CALL_WORK = 5e4  # of Python around one product
_PROBES = 4  # random vectors, from which the columns' lengths are estimated
_ADJOINT_PROBES = 2
# Of the typical size of z'A x. Rounding in float64 gives about 1e-15, and in float32 1e-7.
_ADJOINT_TOLERANCE = 1e-10
_SINGLE_PRECISION = 1e-4
_FORMED_CELLS = 1 << 22  # the most numbers in columns that are formed at once


def checked_product(source: Any, method: str, vector: Any, is_real: bool = True) -> Any:
    """The operator's `matvec` or `rmatvec`, as a vector."""
    shape = tuple(map(int, source.shape))
    length = shape[method == "rmatvec"]
    try:
        product = np.asarray(getattr(source, method)(vector))
    except NotImplementedError:
        raise InputError(f"the operator has no `{method}`. Every solver needs both products.") from None
    kinds, numbers = ("biuf", "real numbers") if is_real else ("biufc", "numbers")
    if product.size != length or product.dtype.kind not in kinds:
        raise InputError(
            f"the operator has shape {shape}, so `{method}` must give {length} {numbers}. "
            f"It gave {product.size} of type {product.dtype}.",
            about_data=True,
        )
    return product.reshape(length)


class MatrixFree(Operator):
    """`source` has `shape`, `matvec` and `rmatvec`. docs/dictionaries.md lists what else it may offer."""

    has_entries = False

    def __init__(self, source: Any) -> None:
        self.source = source
        shape = tuple(source.shape)
        if len(shape) != 2 or min(shape) < 1:
            raise InputError(f"the operator has shape {shape}. It needs rows and columns.", about_data=True)
        self.shape = int(shape[0]), int(shape[1])
        size = sum(self.shape)
        self.pass_cost = getattr(source, "cost", _CALL_WORK + _TRANSFORM_WORK * size * math.log2(size))
        self.is_sparse = getattr(source, "sparse_columns", None) is not None
        self.is_thread_safe = getattr(source, "is_thread_safe", False)

    def _each(self, product: Any, count: int, length: int) -> Floats:
        """The table whose row i is `product(i)`."""
        table = np.empty((count, length))

        def fill(first: int, end: int) -> None:
            for row in range(first, end):
                table[row] = product(row)

        split_among_threads(fill, count, count * self.pass_cost * self.is_thread_safe)
        return table

    def correlate(self, vectors: Floats) -> Floats:
        width = self.shape[1]
        # The source gets a copy, since some work in place.
        return self._each(
            lambda row: checked_product(self.source, "rmatvec", vectors[row].copy()), len(vectors), width
        )

    def multiply(self, index: Indices, values: Floats) -> Floats:
        height, width = self.shape
        if not len(index):
            return np.zeros((len(values), height))

        def product(row: int) -> Any:
            whole = np.zeros(width)
            whole[index] = values[row]
            return checked_product(self.source, "matvec", whole)

        return self._each(product, len(values), height)

    def columns(self, index: Indices) -> Packed:
        if self.is_sparse:
            return SparseColumns(self.source.sparse_columns(index), np.zeros(len(index)), self.shape[0])
        return super().columns(index)

    def can_form(self, count: int) -> bool:
        return self.is_sparse or count * self.shape[0] <= _FORMED_CELLS

    def narrowed(self, index: Indices) -> Operator:
        from scipy.sparse import csc_array

        from sparsefit.design.sparse import SparseDesign

        index = np.unique(index)
        if not (
            self.can_form(len(index))
            and budget().fits(32 * len(index) * self.shape[0] * (not self.is_sparse))
        ):
            return self
        packed = self.columns(index)
        formed = packed.matrix if isinstance(packed, SparseColumns) else csc_array(packed.dense().T)
        starts = formed.indptr[np.searchsorted(index, np.arange(self.shape[1] + 1))]
        return SparseDesign(csc_array((formed.data, formed.indices, starts), shape=self.shape))

    def _means(self, weights: Floats, centre: bool) -> Floats:
        return self.correlate(weights[None] / weights.sum())[0] if centre else np.zeros(self.shape[1])

    def _measure(self, moments: Moments, index: Indices, weights: Floats, centre: bool) -> Moments:
        """Replace these columns' moments by those of their entries."""
        step = budget().temporary_lines(max(self.shape))
        for first in range(0, len(index), step):
            part = index[first : first + step]
            check_time((len(index) - first) * self.pass_cost)
            moments.overwrite(part, DenseDesign(self.columns(part).dense().T).moments(weights, centre))
        return moments

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        """Unless the source states them, they take a product for each row or for each column."""
        (height, width), total = self.shape, float(weights.sum())
        squares = self.source.column_squares(weights) if hasattr(self.source, "column_squares") else None
        if squares is None and height < width:
            return super().moments(weights, centre)
        if squares is None:
            return self._measure(Moments(total, *np.empty((3, width))), np.arange(width), weights, centre)
        means = self._means(weights, centre)
        centred = squares - total * means**2
        return self._with_far_columns(Moments(total, means, centred, centred.copy()), weights)

    def _with_far_columns(self, moments: Moments, weights: Floats) -> Moments:
        far = np.flatnonzero(moments.are_far_off_centre())
        if not self.can_form(len(far)):
            raise InputError(
                f"{len(far)} of the operator's columns lie far from zero, and are too many to centre without "
                "losing digits. Subtract their means inside the operator, or fit no intercept.",
                about_data=True,
            )
        return self._measure(moments, far, weights, centre=True)

    def rough_moments(self, weights: Floats, centre: bool) -> Moments:
        """For Gaussian z, (a'z)^2 has the mean ||a||^2, and is 0 only if a is."""
        roots = np.sqrt(weights)
        probes = np.random.default_rng(0).standard_normal((_PROBES, self.shape[0])) * roots
        if centre:
            probes -= probes.sum(axis=1, keepdims=True) * (weights / weights.sum())
        squares = np.square(self.correlate(probes)).mean(axis=0)
        moments = Moments(
            float(weights.sum()), self._means(weights, centre), squares, squares.copy(), is_rough=True
        )
        return self._with_far_columns(moments, weights)

    def record(self) -> dict[str, Any]:
        own = self.source.record() if is_dictionary(self.source) else {}
        return {"type": type(self.source).__name__, "rests_on": RESTS_ON, **own}

    def gram_runs(self, weights: Floats | None) -> GramRuns | None:
        return self.source.gram_runs(weights) if is_dictionary(self.source) else None

    def require_adjoint(self) -> None:
        """The dot test: z'(A x) = x'(A'z) for random x and z."""
        (height, width), random = self.shape, np.random.default_rng(0)
        inputs, outputs = (random.standard_normal((_ADJOINT_PROBES, size)) for size in (width, height))
        forward, backward = self.multiply(np.arange(width), inputs), self.correlate(outputs)
        if not (np.isfinite(forward).all() and np.isfinite(backward).all()):
            raise InputError("the operator's products hold NaN or an infinity. Correct it.", about_data=True)
        left, right = np.vecdot(outputs, forward), np.vecdot(inputs, backward)
        typical = max(length_of(forward), length_of(backward)) or 1.0
        error = np.abs(left - right).max() / typical
        if error <= _ADJOINT_TOLERANCE:
            return
        remedy = (
            "It seems to work in single precision, and a certificate needs float64 throughout."
            if error < _SINGLE_PRECISION
            else "`matvec` must be linear, and `rmatvec` must multiply by its transpose, not by its inverse."
        )
        raise InputError(
            f"the operator fails the test of its adjoint: for random x and z, z'(A x) is {left[0]:.12g} "
            f"and x'(A'z) is {right[0]:.12g}. {remedy}",
            about_data=True,
        )


def open_operator(source: Any) -> MatrixFree:
    """The package's own operators are tested with it, and say so."""
    design = MatrixFree(source)
    if not getattr(source, "has_tested_adjoint", False):
        design.require_adjoint()
    return design
