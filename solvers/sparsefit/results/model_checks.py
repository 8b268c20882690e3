"""Whether the fields of a model.json, which may have been edited, suit one another.

Each function yields conditions, of which each may assume those before it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.losses import LOSSES
from sparsefit.results.kept import KEPT_NAMES
from sparsefit.results.model_file import SavedModel


def check_model(model: SavedModel) -> None:
    """Raise ValueError, with what is wrong."""
    for conditions, fault in (
        (_array_conditions, "its coefficients do not fit its features"),
        (_loss_conditions, "its loss is unknown, or does not suit its other fields"),
        (_level_conditions, "its level_weights do not fit its factors"),
        (_report_conditions, "its profile or stand_ins do not fit its coefficients"),
        (_kept_conditions, "its marks or kept fits do not fit its coefficients"),
    ):
        if not all(conditions(model)):
            raise ValueError(fault)


def _kept_conditions(model: SavedModel) -> Iterator[Any]:
    for name, kept in model.kept.items():
        yield name in KEPT_NAMES and bool(kept.levels) == (name == "path")
        yield kept.deviances is None or model.profile is not None
        own = model.kept_model(name)
        yield from kept.conditions()
        yield from _array_conditions(own)
        yield from _loss_conditions(own)
        yield from _report_conditions(own)
        yield not own.is_single or len(kept.linear.intercepts) == 1
    count = len(model.kept.get("path", model).levels)
    yield all(type(point) is int and 0 <= point < count for point in model.marks.values())


def _report_conditions(model: SavedModel) -> Iterator[Any]:
    linear, points = model.linear, len(model.linear.intercepts)
    if model.profile is not None:
        responses = points if model.kind == "responses" else 1
        yield from model.profile.conditions(
            linear.rows.used_columns() % linear.width, linear.width, points, responses
        )
    for members in model.stand_ins or ():
        yield model.is_single and len(members) > 1 and set(map(type, members)) == {int}
        yield (np.diff(members, prepend=-1, append=linear.width) > 0).all()


def _level_conditions(model: SavedModel) -> Iterator[Any]:
    weights = model.level_weights
    if weights is None:
        return
    factors = model.encoding["factors"]
    yield weights.keys() == factors.keys()
    for name, own in weights.items():
        yield len(own) == len(factors[name]["levels"]) and min(own) >= 0 and 0 < sum(own) < math.inf


def _loss_conditions(model: SavedModel) -> Iterator[Any]:
    yield model.linear.loss in LOSSES and isinstance(model.has_offset, bool)
    yield model.loss.has_labels == (model.labels is not None)
    yield model.loss.is_quadratic or not model.linear.is_complex
    if model.loss.has_output_for_each_label:
        yield len(model.output_names) == model.linear.outputs
    elif model.linear.outputs is not None:
        yield model.loss.is_quadratic and len(model.output_names) == (model.linear.shown_outputs or 1)
    else:
        yield model.labels is None or len(model.labels) == 2
    centres = model.linear.centres
    if model.loss.has_constant:
        yield centres is None and model.baseline is None
    else:
        yield (
            centres is not None and centres.shape == (len(model.linear.rows),) and np.isfinite(centres).all()
        )
    yield (model.loss.parameter_name is None) == (model.loss_parameter is None)
    yield model.loss_parameter is None or 0 < model.loss_parameter < math.inf


def _array_conditions(model: SavedModel) -> Iterator[Any]:
    rows, intercepts = model.linear.rows, model.linear.intercepts
    yield isinstance(rows.width, int) and 0 < rows.width < 2**31
    yield isinstance(model.status, str)
    yield rows.values.ndim == 1 and len(intercepts) > 0
    yield model.linear.shown_outputs is None or model.kind != "responses"
    yield rows.starts.shape == (len(intercepts) + 1,) and rows.columns.shape == rows.values.shape
    yield (rows.starts[0] == 0 and rows.starts[-1] == len(rows.values) and (np.diff(rows.starts) >= 0).all())
    yield ((rows.columns >= 0) & (rows.columns < rows.width)).all()
    yield np.isfinite(rows.values).all() and np.isfinite(intercepts).all()
    if model.features is not None:
        yield len(model.features) == model.linear.width
        yield model.dictionary is not None or set(map(type, model.features)) == {str}
    yield len(model.keys[1]) == len(intercepts)
