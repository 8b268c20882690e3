"""The rows to predict, from a data frame, a Series or a dictionary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from functools import partial
from typing import Any

from sparsefit.data.cells import clean_name
from sparsefit.data.messages import quoted
from sparsefit.data.new_rows import with_side_files
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.frame_table import FrameTable, open_rows
from sparsefit.data.tables.table_rows import rows_of_table
from sparsefit.dataset import OFFSET_KINDS, InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.frames import is_frame, require_one_order


def open_new_rows(rows: Any, encoding: dict[str, Any], options: InputOptions, rules: RowRules) -> FrameTable:
    if is_frame(rows):
        return open_rows(rows)
    if encoding.get("header") and rules.used is not None:
        # A record's other fields are left out, since a list among them would be taken for more rows.
        offsets = filter(None, [options.offset_name, rules.strata, *map(encoding.get, OFFSET_KINDS)])
        encoder, _ = Encoder.of(encoding).narrowed(rules.used)
        needed = {name.casefold() for name in (*encoder.columns, *offsets)}
        rows = {
            key: value for key, value in rows.items() if clean_name(str(key)).casefold() in needed
        } or rows
    for key, value in rows.items():
        if isinstance(value, Mapping | Set):
            raise InputError(
                f"the rows hold a {type(value).__name__} under {quoted(str(key))}. "
                "Give a value or a list of values for each column, or a data frame."
            )
    require_one_order({f"matrix[{key!r}]": value for key, value in rows.items()})
    return open_rows(rows)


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
