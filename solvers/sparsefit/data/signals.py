"""From a signal, its dictionary and its mask to an operator and a response."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefit.data.row_values import RowValues, read_row_file
from sparsefit.data.signal_files import Signal, SignalFile, open_grid, squeezed
from sparsefit.data.source import open_source
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import LABEL_INPUTS, ROW_INPUTS, SIGNAL_KEYWORDS, Dataset, InputOptions
from sparsefit.errors import InputError
from sparsefit.frames import is_frame
from sparsefit.operators.dictionary import Dictionary, as_numbers
from sparsefit.operators.sampling import mask_of, sample_words
from sparsefit.operators.specs import kernel_files, parse_spec
from sparsefit.options import flag
from sparsefit.paths import is_path
from sparsefit.records import record


def _read_kernel(path: str) -> Any:
    if not path:
        raise InputError("--dictionary convolve needs its kernel. Write convolve:FILE.")
    file = open_grid(path)
    kernel = _numbers(path, file.grid())
    file.refuse_blank_rows("if a tap is missing there, fill it in")
    if kernel.ndim > 2:
        raise InputError(f"{path}: has shape {kernel.shape}. A kernel is a vector or a matrix.")
    for tap in np.flatnonzero(~np.isfinite(kernel))[:1]:
        raise InputError(f"{path}, {sample_words(tap, kernel.shape)}: is missing or infinite. Correct it.")
    return kernel


def _numbers(origin: str, array: Any) -> Any:
    if array.dtype.kind not in "biufc":
        raise InputError(f"{origin}: holds values of type {array.dtype}. Give numbers.")
    with np.errstate(all="ignore"):
        return as_numbers(array)


def _array(name: str, values: Any) -> Any:
    """What NumPy has masked is missing."""
    try:
        if isinstance(values, np.ndarray) and hasattr(values, "mask"):
            return np.where(values.mask, np.nan, np.asarray(values))
        array = np.asarray(values)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None


@record
class SignalRequest:
    """`dictionary` is the text of --dictionary, or an operator. `mask` is a file or an array."""

    dictionary: Any
    mask: Any = None
    measured_in: str | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> SignalRequest:
        request = cls(*map(keywords.get, SIGNAL_KEYWORDS))
        if request.dictionary is None:
            name = "mask" if request.mask is not None else "measured_in"
            raise InputError(
                f"{flag(name)} is for a signal. Add --dictionary: identity, if the signal itself is sparse."
            )
        if not isinstance(request.dictionary, str | Dictionary):
            raise InputError(
                "--dictionary must be text, such as 'dct', or one of `sparsefit.operators`. "
                "Give a matrix or any other operator as `A`, and the signal as `y`."
            )
        return request

    @property
    def files(self) -> list[str]:
        kernels = kernel_files(self.dictionary) if isinstance(self.dictionary, str) else []
        return [*kernels, *([os.fspath(self.mask)] if is_path(self.mask) else [])]

    def _mask(self, signal: Signal) -> Any:
        if not is_path(self.mask):
            origin, mask = "--mask", squeezed(_array("--mask", self.mask))
        else:
            origin, mask = os.fspath(self.mask), open_grid(os.fspath(self.mask)).grid()
        # A vector of only the samples that were seen takes its shape from the mask.
        is_packed = mask.ndim in (1, 2) and signal.shape == (int(np.count_nonzero(mask)),)
        try:
            return mask_of(mask, mask.shape if is_packed else signal.shape)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None

    def operator_for(self, signal: Signal) -> Dictionary:
        mask = None if self.mask is None else self._mask(signal)
        dictionary = self.dictionary
        if isinstance(dictionary, str):
            dictionary = parse_spec(dictionary, signal.shape if mask is None else mask.shape, _read_kernel)
        dictionary = dictionary if mask is None else dictionary.masked(mask)
        return dictionary if self.measured_in is None else dictionary.measured_in(self.measured_in)


def seen_values(dictionary: Dictionary, origin: str, values: Any) -> Any:
    """Those of the samples in the mask, from one for each sample or for each of those. Other axes follow."""
    shape, samples = dictionary.signal_shape, dictionary.samples
    if values.shape[: len(shape)] == shape and values.ndim <= len(shape) + 1:
        return samples.select(values.reshape(samples.size, *values.shape[len(shape) :]))
    if values.ndim in (1, 2) and len(values) == samples.count:
        return values
    packed = f", or a value for each of the {samples.count} samples in the mask" * (samples.mask is not None)
    raise InputError(f"{origin}: has shape {values.shape}. It needs the shape {shape}{packed}.")


def _place(dictionary: Dictionary, origin: str, row: int) -> str:
    samples = dictionary.samples
    row %= samples.count
    return f"{origin}, {sample_words(row if samples.seen is None else samples.seen[row], samples.shape)}"


def _require_finite(dictionary: Dictionary, origin: str, rows: Any, remedy: str) -> None:
    for first in np.argwhere(~np.isfinite(rows))[:1]:
        what = "missing (NaN)" if np.isnan(rows[tuple(first)]) else "infinite"
        raise InputError(f"{_place(dictionary, origin, first[0])}: is {what}. {remedy}")


def response_of(dictionary: Dictionary, origin: str, values: Any) -> Any:
    """The rows' values. Samples outside the mask are never looked at."""
    values, samples = _numbers(origin, values), dictionary.samples
    is_split = samples.height > samples.count and values.dtype.kind != "c" and len(values) == samples.height
    if not is_split or values.shape == dictionary.signal_shape:
        values = samples.rows_of(seen_values(dictionary, origin, values), is_measured=True)
    _require_finite(dictionary, origin, values, "Fill it in, or leave it out with --mask.")
    return values


