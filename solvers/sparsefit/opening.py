"""Opening a run on a caller's inputs: its options, its threads, its clock and its memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.certificate import FORMAT_VERSION, describe_problem
from sparsefit.dataset import Dataset
from sparsefit.design.allocator import keep_freed_blocks
from sparsefit.design.coarse import keeping_coarse_copies
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator
from sparsefit.driver import Solver, Stopping
from sparsefit.errors import InputError
from sparsefit.model.column_names import by_position
from sparsefit.model.data import Data
from sparsefit.model.formula import objective_formula
from sparsefit.model.problem import Problem
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.posing import (
    feature_names,
    open_matrix,
    require_response,
    with_dataset,
    with_labels,
)
from sparsefit.saved_starts import with_saved_start
from sparsefit.selection.run import Run
from sparsefit.selection.stages import STAGE_KEYWORDS
from sparsefit.selection.standing import standing_memory
from sparsefit.threads import limit_threads
from sparsefit.threads.deadline import OutOfTime, time_limit

_SLOW_RATE = 1e10  # multiplications a second, on one core with AVX2


def is_borrowed(matrix: Any) -> bool:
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
        keep_freed_blocks()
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
                yield Run(solver, _with_own_vectors(data) if is_borrowed(matrix) else data, stopping, monitor)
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


def require_one_problem(run: Run) -> None:
    run.require_level()
    if run.data.has_several_responses:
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
