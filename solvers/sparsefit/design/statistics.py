"""The Gram matrix of chosen columns and the responses, in one pass."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.in_memory import in_memory, is_sparse
from sparsefit.design.memory import MERGING_SQUARES, budget, square_bytes
from sparsefit.design.moments import merged_means, moved_means
from sparsefit.design.operator import Operator
from sparsefit.records import record
from sparsefit.threads import limit_threads
from sparsefit.threads.deadline import check_time, within_time

_BLOCK_ROWS = 2048
_MOST_CANCELLATION = 128  # of a sum of squares; twice that of a sparse column which is left uncentred


@record
class Summary:
    """The weighted Gram matrix of [A Y], about its `means` (zeros if it was not centred).

    Entry (i, j) of `scatter` is wrong by at most `rounding() * sqrt(sizes[i] * sizes[j])`: a sum of k
    products errs by k*eps/2 times the sum of their magnitudes, and `depth` bounds k.
    """

    weight: float
    means: Floats
    scatter: Floats
    sizes: Floats
    depth: int
    merges: int = 0
    remainders: Floats | float = 0.0

    def merge(self, other: Summary) -> Summary:
        """Chan's update, which adds only non-negative terms to the diagonal."""
        weight = self.weight + other.weight
        step, means, remainders = merged_means(self, other)
        share = other.weight / (weight or 1.0)
        scatter, between = self.scatter + other.scatter, self.weight * share * step
        if between.any():
            scatter += np.outer(between, step)
        sizes, merges = self.sizes + other.sizes + between * step, self.merges + other.merges + 1
        return Summary(weight, means, scatter, sizes, max(self.depth, other.depth) + 4, merges, remainders)

    def rounding(self) -> float:
        # Each merge also rounds the means, which matters as much as they exceed the spread.
        varying = self.sizes > 0
        offset = np.max(np.abs(self.means[varying]) * np.sqrt(self.weight / self.sizes[varying]), initial=0.0)
        return EPSILON * (self.depth / 2 + 8 + 2 * (self.merges + 1) * float(offset))


def _middle(first: Floats, second: Floats, third: Floats) -> Floats:
    return np.clip(third, np.minimum(first, second), np.maximum(first, second))


def _origins(block: Any, responses: Floats, weights: Floats | None) -> Floats:
    """For each column and response, the middle of three entries. A sparse column keeps 0 if that is near."""
    height = block.shape[0]
    used = np.arange(height) if weights is None or not weights.any() else np.flatnonzero(weights)
    rows = used[[0, len(used) // 2, -1]]
    if is_sparse(block):
        moments = in_memory(block).moments(np.ones(height) if weights is None else weights)
        own = np.where(moments.are_far_off_centre(), moments.means, 0.0)
    else:
        own = _middle(*block[rows])
    return np.append(own, _middle(*responses.T[rows]))


def _summarize_rows(block: Any, responses: Floats, weights: Floats | None, centre: bool) -> Summary:
    """Take products about origins near the data, and again about the means if one was an outlier."""
    if not centre:
        return _summarize_about(block, responses, weights, None)
    origins = _origins(block, responses, weights)
    summary = _summarize_about(block, responses, weights, origins)
    has_cancelled = summary.sizes > _MOST_CANCELLATION * summary.scatter.diagonal()
    if not has_cancelled.any():
        return summary
    return _summarize_about(block, responses, weights, np.where(has_cancelled, summary.means, origins))


def _summarize_about(
    block: Any, responses: Floats, weights: Floats | None, origins: Floats | None
) -> Summary:
    """A column of ones yields the sums. Without `origins`, nothing is centred."""
    (height, width), centre = block.shape, origins is not None
    size = width + len(responses) + 1
    origin = np.zeros(size) if origins is None else np.append(origins, 0.0)
    extra = np.column_stack([responses.T - origin[width:-1], np.ones(height)])
    if is_sparse(block):
        from scipy.sparse import csc_array, hstack

        if centre:
            block = in_memory(block).shifted(origin[:width]).matrix  # type: ignore[attr-defined]
        table: Any = hstack([block, csc_array(extra)], format="csr")
        products = (table.T @ (table if weights is None else table.multiply(weights[:, None]))).toarray()
    elif centre or weights is not None or block.dtype != np.float64:
        table = np.empty((height, size), order="F" if block.strides[0] < block.strides[1] else "C")
        np.subtract(block, origin[:width], out=table[:, :width])
        table[:, width:] = extra
        if weights is not None:
            table *= np.sqrt(weights)[:, None]
        products = table.T @ table
    else:
        products = np.empty((size, size))
        np.matmul(block.T, block, out=products[:width, :width])
        products[width:-1, :width] = responses @ block
        products[:width, width:-1] = products[width:-1, :width].T
        products[width:, width:] = extra.T @ extra
    weight, scatter = float(products[-1, -1]), products[:-1, :-1]
    sizes, shift = scatter.diagonal().copy(), np.zeros(size - 1)
    if centre and weight:
        shift = products[-1, :-1] / weight
        scatter -= np.outer(products[-1, :-1], shift)
    means, remainders = moved_means(origin[:-1], shift)
    return Summary(weight, means, scatter, sizes, 3 * height if centre else height, remainders=remainders)


def _summarize_block(
    index: Indices | None,
    centre: bool,
    block: Any,
    responses: Floats,
    weights: Floats | None,
    folds: Indices | None,
) -> dict[int, Summary]:
    block = block.tocsr() if is_sparse(block) and folds is not None else block
    block = block if index is None else block[:, index]
    if folds is None:
        return {0: _summarize_rows(block, responses, weights, centre)}
    members = {int(fold): np.flatnonzero(folds == fold) for fold in np.unique(folds)}
    return {
        fold: _summarize_rows(
            block[rows], responses[:, rows], None if weights is None else weights[rows], centre
        )
        for fold, rows in members.items()
    }


def _merge_by_fold(work: float, left: dict[int, Summary], right: dict[int, Summary]) -> dict[int, Summary]:
    check_time(work)  # A cluster's workers have no deadline.
    for fold, summary in right.items():
        left[fold] = left[fold].merge(summary) if fold in left else summary
    return left


def summarizing_bytes(width: int, folds: int = 1) -> float:
    """What one thread holds in `summarize`: its sums, and a block's table and products."""
    return square_bytes(width, MERGING_SQUARES * (folds + 1))


def summarize(
    design: Operator,
    responses: Floats,
    weights: Floats | None,
    centre: bool,
    index: Indices | None = None,
    folds: Indices | None = None,
) -> dict[int, Summary]:
    """Summarize each fold's rows in one pass; without folds, all rows are fold 0. A response is a row."""
    count = 1 if folds is None else int(folds.max()) + 1
    width = (design.shape[1] if index is None else len(index)) + len(responses)
    height = _BLOCK_ROWS * (2 if folds is None else min(count, 5))
    # A block of as many rows as columns takes no more than its Gram matrix does.
    height = min(height, max(budget().temporary_lines(width + 1, height * (width + 1)), width))
    if design.shape[0] > 2 * height:  # An even number of equal blocks, so that two threads finish together.
        height = math.ceil(design.shape[0] / (2 * math.ceil(design.shape[0] / (2 * height))))
    design = design if index is None else design.narrowed(index)
    work = design.shape[0] * width**2 / 2
    function = partial(within_time, work, _summarize_block, index, centre)
    with limit_threads(budget().threads_for(summarizing_bytes(width, count))):
        return design.reduce(
            function, partial(_merge_by_fold, work), responses, weights, folds, height=height
        )
