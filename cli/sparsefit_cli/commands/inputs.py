"""From a command's options to the data and the keywords of a library call."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sparsefit.data.dataset import OFFSET_KINDS, Dataset, InputOptions
from sparsefit.data.ranges import require_range
from sparsefit.data.reading import read_dataset
from sparsefit.data.vectors import ResponseCheck
from sparsefit.design.memory import Budget, return_freed_blocks, within
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.model.column_names import ColumnNames, by_position
from sparsefit.monitor import Monitor
from sparsefit.options import Options, check_count
from sparsefit.records import record
from sparsefit.registry import find_solver
from sparsefit.threads import limit_threads
from sparsefit_cli.commands import values
from sparsefit_cli.commands.options import SOLVING
from sparsefit_cli.display import streams

Given = Mapping[str, Any]


def chosen_solver(given: Given) -> Solver:
    """The one that --solver names, or else the lasso that takes the options given."""
    grouped = any(given[name] for name in ("groups", "group_size", "group_weights", "orthonormalize", "l1"))
    return find_solver(given["solver"] or ("group-lasso" if grouped else "lasso"))


def input_options(given: Given, base: InputOptions | None = None) -> InputOptions:
    """Side files get absolute paths, so that a result finds them again from any folder."""
    chosen = {
        field.name: given[field.name]
        for field in fields(InputOptions)
        if given.get(field.name) not in (None, [])
    }
    for name in ("response", "row_weights", "fold_column", *OFFSET_KINDS):
        if name in chosen and os.path.isfile(chosen[name]) and (name == "response" or "." in chosen[name]):
            chosen[name] = os.path.abspath(chosen[name])
    chosen.pop("intercept", None)
    return replace(base or InputOptions(), **chosen)


def command_budget(limit: int | None) -> Budget:
    """The budget for reading. A limit also sets the process's allocators to keep little that is freed."""
    if not limit:
        return Budget()
    return_freed_blocks(limit)
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # Arrow's own keeps twice what is in use.
    return Budget(limit)


def read_data(
    source: str, options: InputOptions, given: Given, check: ResponseCheck | None = None
) -> Dataset:
    if given["threads"] is not None:
        os.environ["OMP_NUM_THREADS"] = str(check_count("threads", given["threads"], 1))  # Arrow reads this.
    limit = values.byte_count(given["memory_limit"])
    with within(command_budget(limit)):
        return read_dataset(source, options, limit, given["scheduler"] is not None, check)


@contextmanager
def opened(source: str, dataset: Dataset, given: Given, monitor: Monitor | None = None) -> Iterator[Operator]:
    """The library knows no file names, so its complaints about the data get one here."""
    limit = values.byte_count(given["memory_limit"])
    try:
        with (
            limit_threads(given["threads"]),
            open_design(
                dataset.matrix, limit, given["scheduler"], monitor, given.get("time_limit"), is_own=True
            ) as design,
        ):
            yield design
    except InputError as error:
        if error.about_data:
            files = source if given["response"] is None else f"{source} with {given['response']}"
            raise InputError(f"{'standard input' if files == '-' else files}: {error}") from None
        raise


def feature_names(dataset: Dataset) -> list[str]:
    return dataset.names or [f"x{number}" for number in range(1, dataset.matrix.shape[1] + 1)]


def _warm_start(folder: Path, dataset: Dataset) -> SimpleNamespace:
    from sparsefit.results.loading import read_model

    model = read_model(folder)
    if not model.is_single:
        raise InputError(f"--warm-start {folder}: holds several fits. Name the result of one.")
    coefficients: Any = model.linear.rows.dense(0)
    if model.features is not None and dataset.names is not None:
        keyed = {name: value for name, value in zip(model.features, coefficients, strict=True) if value}
        coefficients = values.in_feature_order(f"--warm-start {folder}", keyed, dataset.names, 0.0)
    return SimpleNamespace(coef=coefficients, intercept=model.linear.intercepts[0])


def _placed(keywords: Given, names: list[str], grouped: bool) -> dict[str, Any]:
    """The keywords that name columns, by position: the matrix that the library gets has no names."""
    known = ColumnNames(names, len(names))
    items = keywords.get("unpenalized", ())
    keys = [key for item in items for key in ([item] if item in known else map(str.strip, item.split(",")))]
    weights = keywords.get("penalty_weights")
    if isinstance(weights, dict):
        weights = values.unguarded(weights, names)
    named = replace(Options(**keywords), unpenalized=keys, penalty_weights=weights)
    placed = by_position(named, names, len(names), grouped)
    return {"unpenalized": placed.unpenalized, "penalty_weights": placed.penalty_weights}


@record
class Inputs:
    source: str
    dataset: Dataset
    reading: InputOptions
    keywords: dict[str, Any]

    @classmethod
    def read(cls, source: str, given: Given, solver: Solver | None) -> Inputs:
        """Without a `solver`, the options are for whichever solvers take them."""
        keywords = {name: given[name] for name in SOLVING if given.get(name) not in (None, [])}
        early = Options(**keywords)  # Refuse bad options before reading what may be a large file.
        if solver is not None:
            solver.check(early)
        loss = LOSSES[early.loss]
        reading = input_options(given, InputOptions(intercept=early.fits_intercept, labels=loss.has_labels))
        dataset = read_data(source, reading, given, partial(require_range, loss, early.loss_parameter))
        for text in () if given["quiet"] else dataset.notes:
            streams.note(text)
        keywords |= {name: getattr(dataset, name) for name in ("row_weights", *OFFSET_KINDS)}
        if early.groups is not None:
            keywords["groups"] = values.group_labels(early.groups, dataset.names, dataset.matrix.shape[1])
        elif early.group_size is None and (solver is None or solver.grouped):
            keywords["groups"] = dataset.groups
        for name in keywords.keys() & {"group_weights", "penalty_weights"}:
            keywords[name] = values.weights(name, keywords[name])
        if "unpenalized" in keywords or isinstance(keywords.get("penalty_weights"), dict):
            keywords |= _placed(keywords, feature_names(dataset), solver is not None and solver.grouped)
        if early.warm_start is not None:
            keywords["warm_start"] = _warm_start(early.warm_start, dataset)
        return cls(source, dataset, reading, keywords)


def grid_keywords(given: Given) -> dict[str, Any]:
    lambdas = None if given["lambdas"] is None else values.numbers("lambdas", given["lambdas"])
    if lambdas is not None and (isinstance(lambdas, dict) or len(set(lambdas)) < len(lambdas)):
        raise InputError("--lambdas must be a plain list in which no value repeats.")
    return {"lambdas": lambdas, "n_lambdas": given["n_lambdas"], "min_ratio": given["min_ratio"]}
