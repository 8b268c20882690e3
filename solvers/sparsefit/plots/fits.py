"""Plots of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.plots.figure import add_legend, check_plot, finish, name_rows, new_figure, set_levels
from sparsefit.results.coefficients import leading_features
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns
from sparsefit.selection.cross_validation import simplest_within_error
from sparsefit.selection.measures import measure_for

_NAMED_LINES = 10
_DRAWN_LINES = 1000
_DRAWN_BARS = 20
_DRAWN_OUTPUTS = 10  # as many as matplotlib has colours
_GROUPED_BARS = 60
_LENGTH = "length of a feature's coefficients"


def _draw_trace(rows: Sequence[Mapping[str, Any]], axes: Any) -> None:
    across = next(iter(rows[0]))
    marker = "o" if len(rows) <= 40 else None
    places = np.array([row[across] for row in rows])
    for name in ("primal", "gap", "energy", "objective"):
        if name in rows[0]:
            axes.plot(places, [row[name] for row in rows], marker=marker, markersize=4, label=name)
    if any(np.max(line.get_ydata()) > 0 for line in axes.lines):
        axes.set_yscale("log")
    set_levels(axes, places, across)
    axes.legend(frameon=False)


def _draw_path(model: SavedModel, axes: Any) -> None:
    rows, levels = model.linear.by_feature(), np.array(model.levels)
    peaks = np.zeros(rows.width)
    np.maximum.at(peaks, rows.columns, np.abs(rows.values))
    ranked = np.argsort(-peaks, kind="stable")[: min(np.count_nonzero(peaks), _DRAWN_LINES)]
    owners, order, lines = rows.owners(), np.argsort(levels), []
    for rank, column in enumerate(ranked):
        values, own = np.zeros(len(levels)), rows.columns == column
        values[owners[own]] = rows.values[own]
        style = {"zorder": 3} if rank < _NAMED_LINES else {"color": "0.75", "linewidth": 0.6}
        lines += axes.plot(levels[order], values[order], **style)
    axes.axhline(0, color="black", linewidth=0.6)
    set_levels(axes, levels, model.level_name or "")
    axes.set_ylabel("coefficient" if model.linear.outputs is None else _LENGTH)
    add_legend(axes, lines[:_NAMED_LINES], [model.name_of(column) for column in ranked[:_NAMED_LINES]])


def _draw_curve(curve: Columns, score_name: str, axes: Any) -> None:
    over, levels = next(iter(curve.items()))
    errors, spreads = curve["mean_error"], curve["standard_error"]
    shown = np.isfinite(errors)
    axes.errorbar(levels[shown], errors[shown], spreads[shown], fmt="o", markersize=3, ecolor="0.75")
    for name, point, style in (
        ("minimum", np.argmin(errors), "-"),
        ("one standard error", simplest_within_error(errors, spreads), "--"),
    ):
        label = f"{name}: {over} {levels[point]:.4g}, {curve['nonzeros'][point]:.0f} nonzeros"
        axes.axvline(levels[point], color="C3", linestyle=style, linewidth=1, label=label)
    set_levels(axes, levels, over)
    axes.set_ylabel(f"held-out {score_name}")
    axes.legend(framealpha=1.0)


def _draw_coefficients(model: SavedModel, axes: Any) -> None:
    """A bar for each feature and output, or for each feature alone if the outputs are too many."""
    outputs, count = model.linear.outputs or 1, len(model.linear.by_feature().values)
    is_grouped = 1 < outputs <= _DRAWN_OUTPUTS
    most = min(_DRAWN_BARS, _GROUPED_BARS // outputs) if is_grouped else _DRAWN_BARS
    names, table = leading_features(model, most)
    places, quantity = np.arange(len(names)), "coefficient"
    if is_grouped:
        height = 0.8 / outputs
        shifts = height * (np.arange(outputs) - (outputs - 1) / 2)
        bars = [axes.barh(places + shift, own, height) for shift, own in zip(shifts, table.T, strict=True)]
        for place in places[1:]:
            axes.axhline(place - 0.5, color="0.85", linewidth=0.6)
        if names:
            add_legend(axes, bars, list(map(str, model.output_names)))
    elif outputs > 1:
        quantity = _LENGTH
        axes.barh(places, np.hypot.reduce(table, axis=1))
    else:
        axes.barh(places, table[:, 0], color=["C0" if value > 0 else "C1" for value in table[:, 0]])
    name_rows(axes, names)
    axes.axvline(0, color="black", linewidth=0.6)
    shown = f"the largest {len(names)} of {count:,}" if count > len(names) else count
    things = "nonzero" if outputs == 1 else "features in use"
    axes.set_xlabel(f"{quantity} ({shown} {things}, of {model.linear.width:,})")


def _draw_responses(model: SavedModel, axes: Any) -> None:
    axes.bar(*np.unique(np.diff(model.linear.rows.starts), return_counts=True))
    axes.set(xlabel="nonzeros", ylabel="responses")
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _drawings(
    model: SavedModel, curve: Columns | None, measure: str, trace: Sequence[Mapping[str, Any]]
) -> dict[str, Callable[[Any], None]]:
    """The kinds of plot that this fit has, with its default first."""
    if not model.is_single:
        return {model.kind: partial(_draw_path if model.kind == "path" else _draw_responses, model)}
    drawings: dict[str, Callable[[Any], None]] = {}
    if curve is not None and model.kind == "cv":
        drawings["cv"] = partial(_draw_curve, curve, measure_for(measure, model.loss).title(model.loss))
    elif trace:
        drawings["convergence"] = partial(_draw_trace, trace)
    return drawings | {"coefficients": partial(_draw_coefficients, model)}


def plot(
    model: SavedModel,
    curve: Columns | None,
    measure: str,
    trace: Sequence[Mapping[str, Any]],
    kind: str | None,
    axes: Any,
    file: str | None,
) -> Any:
    check_plot(file)
    drawings = _drawings(model, curve, measure, trace)
    kind = next(iter(drawings)) if kind is None else kind
    if kind not in list(drawings):
        hint = " Pick a point with `lam` or `steps` for its coefficients." * (model.kind == "path")
        raise InputError(
            f"`kind` must be {' or '.join(map(repr, drawings))} for this fit, not {kind!r}.{hint}"
        )
    axes = new_figure(file is not None).subplots() if axes is None else axes
    drawings[kind](axes)
    return finish(axes, f"{model.solver}: {'cross-validation' if kind == 'cv' else kind}", file)
