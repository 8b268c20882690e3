"""The Python functions that fit. `keywords` gives the type and meaning of their options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from sparsefit.arrays import Indices
from sparsefit.dataset import Dataset
from sparsefit.design.memory import COLUMN_BYTES, budget, setting_aside
from sparsefit.fit import Fit
from sparsefit.monitor import Monitor
from sparsefit.opening import is_borrowed, open_run, split_keywords
from sparsefit.posing import (
    by_response,
    feature_names,
    origin_of,
    with_folds,
    with_frame,
)
from sparsefit.public import public
from sparsefit.registry import SOLVERS, infer_solver
from sparsefit.selection.run import Result, Run, fit_one
from sparsefit.selection.stages import STAGE_KEYWORDS, Stages, fit_in_stages

if TYPE_CHECKING:
    from sparsefit.keywords import (
        CompareKeywords,
        CvKeywords,
        GroupLassoKeywords,
        LassoKeywords,
        PathKeywords,
        PenalizedPursuitKeywords,
        PursuitKeywords,
        SolveKeywords,
    )
    from sparsefit.selection.earlier import Earlier
    from sparsefit.selection.folds import FoldRequest
    from sparsefit.selection.path import Grid


def _fit(
    name: str | None,
    matrix: Any,
    response: Any,
    keywords: Mapping[str, Any],
    job: Callable[[Run, Stages], Result],
    folds: FoldRequest | None = None,
    filled: tuple[Indices, Indices] | None = None,
) -> Fit:
    """`folds` and `filled` are a cross-validation's."""
    stages = Stages.of(*map(keywords.get, STAGE_KEYWORDS))
    matrix, response, keywords = with_frame(matrix, response, keywords)
    keywords = by_response(keywords, matrix, response)
    options, monitor = split_keywords({**keywords, **dict.fromkeys(STAGE_KEYWORDS)})
    solver = infer_solver(name, options)
    solver.check(options)
    stages.check(solver, options)
    with open_run(solver, matrix, response, options, monitor, has_folds=folds is not None) as run:
        origin = origin_of(matrix, response, options, run.data.raw.shape[1], run.data.labels, folds, filled)
        # A cluster closes with the run. Many responses defer only the digest, which costs less than a copy.
        may_change = is_borrowed(matrix)
        is_eager = options.scheduler is not None or (run.data.many and may_change)
        fit = Fit(job(run, stages), origin, feature_names(matrix), watches=may_change and not is_eager)
        if is_eager:
            fit.detach()
        return fit


def _earlier(resume: Any, run: Run, kind: str) -> Earlier | None:
    if resume is None:
        return None
    from sparsefit.resuming import earlier_points

    return earlier_points(resume, run, kind)


def _fit_penalized(run: Run, resume: Any) -> Result:
    if run.data.many:
        from sparsefit.selection.responses import fit_responses

        return fit_responses(run, _earlier(resume, run, "responses"))
    earlier = _earlier(resume, run, "fit")
    return fit_one(run if earlier is None else earlier.started_at(run, 0))


def _fit_each(run: Run, stages: Stages, resume: Any = None) -> Result:
    run.require_level()
    return fit_in_stages(run, stages, partial(_fit_penalized, resume=resume))


def _fit_path(run: Run, stages: Stages, grid: Grid, select: str | None, resume: Any) -> Result:
    from sparsefit.selection.path import fit_path

    if stages.adaptive is not None:
        grid = replace(grid, is_adaptive=True)
    grid.check(run, over_lambda=not run.solver.is_pursuit)
    job = partial(fit_in_stages, run, stages, lambda run: fit_path(run, grid, _earlier(resume, run, "path")))
    if select is None:
        return job()
    from sparsefit.selection.criteria import check_criterion, with_selection

    check_criterion(select, run.solver, run.data.options)
    return with_selection(job(), select)


@public
def solve(solver: str, A: Any, y: Any = None, *, resume: Any = None, **options: Unpack[SolveKeywords]) -> Fit:
    """Run a solver of the registry by name. A 2-D `y` is one response per column."""
    return _fit(solver, A, y, options, partial(_fit_each, resume=resume))


@public
def lasso(A: Any, y: Any = None, lam: Any = None, **options: Unpack[LassoKeywords]) -> Fit:
    """Minimize 0.5*||y - A b||^2 + lam*||b||_1."""
    return _fit("lasso", A, y, {"lam": lam, **options}, _fit_each)


