"""Lines and tables as a terminal shows them. Colour marks a status and a bar's sign, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator

import rich.table
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from sparsefit_cli.display.look import FIELD_STYLE, FIELD_WIDTH, GLUE, Line, Part, Table, printable

# A word, with the spaces before it. A quoted name is part of one word, whatever spaces it has.
_WORD = re.compile(r"( *)((?:(?<!\w)'[^']*'(?!\w)|[^ ])+)")
_GAP = 2
_WIDEST_BAR = 20
_SHORT_BAR = 8
_NARROWEST_BAR = 4
_NARROWEST_NAME = 12
_USUAL_NAME = 32  # Columns give way to names up to this width.
_EIGHTHS = " ▏▎▍▌▋▊▉"


def shortened(name: str, width: int) -> str:
    """Cut the middle, since names often differ only at one end."""
    if cell_len(name) <= width:
        return name
    tail = set_cell_size(name[::-1], width // 3).rstrip()[::-1]
    return set_cell_size(name, width - 1 - cell_len(tail)) + "…" + tail


def _wrapped(text: str, width: int, indent: int) -> Iterator[str]:
    line = ""
    for spaces, glued in _WORD.findall(text):
        word = glued.replace(GLUE, " ")
        if len(line) > indent and cell_len(line + spaces + word) > width:
            yield line
            line = " " * min(indent, max(width - cell_len(word), 0)) + word
        else:
            line += spaces + word
    yield line


def _line(line: Line, width: int) -> Text:
    text, style = printable(line[0]), line[1]
    indent = FIELD_WIDTH if style == FIELD_STYLE else len(text) - len(text.lstrip(" ")) + 2
    shown = Text("\n".join(_wrapped(text, width, indent)))
    shown.stylize(style, 0, FIELD_WIDTH if style == FIELD_STYLE else len(text.partition(" ")[0]))
    return shown


def _bar(length: float, width: int, is_ascii: bool) -> Text:
    full, part = divmod(max(round(8 * width * abs(length)), length != 0), 8)
    shown = "#" * (full + (part > 0)) if is_ascii else "█" * full + _EIGHTHS[part].strip()
    return Text(shown, "cyan" if length > 0 else "magenta")


def _table(table: Table, console: Console) -> rich.table.Table:
    heads, *rows = table.texts(5)
    widths = dict(enumerate(max(map(cell_len, column)) for column in zip(heads, *rows, strict=True)))

    def spare() -> int:
        return console.width - sum(widths.values()) - _GAP * (len(widths) - 1)

    for column in table.expendable:
        if spare() + max(widths[0] - _USUAL_NAME, 0) < 0:
            del widths[column]
    has_bars = bool(table.bars and any(table.bars))
    if spare() < 0:
        # The names must be cut, so they may as well leave room for short bars.
        room = widths[0] + spare()
        room -= (_GAP + _SHORT_BAR) * (has_bars and room - _GAP - _SHORT_BAR >= _USUAL_NAME * 3 // 4)
        widths[0] = max(room, min(widths[0], _NARROWEST_NAME))
    bar_width = min(spare() - _GAP, _WIDEST_BAR) * has_bars
    shown = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0)
    )
    for column, width in widths.items():
        head = Text(heads[column])
        shown.add_column(
            head, width=width, no_wrap=True, justify="left" if table.is_text(column) else "right"
        )
    if bar_width >= _NARROWEST_BAR:
        shown.add_column(width=bar_width, no_wrap=True)
    for place, row in enumerate(rows):
        cells = [Text(shortened(row[column], width)) for column, width in widths.items()]
        if table.bars and bar_width >= _NARROWEST_BAR:
            cells.append(_bar(table.bars[place], bar_width, console.options.ascii_only))
        shown.add_row(*cells, style=table.styles[place] if table.styles else None)
    return shown


def draw(part: Part, console: Console) -> None:
    if isinstance(part, Table):
        console.line()
        console.print(_table(part, console))
        console.line()
    else:
        console.print(_line(part, console.width), soft_wrap=True)
