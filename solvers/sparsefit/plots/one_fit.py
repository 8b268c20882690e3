"""The plots of one fit: its effects, its fitted values and its convergence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, from_pairs
from sparsefit.errors import InputError
from sparsefit.plots.figure import (
    MUTED,
    NEGATIVE,
    POSITIVE,
    add_legend,
    finish,
    name_rows,
    new_figure,
    set_levels,
)
from sparsefit.results.agreement import MOST_OUTPUTS, Agreement
from sparsefit.results.coefficients import coefficients_on
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking

_DRAWN_FEATURES = 20
# If there is no room for all, a group or factor has a few of its columns that rival its greatest.
_DRAWN_MEMBERS = 4
_LEAST_SHARE = 0.25
_GROUPED_BARS = 60
_LEAST_TRACE_ROWS = 3


def effect_label(model: SavedModel, is_length: bool) -> str:
    size = "length of the coefficients" if is_length else "coefficient"
    if model.linear.is_complex and not (is_length and model.linear.shown_outputs):
        size = "modulus of the coefficient"
    if model.profile is None:
        return size
    return f"{size} \N{MULTIPLICATION SIGN} {'sd' if model.profile.is_centred else 'rms'} of the column"


def draw_trace(rows: Sequence[Mapping[str, Any]], axes: Any) -> None:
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


def _leading_terms(model: SavedModel, most: int) -> list[Indices]:
    """The columns to draw of each term, `most` in all."""
    ranking = Ranking(model)
    is_crowded, parts = len(model.linear.by_feature().columns) > most, []
    for term in islice(ranking.terms(), most):
        sizes = ranking.sizes[term.columns]
        own = term.columns[sizes >= _LEAST_SHARE * sizes[0]][:_DRAWN_MEMBERS] if is_crowded else term.columns
        if most > 0:
            parts.append(own[:most])
            most -= len(own)
    return parts


def _draw_bars(model: SavedModel, effects: Floats, is_grouped: bool, axes: Any) -> None:
    places, outputs = np.arange(len(effects)), effects.shape[1]
    if is_grouped:
        height = 0.8 / outputs
        shifts = height * (np.arange(outputs) - (outputs - 1) / 2)
        bars = [axes.barh(places + shift, own, height) for shift, own in zip(shifts, effects.T, strict=True)]
        if len(effects):
            add_legend(axes, bars, list(map(str, model.output_names)))
    elif outputs > 1:
        axes.barh(places, np.hypot.reduce(effects, axis=1), color=POSITIVE)
    else:
        axes.barh(places, effects[:, 0], color=[POSITIVE if own > 0 else NEGATIVE for own in effects[:, 0]])


def draw_coefficients(model: SavedModel, axes: Any) -> None:
    """A bar for each feature and output, or for each feature alone if the outputs are too many."""
    outputs, count = model.linear.shown_outputs or 1, len(model.linear.by_feature().values)
    is_grouped = 1 < outputs <= MOST_OUTPUTS
    parts = _leading_terms(model, min(_DRAWN_FEATURES, _GROUPED_BARS // outputs if is_grouped else count))
    columns = np.concatenate([np.zeros(0, np.int64), *parts])
    table = coefficients_on(model, columns)
    effects = table
    if model.linear.is_complex:
        table = from_pairs(table.T).T
        effects = np.abs(table)
    effects = effects if model.profile is None else effects * model.profile.spreads_of(columns)[:, None]
    _draw_bars(model, effects, is_grouped, axes)
    name_rows(axes, model.names_of(columns).tolist())
    if is_grouped or len(parts) < len(columns):
        for end in np.cumsum([len(part) for part in parts[:-1]]):
            axes.axhline(end - 0.5, color="0.88", linewidth=0.6)
    if outputs == 1 and model.profile is not None and len(columns):
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(range(len(columns)), [f"{value:.4g}" for value in table[:, 0]], color="0.35")
        beside.set_ylabel("coefficient", color="0.35")
        beside.tick_params(length=0)
        beside.spines["right"].set_visible(False)
    if count:
        axes.axvline(0, color="black", linewidth=0.6)
        axes.xaxis.get_major_locator().set_params(nbins=5)
    else:
        axes.set_xticks([])
        axes.text(0.5, 0.5, "no feature is selected", ha="center", transform=axes.transAxes)
    shown = f"{len(columns)} of the {count:,}" if count > len(columns) else f"{count:,}"
    label = effect_label(model, is_length=outputs > 1 and not is_grouped)
    axes.set_xlabel(f"{label}\n({shown} selected, of {model.linear.width:,} features)")


def draw_agreement(model: SavedModel, agreements: list[Agreement] | None, axes: Any) -> None:
    if agreements is None:
        raise InputError(
            "`kind` 'fitted' needs a finished fit that still has its data: not a saved or a detached one, "
            "nor a point of a path."
        )
    lines, is_several = [], len(agreements) > 1
    for output, own in enumerate(agreements):
        if own.rows is not None:
            color = f"C{output}" if is_several else MUTED
            axes.plot(*own.rows, ".", markersize=4, alpha=0.3 if is_several else 0.7, color=color)
        lines += axes.plot(*own.bins, "o-", markersize=4, linewidth=1, color=f"C{output}", zorder=3)
    axes.xaxis.get_major_locator().set_params(nbins=5)
    if not model.loss.is_sum_over_rows:
        axes.set_xscale("log", base=2)
        axes.set_yscale("log", base=2, nonpositive="mask")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    across, up = axes.get_xlim(), axes.get_ylim()
    # Fitted values that hardly vary are shown on the scale of the observed ones.
    ends = min(across[0], up[0]), max(across[1], up[1])
    axes.plot(ends, ends, color="black", linewidth=0.6)
    axes.set(xlim=across if np.ptp(across) > np.ptp(up) / 100 else ends, ylim=ends)
    if model.loss.has_labels:
        axes.set(xlabel="fitted probability, by tenths of the rows", ylabel="observed share")
    elif not model.loss.is_sum_over_rows:
        axes.set(xlabel="fitted relative hazard, by tenths of the rows", ylabel="observed relative hazard")
    else:
        axes.set(xlabel="fitted, with the means of tenths of the rows", ylabel="observed")
    if is_several:
        add_legend(axes, lines, model.part_names[: len(lines)])


def draw_fit(
    model: SavedModel,
    agreements: list[Agreement] | None,
    trace: Sequence[Mapping[str, Any]],
    file: str | None,
) -> Any:
    """Return the coefficients' axes. What else there is to draw goes to their right."""
    panels = {}
    if agreements is not None and model.profile is not None:
        share = model.profile.explained[0]
        title = f"{share:.1%} of the deviance explained" if np.isfinite(share) else "fitted against observed"
        panels[title] = partial(draw_agreement, model, agreements)
    if len(trace) >= _LEAST_TRACE_ROWS:
        panels["convergence"] = partial(draw_trace, trace)
    figure = new_figure(file is not None, 12 if panels else 8, 6 if len(panels) > 1 else 5)
    grid = figure.add_gridspec(
        max(len(panels), 1), 1 + bool(panels), height_ratios=[5, 2][: len(panels) or 1]
    )
    axes = figure.add_subplot(grid[:, 0])
    draw_coefficients(model, axes)
    for place, (title, draw) in enumerate(panels.items()):
        beside = figure.add_subplot(grid[place, 1])
        draw(beside)
        finish(beside, title)
    return finish(axes, f"{model.solver}: coefficients", file)
