"""CSV in which text stays text when a spreadsheet opens it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# Text that already starts with quotes gets one more, so that no two names are written alike.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_CHUNK_ROWS = 1 << 16


class CsvText:
    """`guarded` is the first text that was given a leading quote, if any."""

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
        for first in range(0, len(next(iter(columns.values()))), _CHUNK_ROWS):
            cells = []
            for column in columns.values():
                values = column[first : first + _CHUNK_ROWS].tolist()
                if column.dtype.kind in "iuf":
                    cells.append(list(map(repr, values)))
                else:
                    written = {value: self.cell(value) for value in dict.fromkeys(values)}
                    cells.append(list(map(written.__getitem__, values)))
            # An empty line would be skipped by whoever reads this, and shift the rows.
            yield "\n".join(line or '""' for line in map(",".join, zip(*cells, strict=True))) + "\n"

    def note(self) -> str | None:
        if self.guarded is None:
            return None
        return (
            f"in CSV, text such as {self.guarded} gets a leading ' so that spreadsheets do not run "
            "it. See --verbatim."
        )
