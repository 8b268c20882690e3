"""Plots of a trace, a path or a validation curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit import Curve, Fit, InputError
from sparsefit.results import SavedModel
from sparsefit_cli.display.streams import printable

_NAMED_LINES = 10
_DRAWN_LINES = 1000


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path}: the name must end in .png, .svg or .pdf.")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib. Install sparsefit with its `plot` extra.")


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


def _draw_trace(axes: Any, rows: Sequence[Mapping[str, Any]]) -> None:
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


def _draw_path(axes: Any, model: SavedModel) -> None:
    rows, levels = model.linear.rows, np.array(model.levels)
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
    axes.set_ylabel("coefficient")
    names = [printable(model.name_of(column))[:40] for column in ranked[:_NAMED_LINES]]
    # The names are set afterwards, because matplotlib hides one with a leading underscore, and reads $ as
    # math.
    legend = axes.legend(
        lines[: len(names)], ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _draw_curve(axes: Any, curve: Curve, score_name: str) -> None:
    axes.errorbar(curve.levels, curve.mean_error, curve.standard_error, fmt="o", markersize=3, ecolor="0.75")
    for name, point, style in (
        ("minimum", curve.minimum, "-"),
        ("one standard error", curve.one_standard_error, "--"),
    ):
        label = f"{name}: {curve.over} {curve.levels[point]:.4g}, {curve.nonzeros[point]} nonzeros"
        axes.axvline(curve.levels[point], color="C3", linestyle=style, linewidth=1, label=label)
    _set_levels(axes, curve.levels, curve.over)
    axes.set_ylabel(f"held-out {score_name}")
    axes.legend(framealpha=1.0)


def save_plot(path: Path, fit: Fit, model: SavedModel, rows: Sequence[Mapping[str, Any]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, kind = figure.subplots(), fit.certificate.kind
    if fit.curve is not None:
        _draw_curve(axes, fit.curve, model.loss.score_name)
    elif kind == "path":
        _draw_path(axes, model)
    elif kind == "responses":
        counts = np.bincount(fit.points["nonzeros"])
        axes.bar(np.arange(len(counts)), counts)
        axes.set(xlabel="nonzeros", ylabel="responses")
    else:
        _draw_trace(axes, rows)
    subject = {"fit": "convergence", "path": "path", "cv": "cross-validation", "responses": "responses"}[kind]
    axes.set_title(f"{fit.certificate.solver}: {subject}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