@public
def group_lasso(A: Any, y: Any = None, lam: Any = None, **options: Unpack[GroupLassoKeywords]) -> Fit:
    """Minimize 0.5*||y - A b||^2 + lam * sum_g w_g*||b_g||, over `groups=` or runs of `group_size=`."""
    return _fit("group-lasso", A, y, {"lam": lam, **options}, _fit_each)


@public
def mp(A: Any, y: Any = None, steps: Any = None, **options: Unpack[PursuitKeywords]) -> Fit:
    """Matching pursuit: add a'r/||a||^2 to the coefficient of the atom with the greatest |a'r|/||a||."""
    return _fit("mp", A, y, {"steps": steps, **options}, _fit_each)


@public
def omp(A: Any, y: Any = None, steps: Any = None, **options: Unpack[PursuitKeywords]) -> Fit:
    """Orthogonal matching pursuit: pick atoms as `mp` does, and refit them all by least squares."""
    return _fit("omp", A, y, {"steps": steps, **options}, _fit_each)


@public
def penalized_mp(A: Any, y: Any = None, lam: Any = None, **options: Unpack[PenalizedPursuitKeywords]) -> Fit:
    """Add soft(a'r, lam/2)/||a||^2 to the best atom's coefficient, which lowers ||r||^2 + lam*||b||_1."""
    return _fit("penalized-mp", A, y, {"lam": lam, **options}, _fit_each)


@public
def path(
    A: Any,
    y: Any = None,
    lambdas: Any = None,
    *,
    solver: str | None = None,
    n_lambdas: int | None = None,
    min_ratio: float | None = None,
    select: str | None = None,
    resume: Any = None,
    **options: Unpack[PathKeywords],
) -> Fit:
    """Solve and certify at every lambda, or keep every step of a pursuit. Groups imply the group lasso."""
    from sparsefit.selection.path import Grid

    grid = Grid(lambdas, n_lambdas, min_ratio)
    return _fit(solver, A, y, options, partial(_fit_path, grid=grid, select=select, resume=resume))


@public
def cv(
    A: Any,
    y: Any = None,
    folds: Any = None,
    lambdas: Any = None,
    *,
    solver: str | None = None,
    n_lambdas: int | None = None,
    min_ratio: float | None = None,
    fold_column: Any = None,
    time_column: Any = None,
    repeats: int = 1,
    seed: int = 0,
    select: str = "min",
    measure: str = "deviance",
    filled: tuple[Indices, Indices] | None = None,
    **options: Unpack[CvKeywords],
) -> Fit:
    """Choose lambda, or a pursuit's steps, by held-out error, and refit on all rows. See `Fit.curve`."""
    from sparsefit.selection.cross_validation import Search, cross_validate, listed_ratios
    from sparsefit.selection.folds import FoldRequest
    from sparsefit.selection.path import Grid

    grid, ratios = Grid(lambdas, n_lambdas, min_ratio), listed_ratios(options.get("l1_ratio"))
    options["l1_ratio"] = min(ratios or [1.0])  # What suits the least suits them all.
    request = FoldRequest(folds, fold_column, time_column, repeats, seed)
    A, y, keywords, request = with_folds(A, y, options, request)
    if filled is None and isinstance(A, Dataset):
        filled = A.filled
    search = Search(grid, ratios, request, filled, measure, select)
    fit = _fit(solver, A, y, keywords, partial(cross_validate, search=search), request, filled)
    fit.filled = filled
    return fit


@public
def compare(
    A: Any, y: Any = None, lam: float | None = None, **options: Unpack[CompareKeywords]
) -> list[dict[str, Any]]:
    """One row for each solver that suits the options: its energy, lasso objective, gap, nonzeros and time."""
    from sparsefit.selection.comparison import compare_solvers

    A, y, keywords = with_frame(A, y, {"lam": lam, **options})
    checked, monitor = split_keywords(keywords)
    monitor = monitor or Monitor()
    rows = []
    with open_run(SOLVERS["lasso"], A, y, checked, monitor, uses_groups=True) as run:
        # Each solver has a problem of its own, beside the lasso's that scores it.
        width = run.data.raw.shape[1]
        budget().require(COLUMN_BYTES * width, f"a second problem's vectors for {width} columns")
        with setting_aside(COLUMN_BYTES * width):
            for row in compare_solvers(run, list(SOLVERS.values())):
                rows.append(row)
                monitor.trace(row)
    return rows
