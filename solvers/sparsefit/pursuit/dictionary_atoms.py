"""A dictionary's atoms, whose Gram rows are made one at a time from only the atoms that overlap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.operator import GramRuns
from sparsefit.model.problem import Problem
from sparsefit.pursuit.atoms import Atoms

_WORK_BETWEEN_LOOKS = 1e9  # at the clock, in passes whose rows are made on the way


class DictionaryAtoms(Atoms):
    """Without refits a row serves one step, so the next one takes its place, which is still in the cache."""

    def __init__(self, problem: Problem, gram_runs: GramRuns, refits: bool) -> None:
        super().__init__(problem)
        self._gram_runs, self._refits = gram_runs, refits
        # The atom whose row the next may replace, and the parts of that row that are not zero.
        self._replaceable: tuple[int, list[slice]] | None = None

    def advance(self, loop: Any, limit: int, log: Floats) -> str:
        first = loop.steps
        reason: str = loop.advance(limit, log)
        for _ in range(int(_WORK_BETWEEN_LOOKS / self.plan.pass_work)):
            if reason != "needs-row" or not self._has_room():
                break
            self._make_row(loop.atom)
            reason = loop.advance(limit, log[loop.steps - first :])
        return reason

    def fetch(self, atom: int, scores: Callable[[], Floats], step: int, limit: int) -> bool:
        overflows = not self._has_room() and self._make_room(1)
        self._make_row(atom)
        return overflows

    def _has_room(self) -> bool:
        return self._replaceable is not None or self._used < len(self.rows)

    def _make_row(self, atom: int) -> None:
        if self._replaceable is None:
            self._used += 1
            stale = [slice(None)]
        else:
            replaced, stale = self._replaceable
            self.slots[replaced] = -1
        row, written = self.rows[self._used - 1], []
        for part in stale:
            row[part] = 0.0
        for start, products in self._gram_runs(atom):
            part = slice(start, start + len(products))
            np.multiply(products * self.inverse_norms[atom], self.inverse_norms[part], out=row[part])
            written.append(part)
        self.slots[atom] = self._used - 1
        self._replaceable = None if self._refits else (atom, written)
