"""From what a caller passed, a Dataset or arrays, to the inputs of a run and the origin of its fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsefit.dataset import OFFSET_KINDS, ROW_VECTORS, Dataset, InputOptions, Origin
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.model.column_names import ColumnNames
from sparsefit.monitor import Monitor
from sparsefit.options import Options, flag
from sparsefit.paths import is_path
from sparsefit.saved_fit import SavedFit


def feature_names(matrix: Any) -> list[Any] | None:
    if isinstance(matrix, Dataset):
        return matrix.names
    return list(matrix.columns) if hasattr(matrix, "iloc") else None


def require_response(matrix: Any, response: Any) -> None:
    if is_path(matrix):
        raise InputError(f"`A` is a file's name. Give `sparsefit.read({str(matrix)!r})` in its place.")
    if isinstance(matrix, Dataset) and response is not None:
        raise InputError(
            "a Dataset holds its response, so leave out `y`, and give what follows it by keyword."
        )
    if not isinstance(matrix, Dataset) and response is None:
        raise InputError("`y` is missing. Give the response, a value for each row of `A`.")


def open_matrix(matrix: Any, options: Options, monitor: Monitor | None) -> AbstractContextManager[Operator]:
    if isinstance(matrix, Dataset):
        return _open_dataset(matrix, options, monitor)
    return open_design(matrix, options.memory_limit, options.scheduler, monitor, options.time_limit)


@contextmanager
def _open_dataset(dataset: Dataset, options: Options, monitor: Monitor | None) -> Iterator[Operator]:
    with dataset.open(
        memory_limit=options.memory_limit,
        scheduler=options.scheduler,
        time_limit=options.time_limit,
        monitor=monitor,
    ) as opened:
        yield opened.matrix


def _require_suited(dataset: Dataset, options: Options) -> None:
    """How a file is read depends on the model."""
    if LOSSES[options.loss].has_labels != (dataset.labels is not None):
        form = "numbers" if dataset.labels is None else "labels"
        raise InputError(
            f"{dataset.name}: its response was read as {form}, which --loss {options.loss} does not take. "
            "Give `read` the same `loss`."
        )
    for name, factor in dataset.encoding.get("factors", {}).items():
        if len(factor["levels"]) == 2 and factor["drop_first"] != options.fits_intercept:
            raise InputError(
                f"{dataset.name}: the factor {name!r} has two levels, so it takes one indicator with an "
                f"intercept and two without. Give `read` `intercept={options.fits_intercept}` too."
            )


def _split_lists(items: Any, names: list[str] | None, width: int) -> Any:
    """As in reading, an item that is no column's name may be several names with commas between."""
    if not isinstance(items, str | list | tuple):
        return items
    known = ColumnNames(names, width)
    keys: list[Any] = []
    for item in [items] if isinstance(items, str) else items:
        is_list = isinstance(item, str) and item not in known
        keys += map(str.strip, item.split(",")) if is_list else [item]
    return keys


def with_dataset(options: Options, dataset: Dataset, uses_groups: bool) -> Options:
    """The options, with the values for each row and the groups that the data holds."""
    if dataset.reading is not None:
        _require_suited(dataset, options)
    own = {name: getattr(dataset, name) for name in ROW_VECTORS if getattr(dataset, name) is not None}
    for name in own:
        if getattr(options, name) is not None:
            raise InputError(f"{dataset.name}: was read with {flag(name)} already. Give it only once.")
    if uses_groups and options.groups is None and options.group_size is None:
        own["groups"] = dataset.groups
    if options.unpenalized is not None:
        own["unpenalized"] = _split_lists(options.unpenalized, dataset.names, dataset.matrix.shape[1])
    if isinstance(options.penalty_weights, Mapping) and dataset.names is not None:
        from sparsefit.results.feature_order import unguarded

        own["penalty_weights"] = unguarded(options.penalty_weights, dataset.names)
    return replace(options, **own)


def with_saved_start(options: Options, features: Sequence[Any] | None) -> Options:
    """A saved result is matched to the columns by name, if both have names."""
    start = options.warm_start
    if not (is_path(start) or isinstance(start, SavedFit)):
        return options
    from sparsefit.results.feature_order import in_feature_order

    saved = SavedFit.read(Path(start)) if is_path(start) else start
    origin = f"--warm-start {start if is_path(start) else saved.path}"
    if not saved.model_file.is_single:
        raise InputError(f"{origin}: holds several fits. Name the result of one.")
    coefficients = saved.coef
    if saved.features is not None and features is not None:
        keyed = {name: value for name, value in zip(saved.features, coefficients, strict=True) if value}
        coefficients = in_feature_order(origin, keyed, list(map(str, features)))
    return replace(options, warm_start=SimpleNamespace(coef=coefficients, intercept=saved.intercept))


def _plain_label(label: Any) -> Any:
    """As JSON holds it, and as the readers would find it."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 2**53:
        return int(label)
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, int | float | str) else str(label)


def _response_names(response: Any) -> list[str] | None:
    if hasattr(response, "columns"):
        return list(map(str, response.columns))
    name = getattr(response, "name", None)
    return None if name is None else [str(name)]


def origin_of(
    matrix: Any,
    response: Any,
    options: Options,
    width: int,
    labels: list[Any] | None,
    folds: Any,
    filled: Any,
) -> Origin:
    """A value for each row that came as an array is recorded as a column named after its keyword.

    So the shell finds it in a table or an .npz that has such a column, and can be told of any other.
    """
    recorded: dict[str, Any] = {name: name for name in ROW_VECTORS if getattr(options, name) is not None}
    offsets = {kind: kind for kind in OFFSET_KINDS if kind in recorded}
    if folds is not None and np.ndim(folds):
        recorded["fold_column"] = "folds"
    recorded |= {"intercept": options.fits_intercept, "labels": labels is not None}
    if isinstance(matrix, Dataset) and matrix.reading is not None:
        return Origin(
            replace(matrix.reading, **recorded),
            matrix.names,
            matrix.response_names,
            matrix.labels,
            matrix.encoding,
            matrix.dropped,
            matrix.files,
        )
    features = feature_names(matrix)
    names = None if features is None else list(map(str, features))
    targets = None if names is None else _response_names(response)
    labels = labels and list(map(_plain_label, labels))
    encoding: dict[str, Any] = {"kind": "matrix"}
    if names is not None:
        recorded |= {"features": names, "target": targets or ()}
        encoding = {"kind": "table", "header": True, "source_columns": width + len(targets or ["y"])}
        encoding |= {"columns": names, "factors": {}, "missing": "error", "fills": None, "id": None}
    encoding |= {"width": width, **offsets, "targets": targets, "labels": labels}
    dropped = {} if filled is None else {"values_filled": len(filled[0])}
    return Origin(InputOptions(**recorded), names, targets, labels, encoding, dropped, is_from_arrays=True)
