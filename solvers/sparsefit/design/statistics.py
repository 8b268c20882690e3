"""One-pass summaries of chosen columns: their Gram matrix, and their triangular factor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.base import TEMPORARY_CELLS, Design
from sparsefit.design.in_memory import in_memory, is_sparse
from sparsefit.records import record

_BLOCK_ROWS = 2048


@record
class Summary:
    """The weighted Gram matrix of [A y], about its `means` (zeros if it was not centred).

    Entry (i, j) of `scatter` is wrong by at most `rounding() * sqrt(sizes[i] * sizes[j])`: a sum of k
    products errs by k*eps/2 times the sum of their magnitudes, and `depth` bounds k.
    """

    weight: float
    means: Floats
    scatter: Floats
    sizes: Floats
    depth: int
    merges: int = 0

    def merge(self, other: Summary) -> Summary:
        """Chan's update, which adds only non-negative terms to the diagonal."""
        weight, step = self.weight + other.weight, other.means - self.means
        share = other.weight / (weight or 1.0)
        scatter, between = self.scatter + other.scatter, self.weight * share * step
        if between.any():
            scatter += np.outer(between, step)
        means = self.means + share * step if self.weight else other.means
        sizes, merges = self.sizes + other.sizes + between * step, self.merges + other.merges + 1
        return Summary(weight, means, scatter, sizes, max(self.depth, other.depth) + 4, merges)

    def rounding(self) -> float:
        # Each merge also rounds the means, which matters as much as they exceed the spread.
        varying = self.sizes > 0
        offset = np.max(np.abs(self.means[varying]) * np.sqrt(self.weight / self.sizes[varying]), initial=0.0)
        return EPSILON * (self.depth / 2 + 8 + 2 * (self.merges + 1) * float(offset))


def _summarize_rows(block: Any, response: Floats, weights: Floats | None, centre: bool) -> Summary:
    """Take products about an origin near the data, with a column of ones that yields the sums."""
    height, width = block.shape
    origin, heaviest = np.zeros(width + 2), 0 if weights is None else int(np.argmax(weights))
    origin[width] = response[heaviest] if centre else 0.0
    extra = np.stack([response - origin[width], np.ones(height)], axis=1)
    if is_sparse(block):
        from scipy.sparse import csc_array, hstack

        if centre:
            design = in_memory(block)
            moments = design.moments(np.ones(height) if weights is None else weights)
            origin[:width] = np.where(
                moments.squares < moments.weight * moments.means**2 / 64, moments.means, 0.0
            )
            block = design.shifted(origin[:width]).matrix  # type: ignore[attr-defined]
        table: Any = hstack([block, csc_array(extra)], format="csr")
        products = (table.T @ (table if weights is None else table.multiply(weights[:, None]))).toarray()
    elif centre or weights is not None or block.dtype != np.float64:
        table = np.empty((height, width + 2), order="F" if block.strides[0] < block.strides[1] else "C")
        origin[:width] = block[heaviest] if centre else 0.0
        np.subtract(block, origin[:width], out=table[:, :width])
        table[:, width:] = extra
        if weights is not None:
            table *= np.sqrt(weights)[:, None]
        products = table.T @ table
    else:
        products = np.empty((width + 2, width + 2))
        np.matmul(block.T, block, out=products[:width, :width])
        products[width, :width] = products[:width, width] = response @ block
        products[width, width], products[-1, -1] = response @ response, height
    weight, scatter = float(products[-1, -1]), products[:-1, :-1]
    sizes, means = scatter.diagonal().copy(), origin[:-1]
    if centre and weight:
        shift = products[-1, :-1] / weight
        scatter -= np.outer(products[-1, :-1], shift)
        means = means + shift
    return Summary(weight, means, scatter, sizes, 3 * height if centre else height)


def _summarize_block(
    index: Indices | None,
    centre: bool,
    block: Any,
    response: Floats,
    weights: Floats | None,
    folds: Indices | None,
) -> dict[int, Summary]:
    block = block.tocsr() if is_sparse(block) and folds is not None else block
    block = block if index is None else block[:, index]
    if folds is None:
        return {0: _summarize_rows(block, response, weights, centre)}
    members = {int(fold): np.flatnonzero(folds == fold) for fold in np.unique(folds)}
    return {
        fold: _summarize_rows(block[rows], response[rows], None if weights is None else weights[rows], centre)
        for fold, rows in members.items()
    }


def _merge_by_fold(left: dict[int, Summary], right: dict[int, Summary]) -> dict[int, Summary]:
    for fold, summary in right.items():
        left[fold] = left[fold].merge(summary) if fold in left else summary
    return left


def summarize(
    design: Design,
    response: Floats,
    weights: Floats | None,
    centre: bool,
    index: Indices | None = None,
    folds: Indices | None = None,
) -> dict[int, Summary]:
    """Summarize each fold's rows in one pass; without folds, all rows are fold 0."""
    height = _BLOCK_ROWS * (2 if folds is None else min(int(folds.max()) + 1, 5))
    function = partial(_summarize_block, index, centre)
    return design.reduce(function, _merge_by_fold, response, weights, folds, height=height)


def _factor_block(
    sets: Sequence[Indices], origins: Floats, centre: bool, block: Any, weights: Floats
) -> list[Floats]:
    factors = []
    for index in sets:
        columns, factor = block[:, index], np.zeros((2, len(index) + centre))
        columns = columns.tocsr() if is_sparse(columns) else columns
        step = max(TEMPORARY_CELLS // len(index), len(index))
        for top in range(0, len(weights), step):
            rows = columns[top : top + step]
            rows = (rows.toarray() if is_sparse(rows) else rows) - origins[index]
            rows = np.column_stack([np.ones(len(rows)), rows]) if centre else rows
            factor = _stack_factors([factor], [rows * np.sqrt(weights[top : top + step, None])])[0]
        factors.append(factor)
    return factors


def _stack_factors(left: list[Floats], right: list[Floats]) -> list[Any]:
    return [np.linalg.qr(np.vstack(pair), mode="r") for pair in zip(left, right, strict=True)]


def triangular_factors(
    design: Design, sets: Sequence[Indices], origins: Floats, weights: Floats, centre: bool
) -> list[Floats]:
    """For each set of columns, less `origins`, an R with R'R its weighted Gram matrix, centred if asked.

    QR of the rows, block by block, keeps the digits that forming the Gram matrix would lose. A leading
    column of ones does the centring.
    """
    widest = max(map(len, sets))
    height = max(TEMPORARY_CELLS // widest, widest)
    factors = design.reduce(
        partial(_factor_block, sets, origins, centre), _stack_factors, weights, height=height
    )
    return [factor[1:, 1:] for factor in factors] if centre else factors


# Singular values below this share of the largest count as zero, once the columns have unit length.
RANK_TOLERANCE = 1e-12


def whitener(factor: Floats) -> Floats:
    """Return K such that the columns of X K are an orthonormal basis of X's span, given X'X = R'R."""
    lengths = np.linalg.norm(factor, axis=0)
    inverse = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    _, values, directions = np.linalg.svd(factor * inverse, full_matrices=False)
    kept = values > RANK_TOLERANCE * values[0]
    result: Floats = inverse[:, None] * directions[kept].T / values[kept]
    return result
