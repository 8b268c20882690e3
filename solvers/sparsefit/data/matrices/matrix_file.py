"""Read any file that holds a ready matrix, with the arrays saved beside it."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.data.matrices.named_arrays import NamedArrays, Stored
from sparsefit.data.matrices.numpy_files import Archive, read_header
from sparsefit.data.messages import counted
from sparsefit.data.source import Source
from sparsefit.data.vectors import Vector, require_numbers
from sparsefit.design.memory import LOADED_SHARE
from sparsefit.errors import InputError
from sparsefit.records import record

_MATRIX_KEYS = ("A", "X")
RESPONSE_KEYS = ("y", "b", "Y")


@record
class MatrixFile:
    matrix: Any
    archive: NamedArrays | None = None
    # The matrix's name in the archive.
    key: str = ""
    # These two come with an svmlight file.
    response: Vector | None = None
    index_base: int | None = None

    @property
    def group(self) -> str:
        """The matrix's own, in which other arrays are looked for first."""
        return posixpath.dirname(self.key)

    def find(self, *names: str) -> Stored | None:
        return self.archive.find(*names, group=self.group) if self.archive else None

    def vector(self, names: Sequence[str], limit: int, labels: bool = False) -> Vector | None:
        stored = self.find(*names)
        return None if stored is None else stored_vector(stored, limit, labels).upright(self.matrix.shape[0])

    def require_rows(self, vector: Vector, data_name: str) -> None:
        height, width = self.matrix.shape
        if len(vector.values) == width != height and vector.values.shape[1:] != (height,):
            raise InputError(
                f"{vector.origin}: has {counted(width, 'row')} but {data_name} has {height}, and "
                f"{counted(width, 'column')}. {self.transposition}"
            )
        vector.require_rows(height, data_name)

    @property
    def transposition(self) -> str:
        return f"The matrix is probably transposed. {(self.archive or NamedArrays).transposing}"


def open_archive(source: Source, kind: str) -> NamedArrays | None:
    """None for a format whose arrays have no names."""
    if kind == "mat":
        from sparsefit.data.matrices.matlab_files import open_matlab

        return open_matlab(source)
    if kind == "hdf5":
        from sparsefit.data.matrices.hdf5_files import Hdf5File

        return Hdf5File(source)
    return Archive(source) if kind == "npz" else None


def stored_vector(stored: Stored, limit: int, labels: bool = False) -> Vector:
    return Vector.of_array(stored.origin, stored.load_dense(limit), labels)


def target_names(archive: NamedArrays, targets: Sequence[str], group: str = "") -> list[str]:
    """Each target is an array's name or, if there is no such array, a list of names."""
    lists = ([item] if archive.first_key([item], group) else item.split(",") for item in targets)
    return [name.strip() if len(names) > 1 else name for names in lists for name in names]


def has_targets(archive: NamedArrays | None, targets: Sequence[str], group: str = "") -> bool:
    return archive is not None and all(
        archive.first_key([name], group) for name in target_names(archive, targets, group)
    )


def named_response(
    archive: NamedArrays,
    targets: Sequence[str],
    limit: int,
    labels: bool,
    group: str = "",
    rows: int | None = None,
) -> Vector:
    """One array, or several vectors side by side."""
    names = target_names(archive, targets, group)
    vectors = [stored_vector(archive.get(name, group, "--target"), limit, labels) for name in names]
    if len(vectors) == 1:
        return vectors[0] if rows is None else vectors[0].upright(rows)
    if labels or len(set(names)) < len(names):
        problem = "a response of labels is one array" if labels else "--target names an array twice"
        raise InputError(f"{archive.source.name}: {problem}. Give it once.")
    vectors = [vector.upright().single() for vector in vectors]
    for vector in vectors:
        vector.require_rows(len(vectors[0].values), vectors[0].origin)
        vector.require_finite()
    values = np.column_stack([vector.values for vector in vectors])
    return replace(vectors[0], origin=archive.source.name, values=values, names=names)


def read_matrix_file(
    source: Source,
    kind: str,
    encoding: str | None,
    limit: int,
    spread: bool,
    archive: NamedArrays | None = None,
    name: str | None = None,
) -> MatrixFile:
    """Read a file of the given format. SciPy and Arrow are imported only for the formats that need them.

    `archive` is what `open_archive` gave, and `name` picks the matrix in it.
    """
    if archive is not None:
        return _read_archive(archive, name, limit, spread)
    if name is not None:
        raise no_named_arrays(source, "--matrix")
    if kind == "svmlight":
        from sparsefit.data.matrices.svmlight import read_svmlight

        matrix, response, base = read_svmlight(source, encoding, limit)
        return MatrixFile(matrix, response=Vector(source.name, response), index_base=base)
    if kind == "mtx":
        from sparsefit.data.matrices.matrix_market import read_matrix_market

        return MatrixFile(read_matrix_market(source, encoding, limit))
    return MatrixFile(_matrix(read_header(source), limit, spread))


def no_named_arrays(source: Source, option: str) -> InputError:
    return InputError(
        f"{source.name}: has no named arrays for {option} to choose, as an .npz, .mat or HDF5 file has. "
        "Leave it out."
    )


def default_matrix_key(archive: NamedArrays) -> str | None:
    return archive.first_key(list(archive.names) if len(archive.names) == 1 else _MATRIX_KEYS)


def _read_archive(archive: NamedArrays, name: str | None, limit: int, spread: bool) -> MatrixFile:
    if name is None and isinstance(archive, Archive) and {"format", "shape", "data"} <= set(archive.names):
        from sparsefit.data.matrices.sparse_files import read_sparse_archive

        return MatrixFile(read_sparse_archive(archive, limit), archive)
    name = default_matrix_key(archive) if name is None else name
    if name is None:
        raise InputError(
            f"{archive.source.name}: has no array named A or X. {archive.contents()} "
            "Name the matrix with --matrix."
        )
    stored = archive.get(name, option="--matrix")
    return MatrixFile(_matrix(stored, limit, spread), archive, archive.key(name) or name)


def _matrix(stored: Stored, limit: int, spread: bool) -> Any:
    require_numbers(stored.origin, stored.dtype)
    if not stored.size:
        raise InputError(
            f"{stored.origin}: is empty, with shape {stored.shape}. It needs a row and a column."
        )
    if len(stored.shape) != 2:
        raise InputError(
            f"{stored.origin}: has shape {stored.shape}. Save a matrix, with a column for each feature."
        )
    # A fit in memory may need a float64 copy, and room to work beside it.
    if spread or (16 if stored.dtype.kind == "c" else 8) * stored.size > limit * LOADED_SHARE:
        on_disk = stored.on_disk(limit)
        if on_disk is not None:
            return on_disk
    return stored.load(limit, stored.disk_remedy)
