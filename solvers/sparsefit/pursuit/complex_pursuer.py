"""One complex signal's pursuit, or a joint one of several."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.pursuit.complex_loop import ComplexPursuit
from sparsefit.pursuit.loop import Pursuer


class ComplexPursuer(Pursuer):
    """The trace has each increment's modulus and, for one response, its phase."""

    _loop: ComplexPursuit

    def _new_loop(self, goal: float) -> ComplexPursuit:
        return ComplexPursuit(self._atoms, self._thresholds, self._refits, goal)

    def _refit_steps(self, correlations: Floats) -> Any:
        return self._loop.refit_steps(correlations)

    def _take_carefully(self, log: Floats) -> None:
        loop, atoms = self._loop, self._atoms
        chosen = loop.chosen[: loop.factor.size]
        # Both parts of their coefficients for the first response.
        index = np.add.outer(atoms.outputs * np.append(chosen, loop.atom), [0, atoms.outputs // 2]).ravel()
        zero = np.zeros((1, self._task.problem.design.shape[0]))
        mixture = np.zeros(len(chosen), np.complex128)
        left: Any = atoms.rows[atoms.slots[loop.atom], chosen]
        for _ in range(3):
            mixture += loop.factor.backward(loop.factor.forward(left))
            values = np.append(mixture, -1.0).view(np.float64)
            energies, correlations = atoms.residual_products(index, values[None], zero)
            left = correlations[0, index[:-2]].view(np.complex128)
        pivot = float(energies[0]) ** 0.5
        if self._admit(pivot):
            loop.accept_mixture(mixture, pivot, log)

    def _row(
        self, step: int, atom: int | None, increment: Any, energy: float, score: float
    ) -> dict[str, Any]:
        if atom is not None:
            increments = self._loop.increments.popleft()
            increment = increments.item() if len(increments) == 1 else increment
        row = super()._row(step, atom, increment, energy, score)
        if self._atoms.outputs > 2:
            return row
        if atom is None:
            return row | {"phase": None}
        return row | {"increment": abs(row["increment"]), "phase": cmath.phase(row["increment"])}
