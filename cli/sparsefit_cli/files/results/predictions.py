"""The table that `predict` prints, and the error that it reports."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import Floats
from sparsefit_cli.files.dataset import NewRows
from sparsefit_cli.files.results.model_file import SavedModel
from sparsefit_cli.files.results.tables import Columns


def prediction_table(model: SavedModel, rows: NewRows, predictions: Floats) -> Columns:
    """A logistic model predicts the second label's probability, and adds the likelier `label`."""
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
        self._logistic = model.labels is not None
        self._count = self._incomplete = self._wrong = 0
        self._loss = 0.0

    def add(self, rows: NewRows, predictions: Floats) -> None:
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
            self._loss += float(-2 * np.log1p(-misses).sum() if self._logistic else misses @ misses)

    def lines(self) -> Iterator[str]:
        if self._incomplete:
            yield f"{self._incomplete:,} rows have a missing value, and so no prediction."
        if not self._count:
            return
        mean, where = self._loss / self._count, f"on {self._count:,} known responses"
        if self._logistic:
            yield f"mean deviance {mean:.6g}, error rate {self._wrong / self._count:.4g}, {where}."
        else:
            yield f"mean squared error {mean:.6g} (root {mean**0.5:.6g}) {where}."
