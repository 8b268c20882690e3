"""Pursuits of a chunk of signals at once, on the Gram matrix that they share."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from sparsefit.arrays import Floats, aligned_table
from sparsefit.design.memory import FACTOR_SQUARES, GROWING_GRAM_SQUARES, budget, square_bytes
from sparsefit.driver import Batch, Task
from sparsefit.kernels import compiled
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import squared_loss
from sparsefit.pursuit.atoms import Atoms, atoms_of
from sparsefit.pursuit.measure import States, signal_figures
from sparsefit.pursuit.targets import batch_targets
from sparsefit.solutions import Solutions, SparseRows
from sparsefit.threads import thread_count

_MOST_OMP_STEPS = 1000  # for a factor of 16 MB; a signal that needs more is solved alone


def pursuit_batch(problem: Problem, refits: bool, is_charged: bool) -> Batch | None:
    if problem.is_complex:
        return None  # The compiled loops are real.
    if refits and _suits_omp_batch(problem):
        return _OmpBatch(Atoms(problem))
    return partial(_pursue_each, Atoms(problem), refits, is_charged)


def at_zero(problem: Problem, zero: Iterates, lambdas: Floats, refits: bool, is_charged: bool) -> Solutions:
    """The figures of signals that have taken no step."""
    atoms, steps = atoms_of(problem, refits), np.zeros(len(lambdas), np.int64)
    context = problem, atoms, refits, *_charges(atoms, lambdas, is_charged)
    products = zero.energies, zero.gradients * atoms.column_scales
    return States(*context, zero.index, zero.values, steps, steps - 1, products).solutions()


def _charges(atoms: Atoms, lambdas: Floats, is_charged: bool) -> tuple[Floats | None, Floats]:
    """The lambdas, if there are any, and the atoms' thresholds: one row if the signals share them."""
    distinct = lambdas if np.ptp(lambdas) else lambdas[:1]
    return lambdas if is_charged else None, np.outer(distinct / 2, atoms.inverse_norms)


def _pursue_each(atoms: Atoms, refits: bool, is_charged: bool, task: Task) -> Solutions:
    zero, positive = task.start, task.problem.penalty.positive
    lambdas, thresholds = _charges(atoms, task.lambdas, is_charged)
    limits, goals = batch_targets(task.stopping, len(task.lambdas))
    loop = compiled.Pursuit(atoms.rows, atoms.slots, thresholds[0], refits, 0.0, positive)
    values = np.empty(zero.gradients.shape)
    steps, last_atoms = loop.run_each(
        zero.gradients, atoms.inverse_norms, zero.energies, thresholds, limits, goals, values
    )
    return States(
        task.problem, atoms, refits, lambdas, thresholds, atoms.slots, values, steps, last_atoms
    ).solutions()


def _suits_omp_batch(problem: Problem) -> bool:
    """It copies the matrix, and each thread has two squares for its factor."""
    design = problem.design
    cells, width = math.prod(design.shape), design.shape[1]
    size = 16 * cells + square_bytes(width, GROWING_GRAM_SQUARES + FACTOR_SQUARES)
    size += thread_count() * square_bytes(min(_MOST_OMP_STEPS, *design.shape), 2)
    return problem.plan.may_copy_whole and budget().fits(size) and not problem.penalty.positive


class _OmpBatch:
    """omp with no bound on the signs. The compiled loop also measures each signal on its real residual."""

    def __init__(self, atoms: Atoms) -> None:
        design = atoms.design
        height, width = design.shape
        self._atoms, self._roots = atoms, np.sqrt(design.row_weights)
        self._rounded = compiled.rough_gram(atoms.rows)
        self._units = aligned_table(width, height)
        np.multiply(design.columns(atoms.slots).dense(), atoms.inverse_norms[:, None], out=self._units)
        self._units *= self._roots
        self._scales = design.to_input_units(atoms.slots, atoms.inverse_norms[None])[0]
        self._means = np.zeros(width) if design.single.means is None else design.single.means

    def __call__(self, task: Task) -> Solutions:
        atoms, design, loss = self._atoms, self._atoms.design, squared_loss(task.problem)
        limits, goals = batch_targets(task.stopping, len(loss.energies))
        capacity = min(limits.max(), _MOST_OMP_STEPS, *design.shape)
        responses = loss.responses if design.weights is None else loss.responses * self._roots
        loop = compiled.BatchOmp(atoms.rows, self._rounded, self._units, capacity)
        (starts, columns, values), found = loop.run_each(
            task.start.gradients,
            atoms.inverse_norms,
            responses,
            loss.energies,
            limits,
            goals,
            self._scales,
            self._means,
        )
        found |= {"null_energy": loss.energies, "mean": loss.means}
        rows = SparseRows(starts, columns, values, design.shape[1])
        figures, is_blurred = signal_figures(found, rows, design.total_weight)
        solutions, blurred = Solutions(rows, figures), np.flatnonzero(is_blurred)
        if not len(blurred):
            return solutions
        return solutions.replaced(
            blurred, [self._restated(task.problem.for_rows(blurred), solutions.take(blurred))]
        )

    def _restated(self, problem: Problem, solutions: Solutions) -> Solutions:
        """Where large terms cancel, `States` gives the energy of the coefficients as they are written."""
        index, table = solutions.rows.packed()
        steps, last_atoms = solutions.figures["iterations"], solutions.figures["last_atom"] - 1
        values, thresholds = table / self._scales[index], np.zeros((1, len(self._scales)))
        return States(
            problem, self._atoms, True, None, thresholds, index, values, steps, last_atoms
        ).solutions()
