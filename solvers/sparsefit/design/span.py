"""The span of chosen columns: their triangular factor, their numerical rank, and an orthonormal basis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, span_bytes
from sparsefit.design.operator import Operator
from sparsefit.records import cached_property, record
from sparsefit.threads import limit_threads
from sparsefit.threads.deadline import check_time, within_time

# Singular values below this share of the largest count as zero, once the columns have unit length.
RANK_TOLERANCE = 1e-12
# A Gram matrix squares the condition number. Up to this one, solving with it keeps ten digits.
GRAM_CONDITION = 1e3
# An SVD, and a QR factorization, take as long as this many products of the matrix with its transpose.
_SVD_WORK, _QR_WORK = 16, 4
_INVERTED_WHOLE = 32  # columns


def _triangular_inverse(upper: Floats) -> Any:
    """By halves. NumPy has only the general inverse, which takes several times as long."""
    if len(upper) <= _INVERTED_WHOLE:
        return np.linalg.inv(upper)
    first, last = slice(len(upper) // 2), slice(len(upper) // 2, None)
    inverse = np.zeros(upper.shape)
    inverse[first, first] = _triangular_inverse(upper[first, first])
    inverse[last, last] = _triangular_inverse(upper[last, last])
    inverse[first, last] = -inverse[first, first] @ upper[first, last] @ inverse[last, last]
    return inverse


@record
class Span:
    """For columns X: `factor` is an R with R'R = X'X, and the columns of X @ basis are orthonormal.

    `dropped` is the largest singular value of the unit columns that counts as zero, or None if none does.
    """

    factor: Floats
    basis: Floats
    dropped: float | None = None

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    @cached_property
    def magnification(self) -> float:
        """By how much an error in the unit columns' correlations moves a projection, roughly."""
        return float(np.linalg.norm(self.basis * np.linalg.norm(self.factor, axis=0)[:, None]))

    @classmethod
    def of_factor(cls, factor: Floats) -> Span:
        lengths = np.linalg.norm(factor, axis=0)
        inverse = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        _, values, directions = within_time(
            _SVD_WORK * factor.size * min(factor.shape), np.linalg.svd, factor * inverse, False
        )
        kept = values > RANK_TOLERANCE * values.max(initial=0.0)
        is_deficient = np.count_nonzero(kept) < np.count_nonzero(lengths)
        dropped = float(values[~kept].max(initial=0.0)) if is_deficient else None
        return cls(factor, inverse[:, None] * directions[kept].T / values[kept], dropped)

    @classmethod
    def of_gram(cls, gram: Floats) -> Span | None:
        """None unless the columns are far from dependent. Many times faster than QR and an SVD."""
        lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
        if not (lengths.all() and np.isfinite(lengths).all()):
            return None
        try:
            factor = within_time(len(gram) ** 3 / 6, np.linalg.cholesky, gram / lengths / lengths[:, None]).T
        except np.linalg.LinAlgError:
            return None
        inverse = within_time(len(gram) ** 3 / 3, _triangular_inverse, factor)
        if not np.linalg.norm(inverse) <= GRAM_CONDITION:
            return None
        return cls(factor * lengths, inverse / lengths[:, None])

    @classmethod
    def of_columns(cls, table: Floats) -> Span:
        """Each column is a row of the table."""
        work = len(table) * table.size
        span = cls.of_gram(within_time(work, np.matmul, table, table.T))
        return span or cls.of_factor(within_time(_QR_WORK * work, triangle_of, table.T))

    def solve(self, correlations: Floats) -> Floats:
        """For each row c, the shortest d for which X'X d is nearest to c."""
        return correlations @ self.basis @ self.basis.T

    def leading_columns(self) -> Indices:
        """The positions of the columns that do not depend on those before them, by Gram-Schmidt."""
        height, width = self.factor.shape
        if self.rank == width:
            return np.arange(width)
        directions = np.empty((min(height, width), height))
        kept: list[int] = []
        for position, column in enumerate(self.factor.T):
            check_time(height * width**2)
            earlier = directions[: len(kept)]
            rest = column - earlier @ column @ earlier
            rest -= earlier @ rest @ earlier
            length = np.linalg.norm(rest)
            if length > RANK_TOLERANCE * np.linalg.norm(column) and len(kept) < self.rank:
                directions[len(kept)] = rest / length
                kept.append(position)
        return np.array(kept, np.int64)


def _factor_block(
    sets: Sequence[Indices], origins: Floats, centre: bool, block: Any, weights: Floats
) -> list[Floats]:
    factors = []
    for index in sets:
        columns, factor = block[:, index], np.zeros((2, len(index) + centre))
        columns = columns.tocsr() if is_sparse(columns) else columns
        step = max(budget().temporary_lines(len(index)), len(index))
        for top in range(0, len(weights), step):
            check_time(len(weights) * len(index) ** 2)
            rows = columns[top : top + step]
            rows = (rows.toarray() if is_sparse(rows) else rows) - origins[index]
            rows = np.column_stack([np.ones(len(rows)), rows]) if centre else rows
            factor = _stack_factors([factor], [rows * np.sqrt(weights[top : top + step, None])])[0]
        factors.append(factor)
    return factors


def triangle_of(*tables: Floats) -> Any:
    """R of the QR factorization of the tables, one above another."""
    return np.linalg.qr(np.vstack(tables), mode="r")


def _stack_factors(left: list[Floats], right: list[Floats]) -> list[Any]:
    return [triangle_of(*pair) for pair in zip(left, right, strict=True)]


def triangular_factors(
    design: Operator, sets: Sequence[Indices], origins: Floats, weights: Floats, centre: bool
) -> list[Floats]:
    """For each set of columns, less `origins`, an R with R'R its weighted Gram matrix, centred if asked.

    QR of the rows, block by block, keeps the digits that forming the Gram matrix would lose. A leading
    column of ones does the centring.
    """
    widest = max(map(len, sets))
    height = max(budget().temporary_lines(widest), widest)
    need = sum(span_bytes(design.shape[0], len(index), SVD_SPAN_SQUARES) for index in sets)
    budget().require(need, f"the QR factorization of {sum(map(len, sets))} columns")
    work = design.shape[0] * sum(len(index) ** 2 for index in sets) * _QR_WORK
    function = partial(within_time, work, _factor_block, sets, origins, centre)
    with limit_threads(budget().threads_for(need)):
        factors = design.narrowed(np.concatenate(sets)).reduce(
            function, partial(within_time, work, _stack_factors), weights, height=height
        )
    return [factor[1:, 1:] for factor in factors] if centre else factors
