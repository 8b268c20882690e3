"""Turn a chunk of delimited text into a Block.

Arrow converts plain numbers column by column. Its cost for each column would swamp a wide table, and it
does not know 1,234.5, so for those it reads the chunk as one long column of cells. Only a chunk with a
ragged row, a blank row or a doubtful quote goes through `Records`, to be repaired or refused.

Plain columns need none of Arrow's compute functions, such as `cast`, whose import is a tenth of a small run.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.arrays import Floats, Indices, Mask, offsets
from sparsefit.data.arrow_arrays import one_array, read_csv, take, to_floats, to_words
from sparsefit.data.cells import BOOLEANS, NumberStyle
from sparsefit.data.tables.records import Records
from sparsefit.data.tables.table import Block, Columns, Words, cell_place

_WIDE = 1000
_WORDS = pa.dictionary(pa.int32(), pa.string())
# The missing values that are worth telling Arrow. `NumberStyle.parse` knows them all.
_COMMON_GAPS = ["", "NA", "N/A", "NULL", "null", "None", "#N/A", "\\N", "?", ".", "-"]
# A chunk holds neither a carriage return nor this byte, so one can end a cell and the other a row.
_ROW_END = b"\r\xff\r"
_IN_EXPONENT = np.isin(np.arange(256), list(b"eE+"))

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


def parse_block(
    records: Records, columns: Columns, style: NumberStyle, numbers: Indices, texts: Sequence[int]
) -> Block:
    """Return the columns at these positions."""
    width, is_padded = len(columns.names), _is_padded(records)
    if width <= _WIDE and not is_padded and (block := _by_column(records, width, style, numbers, texts)):
        return block
    cells, starts = (not is_padded and _split(records, width)) or _repair(records, columns)
    values, odd = _plain_numbers(take(cells, starts[:, None] + numbers), style.decimal[0])
    if len(odd):
        rows, positions = odd // len(numbers), numbers[odd % len(numbers)]
        values[odd] = Words(*to_words(take(cells, starts[rows] + positions))).numbers(
            style, lambda cell: cell_place(records, rows[cell], columns.names[positions[cell]])
        )
    words = [_words(take(cells, starts + position).dictionary_encode()) for position in texts]
    return Block(values.reshape(len(starts), len(numbers)), words, records)


def _is_padded(records: Records) -> bool:
    """Arrow neither opens a quote after a space, nor takes a run of blanks for one delimiter."""
    data = records.chunk.data
    if records.delimiter == " ":
        return any(blanks in b"\n" + data for blanks in (b"  ", b"\t", b" \n", b"\n "))
    if b'"' not in data or b" " not in data:
        return False
    content = np.frombuffer(data, np.uint8)
    spaces = np.flatnonzero((content[:-1] == ord(" ")) & (content[1:] == ord('"')))
    # Index -1 is the last line feed, which suits the first line.
    return bool(np.isin(content[spaces - 1], list(b"\n " + records.delimiter.encode())).any())


def _has_blank_row(records: Records) -> bool:
    blank_row = rf'\n[\s"{re.escape(records.delimiter)}]*\n'
    return re.search(blank_row, "\n" + records.chunk.data.decode()) is not None


def _by_column(
    records: Records, width: int, style: NumberStyle, numbers: Indices, texts: Sequence[int]
) -> Block | None:
    """Return None unless each line is a row, and each number is plain."""
    data = records.chunk.data
    number_names, text_names = list(map(str, numbers.tolist())), list(map(str, texts))
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
    if not (number_names or text_names) or set(number_names) & set(text_names) or last_line.count(b'"') % 2:
        return None
    types = dict.fromkeys(number_names, pa.float64()) | dict.fromkeys(text_names, _WORDS)
    first_cells = data[: data.find(b"\n")].decode().lower().split(records.delimiter)
    flags = {str(position) for position, cell in enumerate(first_cells) if cell.strip('"') in BOOLEANS}
    types |= dict.fromkeys(flags.intersection(number_names), pa.bool_())
    convert = {"column_types": types, "include_columns": list(types), "decimal_point": style.decimal[0]}
    try:
        table = read_csv(data, width, _parse_options(records), convert | {"null_values": _COMMON_GAPS})
    except pa.ArrowInvalid:
        return None
    if table.num_rows != records.chunk.lines:
        return None
    words = [_words(one_array(table[name])) for name in text_names]
    may_be_blank = all(table[name].null_count for name in number_names[:3]) and not any(
        all(map(str.strip, column.distinct)) for column in words
    )
    if may_be_blank and _has_blank_row(records):
        return None
    values = np.empty((table.num_rows, 0))
    if number_names:
        arrays = [one_array(table[name]) for name in number_names]
        arrays = [array.cast(pa.float64()) if array.type == pa.bool_() else array for array in arrays]
        batch = pa.RecordBatch.from_arrays(arrays, number_names)
        # A matrix with indicators is stored by column, and one of numbers alone grows by row.
        values = np.asarray(batch.to_tensor(null_to_nan=True, row_major=not text_names))
    return Block(values, words, records)


def _parse_options(records: Records) -> dict[str, Any]:
    quotes = {"newlines_in_values": True} if b'"' in records.chunk.data else {"quote_char": False}
    return {"delimiter": records.delimiter, "ignore_empty_lines": False, **quotes}


def _split(records: Records, width: int) -> tuple[Any, Indices] | None:
    """Return the cells and the first of each row, or None if the chunk is not regular."""
    from pyarrow import compute

    data, delimiter = records.chunk.data.rstrip(b"\n") + b"\n", records.delimiter.encode()
    lines = _replaced(data.replace(b"\n", _ROW_END), delimiter, b"\r")
    cells = one_array(read_csv(lines, 1, _parse_options(records), {"column_types": {"0": pa.binary()}})[0])
    bounds, content = _buffers(cells)
    marked = _cells_at(bounds, np.flatnonzero(content == 0xFF))
    is_end = bounds[marked + 1] - bounds[marked] == 1
    ends = marked[is_end]
    if not is_end[-1] or (np.diff(ends, prepend=-1) != width + 1).any():
        return None
    if not is_end.all():
        # Line breaks in quotes. A cell with as many delimiters as a row may have swallowed one.
        cells = compute.replace_substring(cells, _ROW_END, b"\n")
        if compute.max(compute.count_substring(take(cells, marked), b"\r")).as_py() >= width - 1:
            return None
        bounds, content = _buffers(cells)
    cells = _strings(bounds, _replaced(content, b"\r", delimiter) if b'"' in data else content)
    first_cells = compute.utf8_trim_whitespace(take(cells, ends - width))
    if not np.diff(_buffers(first_cells)[0]).all() and _has_blank_row(records):
        return None
    return cells, ends - width


def _repair(records: Records, columns: Columns) -> tuple[Any, Indices]:
    cells = [cell.encode() for record in records for cell in record.fitted(columns)]
    bounds = offsets(np.fromiter(map(len, cells), np.int64, len(cells)))
    return _strings(bounds, b"".join(cells)), np.arange(0, len(cells), len(columns.names))


def _plain_numbers(cells: Any, decimal: str) -> tuple[Floats, Indices]:
    """Convert the cells such as -1.5e3. Return the places of the rest: NA, TRUE, 1,234.5 or a mistake."""
    from pyarrow import compute

    bounds, content = _buffers(cells)
    if (content == ord(" ")).any():
        bounds, content = _buffers(compute.ascii_trim_whitespace(cells))
    if not len(content):
        return np.empty(len(cells)), np.arange(len(cells))
    if decimal == ",":
        content = _replaced(_replaced(content, b".", b"?"), b",", b".")
    is_plain = (bounds[1:] > bounds[:-1]) & _within(content.take(bounds[1:] - 1), "0", "9")
    others = np.flatnonzero(~_within(content, "-", "9"))
    is_plain[_cells_at(bounds, others[~_IN_EXPONENT[content[others]]])] = False
    try:
        values = to_floats(_strings(bounds, content, np.packbits(is_plain, bitorder="little")))
    except pa.ArrowInvalid:
        return np.empty(len(cells)), np.arange(len(cells))
    return np.require(values, requirements="W"), np.flatnonzero(~is_plain)


def _words(array: Any) -> Words:
    codes: Any = np.frombuffer(array.indices.buffers()[1], np.int32, len(array))
    return Words(codes, array.dictionary.to_pylist())


def _within(content: Bytes, low: str, high: str) -> Mask:
    return (content >= ord(low)) & (content <= ord(high))


def _replaced(text: Any, old: bytes, new: bytes) -> Bytes:
    """Twice as fast as `bytes.replace`, and it does not hold up the other threads."""
    content = np.frombuffer(text, np.uint8)
    changes = (content == ord(old)).view(np.uint8)
    changes *= np.uint8(ord(old) ^ ord(new))
    changes ^= content
    return changes


def _cells_at(bounds: Indices, places: Indices) -> Indices:
    return np.searchsorted(bounds, places.astype(bounds.dtype), "right") - 1


def _buffers(cells: Any) -> tuple[Indices, Bytes]:
    """Return where each cell starts, then where the last one ends; and the bytes of them all."""
    _, bounds, content = cells.buffers()
    bounds = np.frombuffer(bounds, np.int32, len(cells) + 1)
    return bounds, np.frombuffer(content, np.uint8, bounds[-1])


def _strings(bounds: Indices, content: Any, valid: Any = None) -> Any:
    buffers = [valid, bounds.astype(np.int32, copy=False), content]
    buffers = [None if part is None else pa.py_buffer(part) for part in buffers]
    return pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
