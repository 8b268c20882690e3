"""The rows to predict, from a data frame, a Series or a dictionary."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from sparsefit.data.cells import clean_name
from sparsefit.data.new_rows import with_side_files
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.frame_table import FrameTable, open_rows
from sparsefit.data.tables.table_rows import rows_of_table
from sparsefit.dataset import OFFSET_KINDS, InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.frames import is_frame


def open_new_rows(rows: Any, encoding: dict[str, Any], options: InputOptions, rules: RowRules) -> FrameTable:
    """A record's other fields are left out, since a list among them would be taken for more rows."""
    if is_frame(rows) or not encoding.get("header") or rules.used is None:
        return open_rows(rows)
    offsets = filter(None, [options.offset_name, *map(encoding.get, OFFSET_KINDS)])
    needed = {name.casefold() for name in (*Encoder.of(encoding).narrowed(rules.used)[0].columns, *offsets)}
    fields = {key: value for key, value in rows.items() if clean_name(str(key)).casefold() in needed}
    return open_rows(fields or rows)


def as_matrix(table: FrameTable, encoding: dict[str, Any]) -> Any:
    """The frame as an array, if a model with no names takes it so: every column, even one called y."""
    names = table.columns.names
    if encoding.get("header") or encoding.get("factors") or len(names) != encoding["width"]:
        return None
    # Beside some of x1..xp, y is the response.
    has_own_names = set(names) - {"y"} <= set(Encoder.of(encoding).columns) and names != ["y"]
    is_plain = table.numeric.issuperset(names) and not table.columns.indexes
    return table.matrix(names) if is_plain and not has_own_names else None


def frame_rows(
    table: FrameTable, encoding: dict[str, Any], options: InputOptions, rules: RowRules
) -> Iterator[NewRows]:
    read = partial(rows_of_table, table, encoding, limit=default_memory_limit(), check=None, rules=rules)
    return with_side_files(table.source, read, encoding, options, None, rules)
