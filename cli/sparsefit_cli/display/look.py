"""What every view is made of: lines, named fields and tables. `streams.write_lines` prints them.

This file has their plain form, for a pipe. `terminal.py` has the other.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

# A line is text, and the style of its first word.
Line = tuple[str, str]
# A number is shown with eight digits, or five on a terminal.
Cell = str | float

FIELD_WIDTH = 11
FIELD_STYLE = "dim"
# Stands for a space at which no line may break. Unicode keeps this code point for a program's own use.
GLUE = "\ufdd0"


class Table(NamedTuple):
    """The first column has names, and the others numbers, unless they are among the `text_columns`.

    On a terminal each row gets one of the `bars`, from -1 to 1, if there is room. Then the `expendable`
    columns give way, in their order, and last the names.
    """

    heads: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    bars: Sequence[float] | None = None
    styles: Sequence[str] | None = None  # of each row
    text_columns: Collection[int] = ()
    expendable: Sequence[int] = ()

    def is_text(self, column: int) -> bool:
        return column == 0 or column in self.text_columns

    def texts(self, digits: int) -> list[list[str]]:
        """The heads, and then the rows."""
        return [
            [
                printable(cell).replace(GLUE, " ") if isinstance(cell, str) else f"{cell + 0.0:.{digits}g}"
                for cell in row
            ]
            for row in (self.heads, *self.rows)
        ]


Part = Line | Table


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or letter == GLUE else repr(letter)[1:-1] for letter in text
    )


def whole(name: object) -> str:
    """A name, or a phrase, that stays on one line."""
    return str(name).replace(" ", GLUE)


def field(name: str, text: str) -> Line:
    return f"{name:<{FIELD_WIDTH}}{text}", FIELD_STYLE


def listed(names: Sequence[object], total: int | None = None) -> str:
    """The first names of `total`."""
    more = 0 if total is None else total - len(names)
    if not names:
        return f"{more:,}" if more else "none"
    return ", ".join([*map(whole, names), *[whole(f"and {more:,} more")] * (more > 0)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def bar_lengths(values: Sequence[float]) -> list[float]:
    longest = max(map(abs, values), default=0.0)
    return [value / longest if 0 < longest < math.inf else 0.0 for value in values]


def plain_lines(part: Part) -> Iterator[str]:
    """Nothing is cut or wrapped."""
    if not isinstance(part, Table):
        yield printable(part[0]).replace(GLUE, " ")
        return
    rows = part.texts(8)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if part.is_text(column) else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()
