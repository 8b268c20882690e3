"""A result's coefficients as plain arrays, for NumPy and for MATLAB, in place of their table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from sparsefit.arrays import Floats
from sparsefit.data.formats import detect_format
from sparsefit.data.matrices.matrix_file import open_archive
from sparsefit.data.matrices.numpy_files import read_header
from sparsefit.data.result_marks import result_files
from sparsefit.data.source import Source, open_source
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import default_memory_limit
from sparsefit.results.coefficients import key_columns
from sparsefit.results.model_file import SavedModel
from sparsefit.results.saving import INTERCEPT
from sparsefit.solutions import SparseRows

NPY, MAT = "coefficients.npy", "coefficients.mat"
# Past this many entries a MAT-file has a sparse matrix. A full one is written from memory, and ends at 2 GB.
_MOST_FULL_ENTRIES = 10**6
# SciPy would write the time here, and two runs would differ.
_MAT_HEADER = b"MATLAB 5.0 MAT-file, written by sparsefit".ljust(116)


def _leading_shape(model: SavedModel) -> tuple[int, ...]:
    """An axis for the points and one for the outputs, where there are several."""
    return model.linear.shown_intercepts.shape[model.is_single :]


def write_npy(model: SavedModel, path: Path) -> None:
    """Row by row, since a long path may be far larger with its zeros than without."""
    rows = model.linear.by_shown_output()
    shape = (*_leading_shape(model), rows.width)
    with path.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(rows.values.dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        file.writelines((rows.dense(row) + 0.0).data for row in range(len(rows)))


def write_intercept(model: SavedModel, path: Path) -> None:
    np.save(path, model.linear.shown_intercepts.reshape(_leading_shape(model)) + 0.0)


def _levels(model: SavedModel) -> dict[str, Floats]:
    """A path's lambda or step, for each column of `coef`."""
    name = model.level_name
    return {} if name is None else {name: key_columns(model)[name].astype(np.float64)[None]}


def write_mat(model: SavedModel, path: Path) -> None:
    from scipy.io import savemat

    rows = model.linear.by_shown_output()
    coef = rows.to_scipy().T
    variables = {
        "coef": coef.toarray() if len(rows) * rows.width <= _MOST_FULL_ENTRIES else coef,
        "intercept": model.linear.shown_intercepts.reshape(1, -1) + 0.0,
    }
    with path.open("wb") as file:
        savemat(file, variables | _levels(model))  # type: ignore[arg-type]
        file.seek(0)
        file.write(_MAT_HEADER)


def _of_shape(name: str, array: Any, shape: tuple[int, ...]) -> Any:
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, and should have {shape}")
    return array


def _from_npy(model: SavedModel, contents: Mapping[str, bytes]) -> tuple[Any, Any]:
    limit, leading = default_memory_limit(), _leading_shape(model)
    coef, intercept = (
        read_header(Source(name, data=contents[name])).load(limit) for name in (NPY, INTERCEPT)
    )
    coef = _of_shape("it", coef, (*leading, model.linear.width))
    return coef.reshape(math.prod(leading), -1), _of_shape(INTERCEPT, intercept, leading)


def _from_mat(model: SavedModel, contents: Mapping[str, bytes]) -> tuple[Any, Any]:
    limit, count, levels = default_memory_limit(), model.linear.shown_intercepts.size, _levels(model)
    archive = open_archive(Source(MAT, data=contents[MAT]), "mat")
    assert archive is not None
    if set(archive.names) != {"coef", "intercept", *levels}:
        raise ValueError(f"it should hold only {', '.join(['coef', 'intercept', *levels])}")
    for name, expected in levels.items():
        if not np.array_equal(archive.get(name).load_dense(limit), expected):
            raise ValueError(f"its {name} is not the path's")
    coef = _of_shape("coef", archive.get("coef"), (model.linear.width, count)).load(limit)
    return coef.T, _of_shape("intercept", archive.get("intercept"), (1, count)).load_dense(limit)


def as_in_arrays(model: SavedModel, file: str, contents: Mapping[str, bytes]) -> SavedModel:
    """The model with the numbers that the files hold. Raise ValueError if those do not suit it."""
    linear = model.linear
    coef, intercepts = (_from_npy if file == NPY else _from_mat)(model, contents)
    kind = linear.shown_intercepts.dtype
    if not all(np.can_cast(array.dtype, kind) for array in (coef, intercepts)):
        raise ValueError(f"its numbers should be {kind}")
    if intercepts.any() and not model.has_intercept:
        raise ValueError("it has an intercept, and the problem has none")
    owners, columns = (index.astype(np.int64) for index in coef.nonzero())
    values = (coef.data[coef.data != 0] if is_sparse(coef) else coef[owners, columns]).astype(kind)
    intercepts = np.ascontiguousarray(intercepts, kind).view(np.float64).reshape(linear.intercepts.shape)
    if linear.is_complex:
        # The model holds each complex output as two.
        owners, columns = np.append(2 * owners, 2 * owners + 1), np.tile(columns, 2)
        values = np.append(values.real, values.imag)
    order = np.lexsort((columns, owners))
    points, outputs = np.divmod(owners[order], linear.outputs or 1)
    starts = np.searchsorted(points, np.arange(len(linear.rows) + 1))
    rows = SparseRows(starts, outputs * linear.width + columns[order], values[order], linear.rows.width)
    return replace(model, linear=replace(linear, rows=rows, intercepts=intercepts))


def read_coefficient_arrays(path: Path) -> tuple[Any, Any] | None:
    """Coefficients with a row for each output if there are several, and their intercepts or None.

    These are from a result's .npy, or any MAT-file with `coef`. For another file, return None.
    """
    if not path.is_file():
        return None
    limit = default_memory_limit()
    source = open_source(str(path), limit)
    if path.name == NPY and {NPY, INTERCEPT} <= result_files(path.parent):
        beside = open_source(str(path.with_name(INTERCEPT)), limit)
        return read_header(source).load(limit), read_header(beside).load(limit)
    archive = open_archive(source, "mat") if detect_format(source) == "mat" else None
    if archive is None or "coef" not in archive.names:
        return None
    intercept = archive.find("intercept")
    coef = np.atleast_1d(archive.get("coef").load_dense(limit).T.squeeze())
    return coef, intercept and intercept.load_dense(limit).squeeze()
