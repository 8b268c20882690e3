"""Choosing lambda, or a pursuit's number of steps, by held-out error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.memory import setting_aside
from sparsefit.driver import Stopping
from sparsefit.errors import InputError
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property, record
from sparsefit.selection.folds import Folding, FoldRequest, assign_folds, require_usable
from sparsefit.selection.held_out import FoldFitter
from sparsefit.selection.measures import MEASURES, Measure, measure_for
from sparsefit.selection.path import MOST_POINTS, Grid
from sparsefit.selection.run import Result, Run, fit_one
from sparsefit.selection.splits import separate_folds
from sparsefit.solutions import FIRST_MISS, Solutions
from sparsefit.threads import threaded_map

_DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Curve:
    """The validation curve, simplest model first. `levels` are lambdas or numbers of steps, as `over` says.

    `fold_errors` is folds x levels, under `measure`; less is better. `mean_error` averages the folds by their
    weights, and `standard_error` is sqrt(that average of the squared deviations / (K - 1)). Repeats add
    folds, one after another, and leave K as it is.
    """

    over: str
    levels: Any
    fold_errors: Floats
    mean_error: Floats
    standard_error: Floats
    nonzeros: Indices
    folding: Folding
    measure: str = "deviance"

    @cached_property
    def folds(self) -> Indices | None:
        """Each row's, from 1, with a row for each repeat. The first run of forward folds has 0. None for
        splits that do not share out the rows."""
        if not self.folding.splits.partitions:
            return None
        numbers, repeats = self.folding.splits.table()["fold"], self.folding.repeats
        return numbers if repeats == 1 else numbers.reshape(repeats, -1)

    @property
    def seed(self) -> int | None:
        """Of the shuffle; None if the folds were given."""
        return self.folding.seed

    def table(self) -> dict[str, Any]:
        errors = {"mean_error": self.mean_error, "standard_error": self.standard_error}
        return {self.over: self.levels} | errors | {"nonzeros": self.nonzeros}

    @property
    def fold_scores(self) -> Floats:
        """Folds x levels, and more is better: the accuracy, the AUC or C, and else minus the error."""
        return MEASURES[self.measure].is_share - self.fold_errors

    @property
    def minimum(self) -> int:
        return int(np.argmin(self.mean_error))

    @property
    def one_standard_error(self) -> int:
        return simplest_within_error(self.mean_error, self.standard_error)


def simplest_within_error(mean_error: Floats, standard_error: Floats) -> int:
    """The simplest model whose error is within one standard error of the minimum."""
    return int(np.argmax(mean_error <= (mean_error + standard_error)[np.argmin(mean_error)]))


@record
class _Start:
    coef: Floats
    intercept: Any


def cross_validate(
    run: Run,
    grid: Grid,
    folds: FoldRequest,
    select: str,
    filled: tuple[Indices, Indices] | None,
    measure: str = "deviance",
) -> Result:
    """`filled` marks entries that hold their column's mean in place of a missing value."""
    data, solver, options = run.data, run.solver, run.data.options
    grid.check(run, over_lambda=bool(solver.lambda_units))
    if select not in ("min", "1se"):
        raise InputError(f"--select must be min or 1se, not {select!r}.")
    for name in {"energy", "warm_start"}.intersection(options.given):
        raise InputError(
            f"--{name.replace('_', '-')} belongs to one set of rows, so cv cannot use it in the folds."
        )
    measure_kind = measure_for(measure, data.loss_kind)
    folding = assign_folds(data, folds)
    steps = min(*data.raw.shape, _DEFAULT_STEPS) if options.steps is None else options.steps
    if steps > MOST_POINTS and not solver.lambda_units:
        raise InputError(f"cv tries at most {MOST_POINTS} numbers of steps. Give a smaller --steps.")
    run = run if solver.lambda_units else replace(run, stopping=replace(run.stopping, steps=steps))
    fitter = FoldFitter(run, folding.splits, filled)
    require_usable(data, folding, measure_kind)
    levels: Any
    if solver.lambda_units:
        over, levels = "lambda", -np.sort(-grid.lambdas(run.begin(fitter.problem)[1][0], data.raw.shape))
    else:
        over, levels = "steps", np.arange(min(steps, run.stopping.iterations) + 1)
    with setting_aside(fitter.held_bytes):
        path, errors, statuses = _fit_all(run, fitter, folding, levels, measure_kind)
    separate = separate_folds(folding.splits, len(errors), data.targets().row_weights)
    mean, spread = _average(errors, fitter.fold_weights, separate)
    curve = Curve(over, levels, errors, mean, spread, path.figures["nonzeros"], folding, measure)
    if run.monitor is not None:
        table = curve.table()
        for row in zip(*(column.tolist() for column in table.values()), strict=True):
            run.monitor.trace(dict(zip(table, row, strict=True)))
    refitted = _refit(run, fitter.problem, curve, select, path, statuses)
    return replace(refitted, details=refitted.details | {"passes": sum(fitter.passes)})


