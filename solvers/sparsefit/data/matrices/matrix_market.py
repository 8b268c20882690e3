"""Read Matrix Market files, coordinate or array, checking every entry against the header.

SciPy's reader is not used: as of 1.17 it reads 1,5 as 1, and crashes on some files that are cut short.
"""

from __future__ import annotations

import re
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from sparsefit.arrays import Floats
from sparsefit.data.matrices.number_lines import NUMBER, read_numbers, refuse
from sparsefit.data.matrices.sparse_files import check_shape
from sparsefit.data.messages import counted
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.errors import InputError

_HEADER = re.compile(
    rb"%%MatrixMarket[ \t]+matrix[ \t]+(?P<layout>coordinate|array)[ \t]+"
    rb"(?P<field>real|double|complex|(unsigned-)?integer|pattern)[ \t]+"
    rb"(?P<symmetry>general|symmetric|skew-symmetric|hermitian)[ \t]*\n(?:%.*\n|\s)*+"
    rb"(?P<rows>\d{1,18})[ \t]+(?P<columns>\d{1,18})([ \t]+(?P<entries>\d{1,18}))?[ \t]*(?=\n)",
    re.IGNORECASE,
)
_MIRROR_SIGNS = {b"general": 0, b"symmetric": 1, b"skew-symmetric": -1, b"hermitian": 1}


def read_matrix_market(source: Source, encoding: str | None, limit: int) -> Any:
    chunks = read_chunks(source, encoding or detect_encoding(source))
    first = next(chunks, Chunk(b"", 1)).data
    header = _HEADER.match(first)
    if not header or (header["layout"].lower() == b"coordinate") != bool(header["entries"]):
        raise InputError(
            f"{source.name}, line 1: is not the header of a Matrix Market matrix. It should read like "
            "'%%MatrixMarket matrix coordinate real general', with the sizes on a line below."
        )
    shape = rows, columns = int(header["rows"]), int(header["columns"])
    check_shape(source, shape, limit)
    sign = _MIRROR_SIGNS[header["symmetry"].lower()]
    if sign and rows != columns:
        raise source.damaged("a symmetric matrix that is not square")
    is_listed, is_hermitian = bool(header["entries"]), header["symmetry"].lower() == b"hermitian"
    parts_per_entry = {b"pattern": 0 if is_listed else 1, b"complex": 2}.get(header["field"].lower(), 1)
    fields = 2 * is_listed + parts_per_entry
    if is_listed:
        count = int(header["entries"])
        source.require_room(8 * count * fields, limit)
    else:
        count = rows * (rows + sign) // 2 if sign else rows * columns
        source.require_room(8 * fields * rows * columns, limit, "save it as .npy, which can stay on disk")

    def parse(chunk: Chunk) -> Floats:
        layout = r"[ \t]+".join([NUMBER] * fields)
        entries = read_numbers(source, chunk, layout, counted(fields, "number")).reshape(-1, fields)
        if is_listed:
            positions = entries[:, :2]
            outside = ((positions < 1) | (positions > shape) | (positions != np.floor(positions))).any(axis=1)
            refuse(source, chunk, outside.repeat(fields), f"is outside the {rows} x {columns} matrix")
        return entries

    body = chain([Chunk(first[header.end() :], header[0].count(b"\n") + 1)], chunks)
    parts, found = [], 0
    for part in parse_in_order(parse, body):
        parts.append(part)
        if (found := found + len(part)) > count:
            break
    if found != count:
        raise source.damaged(f"it declares {count} entries and holds {'more' if found > count else found}")
    entries = np.concatenate(parts)
    values: Any = entries[:, -1] if parts_per_entry else np.ones(count)
    if parts_per_entry == 2:
        values = np.ascontiguousarray(entries[:, -2:]).view(np.complex128)[:, 0]

    def mirrored(part: Any) -> Any:
        return part.conj() if is_hermitian else sign * part

    if not is_listed:
        return (
            _from_triangle(values, mirrored(values), rows, sign) if sign else values.reshape(shape, order="F")
        )
    positions: Any = entries[:, :2].T.astype(np.int32 if max(shape) < 2**31 else np.int64) - 1
    matrix = sparse.csc_array((values, positions), shape=shape)
    return matrix + mirrored(sparse.tril(matrix, -1) + sparse.triu(matrix, 1)).T if sign else matrix


def _from_triangle(values: Any, mirrored: Any, side: int, sign: int) -> Any:
    """Lay out the lower triangle, given column by column, and its mirror image."""
    matrix = np.zeros((side, side), values.dtype)
    columns, rows = np.triu_indices(side, 0 if sign > 0 else 1)
    matrix[columns, rows] = mirrored
    matrix[rows, columns] = values
    return matrix
