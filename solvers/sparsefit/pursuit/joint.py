"""One pursuit for several responses, which share its atoms (Tropp, Gilbert and Strauss, 2006).

A step picks the atom j whose correlations C[j] with the residuals are longest. Once j is picked, the step is
linear in C[j], and the same for every response. So the compiled loop takes it once, for a correlation of 1
with that atom and 0 with the rest. If that changes the coefficients by d and the correlations by -G d, then

    B += d C[j],    C -= (G d) C[j],    ||R||^2 -= d[j]*||C[j]||^2.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.kernels import compiled
from sparsefit.pursuit.atoms import Atoms

_SAME_SQUARE = 1 - 2.0**-35  # Lengths that agree to 36 bits are tied.
LEAST_SQUARED_PIVOT, _ENERGY_DRIFT, _STALE_ENERGY = compiled.PURSUIT_LIMITS


class SharedPursuit(ABC):
    """Stands in for `compiled.Pursuit` where an atom has several coefficients.

    The logged increment is the length of the atom's increments.
    """

    factor: Any
    chosen: Indices
    # The correlations, with a row for each response, in a unit that keeps squares in range.
    _table: Any

    def __init__(self, thresholds: Floats, refits: bool, goal: float) -> None:
        self.steps, self.atom, self.follows = 0, 0, True
        self.has_thresholds = bool(thresholds.any())
        self._thresholds, self._refits, self._goal = thresholds, refits, goal * (1 + 8 * EPSILON)

    @property
    def moves(self) -> int:
        return self.steps

    @abstractmethod
    def _load(self) -> None:
        """Fill the table from the caller's correlations."""

    @abstractmethod
    def _store(self) -> None:
        """The reverse."""

    @abstractmethod
    def _squares(self) -> Floats:
        """The squared length of each atom's column of the table."""

    @abstractmethod
    def _step(self, log: Floats) -> str | None:
        """Take the picked atom, or say what that needs."""

    def restart(self, values: Floats, correlations: Floats, energy: float, response_energy: float) -> None:
        self._values, self._correlations = values, correlations
        self.energy = self._measured_energy = energy
        self._response_energy, self._drift = response_energy, 0.0
        self._unit = 2.0 ** math.frexp(response_energy**0.5)[1]
        self._load()

    def advance(self, limit: int, log: Floats) -> str:
        first = self.steps
        while True:
            if self.energy <= self._goal + self._drift:
                return "finished"
            if self.energy < _STALE_ENERGY * self._measured_energy:
                return "stale"
            if self.steps >= limit:
                return "paused"
            if not self._pick():
                return "finished"
            if need := self._step(log[self.steps - first :]):
                self._store()  # The caller ranks the atoms whose rows it may fetch.
                return need
            if not self.follows:
                return "stale"

    def _pick(self) -> bool:
        """Return whether the best atom passes its threshold by more than the rounding level."""
        squares = self._squares()
        squares[self.chosen[: self.factor.size]] = 0.0
        if self.has_thresholds:
            squares = np.maximum(np.sqrt(squares) - self._thresholds / self._unit, 0.0) ** 2
        best = squares.max()
        self.atom = int((squares >= _SAME_SQUARE * best).argmax())
        level = compiled.rounding_level(self._response_energy + np.vdot(self._values, self._values))
        return bool(self._unit * math.sqrt(best) > level)

    def _record(self, entry: Floats, increment: float, fall: float, score: float) -> None:
        self.steps += 1
        self.energy -= fall
        self._drift = _ENERGY_DRIFT * self._measured_energy
        entry[:] = self.atom, increment, max(self.energy, 0.0), score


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
