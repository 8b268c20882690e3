"""What the loops in Python share: picking among atoms that each have several coefficients, and stopping."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.kernels import compiled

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
