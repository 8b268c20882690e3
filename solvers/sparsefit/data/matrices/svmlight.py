"""Read svmlight and LIBSVM files: on each line, a response and then `index:value` pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.data.matrices.number_lines import NUMBER, read_numbers, refuse
from sparsefit.data.matrices.sparse_files import BYTES_PER_ENTRY, check_shape
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.errors import InputError
from sparsefit.records import record

_IGNORED = re.compile(rb"#.*|(?<=[ \t])qid:\d+")
_LAYOUT = rf"{NUMBER}(?:[ \t]+{NUMBER}:{NUMBER})*"
_MEANING = "a response and then index:value pairs, all numbers"


@record
class Lines:
    """Some rows, with their indices as written. Every index lies in [0, 2**31 - 1)."""

    response: Floats
    sizes: Indices
    indices: np.ndarray[Any, np.dtype[np.int32]]
    values: Floats

    def matrix(self, base: int, width: int) -> Any:
        """Return the columns numbered from `base`, which no index may be below."""
        starts = offsets(self.sizes)
        shape = len(self.sizes), max(width, int(self.indices.max(initial=0)) + 1 - base)
        pointers = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        matrix: Any = sparse.csr_array((self.values, self.indices - base, pointers), shape=shape)
        matrix.sort_indices()
        return matrix[:, :width] if shape[1] > width else matrix


def read_lines(source: Source, encoding: str | None) -> Iterator[Lines]:
    chunks = read_chunks(source, encoding or detect_encoding(source))
    return (lines for lines in parse_in_order(partial(_parse, source), chunks) if len(lines.sizes))


def read_svmlight(source: Source, encoding: str | None, limit: int) -> tuple[Any, Floats, int]:
    """Return the matrix, the response, and the index of the first column: 1, unless 0 appears."""
    parts = []
    size = 0
    for part in read_lines(source, encoding):
        parts.append(part)
        size += BYTES_PER_ENTRY * len(part.values) + 16 * len(part.sizes)
        source.require_room(size, limit)
    if not any(len(part.values) for part in parts):
        raise InputError(f"{source.name}: has no features. Each line must be {_MEANING}.")
    whole = Lines(
        *(np.concatenate(field) for field in zip(*(vars(part).values() for part in parts), strict=True))
    )
    parts.clear()
    base = min(int(whole.indices.min()), 1)
    width = int(whole.indices.max()) + 1 - base
    check_shape(source, (len(whole.sizes), width), limit)
    return whole.matrix(base, width), whole.response, base


def _parse(source: Source, chunk: Chunk) -> Lines:
    if b"#" in chunk.data or b"q" in chunk.data:
        chunk = Chunk(_IGNORED.sub(b"", chunk.data), chunk.first_line)
    numbers = read_numbers(source, chunk, _LAYOUT, _MEANING)
    sizes = np.array([line.count(b":") for line in chunk.data.split(b"\n") if line.strip()], np.int64)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    # Before each index come the pairs before it, and a response for each line up to its own.
    places = 2 * np.arange(len(rows)) + rows + 1
    indices = numbers[places]
    is_bad = np.zeros(len(numbers), bool)
    is_bad[places] = (indices < 0) | (indices >= 2**31 - 1) | (indices != np.floor(indices))
    refuse(source, chunk, is_bad, "an index is negative, fractional or over 2 billion")
    keys = (rows << 31) + indices.astype(np.int64)
    if (keys[1:] <= keys[:-1]).any():
        order = np.argsort(keys)
        is_bad[places[order[1:]]] = np.diff(keys[order]) == 0
        refuse(source, chunk, is_bad, "an index appears twice")
    return Lines(numbers[offsets(2 * sizes + 1)[:-1]], sizes, indices.astype(np.int32), numbers[places + 1])
