"""The Python functions. `keywords` gives the type and meaning of their options."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.certificate import FORMAT_VERSION, describe_problem
from sparsefit.dataset import Dataset
from sparsefit.design.coarse import keeping_coarse_copies
from sparsefit.design.in_memory import real_array
from sparsefit.design.memory import COLUMN_BYTES, budget, setting_aside
from sparsefit.design.operator import Operator
from sparsefit.driver import Solver, Stopping
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.frames import is_frame, is_series
from sparsefit.model.column_names import by_position
from sparsefit.model.formula import objective_formula
from sparsefit.model.groups import partition
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Data, Problem
from sparsefit.monitor import Monitor
from sparsefit.options import Options, Smoothing, check_number
from sparsefit.posing import (
    by_response,
    feature_names,
    open_matrix,
    origin_of,
    require_response,
    with_dataset,
    with_frame,
    with_labels,
    with_saved_start,
    with_signal,
)
from sparsefit.public import public
from sparsefit.registry import SOLVERS, infer_solver
from sparsefit.selection.run import Result, Run, fit_one
from sparsefit.selection.stages import STAGE_KEYWORDS, Stages, fit_in_stages
from sparsefit.selection.standing import standing_memory
from sparsefit.threads import limit_threads
from sparsefit.threads.deadline import OutOfTime, time_limit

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

_SLOW_RATE = 1e10  # multiplications a second, on one core with AVX2


@cache
def _free_a_large_block() -> None:
    """glibc returns large freed blocks to the system, and each is then paged in anew, until it has seen one
    this large. That alone is a third of the time of a small path or a batch of signals."""
    np.empty(30 << 20, np.uint8)


def _is_borrowed(matrix: Any) -> bool:
    """Whether the inputs may change after the call. Whoever opened an `Operator` reads the fit first."""
    return not isinstance(matrix.matrix if isinstance(matrix, Dataset) else matrix, Operator)


def _with_own_vectors(data: Data) -> Data:
    """Copy the small inputs, which a fit reads again later. Many responses are not small."""
    response = data.response if data.many else data.response.copy()
    weights = None if data.weights is None else data.weights.copy()
    exposure = None if data.exposure is None else data.exposure.copy()
    options, groups = data.options, data.groups
    if options.penalty_weights is not None or options.group_weights is not None:
        groups = replace(groups, weights=groups.weights.copy())
    return replace(data, response=response, weights=weights, exposure=exposure, groups=groups)


@contextmanager
def open_run(
    solver: Solver,
    matrix: Any,
    response: Any,
    options: Options,
    monitor: Monitor | None,
    has_folds: bool = False,
    features: Sequence[Any] | None = None,
    uses_groups: bool = False,
    later_bytes: Callable[[Data], float] | None = None,
) -> Iterator[Run]:
    """A Dataset's own groups are used by a solver of groups, or if the run `uses_groups` all the same.

    `later_bytes` gives the memory that the caller will need once the solve is over.
    """
    require_response(matrix, response)
    features = feature_names(matrix) if features is None else features
    options = with_saved_start(options, features)
    if isinstance(matrix, Dataset):
        options = with_dataset(options, matrix, solver.grouped or uses_groups)
        response = matrix.response
    stopping = Stopping.of(options)
    if options.memory_limit is None and not budget().is_limited:
        _free_a_large_block()
    # Overflow and NaN are looked for where they matter, and reported in words.
    with (
        np.errstate(all="ignore"),
        limit_threads(options.threads),
        time_limit(options.time_limit),
        keeping_coarse_copies(),
        open_matrix(matrix, options, monitor) as design,
    ):
        options = by_position(options, features, design.shape[1], solver.grouped)
        data = with_labels(Data.of(design, response, options, solver.grouped), matrix)
        try:
            with standing_memory(data, not solver.is_pursuit, has_folds, later_bytes):
                yield Run(
                    solver, _with_own_vectors(data) if _is_borrowed(matrix) else data, stopping, monitor
                )
        except OutOfTime as late:
            needed = max(late.work / _SLOW_RATE, 2 * stopping.elapsed())
            job = "groups were orthonormalized" if options.orthonormalize else "columns were measured"
            raise InputError(
                f"--time-limit {options.time_limit:g} ran out while the {job}, and "
                f"nothing can be certified before that. Allow about {math.ceil(needed)} seconds or more."
            ) from None


def split_keywords(keywords: Mapping[str, Any]) -> tuple[Options, Monitor | None]:
    options = dict(keywords)
    monitor = options.pop("monitor", None)
    for name in STAGE_KEYWORDS:
        if options.pop(name, None):
            raise InputError(
                f"--{name} is a stage of a fit, a path or a cv, and here the problem must be fixed. Give "
                "adaptive weights, or inf outside a support, as --penalty-weights."
            )
    return Options(**options), monitor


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
        is_borrowed = _is_borrowed(matrix)
        is_eager = options.scheduler is not None or (run.data.many and is_borrowed)
        fit = Fit(job(run, stages), origin, feature_names(matrix), watches=is_borrowed and not is_eager)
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

    grid = replace(grid, is_adaptive=stages.adaptive is not None)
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


def _with_own_folds(request: FoldRequest, dataset: Dataset) -> FoldRequest:
    """With the labels and the times that were read beside the data."""
    from sparsefit.selection.folds import is_splits

    for given, own, keyword in (
        (request.labels, dataset.folds, "fold_column"),
        (request.times, dataset.times, "time_column"),
    ):
        if given is not None and own is not None:
            raise InputError(
                f"{dataset.name}: was read with a `{keyword}`, which sets the folds. Give it only once."
            )
    is_listed = is_splits(request.folds) and not hasattr(request.folds, "split")
    if is_listed and "rows_dropped" in dataset.dropped:
        raise InputError(
            f"{dataset.name}: rows with gaps were dropped, so the positions in `folds` could mean the rows "
            "before or after that. Drop those rows first, or give a splitter."
        )
    labels = request.labels if dataset.folds is None else dataset.folds
    return replace(request, labels=labels, times=request.times if dataset.times is None else dataset.times)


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
    from sparsefit.selection.folds import FoldRequest, is_splits
    from sparsefit.selection.path import Grid

    grid, ratios = Grid(lambdas, n_lambdas, min_ratio), listed_ratios(options.get("l1_ratio"))
    options["l1_ratio"] = min(ratios or [1.0])  # What suits the least suits them all.
    if np.iterable(folds) and not is_splits(folds):
        if fold_column is not None:
            raise InputError("`folds` and `fold_column` each give a label for each row. Leave one out.")
        folds, fold_column = None, folds
    if options.get("dictionary") is not None:
        A, y, posed = with_signal(A, y, {**options, "fold_column": fold_column, "time_column": time_column})
        fold_column, time_column = posed["fold_column"], posed["time_column"]
        options = cast("CvKeywords", {name: posed[name] for name in options if name in posed})
    request = FoldRequest(folds, fold_column, time_column, repeats, seed)
    if is_frame(A):
        request = replace(request, labels=None, times=None)  # They are read with the frame.
    A, y, keywords = with_frame(A, y, options, fold_column, time_column)
    if isinstance(A, Dataset):
        request = _with_own_folds(request, A)
        filled = A.filled if filled is None else filled
    request.check()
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


def require_one_problem(run: Run) -> None:
    run.require_level()
    if run.data.many and run.data.response.shape[1] > 1:
        raise InputError(
            "the data has many responses, and one set of coefficients fits only one. Choose one, "
            "or add --joint.",
            about_data=True,
        )


def posed_by(run: Run) -> tuple[dict[str, Any], Problem]:
    """The part of a certificate that states the problem, and the problem, not yet solved."""
    problem = run.data.problem()
    tops = run.begin(problem)[1]
    is_cut_short = not (problem.findings.has_lambda_max or problem.findings.first_separation())
    if is_cut_short and run.data.options.lambda_ratio is not None:
        raise InputError(
            "the budget ran out before lambda_max was found, so --lambda-ratio poses no problem. "
            "Raise --time-limit, or give --lambda."
        )
    return {
        "format_version": FORMAT_VERSION,
        "solver": run.solver.name,
        "objective": objective_formula(
            run.data.options, run.solver.grouped, run.solver.lambda_units, run.data.groups.ridge_skips_some
        ),
        "lambda": float(run.lambdas(problem, tops)[0]),
        "lambda_max": float(tops[0]),
        "problem": describe_problem(run),
    }, problem


@public
def prox(
    values: Any,
    threshold: float,
    *,
    groups: Any = None,
    group_weights: Any = None,
    smooth: Smoothing | None = None,
    delta: float | None = None,
) -> Floats:
    """Minimize 0.5*||b - values||^2 + threshold*penalty(b), exactly.

    The penalty is ||b||_1 (soft thresholding), sum_g w_g*||b_g|| (block shrinkage), or a smooth one.
    """
    threshold = check_number("threshold", threshold)
    vector = np.array(real_array(values, "--values"), np.float64, ndmin=1)
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise InputError("--values must be a list of finite numbers.")
    if smooth is not None and groups is not None:
        raise InputError("--smooth cannot be combined with --groups: it rounds each coefficient on its own.")
    options = Options(groups=groups, group_weights=group_weights, smooth=smooth, delta=delta)
    if groups is None:
        options = Options(group_size=1, group_weights=group_weights, smooth=smooth, delta=delta)
    names = list(values.index) if is_series(values) else None
    parts = partition(by_position(options, names, len(vector), grouped=True), len(vector), grouped=True)
    order = np.arange(len(vector)) if parts.order is None else parts.order
    infinite = np.isinf(parts.weights)
    penalty = Penalty(
        parts.starts, np.where(infinite, 1.0, parts.weights), smooth=smooth, delta=options.delta
    )
    vector[order] = penalty.terms.prox(vector[order], threshold, 1.0)
    vector[infinite[parts.membership()]] = 0.0
    return vector
