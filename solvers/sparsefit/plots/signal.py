"""The plot of a fit with a dictionary: the signal, its fit and the atoms."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.operators.dictionary import Dictionary
from sparsefit.operators.family import Family
from sparsefit.plots.figure import MUTED, POSITIVE, finish, new_figure
from sparsefit.results.fitted import fitted_signal
from sparsefit.results.model_file import SavedModel

_MOST_FAMILIES = 4
_MOST_MARKED = 1000  # samples or atoms that get a dot of their own
_UNSEEN_SHARE = 1e-3  # of a signal's size: no plot would show an imaginary part under this
_DECADES = 4  # of the coefficients' sizes that the colours span


def _shown(values: Any, is_complex: bool) -> Floats:
    """A complex signal is shown by its modulus. A real one's fit has an imaginary part of no interest."""
    return np.abs(values) if is_complex else values.real


def _draw_vector(seen: Floats | None, seen_name: str, fitted: Floats, axes: Any) -> None:
    width = 1.0 if len(fitted) <= 4 * _MOST_MARKED else 0.4
    if seen is not None and np.isnan(seen).any():
        size = 4 if np.isfinite(seen).sum() <= _MOST_MARKED else 1
        axes.plot(seen, ".", color="0.3", markersize=size, label=seen_name, zorder=3 if size > 1 else 1)
    elif seen is not None:
        axes.plot(seen, color=MUTED, linewidth=1.5 * width, label=seen_name)
    axes.plot(fitted, color=POSITIVE, linewidth=width, label="fitted")
    axes.set(xlabel="sample", xlim=(-0.5, len(fitted) - 0.5))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _size_colours(sizes: Floats) -> dict[str, Any]:
    top = sizes.max(initial=0.0) or 1.0
    least = max(sizes[sizes > 0].min(initial=top), top / 10**_DECADES)
    return {"cmap": "viridis_r", "norm": "log", "vmin": min(least, top / 100), "vmax": top}


def _add_scale(colours: Any, axes: Any, width: float) -> None:
    axes.figure.colorbar(colours, axes.inset_axes((1 + width, 0, width, 1)), label="size").minorticks_off()


def _draw_vector_atoms(family: Family, columns: Indices, values: Any, axes: Any) -> None:
    places, is_complex = family.places(columns), np.iscomplexobj(values)
    if len(places) == 1:
        heights = np.abs(values) if is_complex else values
        is_few = len(columns) <= _MOST_MARKED
        axes.vlines(places[0], 0, heights, color=POSITIVE, linewidth=1 if is_few else 0.4)
        axes.plot(places[0], heights, "o", color=POSITIVE, markersize=3 * is_few)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_ylabel("modulus" if is_complex else "coefficient")
    else:
        order = np.argsort(np.abs(values))  # The greatest are drawn last.
        sizes = np.abs(values)[order]
        dots = axes.scatter(*(own[order] for own in places), s=12, c=sizes, **_size_colours(sizes))
        _add_scale(dots, axes, 0.015)
        axes.set_ylabel(family.place_names[1])
        axes.yaxis.get_major_locator().set_params(integer=places[1].dtype.kind == "i")
    axes.set_xlabel(family.place_names[0])
    if family.place_names[0] == "sample":
        axes.set_xlim(-0.5, family.size - 0.5)


def _draw_image_atoms(family: Family, columns: Indices, values: Any, axes: Any) -> None:
    sizes = np.full(family.layout, np.nan)
    sizes.flat[columns] = np.abs(values)
    image = axes.imshow(sizes, interpolation="nearest", **_size_colours(np.abs(values)))
    _add_scale(image, axes, 0.04)


def _draw_images(seen: Floats | None, seen_name: str, fitted: Floats, panels: list[Any]) -> None:
    """On one scale. A sample that was not seen is left in the colour of the background."""
    low, high = fitted.min(), fitted.max()
    if seen is not None:
        low, high = min(low, np.nanmin(seen)), max(high, np.nanmax(seen))
        panels[0].set_facecolor("lightsteelblue")
        panels[0].imshow(seen, cmap="gray", vmin=low, vmax=high)
        panels[0].set_title(seen_name)
    panels[-1].imshow(fitted, cmap="gray", vmin=low, vmax=high)


def _leading_families(dictionary: Dictionary, used: Indices) -> list[tuple[str, Family, Any, Indices]]:
    """Each with its label, and its atoms' places in `used` and in the family. Those with none come last."""
    labelled = zip(dictionary.names.labels, dictionary.split(used), strict=True)
    families = [(label, family, places, columns) for label, (family, places, columns) in labelled]
    return sorted(families, key=lambda own: len(own[-1]) == 0)[:_MOST_FAMILIES]


def draw_signal(model: SavedModel, response: Any, file: str | None) -> Any:
    """Of the first channel. `response` is None for a fit that was loaded. Return the fit's axes."""
    dictionary, linear = model.dictionary, model.linear.take(0)
    assert dictionary is not None
    samples, rows = dictionary.samples, linear.by_shown_output()
    fitted = fitted_signal(dictionary, linear, is_one_point=False)[..., 0]
    seen = None if response is None else response.reshape(len(response), -1)[:, 0]
    if not linear.is_complex and linear.outputs is None:
        fitted = linear.mean(fitted)
    telling = fitted if seen is None or samples.domain else seen
    is_complex = bool(np.abs(telling.imag).max() > _UNSEEN_SHARE * np.abs(telling).max())
    if seen is not None:
        seen = samples.restore(seen) if samples.domain else samples.spread(seen, np.nan)
        seen = _shown(seen, is_complex)
    seen_name = "zero-filled" if samples.domain else "signal" if samples.mask is None else "seen"
    fitted, coefficients = _shown(fitted, is_complex), rows.dense(0)
    used = np.flatnonzero(coefficients)
    families = _leading_families(dictionary, used)
    if fitted.ndim == 1:
        figure = new_figure(file is not None, 9, 2.6 + 1.9 * len(families))
        axes, *panels = figure.subplots(1 + len(families), height_ratios=[3] + [2] * len(families))
        _draw_vector(seen, seen_name, fitted, axes)
    else:
        images = 1 + (seen is not None)
        count = images + len(families)
        panels = list(new_figure(file is not None, 3.4 * count + 0.6, 3.6).subplots(1, count))
        _draw_images(seen, seen_name, fitted, panels[:images])
        axes, panels = panels[images - 1], panels[images:]
    for panel, (label, family, places, columns) in zip(panels, families, strict=True):
        draw = _draw_vector_atoms if fitted.ndim == 1 else _draw_image_atoms
        draw(family, columns, coefficients[used[places]], panel)
        finish(panel, f"{label}: {len(columns):,} of {family.width:,} atoms")
    channels = model.linear.shown_intercepts.size
    notes = ", in modulus" * is_complex + f", channel 1 of {channels}" * (channels > 1)
    return finish(axes, f"{model.solver}: fitted{notes}", file)
