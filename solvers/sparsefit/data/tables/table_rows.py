"""Read the rows to predict from a table, as the model's encoding dictates and with nothing inferred."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.messages import counted, listed, quoted
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.source import Source
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.opening import data_columns, open_table
from sparsefit.data.tables.table import Block, Table, Vocabulary, block_size
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError


def read_table_rows(
    source: Source,
    kind: str,
    encoding: dict[str, Any],
    options: InputOptions,
    limit: int,
    check: ResponseCheck | None,
) -> Iterator[NewRows]:
    columns = encoding.get("columns") or [f"x{number}" for number in range(1, encoding["width"] + 1)]
    encoder = Encoder(columns, encoding.get("factors", {}), encoding.get("fills"))
    if options.header is None and encoder.texts and not encoding["header"]:
        # A first row of levels looks like a header, and here no response would show that a row was lost.
        options = replace(options, header=False)
    table = open_table(source, kind, options, columns)
    identifier = _find_id(table, encoding, options)
    targets = [] if options.response else _find_targets(table, encoding, columns)
    offsets = table.columns.match(options.offset_name) if options.offset_name else None
    reserved = {identifier, offsets, *targets}
    found = dict(zip(columns, _find_features(table, encoding, columns, reserved), strict=True))
    labels = encoding.get("labels")
    numbers = [*(found[name] for name in encoder.numbers), *([] if labels else targets)]
    if offsets and offsets not in numbers:
        numbers.append(offsets)
    texts = [
        *(found[name] for name in encoder.texts),
        *(targets if labels else []),
        *filter(None, [identifier]),
    ]
    if options.missing == "mean" and encoder.fills is None:
        raise InputError(
            "--missing mean: the model has no means, as it was not fitted so. Use --missing drop."
        )
    may_drop = "drop" in (options.missing, encoding.get("missing"))

    for block in table.blocks(numbers, texts, encoder.size_of_blocks(block_size(limit))):
        block.refuse_infinity(numbers)
        complete = encoder.complete_rows(block)
        if complete.all() or not may_drop:
            _refuse_missing(block, complete, encoder)
            rows = NewRows(encoder.encode(block))
        else:
            rows = NewRows(_with_empty_rows(encoder.encode(block, complete), complete), complete=complete)
        if identifier:
            rows.ids = block.texts[-1].cells()
            rows.id_name = "id" if identifier in table.columns.indexes else identifier
        if targets and labels:
            vocabulary = Vocabulary()
            codes = vocabulary.encode_floats(block.texts[len(encoder.texts)])
            origin = f"{source.name}, column {quoted(targets[0])}"
            rows.response = Vector(origin, codes, levels=list(vocabulary.codes)).as_response(labels)
        elif targets:
            response = block.numbers[:, len(encoder.numbers) :][:, : len(targets)]
            rows.response = response[:, 0] if len(targets) == 1 else response
            if check:
                check(Vector(source.name, rows.response, targets, locate=block.origin.place))
        if offsets:
            values = block.numbers[:, numbers.index(offsets)]
            rows.set_offset(
                Vector(source.name, values, [offsets], locate=block.origin.place), encoding, options
            )
        yield rows


def _find_id(table: Table, encoding: dict[str, Any], options: InputOptions) -> str | None:
    if options.id:
        return table.columns.find(options.id, "--id")
    recorded = encoding.get("id")
    return (table.columns.match(recorded) if recorded else None) or next(iter(table.columns.indexes), None)


def _find_targets(table: Table, encoding: dict[str, Any], features: list[str]) -> list[str]:
    """Return the response's columns, if the table has them all."""
    if not table.columns.named and len(table.columns.names) <= len(features):
        return []
    found = [table.columns.match(name) for name in encoding.get("targets") or ["y"]]
    return [] if None in found or set(found) & set(features) else list(filter(None, found))


def _find_features(
    table: Table, encoding: dict[str, Any], columns: list[str], reserved: set[str | None]
) -> Sequence[str]:
    """Return the table's column for each of the model's: by name, or by position if one side has no names."""
    model_named, name = encoding.get("header", False), table.source.name
    # A column that differs only in case from one feature may well be another.
    taken = table.columns.positions.keys() & set(columns)
    matches = [column if column in taken else table.columns.match(column) for column in columns]
    matches = [
        None if match in taken and match != column else match
        for match, column in zip(matches, columns, strict=True)
    ]
    absent = [column for column, match in zip(columns, matches, strict=True) if match is None]
    if model_named and table.columns.named:
        if absent:
            raise InputError(
                f"{name}: lacks {listed(absent)}, which the model needs. Add or rename the columns."
            )
        return list(filter(None, matches))
    available = [column for column in data_columns([table]) if column not in reserved]
    # Rows with no header are laid out like the fitted ones only if they have as many columns.
    same_layout = len(table.columns.names) == encoding.get("source_columns")
    if not model_named and not absent and (table.columns.named or same_layout):
        return list(filter(None, matches))
    if len(available) != len(columns):
        raise InputError(
            f"{name}: has {counted(len(available), 'column')} for the model's {len(columns)}, and no "
            "names to match. Give exactly the model's columns in order, and name any id with --id."
        )
    return available


def _refuse_missing(block: Block, complete: Mask, encoder: Encoder) -> None:
    """Raise with a remedy that suits predicting. A missing level is left to the encoder."""
    if encoder.fills is None and not complete.all():
        for row, column in np.argwhere(np.isnan(block.numbers[:, : len(encoder.numbers)]))[:1]:
            raise InputError(
                f"{block.origin.place(row)}, column {quoted(encoder.numbers[column])}: the value is missing. "
                "Use --missing drop to leave such predictions empty, or fit with --missing mean."
            )


def _with_empty_rows(matrix: Any, complete: Mask) -> Any:
    """Put a row of zeros in the place of each incomplete row."""
    shape = len(complete), matrix.shape[1]
    if isinstance(matrix, np.ndarray):
        full = np.zeros(shape)
        full[complete] = matrix
        return full
    pointers = matrix.indptr[np.append(0, np.cumsum(complete))]
    return type(matrix)((matrix.data, matrix.indices, pointers), shape=shape)
