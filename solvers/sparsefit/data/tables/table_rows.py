"""Read the rows to predict from a table, as the model's encoding dictates and with nothing inferred."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.data.messages import counted, listed, quoted
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import GAP_REMEDY, RowRules
from sparsefit.data.source import Source
from sparsefit.data.tables.decimal_marks import settle_marks
from sparsefit.data.tables.encoder import ABSENT, UNSEEN, Encoder
from sparsefit.data.tables.opening import data_columns, open_table
from sparsefit.data.tables.table import Block, Table, Vocabulary, block_size, cell_place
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
    rules: RowRules,
) -> Iterator[NewRows]:
    if options.header is None and encoding.get("factors") and not encoding["header"]:
        # A first row of levels looks like a header, and here no response would show that a row was lost.
        options = replace(options, header=False)
    table = open_table(source, kind, options, Encoder.of(encoding).columns)
    return rows_of_table(table, encoding, options, limit, check, rules)


def rows_of_table(
    table: Table,
    encoding: dict[str, Any],
    options: InputOptions,
    limit: int,
    check: ResponseCheck | None,
    rules: RowRules,
) -> Iterator[NewRows]:
    source, whole = table.source, Encoder.of(encoding)
    columns = whole.columns
    encoder, features = (whole, None) if rules.used is None else whole.narrowed(rules.used)
    identifier = _find_id(table, encoding, options)
    targets = [] if options.response else _find_targets(table, encoding, columns)
    offsets = table.columns.match(options.offset_name) if options.offset_name else None
    strata_name = rules.strata or encoding.get("strata")
    strata = table.columns.match(strata_name) if strata_name else None
    reserved = {identifier, offsets, strata, *targets}
    found = _find_features(table, encoding, columns, encoder.columns, reserved)
    strata = strata if rules.strata else None
    if not rules.reports:
        targets, identifier = [], None
    labels = encoding.get("labels")
    numbers = [*(found[name] for name in encoder.numbers), *([] if labels else targets)]
    if offsets and offsets not in numbers:
        numbers.append(offsets)
    texts = [
        *(found[name] for name in encoder.texts),
        *(targets if labels else []),
        *filter(None, [strata, identifier]),
    ]
    missing_rule = rules.missing_rule(encoding)
    witnesses = [*numbers, *(found[name] for name in whole.numbers if name in found)]
    settle_marks([table], list(dict.fromkeys(witnesses)), encoding.get("decimal_marks", {}))

    for block in table.blocks(numbers, texts, encoder.size_of_blocks(block_size(limit))):
        block.refuse_infinity(numbers)
        rows = _encoded(block, encoder, missing_rule == "drop", rules.unseen)
        rows.features = features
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
            given = Vector(source.name, values, [offsets], locate=block.origin.place)
            rows.set_offset(given, options.offset_kind, missing_rule)
        if strata:
            vocabulary = Vocabulary()
            codes = vocabulary.encode_floats(block.texts[texts.index(strata)])
            rows.strata = Vector(source.name, codes, [strata], list(vocabulary.codes), block.origin.place)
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
    table: Table, encoding: dict[str, Any], columns: list[str], needed: list[str], reserved: set[str | None]
) -> dict[str, str]:
    """Map the model's columns, or those `needed`, to the table's: by name, or by position if one has none."""
    model_named, name = encoding.get("header", False), table.source.name
    # A column that differs only in case from one feature may well be another.
    taken = table.columns.positions.keys() & set(columns)
    matches = (column if column in taken else table.columns.match(column) for column in columns)
    found = {
        column: match
        for column, match in zip(columns, matches, strict=True)
        if match is not None and (match == column or match not in taken)
    }
    absent = [column for column in needed if column not in found]
    if model_named and table.columns.named:
        if absent:
            raise InputError(
                f"{name}: lacks {listed(absent)}, which the model needs. Add or rename the columns."
            )
        return found
    available = [column for column in data_columns([table]) if column not in reserved]
    # Rows with no header are laid out like the fitted ones only if they have as many columns.
    same_layout = len(table.columns.names) == encoding.get("source_columns")
    if not model_named and len(found) == len(columns) and (table.columns.named or same_layout):
        return found
    # Some of x1..xp will do, but not beside other names: a header of x0, x1, x2 counts from elsewhere.
    if table.columns.named and not absent and set(available) <= set(found.values()) - table.columns.unnamed:
        return found
    if len(available) != len(columns):
        raise InputError(
            f"{name}: has {counted(len(available), 'column')} for the model's {len(columns)}, and no "
            "names to match. Give exactly the model's columns in order, and name any id with --id."
        )
    return dict(zip(columns, available, strict=True))


def _encoded(block: Block, encoder: Encoder, drops: bool, unseen_rule: str) -> NewRows:
    """A row that gets no prediction keeps its place, with zeros for what it lacks."""
    numbers, codes = block.numbers[:, : len(encoder.numbers)], encoder.level_codes(block)
    gaps, absent, unseen = np.isnan(numbers), codes == ABSENT, codes == UNSEEN
    complete = np.ones(block.rows, bool)
    if encoder.fills is not None and unseen_rule != "error":
        # To a model that fills gaps, missing is a level like any other.
        absent, unseen = np.zeros_like(absent), absent | unseen
    if gaps.any():
        numbers = np.where(gaps, 0.0 if encoder.fills is None else encoder.fills, numbers)
        if encoder.fills is None:
            complete &= ~gaps.any(axis=1)

    place = partial(cell_place, block.origin)
    if not (drops or complete.all()):
        row, column = np.argwhere(gaps)[0]
        raise InputError(f"{place(row, encoder.numbers[column])}: the value is missing. {GAP_REMEDY}")
    if not drops and absent.any():
        row, column = np.argwhere(absent)[0]
        raise InputError(
            f"{place(row, encoder.texts[column])}: the level is missing, which it never was in the fit. "
            "Use --missing drop to leave such predictions empty."
        )
    complete &= ~absent.any(axis=1)
    unseen &= complete[:, None]
    if unseen_rule == "error" and unseen.any():
        row, column = np.argwhere(unseen)[0]
        name, words = encoder.texts[column], block.texts[column]
        known = listed([level for level in encoder.factors[name]["levels"] if level is not None])
        raise InputError(
            f"{place(row, name)}: the level {quoted(words.distinct[words.codes[row]].strip())} was not seen "
            f"in the fit. The model knows {known}. Correct it, or use --unseen average or --unseen blank."
        )
    if unseen_rule == "blank":
        complete &= ~unseen.any(axis=1)
    return NewRows(
        encoder.expand(numbers, codes),
        complete=None if complete.all() else complete,
        unseen={name: rows for name, rows in zip(encoder.texts, unseen.T, strict=True) if rows.any()},
    )
