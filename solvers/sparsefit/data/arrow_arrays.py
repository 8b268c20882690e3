"""Move numbers and text from Arrow to NumPy.

This goes through the raw buffers because `to_numpy`, `pa.array` and `pa.scalar` all import pandas
where it is installed, which takes longer than a whole small fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from sparsefit.arrays import Floats, Indices

# By Arrow's id, the types that NumPy has too.
PLAIN_TYPES: dict[int, Any] = {pa.from_numpy_dtype(code).id: np.dtype(code) for code in "bBhHiIqQfd"}


def _values(array: Any, dtype: Any, null: Any) -> Any:
    """Return the values of a fixed-width array, as a view unless some must be replaced by `null`."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    end = array.offset + len(array)
    values: Any = np.frombuffer(data, dtype, end)[array.offset :]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")
    return np.where(valid[array.offset :], values, null)


def holds_numbers(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def one_array(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def take(array: Any, places: Indices) -> Any:
    return array.take(pa.Array.from_buffers(pa.int64(), places.size, [None, pa.py_buffer(places)]))


def to_floats(array: Any) -> Floats:
    """Return an array that `holds_numbers`, with NaN for its nulls."""
    if array.type.id not in PLAIN_TYPES:
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_decimal(array.type):
            # The direct cast can be a unit in the last place away from the same digits in a CSV file.
            array = array.cast(pa.string())
        array = array.cast(pa.float64(), safe=False)
    floats: Floats = _values(array, PLAIN_TYPES[array.type.id], np.nan).astype(np.float64, copy=False)
    return floats


def to_words(array: Any) -> tuple[Indices, list[str]]:
    """Return an array's distinct values as text, with "" for null, and each row's place among them."""
    if not pa.types.is_dictionary(array.type):
        array = array.cast(pa.string()).dictionary_encode()
    dictionary = array.dictionary
    if pa.types.is_string_view(dictionary.type) or pa.types.is_binary_view(dictionary.type):
        dictionary = dictionary.cast(pa.large_binary())  # Arrow cannot take from views.
    # A null is one place past the dictionary.
    places = _values(array.indices, PLAIN_TYPES[array.indices.type.id], np.int64(len(dictionary)))
    places = places.astype(np.int64, copy=False)
    is_used = np.bincount(places, minlength=len(dictionary) + 1) > 0
    if not is_used[:-1].all():
        dictionary = take(dictionary, np.flatnonzero(is_used[:-1]))
    if dictionary.type not in (pa.string(), pa.large_string()):
        dictionary = dictionary.cast(pa.string())
    words = [word or "" for word in dictionary.to_pylist()]
    return (is_used.cumsum() - 1)[places], [*words, ""] if is_used[-1] else words


def read_csv(data: Any, width: int, parse: dict[str, Any], convert: dict[str, Any]) -> Any:
    """Parse lines in one piece on this thread, naming the columns by position. Text is not checked."""
    names = list(map(str, range(width)))
    options = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    return csv.read_csv(
        pa.BufferReader(data),
        options,
        csv.ParseOptions(**parse),
        csv.ConvertOptions(check_utf8=False, **convert),
    )
