"""Read any file that holds a ready matrix, with the arrays saved beside it."""

from __future__ import annotations

from typing import Any

from sparsefit.data.matrices.numpy_files import Archive, StoredArray, read_header
from sparsefit.data.messages import listed
from sparsefit.data.source import Source
from sparsefit.data.vectors import Vector, require_real
from sparsefit.design.memory import LOADED_SHARE
from sparsefit.errors import InputError
from sparsefit.records import record

_MATRIX_KEYS = ("A", "X")
RESPONSE_KEYS = ("y", "b", "Y")


@record
class MatrixFile:
    matrix: Any
    archive: Archive | None = None
    # These two come with an svmlight file.
    response: Vector | None = None
    index_base: int | None = None

    def vector(self, keys: tuple[str, ...], limit: int, labels: bool = False) -> Vector | None:
        stored = self.archive.find(*keys) if self.archive else None
        return None if stored is None else Vector.of_array(stored.origin, stored.load(limit), labels)


def read_matrix_file(source: Source, kind: str, encoding: str | None, limit: int, spread: bool) -> MatrixFile:
    """Read a file of the given format. SciPy and Arrow are imported only for the formats that need them."""
    if kind == "svmlight":
        from sparsefit.data.matrices.svmlight import read_svmlight

        matrix, response, base = read_svmlight(source, encoding, limit)
        return MatrixFile(matrix, response=Vector(source.name, response), index_base=base)
    if kind == "mtx":
        from sparsefit.data.matrices.matrix_market import read_matrix_market

        return MatrixFile(read_matrix_market(source, encoding, limit))
    if kind == "npy":
        return MatrixFile(_dense(read_header(source), limit, spread))
    archive = Archive(source)
    if {"format", "shape", "data"} <= archive.members.keys():
        from sparsefit.data.matrices.sparse_files import read_sparse_archive

        return MatrixFile(read_sparse_archive(archive, limit), archive)
    keys = list(archive.members)
    stored = archive.find(*(keys if len(keys) == 1 else _MATRIX_KEYS))
    if stored is None:
        raise InputError(
            f"{source.name}: has no array named A or X, only {listed(keys)}. Use numpy.savez(file, A=A, y=y)."
        )
    return MatrixFile(_dense(stored, limit, spread), archive)


def _dense(stored: StoredArray, limit: int, spread: bool) -> Any:
    require_real(stored.origin, stored.dtype)
    if not stored.size:
        raise InputError(
            f"{stored.origin}: is empty, with shape {stored.shape}. It needs a row and a column."
        )
    if len(stored.shape) != 2:
        raise InputError(
            f"{stored.origin}: has shape {stored.shape}. Save a matrix, with a column for each feature."
        )
    # A fit in memory may need a float64 copy, and room to work beside it.
    if stored.offset is not None and (spread or 8 * stored.size > limit * LOADED_SHARE):
        return stored.map()
    return stored.load(limit, "save it uncompressed in a file, which can stay on disk")
