"""Predicting the rows of a file: the table that `predict` prints, and the error that it reports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.reading import read_new_rows
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.vectors import ResponseCheck
from sparsefit.dataset import OFFSET_KINDS, InputOptions
from sparsefit.design.memory import PRINTED_BYTES, budget
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.options import Options
from sparsefit.prediction import LinearModel
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns


def check_offset(
    name: object,
    linear: LinearModel,
    loss_parameter: float | None,
    has_offset: bool,
    encoding: dict[str, Any],
    options: InputOptions,
) -> None:
    """A model takes an offset only if it was fitted with one. Its column need not be named again."""
    loss = LOSSES[linear.loss]
    if options.offset_kind and not has_offset:
        raise InputError(f"{name}: was fitted with no offset or exposure. Leave out --{options.offset_kind}.")
    if has_offset and not options.offset_kind and encoding.keys().isdisjoint(OFFSET_KINDS):
        remedy = "--exposure or --offset, as in the fit" if loss.has_log_link else "--offset"
        raise InputError(f"{name}: was fitted with an offset, so the new rows need one too. Give {remedy}.")
    asked: dict[str, Any] = {kind: getattr(options, kind) for kind in OFFSET_KINDS}
    if loss.parameter_name:
        asked[loss.parameter_name] = loss_parameter
    Options(loss=linear.loss, **asked)  # This refuses what no fit would have taken.


def fitted_blocks(
    linear: LinearModel,
    source: str,
    encoding: dict[str, Any],
    options: InputOptions,
    limit: int | None = None,
    check: ResponseCheck | None = None,
) -> Iterator[tuple[NewRows, Floats]]:
    """Each run of the file's rows, with their values before the link."""
    blocks = read_new_rows(source, encoding, options, limit, check)
    if limit:
        height = max(int(budget().room) // (PRINTED_BYTES * len(linear.intercepts)), 1)
        blocks = (piece for block in blocks for piece in block.pieces(height))
    for rows in blocks:
        try:
            fitted = linear.fitted(rows.matrix, rows.offset)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        yield rows, fitted


def prediction_table(model: SavedModel, rows: NewRows, predictions: Floats) -> Columns:
    """A model with labels predicts the second label's probability, and adds the likelier `label`."""
    suffixes = [f"_{key}" for key in model.keys[1]] if model.kind == "responses" else [""]
    table: Columns = {}
    for suffix, column in zip(suffixes, predictions.T, strict=True):
        table[f"prediction{suffix}"] = column
        if model.labels is not None:
            table[f"label{suffix}"] = np.array(model.labels, object)[(column > 0.5).astype(int)]
    if rows.complete is not None:
        table = {name: np.where(rows.complete, column.astype(object), None) for name, column in table.items()}
    if rows.ids is None:
        return table
    name = rows.id_name or "id"
    return {f"id_{name}" if name in table else name: np.array(rows.ids, object)} | table


class PredictionError:
    """Totals over the rows that have both a prediction and a response."""

    def __init__(self, model: SavedModel) -> None:
        self._model = model
        self._count = self._incomplete = self._wrong = 0
        self._deviance = 0.0

    def add(self, rows: NewRows, fitted: Floats, predictions: Floats) -> None:
        """`fitted` are the values before the link, from which a deviance keeps its digits."""
        complete = np.ones(len(predictions), bool) if rows.complete is None else rows.complete
        self._incomplete += int(np.count_nonzero(~complete))
        if rows.response is None or rows.response.size != predictions.size:
            return
        response = rows.response.reshape(predictions.shape)
        known = np.isfinite(response) & complete[:, None]
        misses = np.abs(response - predictions)[known]
        self._count += len(misses)
        self._wrong += int(np.count_nonzero(misses > 0.5))
        with np.errstate(all="ignore"):
            deviances = self._model.loss.deviances(response[known], fitted[known], self._model.loss_parameter)
            self._deviance += float(deviances.sum())

    def lines(self) -> Iterator[str]:
        if self._incomplete:
            yield f"{self._incomplete:,} rows have a missing value, and so no prediction."
        if not self._count:
            return
        loss = self._model.loss
        mean = self._deviance / self._count
        score = f"{loss.score_name} {mean:.6g}"
        if loss.has_labels:
            score += f", error rate {self._wrong / self._count:.4g},"
        elif loss.is_quadratic:
            score += f" (root {mean**0.5:.6g})"
        yield f"{score} on {self._count:,} known responses."
