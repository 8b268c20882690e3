"""One signal's pursuit. The compiled loop runs on Gram rows; this feeds it, and checks it on real
residuals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, distinct
from sparsefit.design.memory import FACTOR_SQUARES, PURSUIT_ROWS_SHARE, budget, square_bytes
from sparsefit.driver import Task
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation
from sparsefit.model.quadratic import squared_loss
from sparsefit.pursuit.atoms import atoms_of
from sparsefit.pursuit.joint import JointPursuit
from sparsefit.pursuit.measure import States, usable
from sparsefit.pursuit.targets import energy_goal, step_limit
from sparsefit.records import record
from sparsefit.solutions import Solutions

# omp skips an atom whose sine of the angle to the span of those chosen is below this.
_DEPENDENT_SINE = 1e-8
_WORK_SLICE = 3e8
_MOST_LOGGED = 256
_BATCH = 32  # the points of a path that one pass measures


class Snapshot(NamedTuple):
    """A point on the way: its coefficients on the unit atoms."""

    columns: Indices
    values: Floats
    steps: int
    last_atom: int


@record
class PursuitStep:
    """Most steps are never measured, so their `states` are gathered only when asked for."""

    states: Callable[[], States]
    rows: list[dict[str, Any]]
    settled: bool

    def solutions(self) -> Solutions:
        return self.states().solutions()

    def evaluation(self) -> Evaluation | None:
        return self.states().evaluation()

    def trace(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)


class Pursuer:
    """`values` and `correlations` are on unit atoms, and shared with the compiled loop."""

    def __init__(self, task: Task, refits: bool, lam: float | None) -> None:
        self._task, self._loss, self._refits, self._lam = task, squared_loss(task.problem), refits, lam
        self._atoms = atoms = atoms_of(task.problem, refits)
        self._thresholds = (lam or 0.0) / 2 * atoms.inverse_norms
        self._loop = self._new_loop(energy_goal(task.stopping))
        self._values = np.zeros(len(atoms.column_scales))
        self._correlations = task.start.gradients[0] * atoms.column_scales
        self._loop.restart(self._values, self._correlations, self._loss.energies[0], self._loss.energies[0])
        self._products: tuple[Floats, Floats] | None = self._loss.energies, self._correlations[None].copy()
        self._last_atom = -1
        self._totals: dict[int, float] = defaultdict(float)
        self._l1_norm = 0.0

    def _new_loop(self, goal: float) -> Any:
        atoms, positive = self._atoms, self._task.problem.penalty.positive
        if atoms.outputs > 1:
            return JointPursuit(atoms, self._thresholds, self._refits, goal)
        return compiled.Pursuit(atoms.rows, atoms.slots, self._thresholds, self._refits, goal, positive)

    def _refit_steps(self, correlations: Floats) -> Any:
        """The change that makes the chosen atoms' correlations vanish, with a row for each output."""
        return [self._loop.solve(side, True) for side in correlations]

    def steps(self) -> Iterator[PursuitStep]:
        loop, limit, is_path = self._loop, int(step_limit(self._task.stopping)), self._task.is_path
        width, log = len(self._atoms.slots), np.empty((_MOST_LOGGED, 4))
        rows, visited = [self._row(0, None, 0.0, loop.energy, 0.0)], [self._snapshot()]
        yield PursuitStep(partial(self._states, visited, self._products), rows, False)
        finished = False
        while not finished:
            self._require_room(limit)
            before, work = loop.steps, width * (loop.factor.size + 4 * self._atoms.outputs)
            stride = int(min(_WORK_SLICE / work + 1, _MOST_LOGGED))
            reason = self._advance(min(before + stride, limit), limit, log)
            taken = loop.steps - before
            if taken:
                self._last_atom = int(log[taken - 1, 0])
            finished = loop.steps >= limit or (reason == "finished" and self._products is not None)
            if finished or reason in ("finished", "stale"):
                self._refresh()
                log[max(taken - 1, 0), 2] = loop.energy
            if loop.factor.size * width / self._atoms.outputs > 3 * self._atoms.plan.pass_work > 1e6:
                loop.follows = False  # A pass now costs less than combining Gram rows.
            if not (taken or finished):
                continue
            entries = enumerate(log[:taken].tolist(), before + 1)
            rows = [self._row(step, int(atom), *rest) for step, (atom, *rest) in entries]
            if not is_path:
                yield PursuitStep(partial(self._states, [self._snapshot()], self._products), rows, finished)
                continue
            # Points settle in batches, so that one pass measures many.
            if taken and len(visited) >= self._batch_size():
                yield PursuitStep(partial(self._states, visited), [], True)
                visited = []
            if taken:
                visited = [*visited, *self._passed(), self._snapshot()]
            yield PursuitStep(partial(self._states, visited), rows, finished)

    def _advance(self, end: int, limit: int, log: Floats) -> str:
        """Step towards `end`, of `limit` steps in all, or get what a step needs. Return why it stopped."""
        loop = self._loop
        was_fresh, before = self._products is not None, (loop.moves, loop.steps)
        end = min(end, loop.steps + 1) if self._task.is_path else end  # A path keeps every point.
        reason = self._atoms.advance(loop, end, log)
        if reason == "needs-row":
            if self._atoms.fetch(loop.atom, self._scores, loop.steps, limit) and self._refits:
                loop.follows = False
        elif reason == "needs-pivot":
            # With a running residual the pivot would be exact and the step would not.
            if was_fresh and (loop.moves, loop.steps) == before:
                self._take_carefully(log)
            reason = "stale"
        if loop.moves > before[0]:
            self._products = None
        return reason

    def _scores(self) -> Floats:
        pulls = usable(self._task.problem, self._correlations, self._values)
        scores: Floats = np.abs(self._atoms.by_atom(pulls[None])[0]) - self._thresholds
        return scores

    def _batch_size(self) -> int:
        length = max(self._task.problem.design.shape)
        return budget().table_lines(length, _BATCH * length)

    def _require_room(self, limit: int) -> None:
        """For omp's factor, which may take what the Gram rows leave of the room."""
        size, most = self._loop.factor.size, min(limit, *self._atoms.design.shape)
        need = square_bytes(size, FACTOR_SQUARES)
        if budget().fits(need + self._atoms.rows.nbytes):
            return
        budget().require(
            need / (1 - PURSUIT_ROWS_SHARE),
            f"the factor of {size} atoms",
            "take fewer --steps",
            most=square_bytes(most, FACTOR_SQUARES) / (1 - PURSUIT_ROWS_SHARE),
        )

    def _refresh(self) -> None:
        """Replace the running figures by measured ones. For omp, first refine the refit until it is exact."""
        loop, values, outputs = self._loop, self._values, self._atoms.outputs
        chosen = outputs * loop.chosen[: loop.factor.size] + np.arange(outputs)[:, None]
        for attempt in range(4 if self._products is None else 0):
            index = np.flatnonzero(values != 0)
            self._products = self._atoms.residual_products(index, values[None, index], self._loss.responses)
            left = self._products[1][0, chosen]
            if attempt == 3 or not np.any(
                np.abs(left) > 16 * EPSILON * np.sqrt(self._loss.energies + values @ values)
            ):
                break
            values[chosen] += self._refit_steps(left)
            if self._task.problem.penalty.positive:
                np.maximum(values, 0.0, out=values)
        assert self._products is not None
        self._correlations[:] = self._products[1][0]
        loop.restart(values, self._correlations, self._products[0][0], self._loss.energies[0])

    def _take_carefully(self, log: Floats) -> None:
        """The picked atom is near the span of the chosen ones, where Gram entries lose its distance from it.
        Measure that on the atoms themselves, by projecting until nothing of the span is left."""
        loop, atom = self._loop, self._loop.atom
        chosen = loop.chosen[: loop.factor.size]
        index = self._atoms.outputs * np.append(chosen, atom)  # their columns in the first output
        zero = np.zeros((1, self._task.problem.design.shape[0]))
        mixture, column = np.zeros(len(chosen)), np.zeros(len(chosen))
        left = self._atoms.rows[self._atoms.slots[atom], chosen]
        for _ in range(3):
            mixture += loop.solve(left, True)
            column += loop.solve(left, False)
            energies, correlations = self._atoms.residual_products(
                index, np.append(mixture, -1.0)[None], zero
            )
            left = correlations[0, index[:-1]]
        pivot = float(energies[0]) ** 0.5
        if self._admit(pivot):
            loop.accept_pivot(column, pivot, log)

    def _admit(self, pivot: float) -> bool:
        """Whether the picked atom, which is that far from the span, may enter. If not, it is skipped."""
        loop = self._loop
        if pivot < _DEPENDENT_SINE:
            self._thresholds[loop.atom], loop.has_thresholds = np.inf, True
            return False
        loop.follows = False
        return True

    def _snapshot(self) -> Snapshot:
        index = np.flatnonzero(self._values != 0)
        return Snapshot(index, self._values[index], self._loop.steps, self._last_atom)

    def _passed(self) -> list[Snapshot]:
        """On a path, the points that the last advance went through before this one."""
        return []

    def _states(self, snapshots: list[Snapshot], products: tuple[Floats, Floats] | None = None) -> States:
        indices, values, steps, last_atoms = zip(*snapshots, strict=True)
        index = indices[0] if len(indices) == 1 else distinct(np.concatenate(indices))
        table = np.zeros((len(snapshots), len(index)))
        for row, own, entries in zip(table, indices, values, strict=True):
            row[np.searchsorted(index, own)] = entries
        context = self._task.problem, self._atoms, self._refits, self._lam, self._thresholds[None]
        return States(*context, index, table, np.array(steps), np.array(last_atoms), products)

    def _row(
        self, step: int, atom: int | None, increment: float, energy: float, score: float
    ) -> dict[str, Any]:
        row: dict[str, Any] = {"step": step, "atom": None, "feature": None, "increment": None}
        row["energy"] = energy
        if atom is not None:
            increment *= float(self._atoms.inverse_norms[atom])
            row |= {"atom": atom + 1, "feature": f"x{atom + 1}", "increment": increment}
            self._l1_norm += abs(self._totals[atom] + increment) - abs(self._totals[atom])
            self._totals[atom] += increment
        if self._lam is not None:
            row |= {
                "improvement": None if atom is None else score**2,
                "objective": energy + self._lam * self._l1_norm,
            }
        return row
