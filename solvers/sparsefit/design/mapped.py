"""A matrix in a read-only memory map, as shards.

This process reads the caller's own mapping, which keeps its contents whatever becomes of the file's name.
A worker can only open the name, so it is given one only once that is known to hold the same matrix.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import xor
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sparsefit.design.memory import BLOCKS_SHARE
from sparsefit.design.pages import Pages, crc_term
from sparsefit.design.panels import PanelDesign
from sparsefit.design.shards import ExpectedCrc, Shards
from sparsefit.design.stamps import FileStamp
from sparsefit.errors import InputError
from sparsefit.records import record

_BLOCK_ROWS = 1 << 16
_LIMIT_PER_BLOCK_BYTE = round(1 / BLOCKS_SHARE)


class FileMap(np.memmap[Any, Any]):
    """A map by a reader that stamped the file before opening it, and may know the CRC of its values."""

    stamp: FileStamp | None = None
    crc: ExpectedCrc | None = None


def underlying_map(matrix: Any) -> Any:
    """The read-only `numpy.memmap` that `matrix` is, or is a view of; otherwise None."""
    while isinstance(matrix, np.ndarray) and not isinstance(matrix.base, mmap.mmap):
        matrix = matrix.base
    return matrix if isinstance(matrix, np.memmap) and matrix.mode == "r" else None


def pages_of(matrix: Any, memory_limit: int, readers: int = 1) -> Pages:
    room = memory_limit // (_LIMIT_PER_BLOCK_BYTE * readers)
    return Pages(np.asarray(matrix), underlying_map(matrix).base, room)


@record
class _OpenMap:
    """The caller's mapping. The file behind it must keep its `size`, and must not be written to."""

    pages: Pages
    size: int
    stamp: FileStamp | None
    # A reader takes the response from the same name, which must therefore stay this file's.
    needs_name: bool

    def open(self) -> Pages:
        return self.pages

    def check(self) -> None:
        stamp = self.stamp
        if stamp is not None:
            found = FileStamp.find(stamp.path)
            if self.needs_name or (found is not None and found.inode == stamp.inode):
                stamp.check()
        # Reading past the end of a file that was cut short would kill the process.
        if self.pages.mapping.size() < self.size:
            raise InputError(
                "the matrix's file was cut short after it was mapped. Save it and map it again.",
                about_data=True,
            )


@record
class _NamedMap:
    """Where the matrix lies in a file, for a worker to map."""

    stamp: FileStamp
    offset: int
    shape: tuple[int, int]
    strides: tuple[int, int]
    dtype: str
    room: int

    def open(self) -> Pages:
        with open(self.stamp.path, "rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        matrix = np.ndarray(self.shape, self.dtype, mapping, self.offset, self.strides)
        return Pages(matrix, mapping, self.room)

    def check(self) -> None:
        self.stamp.check()


@record
class MappedShard:
    """Rows `first` to `end`."""

    file: _OpenMap | _NamedMap
    first: int
    end: int

    @property
    def rows(self) -> int:
        return self.end - self.first

    def blocks(self) -> Iterator[Any]:
        return (block for block, _ in self._read(with_crc=False))

    def blocks_with_crc(self) -> Iterator[tuple[Any, int]]:
        return self._read(with_crc=True)

    def _read(self, with_crc: bool) -> Iterator[tuple[Any, int]]:
        self.file.check()
        whole = self.file.open()
        pages = whole.rows(self.first, self.end)
        if whole.fits:
            yield pages.matrix, crc_term(pages.matrix, whole.matrix) if with_crc else 0
        elif pages.needs_panels:
            yield PanelDesign(pages), _crc_of(pages, whole) if with_crc else 0
        else:
            for _, block in pages.parts():
                self.file.check()
                yield block, crc_term(block, whole.matrix) if with_crc else 0
        self.file.check()


def _crc_of(pages: Pages, whole: Pages) -> int:
    return reduce(xor, (crc_term(part, whole.matrix) for _, part in pages.parts()))


def _address(array: Any) -> int:
    return int(array.ctypes.data)


def _is_same_matrix(pages: Pages, other: Pages) -> bool:
    return all(
        part.tobytes("A") == twin.tobytes("A")
        for (_, part), (_, twin) in zip(pages.parts(), other.parts(), strict=True)
    )


def _named(held: _OpenMap, root: Any) -> _NamedMap:
    matrix = held.pages.matrix
    if held.stamp is not None and held.stamp.size >= held.size:
        offset = root.offset + _address(matrix) - _address(root)
        named = _NamedMap(held.stamp, offset, matrix.shape, matrix.strides, matrix.dtype.str, held.pages.room)
        if held.needs_name or _is_same_matrix(held.pages, named.open()):
            return named
    raise InputError(
        f"{root.filename or 'the matrix'}: is not a file that holds the mapped matrix any more, so "
        "--scheduler's workers cannot read it. Save the matrix and map it again."
    )


def _held(pages: Pages, root: Any) -> _OpenMap:
    size = root.offset + byte_bounds(pages.matrix)[1] - _address(root)
    given = getattr(root, "stamp", None)
    stamp = given or (FileStamp.find(root.filename) if root.filename else None)
    held = _OpenMap(pages, size, stamp, needs_name=given is not None)
    held.check()
    return held


def mapped_shards(matrix: Any, memory_limit: int, threads: int, workers: int | None) -> Shards:
    """Split a map, or a view of one, by rows: for this process's threads, or for a cluster's `workers`.

    For one process a wide matrix is one shard, and is read in file order.
    """
    height, width = matrix.shape
    count = min(max(workers or 1, -(-height // _BLOCK_ROWS)), height)
    root = underlying_map(matrix)
    held = _held(pages_of(matrix, memory_limit, min(workers or threads, count)), root)
    file = held if workers is None else _named(held, root)
    edges = pairwise(height * part // count for part in range(count + 1))
    shards = [MappedShard(file, *edge) for edge in edges]
    return Shards(shards, width, getattr(matrix, "crc", None), is_complex=np.iscomplexobj(matrix))


def check_crc(matrix: Any, memory_limit: int) -> None:
    """For a caller that makes no pass: read a `FileMap` once, if there is a CRC to check."""
    if matrix.crc is not None:
        pages = pages_of(matrix, memory_limit)
        matrix.crc.check(_crc_of(pages, pages))
