"""Plots of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.plots.figure import MARK, MUTED, add_legend, check_plot, finish, new_figure, set_levels
from sparsefit.plots.mixes import draw_mixes
from sparsefit.plots.one_fit import draw_agreement, draw_coefficients, draw_fit, draw_trace, effect_label
from sparsefit.results.agreement import Agreement
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking
from sparsefit.results.tables import Columns
from sparsefit.selection.curve import simplest_within_error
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
        draw = draw_mixes if np.ptp(curve.get("l1_ratio", 1.0)) else _draw_curve
        drawings["cv"] = partial(draw, curve, measure_for(measure, model.loss).title(model.loss))
    drawings["coefficients"] = partial(draw_coefficients, model)
    drawings["fitted"] = lambda axes: draw_agreement(model, agreement(), axes)
    return drawings | ({"convergence": partial(draw_trace, trace)} if trace and model.kind == "fit" else {})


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
        kinds.insert(model.kind == "cv", "signal")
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
