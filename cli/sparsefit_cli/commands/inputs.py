"""From a command's options to the data and the keywords of a library call."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import sparsefit
from sparsefit import Dataset, InputError, Monitor
from sparsefit.frontend import check_keywords, return_freed_blocks
from sparsefit_cli.commands import values
from sparsefit_cli.commands.options import OFFSETS, SOLVING, TABLE
from sparsefit_cli.display import streams

Given = Mapping[str, Any]
# These name a column or a file, so they go to the reader, and the fit finds them in the data.
_COLUMNS = ("row_weights", *OFFSETS, "strata", "fold_column", "time_column")
# How the data is read depends on these too.
_MODEL = ("intercept", "standardize", "orthonormalize", "loss", "power", "huber_delta")


def chosen(given: Given, names: Any) -> dict[str, Any]:
    """Those of the named options that have a value."""
    return {name: given[name] for name in names if given.get(name) not in (None, [])}


def memory_limit(given: Given) -> int | None:
    """In bytes. A limit also sets the process's allocators to keep little that is freed."""
    limit = values.byte_count(given["memory_limit"])
    if limit:
        return_freed_blocks(limit)
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # Arrow's own keeps twice what is in use.
    return limit


def resources(given: Given) -> dict[str, Any]:
    """The keywords for the threads, the memory and the cluster. The process is set to match."""
    if given["threads"] is not None:
        check_keywords({"threads": given["threads"]})
        os.environ["OMP_NUM_THREADS"] = str(given["threads"])  # Arrow reads this.
    return {"threads": given["threads"], "memory_limit": memory_limit(given), "scheduler": given["scheduler"]}


def read_data(source: str, given: Given) -> Dataset:
    limit = resources(given)["memory_limit"]
    reading = chosen(given, (*TABLE, *_COLUMNS, *_MODEL, "scheduler"))
    dataset = sparsefit.read(source, memory_limit=limit, **reading)
    for text in () if given["quiet"] else dataset.notes:
        streams.note(text)
    return dataset


def opened(dataset: Dataset, given: Given, monitor: Monitor) -> AbstractContextManager[Dataset]:
    return dataset.open(time_limit=given.get("time_limit"), monitor=monitor, **resources(given))


def fit_keywords(dataset: Dataset, given: Given) -> dict[str, Any]:
    """The options that pose and steer a fit, with each list parsed and each file read."""
    keywords = chosen(given, (name for name in SOLVING if name not in _COLUMNS))
    if "groups" in keywords:
        keywords["groups"] = values.group_labels(keywords["groups"], dataset.names, dataset.matrix.shape[1])
    for name in ("group_weights", "penalty_weights"):
        if name in keywords:
            keywords[name] = values.weights(name, keywords[name])
    return keywords


def grid_keywords(given: Given) -> dict[str, Any]:
    lambdas = None if given["lambdas"] is None else values.numbers("lambdas", given["lambdas"])
    if lambdas is not None and (isinstance(lambdas, dict) or len(set(lambdas)) < len(lambdas)):
        raise InputError("--lambdas must be a plain list in which no value repeats.")
    return {"lambdas": lambdas, "n_lambdas": given["n_lambdas"], "min_ratio": given["min_ratio"]}
