"""The registry's entries for the lasso and the group lasso."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Records
from sparsefit.convex.engine import QuadraticEngine
from sparsefit.convex.rounds import Engine
from sparsefit.convex.steps import ConvexStep, convex_steps
from sparsefit.convex.textbook import coordinate_descent, proximal_gradient
from sparsefit.driver import (
    COMMON_OPTIONS,
    DEFAULT_BUDGET,
    LAMBDA_OPTIONS,
    Batch,
    MaskedBatch,
    Solver,
    Stopping,
    Task,
)
from sparsefit.forms import PENALIZED, EnergyBound, NormBound
from sparsefit.model.coarse import suits_coarse_copy
from sparsefit.model.data import Data
from sparsefit.model.duality import without_dual
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.model.separation import find_separation
from sparsefit.options import Options
from sparsefit.records import record
from sparsefit.solutions import Solutions, Status
from sparsefit.threads.deadline import OutOfTime

_TEXTBOOK = {"cd": coordinate_descent, "proximal-gradient": proximal_gradient}
_TEXTBOOK_PATIENCE = 200
_HALF_THE_DIGITS = 2.0**-26  # A fit of the unweighted groups that misses by more gives no lambda_max.
_CONVEX_OPTIONS = frozenset(
    {"penalty_weights", "ridge", "positive", "tol", "abs_tol", "algorithm", "step", "warm_start"}
    | {"unpenalized", "loss", "power", "huber_delta", "exposure", "joint", "ties", "strata"}
    | {"positive_label", "l1_ratio", "energy"}
)


def _on_columns(task: Task) -> Engine:
    if task.problem.loss.is_quadratic:
        return QuadraticEngine(task)
    from sparsefit.convex.newton import NewtonEngine  # The commonest run is spared the import.

    return NewtonEngine(task)


def engine_for(task: Task) -> Engine:
    if not task.problem.plan.is_matrix_free:
        return _on_columns(task)
    from sparsefit.convex.operator_engine import OperatorEngine

    return OperatorEngine(task, _on_columns)


@record
class ConvexSolver(Solver):
    name: str
    description: str
    example: str
    accepts: frozenset[str]
    grouped: bool

    def check(self, options: Options) -> None:
        super().check(options)
        if options.energy is not None:
            options.check_energy_bound()

    def null_fit(self, problem: Problem, from_summary: bool, stopping: Stopping) -> Iterates:
        zero = observe_zero(problem, from_summary, coarsens=suits_coarse_copy(problem))
        if not len(problem.penalty.unweighted):
            return zero
        if find_separation(problem, 1.0):
            problem.findings.has_lambda_max = False
            return zero
        # Groups of weight zero are in the model at any lambda, so solve for them at the largest there is.
        tight = replace(stopping, relative=1e-15, absolute=0.0, iterations=DEFAULT_BUDGET)
        problem = replace(
            problem, penalty=replace(problem.penalty, smooth=None, delta=None, l1_ratio=1.0), form=PENALIZED
        )
        plan = replace(problem.plan, buys_columns=False, is_matrix_free=False)  # These columns are needed.
        problem = replace(problem, plan=plan)
        task = Task(problem, Options(), tight, zero, np.array([np.finfo(np.float64).max]), is_path=True)
        points = deque(self._algorithm_steps(task), maxlen=1)[0].points
        [point], [status] = points.figures, self.judge(points.figures, tight)
        has_stalled = point["gap"] > max(_HALF_THE_DIGITS * point["primal"], point["rounding_floor"])
        if status == Status.BUDGET_EXHAUSTED or (status == Status.PRECISION_LIMIT and has_stalled):
            problem.findings.has_lambda_max = False
        return points.iterates

    def steps(self, task: Task) -> Iterator[ConvexStep]:
        """A lambda that has no optimum is not solved: it keeps the starting point."""
        problem, lambdas = task.problem, task.lambdas
        solvable = len(lambdas)
        if find_separation(problem, 1.0):
            solvable = 0
        elif problem.form.has_given_lambda and not lambdas[-1] and find_separation(problem, 0.0):
            solvable = int(np.count_nonzero(lambdas))
        if solvable == len(lambdas):
            yield from self._algorithm_steps(task)
        elif solvable:
            yield from self._algorithm_steps(replace(task, lambdas=lambdas[:solvable]))
        for point in range(solvable, len(lambdas)):
            evaluation = without_dual(problem, task.start, lambdas[point : point + 1])
            evaluation.figures["_is_separated"] = True
            yield ConvexStep(problem, evaluation, True, task.is_path)

    def _algorithm_steps(self, task: Task) -> Iterator[ConvexStep]:
        options = task.options
        form = task.problem.form
        if isinstance(form, NormBound):
            from sparsefit.convex.norm_search import NormSearch  # The commonest run is spared these imports.

            return NormSearch(task, np.asarray(form.bound).item(), engine_for).steps()
        if isinstance(form, EnergyBound):
            from sparsefit.convex.energy_search import EnergySearch

            return EnergySearch(task, np.asarray(form.bound).item(), engine_for).steps()
        if options.algorithm == "auto":
            engine = engine_for(replace(task, may_coarsen=True) if suits_coarse_copy(task.problem) else task)
            return convex_steps(task, engine.advance, Engine.patience)
        try:
            advance = _TEXTBOOK[options.algorithm](task)
        except OutOfTime:
            advance = engine_for(task).advance  # Nothing advances once time is up.
        return convex_steps(task, advance, _TEXTBOOK_PATIENCE)

    def judge(self, figures: Records, stopping: Stopping) -> Any:
        # NumPy takes microseconds to convert a member of an enumeration, and none for its value.
        statuses = np.zeros(len(figures), np.uint8)
        is_met = stopping.is_met(figures)
        if np.count_nonzero(is_met) < len(figures):
            spent = (figures["iterations"] >= stopping.iterations) | stopping.is_over()
            spent &= figures["gap"] > figures["rounding_floor"]
            statuses[:] = np.where(spent, Status.BUDGET_EXHAUSTED.value, Status.PRECISION_LIMIT.value)
        statuses[is_met] = Status.OPTIMAL.value
        statuses[figures["_is_out_of_reach"]] = Status.ENERGY_NOT_REACHED.value
        statuses[figures["_is_separated"]] = Status.NO_OPTIMUM.value
        return statuses

    def batch(self, problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
        from sparsefit.convex.batch import convex_batch  # One response is spared the import.

        return convex_batch(problem, options, stopping)

    def masked_batch(self, problem: Problem, data: Data, stopping: Stopping) -> MaskedBatch | None:
        from sparsefit.convex.masked import masked_lassos  # Only masks need it.

        return masked_lassos(problem, data, stopping)

    def unstarted(self, problem: Problem, zero: Iterates, lambdas: Floats) -> Solutions:
        problem.findings.has_lambda_max = not len(problem.penalty.unweighted)
        return ConvexStep(problem, without_dual(problem, zero, lambdas), True).solutions()


LASSO = ConvexSolver(
    "lasso",
    "Least squares with an l1 penalty, to a certified gap.",
    "sample_data/data.npz --lambda 1",
    COMMON_OPTIONS | LAMBDA_OPTIONS | _CONVEX_OPTIONS | {"l1_bound", "smooth", "delta"},
    grouped=False,
)
GROUP_LASSO = ConvexSolver(
    "group-lasso",
    "The lasso on whole groups of columns, to a certified gap.",
    "sample_data/groups.npz --lambda 1 --groups 1,1,2",
    COMMON_OPTIONS
    | LAMBDA_OPTIONS
    | _CONVEX_OPTIONS
    | {"groups", "group_size", "group_weights", "orthonormalize", "l1"},
    grouped=True,
)
