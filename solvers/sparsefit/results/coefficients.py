"""The table of coefficients: every feature for one fit, and the nonzeros alone for several."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking
from sparsefit.results.tables import Columns, ShownColumns
from sparsefit.solutions import SparseRows


def key_columns(model: SavedModel) -> Columns:
    """The columns that come before `feature`, with a value for each point and output."""
    count, columns = model.linear.shown_outputs, {}
    if not model.is_single:
        name, keys = model.keys
        columns[name] = keys.repeat(count or 1)
    if count is not None:
        columns["response"] = np.tile(model.output_names, len(model.linear.rows))
    return columns


def value_columns(model: SavedModel) -> list[str]:
    """The columns that come after `feature`."""
    return ["real", "imaginary"] if model.linear.is_complex else ["coefficient"]


def coefficient_table(model: SavedModel) -> Columns:
    """In the order of the features, as a result folder has it."""
    rows = model.linear.by_shown_output()
    rows = _with_zeros(rows) if model.is_single else rows
    return _table(model, rows.starts, rows.columns, rows.values)


def ratios(coefficients: Floats) -> Floats:
    """The odds, rate or hazard ratios, under a loss that has a `ratio_name`."""
    with np.errstate(over="ignore"):
        return np.exp(coefficients)


def _with_zeros(rows: SparseRows) -> SparseRows:
    columns = np.tile(np.arange(rows.width), len(rows))
    values = np.concatenate([rows.dense(row) for row in range(len(rows))])
    return SparseRows(rows.width * np.arange(len(rows) + 1), columns, values, rows.width)


def ranked_table(model: SavedModel, zeros: bool = False) -> ShownColumns:
    """Each point and output in the order of its `Ranking`, after its intercept."""
    ranking, rows = Ranking(model), model.linear.by_shown_output()
    rows = _with_zeros(rows) if zeros else rows
    order = ranking.order(rows)
    described: Columns = {} if model.profile is None else {"effect": ranking.effects(rows)}
    if described and model.linear.is_complex:
        described["effect"] = np.abs(described["effect"])
    if model.loss.ratio_name:
        described[model.loss.ratio_name.replace(" ", "_")] = ratios(rows.values)
    if ranking.has_terms:
        described["term"] = ranking.term_names(rows.columns)
        if model.profile is not None:
            described["term_effect"] = ranking.term_effects(rows, rows.owners())
    if model.level_weights:
        described["rows"] = ranking.level_rows(rows.columns)
    if zeros:
        states = ranking.states()[rows.columns if model.groups is None else model.groups[rows.columns]]
        states = np.where(rows.values != 0, 0, np.maximum(states, 1))
        described["state"] = np.array(Ranking.STATES, object)[states]
        order = order[np.lexsort((states[order], rows.owners()))]
    table = _table(model, rows.starts, rows.columns[order], rows.values[order])
    for name, column in described.items():
        blank = "" if column.dtype == object else np.nan
        table[name] = np.insert(column[order], rows.starts[:-1] if model.has_intercept else [], blank)
    return ShownColumns(table)


def coefficients_on(model: SavedModel, columns: Indices) -> Floats:
    """One fit's, as features x outputs, on columns that it uses."""
    used = model.linear.by_feature().columns
    if not len(used):
        return np.zeros((0, model.linear.outputs or 1))
    table = model.linear.on(used).rows.dense(0).reshape(model.linear.outputs or 1, len(used))
    return table.T[np.searchsorted(used, columns)]


def named_coefficients(model: SavedModel) -> dict[Any, Any]:
    rows, count = model.linear.by_shown_output(), model.linear.shown_outputs
    if model.is_single:
        names = model.names_of(np.arange(rows.width))
        named = [dict(zip(names, rows.dense(row).tolist(), strict=True)) for row in range(len(rows))]
    else:
        pairs = list(zip(model.names_of(rows.columns), rows.values.tolist(), strict=True))
        named = [dict(pairs[start:end]) for start, end in pairwise(rows.starts.tolist())]
    if count is not None:
        outputs = model.labels or model.output_names.tolist()
        points = (named[first : first + count] for first in range(0, len(named), count))
        named = [dict(zip(outputs, point, strict=True)) for point in points]
    return named[0] if model.is_single else dict(zip(model.keys[1].tolist(), named, strict=True))


def _table(model: SavedModel, starts: Indices, columns: Indices, values: Floats) -> Columns:
    if model.has_intercept:
        columns = np.insert(columns, starts[:-1], -1)
        values = np.insert(values, starts[:-1], model.linear.shown_intercepts.ravel())
    sizes = np.diff(starts) + model.has_intercept
    keys = {name: column.repeat(sizes) for name, column in key_columns(model).items()}
    parts = [values.real, values.imag] if model.linear.is_complex else [values]
    numbers = {name: part + 0.0 for name, part in zip(value_columns(model), parts, strict=True)}
    return keys | {"feature": model.names_of(columns)} | numbers


def parse_coefficients(
    table: Columns, model: SavedModel, written: Callable[[str], str]
) -> tuple[SparseRows, Floats]:
    """Return the rows and intercepts of a table, whose text was put through `written`.

    Raise ValueError for a feature, output or point that the model lacks, or for one listed twice.
    """
    linear, (name, keys) = model.linear, model.keys
    names = model.names_of(np.arange(-1, linear.width)).tolist()

    def positions(column: str, known: list[object]) -> np.typing.NDArray[np.int64]:
        lookup = {written(key) if isinstance(key, str) else key: place for place, key in enumerate(known)}
        try:
            return np.fromiter(map(lookup.__getitem__, table[column].tolist()), np.int64)
        except KeyError as error:
            raise ValueError(f"it has an unknown {column}, {error}") from None

    # A complex coefficient is in two outputs, its real and its imaginary part.
    values = np.concatenate([table[column] for column in value_columns(model)])
    parts = len(value_columns(model))
    columns = np.tile(positions("feature", names) - 1, parts)
    if not np.isfinite(values).all():
        raise ValueError("it has a coefficient that is not finite")
    count = linear.outputs or 1
    owners = np.zeros(len(values) // parts, np.int64)
    if not model.is_single:
        owners += count * positions(name, keys.tolist())
    if linear.shown_outputs is not None:
        owners += parts * positions("response", model.output_names.tolist())
    owners = np.add.outer(np.arange(parts), owners).ravel()
    order = np.lexsort((columns, owners))
    owners, columns, values = owners[order], columns[order], values[order]
    if ((np.diff(owners) == 0) & (np.diff(columns) == 0)).any():
        raise ValueError("it lists a feature twice")
    intercepts, kept = np.zeros(linear.intercepts.shape), (columns >= 0) & (values != 0)
    intercepts.flat[owners[columns < 0]] = values[columns < 0]
    if intercepts.any() and not model.has_intercept:
        raise ValueError("it has an intercept, and the problem has none")
    points, outputs = np.divmod(owners[kept], count)
    starts = offsets(np.bincount(points, minlength=len(keys)))
    columns = outputs * linear.width + columns[kept]
    return SparseRows(starts, columns, values[kept], linear.rows.width), intercepts
