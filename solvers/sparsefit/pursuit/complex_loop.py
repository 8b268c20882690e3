"""The greedy loop in complex numbers, for one response or for several that share their atoms.

A step picks the atom j with the greatest |c_j| - threshold, where |c_j| is a length over the responses. Then

    mp:   b_j += c_j * (1 - threshold/|c_j|),
    omp:  b += (-m, 1) * c_j / pivot^2 on the chosen atoms and j,

where the chosen atoms times m are the projection of atom j on them, and pivot is its distance from that.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, side_by_side
from sparsefit.kernels import compiled
from sparsefit.pursuit.atoms import Atoms
from sparsefit.pursuit.shared import LEAST_SQUARED_PIVOT, SharedPursuit


class InverseFactor:
    """inverse(L), for the lower triangular L whose L L^H is the Gram matrix of the chosen atoms."""

    def __init__(self) -> None:
        self.size = 0
        self._table = np.zeros((0, 0), np.complex128)

    def forward(self, sides: Any) -> Any:
        """inverse(L) times each row."""
        return sides @ self._table[: self.size, : self.size].T

    def backward(self, sides: Any) -> Any:
        """inverse(L^H) times each row."""
        return (sides.conj() @ self._table[: self.size, : self.size]).conj()

    def append(self, mixture: Any, pivot: float) -> None:
        size = self.size
        if size == len(self._table):
            self._table = np.pad(self._table, (0, max(size // 4, 32)))
        self._table[size, :size], self._table[size, size] = -mixture.conj() / pivot, 1 / pivot
        self.size += 1


class ComplexPursuit(SharedPursuit):
    """An atom's values are the real parts for each response, and then the imaginary parts.

    The log has the length of a step's increments, and `increments` has them as they are.
    """

    factor: InverseFactor

    def __init__(self, atoms: Atoms, thresholds: Floats, refits: bool, goal: float) -> None:
        super().__init__(thresholds, refits, goal)
        self._atoms = atoms
        self.factor, self.chosen = InverseFactor(), np.empty(len(atoms.slots), np.int64)
        self.increments: deque[Any] = deque()
        self._table = np.empty((atoms.outputs // 2, len(atoms.slots)), np.complex128)

    def _parts(self, vector: Floats) -> Floats:
        """A view of it as parts x responses x atoms."""
        return vector.reshape(-1, 2, len(self._table)).transpose(1, 2, 0)

    def _load(self) -> None:
        self._table.real, self._table.imag = self._parts(self._correlations) / self._unit

    def _store(self) -> None:
        self._parts(self._correlations)[:] = self._unit * self._table.real, self._unit * self._table.imag

    def _squares(self) -> Floats:
        parts = side_by_side(self._table)
        squares: Floats = np.einsum("kj,kj->j", parts, parts)
        return squares[::2] + squares[1::2]

    def refit_steps(self, correlations: Floats) -> Floats:
        count = len(self._table)
        steps = self.factor.backward(self.factor.forward(correlations[:count] + 1j * correlations[count:]))
        return np.vstack([steps.real, steps.imag])

    def _step(self, log: Floats) -> str | None:
        atom, slot = self.atom, self._atoms.slots[self.atom]
        if slot < 0:
            return "needs-row"
        if not self._refits:
            length = self._unit * float(np.linalg.norm(self._table[:, atom]))
            share = 1 - self._thresholds[atom] / length
            self._move(np.array([atom]), np.array([share]), share * (2 - share), log[0])
            return None
        column = self.factor.forward(self._atoms.rows[slot, self.chosen[: self.factor.size]])
        square = 1 - np.vdot(column, column).real
        if square < LEAST_SQUARED_PIVOT:
            return "needs-pivot"
        self.accept_mixture(self.factor.backward(column), math.sqrt(square), log)
        return None

    def accept_mixture(self, mixture: Any, pivot: float, log: Floats) -> None:
        """Take the step of omp, for an atom that is `pivot` away from that mixture of the chosen ones."""
        self.chosen[self.factor.size] = self.atom
        self.factor.append(mixture, pivot)
        self._move(self.chosen[: self.factor.size], np.append(-mixture, 1.0) / pivot**2, pivot**-2, log[0])

    def _combined_rows(self, moved: Indices, shares: Any) -> Any:
        """shares @ rows, read where they lie. Each part of the shares takes the rows as real numbers."""
        rows = self._atoms.rows
        lines = rows.view(np.float64)
        parts = np.empty((2, lines.shape[1]))
        compiled.combine(parts, np.array([shares.real, shares.imag]), lines, self._atoms.slots[moved])
        real, imaginary = parts.view(rows.dtype)
        return real + 1j * imaginary

    def _move(self, moved: Indices, shares: Any, gain: float, entry: Floats) -> None:
        """These atoms, of which the picked is last, take `shares` of its correlation c_j.

        The energy falls by gain*|c_j|^2.
        """
        picked = self._table[:, self.atom].copy()
        length, changes = self._unit * float(np.linalg.norm(picked)), np.outer(self._unit * picked, shares)
        self._parts(self._values)[..., moved] += changes.real, changes.imag
        if self.follows:
            self._table -= np.outer(picked, self._combined_rows(moved, shares))
        self.increments.append(changes[:, -1])
        self._record(entry, length * abs(shares[-1]), gain * length**2, length - self._thresholds[self.atom])
