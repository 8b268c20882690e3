"""One signal's omp on a large dense matrix, whose Gram rows would each cost a share of a pass.

A round pursues only the atoms that correlate best now, and then proves its steps: at the residual before
each, no other atom may correlate as much as the one taken. The coarse copy shows that for nearly all of them,
and the data decides the rest. Steps from the first that fails are undone, so those kept are the plain rule's.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.coarse import CoarseCopy
from sparsefit.design.packed import DenseColumns
from sparsefit.driver import Task
from sparsefit.kernels import compiled
from sparsefit.pursuit.loop import Pursuer, energy_goal

_CANDIDATES = 80
_FEWEST_STEPS, _MOST_STEPS = 4, 32  # that a round tries
_TIE = 1 - 2.0**-34  # Scores that agree to 36 bits are tied, and then the loop must see both atoms.


class ShortlistPursuer(Pursuer):
    """Rounds move the values and the loop's factor. A step that they cannot take is left to `Pursuer`."""

    def __init__(self, task: Task, copy: CoarseCopy) -> None:
        super().__init__(task, True, None)
        self._design, self._copy = task.problem.design.single, copy
        self._loop.follows = False  # The members have no Gram rows.
        self._roots = np.sqrt(self._design.row_weights)
        self._response = self._loss.responses * self._roots
        # The unit atoms that are members, times the roots. In a round the candidates follow them.
        self._units = DenseColumns.empty(len(self._roots))
        # As a lasso's weights, the norms make a score the lambda that no correlation may pass.
        self._terms = replace(task.problem.penalty, weights=self._design.exact_norms).terms
        self._stride = _MOST_STEPS // 2
        self._ranking = self._correlations  # about each atom's correlation

    def _advance(self, end: int, limit: int, log: Floats) -> str:
        loop, first = self._loop, self._loop.steps
        if self._products is not None:
            self._ranking = self._correlations
        for _ in range(2 if first < end else 0):  # A first step that fails leaves the best atom ranked first.
            is_paused = self._round(min(end - first, self._stride), log)
            if loop.steps > first:
                self._products = None
                return "paused" if is_paused else "stale"
            if not is_paused:
                break
        self._refresh()
        return super()._advance(end, limit, log)

    def _round(self, most: int, log: Floats) -> bool:
        """Take up to that many steps. Return whether another round may go on from them."""
        loop, size = self._loop, self._loop.factor.size
        listed, is_rival = self._list_atoms()
        units, values = self._units, self._values[listed]
        trial = self._trial(values)
        points, reason = [values.copy()], "paused"
        while reason == "paused" and len(points) <= most:
            reason = trial.advance(size + len(points), log[len(points) - 1 :])
            if trial.steps == size + len(points):
                points.append(values.copy())
        taken = len(points) - 1
        residuals = (self._response - units.multiply(np.array(points))) * self._roots
        kept = self._count_proved(residuals, log[:taken, 3], is_rival)
        self._stride = min(max(3 * kept // 2, _FEWEST_STEPS), _MOST_STEPS)

        places = trial.chosen[: size + kept]
        self._values[listed], log[:kept, 0] = points[kept], listed[places[size:]]
        loop.adopt(loop.factor, listed[places])
        self._units = DenseColumns(units.table[: size + kept], units.buffer)
        self._units.table[size:] = units.table[places[size:]]
        return reason == "paused" or kept < taken

    def _list_atoms(self) -> tuple[Indices, Mask]:
        """The members and then the candidates, whose unit atoms are fetched; and which others might enter."""
        design, inverse_norms = self._design, self._atoms.inverse_norms
        members = self._loop.chosen[: self._loop.factor.size]
        is_rival = (inverse_norms > 0) & (self._thresholds == 0)
        is_rival[members] = False
        count = min(_CANDIDATES, len(is_rival))
        candidates = np.sort(np.argpartition(np.abs(self._ranking) * is_rival, -count)[-count:])
        listed = np.append(members, candidates[is_rival[candidates]])
        is_rival[listed] = False
        fresh = listed[len(self._units.table) :]

        def units(part: slice) -> Floats:
            columns = design.columns(fresh[part]).mixed(inverse_norms[fresh[part]]).dense()
            return columns if design.weights is None else columns * self._roots

        self._units = self._units.extended(len(fresh), units, design.raw.picking_cost or 1)
        return listed, is_rival

    def _trial(self, values: Floats) -> Any:
        """A loop on the listed atoms alone, which goes on from their `values` and extends the same factor."""
        units, factor, count = self._units, self._loop.factor, len(values)
        # The members' products with one another are in the factor already.
        gram, size = np.zeros((count, count)), factor.size
        gram[size:] = units.correlate(units.table[size:])
        gram[:size, size:] = gram[size:, :size].T
        trial = compiled.Pursuit(
            gram, np.arange(count), np.zeros(count), True, energy_goal(self._task.stopping)
        )
        trial.adopt(factor, np.arange(size))
        residual = self._response - units.multiply(values[None])
        trial.restart(
            values, units.correlate(residual)[0], np.vdot(residual, residual), self._loss.energies[0]
        )
        return trial

    def _count_proved(self, residuals: Floats, scores: Floats, is_rival: Mask) -> int:
        """How many of the steps from these residuals were right. The ranking becomes that after them."""
        design, inverse_norms, levels = self._design, self._atoms.inverse_norms, _TIE * scores
        rough, sizes, radii = design.coarse_correlate(self._copy, residuals)
        marks = compiled.doubtful_groups(self._terms, levels, rough, radii * is_rival, sizes, 0.0)
        doubtful = np.flatnonzero(marks)
        if len(doubtful) > self._task.problem.plan.columns_per_pass:
            rough = design.correlate(residuals)
        elif len(doubtful):
            rough[:, doubtful] = design.correlate_columns(residuals, doubtful)
        rivals = np.abs(rough[:-1, doubtful] * inverse_norms[doubtful]).max(axis=1, initial=0.0)
        kept = int(np.append(rivals < levels, False).argmin())
        self._ranking = rough[kept] * inverse_norms
        return kept
