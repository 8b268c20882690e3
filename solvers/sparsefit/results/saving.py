"""From a fit to the files of its result folder."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.data.dataset import Dataset
from sparsefit.fit import Fit
from sparsefit.losses import LOSSES
from sparsefit.registry import SOLVERS
from sparsefit.results.coefficients import coefficient_table
from sparsefit.results.csv_text import CsvText
from sparsefit.results.folder import CERTIFICATE
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns, write_table

MODEL = "model.json"
# The first table of a result with several points holds each point's figures.
TABLES = {
    "fit": (),
    "path": ("path.csv", "events.csv"),
    "responses": ("responses.csv",),
    "cv": ("cv.csv", "folds.csv"),
}
ALL_NAMES = {CERTIFICATE, MODEL, "coefficients.csv"}.union(*TABLES.values())
_LEADING = ("lambda", "nonzeros", "primal", "gap")


def file_names(kind: str, container: str) -> list[str]:
    return [f"coefficients.{container}", MODEL, *TABLES[kind]]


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


def saved_model(fit: Fit, certificate: dict[str, Any], dataset: Dataset) -> SavedModel:
    options = certificate["problem"]["options"]
    level_name, levels = levels_of(certificate, fit.points)
    undecided = (
        None if certificate["proved_zero"] is None or fit.undecided is None else fit.undecided.tolist()
    )
    return SavedModel(
        linear=fit.model,
        solver=certificate["solver"],
        kind=certificate["kind"],
        status=certificate["status"],
        loss_parameter=loss_parameter(options),
        has_intercept=options["intercept"],
        has_offset=options["offset"],
        features=dataset.names,
        responses=dataset.response_names,
        labels=dataset.labels,
        level_name=level_name,
        levels=levels,
        group_labels=options["group_labels"],
        undecided=undecided,
        encoding=dataset.encoding,
    )


def _point_table(fit: Fit, model: SavedModel) -> Columns:
    points, (name, keys) = fit.points, model.keys
    del points["intercept"]  # It is with the coefficients.
    return {name: keys} | {column: points[column] for column in _LEADING if column in points} | points


def event_table(model: SavedModel) -> Columns:
    points, columns, enters = np.array(model.events, np.int64).reshape(-1, 3).T
    name, keys = model.keys
    return {
        name: keys[points],
        "feature": model.names_of(columns),
        "event": np.array(["leaves", "enters"], object)[enters],
    }


def _tables(fit: Fit, model: SavedModel) -> list[Columns]:
    curve = fit.curve
    if curve is not None:
        return [curve.table(), {"row": np.arange(1, len(curve.folds) + 1), "fold": curve.folds}]
    if model.kind == "path":
        return [_point_table(fit, model), event_table(model)]
    return [] if model.is_single else [_point_table(fit, model)]


def result_writers(
    fit: Fit, model: SavedModel, container: str, text: CsvText
) -> dict[str, Callable[[Path], None]]:
    writers: list[Callable[[Path], None]] = [
        lambda path: write_table(path, coefficient_table(model), text),
        model.write,
    ]
    writers += [partial(write_table, columns=table, text=text) for table in _tables(fit, model)]
    return dict(zip(file_names(model.kind, container), writers, strict=True))
