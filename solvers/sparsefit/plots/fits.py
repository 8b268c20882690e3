"""Plots of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.plots.curves import draw_curves
from sparsefit.plots.figure import MARK, MUTED, add_legend, check_plot, finish, new_figure, set_levels
from sparsefit.plots.one_fit import draw_agreement, draw_coefficients, draw_fit, draw_trace, effect_label
from sparsefit.results.agreement import Agreement
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking
from sparsefit.results.tables import Columns
from sparsefit.selection.measures import measure_for

_NAMED_LINES = 10
_DRAWN_LINES = 1000
_TITLES = {"cv": "cross-validation", "fitted": "fitted against observed"}


def _draw_path(model: SavedModel, axes: Any) -> None:
    ranking, rows, levels = Ranking(model), model.linear.by_feature(), np.array(model.levels)
    effects, ranked = ranking.effects(rows), ranking.leading_columns(_DRAWN_LINES)
    ranked[:_NAMED_LINES] = ranking.together(ranked[:_NAMED_LINES])
    owners, order, lines = rows.owners(), np.argsort(levels), []
    for rank, column in enumerate(ranked):
        values, own = np.zeros(len(levels)), rows.columns == column
        values[owners[own]] = effects[own]
        style = {"zorder": 3} if rank < _NAMED_LINES else {"color": MUTED, "linewidth": 0.6}
        lines += axes.plot(levels[order], values[order], **style)
    axes.axhline(0, color="black", linewidth=0.6)
    for place, (name, point) in enumerate(model.marks.items()):
        axes.axvline(levels[point], color=MARK, linestyle="--" if place else "-", linewidth=1)
        axes.text(
            levels[point],
            0.99 - 0.05 * place,
            f" {name}",
            color=MARK,
            va="top",
            parse_math=False,
            transform=axes.get_xaxis_transform(),
        )
    set_levels(axes, levels, model.level_name or "")
    axes.set_ylabel(effect_label(model, is_length=model.linear.outputs is not None))
    add_legend(axes, lines[:_NAMED_LINES], [model.name_of(column) for column in ranked[:_NAMED_LINES]])


def _draw_responses(model: SavedModel, axes: Any) -> None:
    axes.bar(*np.unique(np.diff(model.linear.shown_rows.starts), return_counts=True))
    axes.set(xlabel="nonzeros", ylabel="responses")
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _drawings(
    model: SavedModel,
    curve: Columns | None,
    measure: str,
    trace: Sequence[Mapping[str, Any]],
    agreement: Callable[[], list[Agreement] | None],
) -> dict[str, Callable[[Any], None]]:
    """The kinds of plot that this fit has on one pair of axes, with its default first."""
    if not model.is_single:
        return {model.kind: partial(_draw_path if model.kind == "path" else _draw_responses, model)}
    drawings: dict[str, Callable[[Any], None]] = {}
    if curve is not None and model.kind == "cv":
        drawings["cv"] = partial(draw_curves, curve, measure_for(measure, model.loss).title(model.loss))
    drawings["coefficients"] = partial(draw_coefficients, model)
    drawings["fitted"] = lambda axes: draw_agreement(model, agreement(), axes)
    if trace and model.kind == "fit":
        drawings["convergence"] = partial(draw_trace, trace)
    return drawings


def plot(
    model: SavedModel,
    curve: Columns | None,
    measure: str,
    trace: Sequence[Mapping[str, Any]],
    agreement: Callable[[], list[Agreement] | None],
    samples: Any,
    kind: str | None,
    axes: Any,
    file: str | None,
) -> Any:
    check_plot(file)
    drawings = _drawings(model, curve, measure, trace, agreement)
    kinds = list(drawings)
    if model.is_single and axes is None:
        kinds.insert(kinds.index("coefficients"), "fit")
    if model.dictionary is not None and model.kind != "path" and axes is None:
        kinds.insert(1 if model.kind == "cv" else 0, "signal")
    kind = kinds[0] if kind is None else kind
    if kind not in kinds:
        hint = " Pick a point with `lam` or `steps` for its coefficients." * (model.kind == "path")
        raise InputError(f"`kind` must be {' or '.join(map(repr, kinds))} for this fit, not {kind!r}.{hint}")
    if kind == "signal":
        from sparsefit.plots.signal import draw_signal

        return draw_signal(model, samples, file)
    if kind == "fit":
        return draw_fit(model, agreement(), trace if "convergence" in drawings else (), file)
    axes = new_figure(file is not None).subplots() if axes is None else axes
    drawings[kind](axes)
    return finish(axes, f"{model.solver}: {_TITLES.get(kind, kind)}", file)
