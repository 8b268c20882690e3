"""The response as it was given, checked against the matrix and the loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import is_complex, is_sparse, number_array
from sparsefit.design.labels import label_array
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.losses.base import Loss
from sparsefit.model.groups import checked_weights
from sparsefit.model.masks import checked_masks, with_unseen_filled
from sparsefit.options import Options
from sparsefit.records import record


@record
class Response:
    """`values` are numbers, with the axes that were given; 0, 1, ... stand for any `labels`.

    The row weights are `weights` if all responses share them, and else `masks`.
    """

    values: Any
    labels: list[Any] | None
    weights: Floats | None
    masks: Floats | None


def _numbered_labels(values: Any, loss: type[Loss]) -> tuple[list[Any], Floats]:
    """Return the labels in sorted order, and each value's place among them."""
    values = label_array(values, "the response")
    labels, numbers = np.unique(values, return_inverse=True)
    if len(labels) < 2 or (len(labels) > 2 and not loss.has_output_for_each_label):
        wanted = "two labels or more" if loss.has_output_for_each_label else "exactly two labels"
        advice = " For more, use --loss multinomial." * (len(labels) > 2)
        raise InputError(
            f"the response must have {wanted} for this loss, and has {len(labels)}.{advice}", about_data=True
        )
    return labels.tolist(), numbers.reshape(values.shape).astype(np.float64)


def _require_shape(values: Any, height: int, width: int) -> None:
    if values.ndim in (1, 2) and len(values) == width != height:
        raise InputError(
            f"the shapes do not match: the matrix has {height} rows and {width} columns, and the "
            f"response has shape {values.shape}. The matrix is probably transposed. Turn it round.",
            about_data=True,
        )
    if values.ndim not in (1, 2) or len(values) != height or values.size == 0:
        raise InputError(
            f"the shapes do not match: the matrix has {height} rows and the response has shape "
            f"{values.shape}. Give one response value, or one row of them, for each row of the matrix.",
            about_data=True,
        )


def checked_response(given: Any, options: Options, shape: tuple[int, int]) -> Response:
    """`shape` is the matrix's."""
    loss, height = LOSSES[options.loss], shape[0]
    values = given.toarray() if is_sparse(given) else given
    if isinstance(values, np.ndarray) and values.shape == (1, height) != (1, 1):
        # A row vector, as from MATLAB. A row of a numpy.matrix would still have two axes.
        values = values.A1 if isinstance(values, np.matrix) else values[0]
    weights, masks = options.row_weights, checked_masks(options, values)
    if masks is not None:
        weights, masks = (None, masks) if masks.shape[1] > 1 else (masks[:, 0], None)
        values = with_unseen_filled(values, masks, options.loss)
    labels = None
    if loss.has_labels and not is_complex(values):
        labels, values = _numbered_labels(values, loss)
    values = number_array(values, "the response")
    _require_shape(values, *shape)
    if weights is not None:
        weights = checked_weights("row_weights", weights, height, "row", infinite=False)
        if not 1e-100 < weights.sum() < 1e100:
            raise InputError(f"--row-weights sum to {weights.sum()}. The sum must be from 1e-100 to 1e100.")
        values = with_unseen_filled(values, weights, options.loss)
    return Response(values, labels, weights, masks)


def count_outputs(response: Response, options: Options) -> int | None:
    """None for a fit with one output. Raise unless the response's columns suit the loss."""
    loss, columns = LOSSES[options.loss], 1 if response.values.ndim == 1 else response.values.shape[1]
    wanted = len(loss.response_names) or loss.has_output_for_each_label
    if wanted and columns != wanted:
        needed = f"the columns {' and '.join(loss.response_names)}" if wanted > 1 else "one column of labels"
        raise InputError(
            f"--loss {loss.name} takes a response with {needed}, and this has {columns}.", about_data=True
        )
    if loss.has_output_for_each_label:
        return len(response.labels or ())
    return columns if options.joint else None


def numbered_strata(strata: Any, height: int) -> tuple[Any, Indices | None]:
    """The labels in sorted order, and each row's place among them."""
    if strata is None:
        return None, None
    labels = label_array(strata, "--strata")
    if labels.shape != (height,):
        raise InputError(
            f"--strata has {labels.size} labels for {height} rows. Give one for each.", about_data=True
        )
    return np.unique(labels, return_inverse=True)
