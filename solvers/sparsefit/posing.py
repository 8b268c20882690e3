"""From a caller's Dataset, frame or arrays to the inputs of a run and the origin of its fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.dataset import (
    PREDICTION_INPUTS,
    ROW_VECTORS,
    SIGNAL_KEYWORDS,
    TABLE_KEYWORDS,
    Dataset,
    InputOptions,
    Origin,
    response_names,
)
from sparsefit.design.in_memory import is_dictionary, real_array
from sparsefit.design.labels import label_array, plain_label
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.frames import by_label, is_frame, is_series, require_one_order
from sparsefit.losses import LOSSES
from sparsefit.model.column_names import ColumnNames
from sparsefit.model.data import Data
from sparsefit.monitor import Monitor
from sparsefit.options import PER_RESPONSE, Options, flag
from sparsefit.paths import is_path
from sparsefit.selection.stages import STAGE_KEYWORDS
from sparsefit.threads import limit_threads

if TYPE_CHECKING:
    from sparsefit.data.signals import SignalRequest
    from sparsefit.selection.folds import FoldRequest

_BY_RESPONSE = (*PER_RESPONSE, "row_weights")
_NOT_PLAIN = (*TABLE_KEYWORDS, *SIGNAL_KEYWORDS, *ROW_VECTORS)


def feature_names(matrix: Any) -> Sequence[Any] | None:
    return matrix.names if isinstance(matrix, Dataset) or is_dictionary(matrix) else None


def signal_request(keywords: Mapping[str, Any]) -> SignalRequest | None:
    if all(keywords.get(name) is None for name in SIGNAL_KEYWORDS):
        return None
    from sparsefit.data.signals import SignalRequest

    return SignalRequest.of(keywords)


def with_signal(
    matrix: Any, response: Any, keywords: Mapping[str, Any]
) -> tuple[Any, Any, Mapping[str, Any]]:
    """With a dictionary, make an operator and a response of a signal. Other data passes."""
    request = signal_request(keywords)
    keywords = {name: value for name, value in keywords.items() if name not in SIGNAL_KEYWORDS}
    if request is None and (response is None or not is_dictionary(matrix)):
        return matrix, response, keywords
    from sparsefit.data.signals import operator_response, pose_signal, with_row_values

    if request is None:
        return matrix, operator_response(matrix, response), keywords
    if response is not None:
        raise InputError(
            "with --dictionary, `A` is the signal, so leave out `y`, and give what follows it by keyword."
        )
    matrix, response = pose_signal(matrix, request)
    return matrix, response, with_row_values(matrix, keywords)


def with_events(times: Any, events: Any) -> Any:
    """The response of Cox's loss."""
    from sparsefit.data.vectors import Vector

    times = real_array(times, "`y`")
    events = Vector.of_array("`event`", label_array(events, "`event`"), labels=True).as_events().values
    if times.ndim != 1 or events.shape != times.shape:
        raise InputError(
            f"`y` has shape {times.shape} and `event` {events.shape}. Give each one value for each row."
        )
    return np.column_stack([times, events])


def with_frame(
    matrix: Any, response: Any, keywords: Mapping[str, Any], folds: Any = None, times: Any = None
) -> tuple[Any, Any, Mapping[str, Any]]:
    """Make a Dataset of a data frame, and return it with the keywords that are left. Other data passes."""
    is_plain = isinstance(matrix, np.ndarray) and keywords.keys().isdisjoint(_NOT_PLAIN)
    if is_plain and folds is None and times is None:
        return matrix, response, keywords  # What follows would add 2% to a small fit.
    matrix, response, keywords = with_signal(matrix, response, keywords)
    reading = {name: keywords[name] for name in TABLE_KEYWORDS if keywords.get(name) is not None}
    keywords = {name: value for name, value in keywords.items() if name not in TABLE_KEYWORDS}
    vectors = {name: keywords[name] for name in ROW_VECTORS if name in keywords}
    if "event" in reading:
        Options(loss=keywords.get("loss", Options.loss)).check_event(reading["event"])
    if not is_frame(matrix):
        event = reading.get("event")
        require_one_order({"y": response, "event": event, "folds": folds, "time_column": times, **vectors})
        if not (event is None or response is None or is_path(event)):
            response = with_events(response, reading.pop("event"))
        for name, value in reading.items():
            if name != "missing" or value != "error":
                remedy = "Give it to `read`" if isinstance(matrix, Dataset) else "Leave it out"
                raise InputError(f"{flag(name)} is for a data frame, and `A` is not one. {remedy}.")
        return matrix, response, keywords
    from sparsefit.data.ranges import require_fittable
    from sparsefit.data.tables.frame_dataset import read_frame

    model = Options(
        **{name: value for name, value in keywords.items() if name not in ("monitor", *STAGE_KEYWORDS)}
    )
    loss = LOSSES[model.loss]
    with limit_threads(model.threads):
        dataset = read_frame(
            matrix,
            {**reading, **vectors, "target": response, "fold_column": folds, "time_column": times},
            InputOptions(intercept=model.absorbs_constants, labels=loss.has_labels),
            partial(require_fittable, loss, model.loss_parameter),
        )
    for note in dataset.notes:
        (keywords.get("monitor") or Monitor()).note(note)
    return dataset, None, {name: value for name, value in keywords.items() if name not in vectors}


