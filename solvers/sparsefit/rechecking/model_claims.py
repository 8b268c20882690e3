"""Checking that model.json names its coefficients, and encodes new rows, as the data and the options say."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.checker.claims import Figures, Findings
from sparsefit.data.vectors import label_key
from sparsefit.dataset import Dataset
from sparsefit.prediction import LinearModel
from sparsefit.rechecking.comparing import differences
from sparsefit.rechecking.subject import Subject
from sparsefit.results.saving import levels_of, loss_parameter

# The parts of a table's encoding that decide what its features are.
_MEANING = ("columns", "factors", "missing", "fills", "width")


def linear_failures(prefix: str, linear: LinearModel, has_intercept: bool) -> Iterator[str]:
    rows = linear.rows
    if linear.intercepts.any() and not has_intercept:
        yield f"{prefix}intercepts: must be 0, since the problem has none"
    # A table would hide a repeated column, which a prediction counts twice.
    if (np.diff(rows.owners() * rows.width + rows.columns) <= 0).any():
        yield f"{prefix}columns: must rise within each point"


def _is_other_form(recorded: dict[str, Any], found: dict[str, Any]) -> bool:
    """Whether the same numbers now come in a form that cannot have the same names: a matrix for a table, a
    table without its header, svmlight text for an array, or the reverse."""
    if (recorded["kind"], "columns" in recorded) not in (("table", True), ("matrix", False)):
        return False
    if recorded["kind"] != found["kind"]:
        return True
    if found["kind"] == "table":
        return bool(recorded["header"] != found["header"] and recorded["columns"] != found["columns"])
    return ("index_base" in recorded) != ("index_base" in found)


def check_model(subject: Subject, dataset: Dataset, figures: Figures) -> Findings:
    certificate, model = subject.certificate, subject.model
    options = certificate["problem"]["options"]
    level_name, levels = levels_of(certificate, figures)
    expected = {
        "status": certificate["status"],
        "loss_parameter": loss_parameter(options),
        "has_intercept": options["intercept"],
        "has_offset": options["offset"],
        "group_labels": options["group_labels"],
        "level_name": level_name,
        "levels": levels,
    }
    from_data = {
        "features": dataset.names,
        "responses": dataset.response_names,
        "labels": dataset.labels,
        "encoding": dataset.encoding,
    }
    findings = Findings(list(differences("model.json:loss", model.linear.loss, options["loss"])))
    if certificate["proved_zero"] is None:
        expected["undecided"] = expected["stand_ins"] = None
    # Arrays have no encoding, and spell a label as their type does.
    has_arrays = subject.is_from_arrays or dataset.is_frame or dataset.reading is None
    if has_arrays:
        labels = from_data.pop("labels")
        if list(map(label_key, labels or ())) != list(map(label_key, model.labels or ())):
            expected["labels"] = list(map(str, labels or ()))
    if has_arrays and all(encoding.get("header") for encoding in (model.encoding, dataset.encoding)):
        # A frame and its file may differ in layout and in their other columns, but not in these.
        expected["features"] = from_data.pop("features")
        for key in _MEANING:
            claimed, found = model.encoding.get(key), dataset.encoding.get(key)
            findings.failures += differences(f"model.json:encoding.{key}", claimed, found)
    # The same numbers may be saved in another style or under other names, and format 1 records neither.
    encoding = dataset.encoding
    for key in () if has_arrays else ("decimal_marks", "arrays"):
        claimed = model.encoding.get(key)
        if claimed != dataset.encoding.get(key):
            encoding = {name: value for name, value in encoding.items() if name != key}
            encoding |= {} if claimed is None else {key: claimed}
            from_data["encoding"] = encoding
            findings.unchecked += [] if claimed is None else [f"model.json:encoding.{key}"]
    if has_arrays or _is_other_form(model.encoding, dataset.encoding):
        differing = [name for name, value in from_data.items() if getattr(model, name) != value]
        findings.unchecked += [f"model.json:{name}" for name in differing]
    else:
        expected |= from_data
    for name, value in expected.items():
        findings.failures += differences(f"model.json:{name}", getattr(model, name), value)
    return findings
