"""Make a Dataset of a table: in memory if it fits there, and otherwise as shards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sparsefit.data.messages import listed, quoted
from sparsefit.data.source import Source
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.factors import judge_labels
from sparsefit.data.tables.held_rows import HeldBlocks, HeldNumbers
from sparsefit.data.tables.opening import open_shards
from sparsefit.data.tables.roles import Roles, assign_roles, expected_names
from sparsefit.data.tables.survey import Survey
from sparsefit.data.tables.table import Table, block_size
from sparsefit.data.tables.table_shard import TableShard
from sparsefit.data.vectors import ResponseCheck
from sparsefit.dataset import PREDICTION_INPUTS, Dataset, InputOptions
from sparsefit.design.memory import LOADED_SHARE, budget
from sparsefit.design.shards import Shards
from sparsefit.design.stamps import FileStamp
from sparsefit.errors import InputError

# Enough parts to keep several workers busy, and few enough that each is worth a task.
_PARTS = 8
_PIPE_REMEDY = "save it to a file, which can stay on disk"


def read_table_dataset(
    files: Sequence[tuple[Source, str]],
    options: InputOptions,
    limit: int,
    spread: bool,
    check: ResponseCheck | None,
) -> Dataset:
    source = files[0][0]
    with source.reporting():
        stamps = {file.path: FileStamp.of(file.path) for file, _ in files if file.path}
    tables = open_shards(files, options, expected_names(options))
    return encode_tables(tables, assign_roles(tables, options, {}), options, limit, check, spread, stamps)


def encode_tables(
    tables: Sequence[Table],
    roles: Roles,
    options: InputOptions,
    limit: int,
    check: ResponseCheck | None,
    spread: bool = False,
    stamps: Mapping[str, FileStamp] | None = None,
    ready: Any = None,
) -> Dataset:
    """Only files that have `stamps` can stay on disk. `ready` is the features, if they need no encoding."""
    source = tables[0].source
    stamps = stamps or {}
    is_pipe = len(stamps) < len(tables)
    # The matrix may take half of the limit: the rest is for encoding it, and then for the fit.
    room = limit if is_pipe else -1 if spread else int(limit * LOADED_SHARE)
    declared_rows = sum(table.declared_rows or 0 for table in tables)
    size = 8 * len(roles.features) * declared_rows
    if is_pipe:
        source.require_room(size, limit, _PIPE_REMEDY)
    held: HeldBlocks | HeldNumbers | None = None
    if size <= room and ready is None:
        held = HeldBlocks() if roles.factors else HeldNumbers(tables, len(roles.numbers), room)
    parts = [part for table in tables for part in table.split(-(-_PARTS // len(tables)))]

    if ready is not None:
        unread = set() if options.missing == "mean" else set(roles.numbers)
    else:
        unread = _complete_columns(tables) if held is None and options.missing == "error" else set()
    survey = Survey(tables, roles, options, [name for name in roles.numbers if name not in unread])
    survey.require_room(declared_rows)
    bounds = [0]
    for part in parts:
        for block in part.blocks(survey.numbers, survey.texts, block_size(limit)):
            kept = survey.add(block)
            size = 8 * len(roles.features) * survey.rows
            if is_pipe:
                source.require_room(size, limit, _PIPE_REMEDY)
            if size > room:
                held = None
            if held is not None:
                held.add(block, kept)
        bounds.append(survey.rows)
    values, kept = survey.finish()
    for stamp in stamps.values():
        stamp.check()

    encoding = _describe(tables[0], roles, survey, options)
    encoder = Encoder(encoding["columns"], encoding["factors"], encoding["fills"])
    rows = int(kept.sum())
    if ready is not None:
        matrix = ready if rows == len(kept) else ready.T.compress(kept, axis=1).T
    elif held is not None and (is_pipe or rows * encoder.row_size <= room):
        source.require_room(rows * encoder.row_size, limit, _PIPE_REMEDY)
        matrix = held.encode(encoder)
    else:
        shards = [
            TableShard(
                part,
                stamps[part.source.path or ""],
                encoder,
                int(mask.sum()),
                np.flatnonzero(~mask),
                block_size(limit),
            )
            for part, mask in zip(parts, np.split(kept, bounds[1:-1]), strict=True)
            if mask.any()
        ]
        matrix = Shards(shards, encoder.width, reader_bytes=_decoder_bytes(tables, roles))
    dataset = values.dataset(matrix, {**encoding, "width": encoder.width}, options, check, kept)
    dataset.names = _feature_names(tables[0], encoder)
    dataset.notes = [
        *(note for table in tables[:1] for note in table.notes),
        *roles.notes,
        *(note for factor in survey.factors for note in factor.notes()),
        *_label_notes(source, dataset, roles),
    ]
    if encoder.texts:
        dataset.groups = np.repeat(np.array(encoder.columns), encoder.sizes)
    _record_losses(dataset, survey, encoder, survey.rows - rows)
    return dataset


def _label_notes(source: Source, dataset: Dataset, roles: Roles) -> Iterator[str]:
    """Two labels cannot be one, since a fit needs both."""
    labels = (
        dict.fromkeys(roles.targets, dataset.labels) if dataset.labels and len(dataset.labels) > 2 else {}
    )
    if dataset.strata is not None and "strata" in roles.row_inputs:
        labels[roles.row_inputs["strata"]] = np.unique(dataset.strata).tolist()
    for name, found in labels.items():
        yield from judge_labels(f"{source.name}, column {quoted(name)}", found, name in roles.categorical)


def _decoder_bytes(tables: Sequence[Table], roles: Roles) -> int:
    """Found only under a limit, since it takes a look at every file."""
    return max(table.decoder_bytes(roles.features) for table in tables) if budget().is_limited else 0


def _complete_columns(tables: Sequence[Table]) -> set[str]:
    return set.intersection(*(table.complete_columns() for table in tables))


def _describe(table: Table, roles: Roles, survey: Survey, options: InputOptions) -> dict[str, Any]:
    levels = {factor.name: factor.levels() for factor in survey.factors}
    encoding = {
        "kind": "table",
        "header": table.columns.named,
        "source_columns": len(table.columns.names),
        "columns": roles.features,
        "factors": {
            name: {"levels": found, "drop_first": options.intercept and len(found) == 2}
            for name, found in levels.items()
        },
        "missing": options.missing,
        "fills": survey.means.finish(table.source.name).tolist() if survey.means else None,
        "id": roles.id,
    }
    if survey.decimal_marks:
        encoding["decimal_marks"] = survey.decimal_marks
    # A column's position alone is too weak a sign that it holds the offsets of other rows.
    if table.columns.named:
        encoding |= {option: name for option, name in roles.row_inputs.items() if option in PREDICTION_INPUTS}
    return encoding


def _feature_names(table: Table, encoder: Encoder) -> list[str] | None:
    names = encoder.feature_names()
    if not table.columns.named and names == table.columns.names[: len(names)]:
        return None
    if "(intercept)" in names:
        raise InputError(
            f"{table.source.name}: the name '(intercept)' is reserved. Rename or --drop that column."
        )
    if encoder.texts and len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"{table.source.name}: two features would be named {listed(repeated)}. Rename a column."
        )
    return names


def _record_losses(dataset: Dataset, survey: Survey, encoder: Encoder, dropped_rows: int) -> None:
    if dropped_rows:
        dataset.dropped["rows_dropped"] = dropped_rows
    if survey.means and len(gaps := np.concatenate(survey.means.gaps)):
        dataset.filled = gaps[:, 0], encoder.starts[~encoder.is_factor][gaps[:, 1]]
        dataset.dropped["values_filled"] = len(gaps)
