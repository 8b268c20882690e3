"""The validation curves of a cross-validation over several mixes."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.plots.figure import MUTED, set_levels
from sparsefit.results.tables import Columns
from sparsefit.selection.curve import simplest_within_error

_NAMED_MIXES = 10  # as many as matplotlib has colours


def draw_mixes(curve: Columns, score_name: str, axes: Any) -> None:
    """A line for each mix. Only the best has its standard errors, and its two choices marked."""
    ratios, errors, spreads = curve["l1_ratio"], curve["mean_error"], curve["standard_error"]
    mixes, best = np.unique(ratios)[::-1], ratios[errors == errors.min()].max()
    for ratio in mixes.tolist():
        own = (ratios == ratio) & np.isfinite(errors)
        is_named = ratio == best or len(mixes) <= _NAMED_MIXES
        label = f"l1_ratio {ratio:g}" + " (chosen)" * bool(ratio == best) if is_named else None
        emphasis = {"linewidth": 2.5, "zorder": 3} if ratio == best else {"linewidth": 1.0}
        axes.plot(curve["lambda"][own], errors[own], label=label, **emphasis)
    own = (ratios == best) & np.isfinite(errors)
    levels, errors, spreads = curve["lambda"][own], errors[own], spreads[own]
    axes.fill_between(levels, errors - spreads, errors + spreads, color=MUTED, alpha=0.4, linewidth=0)
    for name, point, style in (
        ("minimum", errors.argmin(), "-"),
        ("one standard error", simplest_within_error(errors, spreads), "--"),
    ):
        label = f"{name}: lambda {levels[point]:.4g}, {curve['nonzeros'][own][point]:.0f} nonzeros"
        axes.axvline(levels[point], color="black", linestyle=style, linewidth=1, label=label)
    set_levels(axes, curve["lambda"], "lambda")
    axes.set_ylabel(f"held-out {score_name}")
    axes.legend(framealpha=1.0, fontsize="small")
