"""The points of an unfinished result, which a run on the same problem goes on from."""

from __future__ import annotations

from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.records import record
from sparsefit.selection.run import Run
from sparsefit.solutions import Solutions, Status

# lambda_max is a sum, whose last digits change with the threads and the storage, and a grid follows it.
_SAME_LAMBDA = 1e-11


@record
class Earlier:
    """Finished points are kept as they are, with their figures. The others can only be started from."""

    solutions: Solutions
    is_finished: Mask
    lambda_max: float | None

    def points_at(self, lambdas: Floats) -> Indices:
        """For each lambda, a path's point there, or -1."""
        own = self.solutions.figures["lambda"]
        order = np.argsort(own)
        above = np.searchsorted(own[order], lambdas).clip(0, len(own) - 1)
        neighbours = order[np.stack([above, (above - 1).clip(0)])]
        nearest = np.choose(np.abs(own[neighbours] - lambdas).argmin(axis=0), neighbours)
        return np.where(np.isclose(own[nearest], lambdas, _SAME_LAMBDA, 0), nearest, -1)

    def spans(self, count: int) -> list[tuple[int, int, bool]]:
        """Cut that many responses into runs: the first, the end, and whether they are finished."""
        is_finished = np.pad(self.is_finished, (0, count - len(self.is_finished)))
        edges = [0, *(np.flatnonzero(np.diff(is_finished)) + 1).tolist(), count]
        return [(first, end, bool(is_finished[first])) for first, end in pairwise(edges)]

    def rest_from(self, first: int) -> Solutions:
        """The responses that an interrupted run did not reach, so that it loses none that was finished."""
        rest = self.solutions.take(np.arange(first, len(self.is_finished)))
        rest.figures["status"][~self.is_finished[first:]] = Status.INTERRUPTED
        return rest

    def started_at(self, run: Run, point: int) -> Run:
        """A pursuit's next step depends on more than its coefficients, and the search for a bound starts
        from zero, so those begin again."""
        options, rows = run.data.options, self.solutions.rows
        if run.solver.is_pursuit or options.l1_bound is not None or options.bounds_energy:
            return run
        if point >= len(rows) or rows.starts[point] == rows.starts[point + 1]:
            return run
        intercept = self.solutions.figures["intercept"][point]
        start = SimpleNamespace(coef=rows.dense(point).reshape(*intercept.shape, -1), intercept=intercept)
        return run.started_from(start)
