"""Choosing lambda and the mix, or a pursuit's number of steps, by held-out error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import real_array
from sparsefit.design.memory import setting_aside
from sparsefit.driver import Stopping
from sparsefit.errors import InputError, Interrupted
from sparsefit.options import flag
from sparsefit.records import record
from sparsefit.selection.curve import Curve, average_errors
from sparsefit.selection.folds import Folding, FoldRequest, assign_folds, require_usable
from sparsefit.selection.held_out import FoldFitter, fit_whole
from sparsefit.selection.measures import Measure, measure_for
from sparsefit.selection.path import MOST_POINTS, Grid
from sparsefit.selection.run import Result, Run, fit_one
from sparsefit.selection.splits import separate_folds
from sparsefit.selection.stages import Posed, StagedFits, Stages, with_first, with_refits
from sparsefit.solutions import FIRST_MISS, Solutions, Status

_DEFAULT_STEPS = 100
_MOST_MIXES = 100


@record
class Search:
    """What a cross-validation tries, and how it chooses. `l1_ratios` is None unless some were given.

    `filled` marks entries that hold their column's mean in place of a missing value.
    """

    grid: Grid
    l1_ratios: list[float] | None
    folds: FoldRequest
    filled: tuple[Indices, Indices] | None
    measure: str
    select: str


def listed_ratios(given: Any) -> list[float] | None:
    """The mixes to try, from a number or a list."""
    if given is None:
        return None
    ratios = np.array(real_array(given, "--l1-ratio"), np.float64, ndmin=1)
    is_list = ratios.ndim == 1 and 0 < len(np.unique(ratios)) == len(ratios) <= _MOST_MIXES
    if not (is_list and 0 <= ratios.min() <= ratios.max() <= 1):
        raise InputError(
            f"--l1-ratio must be from 0 to 1, or a list of up to {_MOST_MIXES} such that differ."
        )
    return list(ratios.tolist())


def _checked_run(run: Run, search: Search) -> Run:
    """With the number of steps that a pursuit tries."""
    options = run.data.options
    search.grid.check(run, over_lambda=bool(run.solver.lambda_units))
    if search.select not in ("min", "1se"):
        raise InputError(f"--select must be min or 1se, not {search.select!r}.")
    for name in ("energy", "warm_start"):
        if name in options.given:
            raise InputError(f"{flag(name)} belongs to one set of rows, so cv cannot use it in the folds.")
    if search.l1_ratios and run.solver.is_pursuit:
        raise InputError(f"--l1-ratio does not apply to {run.solver.name}, which has no ridge.")
    if run.solver.lambda_units:
        return run
    steps = min(*run.data.raw.shape, _DEFAULT_STEPS) if options.steps is None else options.steps
    if steps > MOST_POINTS:
        raise InputError(f"cv tries at most {MOST_POINTS} numbers of steps. Give a smaller --steps.")
    return replace(run, stopping=replace(run.stopping, steps=steps))


def _levels(whole: Posed, grid: Grid) -> Any:
    run = whole.run
    if not run.solver.lambda_units:
        return np.arange(min(run.stopping.steps or 0, run.stopping.iterations) + 1)
    return -np.sort(-grid.lambdas(run.begin(whole.problem)[1][0], whole.problem))


def cross_validate(run: Run, stages: Stages, search: Search) -> Result:
    run = _checked_run(run, search)
    measure = measure_for(search.measure, run.data.loss_kind)
    folding = assign_folds(run.data, search.folds)
    fitter = FoldFitter(run, folding.splits, search.filled, stages)
    require_usable(run.data, folding, measure)
    ratios: Sequence[float | None] = search.l1_ratios or [None]
    fitters = [fitter if ratio is None else fitter.with_ratio(ratio) for ratio in ratios]
    with setting_aside(fitter.held_bytes):
        grid = replace(search.grid, is_adaptive=stages.adaptive is not None)
        wholes = [own.pose_whole() for own in fitters]
        grids = [_levels(whole, grid) for whole in wholes]
        paths, errors, statuses = _fit_all(fitters, wholes, grids, folding, measure)
    separate = separate_folds(folding.splits, errors.shape[1], run.data.targets().row_weights)
    means, spreads = average_errors(errors, fitter.fold_weights, separate)
    if not np.isfinite(means).any():
        raise _unscored(stages)
    over = "lambda" if run.solver.lambda_units else "steps"
    curves = [
        Curve(
            over,
            grids[mix],
            errors[mix],
            means[mix],
            spreads[mix],
            path.figures["nonzeros"],
            folding,
            search.measure,
            ratios[mix],
        )
        for mix, path in enumerate(paths)
    ]
    # Of mixes that tie, the sparsest wins.
    best = min(range(len(curves)), key=lambda mix: (means[mix].min(), -(ratios[mix] or 0.0)))
    curve = replace(curves[best], mixes=tuple(curves)) if search.l1_ratios else curves[best]
    if run.monitor is not None:
        table = curve.table()
        for row in zip(*(column.tolist() for column in table.values()), strict=True):
            run.monitor.trace(dict(zip(table, row, strict=True)))
    result = _chosen_fit(wholes[best], stages, search, curve, paths[best], statuses[statuses >= FIRST_MISS])
    return replace(result, details=result.details | {"passes": sum(fitter.passes)})


def _unscored(stages: Stages) -> InputError:
    if stages.refit:
        return InputError(
            "no lambda has a refit with a finite error in every fold: its columns separate the training "
            "rows. Give larger --lambdas, or leave out --refit.",
            about_data=True,
        )
    return InputError(
        "the held-out error overflows float64 at every point. Rescale the response.", about_data=True
    )


def _fit_all(
    fitters: list[FoldFitter], wholes: list[Posed], grids: list[Any], folding: Folding, measure: type[Measure]
) -> tuple[list[Solutions], Floats, Any]:
    """Return each mix's path on all the rows, and the errors and statuses as mixes x folds x levels."""

    def score(fitter: FoldFitter, levels: Any, fold: int) -> tuple[Floats, Any]:
        try:
            return fitter.score(fold, levels, measure)
        except InputError as error:
            if not error.about_data:
                raise
            raise InputError(f"in the fit without {folding.name(fold)}: {error}", about_data=True) from None

    mixes, count = list(zip(fitters, grids, strict=True)), len(fitters[0].fold_weights)
    jobs: list[Any] = [partial(fit_whole, whole, levels) for whole, levels in zip(wholes, grids, strict=True)]
    jobs += [partial(score, fitter, levels, fold) for fitter, levels in mixes for fold in range(count)]
    results = fitters[0].run_all(jobs)
    errors, statuses = (
        np.reshape(column, (len(mixes), count, -1)) for column in zip(*results[len(mixes) :], strict=True)
    )
    return results[: len(mixes)], errors, statuses


