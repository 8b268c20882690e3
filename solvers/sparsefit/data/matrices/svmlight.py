"""Read svmlight and LIBSVM files: on each line, a response and then `index:value` pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.data.matrices.sparse_files import BYTES_PER_ENTRY, check_shape
from sparsefit.data.matrices.tokens import split_tokens
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.errors import InputError

_IGNORED = re.compile(rb"#.*|(?<=[ \t])qid:\d+")
_REMEDY = "Each line must be a response and then index:value pairs."
# Small enough for the masks over a chunk to stay in cache.
_CHUNK_SIZE = 1 << 20


@dataclass(frozen=True)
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
    chunks = read_chunks(source, encoding or detect_encoding(source), _CHUNK_SIZE)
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
        raise InputError(f"{source.name}: has no features. {_REMEDY}")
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
    tokens = split_tokens(source, chunk, b" \t:", _REMEDY)
    text = np.frombuffer(chunk.data, np.uint8)
    is_index = text[tokens.ends] == ord(":")
    index_tokens = np.flatnonzero(is_index)
    if np.count_nonzero(text == ord(":")) != len(index_tokens):
        stray = re.search(rb"(?<![^\s:]):", chunk.data)
        raise tokens.error(stray.start() if stray else 0, "a colon has no index before it")
    tokens.refuse(text[tokens.ends[index_tokens] + 1] <= ord(" "), index_tokens, "an index has no value")

    # Each token must be exactly one of a response, an index and a value.
    responses = tokens.line_starts[:-1]
    roles = is_index.astype(np.int8)
    roles[1:] += is_index[:-1]
    roles[responses] += 1
    tokens.refuse(roles != 1, slice(None), "a number is out of place")

    written = tokens.values[index_tokens]
    tokens.refuse(
        (written < 0) | (written != np.floor(written)), index_tokens, "an index is negative or fractional"
    )
    tokens.refuse(written >= 2**31 - 1, index_tokens, "an index is too large, at over 2 billion")
    indices = written.astype(np.int32)
    if ((indices[1:] <= indices[:-1]) & (np.diff(index_tokens) == 2)).any():
        keys = (np.searchsorted(responses, index_tokens) << 31) + indices
        order = np.argsort(keys)
        tokens.refuse(np.diff(keys[order]) == 0, index_tokens[order[1:]], "an index appears twice")
    return Lines(
        tokens.values[responses], np.diff(tokens.line_starts) // 2, indices, tokens.values[index_tokens + 1]
    )
