"""mp and omp for a chunk of signals that each have their own row weights."""

from __future__ import annotations

import math

import numpy as np

from sparsefit.arrays import LONGEST, SHORTEST, Floats, aligned_table
from sparsefit.design.memory import budget
from sparsefit.driver import Attempt, Stopping
from sparsefit.kernels import compiled
from sparsefit.model.data import Data
from sparsefit.model.problem import Problem
from sparsefit.pursuit.measure import signal_figures
from sparsefit.pursuit.targets import batch_targets
from sparsefit.solutions import Solutions, SparseRows
from sparsefit.threads import thread_count

_MOST_CELLS = 1 << 23  # of a matrix that is copied
# Past this share of nonzeros, a dense copy in single precision is read faster than a sparse matrix.
_LEAST_DENSITY = 0.02
_ALWAYS_DENSE = 1 << 18
_WORK_SLICE = 2e9  # multiplications in single precision


def suits_masked_batch(problem: Problem) -> bool:
    """The copies take 28 bytes an entry as they are made, and each thread may hold every atom once more."""
    if problem.is_complex:
        return False
    cells = math.prod(problem.design.shape)
    is_dense = cells <= _ALWAYS_DENSE or problem.plan.entries >= _LEAST_DENSITY * cells
    return cells <= _MOST_CELLS and is_dense and budget().fits((28 + 8 * thread_count()) * cells)


class MaskedPursuits:
    """Each column is scaled by a power of two, which rounds nothing, to a largest entry near 1."""

    def __init__(self, problem: Problem, refits: bool) -> None:
        problem.design.norms  # noqa: B018  It refuses a matrix with an entry that is not finite.
        height, width = problem.design.shape
        columns = problem.design.raw.columns(np.arange(width)).dense()
        self._scales = np.ldexp(1.0, -np.frexp(np.abs(columns).max(axis=1))[1])
        self._columns = np.multiply(columns, self._scales[:, None], out=aligned_table(width, height))
        self._squares = np.square(self._columns)
        self._rounded = aligned_table(height, width, np.float32)
        self._rounded[:] = self._columns.T
        self._refits, self._positive = refits, problem.penalty.positive

    def _pursue(
        self,
        stopping: Stopping,
        centres: bool,
        responses: Floats,
        weights: Floats,
        means: Floats,
        table: Floats,
    ) -> dict[str, Floats]:
        """In calls short enough to interrupt. `table` has the sums of squares, and gets the coefficients."""
        limits, goals = batch_targets(stopping, len(weights))
        most = int(_WORK_SLICE / self._rounded.size)
        np.minimum(limits, most, out=limits)
        loop = compiled.MaskedPursuit(
            self._columns, self._rounded, self._refits, self._positive, centres, limits.max()
        )
        parts, stride = [], max(most // max(limits.max(), 1), 1)
        for first in range(0, len(weights), stride):
            rows = slice(first, first + stride)
            signals = responses[rows], weights[rows], table[rows], means[rows] if centres else means
            own = limits[rows] * (not stopping.is_over())
            parts.append(loop.run_each(*signals, own, goals[rows], self._scales, table[rows]))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def __call__(self, data: Data, stopping: Stopping) -> Attempt:
        assert data.masks is not None
        weights, centres = np.ascontiguousarray(data.masks.T), data.options.fits_intercept
        responses = data.targets(0, len(weights)).responses
        responses = responses if data.offset is None else responses - data.offset
        totals, means = weights.sum(axis=1), np.zeros((1, len(self._columns)))
        if centres:
            means = weights @ self._columns.T / np.where(totals > 0, totals, 1.0)[:, None]
        values = weights @ self._squares.T
        found = self._pursue(stopping, centres, responses, weights, means, values)

        width = values.shape[1]
        rows = SparseRows.of(values, np.arange(width), width, int(found["iterations"].sum()) + len(values))
        figures, is_blurred = signal_figures(found, rows, totals)
        is_doubtful = (found["is_doubtful"] != 0) | is_blurred
        # A response that is not finite, or is out of range, is refused when it is posed alone.
        null = found["null_energy"]
        is_unusual = ~((null > SHORTEST**2) & (null < LONGEST**2)) & (found["peak"] != 0)
        return Attempt(Solutions(rows, figures), null, is_doubtful | is_unusual)
