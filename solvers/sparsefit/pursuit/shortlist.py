"""One signal's pursuit on a large dense matrix, whose Gram rows would each cost a share of a pass.

A round pursues only the atoms that score best now, and then proves its steps: at the residual before
each, no other atom may score as much as the one taken. The coarse copy shows that for nearly all of them,
and the data decides the rest. Steps from the first that fails are undone, so those kept are the plain rule's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.coarse import CoarseCopy
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.driver import Task
from sparsefit.kernels import compiled
from sparsefit.pursuit.loop import Pursuer, Snapshot
from sparsefit.pursuit.targets import energy_goal

_CANDIDATES = 64
_FEWEST_STEPS, _MOST_STEPS = 4, 24  # that a round tries
_STALE_ENERGY = compiled.PURSUIT_LIMITS[2]
_TIE = 1 - 2.0**-34  # Scores that agree to 36 bits are tied, and then the loop must see both atoms.


class ShortlistPursuer(Pursuer):
    """Rounds move the values and the loop's factor. A step that they cannot take is left to `Pursuer`."""

    _residual: Floats
    _ranking: Floats  # about each atom's correlation

    def __init__(self, task: Task, refits: bool, lam: float | None, copy: CoarseCopy) -> None:
        super().__init__(task, refits, lam)
        self._design, self._copy = task.problem.design.single, copy
        self._loop.follows = False  # Rounds keep no correlations for Gram rows to update.
        # `_residual` and `_units` carry the roots of the row weights.
        self._roots = np.sqrt(self._design.row_weights)
        # The unit atoms that are in omp's factor. In a round the candidates follow them.
        self._units = DenseColumns.empty(len(self._roots))
        self._stride = _MOST_STEPS // 2
        self._on_the_way: list[Snapshot] = []

    def _resume(self) -> None:
        """From a point that has just been measured."""
        index = np.flatnonzero(self._values != 0)
        fit = self._design.multiply(index, (self._values * self._atoms.inverse_norms)[None, index])
        self._residual, self._ranking = (self._loss.responses - fit)[0] * self._roots, self._correlations

    def _advance(self, end: int, limit: int, log: Floats) -> str:
        loop, first = self._loop, self._loop.steps
        if self._products is not None:
            self._resume()
        for _ in range(2 if first < end else 0):  # A first step that fails leaves the best atom ranked first.
            is_paused = self._round(min(end - first, self._stride), log)
            if loop.steps > first:
                self._products = None
                is_stale = self._residual @ self._residual < _STALE_ENERGY * loop.energy  # as last measured
                return "paused" if is_paused and not is_stale else "stale"
            if not is_paused:
                break
        self._refresh()
        return super()._advance(end, limit, log)

    def _passed(self) -> list[Snapshot]:
        passed, self._on_the_way = self._on_the_way, []
        return passed

    def _round(self, most: int, log: Floats) -> bool:
        """Take up to that many steps. Return whether another round may go on from them."""
        size, listed = self._loop.factor.size, self._list_atoms()
        values = self._values[listed]
        trial = self._trial(listed, values)
        points, reason = [values.copy()], "paused"
        while reason == "paused" and len(points) <= most:
            reason = trial.advance(size + len(points), log[len(points) - 1 :])
            if trial.steps == size + len(points):
                points.append(values.copy())
        taken = len(points) - 1
        residuals = self._residual - self._units.multiply(np.array(points) - points[0])
        kept = self._count_proved(residuals * self._roots, log[:taken, 3], listed)
        self._stride = min(max(3 * kept // 2, _FEWEST_STEPS), _MOST_STEPS)
        picked = log[:kept, 0].astype(np.int64)
        self._keep(listed, size, points[1 : kept + 1], picked)
        self._residual, log[:kept, 0] = residuals[kept], listed[picked]
        return reason == "paused" or kept < taken

    def _keep(self, listed: Indices, size: int, points: list[Floats], picked: Indices) -> None:
        """Take the steps to these points. `picked` are places in the list, after its `size` members."""
        loop, units = self._loop, self._units
        for count, (point, atom) in enumerate(zip(points, listed[picked].tolist(), strict=True), 1):
            self._values[listed] = point
            if self._task.is_path and count < len(points):
                self._on_the_way.append(self._snapshot()._replace(steps=loop.steps + count, last_atom=atom))
        joined = picked if self._refits else picked[:0]
        loop.adopt(loop.factor, np.append(listed[:size], listed[joined]), loop.steps + len(points))
        self._units = DenseColumns(units.table[: size + len(joined)], units.buffer)
        self._units.table[size:] = units.table[joined]

    def _list_atoms(self) -> Indices:
        """The members of the factor and then the candidates, whose unit atoms are fetched."""
        design, inverse_norms = self._design, self._atoms.inverse_norms
        members = self._loop.chosen[: self._loop.factor.size]
        scores = np.abs(self._ranking) - self._thresholds
        scores[members] = -np.inf
        count = min(_CANDIDATES, len(scores))
        candidates = np.sort(np.argpartition(scores, -count)[-count:])
        listed = np.append(members, candidates[scores[candidates] > -np.inf])
        fresh = listed[len(self._units.table) :]

        def write(part: slice, out: Floats) -> None:
            np.multiply(design.columns(fresh[part]).dense(), inverse_norms[fresh[part], None], out=out)
            if design.weights is not None:
                out *= self._roots

        self._units = self._units.extended(len(fresh), write, design.raw.picking_cost or 1)
        return listed

    def _trial(self, listed: Indices, values: Floats) -> Any:
        """A loop on the listed atoms alone, which goes on from their `values` and extends the same factor."""
        units, factor, count = self._units, self._loop.factor, len(values)
        # The members' products with one another are in the factor already.
        gram, size = np.zeros((count, count)), factor.size
        gram[size:] = units.correlate(units.table[size:])
        gram[:size, size:] = gram[size:, :size].T
        goal, residual = energy_goal(self._task.stopping), self._residual
        trial = compiled.Pursuit(gram, np.arange(count), self._thresholds[listed], self._refits, goal)
        trial.adopt(factor, np.arange(size), size)
        trial.restart(values, units.correlate(residual[None])[0], residual @ residual, self._loss.energies[0])
        return trial

    def _count_proved(self, residuals: Floats, scores: Floats, listed: Indices) -> int:
        """How many of the steps from these residuals were right. The ranking becomes that after them."""
        design, inverse_norms, thresholds = self._design, self._atoms.inverse_norms, self._thresholds
        rough, sizes, radii = design.coarse_correlate(self._copy, residuals)
        levels = _TIE * scores
        is_doubtful = compiled.may_score(levels, rough, radii, sizes, inverse_norms, thresholds)
        is_doubtful[listed] = False
        doubtful = np.flatnonzero(is_doubtful)
        if len(doubtful) > self._task.problem.plan.columns_per_pass:
            rough = design.correlate(residuals)
        elif len(doubtful):
            rough[:, doubtful] = design.correlate_columns(residuals, doubtful)
        rivals = np.abs(rough[:-1, doubtful] * inverse_norms[doubtful]) - thresholds[doubtful]
        kept = int(np.append(rivals.max(axis=1, initial=0.0) < levels, False).argmin())
        self._ranking = rough[kept] * inverse_norms
        return kept
