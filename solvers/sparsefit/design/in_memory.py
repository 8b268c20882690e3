"""A caller's numbers: what kind of array they are, and the storage for a matrix of them in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefit.design.dense import DenseDesign
from sparsefit.design.operator import Operator
from sparsefit.errors import InputError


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
