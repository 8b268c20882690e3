"""Settle the decimal mark of text tables, by the first rows of the columns that are used as numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from sparsefit.data.cells import EITHER_MARK, NumberStyle, only_mark
from sparsefit.data.messages import quoted
from sparsefit.data.tables.table import Table
from sparsefit.data.tables.text_table import TextTable, doubtful_mark
from sparsefit.errors import InputError

_DOUBTFUL = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
# No list of codes has both marks, a lone zero before three digits, or a sign. But -1,5 may be a place on a
# grid, so with a sign and a comma the second number must be padded or long.
_NO_CODE = re.compile(r"[-+\u2212]\d*(\.|,0\d|,\d{3}).*|.*(\..*,|,.*\.).*|0[.,]\d{3,}")
_SPACED_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}(['\u00a0\u202f]\d{3})+")
_STYLES = {mark: NumberStyle(mark, certain=True) for mark in ".,"}
_ENOUGH_VOTES = 200


def settle_marks(tables: Sequence[Table], names: Sequence[str], fitted: Mapping[str, str]) -> dict[str, str]:
    """Give each text table its style, and return the mark of each delimiter, unless it goes without saying.

    A table that does not show its mark takes the one that the fit, or other shards, had with its delimiter.
    """
    texts = [table for table in tables if isinstance(table, TextTable)]
    for table in texts:
        if table.style is EITHER_MARK and (mark := _shown_mark(table, names, fitted)):
            table.style = _STYLES[mark]
    shown = {(table.delimiter, table.style.decimal) for table in texts if table.style is not EITHER_MARK}
    counts = Counter(delimiter for delimiter, _ in shown)
    marks = {**fitted, **{delimiter: mark for delimiter, mark in sorted(shown) if counts[delimiter] == 1}}
    for table in texts:
        if table.style is EITHER_MARK:
            table.style = _assumed_style(table, names, marks)
    return {delimiter: mark for delimiter, mark in marks.items() if (delimiter, mark) != (",", ".")}


def settle_side_mark(table: Table, names: Sequence[str], decimal: str | None) -> None:
    """A file of one column that does not show its mark takes the data's."""
    if isinstance(table, TextTable) and decimal and len(table.columns.names) == 1:
        cells = list(_cells(table, names))
        # Another program may have written it, so only a bare whole number makes thousands of 5.095.
        if not any(_vote(cell) or cell.lstrip("-").isdigit() for *_, cell in cells):
            for line, _, cell in cells:
                if decimal not in cell and _DOUBTFUL.fullmatch(cell):
                    raise InputError(
                        f"{table.source.name}, line {line}: the mark in {quoted(cell)} could be for "
                        f"decimals or for thousands. Save it with the data's decimal mark {decimal!r} alone."
                    )
        settle_marks([table], names, {table.delimiter: decimal})
    else:
        settle_marks([table], names, {})


def _shown_mark(table: TextTable, names: Sequence[str], fitted: Mapping[str, str]) -> str | None:
    votes = Counter(islice(filter(None, (_vote(cell) for *_, cell in _cells(table, names))), _ENOUGH_VOTES))
    if not votes:
        return _mark_beside_spaced_thousands([cell for *_, cell in _cells(table, names)])
    mark = "," if votes[","] > votes["."] else "."
    if mark != fitted.get(table.delimiter, "," if table.delimiter == ";" else "."):
        # Against custom, the votes may come from codes such as 1,2. They do not turn another column's 5.095
        # into thousands, unless that column has a vote of its own, or a number in the hundreds.
        cells = list(_cells(table, names))
        if any(_NO_CODE.fullmatch(cell) and _vote(cell) == mark for *_, cell in cells):
            return mark
        doubtful = [found for found in cells if mark not in found[2] and _DOUBTFUL.fullmatch(found[2])]
        doubted = {name for _, name, _ in doubtful}
        hundreds = re.compile(r"-?\d{3}").fullmatch
        clear = {name for _, name, cell in cells if name in doubted and (hundreds(cell) or _vote(cell))}
        for line, name, cell in doubtful:
            if name not in clear:
                raise doubtful_mark(f"{table.source.name}, line {line}", name, cell)
    return mark


def _mark_beside_spaced_thousands(cells: Sequence[str]) -> str | None:
    """Where thousands are written 3'382 or with a no-break space, the mark in 160,781 is for decimals."""
    if not any(map(_SPACED_THOUSANDS.fullmatch, cells)):
        return None
    marks = {cell[-4] for cell in cells if _DOUBTFUL.fullmatch(cell)}
    return marks.pop() if len(marks) == 1 else None


def _assumed_style(table: TextTable, names: Sequence[str], marks: Mapping[str, str]) -> NumberStyle:
    mark = marks.get(table.delimiter)
    if len(table.columns.names) == 1:
        # One column shows no delimiter.
        mark = only_mark(marks) or mark
    if mark or table.delimiter == ",":
        return _STYLES[mark or "."]
    for line, name, cell in _cells(table, names):
        # Semicolons are the custom where 1.234 is over a thousand.
        if _DOUBTFUL.fullmatch(cell) and ("," in cell or table.delimiter == ";"):
            raise doubtful_mark(f"{table.source.name}, line {line}", name, cell)
    return NumberStyle()


def _cells(table: TextTable, names: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the line, the column and the text of the first cells of these columns."""
    for record in table.first_records():
        for name in names:
            position = table.columns.positions[name]
            if position < len(record.cells):
                yield record.line, name, record.cells[position].strip()


def _vote(cell: str) -> str | None:
    """Return the only mark under which the cell is a number."""
    if "." not in cell and "," not in cell:
        return None
    marks = [mark for mark, style in _STYLES.items() if style.parse(cell) is not None]
    return marks[0] if len(marks) == 1 else None
