"""A table that is printed row by row, so its columns are sized before the rows are known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sparsefit_cli.display import streams
from sparsefit_cli.display.look import printable

# Significant digits where there is room, and where there is not.
_PRECISE = dict.fromkeys(("primal", "dual", "energy", "objective"), (10, 6))
_PRECISE |= dict.fromkeys(
    ("lambda", "increment", "phase", "improvement", "mean_error", "standard_error"), (6, 4)
)
_PRECISE["l1_ratio"] = (4, 4)
_TEXT_WIDTHS = {"solver": 12, "status": 13}
_COUNT_WIDTH = 5
_EXPENDABLE = ("dual", "lambda", "passes")


class StreamedTable:
    """On a terminal, digits, then names, then the least needed columns give way to its width.

    Elsewhere nothing is ever cut.
    """

    def __init__(self, fields: Sequence[str], longest_name: int, on_terminal: bool) -> None:
        self._fields, self._on_terminal = list(fields), on_terminal
        self._name_width = max(min(longest_name, 32), len("feature"))
        self._narrow, self._gap = False, 2
        if on_terminal and self._spare() < 0:
            self._narrow = True
            self._gap = 2 if self._spare() >= 0 else 1
            self._name_width = max(self._name_width + min(self._spare(), 0), len("feature"))
            for name in _EXPENDABLE:
                if self._spare() < 0 and name in self._fields:
                    self._fields.remove(name)
        self._widths = [self._width(name) for name in self._fields]

    def _spare(self) -> int:
        return (
            streams.console(False).width
            - sum(self._width(name) + self._gap for name in self._fields)
            + self._gap
        )

    def _width(self, name: str) -> int:
        if name in _PRECISE:
            return max(_PRECISE[name][self._narrow] + 6, len(name))
        fixed = _TEXT_WIDTHS | {"feature": self._name_width, "gap": 8}
        return max(fixed.get(name, _COUNT_WIDTH), len(name))

    def _cell(self, name: str, value: Any, width: int) -> str:
        if name in _TEXT_WIDTHS or name == "feature":
            text = printable(value or "")
            if self._on_terminal and name == "feature":
                from rich.cells import cell_len, set_cell_size

                return (
                    set_cell_size(text, width)
                    if cell_len(text) <= width
                    else set_cell_size(text, width - 1) + "…"
                )
            return text.ljust(width)
        if value is None or isinstance(value, int | str):
            return ("" if value is None else str(value)).rjust(width)
        style = (
            f".{_PRECISE[name][self._narrow]}g" if name in _PRECISE else ".3f" if name == "seconds" else ".2e"
        )
        return format(value, style).rjust(width)

    def line(self, row: Mapping[str, Any]) -> str:
        cells = (
            self._cell(name, row[name], width) for name, width in zip(self._fields, self._widths, strict=True)
        )
        return (" " * self._gap).join(cells).rstrip() + "\n"

    def header(self) -> str:
        """Rich draws the head. Rows follow as plain lines under it, at a hundredth of the cost of a
        Rich row."""
        if not self._on_terminal:
            return self.line({name: name for name in self._fields})
        from rich import box
        from rich.table import Table

        # The box puts one space between columns. Rich's own padding differs from version to version.
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
        for place, (name, width) in enumerate(zip(self._fields, self._widths, strict=True)):
            margin = " " * (self._gap - 1) if place else ""
            table.add_column(margin + self._cell(name, name, width), width=len(margin) + width)
        with streams.console(False).capture() as captured:
            streams.console(False).print(table)
        return captured.get()
