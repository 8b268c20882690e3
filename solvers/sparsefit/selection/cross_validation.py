"""Choosing lambda, or a pursuit's number of steps, by held-out error.

A fold is the same matrix with its held-out rows given weight zero, so nothing is copied, and centring and
scaling see the training rows alone.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.base import Design
from sparsefit.design.statistics import Summary
from sparsefit.driver import Stopping, Task, drive
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.loss import softplus
from sparsefit.model.problem import Data, Problem
from sparsefit.prediction import LinearModel
from sparsefit.selection.folds import assign_folds
from sparsefit.selection.path import Grid, solve_path
from sparsefit.selection.run import Result, Run, fit_one
from sparsefit.solutions import FIRST_MISS, Solutions, Status
from sparsefit.threads import threaded_map

_DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Curve:
    """The validation curve, simplest model first. `levels` are lambdas or numbers of steps, as `over` says.

    A fold's error is the weighted mean squared error, or deviance, of its rows. `mean_error` averages the
    folds by their weights, and `standard_error` is sqrt(that average of the squared deviations / (K - 1)).
    """

    over: str
    levels: Any
    fold_errors: Floats
    mean_error: Floats
    standard_error: Floats
    nonzeros: Indices
    folds: Indices  # each row's, from 1

    @property
    def minimum(self) -> int:
        return int(np.argmin(self.mean_error))

    @property
    def one_standard_error(self) -> int:
        """The simplest model whose error is within one standard error of the minimum."""
        return int(np.argmax(self.mean_error <= (self.mean_error + self.standard_error)[self.minimum]))


@dataclass(frozen=True)
class _Start:
    coef: Floats
    intercept: float


def _refilled(data: Data, weights: Floats, filled: tuple[Indices, Indices]) -> Design:
    """Replace the filled entries by the mean of the training rows that were observed, or 0 if none was."""
    rows, columns = filled
    # Each column's entries were filled with one value, the mean of the rest, which is thus the whole mean.
    everyone = np.ones(len(weights)) if data.weights is None else data.weights
    fills, training = data.raw.moments(everyone).means, data.raw.moments(weights).means
    missing = np.bincount(columns, weights[rows], len(fills)) / weights.sum()
    observed = np.bincount(columns, weights[rows] > 0, len(fills)) < np.count_nonzero(weights)
    changes = np.divide(training - fills, 1 - missing, out=-fills, where=observed)
    return data.raw.patched(rows, columns, changes[columns])


def _solve_grid(run: Run, problem: Problem, levels: Any) -> Solutions:
    null = run.begin(problem)[0]
    if not run.solver.lambda_units:
        path = solve_path(run, problem, null, np.zeros(1), True)
        return path.take(np.minimum(levels, len(path.figures) - 1))  # A pursuit that ends early stays put.
    if not run.solver.is_pursuit:
        return solve_path(run, problem, null, levels, True)
    tasks = (
        Task(problem, run.data.options, run.stopping, null, levels[i : i + 1]) for i in range(len(levels))
    )
    parts = []
    for outcome in (drive(run.solver, task) for task in tasks):
        if outcome.interrupted:
            raise Interrupted
        parts.append(outcome.solutions)
    return Solutions.join(parts)


def _held_out_errors(data: Data, solutions: Solutions, weights: Floats, summary: Summary | None) -> Floats:
    model = LinearModel(solutions.rows, solutions.figures["intercept"])
    if summary is not None:
        index, table = model.rows.packed()
        index, table = np.append(index, data.raw.shape[1]), np.column_stack([-table, np.ones(len(table))])
        squares = np.vecdot(table @ summary.scatter[np.ix_(index, index)], table)
        squares += summary.weight * (table @ summary.means[index] - model.intercepts) ** 2
        if np.all(
            summary.rounding() * (np.abs(table) @ np.sqrt(summary.sizes[index])) ** 2 <= 1e-7 * squares
        ):
            return squares / summary.weight
    rows = np.flatnonzero(weights)
    response, parts = data.response[rows, 0], []
    for fitted in model.linear_parts(data.raw):
        fitted = fitted[:, rows]
        losses = (
            (response - fitted) ** 2 if data.labels is None else 2 * softplus((1 - 2 * response) * fitted)
        )
        parts.append(losses @ weights[rows])
    return np.concatenate(parts) / weights.sum()


def cross_validate(
    run: Run, grid: Grid, folds: Any, seed: int, select: str, filled: tuple[Indices, Indices] | None
) -> Result:
    """`filled` marks entries that hold their column's mean in place of a missing value."""
    data, solver, options = run.data, run.solver, run.data.options
    grid.check(run, over_lambda=bool(solver.lambda_units))
    if select not in ("min", "1se"):
        raise InputError(f"--select must be min or 1se, not {select!r}.")
    for name in {"energy", "warm_start"}.intersection(options.given()):
        raise InputError(
            f"--{name.replace('_', '-')} belongs to one set of rows, so cv cannot use it in the folds."
        )
    numbers = assign_folds(data, folds, seed)
    count = int(numbers.max()) + 1
    weights = np.ones(len(numbers)) if data.weights is None else data.weights
    fold_weights = np.bincount(numbers, weights)
    summaries = data.summaries(numbers) if filled is None and data.suits_summary(100, count) else {}
    whole = functools.reduce(Summary.merge, summaries.values()) if summaries else None
    problem = run.prepare(100) if whole is None else data.problem(whole)
    if solver.lambda_units:
        levels: Any = -np.sort(-grid.lambdas(run.begin(problem)[1][0], data.raw.shape))
        stopping = run.stopping
    else:
        most = min(*data.raw.shape, _DEFAULT_STEPS) if options.steps is None else options.steps
        levels, stopping = (
            np.arange(min(most, run.stopping.iterations) + 1),
            replace(run.stopping, steps=most),
        )

    passes: list[int] = []

    def solve(fold: int) -> tuple[Any, Any]:
        """Fold `count` is the whole of the data, and gives the numbers of nonzeros in place of errors."""
        own, share, held_out = data, 1.0, np.where(numbers == fold, weights, 0.0)
        own_problem = problem
        if fold < count:
            training, share = weights - held_out, 1 - fold_weights[fold] / fold_weights.sum()
            own = replace(
                data, raw=data.raw if filled is None else _refilled(data, training, filled), weights=training
            )
            others = [summary for number, summary in summaries.items() if number != fold]
            others = others or ([own.summaries()[0]] if own.suits_summary(100) else [])
            own_problem = own.problem(functools.reduce(Summary.merge, others) if others else None, share)
        own_levels = levels * share if solver.lambda_units else levels
        solutions = _solve_grid(Run(solver, own, stopping, None), own_problem, own_levels)
        statuses = solutions.figures["status"]
        if statuses.max() == Status.INTERRUPTED:
            raise Interrupted
        passes.append(own_problem.design.passes)
        if fold == count:
            return solutions.figures["nonzeros"], solutions
        return _held_out_errors(own, solutions, held_out, summaries.get(fold)), statuses

    results = []
    jobs = range(count + 1)
    try:
        for result in map(solve, jobs) if data.raw.memory_limit else threaded_map(solve, jobs):
            results.append(result)
            if run.monitor is not None:
                run.monitor.progress("folds", len(results), count + 1)
    except BaseException:
        stopping.cancelled = True
        raise
    nonzeros, path = results.pop()
    errors, statuses = (np.array(column) for column in zip(*results, strict=True))
    mean = np.average(errors, axis=0, weights=fold_weights)
    spread = np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=fold_weights) / (count - 1))
    curve = Curve(
        "lambda" if solver.lambda_units else "steps", levels, errors, mean, spread, nonzeros, numbers + 1
    )
    for row in zip(levels.tolist(), mean.tolist(), spread.tolist(), nonzeros.tolist(), strict=True):
        if run.monitor is not None:
            run.monitor.trace(
                dict(zip((curve.over, "mean_error", "standard_error", "nonzeros"), row, strict=True))
            )
    refitted = _refit(run, problem, curve, select, path, statuses)
    return replace(refitted, details=refitted.details | {"passes": sum(passes)})


