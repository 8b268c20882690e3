"""What a fit to complex numbers takes, and how its response becomes real outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.options import Options, flag

_REFUSED = {
    "loss": "only the squared loss is defined for a complex fit",
    "positive": "complex numbers have no sign",
    "l1": "its term inside each group would be on real and imaginary parts, and not on moduli",
    "smooth": "it rounds each real coefficient on its own",
    "orthonormalize": "its bases are for real groups; use --standardize",
    "algorithm": "the textbook iterations are for real coefficients",
    "offset": "it is real; subtract it from the response",
}


def refusal(name: str, reason: str) -> InputError:
    return InputError(f"{name} cannot be combined with complex data: {reason}.")


def check_complex_options(options: Options) -> None:
    for name, reason in _REFUSED.items():
        if name in options.given:
            raise refusal(f"--loss {options.loss}" if name == "loss" else flag(name), reason)


def complex_response(table: Any) -> Any:
    """`table` is n x q, and may be real."""
    table = table.astype(np.complex128, copy=False)
    for row, column in np.argwhere(~np.isfinite(table))[:1]:
        name = "the response" if table.shape[1] == 1 else f"response {column + 1}"
        kind = "NaN" if np.isnan(table[row, column]) else "an infinity"
        raise InputError(f"{name} has {kind} in row {row + 1}. Fill it or drop the row.", about_data=True)
    return table
