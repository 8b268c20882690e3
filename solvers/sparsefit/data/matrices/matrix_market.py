"""Read real Matrix Market files, coordinate or array, checking every entry against the header."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.matrices.sparse_files import check_shape, from_entries
from sparsefit.data.matrices.tokens import split_tokens
from sparsefit.data.source import Source
from sparsefit.data.text import Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.errors import InputError

_HEADER = re.compile(
    rb"%%MatrixMarket[ \t]+matrix[ \t]+(?P<layout>coordinate|array)[ \t]+"
    rb"(?P<field>real|double|(unsigned-)?integer|pattern)[ \t]+"
    rb"(?P<symmetry>general|symmetric|skew-symmetric)[ \t]*\n(?:%.*\n|\s)*+"
    rb"(?P<rows>\d{1,18})[ \t]+(?P<columns>\d{1,18})([ \t]+(?P<entries>\d{1,18}))?[ \t]*(?=\n)",
    re.IGNORECASE,
)
_MIRROR_SIGNS = {b"general": 0, b"symmetric": 1, b"skew-symmetric": -1}


def read_matrix_market(source: Source, encoding: str | None, limit: int) -> Any:
    chunks = read_chunks(source, encoding or detect_encoding(source))
    first = next(chunks, Chunk(b"", 1)).data
    header = _HEADER.match(first)
    if not header or (header["layout"].lower() == b"coordinate") != bool(header["entries"]):
        raise InputError(
            f"{source.name}, line 1: is not the header of a real Matrix Market matrix. It should read like "
            "'%%MatrixMarket matrix coordinate real general', with the sizes on a line below."
        )
    shape = rows, columns = int(header["rows"]), int(header["columns"])
    check_shape(source, shape, limit)
    sign = _MIRROR_SIGNS[header["symmetry"].lower()]
    if sign and rows != columns:
        raise source.damaged("a symmetric matrix that is not square")

    def body() -> Iterator[Chunk]:
        yield Chunk(first[header.end() :], header[0].count(b"\n") + 1)
        yield from chunks

    if not header["entries"]:
        source.require_room(8 * rows * columns, limit, "save it as .npy, which can stay on disk")
        count = rows * (rows + sign) // 2 if sign else rows * columns
        return _from_columns(_read_entries(source, body(), shape, count, 1)[:, 0], shape, sign)
    count, fields = int(header["entries"]), 2 if header["field"].lower() == b"pattern" else 3
    source.require_room(8 * count * fields, limit)
    entries = _read_entries(source, body(), shape, count, fields)
    positions = entries[:, :2].astype(np.int64) - 1
    values = entries[:, 2] if fields == 3 else np.ones(count)
    if sign:
        mirrored = positions[:, 0] != positions[:, 1]
        positions = np.concatenate([positions, positions[mirrored, ::-1]])
        values = np.concatenate([values, sign * values[mirrored]])
    return from_entries(source, shape, positions[:, 0], positions[:, 1], values)


def _read_entries(
    source: Source, chunks: Iterator[Chunk], shape: tuple[int, int], count: int, fields: int
) -> Floats:
    def parse(chunk: Chunk) -> Floats:
        tokens = split_tokens(source, chunk, b" \t", "Correct that line.")
        lines = tokens.line_starts[:-1]
        tokens.refuse(np.diff(tokens.line_starts) != fields, lines, f"does not have {fields} numbers")
        entries = tokens.values.reshape(-1, fields)
        if fields > 1:
            positions = entries[:, :2]
            outside = (positions < 1) | (positions > shape) | (positions != np.floor(positions))
            tokens.refuse(outside.any(axis=1), lines, f"is outside the {shape[0]} x {shape[1]} matrix")
        return entries

    parts = []
    found = 0
    for part in parse_in_order(parse, chunks):
        parts.append(part)
        found += len(part)
        if found > count:
            break
    if found != count:
        raise source.damaged(f"it declares {count} entries and holds {'more' if found > count else found}")
    return np.concatenate(parts)


def _from_columns(values: Floats, shape: tuple[int, int], sign: int) -> Floats:
    """Lay out values given column by column: all of them, or the lower triangle."""
    if not sign:
        return values.reshape(shape, order="F")
    matrix = np.zeros(shape)
    columns, rows = np.triu_indices(shape[0], 0 if sign > 0 else 1)
    matrix[columns, rows] = sign * values
    matrix[rows, columns] = values
    return matrix
