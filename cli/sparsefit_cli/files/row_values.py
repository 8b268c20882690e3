"""The response, weights and folds of a data set, wherever each was read from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sparsefit.arrays import Mask
from sparsefit.errors import InputError
from sparsefit_cli.files.dataset import Dataset
from sparsefit_cli.files.messages import quoted
from sparsefit_cli.files.source import Source
from sparsefit_cli.files.vectors import Vector


@dataclass(frozen=True)
class RowValues:
    response: Vector
    weights: Vector | None
    folds: Vector | None

    def present(self) -> list[Vector]:
        return [vector for vector in (self.response, self.weights, self.folds) if vector]

    def dataset(
        self, matrix: Any, encoding: dict[str, Any], labels: bool, kept: Mask | None = None
    ) -> Dataset:
        """Join the `kept` rows of these values to a matrix that holds only those rows."""

        def select(vector: Vector) -> Vector:
            return vector if kept is None else replace(vector, values=vector.values[kept])

        response = select(self.response)
        dataset = Dataset(matrix, response.values, response_names=response.names)
        if labels:
            dataset.response, dataset.labels = response.as_two_classes()
        if self.weights:
            dataset.row_weights = self.weights.as_weights()[slice(None) if kept is None else kept]
        if self.folds:
            dataset.folds = select(self.folds).as_labels()
        dataset.encoding = {**encoding, "targets": response.names, "labels": dataset.labels}
        return dataset


def read_row_file(path: str, option: str, data: Source, labels: bool, chosen: Sequence[str] = ()) -> Vector:
    """Read the file that an option names, after no column of the data was found to have that name."""
    if option != "--response" and not os.path.exists(path):
        raise InputError(
            f"{option} {quoted(path)}: is neither a file nor a column of {data.name}. Check the name."
        )
    from sparsefit_cli.files.side_files import read_columns

    vector = read_columns(path, labels, chosen)
    vector.require_finite(allow_missing=True)
    return vector if option == "--response" else vector.single()
