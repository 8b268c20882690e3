"""Read .npy and .npz files, checking each header before anything is allocated. Nothing is unpickled."""

from __future__ import annotations

import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from sparsefit.data.matrices.named_arrays import NamedArrays, Stored, array_origin
from sparsefit.data.source import Source
from sparsefit.errors import InputError
from sparsefit.records import record

# NumPy warns, to no purpose here, about headers that Python 2 wrote.
_quietly = partial(warnings.catch_warnings, action="ignore")


@record
class StoredArray(Stored):
    """An array whose header has been read, alone in its file or as the `member` of an archive."""

    source: Source
    name: str
    member: zipfile.ZipInfo | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    header_size: int
    # Where its values lie in the file, if they can be mapped.
    offset: int | None

    def load(self, limit: int, remedy: str = "") -> Any:
        self.source.require_room(self.size * self.dtype.itemsize, limit, remedy)
        with _open(self.source, self.member) as (stream, _), _quietly():
            return npy.read_array(stream)

    def on_disk(self, limit: int) -> Any:
        """A member's CRC is checked by the first pass over the map."""
        if self.offset is None:
            return None
        from sparsefit.design.crc import advanced
        from sparsefit.design.shards import ExpectedCrc

        matrix = self.mapped(self.offset, self.order)
        if self.member is not None:
            with self.source.reporting(), self.source.open_raw() as raw:
                raw.seek(self.offset - self.header_size)
                header_term = advanced(zlib.crc32(raw.read(self.header_size)), matrix.nbytes)
            damage = self.source.damaged(f"Bad CRC-32 for file {self.member.filename!r}")
            matrix.crc = ExpectedCrc(self.member.CRC ^ header_term, str(damage))
        return matrix


class Archive(NamedArrays):
    """The arrays of an .npz file. Those not asked for are never opened."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with source.reporting(), source.open_raw() as raw, zipfile.ZipFile(raw) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        self.members = {member.filename.removesuffix(".npy"): member for member in members}
        if not members:
            raise InputError(f"{source.name}: is a zip archive with no arrays in it. Unzip it first.")

    @property
    def names(self) -> Collection[str]:
        return self.members

    def _open(self, name: str) -> Stored:
        return read_header(self.source, self.members[name])


def read_header(source: Source, member: zipfile.ZipInfo | None = None) -> StoredArray:
    name = "" if member is None else member.filename.removesuffix(".npy")
    with _open(source, member) as (stream, start):
        first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        with _quietly():
            shape, fortran, dtype = read(stream)
        header_size = stream.tell()
        if dtype.hasobject:
            raise InputError(
                f"{array_origin(source, name)}: holds pickled objects, which could run code if loaded. Save "
                "plain numbers or str; for a sparse matrix use scipy.sparse.save_npz and --response."
            )
        needed = header_size + math.prod(shape) * dtype.itemsize
        fits_member = member is None or needed <= member.file_size
        if (
            min(shape, default=0) < 0
            or not fits_member
            or (start is not None and start + needed > source.size)
        ):
            raise source.damaged(f"it is too small for the shape {shape} that it declares")
        # The CRC covers the whole member, so it would go unchecked if the array ended earlier.
        if member is not None and needed < member.file_size:
            raise source.damaged(f"it is too large for the shape {shape} that it declares")
    offset = start + header_size if start is not None and source.path else None
    return StoredArray(source, name, member, shape, dtype, "F" if fortran else "C", header_size, offset)


@contextmanager
def _open(source: Source, member: zipfile.ZipInfo | None) -> Iterator[tuple[IO[bytes], int | None]]:
    """Yield the bytes of one array and, unless they are compressed, where they start in the file."""
    if member is None:
        with source.open() as (content, raw):
            yield content, 0 if content is raw else None
        return
    with source.reporting(), source.open_raw() as raw, zipfile.ZipFile(raw) as archive:
        # A member's local header is 30 bytes, ending with the lengths of two fields that follow it.
        raw.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
        with archive.open(member) as content:
            yield content, start if member.compress_type == zipfile.ZIP_STORED else None
