"""The table of coefficients: every feature for one fit, and the nonzeros alone for several."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns, ShownColumns
from sparsefit.solutions import SparseRows


def coefficient_table(model: SavedModel) -> Columns:
    """In the order of the features, as a result folder has it."""
    rows = model.linear.rows
    if model.is_single:
        return _table(model, np.array([0, rows.width]), np.arange(rows.width), rows.dense(0))
    return _table(model, rows.starts, rows.columns, rows.values)


def ranked_table(model: SavedModel) -> ShownColumns:
    """The nonzeros of each point, largest first, after its intercept."""
    rows = model.linear.rows
    order = np.lexsort((-np.abs(rows.values), rows.owners()))
    return ShownColumns(_table(model, rows.starts, rows.columns[order], rows.values[order]))


def named_coefficients(model: SavedModel) -> dict[Any, Any]:
    rows = model.linear.rows
    if model.is_single:
        return dict(zip(model.names_of(np.arange(rows.width)), rows.dense(0).tolist(), strict=True))
    pairs = list(zip(model.names_of(rows.columns), rows.values.tolist(), strict=True))
    bounds = pairwise(rows.starts.tolist())
    return {
        key: dict(pairs[start:end]) for key, (start, end) in zip(model.keys[1].tolist(), bounds, strict=True)
    }


def _table(model: SavedModel, starts: Indices, columns: Indices, values: Floats) -> Columns:
    intercepts = model.linear.intercepts
    if model.has_intercept:
        columns, values = np.insert(columns, starts[:-1], -1), np.insert(values, starts[:-1], intercepts)
    table = {"feature": model.names_of(columns), "coefficient": values + 0.0}
    name, keys = model.keys
    return table if model.is_single else {name: keys.repeat(np.diff(starts) + model.has_intercept)} | table


def parse_coefficients(
    table: Columns, model: SavedModel, written: Callable[[str], str]
) -> tuple[SparseRows, Floats]:
    """Return the rows and intercepts of a table, whose text was put through `written`.

    Raise ValueError for a feature or point that the model lacks, or for one listed twice.
    """
    width, (name, keys) = model.linear.rows.width, model.keys
    names = model.names_of(np.arange(-1, width)).tolist()

    def positions(column: str, known: list[object]) -> np.typing.NDArray[np.int64]:
        lookup = {written(key) if isinstance(key, str) else key: place for place, key in enumerate(known)}
        try:
            return np.fromiter(map(lookup.__getitem__, table[column].tolist()), np.int64)
        except KeyError as error:
            raise ValueError(f"it has an unknown {column}, {error}") from None

    columns, values = positions("feature", names) - 1, table["coefficient"]
    if not np.isfinite(values).all():
        raise ValueError("it has a coefficient that is not finite")
    owners = np.zeros(len(values), np.int64) if model.is_single else positions(name, keys.tolist())
    order = np.lexsort((columns, owners))
    owners, columns, values = owners[order], columns[order], values[order]
    if ((np.diff(owners) == 0) & (np.diff(columns) == 0)).any():
        raise ValueError("it lists a feature twice")
    intercepts, kept = np.zeros(len(keys)), (columns >= 0) & (values != 0)
    intercepts[owners[columns < 0]] = values[columns < 0]
    if intercepts.any() and not model.has_intercept:
        raise ValueError("it has an intercept, and the problem has none")
    return SparseRows(
        offsets(np.bincount(owners[kept], minlength=len(keys))), columns[kept], values[kept], width
    ), intercepts
