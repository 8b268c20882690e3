"""CSV in which text stays text when a spreadsheet opens it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# Text that already starts with quotes gets one more, so that no two names are written alike.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
# An empty line would be skipped by whoever reads it, and shift the rows.
_EMPTY = '""'
_CHUNK_ROWS = 1 << 16
_ARROW_ROWS = 500_000


def _are_plain_words(values: list[Any]) -> bool:
    """One test for a whole column, since most names need neither quotes nor a guard."""
    return (
        set(map(type, values)) == {str}
        and "".join(values).replace("_", "").replace("(intercept)", "").isalnum()
    )


def _join(cells: list[Any]) -> str:
    texts = [column if isinstance(column, list) else map(repr, column.tolist()) for column in cells]
    return "\n".join(map(",".join, zip(*texts, strict=True))) + "\n"


def _join_with_arrow(cells: list[Any]) -> str:
    """Several times faster, which repays loading Arrow on a long table."""
    import pyarrow
    from pyarrow import compute

    lines = compute.binary_join_element_wise(*(pyarrow.array(column).cast("string") for column in cells), ",")
    return (
        str(compute.binary_join(pyarrow.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py())
        + "\n"
    )


class CsvText:
    """Writes CSV in which no text is taken for a formula, unless it is `verbatim`.

    `guarded` is the first text that was given a leading quote, if any, and `note` tells the user of it.
    """

    def __init__(self, verbatim: bool = False) -> None:
        self.verbatim = verbatim
        self.guarded: str | None = None

    def guard(self, text: str) -> str:
        if self.verbatim or not _FORMULA.match(text) or _NUMBER.fullmatch(text):
            return text
        self.guarded = self.guarded or text
        return "'" + text

    def cell(self, value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else repr(value)
        text = self.guard(value)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def line(self, values: Iterable[Any]) -> str:
        return ",".join(map(self.cell, values)) + "\n"

    def lines(self, columns: Mapping[str, Any], header: bool = True) -> Iterator[str]:
        """Yield a table of NumPy columns in pieces. Numbers get the shortest digits that round-trip."""
        if header:
            yield self.line(columns)
        count = len(next(iter(columns.values())))
        for first in range(0, count, _CHUNK_ROWS):
            parts = (column[first : first + _CHUNK_ROWS] for column in columns.values())
            cells = [part if part.dtype.kind in "iuf" else self._cells(part.tolist()) for part in parts]
            yield _join_with_arrow(cells) if count > _ARROW_ROWS else _join(cells)

    def _cells(self, values: list[Any]) -> list[str]:
        if _are_plain_words(values):
            return values
        if set(map(type, values)) <= {float, type(None)}:
            return [_EMPTY if value is None else repr(value) for value in values]
        written = {value: self.cell(value) or _EMPTY for value in dict.fromkeys(values)}
        return list(map(written.__getitem__, values))

    def note(self) -> str | None:
        if self.guarded is None:
            return None
        return (
            f"in CSV, text such as {self.guarded} gets a leading ' so that spreadsheets do not run "
            "it. See --verbatim."
        )
