"""Reading a read-only memory map a part at a time, so that the whole file is never resident."""

from __future__ import annotations

import mmap
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sparsefit.design.crc import advanced
from sparsefit.records import record

# Touching a byte can make resident the whole of the largest unit in which Linux caches files.
_HUGE_PAGE = 1 << 21
# A block of rows is resident beside its copy in float64.
_COPY_BYTES = 8


@record
class Pages:
    """`matrix` lies in `mapping`. No more than `room` bytes are to be held at once."""

    matrix: Any
    mapping: mmap.mmap
    room: int

    @property
    def by_column(self) -> bool:
        return bool(abs(self.matrix.strides[0]) < abs(self.matrix.strides[1]))

    @property
    def _copy_bytes(self) -> int:
        return _COPY_BYTES * (1 + np.iscomplexobj(self.matrix))

    @property
    def fits(self) -> bool:
        low, high = byte_bounds(self.matrix)
        return bool(high - low + self._copy_bytes * self.matrix.size <= self.room)

    @property
    def needs_panels(self) -> bool:
        """Whether even a few whole rows would make too much resident."""
        return self.by_column and self._lines_in_room() < self.matrix.shape[1]

    def rows(self, top: int, end: int) -> Pages:
        return replace(self, matrix=self.matrix[top:end])

    def _lines_in_room(self) -> int:
        """How many lines can be held: columns if the matrix is stored by column, and otherwise rows."""
        lines = self.matrix.T if self.by_column else self.matrix
        between, within = map(abs, lines.strides)
        resident = min(between, within * lines.shape[1] + 2 * _HUGE_PAGE)
        return max(self.room // (resident + self._copy_bytes * lines.shape[1]), 1)

    def block_height(self) -> int:
        """How many whole rows `copy` can return within the room."""
        if not self.by_column:
            return self._lines_in_room()
        return max(self.room // ((self.matrix.itemsize + self._copy_bytes) * self.matrix.shape[1]), 1)

    def release(self, part: Any) -> None:
        """Give back the pages under a part of the matrix. They stay in the system's cache, and so cost little
        to read again. The mapping is read-only, so nothing is lost."""
        origin = byte_bounds(np.frombuffer(self.mapping, np.uint8))[0]
        low, high = byte_bounds(part)
        start = max(low - origin - _HUGE_PAGE, 0) // mmap.PAGESIZE * mmap.PAGESIZE
        end = min(high - origin + _HUGE_PAGE, len(self.mapping))
        self.mapping.madvise(mmap.MADV_DONTNEED, start, end - start)

    def parts(self) -> Iterator[tuple[slice, Any]]:
        """Yield runs of lines in order, each with its place. A run is released when the next is asked for."""
        count = self.matrix.shape[self.by_column]
        step = self._lines_in_room()
        for first in range(0, count, step):
            place = slice(first, min(first + step, count))
            part = self.matrix[:, place] if self.by_column else self.matrix[place]
            try:
                yield place, part
            finally:
                self.release(part)

    def copy(self) -> Any:
        copy = np.empty_like(self.matrix, order="F" if self.by_column else "C")
        for place, part in self.parts():
            copy[(slice(None), place) if self.by_column else place] = part
        return copy


def crc_term(part: Any, whole: Any) -> int:
    """What a rectangle of the contiguous matrix `whole` adds to the CRC-32 of its bytes."""
    lines = part if whole.flags.c_contiguous else part.T
    if lines.flags.c_contiguous:
        crc = zlib.crc32(lines)
    else:
        crc = 0
        for line in lines:
            crc = advanced(crc, lines.strides[0]) ^ zlib.crc32(line)
    return advanced(crc, byte_bounds(whole)[1] - byte_bounds(part)[1])
