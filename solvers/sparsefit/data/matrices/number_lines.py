"""Read lines that hold only numbers, in a layout that a regular expression gives."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
from pyarrow import compute

from sparsefit.arrays import Floats, Mask
from sparsefit.data.arrow_arrays import one_array, read_csv, to_floats
from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk
from sparsefit.errors import InputError

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_ONE_TO_A_LINE = bytes.maketrans(b" \t:", b"\n\n\n")


def read_numbers(source: Source, chunk: Chunk, layout: str, meaning: str) -> Floats:
    """Return the numbers in order. Each line must be blank or match `layout`, whose words are `meaning`."""
    line = rf"[ \t]*(?:{layout}[ \t]*)?"
    bounds = pa.py_buffer(np.array([0, len(chunk.data)], np.int64))
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(chunk.data)])
    if not compute.match_substring_regex(text, rf"^(?:{line}\n)*$")[0].as_py():
        for number, written in enumerate(chunk.data.decode().split("\n"), chunk.first_line):
            if (sound := re.match(line, written, re.ASCII)) and sound.end() < len(written):
                near = quoted(written[max(0, sound.end() - 20) :])
                raise InputError(f"{source.name}, line {number}: is not {meaning}, near {near}. Correct it.")
    if not chunk.data.strip():
        return np.empty(0)
    convert = {"column_types": {"0": pa.float64()}, "null_values": []}
    table = read_csv(chunk.data.translate(_ONE_TO_A_LINE), 1, {"quote_char": False}, convert)
    values = to_floats(one_array(table[0]))
    refuse(source, chunk, np.isinf(values), "a value is infinite")
    return values


def refuse(source: Source, chunk: Chunk, is_bad: Mask, problem: str) -> None:
    """Raise at the line of the first number that is marked, if there is one."""
    if is_bad.any():
        ends = np.cumsum([len(line.replace(b":", b" ").split()) for line in chunk.data.split(b"\n")])
        line = chunk.first_line + np.searchsorted(ends, is_bad.argmax(), "right")
        raise InputError(f"{source.name}, line {line}: {problem}. Correct that line.")
