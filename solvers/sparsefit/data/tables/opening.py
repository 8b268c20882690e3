"""Open the files of a table, and find out which columns hold numbers."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from sparsefit.data.messages import listed, quoted
from sparsefit.data.source import Source
from sparsefit.data.tables.table import Table
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

# Fixed, so that the kind of a column never depends on the memory limit.
_SAMPLE_SIZE = 4 << 20


def open_table(source: Source, kind: str, options: InputOptions, expected: Collection[str] = ()) -> Table:
    """Open one file. Finding `expected` names in the first row of a text file shows it to be a header."""
    if (options.skip_rows or 0) < 0:
        raise InputError(f"--skip-rows {options.skip_rows}: give 0 or more.")
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal {quoted(options.decimal)}: give '.' or ','.")
    if kind in ("parquet", "arrow"):
        from sparsefit.data.tables.typed_table import open_typed_table

        return open_typed_table(source, kind, expected)
    if kind == "xlsx":
        from sparsefit.data.tables.workbook_table import WorkbookTable

        return WorkbookTable(source, options, expected)
    from sparsefit.data.tables.text_table import TextTable

    return TextTable(source, kind, options, expected)


def open_shards(
    files: Sequence[tuple[Source, str]], options: InputOptions, expected: Collection[str]
) -> list[Table]:
    """Open files that must have the same columns, in any order."""
    tables = [open_table(source, kind, options, expected) for source, kind in files]
    first = tables[0]
    for table in tables[1:]:
        lacking, extra = _only_in(first, table), _only_in(table, first)
        if lacking or extra:
            differences = [
                f"{verb} {listed(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names
            ]
            raise InputError(
                f"{table.source.name}: its columns differ from those of {first.source.name}: it "
                f"{' and '.join(differences)}. Every shard needs the same columns."
            )
    return tables


def _only_in(table: Table, other: Table) -> list[str]:
    ignored = other.columns.positions.keys() | table.columns.indexes
    return [name for name in table.columns.names if name not in ignored]


def find_kinds(tables: Sequence[Table], names: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return which of these columns hold text, and which hold nothing at all. The rest hold numbers.

    A column is numeric if at least half of its first values are, so that a stray word among them is
    reported and does not turn the column into a factor.
    """
    texts: set[str] = set()
    undecided = list(names)
    for table in tables:
        table.columns.refuse_unmeasured(names)
        texts |= table.factors & set(undecided)
        undecided = [name for name in undecided if name not in table.numeric and name not in texts]
        asked = undecided
        for block in table.blocks([], asked, _SAMPLE_SIZE) if asked else ():
            still_open, undecided = set(undecided), []
            for name, words in zip(asked, block.texts, strict=True):
                if name not in still_open:
                    continue
                parsed = [table.style.parse(cell) for cell in words.distinct]
                counts = np.bincount(words.codes, minlength=len(parsed))
                text_count = counts[[number is None for number in parsed]].sum()
                number_count = counts[
                    [number is not None and not math.isnan(number) for number in parsed]
                ].sum()
                if text_count > number_count:
                    texts.add(name)
                elif not number_count:
                    undecided.append(name)
            if not undecided:
                break
    return texts, set(undecided)


def data_columns(tables: Sequence[Table]) -> list[str]:
    """Return the columns other than row labels and the empty ones that a trailing separator makes."""
    columns = tables[0].columns
    _, empty = find_kinds(tables, sorted(columns.unnamed - columns.unmeasured.keys()))
    names = list(columns.names)
    # Without a header, an empty column between others is a feature whose values are all missing.
    while names and names[-1] in empty:
        names.pop()
    ignored = {*columns.indexes, *(empty if columns.named else ())}
    return [name for name in names if name not in ignored]
