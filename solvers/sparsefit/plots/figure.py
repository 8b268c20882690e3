"""What every plot shares. Only a call that draws loads matplotlib, which is an extra."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sparsefit.errors import InputError
from sparsefit.results.tables import legible

POSITIVE = "C0"
NEGATIVE = "C1"
MUTED = "0.75"
MARK = "C3"  # of a line at a chosen value


def check_plot(file: str | Path | None) -> None:
    if file is not None and Path(file).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{str(file)!r}: a plot's name must end in .png, .svg or .pdf.")
    if find_spec("matplotlib") is None:
        raise InputError("a plot needs matplotlib. Install sparsefit with its `plot` extra.")


def new_figure(is_for_file: bool, width: float = 8.0, height: float = 4.5) -> Any:
    """pyplot shows its figures in a notebook or a window, but it also keeps them, and picks a backend."""
    if is_for_file:
        from matplotlib.figure import Figure

        return Figure(figsize=(width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def finish(axes: Any, title: str, file: str | None = None) -> Any:
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    if file is not None:
        axes.figure.savefig(file, dpi=120)
    return axes


def name_rows(axes: Any, names: Sequence[str]) -> None:
    """For bars at 0, 1, ..., from the top down."""
    axes.set_yticks(range(len(names)), list(map(legible, names)), parse_math=False)
    axes.invert_yaxis()


def set_levels(axes: Any, levels: Any, name: str) -> None:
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


def add_legend(axes: Any, handles: list[Any], names: list[str]) -> None:
    # The names are set afterwards, because matplotlib hides one with a leading underscore, and reads $ as
    # math.
    legend = axes.legend(
        handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=legible(name), parse_math=False)
