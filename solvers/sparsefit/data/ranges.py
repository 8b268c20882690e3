"""Ask a loss whether it takes a response, so that its refusal can name the file and the line."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.vectors import Vector
from sparsefit.errors import InputError
from sparsefit.losses.base import Loss, Targets


class _OutOfRange(Exception):
    """Its arguments are the rows at fault, as a mask, and the remedy."""


class _UnplacedTargets(Targets):
    def refuse(self, is_bad: Mask, remedy: str) -> None:
        if is_bad.any():
            raise _OutOfRange(is_bad[0], remedy)


def require_range(loss: type[Loss], parameter: float | None, response: Vector) -> None:
    """Missing values pass. A quadratic loss takes any number, and labels are checked as they are read."""
    if loss.is_quadratic or loss.has_labels:
        return
    for column in response.columns():
        known = column.select(np.isfinite(column.values))
        try:
            with np.errstate(all="ignore"):
                loss(_UnplacedTargets(known.values[None]), parameter)
        except _OutOfRange as fault:
            known.refuse("the response", *fault.args)
        except InputError as error:
            raise InputError(f"{column.origin}: {error}") from None