def _with_own_folds(request: FoldRequest, dataset: Dataset) -> FoldRequest:
    """With the labels and the times that were read beside the data."""
    from sparsefit.selection.folds import is_splits

    for given, own, keyword in (
        (request.labels, dataset.folds, "fold_column"),
        (request.times, dataset.times, "time_column"),
    ):
        if given is not None and own is not None:
            raise InputError(
                f"{dataset.name}: was read with a `{keyword}`, which sets the folds. Give it only once."
            )
    is_listed = is_splits(request.folds) and not hasattr(request.folds, "split")
    if is_listed and "rows_dropped" in dataset.dropped:
        raise InputError(
            f"{dataset.name}: rows with gaps were dropped, so the positions in `folds` could mean the rows "
            "before or after that. Drop those rows first, or give a splitter."
        )
    labels = request.labels if dataset.folds is None else dataset.folds
    return replace(request, labels=labels, times=request.times if dataset.times is None else dataset.times)


def with_folds(
    matrix: Any, response: Any, keywords: Mapping[str, Any], request: FoldRequest
) -> tuple[Any, Any, Mapping[str, Any], FoldRequest]:
    """`with_frame` for a cross-validation, whose labels and times go with the rows that are kept."""
    from sparsefit.selection.folds import is_splits

    folds, labels, times = request.folds, request.labels, request.times
    if np.iterable(folds) and not is_splits(folds):
        if labels is not None:
            raise InputError("`folds` and `fold_column` each give a label for each row. Leave one out.")
        folds, labels = None, folds
    if keywords.get("dictionary") is not None:
        given = {**keywords, "fold_column": labels, "time_column": times}
        matrix, response, posed = with_signal(matrix, response, given)
        labels, times = posed["fold_column"], posed["time_column"]
        keywords = {name: posed[name] for name in keywords if name in posed}
    request = replace(request, folds=folds, labels=labels, times=times)
    if is_frame(matrix):
        request = replace(request, labels=None, times=None)  # They are read with the frame.
    matrix, response, keywords = with_frame(matrix, response, keywords, labels, times)
    if isinstance(matrix, Dataset):
        request = _with_own_folds(request, matrix)
    request.check()
    return matrix, response, keywords, request


def _has_names(value: Any) -> bool:
    if value is None or isinstance(value, float):
        return False  # The commonest, and far quicker to tell.
    return isinstance(value, Mapping) or is_series(value) or is_frame(value)


def by_response(keywords: Mapping[str, Any], matrix: Any, response: Any) -> Mapping[str, Any]:
    """Put the values for each response that come with names in the order of the responses."""
    given = {name: keywords[name] for name in _BY_RESPONSE if name in keywords and _has_names(keywords[name])}
    if not given:
        return keywords
    names = (matrix.response_names if isinstance(matrix, Dataset) else response_names(response)) or []
    if is_frame(masks := given.pop("row_weights", None)):
        columns = response_names(masks) or []
        if columns != names and set(columns) & set(names):
            raise InputError(
                "--row-weights has the responses' names in another order. Put them in one order."
            )
    ordered = dict(keywords)
    for name, value in given.items():
        ordered[name] = value = by_label(flag(name), value, names)
        if isinstance(value, Mapping):
            keyed = {str(key): number for key, number in value.items()}
            if keyed.keys() != set(names):
                stray = min(keyed.keys() ^ set(names))
                fault = "has no value for the response" if stray in names else "names no response by"
                raise InputError(f"{flag(name)} {fault} {stray!r}. Name each once, or give a plain list.")
            ordered[name] = [keyed[key] for key in names]
    return ordered


def require_response(matrix: Any, response: Any) -> None:
    if is_path(matrix):
        raise InputError(f"`A` is a file's name. Give `sparsefit.read({str(matrix)!r})` in its place.")
    if isinstance(matrix, Dataset) and response is not None:
        raise InputError(
            "a Dataset holds its response, so leave out `y`, and give what follows it by keyword."
        )
    if not isinstance(matrix, Dataset) and response is None:
        raise InputError("`y` is missing. Give the response, a value for each row of `A`.")


def open_matrix(matrix: Any, options: Options, monitor: Monitor | None) -> AbstractContextManager[Operator]:
    if isinstance(matrix, Dataset):
        return _open_dataset(matrix, options, monitor)
    return open_design(matrix, options.memory_limit, options.scheduler, monitor, options.time_limit)


