"""One pursuit for several responses, which share its atoms (Tropp, Gilbert and Strauss, 2006).

A step picks the atom j whose correlations C[j] with the residuals are longest. Once j is picked, the step is
linear in C[j], and the same for every response. So the compiled loop takes it once, for a correlation of 1
with that atom and 0 with the rest. If that changes the coefficients by d and the correlations by -G d, then

    B += d C[j],    C -= (G d) C[j],    ||R||^2 -= d[j]*||C[j]||^2.
"""

from __future__ import annotations

import math

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.kernels import compiled
from sparsefit.pursuit.atoms import Atoms
from sparsefit.pursuit.shared import SharedPursuit


class JointPursuit(SharedPursuit):
    """For real atoms. A threshold is 0, or infinite for an atom that is to be skipped."""

    def __init__(self, atoms: Atoms, thresholds: Floats, refits: bool, goal: float) -> None:
        super().__init__(thresholds, refits, goal)
        width = len(atoms.slots)
        self._single = single = compiled.Pursuit(atoms.rows, atoms.slots, np.zeros(width), refits, -np.inf)
        self.factor, self.chosen, self.solve = single.factor, single.chosen, single.solve
        self._change, self._impulse = np.zeros(width), np.zeros(width)
        self._table, self._product = np.empty((2, atoms.outputs, width))

    def _by_atom(self, vector: Floats) -> Floats:
        return vector.reshape(-1, len(self._table))

    def _load(self) -> None:
        np.divide(self._by_atom(self._correlations).T, self._unit, out=self._table)

    def _store(self) -> None:
        np.multiply(self._table.T, self._unit, out=self._by_atom(self._correlations))

    def _squares(self) -> Floats:
        squares: Floats = np.einsum("kj,kj->j", self._table, self._table)
        return squares

    def _step(self, log: Floats) -> str | None:
        self._start_impulse()
        reason: str = self._single.advance(self.steps + 1, log)
        if self._single.steps == self.steps:
            return reason
        self._spread(log[0])
        return None

    def accept_pivot(self, column: Floats, pivot: float, log: Floats) -> None:
        self._start_impulse()
        self._single.accept_pivot(column, pivot, log)
        self._spread(log[0])

    def _start_impulse(self) -> None:
        self._impulse.fill(0.0)
        self._impulse[self.atom] = 1.0
        self._single.follows = self.follows
        self._single.restart(self._change, self._impulse, 1.0, 1.0)

    def _spread(self, entry: Floats) -> None:
        """Apply to every response the step that was taken for the impulse, and log it."""
        atom, picked = self.atom, self._table[:, self.atom].copy()
        moved = self.chosen[: self.factor.size] if self._refits else slice(atom, atom + 1)
        score = self._unit * math.sqrt(picked @ picked)
        increment = score * self._change[atom]
        self._by_atom(self._values)[moved] += self._change[moved, None] * (self._unit * picked)
        self._change[moved] = 0.0
        self._impulse[atom] -= 1.0
        self._table += np.multiply(picked[:, None], self._impulse, out=self._product)
        self._record(entry, increment, score * increment, score)
