"""Read the rows to predict from a file that holds a ready matrix."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.data.cells import number_of
from sparsefit.data.matrices.matrix_file import (
    RESPONSE_KEYS,
    MatrixFile,
    default_matrix_key,
    has_targets,
    named_response,
    no_named_arrays,
    open_archive,
    read_matrix_file,
    target_names,
)
from sparsefit.data.matrix_gaps import rows_of_matrix
from sparsefit.data.messages import counted, quoted
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.source import Source
from sparsefit.data.tables.table import CountedRows, block_size
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import InputOptions
from sparsefit.design.mapped import FileMap, check_crc, pages_of
from sparsefit.design.memory import default_memory_limit
from sparsefit.design.shards import Shards
from sparsefit.errors import InputError


def read_matrix_rows(
    source: Source,
    kind: str,
    encoding: dict[str, Any],
    options: InputOptions,
    limit: int,
    check: ResponseCheck | None,
    rules: RowRules,
    is_offset_named: bool,
) -> Iterator[NewRows]:
    if encoding.get("factors"):
        raise InputError(
            f"{source.name}: is a matrix, but the model has factors. Give a table with their levels."
        )
    if options.id:
        raise InputError(f"{source.name}: is a matrix, and --id applies only to tables. Leave it out.")
    archive = open_archive(source, kind)
    if archive is None and (options.matrix or (options.target and not options.response)):
        raise no_named_arrays(source, "--matrix" if options.matrix else "--target")
    if kind == "svmlight":
        yield from _read_svmlight_rows(source, encoding, options, check)
        return
    chosen = encoding.get("arrays", {})
    fitted = archive.key(chosen["matrix"]) if archive and "matrix" in chosen else None
    file = read_matrix_file(source, kind, options.encoding, limit, False, archive, options.matrix or fitted)
    rows, width = file.matrix.shape
    if width != encoding["width"]:
        raise InputError(
            f"{source.name}: has {counted(width, 'column')}, but the model needs {encoding['width']}."
            + (f" {file.transposition}" if rows == encoding["width"] else "")
        )
    companions = _Companions(file, (fitted or default_matrix_key(archive)) if archive else None)
    labels, room = encoding.get("labels"), default_memory_limit()
    stored = offsets = strata = None
    if archive and not options.response:
        targets = options.target or companions.targets(chosen.get("target"))
        stored = named_response(archive, targets, room, bool(labels), file.group, rows) if targets else None
    if name := options.offset_name:
        offsets = file.vector(
            [name] if is_offset_named else companions.of(name, f"--{options.offset_kind}"), room
        )
    if name := rules.strata:
        option = "--strata" if rules.needs_strata else None
        strata = file.vector(
            companions.of(name, option) if name == encoding.get("strata") else [name], room, True
        )
    for vector in filter(None, (stored, offsets, strata)):
        vector.require_rows(rows, "the matrix")
    if stored and stored.values.ndim == 1 and "event" in encoding:
        events = file.vector(companions.of(encoding["event"]), room, labels=True)
        if events:
            events.require_rows(rows, "the matrix")
        stored = events and stored.with_events(events)
    if stored and check:
        check(stored)
    response = stored.as_response(labels) if stored else None
    start = 0
    for matrix in _row_blocks(file.matrix, limit):
        end = start + matrix.shape[0]
        block = rows_of_matrix(source.name, matrix, start, encoding, rules)
        block.response = None if response is None else response[start:end]
        block.strata = strata and strata.single().select(slice(start, end))
        if offsets:
            block.set_offset(
                offsets.select(slice(start, end)), options.offset_kind, rules.missing_rule(encoding)
            )
        yield block
        start = end


class _Companions:
    """Which arrays go with the matrix to predict, given the names that the fit used.

    If the file also holds the `fitted` matrix, those names are of its rows, and not of these. They then
    count only within the HDF5 group of the new matrix, as test/y does for train/y.
    """

    def __init__(self, file: MatrixFile, fitted: str | None) -> None:
        self._file, self._fitted = file, fitted
        self._is_other = fitted not in (None, file.key) and bool(file.key)

    def of(self, name: str, option: str | None = None) -> list[str]:
        """The name to look for, if there is one. With an `option`, the array is needed."""
        file = self._file
        if not (self._is_other and file.archive):
            return [name]
        beside = f"/{file.group}/{posixpath.basename(name)}"
        if file.group != posixpath.dirname(self._fitted or "") and file.archive.key(beside):
            return [beside]
        if option and file.find(name):
            raise InputError(
                f"{file.archive.source.name}: {quoted(name)} goes with the fitted matrix, "
                f"{quoted(self._fitted)}. Name the array for {quoted(file.key)} with {option}."
            )
        return []

    def targets(self, recorded: list[str] | None) -> list[str]:
        archive, group = self._file.archive, self._file.group
        assert archive is not None
        candidates = [target_names(archive, recorded)] if recorded else [[key] for key in RESPONSE_KEYS]
        for names in candidates:
            own = [found for name in names for found in self.of(name)]
            if len(own) == len(names) and has_targets(archive, own, group):
                return own
        return []


def _row_blocks(matrix: Any, limit: int) -> Iterator[Any]:
    if isinstance(matrix, Shards):
        parts: Any = matrix.parts
        yield from (block for part in parts for block in part.row_blocks())
        return
    if not isinstance(matrix, np.ndarray):
        yield matrix
        return
    height, width = matrix.shape
    step = max(1, block_size(limit) // (8 * width))
    if not isinstance(matrix, FileMap):
        yield from (matrix[top : top + step] for top in range(0, height, step))
        return
    check_crc(matrix, limit)  # A prediction cannot be taken back once it is printed.
    pages = pages_of(matrix, limit)
    # Each block of a matrix that is stored by column is gathered from all over the file.
    step = max(step, pages.block_height() // 2) if pages.by_column else step
    for top in range(0, height, step):
        yield pages.rows(top, top + step).copy()


def _read_svmlight_rows(
    source: Source, encoding: dict[str, Any], options: InputOptions, check: ResponseCheck | None
) -> Iterator[NewRows]:
    """Indices past the model's width are features that it never saw, so they are left out."""
    from sparsefit.data.matrices.svmlight import read_lines

    width, base = encoding["width"], encoding.get("index_base")
    if base is None:
        bounds = [
            (lines.indices.min(initial=width), lines.indices.max(initial=0))
            for lines in read_lines(source, options.encoding)
        ]
        from_zero, from_one = any(low == 0 for low, _ in bounds), any(high == width for _, high in bounds)
        if from_zero == from_one or any(high > width for _, high in bounds):
            raise InputError(
                f"{source.name}: its indices could start at 0 or 1, or do not fit the model's {width} "
                f"columns. Number them from 1 to {width}, and write {width}:0 on a line if none has {width}."
            )
        base = int(from_one)
    start = 0
    for lines in read_lines(source, options.encoding):
        if lines.indices.min(initial=base) < base:
            raise InputError(
                f"{source.name}: has the index 0, but the model's start at 1. Number them from 1."
            )
        response = None if options.response else _svmlight_response(lines.response, encoding)
        if response is not None and check:
            check(Vector(source.name, response, locate=CountedRows(source.name, start).place))
        start += len(lines.response)
        yield NewRows(lines.matrix(base, width), response=response)


def _svmlight_response(values: Any, encoding: dict[str, Any]) -> Any:
    """Every line must have a response, so one that is not a label of the model stands for none.

    Nor are times a response without their events.
    """
    labels = encoding.get("labels")
    if not labels:
        return None if "event" in encoding else values
    matches = [values == number_of(str(label)) for label in labels]
    return np.select(matches, list(map(float, range(len(labels)))), np.nan)
