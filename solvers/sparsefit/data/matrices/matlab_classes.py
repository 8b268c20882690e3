"""What MATLAB's files have in common, whatever their version."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.data.messages import quoted

NUMERIC_CLASSES = frozenset(
    ["double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
)
_DESCRIPTIONS = {
    "cell": "a cell array",
    "struct": "a struct",
    "char": "text",
    "string": "text",
    "table": "a table",
    "timetable": "a table",
    "categorical": "a categorical array",
    "function_handle": "a function handle",
    "object": "an object",
}
TRANSPOSING = "Save its transpose, A.', with a column for each feature."


def class_description(name: str) -> str:
    return _DESCRIPTIONS.get(name, f"an object of class {quoted(name)}")


def complex_type(part: np.dtype[Any]) -> np.dtype[Any]:
    """MATLAB also has complex integers, and stores whole doubles as integers."""
    return np.dtype(np.complex64 if (part.kind, part.itemsize) == ("f", 4) else np.complex128)


def joined_parts(real: Any, imaginary: Any) -> Any:
    values = real.astype(np.result_type(complex_type(real.dtype), complex_type(imaginary.dtype)))
    values.imag = imaginary
    return values
