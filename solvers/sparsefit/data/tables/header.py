"""Find where a text table starts, and whether its first row is a header."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.cells import NumberStyle
from sparsefit.data.messages import counted
from sparsefit.data.tables.dialect import usual_width
from sparsefit.data.tables.records import Record
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

_MISSING, _NUMBER, _SPELLED, _WORD = range(4)


@dataclass(frozen=True)
class Heading:
    # None if the table has no header.
    names: list[str] | None
    # The lines above the first row of data, and the titles among them.
    skip: int
    titles: int
    # By column: whether its first cells are numbers, and whether any needs more than a plain parser.
    numeric: Mask
    wordy: Mask


def find_heading(
    name: str, records: list[Record], style: NumberStyle, options: InputOptions, expected: Collection[str]
) -> Heading:
    width, _ = usual_width(records)
    start = _count_titles(records, width, style) if options.skip_rows is None else 0
    first, header = records[start], options.header
    body = _classify(records[start + 1 :], width, style)
    cells = first.cells
    if header is None:
        # pandas heads a lone column 0. If it did so in the response file too, the row counts would agree.
        if (
            options.response
            and cells == ["0"]
            and not any(row.cells[0].isdigit() for row in records[start + 1 :])
        ):
            raise _doubt(name, first)
        header = _is_header(name, records[start:], body, style, expected)
    if not header and start and len(records[start - 1].cells) == width - 1 > 1:
        # The line above is no title, but a header that leaves out the row labels, as R writes it.
        start, header = start - 1, True
        first, body = records[start], _classify(records[start + 1 :], width, style)
        cells = first.cells
    if not header:
        body = _classify(records[start:], width, style)
    elif len(cells) == width + 1 and cells[0] == "#":
        cells = cells[1:]
    elif len(cells) == width - 1:
        cells = [*cells, ""] if (body[:, -1] == _MISSING).all() else ["", *cells]
    elif first.filled <= width <= len(cells):
        cells = cells[:width]
    if len(cells) != width:
        raise InputError(
            f"{name}, line {first.line}: has {counted(len(cells), 'cell')}, but the lines below "
            f"have {width}. Correct it, or set --delimiter or --skip-rows."
        )
    wordy = np.asarray((body >= _SPELLED).any(axis=0))
    numeric = (body == _NUMBER).any(axis=0) & ~wordy
    return Heading(
        cells if header else None, first.last_line if header else first.line - 1, start, numeric, wordy
    )


def _count_titles(records: Sequence[Record], width: int, style: NumberStyle) -> int:
    """Count the records above the table. One that might be a damaged row of data is never counted."""
    filled = max(record.filled for record in records[len(records) // 2 :])
    for count, record in enumerate(records[:-1]):
        short = record.filled < filled and record.filled <= 2
        if len(record.cells) == width and not short and not (width == 1 and record.cells[0].startswith("# ")):
            return count
        titled = any(_is_all_names(later, width, style) for later in records[count + 1 : count + 50])
        # numpy.savetxt writes its header as a comment.
        comment = record.cells[0].startswith("#") and (record.cells[0], len(record.cells)) != ("#", width + 1)
        wordy = style.parse(record.cells[0]) is None
        if not (titled or comment or (short and wordy and len(record.cells) != width)):
            return count
    return len(records) - 1


def _is_all_names(record: Record, width: int, style: NumberStyle) -> bool:
    names = record.cells[1 : record.filled] or record.cells[:1]
    return len(record.cells) == width and all(style.parse(cell) is None for cell in names)


def _classify(records: Sequence[Record], width: int, style: NumberStyle) -> np.ndarray[Any, Any]:
    """Return the kind of each cell in the records that have the table's width."""

    def kind(cell: str) -> int:
        number = style.parse(cell)
        if number is None:
            return _WORD
        if math.isnan(number):
            return _MISSING
        return _NUMBER if style.parse_plain(cell) is not None else _SPELLED

    def kinds(cells: list[str]) -> list[int]:
        plain = style.plain_pattern.fullmatch
        return [_NUMBER if plain(cell) else kind(cell) for cell in cells]

    rows = [kinds(record.cells) for record in records if len(record.cells) == width]
    return np.array(rows, np.int8).reshape(len(rows), width)


def _is_header(
    name: str, records: list[Record], body: Any, style: NumberStyle, expected: Collection[str]
) -> bool:
    """Decide, or raise if the first row could be either."""
    first = records[0]
    cells = [cell.strip() for cell in first.cells]
    folded = {cell.casefold() for cell in cells}
    found = [word for word in expected if word.casefold() in folded]
    if any(style.parse(word) is None for word in found) or len(found) == len(expected) > 1:
        return True
    kinds = _classify([first], len(cells), style)[0]
    is_word, is_number = kinds == _WORD, (kinds == _NUMBER) | (kinds == _SPELLED)
    if len(cells) != body.shape[1] and len(body):
        return bool(is_word.any())
    # With no rows below to compare with, every column may be numeric.
    numeric = ((body == _NUMBER) | (body == _SPELLED)).sum(axis=0) >= (body == _WORD).sum(axis=0)
    numeric = numeric if len(body) else np.ones(len(cells), bool)
    words, numbers = int((is_word & numeric).sum()), int((is_number & numeric).sum())
    if words > numbers:
        return True
    if not numeric.any() and not found:
        # All is text. Levels come again in their column and names do not; a response's length checks this.
        return not any(a == b for row in records[1:] for a, b in zip(first.cells, row.cells, strict=False))
    values = [style.parse(cell) or 0.0 for cell, number in zip(cells, is_number, strict=True) if number]
    counting = cells[1:] == [str(number) for number in range(len(cells) - 1)]
    # Years or wavelengths, with a name or an empty corner beside them.
    ordered = len(values) > 2 and (
        all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))
    )
    if (words and ordered) or (not cells[0] and counting and len(cells) > 1):
        return True
    # What pandas calls the columns of a plain array.
    default_names = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
    if words or found or default_names:
        raise _doubt(name, first)
    return False


def _doubt(name: str, first: Record) -> InputError:
    return InputError(
        f"{name}, line {first.line}: could be a header or a row of data. "
        "Say which with --header or --no-header."
    )
