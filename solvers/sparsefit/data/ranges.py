"""Ask a loss whether it takes a response, so that its refusal can name the file and the line."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.messages import counted, listed
from sparsefit.data.vectors import Vector
from sparsefit.errors import InputError
from sparsefit.losses.base import Loss, Targets
from sparsefit.losses.cox import EVENT_REMEDY

# More labels than this must have two rows each, on average. A fit holds a vector of the rows for each.
_FEW_LABELS = 20


class _OutOfRange(Exception):
    """Its arguments are the values at fault, as a mask of the responses, and the remedy."""


class _UnplacedTargets(Targets):
    def refuse(self, is_bad: Mask, remedy: str) -> None:
        if is_bad.any():
            raise _OutOfRange(is_bad, remedy)


def require_range(loss: type[Loss], parameter: float | None, response: Vector) -> None:
    """Missing values pass. A quadratic loss takes any number, and labels are checked as they are read."""
    if loss.is_quadratic or loss.has_labels:
        return
    if np.iscomplexobj(response.values):
        raise InputError(
            f"{response.origin}: holds complex numbers, for which --loss {loss.name} is not defined. Use the "
            "squared loss."
        )
    columns = list(response.columns())
    subjects = loss.response_names or ("response",)
    if loss.response_names and len(columns) != len(subjects):
        raise InputError(
            f"{response.origin}: --loss {loss.name} needs each row's {' and '.join(subjects)}, and the "
            f"response has {counted(len(columns), 'column')}. Give both, or fit with --event."
        )
    for first in range(0, len(columns), len(subjects)):
        together = columns[first : first + len(subjects)]
        table = np.array([column.values for column in together])
        is_known = np.isfinite(table).all(axis=0)
        try:
            with np.errstate(all="ignore"):
                loss.check_response(_UnplacedTargets(table[:, is_known]), parameter)
        except _OutOfRange as fault:
            masks, remedy = fault.args
            for subject, column, is_bad in zip(subjects, together, masks, strict=True):
                column.select(is_known).refuse(f"the {subject}", is_bad, remedy)
        except InputError as error:
            raise InputError(f"{together[0].origin}: {error}") from None


def require_fittable(loss: type[Loss], parameter: float | None, response: Vector) -> None:
    """Rows to fit must have more than rows to predict: enough labels, or an event."""
    require_range(loss, parameter, response)
    if loss.has_labels:
        _require_labels(loss, response)
    for name, column in zip(loss.response_names, response.columns(), strict=False):
        if name == "event" and not column.values.any():
            raise InputError(
                f"{column.origin}: no row has an event, so nothing can be learned. {EVENT_REMEDY}"
            )


def _require_labels(loss: type[Loss], response: Vector) -> None:
    labels = response.as_classes()[1]
    rows = len(response.values)
    if loss.has_output_for_each_label and len(labels) > max(_FEW_LABELS, rows / 2):
        raise InputError(
            f"{response.origin}: has {len(labels)} labels in {rows} rows, so it seems to hold quantities or "
            "names, and not classes. Choose another response or loss, or merge the rare labels."
        )
    if len(labels) == 2 or (len(labels) > 2 and loss.has_output_for_each_label):
        return
    wanted = "two labels or more" if loss.has_output_for_each_label else "exactly two labels"
    raise InputError(
        f"{response.origin}: has {counted(len(labels), 'label')} ({listed(labels)}). "
        f"--loss {loss.name} needs {wanted}.{' For more, use --loss multinomial.' * (len(labels) > 2)}"
    )