def _refit(run: Run, problem: Problem, curve: Curve, select: str, path: Solutions, statuses: Any) -> Result:
    chosen = curve.minimum if select == "min" else curve.one_standard_error
    level = curve.levels[chosen].item()
    options = (
        replace(run.data.options, lam=level)
        if curve.over == "lambda"
        else replace(run.data.options, steps=level)
    )
    if not run.solver.is_pursuit:
        options = replace(
            options, warm_start=_Start(path.rows.dense(chosen), path.figures["intercept"][chosen])
        )
    stopping = replace(Stopping.of(options), started=run.stopping.started)
    result = fit_one(
        Run(run.solver, replace(run.data, options=options), stopping, None), problem.design.summary
    )
    missed = statuses[statuses >= FIRST_MISS]
    # A choice made from unfinished fits is a miss, however well the refit went.
    figures = result.solutions.figures
    figures["status"] = max(figures["status"][0], missed.max(initial=0))
    details = {
        "over": curve.over,
        "folds": len(curve.fold_errors),
        "select": select,
        "minimum": curve.levels[curve.minimum].item(),
        "one_standard_error": curve.levels[curve.one_standard_error].item(),
        "mean_error": curve.mean_error[chosen].item(),
        "standard_error": curve.standard_error[chosen].item(),
        "at_edge": curve.minimum in (0, len(curve.levels) - 1),
        "fold_fits_missed": len(missed),
    }
    return replace(result, kind="cv", details={"cv": details, "curve": curve})
