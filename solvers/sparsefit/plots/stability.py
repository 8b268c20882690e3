"""The plot of a stability selection."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.plots.figure import MARK, MUTED, POSITIVE, check_plot, finish, name_rows, new_figure
from sparsefit.results.stability_file import Tally

_LEAST_BARS = 20
_MOST_BARS = 50
_RUNNERS_UP = 8  # shown below those that are selected
_BAR_INCHES = 0.2


def plot(tally: Tally, certificate: dict[str, Any], axes: Any, file: str | None) -> Any:
    check_plot(file)
    ranking, claims = tally.ranking(), certificate["stability"]
    chosen = int(tally.is_selected[ranking].sum())
    shown = ranking[: np.clip(chosen + _RUNNERS_UP, _LEAST_BARS, _MOST_BARS)]
    if axes is None:
        axes = new_figure(file is not None, height=max(3.0, 1.3 + _BAR_INCHES * len(shown))).subplots()
    colours = [POSITIVE if is_selected else MUTED for is_selected in tally.is_selected[shown]]
    axes.barh(range(len(shown)), tally.frequency[shown], color=colours)
    name_rows(axes, [tally.features[unit] for unit in shown])
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    cutoff = axes.axvline(claims["cutoff"], color=MARK, linestyle="--", linewidth=1)
    axes.legend([cutoff], [f"cutoff {claims['cutoff']:g}"], loc="lower right", framealpha=1.0)
    axes.set_xlim(0, 1)
    noun = "features" if certificate["solver"] == "lasso" else "groups"
    axes.set_xlabel(
        f"share of {len(tally.fits)} halves that selected it "
        f"(the first {len(shown)} of {tally.candidates:,} {noun})"
    )
    title = f"stability: {chosen:,} selected, at most {claims['bound']:.3g} expected to be false"
    missed = claims["halves_missed"]
    return finish(axes, title + f"\n{missed} of the halves' fits missed their target" * bool(missed), file)