@contextmanager
def _open_dataset(dataset: Dataset, options: Options, monitor: Monitor | None) -> Iterator[Operator]:
    with dataset.open(
        memory_limit=options.memory_limit,
        scheduler=options.scheduler,
        time_limit=options.time_limit,
        monitor=monitor,
    ) as opened:
        yield opened.matrix


def _require_suited(dataset: Dataset, options: Options) -> None:
    """How a file is read depends on the model."""
    options.check_event(dataset.encoding.get("event"))
    if LOSSES[options.loss].has_labels != (dataset.labels is not None):
        form = "numbers" if dataset.labels is None else "labels"
        raise InputError(
            f"{dataset.name}: its response was read as {form}, which --loss {options.loss} does not take. "
            "Give `read` the same `loss`."
        )
    for name, factor in dataset.encoding.get("factors", {}).items():
        if len(factor["levels"]) == 2 and factor["drop_first"] != options.absorbs_constants:
            has_constant = LOSSES[options.loss].has_constant
            remedy = f"`intercept={options.fits_intercept}` too" if has_constant else "the same `loss`"
            raise InputError(
                f"{dataset.name}: the factor {name!r} has two levels, so it takes one indicator with an "
                f"intercept and two without. Give `read` {remedy}."
            )


def _split_lists(items: Any, names: Sequence[str] | None, width: int) -> Any:
    """As in reading, an item that is no column's name may be several names with commas between."""
    if not isinstance(items, str | list | tuple):
        return items
    known = ColumnNames(names, width)
    keys: list[Any] = []
    for item in [items] if isinstance(items, str) else items:
        is_list = isinstance(item, str) and item not in known
        keys += map(str.strip, item.split(",")) if is_list else [item]
    return keys


def with_dataset(options: Options, dataset: Dataset, uses_groups: bool) -> Options:
    """The options, with the values for each row and the groups that the data holds."""
    if dataset.reading is not None:
        _require_suited(dataset, options)
    own = {name: getattr(dataset, name) for name in ROW_VECTORS if getattr(dataset, name) is not None}
    for name in own:
        if getattr(options, name) is not None:
            raise InputError(f"{dataset.name}: was read with {flag(name)} already. Give it only once.")
    if uses_groups and options.groups is None and options.group_size is None:
        own["groups"] = dataset.groups
    if options.unpenalized is not None:
        own["unpenalized"] = _split_lists(options.unpenalized, dataset.names, dataset.matrix.shape[1])
    if isinstance(options.penalty_weights, Mapping) and dataset.names is not None:
        from sparsefit.results.feature_order import unguarded

        own["penalty_weights"] = unguarded(options.penalty_weights, dataset.names)
    return replace(options, **own)


def with_labels(data: Data, matrix: Any) -> Data:
    """With a Dataset's own labels in place of their numbers, and with any positive label second."""
    if data.labels is not None and isinstance(matrix, Dataset) and matrix.labels is not None:
        data = replace(data, labels=[matrix.labels[int(number)] for number in data.labels])
    if data.labels is None or data.options.positive_label is None:
        return data
    from sparsefit.data.positive_label import reverses

    if reverses(data.options.positive_label, data.labels):
        data = replace(data, response=1 - data.response, labels=data.labels[::-1], has_reversed_labels=True)
    return data


def origin_of(
    matrix: Any,
    response: Any,
    options: Options,
    width: int,
    labels: list[Any] | None,
    folds: FoldRequest | None,
    filled: Any,
) -> Origin:
    """A value for each row that came as an array is recorded as a column named after its keyword.

    So the shell finds it in a table or an .npz that has such a column, and can be told of any other.
    """
    recorded: dict[str, Any] = {name: name for name in ROW_VECTORS if getattr(options, name) is not None}
    columns = {name: name for name in PREDICTION_INPUTS if name in recorded}
    if folds is not None:
        reading = matrix.reading if isinstance(matrix, Dataset) and matrix.reading else InputOptions()
        if folds.labels is not None:
            recorded["fold_column"] = reading.fold_column or "folds"
        if folds.times is not None:
            recorded["time_column"] = reading.time_column or "time_column"
    recorded |= {"intercept": options.absorbs_constants, "labels": labels is not None}
    dropped = {} if filled is None else {"values_filled": len(filled[0])}
    if isinstance(matrix, Dataset) and matrix.reading is not None:
        return Origin(
            replace(matrix.reading, **recorded),
            matrix.names,
            matrix.response_names,
            labels,
            matrix.encoding | {"labels": labels},
            matrix.dropped | dropped if matrix.is_frame else matrix.dropped,
            matrix.files,
            is_from_arrays=matrix.is_frame,
            given=matrix.given,
            source=matrix.source,
        )
    labels = labels and list(map(plain_label, labels))
    encoding = {"kind": "matrix", "width": width, **columns, "targets": None, "labels": labels}
    names = None
    if is_dictionary(matrix):
        names, encoding["operator"] = matrix.names, matrix.record()
    return Origin(InputOptions(**recorded), names, None, labels, encoding, dropped, is_from_arrays=True)
