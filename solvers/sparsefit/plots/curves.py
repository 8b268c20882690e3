"""The validation curve of a cross-validation, or one for each of several mixes."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.plots.figure import MARK, MUTED, set_levels
from sparsefit.results.tables import Columns
from sparsefit.selection.curve import simplest_within_error

_NAMED_MIXES = 10  # as many as matplotlib has colours


def _mark_choices(curve: Columns, over: str, color: str, axes: Any) -> None:
    errors = curve["mean_error"]
    for name, point, style in (
        ("minimum", errors.argmin(), "-"),
        ("one standard error", simplest_within_error(errors, curve["standard_error"]), "--"),
    ):
        level = curve[over][point]
        label = f"{name}: {over} {level:.4g}, {curve['nonzeros'][point]:.0f} nonzeros"
        axes.axvline(level, color=color, linestyle=style, linewidth=1, label=label)


def _draw_one(curve: Columns, axes: Any) -> None:
    over, shown = next(iter(curve)), np.isfinite(curve["mean_error"])
    points = (curve[name][shown] for name in (over, "mean_error", "standard_error"))
    axes.errorbar(*points, fmt="o", markersize=3, ecolor=MUTED)
    _mark_choices(curve, over, MARK, axes)
    set_levels(axes, curve[over], over)
    axes.legend(framealpha=1.0)


def _draw_mixes(curve: Columns, axes: Any) -> None:
    """Only the best has its standard errors, and its two choices marked."""
    ratios, errors = curve["l1_ratio"], curve["mean_error"]
    mixes, best = np.unique(ratios)[::-1], ratios[errors == errors.min()].max()
    for ratio in mixes.tolist():
        own = (ratios == ratio) & np.isfinite(errors)
        if ratio == best:
            style = {"label": f"l1_ratio {ratio:g} (chosen)", "linewidth": 2.5, "zorder": 3}
        else:
            style = {"label": f"l1_ratio {ratio:g}" if len(mixes) <= _NAMED_MIXES else None, "linewidth": 1.0}
        axes.plot(curve["lambda"][own], errors[own], **style)
    chosen = {name: column[(ratios == best) & np.isfinite(errors)] for name, column in curve.items()}
    errors, spreads = chosen["mean_error"], chosen["standard_error"]
    axes.fill_between(
        chosen["lambda"], errors - spreads, errors + spreads, color=MUTED, alpha=0.4, linewidth=0
    )
    _mark_choices(chosen, "lambda", "black", axes)
    set_levels(axes, curve["lambda"], "lambda")
    axes.legend(framealpha=1.0, fontsize="small")


def draw_curves(curve: Columns, score_name: str, axes: Any) -> None:
    if np.ptp(curve.get("l1_ratio", 1.0)):
        _draw_mixes(curve, axes)
    else:
        _draw_one(curve, axes)
    axes.set_ylabel(f"held-out {score_name}")
