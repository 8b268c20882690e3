"""Make a Dataset of a ready matrix. Its values are not scanned: the first pass of a fit does that."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.data.matrices.matrix_file import RESPONSE_KEYS, MatrixFile, read_matrix_file
from sparsefit.data.row_values import RowValues, read_row_file
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck, Vector, as_text
from sparsefit.dataset import LABEL_INPUTS, PREDICTION_INPUTS, Dataset, InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.options import flag


def read_matrix_dataset(
    source: Source, kind: str, options: InputOptions, limit: int, spread: bool, check: ResponseCheck | None
) -> Dataset:
    _refuse_table_options(source, options)
    file = read_matrix_file(source, kind, options.encoding, limit, spread)
    rows, width = file.matrix.shape
    room = max(limit, default_memory_limit())

    def named_vector(option: str, name: str) -> Vector:
        labels = option in LABEL_INPUTS
        return file.vector((name,), room, labels) or read_row_file(
            name, flag(option), source, labels, options.decimal
        )

    response = find_response(source, file, options, options.labels)
    if response is None:
        raise InputError(
            f"{source.name}: has no response. Name its file with --response, or save an .npz with A and y."
        )
    values = RowValues(
        response, {option: named_vector(option, name) for option, name in options.row_inputs.items()}
    )
    for vector in (response, *values.others.values()):
        vector.require_rows(rows, f"the matrix in {source.name}")
        vector.require_finite()
    encoding: dict[str, Any] = {"kind": "matrix", "width": width}
    if file.index_base is not None:
        encoding["index_base"] = file.index_base
    for option, name in options.row_inputs.items():
        if option in PREDICTION_INPUTS and file.archive and file.archive.find(name):
            encoding[option] = name
    dataset = values.dataset(file.matrix, encoding, options, check)
    dataset.groups = _read_groups(file, room)
    return dataset


def find_response(source: Source, file: MatrixFile, options: InputOptions, labels: bool) -> Vector | None:
    if options.response is not None:
        return read_row_file(options.response, "--response", source, labels, options.decimal, options.target)
    return file.response or file.vector(RESPONSE_KEYS, default_memory_limit(), labels)


def _read_groups(file: MatrixFile, limit: int) -> Any:
    stored = file.archive.find("groups") if file.archive else None
    if stored is None:
        return None
    width = file.matrix.shape[1]
    if stored.size != width or max(stored.shape, default=1) != width:
        raise InputError(
            f"{stored.origin}: has shape {stored.shape}. It needs one label for each of {width} columns."
        )
    groups = np.ravel(stored.load(limit))
    if groups.dtype.kind in "US":
        return as_text(stored.origin, groups)
    numbers = Vector.of_array(stored.origin, groups)
    numbers.require_finite()
    return groups if groups.dtype.kind in "iu" else numbers.as_labels()


def _refuse_table_options(source: Source, options: InputOptions) -> None:
    given = {
        "--target": options.target and options.response is None,
        "--features": options.features,
        "--drop": options.drop,
        "--categorical": options.categorical,
        "--id": options.id,
        "--missing": options.missing != "error",
    }
    for option, value in given.items():
        if value:
            raise InputError(
                f"{source.name}: is a matrix, and {option} applies only to tables. Leave it out."
            )
