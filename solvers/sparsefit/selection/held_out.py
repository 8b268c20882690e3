"""Fitting a grid on each fold's training rows, and scoring it on the rest.

A fold is the same matrix with its held-out rows given weight zero, so nothing is copied, and centring and
scaling see the training rows alone.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import call
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import SUMMARY_SQUARES, square_bytes
from sparsefit.design.operator import Operator
from sparsefit.design.statistics import Summary
from sparsefit.driver import Task, drive
from sparsefit.model.data import Data
from sparsefit.model.problem import MANY
from sparsefit.monitor import Monitor
from sparsefit.prediction import LinearModel
from sparsefit.selection.measures import Deviance, Measure
from sparsefit.selection.path import solve_path
from sparsefit.selection.run import Run
from sparsefit.selection.splits import Splits
from sparsefit.selection.stages import NO_STAGES, Posed, StagedFits, Stages
from sparsefit.solutions import Solutions, SparseRows, Status, figure_type
from sparsefit.threads import WORTH_SIDE_BY_SIDE, limit_threads, threaded_map
from sparsefit.threads.deadline import OutOfTime, check_time

# Descent on groups was measured to repay threads on data this many times smaller.
_GROUPS_FACTOR = 15


def refilled(data: Data, weights: Floats, filled: tuple[Indices, Indices]) -> Operator:
    """Replace the filled entries by the mean of the training rows that were observed, or 0 if none was."""
    rows, columns = filled
    # Each column's entries were filled with one value, the mean of the rest, which is thus the whole mean.
    fills, training = data.raw.moments(data.targets().row_weights).means, data.raw.moments(weights).means
    missing = np.bincount(columns, weights[rows], len(fills)) / weights.sum()
    observed = np.bincount(columns, weights[rows] > 0, len(fills)) < np.count_nonzero(weights)
    changes = np.divide(training - fills, 1 - missing, out=-fills, where=observed)
    return data.raw.patched(rows, columns, changes[columns])


def _solve_grid(posed: Posed, levels: Any) -> Solutions:
    run, problem = posed.run, posed.problem
    null = run.begin(problem)[0]
    if not run.solver.is_pursuit:
        return solve_path(run, problem, null, levels, True).uninterrupted()
    if not run.solver.lambda_units:
        path = solve_path(run, problem, null, np.zeros(1), True).uninterrupted()
        return path.take(np.minimum(levels, len(path.figures) - 1))  # A pursuit that ends early stays put.
    tasks = (Task(problem, run.data.options, run.stopping, null, lam) for lam in levels[:, None])
    return Solutions.join([drive(run.solver, task).solutions.uninterrupted() for task in tasks])


def fit_whole(whole: Posed, levels: Any) -> Solutions:
    """The penalized fits to all the rows. They are kept, so the checker is asked about any in doubt."""
    solutions = _solve_grid(whole, levels)
    whole.run.confirm(solutions)
    return solutions


def _unstarted(data: Data, weights: Floats, count: int) -> Solutions:
    """For a fold that time did not reach: the best constant at every level, which takes no pass."""
    figures = np.zeros(count, figure_type(False, False, (data.outputs,) if data.outputs else ()))
    figures["status"] = Status.BUDGET_EXHAUSTED
    if data.options.fits_intercept:
        figures["intercept"] = replace(data, weights=weights).loss().best_constant()
    width = (data.outputs or 1) * data.raw.shape[1]
    return Solutions(SparseRows.of(np.empty((count, 0)), np.empty(0, np.int64), width), figures)


def _summarized_errors(model: LinearModel, summary: Summary, outputs: int) -> Floats | None:
    """Each point's mean squared error, unless the summary's rounding would show in it."""
    width = len(summary.means) - outputs
    index, values = model.rows.packed()
    features, slots = np.unique(index % width, return_inverse=True)
    blocks = np.zeros((len(values), outputs, len(features) + outputs))
    blocks[:, index // width, slots] = -values
    blocks[:, :, len(features) :] = np.eye(outputs)
    table = blocks.reshape(-1, blocks.shape[2])
    index = np.append(features, width + np.arange(outputs))
    squares = np.vecdot(table @ summary.scatter[np.ix_(index, index)], table)
    squares += summary.weight * (table @ summary.means[index] - model.intercepts.ravel()) ** 2
    rounding = summary.rounding() * (np.abs(table) @ np.sqrt(summary.sizes[index])) ** 2
    if not (np.isfinite(squares).all() and np.all(rounding <= 1e-7 * squares)):
        return None
    errors: Floats = squares.reshape(-1, outputs).sum(axis=1) / summary.weight
    return errors


def _held_out_errors(
    data: Data, solutions: Solutions, weights: Floats, summary: Summary | None, kind: type[Measure]
) -> Floats:
    model = LinearModel(solutions.rows, solutions.figures["intercept"])
    if summary is not None and kind.follows_from_summary and not data.raw.is_complex:
        errors = _summarized_errors(model, summary, data.outputs or 1)
        if errors is not None:
            return errors
    measure = kind(data.loss_kind, data.targets(), weights, data.options.loss_parameter)
    return np.concatenate([measure.errors(fitted) for fitted in model.linear_parts(data.raw)])


def _merged(summaries: Iterable[Summary]) -> Summary | None:
    parts = list(summaries)
    return functools.reduce(Summary.merge, parts) if parts else None


class FoldFitter:
    """On tall data one pass summarizes every fold, and a fold's Gram matrix is the merge of the others'."""

    def __init__(
        self,
        run: Run,
        splits: Splits,
        filled: tuple[Indices, Indices] | None,
        stages: Stages = NO_STAGES,
    ) -> None:
        data = run.data
        self._run, self._monitor = replace(run, monitor=None), run.monitor or Monitor()
        self._splits, self._filled, self._stages = splits, filled, stages
        self._weights = data.targets().row_weights
        self.shares, self.fold_weights = self._splits.totals(self._weights)
        partitions = self._splits.partitions
        parts = sum(int(numbers.max()) + 1 for numbers in partitions)
        is_shared = filled is None and parts > 0 and data.plan(MANY, parts).summarizes
        # For each partition, by part. One that time cut short has none.
        self._summaries = [data.summaries(numbers) for numbers in partitions] if is_shared else []
        self.problem = data.problem(MANY, _merged(self._summaries[0].values()) if is_shared else None)
        self.passes: list[int] = []

    @property
    def held_bytes(self) -> float:
        """What is kept while the folds are fitted: their summaries, and the problem on all the rows."""
        design = self.problem.design
        squares = sum(map(len, self._summaries)) + SUMMARY_SQUARES * (design.summary is not None)
        return square_bytes(design.shape[1], squares) + design.held_bytes

    def with_ratio(self, l1_ratio: float) -> FoldFitter:
        """The same folds and their summaries, for another mix of the penalty and the ridge."""
        mixed, data = copy.copy(self), self._run.data
        mixed._run = replace(self._run, data=replace(data, options=replace(data.options, l1_ratio=l1_ratio)))
        mixed.problem = self.problem.with_ratio(l1_ratio)
        return mixed

    def _training_summary(self, fold: int) -> Summary | None:
        if not self._summaries:
            return None
        partition, training, _ = self._splits.parts(fold)
        return _merged(summary for part, summary in self._summaries[partition].items() if part in training)

    def _held_out_summary(self, fold: int) -> Summary | None:
        if not self._summaries:
            return None
        partition, _, held_out = self._splits.parts(fold)
        return self._summaries[partition].get(held_out)

    def run_all(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """Call each of these fits, side by side if the plan allows it and they are large enough."""
        plan, results = self.problem.plan, []
        # Sparse data counts as if it were dense, since its fits spend their time on large supports.
        work = math.prod(plan.shape) * plan.outputs * (1 if self.problem.penalty.singles else _GROUPS_FACTOR)
        try:
            with limit_threads(None if work >= WORTH_SIDE_BY_SIDE or plan.streams else 1):
                for result in (threaded_map if plan.solves_side_by_side() else map)(call, jobs):
                    results.append(result)
                    self._monitor.progress("folds", len(results), len(jobs))
        except BaseException:
            self._run.stopping.cancelled = True
            raise
        return results

    def pose_whole(self) -> Posed:
        """The problem on all the rows, with any adaptive weights."""
        return self._stages.pose(self._run, self.problem)

    def stages_without(self, fold: int, levels: Any) -> tuple[Operator, StagedFits]:
        """Return the matrix as that fold fills it, and the fits to its training rows at each level."""
        run, data = self._run, self._run.data
        training, share = self._splits.training(fold, self._weights), self.shares[fold]
        scaled = levels * share if run.solver.lambda_units else levels
        try:
            check_time()
            raw = data.raw if self._filled is None else refilled(data, training, self._filled)
            own = replace(data, raw=raw, weights=training)
            problem = own.problem(MANY, self._training_summary(fold), share)
            problem = replace(problem, findings=self.problem.findings.part(fold))
            posed = self._stages.pose(replace(run, data=own), problem, share)
        except OutOfTime:
            return data.raw, StagedFits(None, _unstarted(data, training, len(levels)), None)
        penalized = _solve_grid(posed, scaled)
        refits = self._stages.refits(posed.run, posed.problem, penalized, trusts_summary=True)
        self.passes.append(posed.problem.design.single.passes())
        return raw, StagedFits(posed.first, penalized, refits)

    def score(self, fold: int, levels: Any, measure: type[Measure] = Deviance) -> tuple[Floats, Any]:
        """Return the held-out error, and the worst status of the fits, at each level.

        A refit that has no optimum is no miss. Its level has the error inf, and so is never chosen.
        """
        raw, fits = self.stages_without(fold, levels)
        held_out = self._splits.held_out(fold, self._weights)
        data = replace(self._run.data, raw=raw)
        if not data.loss_kind.is_sum_over_rows:  # It is scored beside the training rows, and no others.
            data = replace(data, weights=self._splits.training(fold, self._weights) + held_out)
        errors = _held_out_errors(data, fits.reported, held_out, self._held_out_summary(fold), measure)
        statuses = np.maximum(fits.penalized.figures["status"], fits.first.status if fits.first else 0)
        if fits.refits is None:
            return errors, statuses
        own = fits.refits.solutions.figures["status"]
        is_solved = (own != Status.NO_OPTIMUM) | (statuses == Status.NO_OPTIMUM)
        return np.where(is_solved, errors, np.inf), np.where(is_solved, np.maximum(statuses, own), statuses)