def _average(errors: Floats, fold_weights: Any, separate: float) -> tuple[Floats, Floats]:
    """The mean of the folds' errors and its standard error. Both are inf where an error overflowed."""
    shares = fold_weights / fold_weights.sum()
    mean = shares @ errors
    is_finite = np.isfinite(mean)
    if not is_finite.any():
        raise InputError(
            "the held-out error overflows float64 at every point. Rescale the response.", about_data=True
        )
    # Counts of errors often tie. The simplest such model is the minimum, however its K terms were rounded.
    least = mean[is_finite].min()
    mean[mean <= least * (1 + (len(shares) + 2) * EPSILON)] = least
    # An error is a square already, so squaring it would overflow from a response of 1e77. hypot does not.
    deviations = np.sqrt(shares / (separate - 1))[:, None] * (errors - mean)
    return np.where(is_finite, mean, np.inf), np.where(is_finite, np.hypot.reduce(deviations), np.inf)


def run_folds(run: Run, fitter: FoldFitter, jobs: list[Any]) -> list[Any]:
    """Call each of these fits of the fitter, side by side if the plan allows it."""
    results: list[Any] = []
    try:
        for result in (threaded_map if fitter.problem.plan.solves_side_by_side() else map)(call, jobs):
            results.append(result)
            if run.monitor is not None:
                run.monitor.progress("folds", len(results), len(jobs))
    except BaseException:
        run.stopping.cancelled = True
        raise
    return results


def _fit_all(
    run: Run, fitter: FoldFitter, folding: Folding, levels: Any, measure: type[Measure]
) -> tuple[Solutions, Floats, Any]:
    """Return the path on all the rows, and each fold's errors and statuses."""

    def score(fold: int) -> tuple[Floats, Any]:
        try:
            return fitter.score(fold, levels, measure)
        except InputError as error:
            if not error.about_data:
                raise
            raise InputError(f"in the fit without {folding.name(fold)}: {error}", about_data=True) from None

    jobs: list[Any] = [partial(fitter.fit_whole, levels)]
    jobs += [partial(score, fold) for fold in range(len(fitter.fold_weights))]
    results = run_folds(run, fitter, jobs)
    errors, statuses = (np.array(column) for column in zip(*results[1:], strict=True))
    return results[0], errors, statuses


def _refit(run: Run, problem: Problem, curve: Curve, select: str, path: Solutions, statuses: Any) -> Result:
    chosen = curve.minimum if select == "min" else curve.one_standard_error
    level = curve.levels[chosen].item()
    options = (
        replace(run.data.options, lam=level)
        if curve.over == "lambda"
        else replace(run.data.options, steps=level)
    )
    if not run.solver.is_pursuit:
        coefficients = path.rows.dense(chosen).reshape(*problem.design.intercept_shape, -1)
        options = replace(options, warm_start=_Start(coefficients, path.figures["intercept"][chosen]))
    stopping = replace(Stopping.of(options), started=run.stopping.started)
    result = fit_one(Run(run.solver, replace(run.data, options=options), stopping, None), problem)
    missed = statuses[statuses >= FIRST_MISS]
    # A choice made from unfinished fits is a miss, however well the refit went.
    figures = result.solutions.figures
    figures["status"] = max(figures["status"][0], missed.max(initial=0))
    details = {
        "over": curve.over,
        **curve.folding.claims(),
        "measure": curve.measure,
        "select": select,
        "minimum": curve.levels[curve.minimum].item(),
        "one_standard_error": curve.levels[curve.one_standard_error].item(),
        "mean_error": curve.mean_error[chosen].item(),
        "standard_error": curve.standard_error[chosen].item(),
        "at_edge": curve.minimum in (0, len(curve.levels) - 1),
        "fold_fits_missed": len(missed),
    }
    return replace(result, kind="cv", details={"cv": details, "curve": curve})
