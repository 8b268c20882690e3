"""Read a text file as runs of whole lines."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from sparsefit.data.messages import quoted, size_text
from sparsefit.data.source import Source
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.records import cached_property, record
from sparsefit.threads import threaded_stream

Parsed = TypeVar("Parsed")

CHUNK_SIZE = 1 << 20
_LONGEST_LINE = 1 << 28
# Real tables shrink twentyfold at best, and tables of mostly zeros a hundredfold or so.
_SUSPECT_EXPANSION = 300
_PIECE_SIZE, _PIECES_JUDGED = 1 << 16, 256


@record
class Chunk:
    """Whole lines in UTF-8, each ending in a line feed, and the number of the first in its file."""

    data: bytes
    first_line: int

    @cached_property
    def lines(self) -> int:
        """NumPy counts several times faster than bytes do, and does not hold up the other threads."""
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord("\n")))


def detect_encoding(source: Source) -> str:
    """Text is UTF-8 unless most of what is not ASCII is invalid there, so a stray byte is an error."""
    with source.open() as (content, _):
        # A read allocates all that it is asked for, however short the file. ASCII says nothing.
        pieces = islice(iter(lambda: content.read(_PIECE_SIZE), b""), _PIECES_JUDGED)
        start = b"".join(piece for piece in pieces if not piece.isascii())
    text = codecs.utf_8_decode(start, "replace")[0]
    if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf_8"
    from charset_normalizer import from_bytes

    # No threshold: columns of symbols and digits look like noise to a detector made for prose.
    match = from_bytes(start, cp_isolation=["utf_32", "utf_16", "cp1252"], threshold=1e9).best()
    return match.encoding if match else "utf_8"


def read_chunks(
    source: Source, encoding: str, size: int = CHUNK_SIZE, skip: int = 0
) -> Generator[Chunk, None, None]:
    """Yield the lines after the first `skip`, about `size` characters at a time."""
    with source.open() as (content, raw):
        try:
            stream = io.TextIOWrapper(content, encoding, "surrogateescape")
        except LookupError:
            raise InputError(f"--encoding {quoted(encoding)}: unknown. Try utf-8 or cp1252.") from None
        line = 1
        try:
            while line <= skip and stream.readline(_LONGEST_LINE):
                line += 1
            while text := stream.read(size):
                data = _finish_record(source, stream, text.removeprefix("\ufeff")).encode()
                if content is not raw:
                    _check_expansion(source, content.tell(), raw.tell())
                chunk = Chunk(data, line)
                line += chunk.lines
                yield chunk
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):
                line += error.object.count("\n", 0, error.start)
            raise InputError(
                f"{source.name}, line {line}: has a byte that is not {encoding.replace('_', '-')} text. "
                "Correct it, or name the file's encoding with --encoding or its format with --input-format."
            ) from None


def _finish_record(source: Source, stream: io.TextIOWrapper, text: str) -> str:
    """Read on to the end of the line, and past line breaks inside quotes."""
    rest = [stream.readline(_LONGEST_LINE)]
    if len(rest[0]) == _LONGEST_LINE:
        raise InputError(f"{source.name}: has a line of over {size_text(_LONGEST_LINE)}. Save it as .npy.")
    quotes = rest[0].count('"') + (text.count('"') if '"' in text else 0)
    # A lone inch mark also makes the count odd, so the search for its partner is bounded.
    allowance = 2 * CHUNK_SIZE
    while quotes % 2 and rest[-1] and allowance > 0:
        rest.append(stream.readline(_LONGEST_LINE))
        quotes += rest[-1].count('"')
        allowance -= len(rest[-1])
    text = "".join([text, *rest])
    return text if text.endswith("\n") else text + "\n"


def _check_expansion(source: Source, produced: int, consumed: int) -> None:
    expansion = produced / max(consumed, 1)
    if expansion > _SUSPECT_EXPANSION and expansion * source.size > default_memory_limit() / 4:
        raise InputError(
            f"{source.name}: expands to about {size_text(expansion * source.size)}. "
            "If that is intended, decompress it first."
        )


def parse_in_order(parse: Callable[[Chunk], Parsed], chunks: Iterable[Chunk]) -> Iterator[Parsed]:
    """Parse chunks on threads, reading only a few ahead so that memory stays bounded."""
    chunks = iter(chunks)
    first = list(islice(chunks, 2))
    yield from map(parse, first) if len(first) < 2 else threaded_stream(parse, chain(first, chunks))
