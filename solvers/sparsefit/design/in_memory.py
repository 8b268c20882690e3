"""Choosing the storage for a matrix that is in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefit.design.dense import DenseDesign
from sparsefit.design.operator import Operator
from sparsefit.errors import InputError

_MISSING = ("None", "nan", "<NA>", "NaT")


def is_sparse(matrix: Any) -> bool:
    """Asked without importing SciPy, which a dense run never loads."""
    return hasattr(matrix, "tocsc")


def is_operator(matrix: Any) -> bool:
    return hasattr(matrix, "matvec") and hasattr(matrix, "rmatvec") and hasattr(matrix, "shape")


def is_dictionary(matrix: Any) -> bool:
    """Whether it is one of `sparsefit.operators`, asked without importing them."""
    return getattr(type(matrix), "is_dictionary", False)


def is_complex(values: Any) -> bool:
    """For anything that states its `dtype`."""
    return getattr(getattr(values, "dtype", None), "kind", None) == "c"


def _is_complex_operator(source: Any) -> bool:
    """One that states no `dtype` is asked for a product."""
    if getattr(source, "dtype", None) is not None:
        return np.dtype(source.dtype).kind == "c"
    shape = tuple(source.shape)
    return len(shape) == 2 and min(shape) > 0 and np.iscomplexobj(source.matvec(np.ones(shape[1])))


def number_array(values: Any, name: str) -> Any:
    """Return an array of real or complex numbers, without a copy where it is one already."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.any(values.mask):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.", about_data=True)
    try:
        array = values if is_sparse(values) else np.asarray(values)
        if array.dtype == object:
            has_complex = not {complex, np.complex128, np.complex64}.isdisjoint(map(type, array.flat))
            array = array.astype(np.complex128 if has_complex else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}", about_data=True) from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.", about_data=True)
    return array


def real_array(values: Any, name: str) -> Any:
    """The same for booleans, integers or floats alone."""
    array = number_array(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.", about_data=True)
    return array


def keyed_numbers(name: str, given: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the same dictionary with text for keys and plain numbers for values."""
    numbers = number_array(list(given.values()), name)
    if numbers.ndim != 1:
        raise InputError(f"{name} must have one number for each name.")
    return dict(zip(map(str, given), numbers.tolist(), strict=True))


def labels_and_gaps(values: Any, name: str) -> tuple[Any, Any]:
    """Return the labels that are present, flat in an array that can be sorted, and a mask of the others.

    Text is always a label, even "None" or "nan".
    """
    try:
        labels = np.asarray(values.to_pylist() if hasattr(values, "to_pylist") else values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one label for each, not lists.", about_data=True) from None
    if labels.dtype.kind == "U" and not isinstance(values, np.ndarray):
        labels = np.asarray(values, object)  # A NaN among text would have become text.
    gaps = np.zeros(labels.shape, bool)
    if labels.dtype == object:
        gaps.flat[:] = [not isinstance(label, str) and str(label) in _MISSING for label in labels.flat]
    elif labels.dtype.kind in "fmM":
        gaps |= np.isnan(labels)
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        gaps |= values.mask
    present = labels[~gaps]
    if present.dtype != object:
        return present, gaps
    if any(isinstance(label, list | tuple | dict | np.ndarray) for label in present):
        raise InputError(f"{name} must be one label for each, not lists.", about_data=True)
    present = np.array(present.tolist())
    is_mixed = present.dtype == object and len(set(map(type, present))) > 1
    return present.astype(str) if is_mixed else present, gaps


def label_array(values: Any, name: str) -> Any:
    """Return labels in an array that can be sorted. None may be missing."""
    labels, gaps = labels_and_gaps(values, name)
    for place in np.flatnonzero(gaps)[:1]:
        raise InputError(
            f"{name}: label {place + 1} is missing (NaN, None or masked), so they are incomplete. Fill it.",
            about_data=True,
        )
    return labels.reshape(gaps.shape)


def in_memory(matrix: Any) -> Operator:
    if not isinstance(matrix, np.ndarray) and is_operator(matrix):
        if _is_complex_operator(matrix):
            from sparsefit.design.complex_operator import ComplexOperator

            return ComplexOperator(matrix)
        from sparsefit.design.matrix_free import open_operator

        return open_operator(matrix)
    matrix = number_array(matrix, "the matrix")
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
    if matrix.dtype.kind == "c":
        from sparsefit.design.complex_storage import ComplexDense, ComplexSparse

        return ComplexSparse(matrix) if is_sparse(matrix) else ComplexDense(matrix)
    if is_sparse(matrix):
        from sparsefit.design.sparse import SparseDesign

        return SparseDesign(matrix)
    return DenseDesign(matrix)


def plain_label(label: Any) -> Any:
    """As JSON holds it, and as the readers would find it."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 2**53:
        return int(label)
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, int | float | str) else str(label)
