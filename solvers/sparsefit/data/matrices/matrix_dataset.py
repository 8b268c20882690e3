"""Make a Dataset of a ready matrix. Its values are not scanned: the first pass of a fit does that."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.data.matrices.matrix_file import (
    RESPONSE_KEYS,
    MatrixFile,
    has_targets,
    named_response,
    no_named_arrays,
    open_archive,
    read_matrix_file,
)
from sparsefit.data.matrices.named_arrays import NotNumbers
from sparsefit.data.row_values import RowValues, read_row_file
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck, Vector, as_text
from sparsefit.dataset import LABEL_INPUTS, PREDICTION_INPUTS, Dataset, InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.options import flag


def read_matrix_dataset(
    source: Source,
    kind: str,
    options: InputOptions,
    limit: int,
    spread: bool,
    check: ResponseCheck | None,
    recorded: Collection[str] = (),
) -> Dataset:
    """The `recorded` options were not given for this file, and are dropped if it lacks what they name."""
    options = replace(options, features=()) if "features" in recorded else options
    _refuse_table_options(source, options)
    archive = open_archive(source, kind)
    if "matrix" in recorded and not (archive and options.matrix and archive.key(options.matrix)):
        options = replace(options, matrix=None)
    file = read_matrix_file(source, kind, options.encoding, limit, spread, archive, options.matrix)
    if "target" in recorded and not has_targets(archive, options.target, file.group):
        options = replace(options, target=())
    width = file.matrix.shape[1]
    room = max(limit, default_memory_limit())

    def named_vector(option: str, name: str) -> Vector:
        labels = option in LABEL_INPUTS
        if archive and not archive.first_key([name], file.group) and not os.path.exists(name):
            raise InputError(
                f"{flag(option)} {name!r:.300}: is neither a file nor an array of {source.name}. "
                f"{archive.contents()}"
            )
        return file.vector((name,), room, labels) or read_row_file(
            name, flag(option), source, labels, options.decimal, may_be_table=option == "row_weights"
        )

    response = find_response(source, file, options, options.labels)
    if response is None and archive:
        raise InputError(
            f"{source.name}: has no response named y, b or Y. {archive.contents()} "
            "Name it with --target, or its file with --response."
        )
    if response is None:
        raise InputError(
            f"{source.name}: has no response. Name its file with --response, or save an .npz with A and y."
        )
    others = {option: named_vector(option, name) for option, name in options.row_inputs.items()}
    for vector in (response, *others.values()):
        file.require_rows(vector, f"the matrix in {source.name}")
    for vector in others.values():
        vector.require_finite()
    if "row_weights" in others and not options.labels:
        others["row_weights"] = others["row_weights"].in_order_of(response.names)
        response = response.seen_by(others["row_weights"])
    else:
        response.require_finite()
    values = RowValues(response, others)
    encoding: dict[str, Any] = {"kind": "matrix", "width": width}
    if file.index_base is not None:
        encoding["index_base"] = file.index_base
    for option, name in options.row_inputs.items():
        if option in PREDICTION_INPUTS and file.find(name):
            encoding[option] = name
    chosen = {"matrix": options.matrix, "target": None if options.response else list(options.target)}
    if any(chosen.values()):
        encoding["arrays"] = {option: name for option, name in chosen.items() if name}
    dataset = values.dataset(file.matrix, encoding, options, check)
    dataset.reading = options
    try:
        dataset.groups = _read_groups(file, room)
    except NotNumbers:
        # A saved workspace may well have a cell array of that name.
        dataset.notes.append(f"{source.name}: 'groups' is not an array of labels, and is not read.")
    return dataset


def find_response(source: Source, file: MatrixFile, options: InputOptions, labels: bool) -> Vector | None:
    rows, limit = file.matrix.shape[0], default_memory_limit()
    if options.response is not None:
        vector = read_row_file(
            options.response, "--response", source, labels, options.decimal, options.target
        )
        return vector.upright(rows)
    if not options.target:
        return file.response or file.vector(RESPONSE_KEYS, limit, labels)
    if file.archive is None:
        raise no_named_arrays(source, "--target")
    return named_response(file.archive, options.target, limit, labels, file.group, rows)


def _read_groups(file: MatrixFile, limit: int) -> Any:
    stored = file.find("groups")
    if stored is None:
        return None
    width = file.matrix.shape[1]
    if stored.size != width or max(stored.shape, default=1) != width:
        raise InputError(
            f"{stored.origin}: has shape {stored.shape}. It needs one label for each of {width} columns."
        )
    groups = np.ravel(stored.load_dense(limit))
    if groups.dtype.kind in "US":
        return as_text(stored.origin, groups)
    numbers = Vector.of_array(stored.origin, groups)
    numbers.require_finite()
    return groups if groups.dtype.kind in "iu" else numbers.as_labels()


def _refuse_table_options(source: Source, options: InputOptions) -> None:
    given = {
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
