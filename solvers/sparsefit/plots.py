"""Plots of a fit. Only a call that draws loads matplotlib, which is an extra."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.results.coefficients import leading_features
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns, legible
from sparsefit.selection.cross_validation import simplest_within_error
from sparsefit.selection.measures import measure_for

_NAMED_LINES = 10
_DRAWN_LINES = 1000
_DRAWN_BARS = 20
_DRAWN_OUTPUTS = 10  # as many as matplotlib has colours
_GROUPED_BARS = 60
_LENGTH = "length of a feature's coefficients"
_FIGURE: dict[str, Any] = {"figsize": (8, 4.5), "layout": "constrained"}


def check_plot(file: str | Path | None) -> None:
    if file is not None and Path(file).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{str(file)!r}: a plot's name must end in .png, .svg or .pdf.")
    if find_spec("matplotlib") is None:
        raise InputError("a plot needs matplotlib. Install sparsefit with its `plot` extra.")


def _set_levels(axes: Any, levels: Any, name: str) -> None:
    axes.set_xlabel(name)
    if name != "lambda":
        axes.xaxis.get_major_locator().set_params(integer=True)
        return
    positive = levels[levels > 0]
    if len(positive) == len(levels):
        axes.set_xscale("log")
    elif len(positive):
        axes.set_xscale("symlog", linthresh=positive.min())
    axes.invert_xaxis()


def _draw_trace(rows: Sequence[Mapping[str, Any]], axes: Any) -> None:
    across = next(iter(rows[0]))
    marker = "o" if len(rows) <= 40 else None
    places = np.array([row[across] for row in rows])
    for name in ("primal", "gap", "energy", "objective"):
        if name in rows[0]:
            axes.plot(places, [row[name] for row in rows], marker=marker, markersize=4, label=name)
    if any(np.max(line.get_ydata()) > 0 for line in axes.lines):
        axes.set_yscale("log")
    _set_levels(axes, places, across)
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
    _set_levels(axes, levels, model.level_name or "")
    axes.set_ylabel("coefficient" if model.linear.outputs is None else _LENGTH)
    _add_legend(axes, lines[:_NAMED_LINES], [model.name_of(column) for column in ranked[:_NAMED_LINES]])


def _add_legend(axes: Any, handles: list[Any], names: list[str]) -> None:
    # The names are set afterwards, because matplotlib hides one with a leading underscore, and reads $ as
    # math.
    legend = axes.legend(
        handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=legible(name), parse_math=False)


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
    _set_levels(axes, levels, over)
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
            _add_legend(axes, bars, list(map(str, model.output_names)))
    elif outputs > 1:
        quantity = _LENGTH
        axes.barh(places, np.hypot.reduce(table, axis=1))
    else:
        axes.barh(places, table[:, 0], color=["C0" if value > 0 else "C1" for value in table[:, 0]])
    axes.set_yticks(places, list(map(legible, names)), parse_math=False)
    axes.invert_yaxis()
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


def _new_axes(is_for_file: bool) -> Any:
    """pyplot shows its figures in a notebook or a window, but it also keeps them, and picks a backend."""
    if is_for_file:
        from matplotlib.figure import Figure

        return Figure(**_FIGURE).subplots()
    from matplotlib import pyplot

    return pyplot.figure(**_FIGURE).subplots()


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
    axes = _new_axes(file is not None) if axes is None else axes
    drawings[kind](axes)
    axes.set_title(f"{model.solver}: {'cross-validation' if kind == 'cv' else kind}")
    axes.spines[["top", "right"]].set_visible(False)
    if file is not None:
        axes.figure.savefig(file, dpi=120)
    return axes
