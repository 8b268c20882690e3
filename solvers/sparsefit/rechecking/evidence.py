"""The data that a result is checked against: a file to read as the result records, a Dataset, or arrays."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sparsefit.data.reading import read_named
from sparsefit.dataset import OFFSET_KINDS, ROW_VECTORS, Dataset, InputOptions
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.model.problem import Data
from sparsefit.monitor import Monitor
from sparsefit.options import Options, flag
from sparsefit.paths import is_path
from sparsefit.posing import feature_names, require_response
from sparsefit.predictor import own_columns
from sparsefit.records import record


@record
class Evidence:
    """`given` holds the keywords that say how to read a file, or that give a value for each row."""

    matrix: Any
    response: Any
    given: dict[str, Any]
    resources: Options
    monitor: Monitor

    @contextmanager
    def open(
        self, problem: dict[str, Any], features: list[Any] | None = None, fit: Fit | None = None
    ) -> Iterator[Dataset]:
        """`problem` is the certificate's. A `fit` has the values for each row that arrays come without."""
        arrays = {
            name: value for name, value in self.given.items() if name in ROW_VECTORS and not is_path(value)
        }
        reading = {name: value for name, value in self.given.items() if name not in arrays}
        if is_path(self.matrix):
            dataset = self._read(problem["input"], reading, arrays)
        else:
            if reading:
                raise InputError(
                    f"{flag(next(iter(reading)))} names a part of a file, and the data is not one."
                )
            dataset = self._in_memory(features)
            arrays = _with_own_vectors(arrays, dataset, problem["options"], fit)
            if fit is not None and dataset.filled is None:
                dataset = replace(dataset, filled=fit.filled)
        with dataset.open(
            threads=self.resources.threads,
            memory_limit=self.resources.memory_limit,
            scheduler=self.resources.scheduler,
            monitor=self.monitor,
        ) as opened:
            yield _with_arrays(opened, arrays, problem["options"])

    def _read(self, recorded: dict[str, Any], reading: dict[str, Any], arrays: dict[str, Any]) -> Dataset:
        if self.response is not None:
            raise InputError(
                "`y` is read with the file, so leave it out. `response` names a file of its own."
            )
        unread = {"arrays", *arrays}  # The first only marks a result that was made from arrays.
        base = InputOptions(**{name: value for name, value in recorded.items() if name not in unread})
        if "response" not in reading and base.response is not None and not os.path.isfile(base.response):
            raise InputError(
                f"{base.response}: the recorded response is no longer there. Give --response again."
            )
        return read_named(os.fspath(self.matrix), reading, base, self.resources)

    def _in_memory(self, features: list[Any] | None) -> Dataset:
        require_response(self.matrix, self.response)
        if isinstance(self.matrix, Dataset):
            return self.matrix
        matrix = own_columns(self.matrix, features)
        names = feature_names(matrix)
        return Dataset(matrix, self.response, names and list(map(str, names)))


def _with_own_vectors(
    arrays: dict[str, Any], dataset: Dataset, options: dict[str, Any], fit: Fit | None
) -> dict[str, Any]:
    """Add those that the problem has, and that neither the caller nor the data gives."""
    arrays = dict(arrays)
    for option, kinds in (("row_weights", ("row_weights",)), ("offset", OFFSET_KINDS)):
        if not options[option] or any(kind in arrays or getattr(dataset, kind) is not None for kind in kinds):
            continue
        if fit is None:
            names = " or ".join(map(flag, kinds))
            raise InputError(
                f"the result was fitted with {names}, which its folder does not hold. Give it again."
            )
        kind = "exposure" if option == "offset" and fit.exposure is not None else option
        arrays[kind] = getattr(fit, kind)
    return arrays


def _with_arrays(dataset: Dataset, arrays: dict[str, Any], options: dict[str, Any]) -> Dataset:
    """Check what came as an array against the matrix, and put it in the form that a reader gives."""
    if dataset.reading is not None and not arrays:
        return dataset
    loss = {name: options[name] for name in ("loss", "power", "huber_delta")}
    data = Data.of(dataset.matrix, dataset.response, Options(**loss, **arrays), grouped=False)
    checked: dict[str, Any] = {"row_weights": data.weights, "offset": data.offset, "exposure": data.exposure}
    dataset = replace(dataset, **{name: checked[name] for name in arrays})
    return replace(dataset, response=data.response, labels=dataset.labels or data.labels)
