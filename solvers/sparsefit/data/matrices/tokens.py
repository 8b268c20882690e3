"""Split lines of numbers into tokens, with array operations in place of a loop over them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.data.arrow_arrays import read_number_lines
from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk
from sparsefit.errors import InputError

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass
class Tokens:
    """The finite numbers of a chunk, in order."""

    source: Source
    chunk: Chunk
    values: Floats
    # The position just after each token.
    ends: Indices
    # The first token of each line that has any, and finally the number of tokens.
    line_starts: Indices
    remedy: str

    def error(self, position: int, problem: str) -> InputError:
        line = self.chunk.first_line + self.chunk.data.count(b"\n", 0, position)
        return InputError(f"{self.source.name}, line {line}: {problem}. {self.remedy}")

    def refuse(self, bad: Mask, tokens: Any, problem: str) -> None:
        """Raise at the first of `tokens` (an index into all of them) that is `bad`."""
        if bad.any():
            raise self.error(int(self.ends[tokens][bad.argmax()]), problem)


def split_tokens(source: Source, chunk: Chunk, separators: bytes, remedy: str) -> Tokens:
    lines = chunk.data.translate(bytes.maketrans(separators, b"\n" * len(separators)))
    between = np.frombuffer(lines, np.uint8) == ord("\n")
    ends = np.flatnonzero(between[1:] > between[:-1]) + 1
    line_ends = np.flatnonzero(np.frombuffer(chunk.data, np.uint8) == ord("\n"))
    line_starts = np.unique(np.append(0, np.searchsorted(ends, line_ends, "right")))
    tokens = Tokens(source, chunk, np.empty(0), ends, line_starts, remedy)
    try:
        if len(ends):
            tokens.values = read_number_lines(lines, {"quote_char": False}, {"null_values": []})
    except pa.ArrowInvalid:
        pass
    if len(tokens.values) != len(ends):
        words = (word for word in re.finditer(rb"[^\n]+", lines) if not _NUMBER.fullmatch(word[0]))
        word = next(words)
        raise tokens.error(word.start(), f"{quoted(word[0].decode())} is not a number")
    tokens.refuse(~np.isfinite(tokens.values), slice(None), "a value is NaN or infinite")
    return tokens
