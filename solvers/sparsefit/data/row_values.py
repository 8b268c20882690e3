"""The response of a data set and its other values for each row, wherever each was read from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from sparsefit.arrays import Mask
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import OFFSET_KINDS, Dataset, InputOptions
from sparsefit.errors import InputError
from sparsefit.records import record


@record
class RowValues:
    """`others` are by their names in `ROW_INPUTS`."""

    response: Vector
    others: dict[str, Vector]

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

        others = {name: select(vector) for name, vector in self.others.items()}
        response = select(self.response)
        if "event" in others:
            response = response.with_events(others["event"])
            encoding = {"event": "event"} | encoding
        dataset = Dataset(matrix, response.values, response_names=response.names)
        if options.labels:
            dataset.response, dataset.labels = response.as_classes()
        if check:
            check(response)
        if "row_weights" in others:
            dataset.row_weights = self.others["row_weights"].as_weights()[
                slice(None) if kept is None else kept
            ]
        if "fold_column" in others:
            dataset.folds = others["fold_column"].as_labels()
        if "time_column" in others:
            dataset.times = others["time_column"].as_labels()
        if "strata" in others:
            dataset.strata = others["strata"].as_labels()
        for kind in others.keys() & OFFSET_KINDS:
            setattr(dataset, kind, others[kind].as_offsets(kind))
        dataset.encoding = {**encoding, "targets": response.names, "labels": dataset.labels}
        return dataset


def read_row_file(
    path: str,
    option: str,
    data: Source,
    labels: bool,
    decimal: str | None,
    chosen: Sequence[str] = (),
    may_be_table: bool = False,
) -> Vector:
    """Read the file that an option names, after no column of the data was found to have that name.

    `decimal` is the data's mark, if that was given or shown.
    """
    if option != "--response" and not os.path.exists(path):
        raise InputError(
            f"{option} {path!r:.300}: is neither a file nor a column of {data.name}. Check the name."
        )
    from sparsefit.data.side_files import read_columns

    vector = read_columns(path, labels, chosen, decimal)
    vector.require_finite(allow_missing=True)
    if option == "--response":
        return vector
    vector = vector.real().upright()
    if option == "--row-weights" and vector.values.ndim > 1 and not may_be_table:
        raise InputError(
            f"{vector.origin}: has {vector.values.shape[1]} columns, and a table takes one weight for each "
            "row. For a mask for each response, save the data as a matrix, such as an .npz."
        )
    return vector if may_be_table else vector.single()
