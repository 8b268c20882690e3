"""The data that a result is checked against: a file, a data frame, a Dataset, or arrays."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sparsefit.data.positive_label import place_of
from sparsefit.data.reading import read_named
from sparsefit.data.signals import SignalRequest, with_row_values
from sparsefit.dataset import FOLD_INPUTS, OFFSET_KINDS, ROW_INPUTS, ROW_VECTORS, Dataset, InputOptions
from sparsefit.design.labels import label_array
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.frames import is_frame
from sparsefit.model.data import Data
from sparsefit.monitor import Monitor
from sparsefit.operators.recording import rebuilt
from sparsefit.options import Options, flag
from sparsefit.paths import is_path
from sparsefit.posing import feature_names, require_response, with_events, with_signal
from sparsefit.rechecking.signal_claims import dictionary_record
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
        self, problem: dict[str, Any], encoding: dict[str, Any] | None = None, fit: Fit | None = None
    ) -> Iterator[Dataset]:
        """`problem` is the certificate's, and `encoding` the model's. A `fit` has its values for each row."""
        arrays = {
            name: value for name, value in self.given.items() if name in ROW_VECTORS and not is_path(value)
        }
        reading = {name: value for name, value in self.given.items() if name not in arrays}
        recorded = dictionary_record(problem)
        # Whatever comes with no response is the signal, and the result gives its operator.
        signal = None
        if recorded is not None and self.response is None and not isinstance(self.matrix, Dataset):
            signal = SignalRequest(rebuilt(recorded))
            arrays = with_row_values(signal.dictionary, arrays)
        if is_path(self.matrix):
            dataset = self._read(problem["input"], reading, arrays, signal)
        elif is_frame(self.matrix) and signal is None:
            dataset = self._read_frame(problem, encoding, fit)
            arrays = {}
        else:
            response = self.response
            if "event" in reading and response is not None and not is_path(reading["event"]):
                response = with_events(response, reading.pop("event"))
            if reading:
                raise InputError(
                    f"{flag(next(iter(reading)))} names a part of a file or a frame, and the data is neither."
                )
            dataset = self._in_memory(response, signal)
            arrays = _with_own_vectors(arrays, dataset, problem["options"], fit)
        if fit is not None and dataset.filled is None and not is_path(self.matrix):
            dataset = replace(dataset, filled=fit.filled)
        with dataset.open(
            threads=self.resources.threads,
            memory_limit=self.resources.memory_limit,
            scheduler=self.resources.scheduler,
            monitor=self.monitor,
        ) as opened:
            options = problem["options"]
            yield _with_positive_label(_with_arrays(opened, arrays, options), options["positive_label"])

    def _read(
        self,
        recorded: dict[str, Any],
        reading: dict[str, Any],
        arrays: dict[str, Any],
        signal: SignalRequest | None,
    ) -> Dataset:
        if self.response is not None:
            raise InputError(
                "`y` is read with the file, so leave it out. `response` names a file of its own."
            )
        base = _recorded_options(recorded, arrays)
        if "response" not in reading and base.response is not None and not os.path.isfile(base.response):
            raise InputError(
                f"{base.response}: the recorded response is no longer there. Give --response again."
            )
        return read_named(os.fspath(self.matrix), reading, base, self.resources, signal=signal)

    def _read_frame(
        self, problem: dict[str, Any], encoding: dict[str, Any] | None, fit: Fit | None
    ) -> Dataset:
        """The model's own columns are taken by name. A model with no names takes all, in their order."""
        from sparsefit.data.tables.frame_dataset import read_frame
        from sparsefit.data.tables.frame_table import open_frame

        table = open_frame(self.matrix)
        keywords = dict(self.given)
        if self.response is not None:
            if "target" in keywords:
                raise InputError("`y` and `target` each give the response. Leave one out.")
            keywords["target"] = self.response
        base = _recorded_options(problem["input"])
        columns = []
        if encoding is not None:
            base = replace(base, features=(), drop=(), categorical=(), id=None)
        if encoding is not None and encoding.get("header"):
            columns = encoding["columns"]
            chosen = () if "drop" in keywords else columns
            others = [name for name in problem["input"]["categorical"] if table.columns.match(name)]
            base = replace(base, features=chosen, categorical=[*encoding["factors"], *others])
        for name in ROW_INPUTS:
            recorded = getattr(base, name)
            if recorded is None or name in keywords:
                continue
            is_column = table.columns.match(recorded) is not None and recorded not in columns
            if fit is not None and name in fit.origin.given:
                keywords[name] = fit.origin.given[name]
            elif not is_column and not os.path.isfile(recorded):
                base = replace(base, **dict.fromkeys([name]))  # type: ignore[arg-type]
                # The check of a `cv` can do without its folds.
                if name not in FOLD_INPUTS and not (name in OFFSET_KINDS and keywords.keys() & OFFSET_KINDS):
                    keywords[name] = _own_vector(fit, name, [name])
        return read_frame(table, keywords, base, order=columns)

    def _in_memory(self, response: Any, signal: SignalRequest | None) -> Dataset:
        keywords = {"dictionary": signal and signal.dictionary}
        matrix, response, _ = with_signal(self.matrix, response, keywords)
        require_response(matrix, response)
        return matrix if isinstance(matrix, Dataset) else Dataset(matrix, response, feature_names(matrix))


