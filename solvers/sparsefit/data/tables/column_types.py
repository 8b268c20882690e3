"""What the type of an Arrow column says about its values."""

from __future__ import annotations

import importlib
import json
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from sparsefit.data.arrow_arrays import holds_numbers, to_floats, to_words
from sparsefit.data.tables.table import Words

_INTERVALS = {"left": "[{}, {})", "right": "({}, {}]", "both": "[{}, {}]", "neither": "({}, {})"}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def pandas_roles(schema: Any) -> tuple[list[str], set[str]]:
    """Return the columns that pandas saved from its index, and those that it held as categoricals.

    Parquet keeps a categorical of numbers as plain numbers, so only this record tells them apart.
    """
    record = schema.pandas_metadata or {}
    indexes = [name for name in record.get("index_columns", ()) if isinstance(name, str)]
    columns = (column for column in record.get("columns", ()) if column.get("pandas_type") == "categorical")
    return indexes, {column.get("field_name", column["name"]) for column in columns}


def value_type(kind: Any) -> Any:
    """Return the type of the values themselves, however they are packed."""
    while pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        kind = kind.value_type
    return value_type(kind.storage_type) if isinstance(kind, pa.BaseExtensionType) else kind


def is_factor(field: Any) -> bool:
    """A dictionary of floats is a way to save space, and any other is a set of levels."""
    return pa.types.is_dictionary(field.type) and not pa.types.is_floating(field.type.value_type)


def is_numeric(field: Any) -> bool:
    # The usual case comes first, since a wide table asks thousands of times.
    if holds_numbers(field.type) and not field.metadata:
        return True
    return holds_numbers(value_type(field.type)) and unmeasured(field) is None


def unmeasured(field: Any) -> str | None:
    """Say what a column holds, if that is neither plain numbers nor text."""
    kind, extension = value_type(field.type), _extension(field)[0]
    if extension in ("pandas.period", "pandas.interval"):
        return extension.removeprefix("pandas.") + "s"
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return "durations"
    if pa.types.is_temporal(kind):
        return "dates or times"
    if pa.types.is_nested(kind):
        return "lists or records"
    return None if extension in ("", "arrow.bool8", "arrow.json") else f"values of the type {extension!r}"


def unpacked(array: Any) -> Any:
    """Return an array without its extension type or its run lengths."""
    if pa.types.is_run_end_encoded(array.type):
        from pyarrow import compute

        array = compute.run_end_decode(array)
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def words_of(field: Any, array: Any) -> Words:
    """Write each value as a person would. A ValueError or one of Arrow's says that they have no text."""
    extension, details = _extension(field)
    if unmeasured(field) in (None, "dates or times"):
        return Words(*to_words(array))
    if pa.types.is_dictionary(array.type):
        array = unpacked(array.dictionary).take(array.indices)
    if extension == "pandas.period":
        # Only pandas knows the calendar of each frequency.
        period = importlib.import_module("pandas").Period
        codes, ordinals = to_words(array)
        frequency = json.loads(details)["freq"]
        return Words(codes, [tick and str(period(ordinal=int(tick), freq=frequency)) for tick in ordinals])
    if extension == "pandas.interval":
        pattern = _INTERVALS[json.loads(details)["closed"]]
        cells = [ends and pattern.format(ends["left"], ends["right"]) for ends in array.to_pylist()]
    elif extension == "arrow.uuid":
        cells = [value and str(UUID(bytes=value)) for value in array.to_pylist()]
    elif pa.types.is_duration(array.type):
        seconds = to_floats(array.cast(pa.int64())) / _TICKS_PER_SECOND[array.type.unit]
        cells = ["" if np.isnan(value) else f"{value:.15g} s" for value in seconds.tolist()]
    else:
        raise ValueError(extension)
    distinct, codes = np.unique([cell or "" for cell in cells], return_inverse=True)
    return Words(codes, distinct.tolist())


def _extension(field: Any) -> tuple[str, bytes]:
    """Return the name and details of an extension type. Arrow leaves an unknown one in the metadata."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__() if isinstance(
            kind, pa.ExtensionType
        ) else b""
    metadata = field.metadata or {}
    return metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata", b"")
