"""Make a Dataset of a data frame, and of the values for its rows that came beside it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.data.messages import counted, listed
from sparsefit.data.requests import input_options
from sparsefit.data.tables.frame_table import FRAME, FrameTable, open_frame
from sparsefit.data.tables.roles import Roles, assign_roles, expected_names
from sparsefit.data.tables.table import all_finite
from sparsefit.data.tables.table_dataset import encode_tables
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import (
    LABEL_INPUTS,
    PREDICTION_INPUTS,
    ROW_INPUTS,
    Dataset,
    InputOptions,
    response_names,
)
from sparsefit.design.in_memory import is_sparse, number_array, real_array
from sparsefit.design.labels import labels_and_gaps, plain_label
from sparsefit.errors import InputError
from sparsefit.frames import require_one_order
from sparsefit.paths import is_path
from sparsefit.threads import split_among_threads

# The options that may come as values, and what the caller calls each.
_KEYWORDS = {name: name for name in ROW_INPUTS} | {"target": "y", "fold_column": "folds"}


def read_frame(
    frame: Any,
    keywords: Mapping[str, Any],
    base: InputOptions,
    check: ResponseCheck | None = None,
    order: Sequence[str] = (),
) -> Dataset:
    """Read as `base` and then `keywords` say. The features are in the frame's order, or else in `order`.

    `target` and the `ROW_INPUTS` each name columns, or else hold a value for each row.
    """
    table = frame if isinstance(frame, FrameTable) else open_frame(frame)
    values = {
        name: value
        for name, value in keywords.items()
        if name in _KEYWORDS and value is not None and not _is_naming(name, value, table, base.labels)
    }
    require_one_order({"A": table.frame} | {_KEYWORDS[name]: value for name, value in values.items()})
    # Values are recorded as a column named after their keyword, where a file of the same data may hold them.
    named = {**keywords, **{name: _KEYWORDS[name] for name in values}}
    if named.get("target") is not None:
        base = replace(base, response=None)
    options = input_options(named, base)
    if not (options.target or options.response or table.columns.match("y")):
        raise InputError(
            f"`y` is missing. Give the response's values, or one of {listed(table.columns.names)}."
        )

    # As in Parquet, an index that pandas put in an Arrow table is a column like any other once it is named.
    named_columns = set(map(table.columns.match, expected_names(options))) if table.columns.indexes else set()
    table.columns.indexes = [name for name in table.columns.indexes if name not in named_columns]

    given, distinct = {}, {}
    for name, value in values.items():
        is_labels = name in LABEL_INPUTS or (name == "target" and options.labels)
        vector, distinct[name] = _vector(_KEYWORDS[name], value, table.declared_rows, is_labels)
        if name == "event":
            vector = replace(vector, levels=list(map(str, distinct[name]))).as_events()
        given["response" if name == "target" else name] = vector
    roles = _in_order(assign_roles([table], options, given), table, order)
    matrix = _complete_matrix(table, roles)
    # Labels that came as values are encoded by their places, and checked once they have their names again.
    has_places = "target" in values and options.labels
    dataset = encode_tables([table], roles, options, sys.maxsize, None if has_places else check, ready=matrix)

    if has_places:
        dataset.labels = [plain_label(distinct["target"][code]) for code in dataset.labels or ()]
        if check:
            check(Vector("`y`", dataset.response, levels=list(map(str, dataset.labels))))
    dataset.encoding["labels"] = dataset.labels
    for name, field in (("strata", "strata"), ("fold_column", "folds"), ("time_column", "times")):
        if name in values:
            setattr(dataset, field, np.array(distinct[name])[getattr(dataset, field)])
    for name in PREDICTION_INPUTS:
        if name in values and not table.columns.match(name):
            dataset.encoding[name] = name
    dataset.reading = _as_for_a_file(options, roles, dataset, "target" in values)
    dataset.name = FRAME.name
    dataset.files = options.side_files
    dataset.is_frame = True
    dataset.given = {name: given[name].values for name in values if name != "target"}
    if "strata" in values:
        places = np.nan_to_num(given["strata"].values, nan=-1).astype(np.int64)
        dataset.given["strata"] = np.array([*distinct["strata"], None], object)[places]
    return dataset


def _is_naming(option: str, value: Any, table: FrameTable, has_labels: bool) -> bool:
    """Only the response may be several columns. A list of text as long as the frame is its labels."""
    if (
        option == "target"
        and isinstance(value, list | tuple)
        and all(isinstance(item, str) for item in value)
    ):
        return bool(value) and not (has_labels and len(value) > 1)
    return is_path(value) or (option == "target" and isinstance(value, int | np.integer))


def _vector(keyword: str, values: Any, rows: int, is_labels: bool) -> tuple[Vector, list[Any]]:
    """Return a copy with NaN where a value is missing. Labels become their places in a sorted list."""
    names = response_names(values) if keyword == "y" else None
    distinct = []
    if is_labels:
        labels, gaps = labels_and_gaps(values, f"`{keyword}`")
        found, codes = np.unique(labels, return_inverse=True)
        numbers = np.full(gaps.shape, np.nan)
        numbers[~gaps] = codes
        distinct = found.tolist()
    else:
        values = values.toarray() if is_sparse(values) else values
        is_masked = isinstance(values, np.ndarray) and hasattr(values, "mask")
        as_array = number_array if keyword == "y" else real_array
        numbers = as_array(values.data if is_masked else values, f"`{keyword}`")
        numbers = np.array(numbers, np.complex128 if np.iscomplexobj(numbers) else np.float64)
        if is_masked:
            numbers[values.mask] = np.nan
    if is_labels and numbers.shape == (rows, 1):
        numbers = numbers[:, 0]
    if numbers.shape[:1] != (rows,) or numbers.ndim > 1 + (keyword == "y") or 0 in numbers.shape[1:]:
        raise InputError(
            f"`{keyword}` has shape {numbers.shape}, and {FRAME.name} has {counted(rows, 'row')}. "
            "Give a value for each row, or a column's name."
        )
    vector = Vector(keyword, numbers, names)
    vector.require_finite(allow_missing=True)
    return vector, distinct


def _in_order(roles: Roles, table: FrameTable, order: Sequence[str]) -> Roles:
    if not order:
        return roles
    places = {table.columns.match(name): place for place, name in enumerate(order)}
    features, numbers, factors = (
        sorted(names, key=lambda name: places.get(name, len(order)))
        for names in (roles.features, roles.numbers, roles.factors)
    )
    return replace(roles, features=features, numbers=numbers, factors=factors)


def _complete_matrix(table: FrameTable, roles: Roles) -> Any:
    """The features, if they are numbers with no gaps. They then need no encoding, and often no copy."""
    if roles.factors or not table.declared_rows or not table.numeric.issuperset(roles.features):
        return None
    matrix = table.matrix(roles.features)
    if matrix.dtype.kind != "f":
        return matrix
    lines = matrix if matrix.flags.c_contiguous else matrix.T
    shares = split_among_threads(lambda first, end: all_finite(lines[first:end]), len(lines), matrix.size)
    return matrix if all(shares) else None


def _as_for_a_file(options: InputOptions, roles: Roles, dataset: Dataset, has_values: bool) -> InputOptions:
    """The options that read the same from a file, which may have other columns and has no types."""
    if has_values:
        names = (dataset.response_names or [])[: None if options.event is None else 1]
        options = replace(options, target=names if set(names).isdisjoint(roles.features) else [])
    declared = [name for name in (*roles.targets, *roles.row_inputs.values()) if name in roles.categorical]
    return replace(options, features=roles.features, drop=(), categorical=[*roles.factors, *declared])
