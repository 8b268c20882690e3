"""Turn a chunk of delimited text into a Block.

Arrow reads the chunk as one long column of cells, so that a wide table costs no more than a tall one.
Only a chunk with a ragged row, a blank row or a doubtful quote goes through `Records`, to be repaired
or refused.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.data.arrow_arrays import one_array, read_csv, to_floats, to_words
from sparsefit.data.cells import NumberStyle
from sparsefit.data.tables.records import Records
from sparsefit.data.tables.table import Block, Columns, Words, not_a_number

# A chunk holds neither a carriage return nor this byte, so one can end a cell and the other a row.
_ROW_END = b"\r\xff\r"


def parse_block(
    records: Records, columns: Columns, style: NumberStyle, numbers: Indices, texts: Sequence[int]
) -> Block:
    """Return the columns at these positions."""
    cells, starts = _split(records, len(columns.names)) or _repair(records, columns)
    values, odd = _plain_numbers(_take(cells, starts[:, None] + numbers), style.decimal[0])
    if len(odd):
        rows, positions = odd // len(numbers), numbers[odd % len(numbers)]
        codes, distinct = to_words(_take(cells, starts[rows] + positions))
        parsed = [style.parse(cell) for cell in distinct]
        if None in parsed:
            first = np.array([number is None for number in parsed])[codes].argmax()
            name = columns.names[positions[first]]
            raise not_a_number(records.place(rows[first]), name, distinct[codes[first]])
        values[odd] = np.array(parsed)[codes]
    words = [Words(*to_words(_take(cells, starts + position))) for position in texts]
    return Block(values.reshape(len(starts), len(numbers)), words, records)


def _split(records: Records, width: int) -> tuple[Any, Indices] | None:
    """Return the cells and the first of each row, or None if the chunk is not regular."""
    data, delimiter = records.chunk.data.rstrip(b"\n") + b"\n", records.delimiter.encode()
    lines = data.replace(b"\n", _ROW_END).translate(bytes.maketrans(delimiter, b"\r"))
    has_quotes = b'"' in data
    if has_quotes and b' "' in data and b'\r "' in b"\r" + lines:
        return None
    if delimiter == b" " and any(blanks in b"\n" + data for blanks in (b"  ", b"\t", b" \n", b"\n ")):
        return None
    # No cell may be split again, so Arrow's own delimiter is a byte that the lines no longer hold.
    parse = {"delimiter": records.delimiter, "ignore_empty_lines": False, "newlines_in_values": True}
    cells = one_array(read_csv(lines, 1, parse, {"column_types": {"0": pa.binary()}})[0])
    bounds, content = _buffers(cells)
    marked = _cells_holding(bounds, content, 0xFF)
    is_end = bounds[marked + 1] - bounds[marked] == 1
    ends = marked[is_end]
    if not is_end[-1] or (np.diff(ends, prepend=-1) != width + 1).any():
        return None
    if not is_end.all():
        # Line breaks in quotes. A cell with as many delimiters as a row may have swallowed one.
        cells = compute.replace_substring(cells, _ROW_END, b"\n")
        if compute.max(compute.count_substring(_take(cells, marked), b"\r")).as_py() >= width - 1:
            return None
        bounds, content = _buffers(cells)
    cells = _strings(bounds, content.replace(b"\r", delimiter) if has_quotes else content)
    first_cells = compute.utf8_trim_whitespace(_take(cells, ends - width))
    blank_row = rf'\n[\s"{re.escape(records.delimiter)}]*\n'
    if not np.diff(_buffers(first_cells)[0]).all() and re.search(blank_row, "\n" + data.decode()):
        return None
    return cells, ends - width


def _repair(records: Records, columns: Columns) -> tuple[Any, Indices]:
    cells = [cell.encode() for record in records for cell in record.fitted(columns)]
    bounds = offsets(np.fromiter(map(len, cells), np.int64, len(cells)))
    return _strings(bounds, b"".join(cells)), np.arange(0, len(cells), len(columns.names))


def _plain_numbers(cells: Any, decimal: str) -> tuple[Floats, Indices]:
    """Convert the cells such as -1.5e3. Return the places of the rest: NA, TRUE, 1,234.5 or a mistake."""
    bounds, content = _buffers(cells)
    if b" " in content:
        bounds, content = _buffers(compute.ascii_trim_whitespace(cells))
    spelling = {**{byte: byte for byte in b"0123456789+-eE"}, ord(decimal): ord(".")}
    content = content.translate(bytes(spelling.get(byte, 0) for byte in range(256))) or b"\0"
    last_bytes = np.frombuffer(content, np.uint8).take(bounds[1:] - 1)
    is_plain = (bounds[1:] > bounds[:-1]) & (last_bytes >= ord("0")) & (last_bytes <= ord("9"))
    is_plain[_cells_holding(bounds, content[: bounds[-1]], 0)] = False
    try:
        values = to_floats(_strings(bounds, content, np.packbits(is_plain, bitorder="little")))
    except pa.ArrowInvalid:
        return np.empty(len(cells)), np.arange(len(cells))
    return np.require(values, requirements="W"), np.flatnonzero(~is_plain)


def _cells_holding(bounds: Indices, content: bytes, byte: int) -> Indices:
    places = np.flatnonzero(np.frombuffer(content, np.uint8) == byte).astype(bounds.dtype)
    return np.searchsorted(bounds, places, "right") - 1


def _buffers(cells: Any) -> tuple[Indices, bytes]:
    """Return where each cell starts, then where the last one ends; and the bytes of them all."""
    _, bounds, content = cells.buffers()
    bounds = np.frombuffer(bounds, np.int32, len(cells) + 1)
    return bounds, content[: bounds[-1]].to_pybytes()


def _strings(bounds: Indices, content: bytes, valid: Any = None) -> Any:
    buffers = [valid, bounds.astype(np.int32, copy=False), content]
    buffers = [None if part is None else pa.py_buffer(part) for part in buffers]
    return pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)


def _take(cells: Any, places: Indices) -> Any:
    return cells.take(pa.Array.from_buffers(pa.int64(), places.size, [None, pa.py_buffer(places)]))