def _fit_at(whole: Posed, curve: Curve, path: Solutions, point: int) -> Result:
    """One point again, with a certificate from fresh residuals."""
    run, level = whole.run, curve.levels[point].item()
    options = run.data.options
    options = replace(options, lam=level) if curve.over == "lambda" else replace(options, steps=level)
    if not run.solver.is_pursuit:
        coefficients, intercept = run.data.shown(path.rows.dense(point)), path.figures["intercept"][point]
        options = replace(options, warm_start=SimpleNamespace(coef=coefficients, intercept=intercept))
    stopping = replace(Stopping.of(options), started=run.stopping.started)
    return fit_one(Run(run.solver, replace(run.data, options=options), stopping, None), whole.problem)


def _chosen_fit(
    whole: Posed, stages: Stages, search: Search, curve: Curve, path: Solutions, missed: Any
) -> Result:
    """The path keeps the reported fit as its chosen point, so that the two never differ by rounding."""
    chosen = curve.minimum if search.select == "min" else curve.one_standard_error
    result = _fit_at(whole, curve, path, chosen)
    path = path.replaced(np.array([chosen]), [result.solutions])
    curve.nonzeros[chosen] = path.figures["nonzeros"][chosen]
    figures = result.solutions.figures
    if stages.refit and figures["status"][0] == Status.INTERRUPTED:
        raise Interrupted
    # A choice made from unfinished fits is a miss, however well the last one went.
    figures["status"] = max(figures["status"][0], missed.max(initial=0))
    result = with_first(result, whole.first)
    refit = stages.refits(result.run, whole.problem, result.solutions, trusts_summary=False)
    refits = stages.refits(result.run, whole.problem, path, trusts_summary=True)
    if refit is not None and refits is not None:
        refits = replace(refits, solutions=refits.solutions.replaced(np.array([chosen]), [refit.solutions]))
    result = with_refits(result, refit)
    claims = {
        "over": curve.over,
        **curve.folding.claims(),
        "measure": curve.measure,
        "select": search.select,
        "minimum": curve.levels[curve.minimum].item(),
        "one_standard_error": curve.levels[curve.one_standard_error].item(),
        "mean_error": curve.mean_error[chosen].item(),
        "standard_error": curve.standard_error[chosen].item(),
        "at_edge": curve.minimum in (0, len(curve.levels) - 1),
        "fold_fits_missed": len(missed),
    }
    if search.l1_ratios:
        claims |= {"l1_ratio": curve.l1_ratio, "l1_ratios": search.l1_ratios}
    details = {"cv": claims, "curve": curve, "path": StagedFits(whole.first, path, refits)}
    return replace(result, kind="cv", details=result.details | details)
