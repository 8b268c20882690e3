"""An HDF5 matrix that stays on disk and cannot be mapped, as when it is stored in chunks.

A chunk is unpacked whole, however little of it is wanted. So each read takes whole chunks: a band of rows
if one fits in memory, and otherwise a panel of columns, which suits the tall chunks of a MATLAB matrix.
"""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from sparsefit.data.matrices.hdf5_files import Hdf5Array, opened
from sparsefit.data.messages import reason, size_text
from sparsefit.design.memory import BLOCKS_SHARE, default_memory_limit
from sparsefit.design.panels import PanelDesign
from sparsefit.design.shards import Shards
from sparsefit.design.stamps import FileStamp
from sparsefit.errors import InputError
from sparsefit.records import cached_property, record
from sparsefit.threads import thread_count

_PARTS = 8
_MOST_CELLS = 1 << 22
_BLOCK_COPIES = 3  # the one in use, the next as it is stored, and that one as float64
_CHUNK_COPIES = 3  # packed, and in the buffer that doubles while it is unpacked


def _whole_chunks(count: int, chunk: int) -> int:
    """At most `count` lines, and whole chunks if it holds one."""
    return count - count % chunk or max(count, 1)


@record
class Hdf5Shard:
    """Rows `first` to `end`, read `cells` at a time."""

    array: Hdf5Array
    stamp: FileStamp
    first: int
    end: int
    cells: int

    @property
    def rows(self) -> int:
        return self.end - self.first

    @property
    def width(self) -> int:
        return self.array.shape[1]

    @property
    def chunks(self) -> tuple[int, int]:
        return self.array.chunks or (1, 1)

    def read(self, top: int, bottom: int, columns: slice = slice(None)) -> Any:
        """The rows are counted from the shard's first."""
        self.stamp.check()
        try:
            with opened(self.array.source) as file:
                rows = slice(self.first + top, min(self.first + bottom, self.end))
                return self.array.read(file, (rows, columns))
        finally:
            # A file that is being rewritten looks damaged, but the change is the cause to report.
            self.stamp.check()

    def block_height(self) -> int:
        return _whole_chunks(self.cells // self.width, self.chunks[0])

    @property
    def needs_panels(self) -> bool:
        height, width = self.chunks
        return min(height, self.rows) * self.width > max(self.cells, self.rows * width)

    def row_blocks(self) -> Iterator[Any]:
        read, step = _Panels(self).rows if self.needs_panels else self.read, self.block_height()
        return (read(top, top + step) for top in range(0, self.rows, step))

    def blocks(self) -> Iterator[Any]:
        if self.needs_panels:
            return iter([PanelDesign(_Panels(self))])  # type: ignore[arg-type]
        return self.row_blocks()


class _Panels:
    """What `PanelDesign` asks of the `Pages` of a map.

    Each block of rows would unpack every chunk again, so those come from a copy in a temporary file.
    """

    def __init__(self, shard: Hdf5Shard) -> None:
        self._shard, self.block_height = shard, shard.block_height
        # This is asked only for its shape and type.
        self.matrix = np.broadcast_to(np.zeros((), shard.array.dtype), (shard.rows, shard.width))
        step = _whole_chunks(shard.cells // shard.rows, shard.chunks[1])
        self._places = [slice(left, min(left + step, shard.width)) for left in range(0, shard.width, step)]

    def parts(self) -> Iterator[tuple[slice, Any]]:
        return ((place, self._shard.read(0, self._shard.rows, place)) for place in self._places)

    @cached_property
    def _copy(self) -> IO[bytes]:
        """One panel after another, each by rows. The file has no name, and goes with this object."""
        try:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
            for _, panel in self.parts():
                file.write(np.ascontiguousarray(panel, self.matrix.dtype).data)
            file.flush()
        except OSError as error:
            raise InputError(
                f"{self._shard.array.origin}: unpacking its chunks to a temporary file failed "
                f"({reason(error)}). Set TMPDIR to a folder with {size_text(self.matrix.nbytes)} free for "
                "each thread, or raise --memory-limit."
            ) from None
        return file

    def rows(self, top: int, bottom: int) -> Any:
        block = np.empty_like(self.matrix[top:bottom], order="C")
        for place in self._places:
            part = block[:, place]
            self._copy.seek((place.start * len(self.matrix) + top * part.shape[1]) * block.itemsize)
            part[:] = np.frombuffer(self._copy.read(part.nbytes), block.dtype).reshape(part.shape)
        return block


def chunked_shards(array: Hdf5Array, limit: int) -> Shards:
    source, (height, width) = array.source, array.shape
    assert source.path is not None
    # Chunks that were never written take no room, so a small file can declare any shape.
    if 8 * max(height, width) > max(limit, default_memory_limit()):
        raise InputError(
            f"{array.origin}: has shape {array.shape}, and even one row or column is too large for memory."
        )
    reader_bytes = _CHUNK_COPIES * array.chunk_bytes
    source.require_room(reader_bytes, limit, "save it in smaller chunks")
    with source.reporting():
        stamp = FileStamp.of(source.path)
    chunk_height = array.chunks[0] if array.chunks else 1
    step = chunk_height * -(-height // (_PARTS * chunk_height))
    tops = range(0, height, step)
    cell_bytes = _BLOCK_COPIES * (16 if array.dtype.kind == "c" else 8) * min(thread_count(), len(tops))
    cells = min(int(limit * BLOCKS_SHARE) // cell_bytes, _MOST_CELLS)
    parts = [Hdf5Shard(array, stamp, top, min(top + step, height), cells) for top in tops]
    return Shards(parts, width, reader_bytes=reader_bytes, is_complex=array.dtype.kind == "c")
