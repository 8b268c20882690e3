"""The columns as unit atoms, and the rows of their Gram matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, SHORTEST, Floats, Indices, aligned_table
from sparsefit.design.memory import budget
from sparsefit.model.problem import Problem

_FETCHED_CELLS = 1 << 23
_FIRST_GUESSES, _LEAST_GUESSES = 4, 0.5  # what the rows that are guessed may cost, in passes
_SOLVES_PER_PURSUIT = 10  # Fetching rows costs a pursuit as much as choosing columns costs these.


class Atoms:
    """A zero column is an atom that correlates with nothing. Gram rows are fetched a few at a time, and
    `rows[slots[j]]` is row j unless `slots[j]` is -1.

    Coefficients and correlations are on the columns of the problem's own design. With several `outputs`,
    each atom is that many of them in a row, and `column_scales` repeats its inverse norm.
    """

    def __init__(self, problem: Problem) -> None:
        self.design = problem.one_output.design
        self._whole, self.outputs = problem.design, problem.plan.outputs
        self.plan = problem.plan
        norms = self._lengths()
        width = len(norms)
        self.inverse_norms = np.divide(1.0, norms, out=np.zeros(width), where=norms > 0)
        self.column_scales = self.inverse_norms.repeat(self.outputs)
        self.slots: Indices = np.arange(width)
        if self.plan.is_gram_cheap(_SOLVES_PER_PURSUIT):
            if "unit gram" not in problem.cache:
                gram = np.multiply(self._gram(), self.inverse_norms, out=self._new_rows(width))
                problem.cache["unit gram"] = np.multiply(gram, self.inverse_norms[:, None], out=gram)
            self.rows: Floats = problem.cache["unit gram"]
        else:
            self.rows, self.slots[:] = self._new_rows(self.plan.pursuit_rows()), -1
        self._used = 0
        self._last_fetch: tuple[int, int] | None = None  # its step, and its count of rows

    def advance(self, loop: Any, limit: int, log: Floats) -> str:
        """`loop.advance`, with any rows that are cheap enough to make on the way."""
        reason: str = loop.advance(limit, log)
        return reason

    def fetch(self, atom: int, scores: Callable[[], Floats], step: int, limit: int) -> bool:
        """Fetch the row that this step needs, with those of the best `scores`, in one pass.

        Return whether older rows were dropped to make room.
        """
        count = min(self._next_count(step), 2 * (limit - step), len(self.rows))
        overflows = self._make_room(count)
        count, index = min(count, len(self.rows) - self._used), np.array([atom])
        if count > 1:
            ranking = np.where(self.slots < 0, scores(), -np.inf)
            ranking[atom] = np.inf
            index = np.sort(np.argpartition(ranking, -count)[-count:])
        np.multiply(
            self._gram_rows(index), self.inverse_norms, out=self.rows[self._used : self._used + count]
        )
        self.slots[index] = np.arange(self._used, self._used + count)
        self._used += count
        return overflows

    def _make_room(self, count: int) -> bool:
        """For that many more rows. Return whether the older ones were dropped."""
        overflows = self._used + count > len(self.rows) and len(self.rows) < len(self.slots)
        if overflows:
            self.slots[:], self._used = -1, 0
        return overflows

    def _next_count(self, step: int) -> int:
        """Twice as many rows as last time if that pass's guesses paid for themselves, and else half."""
        design, share = self.design, self.plan.guess_share
        if self._last_fetch is None:
            count = int(_FIRST_GUESSES / share)
        else:
            before, count = self._last_fetch
            count = 2 * count if step - before - 1 >= share * count else count // 2
        length = max(design.shape) if budget().is_limited else design.shape[0]
        most = min(self.plan.pass_batch, budget().table_lines(length, _FETCHED_CELLS))
        count = min(max(count, 1 + int(_LEAST_GUESSES / share)), most)
        self._last_fetch = step, count
        return count

    def _lengths(self) -> Floats:
        """A coarse copy spares them their pass, unless one is zero or out of range, and so needs a check."""
        design = self.design.single
        known = None if design.coarse_copy is None else design.known_norms(np.arange(design.shape[1]))
        if known is not None and known.min() > SHORTEST and known.max() < LONGEST:
            return known
        return design.exact_norms

    def _new_rows(self, count: int) -> Floats:
        rows: Floats = aligned_table(count, len(self.slots))
        return rows

    def _gram(self) -> Floats:
        return self.design.whole_gram

    def _gram_rows(self, index: Indices) -> Floats:
        """Every column's correlation with each of these unit atoms."""
        design = self.design
        atoms = design.columns(index).dense() * self.inverse_norms[index, None]
        return design.correlate(atoms if design.weights is None else atoms * design.weights)

    def residual_products(self, index: Indices, values: Floats, responses: Floats) -> tuple[Floats, Floats]:
        """||r||^2 and each atom's correlation with r, for coefficients on unit atoms."""
        energies, correlations = self._whole.fresh_products(
            index, values * self.column_scales[index], responses
        )
        correlations *= self.column_scales
        return energies, correlations

    def by_atom(self, table: Floats) -> Floats:
        """Each atom's length over the outputs, row by row. With one output the signs are left on."""
        if self.outputs == 1:
            return table
        units = np.abs(table).max(axis=1, keepdims=True, initial=np.finfo(np.float64).tiny)
        scaled = (table / units).reshape(len(table), -1, self.outputs)
        lengths: Floats = units * np.sqrt(np.einsum("ijk,ijk->ij", scaled, scaled))
        return lengths


def atoms_of(problem: Problem, refits: bool) -> Atoms:
    design = problem.one_output.design
    if design.raw.parts_per_entry > 1:
        from sparsefit.pursuit.complex_atoms import ComplexAtoms

        return ComplexAtoms(problem)
    if gram_runs := design.gram_runs(design.weights):
        from sparsefit.pursuit.dictionary_atoms import DictionaryAtoms

        return DictionaryAtoms(problem, gram_runs, refits)
    return Atoms(problem)
