"""The residual products of many responses on a matrix that stays in the first-level cache.

One response at a time is read once, and its residual never leaves the cache. Matrix products would each take
a pass over all the responses, for a few multiplications an entry.
"""

import cython
import numpy as np

from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Table,
    Vector,
    add_rows,
    dot_rows,
    integers,
    next_line,
    reals,
    row_of,
)


def small_residual_products(
    columns: Table, index: IndexVector, values: Table, intercepts: Vector, responses: Table, weights: Vector
) -> object:
    """`Operator.residual_products` for a response in each row. Each row of `columns` is a column."""
    count, width, height, stride = (
        responses.shape[0],
        columns.shape[0],
        columns.shape[1],
        columns.strides[0] // 8,
    )
    results = np.empty(count), np.empty(count), np.empty((count, width))
    energies, sums = reals(results[0]), reals(results[1])
    correlations: Table = results[2]
    whole, real = np.arange(2 * width + 1), np.empty(height + width + 9)
    everything, used = integers(whole), integers(whole) + width
    residual, matrix, w = next_line(reals(real)), row_of(columns, 0), reals(weights)
    factors = residual + height
    with cython.nogil:
        for row in range(count):
            nonzeros: Index = 0
            for i in range(index.shape[0]):
                used[nonzeros], factors[nonzeros] = index[i], -values[row, i]
                nonzeros += values[row, i] != 0
            response, intercept = row_of(responses, row), intercepts[row]
            for i in range(height):
                residual[i] = response[i] - intercept
            add_rows(residual, matrix, stride, used, factors, nonzeros, height)
            energy, total = 0.0, 0.0
            for i in range(height):
                weighted = w[i] * residual[i]
                energy += weighted * residual[i]
                total += weighted
                residual[i] = weighted
            energies[row], sums[row] = energy, total
            dot_rows(row_of(correlations, row), matrix, stride, everything, residual, width, height)
    return results
