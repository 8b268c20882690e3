"""The response, weights, folds and offsets of a data set, wherever each was read from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from sparsefit.arrays import Mask
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import Dataset, InputOptions
from sparsefit.errors import InputError
from sparsefit.records import record


@record
class RowValues:
    response: Vector
    weights: Vector | None
    folds: Vector | None
    offsets: Vector | None

    def present(self) -> list[Vector]:
        return [vector for vector in (self.response, self.weights, self.folds, self.offsets) if vector]

    def dataset(
        self,
        matrix: Any,
        encoding: dict[str, Any],
        options: InputOptions,
        check: ResponseCheck | None,
        kept: Mask | None = None,
    ) -> Dataset:
        """Join the `kept` rows of these values to a matrix that holds only those rows."""

        def select(vector: Vector) -> Vector:
            return vector if kept is None else vector.select(kept)

        response = select(self.response)
        if check:
            check(response)
        dataset = Dataset(matrix, response.values, response_names=response.names)
        if options.labels:
            dataset.response, dataset.labels = response.as_two_classes()
        if self.weights:
            dataset.row_weights = self.weights.as_weights()[slice(None) if kept is None else kept]
        if self.folds:
            dataset.folds = select(self.folds).as_labels()
        if self.offsets and options.offset is not None:
            dataset.offset = select(self.offsets).as_offsets("offset")
        elif self.offsets:
            dataset.exposure = select(self.offsets).as_offsets("exposure")
        dataset.encoding = {**encoding, "targets": response.names, "labels": dataset.labels}
        return dataset


def read_row_file(path: str, option: str, data: Source, labels: bool, chosen: Sequence[str] = ()) -> Vector:
    """Read the file that an option names, after no column of the data was found to have that name."""
    if option != "--response" and not os.path.exists(path):
        raise InputError(
            f"{option} {path!r:.300}: is neither a file nor a column of {data.name}. Check the name."
        )
    from sparsefit.data.side_files import read_columns

    vector = read_columns(path, labels, chosen)
    vector.require_finite(allow_missing=True)
    return vector if option == "--response" else vector.single()