def _recorded_options(recorded: dict[str, Any], unread: Collection[str] = ()) -> InputOptions:
    """The key "arrays" only marks a result that was made from data in memory."""
    return InputOptions(
        **{name: value for name, value in recorded.items() if name not in ("arrays", *unread)}
    )


def _own_vector(fit: Fit | None, kind: str, kinds: Sequence[str]) -> Any:
    if not hasattr(fit, kind):
        names = " or ".join(map(flag, kinds))
        raise InputError(
            f"the result was fitted with {names}, which its folder does not hold. Give it again."
        )
    return getattr(fit, kind)


def _with_own_vectors(
    arrays: dict[str, Any], dataset: Dataset, options: dict[str, Any], fit: Fit | None
) -> dict[str, Any]:
    """Add those that the problem has, and that neither the caller nor the data gives."""
    arrays = dict(arrays)
    for option, kinds in (("row_weights", ["row_weights"]), ("offset", OFFSET_KINDS), ("strata", ["strata"])):
        if not options[option] or any(kind in arrays or getattr(dataset, kind) is not None for kind in kinds):
            continue
        kind = "exposure" if option == "offset" and fit is not None and fit.exposure is not None else option
        arrays[kind] = _own_vector(fit, kind, kinds)
    return arrays


def _with_positive_label(dataset: Dataset, label: Any) -> Dataset:
    """Put it second. If the data has no such label, that is a false claim, which is found later."""
    labels = dataset.labels or []
    if label is None or len(labels) != 2 or place_of(label, labels) != 0:
        return dataset
    labels = labels[::-1]
    encoding = dataset.encoding and dataset.encoding | {"labels": labels}
    return replace(
        dataset, response=1 - dataset.response, labels=labels, encoding=encoding, has_reversed_labels=True
    )


def _with_arrays(dataset: Dataset, arrays: dict[str, Any], options: dict[str, Any]) -> Dataset:
    """Check what came as an array against the matrix, and put it in the form that a reader gives."""
    if dataset.reading is not None and not arrays:
        return dataset
    loss = {name: options[name] for name in ("loss", "power", "huber_delta", "joint")}
    data = Data.of(dataset.matrix, dataset.response, Options(**loss, **arrays), grouped=False)
    checked: dict[str, Any] = {
        "row_weights": data.given_weights,
        "offset": data.offset,
        "exposure": data.exposure,
    }
    checked["strata"] = None if data.strata is None else label_array(arrays["strata"], "--strata")
    dataset = replace(dataset, **{name: checked[name] for name in arrays})
    return replace(dataset, response=data.response, labels=dataset.labels or data.labels)
