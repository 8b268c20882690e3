"""Weighted sums over the rows of a loss's terms. The tables have a row for each point."""

import cython
import numpy as np

from sparsefit.kernels.source.few_vectors import double_data, lines_of, single_data
from sparsefit.kernels.source.vectors import (
    Index,
    Reals,
    Sum,
    Table,
    Vector,
    largest_magnitude,
    reals,
    row_of,
)


@cython.cfunc
@cython.nogil
def weigh_line(values: cython.pointer[Sum], weights: Reals, length: Index) -> cython.void:
    weight: Sum
    for i in range(length):
        weight, value = weights[i], values[i]
        values[i] = weight * (value if weight != 0 else weight)


def weigh(table: object, weights: Vector) -> object:
    """Multiply in place. A weight of 0 gives 0, even of an overflow.

    This keeps Python's lock, since it takes less time than handing that to another thread.
    """
    lines = lines_of(table)
    for row in range(lines.count):
        if lines.is_single:
            weigh_line(single_data(lines) + row * lines.stride, reals(weights), lines.length)
        else:
            weigh_line(double_data(lines) + row * lines.stride, reals(weights), lines.length)
    return table


def row_totals(weights: Vector, linear: Table, losses: Table, residuals: Table, curvatures: Table) -> object:
    """The weighted sums of: the loss, r, h, r^2, f^2 and h^2."""
    result = np.empty((6, linear.shape[0]))
    out: cython.double[:, ::1] = result
    w = reals(weights)
    with cython.nogil:
        for row in range(linear.shape[0]):
            f, loss = row_of(linear, row), row_of(losses, row)
            r, h = row_of(residuals, row), row_of(curvatures, row)
            value, pull, mass, energy, fit, spread = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for i in range(weights.shape[0]):
                value += w[i] * loss[i]
                pull += w[i] * r[i]
                mass += w[i] * h[i]
                energy += w[i] * r[i] * r[i]
                fit += w[i] * f[i] * f[i]
                spread += w[i] * h[i] * h[i]
            out[0, row], out[1, row], out[2, row] = value, pull, mass
            out[3, row], out[4, row], out[5, row] = energy, fit, spread
    return result


@cython.cfunc
@cython.inline
@cython.nogil
def step_at(steps: Reals, width: Index, i: Index) -> float:
    """A row of steps has an entry for each row of the data, or one for all."""
    return steps[i] if width > 1 else steps[0]


def moved_residuals(weights: Vector, residuals: Table, curvatures: Table, steps: Table) -> object:
    """w*(r - h*step)."""
    result = np.empty((residuals.shape[0], residuals.shape[1]))
    moved: Table = result
    w, width = reals(weights), steps.shape[1]
    with cython.nogil:
        for row in range(residuals.shape[0]):
            r, h = row_of(residuals, row), row_of(curvatures, row)
            step, out = row_of(steps, row), row_of(moved, row)
            for i in range(weights.shape[0]):
                out[i] = w[i] * (r[i] - h[i] * step_at(step, width, i))
    return result


def second_order_slacks(
    weights: Vector, residuals: Table, curvatures: Table, steps: Table, rho: Vector
) -> object:
    """sum w*h*u^2/2 and the largest |u|, where u = (1 - 1/rho)*r/h + step/rho."""
    result, buffer = np.empty((2, rho.shape[0])), np.empty(weights.shape[0])
    out: cython.double[:, ::1] = result
    moves, w, width = reals(buffer), reals(weights), steps.shape[1]
    with cython.nogil:
        for row in range(rho.shape[0]):
            r, h = row_of(residuals, row), row_of(curvatures, row)
            step, kept, total = row_of(steps, row), 1 / rho[row], 0.0
            for i in range(weights.shape[0]):
                moves[i] = (1 - kept) * r[i] / h[i] + kept * step_at(step, width, i)
                total += w[i] * h[i] * moves[i] * moves[i]
            out[0, row], out[1, row] = total / 2, largest_magnitude(moves, weights.shape[0])
    return result
