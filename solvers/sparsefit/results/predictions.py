"""Predicting the rows of a file: the table that `predict` prints, and the error that it reports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.row_blocks import NewRows
from sparsefit.dataset import OFFSET_KINDS, InputOptions
from sparsefit.errors import InputError
from sparsefit.options import Options
from sparsefit.results.decision import Decision
from sparsefit.results.evaluation import Evaluation
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns


def check_offset(name: object, model: SavedModel, options: InputOptions) -> None:
    """A model takes an offset only if it was fitted with one. Its column need not be named again."""
    loss, has_offset = model.loss, model.has_offset
    if options.offset_kind and not has_offset:
        raise InputError(f"{name}: was fitted with no offset or exposure. Leave out --{options.offset_kind}.")
    if has_offset and not options.offset_kind and model.encoding.keys().isdisjoint(OFFSET_KINDS):
        remedy = "--exposure or --offset, as in the fit" if loss.has_log_link else "--offset"
        raise InputError(f"{name}: was fitted with an offset, so the new rows need one too. Give {remedy}.")
    asked: dict[str, Any] = {kind: getattr(options, kind) for kind in OFFSET_KINDS}
    if loss.parameter_name:
        asked[loss.parameter_name] = model.loss_parameter
    Options(loss=model.linear.loss, **asked)  # This refuses what no fit would have taken.


def _output_columns(model: SavedModel, predictions: Floats, decision: Decision) -> Columns:
    """A column for each output, and then the likeliest `label` if they are labels."""
    prefix = "prediction" if model.labels is None else "probability"
    names = (f"{prefix}_{name}" for name in model.output_names)
    table = dict(zip(names, predictions.T, strict=True))
    if model.labels is not None:
        table["label"] = decision.labels(predictions)
    return table


def _response_columns(model: SavedModel, predictions: Floats, decision: Decision) -> Columns:
    """A model with two labels predicts the positive one's probability, and adds the `label` chosen."""
    suffixes = [f"_{key}" for key in model.keys[1]] if model.kind == "responses" else [""]
    table: Columns = {}
    for suffix, column in zip(suffixes, predictions.T, strict=True):
        table[f"prediction{suffix}"] = column
        if model.labels is not None:
            table[f"label{suffix}"] = decision.labels(column)
    return table


def prediction_table(model: SavedModel, rows: NewRows, predictions: Floats, decision: Decision) -> Columns:
    if model.linear.shown_outputs is None:
        table = _response_columns(model, predictions, decision)
    else:
        table = _output_columns(model, predictions[:, 0], decision)
    if model.linear.is_complex:
        table = {
            f"{name}_{part}": values
            for name, column in table.items()
            for part, values in (("real", column.real), ("imaginary", column.imag))
        }
    if rows.complete is not None:
        table = {name: np.where(rows.complete, column.astype(object), None) for name, column in table.items()}
    if rows.ids is None:
        return table
    name = rows.id_name or "id"
    return {f"id_{name}" if name in table else name: np.array(rows.ids, object)} | table


def _rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


class PredictionError:
    """The counts of rows that had no prediction, and the measures on those that have a response."""

    def __init__(self, model: SavedModel, unseen_rule: str, decision: Decision) -> None:
        self._unseen_rule = unseen_rule
        self._incomplete = self._unseen = 0
        self._evaluation = Evaluation(model, decision)

    def add(self, rows: NewRows, fitted: Floats, predictions: Floats) -> None:
        complete = np.ones(len(predictions), bool) if rows.complete is None else rows.complete
        unseen = np.any([np.zeros(len(complete), bool), *rows.unseen.values()], axis=0)
        if self._unseen_rule == "average":
            unseen &= complete
        self._incomplete += int(np.count_nonzero(~complete & ~unseen))
        self._unseen += int(np.count_nonzero(unseen))
        self._evaluation.add(rows, complete, fitted, predictions)

    def lines(self) -> Iterator[str]:
        if self._incomplete:
            yield f"{_rows_have(self._incomplete)} a missing value, and so no prediction."
        if self._unseen:
            outcome = "its factor's average effect" if self._unseen_rule == "average" else "no prediction"
            yield f"{_rows_have(self._unseen)} a level that the fit never saw, and so {outcome}."
        yield from self._evaluation.lines()
