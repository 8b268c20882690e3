"""The tagged elements of a MAT-file of versions 5 to 7, each checked against the room that it has.

SciPy's reader is not used for these: as of 1.17 one wrong byte in a tag can crash the process.
"""

from __future__ import annotations

import struct
import zlib
from typing import IO, Any

import numpy as np

MATRIX, COMPRESSED = 14, 15
# The last, UTF-8, is for names.
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
    16: "u1",
}
_PIECE = 1 << 16
_LONGEST_LABEL = 1 << 12  # in bytes, of a name or a shape


class Elements:
    """Reads the variable that starts at `start`, one element after another. Damage raises ValueError."""

    def __init__(self, raw: IO[bytes], start: int, byte_order: str) -> None:
        self._raw, self._byte_order = raw, byte_order
        raw.seek(start)
        tag = raw.read(8)
        if len(tag) < 8:
            raise ValueError("it ends within a variable's tag")
        kind, self._unread = self._words(tag)
        self.end = start + 8 + self._unread
        self._inflater = zlib.decompressobj() if kind == COMPRESSED else None
        # The bytes of the variable that are still to come, once unpacked.
        self.left = 8 if self._inflater else self._unread
        if self._inflater:
            kind, self.left = self._words(self._bytes(8))
        if kind != MATRIX:
            raise ValueError("it has an element that is no variable")
        self._padding = 0

    @property
    def is_plain(self) -> bool:
        return self._inflater is None

    def _words(self, tag: bytes) -> tuple[int, ...]:
        return struct.unpack(f"{self._byte_order}{len(tag) // 4}I", tag)

    def _inflated(self, most: int) -> bytes:
        """Nothing only at the end of the stream or of the variable."""
        assert self._inflater is not None
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail
            if not packed:
                packed = self._raw.read(min(self._unread, _PIECE))
                self._unread -= len(packed)
            piece = self._inflater.decompress(packed, most)
            if piece or not packed:
                return piece
        return b""

    def _fill(self, buffer: memoryview) -> None:
        self.left -= len(buffer)
        while buffer:
            most = min(len(buffer), 16 * _PIECE)
            piece = self._inflated(most) if self._inflater else self._raw.read(most)
            if not piece or self.left < 0:
                raise ValueError("a variable ends before its values do")
            buffer[: len(piece)] = piece
            buffer = buffer[len(piece) :]

    def _bytes(self, count: int) -> bytes:
        buffer = bytearray(count)
        self._fill(memoryview(buffer))
        return bytes(buffer)

    def tag(self) -> tuple[np.dtype[Any], int]:
        """The type of the next element, and its length in bytes."""
        self._bytes(self._padding)
        (word,) = self._words(self._bytes(4))
        # Up to four bytes share eight with their tag, whose first word then holds their number too.
        length, kind = divmod(word, 1 << 16)
        if length:
            self._padding = 4 - length
        else:
            (length,) = self._words(self._bytes(4))
            self._padding = -length % 8
        if kind not in _TYPES or self._padding < 0 or length > self.left:
            raise ValueError("an element has an unknown type or an impossible length")
        return np.dtype(self._byte_order + _TYPES[kind]), length

    def values(self, dtype: np.dtype[Any], length: int) -> Any:
        """Those of the element whose tag was just read."""
        content = np.empty(length, np.uint8)
        self._fill(content.data)
        return content.view(dtype)

    def integers(self, longest: float = _LONGEST_LABEL) -> Any:
        dtype, length = self.tag()
        if dtype.kind not in "iu" or length > longest:
            raise ValueError("a variable has a name, a shape or indices of the wrong type or length")
        return self.values(dtype, length)

    def text(self) -> str:
        return self.integers().tobytes().decode(errors="replace")

    def finish(self) -> None:
        """Require that only padding is left. zlib compares its checksum on reaching the end of the stream."""
        if self.left > self._padding:
            raise ValueError("a variable is longer than its values")
        if self._inflater:
            self._bytes(self.left)
            if self._inflated(1) or not self._inflater.eof:
                raise ValueError("a compressed variable does not end where it should")
