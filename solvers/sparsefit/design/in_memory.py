"""Choosing the storage for a matrix that is in memory."""

from typing import Any

import numpy as np

from sparsefit.design.dense import DenseDesign
from sparsefit.design.operator import Operator
from sparsefit.errors import InputError

_MISSING = ("None", "nan", "<NA>", "NaT")


def is_sparse(matrix: Any) -> bool:
    """Asked without importing SciPy, which a dense run never loads."""
    return hasattr(matrix, "tocsc")


def real_array(values: Any, name: str) -> Any:
    """Return an array of booleans, integers or floats, without a copy where it is one already."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.any(values.mask):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.", about_data=True)
    try:
        array = values if is_sparse(values) else np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}", about_data=True) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.", about_data=True)
    return array


def label_array(values: Any, name: str) -> Any:
    """Return labels in an array that can be sorted. None may be missing."""
    labels = np.asarray(values)
    if labels.dtype.kind in "fO":
        missing = np.isnan(labels) if labels.dtype.kind == "f" else np.isin(labels.astype(str), _MISSING)
        for place in np.argwhere(missing)[:1]:
            raise InputError(
                f"{name}: label {place[0] + 1} is missing (NaN or None), so they are incomplete. Fill it in.",
                about_data=True,
            )
    return np.array(labels.tolist()) if labels.dtype == object else labels


def in_memory(matrix: Any) -> Operator:
    matrix = real_array(matrix, "the matrix")
    if 0 in matrix.shape:
        raise InputError(
            f"the matrix is empty (shape {matrix.shape}). It needs a row and a column at least.",
            about_data=True,
        )
    if matrix.ndim != 2:
        raise InputError(
            f"the matrix has shape {matrix.shape}. It needs two dimensions: rows and columns.",
            about_data=True,
        )
    if is_sparse(matrix):
        from sparsefit.design.sparse import SparseDesign

        return SparseDesign(matrix)
    return DenseDesign(matrix)
