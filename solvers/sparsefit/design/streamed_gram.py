"""A Gram matrix built in place, for when there is no room for the copies that merging summaries takes."""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator
from sparsefit.design.transform import Transform
from sparsefit.threads import limit_threads, split_among_threads, thread_count
from sparsefit.threads.deadline import check_time

# Rows of the Gram matrix in one product. Each also computes half a square above the diagonal, in vain.
_STRIP_ROWS = 256


def _strips(first: int, end: int, step: int) -> Iterator[slice]:
    return (slice(top, min(top + step, end)) for top in range(first, end, step))


class _Accumulator:
    """`gram` holds the lower triangle for the rows so far, about their weighted mean if `centre`."""

    def __init__(self, index: Indices, centre: bool) -> None:
        self._index = index
        self._centre = centre
        self._threads = thread_count()
        self.gram: Floats = aligned_table(len(index), len(index))
        self.gram.fill(0.0)
        self.lines = budget().table_lines(len(index))
        self.strip_rows = min(budget().temporary_lines(len(index)), _STRIP_ROWS)
        self._weight = 0.0
        # The means are measured from a row of the data, so that a column's offset cancels first.
        self._origin = np.zeros(len(index))
        self._means = np.zeros(len(index))

    def add_block(self, block: Any, weights: Floats) -> None:
        block = block.tocsr() if is_sparse(block) else block
        with limit_threads(self._threads):
            for rows in _strips(0, len(weights), self.lines):
                if weights[rows].any():
                    entries = block[rows][:, self._index]
                    self._add_rows(entries.toarray() if is_sparse(entries) else entries, weights[rows])

    def _add_rows(self, entries: Any, weights: Floats) -> None:
        """Chan's update. With weights a and b, its term is that of a row sqrt(a*b/(a + b))*(m_b - m_a)."""
        table = np.zeros((len(weights) + 1, len(self._index)))
        rows, weight = table[:-1], float(weights.sum())
        rows[:] = entries
        if self._centre:
            if not self._weight:
                self._origin = rows[np.argmax(weights)].copy()
            rows -= self._origin
            means = weights @ rows / weight
            rows -= means
            share = weight / (self._weight + weight)
            table[-1] = np.sqrt(self._weight * share) * (means - self._means)
            self._means += share * (means - self._means)
        self._weight += weight
        rows *= np.sqrt(weights)[:, None]

        def add(low: int, high: int) -> None:
            # Threads get equal areas of the triangle.
            for strip in _strips(isqrt(low), isqrt(high), self.strip_rows):
                self.gram[strip, : strip.stop] += table[:, strip].T @ table[:, : strip.stop]

        split_among_threads(add, self.gram.size, self.gram.size * len(table) / 2)


def streamed_gram(
    design: Operator, source: Indices, weights: Floats, centre: bool, transform: Transform, index: Indices
) -> Floats:
    """T'X'WXT in one pass by this process, where X is A[:, source] and T is transform[index, index]."""
    sums, work = _Accumulator(source, centre), design.shape[0] * len(source) ** 2 / 2

    def add(block: Any, part: Floats) -> None:
        check_time(work)
        sums.add_block(block, part)

    with limit_threads(1):  # The blocks come one at a time, and the threads share each.
        design.reduce(add, lambda *_: None, weights, height=sums.lines)
    gram = sums.gram
    for row in range(len(gram)):
        gram[row, row:] = gram[row:, row]
    if transform.block(index) is not None:
        for side in (gram, gram.T):
            for strip in _strips(0, len(gram), sums.strip_rows):
                side[strip] = transform.apply(side[strip], index)
    return gram
