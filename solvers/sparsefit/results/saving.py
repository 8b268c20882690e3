"""From a fit to the files of its result folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.data.result_marks import CERTIFICATE
from sparsefit.dataset import Origin
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.registry import SOLVERS
from sparsefit.results.coefficients import coefficient_table
from sparsefit.results.csv_text import CsvText
from sparsefit.results.fitted import write_fitted
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns, write_table

if TYPE_CHECKING:
    from sparsefit.selection.curve import Curve

MODEL = "model.json"
INTERCEPT = "intercept.npy"
CURVE = "cv.csv"
FITTED = "fitted.npy"
# A stability selection has no model, and these files alone.
TALLY = "stability.json"
STABILITY_FILES = ("stability.csv", "halves.csv", TALLY)
# The first table of a result with several points holds each point's figures.
TABLES = {
    "fit": (),
    "path": ("path.csv", "events.csv"),
    "responses": ("responses.csv",),
    "cv": (CURVE, "folds.csv"),
}
ALL_NAMES = {CERTIFICATE, MODEL, "coefficients.csv", FITTED, *STABILITY_FILES}.union(*TABLES.values())
ARRAY_CONTAINERS = ("npy", "mat")
CONTAINERS = ("csv", "parquet", "npz", *ARRAY_CONTAINERS)
_LEADING = ("lambda", "nonzeros", "primal", "gap")


def file_names(kind: str, container: str, is_signal: bool = False) -> list[str]:
    if kind == "stability":
        return list(STABILITY_FILES)
    names = [f"coefficients.{container}", *[INTERCEPT] * (container == "npy"), MODEL, *TABLES[kind]]
    return names + [FITTED] * (is_signal and kind != "path")


def levels_of(certificate: dict[str, Any], points: Columns) -> tuple[str | None, list[float]]:
    """What a path runs over, and its value at each point."""
    if certificate["kind"] != "path":
        return None, []
    if SOLVERS[certificate["solver"]].is_pursuit:
        return "step", points["iterations"].tolist()
    return "lambda", points["lambda"].tolist()


def loss_parameter(options: dict[str, Any]) -> float | None:
    name = LOSSES[options["loss"]].parameter_name
    return None if name is None else options[name]


def require_distinct_names(origin: Origin) -> None:
    """The table of coefficients is keyed by name. A data frame's need not be distinct, as a file's must."""
    if "operator" in origin.encoding:
        return  # Atoms are named apart.
    for names in (["(intercept)", *(origin.names or ())], origin.response_names or []):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(
                f"the column name {repeated[0]!r} is repeated or reserved. Rename that column, and fit again."
            )


def _point_table(points: Columns, model: SavedModel) -> Columns:
    name, keys = model.keys
    # The intercept is with the coefficients.
    points = {column: values for column, values in points.items() if column != "intercept"}
    return {name: keys} | {column: points[column] for column in _LEADING if column in points} | points


def event_table(model: SavedModel) -> Columns:
    points, columns, enters = np.array(model.events, np.int64).reshape(-1, 3).T
    name, keys = model.keys
    return {
        name: keys[points],
        "feature": model.names_of(columns),
        "event": np.array(["leaves", "enters"], object)[enters],
    }


def curve_tables(curve: Curve) -> tuple[Columns, Columns]:
    numbers = {} if curve.folds is None else {"fold": curve.folds.ravel()}
    return curve.table(), curve.folding.splits.table() | numbers


def _tables(model: SavedModel, points: Columns, curve: Curve | None) -> list[Columns]:
    if curve is not None:
        return list(curve_tables(curve))
    if model.kind == "path":
        return [_point_table(points, model), event_table(model)]
    return [] if model.is_single else [_point_table(points, model)]


def _coefficient_writers(model: SavedModel, container: str, text: CsvText) -> list[Callable[[Path], None]]:
    if container not in ARRAY_CONTAINERS:
        return [lambda path: write_table(path, coefficient_table(model), text)]
    from sparsefit.results.coefficient_arrays import write_intercept, write_mat, write_npy

    writers = [write_npy, write_intercept] if container == "npy" else [write_mat]
    return [partial(write, model) for write in writers]


def result_writers(
    model: SavedModel, points: Columns, curve: Curve | None, container: str, text: CsvText
) -> dict[str, Callable[[Path], None]]:
    writers = [*_coefficient_writers(model, container, text), model.write]
    writers += [partial(write_table, columns=table, text=text) for table in _tables(model, points, curve)]
    names = file_names(model.kind, container, model.dictionary is not None)
    if model.dictionary is not None and FITTED in names:
        writers.append(partial(write_fitted, model.dictionary, model.linear, model.is_single))
    return dict(zip(names, writers, strict=True))