def row_values_of(dictionary: Dictionary, origin: str, values: Any) -> Any:
    """The same for weights, offsets, folds and the like."""
    return dictionary.samples.rows_of(seen_values(dictionary, origin, squeezed(values)), is_measured=False)


def with_row_values(dictionary: Dictionary, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, with those that give a value for each sample cut to the rows."""
    given = {name: np.asarray(keywords[name]) for name in ROW_INPUTS if np.ndim(keywords.get(name, 0))}
    return {**keywords, **{name: row_values_of(dictionary, flag(name), own) for name, own in given.items()}}


def pose_signal(signal: Any, request: SignalRequest) -> tuple[Dictionary, Any]:
    """The operator and the response for a signal in memory."""
    if is_path(signal):
        raise InputError(
            f"the signal is a file's name. Give `sparsefit.read({str(signal)!r}, dictionary=...)` instead."
        )
    if isinstance(signal, Dataset | Dictionary) or (is_frame(signal) and len(signal.columns) > 1):
        raise InputError(
            "with --dictionary, `A` is the signal: a vector or an image. A Dataset gets its dictionary from "
            "`read`, and an operator has the methods `masked` and `measured_in`."
        )
    given = Signal.of_array("the signal", _array("the signal", signal))
    dictionary = request.operator_for(given)
    return dictionary, response_of(dictionary, given.origin, given.values)


def operator_response(dictionary: Dictionary, response: Any) -> Any:
    """`y` has a value for each row, or is the signal itself."""
    shape = np.shape(response)
    is_rows = shape[:1] == dictionary.shape[:1] and (len(shape) == 1 or shape != dictionary.signal_shape)
    if is_rows and not (dictionary.samples.height > dictionary.samples.count and np.iscomplexobj(response)):
        return response
    return response_of(dictionary, "`y`", _array("`y`", response))


def _refuse_table_options(name: str, options: InputOptions) -> None:
    for option in ("response", "matrix", "features", "drop", "categorical", "id"):
        if getattr(options, option):
            raise InputError(
                f"{name}: is the signal, and {flag(option)} does not apply to one. Leave it out."
            )
    if options.missing != "error":
        raise InputError(f"{name}: is the signal, whose gaps --missing cannot close. Give them as --mask.")


def read_signal_dataset(
    name: str, options: InputOptions, request: SignalRequest, limit: int, check: ResponseCheck | None
) -> Dataset:
    source = open_source(name, limit)
    _refuse_table_options(source.name, options)
    file = SignalFile(source, options, limit)
    signal = file.signal()
    dictionary = request.operator_for(signal)
    if dictionary.samples.mask is None:  # A mask gives the length, and so tells what a blank row is.
        file.refuse_blank_rows("if a sample is missing there, give --mask")

    def located(origin: str, rows: Any, **fields: Any) -> Vector:
        return Vector(origin, rows, locate=lambda row: _place(dictionary, origin, row), **fields)

    def beside(option: str, given: str) -> Vector:
        labels, array = option in LABEL_INPUTS, file.beside(given)
        if array is None and not labels and os.path.isfile(given):
            array = open_grid(given).grid()
        if array is None:
            vector = read_row_file(given, flag(option), source, labels, options.decimal)
            array = vector.values
        else:
            vector = Vector.of_array(given, array.ravel(), labels).real()
        rows = row_values_of(dictionary, given, vector.values.reshape(array.shape))
        _require_finite(dictionary, given, rows, "Fill it in.")
        return located(given, rows, levels=vector.levels)

    response = located(
        signal.origin, response_of(dictionary, signal.origin, signal.values), names=signal.names
    )
    values = RowValues(
        response, {option: beside(option, given) for option, given in options.row_inputs.items()}
    )
    encoding = {"kind": "matrix", "width": dictionary.shape[1], "operator": dictionary.record()}
    dataset = values.dataset(dictionary, encoding, options, check)
    dataset.names, dataset.reading = dictionary.names, options
    dataset.files = [path for path in (source.path, *options.side_files, *request.files) if path]
    return dataset
