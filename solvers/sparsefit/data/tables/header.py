"""Find where a text table starts, and whether its first row is a header."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.cells import EITHER_MARK
from sparsefit.data.messages import counted
from sparsefit.data.tables.dialect import usual_width
from sparsefit.data.tables.records import Record
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

_MISSING, _NUMBER, _WORD = range(3)
_PLAIN = re.compile(r"-?[0-9]+[.,]?[0-9]*(e[-+]?[0-9]+)?")


class Heading(NamedTuple):
    # None if the table has no header.
    names: list[str] | None
    # The lines above the first row of data, and the titles among them.
    skip: int
    titles: int
    # By column: whether its first cells are numbers.
    numeric: Mask


def find_heading(
    name: str, records: list[Record], options: InputOptions, expected: Collection[str]
) -> Heading:
    width, _ = usual_width(records)
    start = _count_titles(records, width) if options.skip_rows is None else 0
    body, header = _classify(records[start + 1 :], width), options.header
    if header is None:
        header = _is_header(records[start:], body, expected, bool(options.response))
    if header is None:
        raise InputError(
            f"{name}, line {records[start].line}: could be a header or a row of data. "
            "Say which with --header or --no-header."
        )
    if not header:
        body = np.vstack([_classify(records[start : start + 1], width), body])
        if start and len(records[start - 1].cells) == width - 1 > 1:
            # The line above is no title, but a header that leaves out the row labels, as R writes it.
            start, header = start - 1, True
    first = records[start]
    cells = first.cells
    if header and len(cells) == width + 1 and cells[0] == "#":
        cells = cells[1:]
    elif header and len(cells) == width - 1:
        cells = [*cells, ""] if (body[:, -1] == _MISSING).all() else ["", *cells]
    elif header and first.filled <= width:
        cells = cells[:width]
    if len(cells) != width:
        raise InputError(
            f"{name}, line {first.line}: has {counted(len(cells), 'cell')}, but the lines below "
            f"have {width}. Correct it, or set --delimiter or --skip-rows."
        )
    numeric = (body == _NUMBER).any(axis=0) & (body != _WORD).all(axis=0)
    return Heading(cells if header else None, first.last_line if header else first.line - 1, start, numeric)


def _count_titles(records: Sequence[Record], width: int) -> int:
    """Count the records above the table. One that might be a damaged row of data is never counted."""
    filled = max(record.filled for record in records[len(records) // 2 :])
    for count, record in enumerate(records[:-1]):
        short = record.filled < filled and record.filled <= 2
        if len(record.cells) == width and not short and not (width == 1 and record.cells[0].startswith("# ")):
            return count
        titled = any(_is_all_names(later, width) for later in records[count + 1 : count + 50])
        # numpy.savetxt writes its header as a comment.
        comment = record.cells[0].startswith("#") and (record.cells[0], len(record.cells)) != ("#", width + 1)
        if not (
            titled or comment or (short and _kind(record.cells[0]) == _WORD and len(record.cells) != width)
        ):
            return count
    return len(records) - 1


def _is_all_names(record: Record, width: int) -> bool:
    names = record.cells[1 : record.filled] or record.cells[:1]
    return len(record.cells) == width and all(_kind(cell) == _WORD for cell in names)


@lru_cache(1024)
def _kind(cell: str) -> int:
    number = EITHER_MARK.parse(cell)
    return _WORD if number is None else _MISSING if math.isnan(number) else _NUMBER


def _classify(records: Sequence[Record], width: int) -> np.ndarray[Any, Any]:
    """Return the kind of each cell in the records that have the table's width."""
    cells = (cell for record in records if len(record.cells) == width for cell in record.cells)
    return np.array([_NUMBER if _PLAIN.fullmatch(cell) else _kind(cell) for cell in cells]).reshape(-1, width)


def starts_with_lone_zero(records: Sequence[Record]) -> bool:
    """pandas heads a lone column 0, and writes each float with a point."""
    first, *rest = records
    is_zero = [cell.strip() for cell in first.cells] == ["0"]
    return is_zero and not any(row.cells[0].removeprefix("-").isdigit() for row in rest)


def _is_header(
    records: list[Record], body: Any, expected: Collection[str], has_response: bool
) -> bool | None:
    """Return None if the first row could be either."""
    first, *rest = records
    cells = [cell.strip() for cell in first.cells]
    # If pandas headed the response file so too, the row counts would agree.
    if has_response and starts_with_lone_zero(records):
        return None
    folded = {cell.casefold() for cell in cells}
    found = [word for word in expected if word.casefold() in folded]
    if _WORD in map(_kind, found) or len(found) == len(expected) > 1:
        return True
    kinds = _classify([first], len(cells))[0]
    if len(cells) != body.shape[1] and len(body):
        return _WORD in kinds
    # With no rows below to compare with, every column may be numeric.
    numeric = (body == _NUMBER).sum(axis=0) >= (body == _WORD).sum(axis=0) if len(body) else np.True_
    words, numbers = ((kinds == _WORD) & numeric).sum(), ((kinds == _NUMBER) & numeric).sum()
    if words > numbers:
        return True
    if not numeric.any() and not found:
        # All is text. Levels come again in their column and names do not; a response's length checks this.
        return not any(a == b for row in rest for a, b in zip(first.cells, row.cells, strict=False))
    # What pandas calls the columns of a plain array.
    counting = [str(number) for number in range(len(cells))]
    if len(cells) > 1 and cells == ["", *counting[:-1]]:
        return True
    if words:
        # Years or wavelengths, with a name beside them.
        steps = np.diff([EITHER_MARK.parse(cells[place]) or 0 for place in np.flatnonzero(kinds == _NUMBER)])
        return True if len(steps) > 1 and ((steps > 0).all() or (steps < 0).all()) else None
    return None if found or (len(cells) > 1 and cells == counting) else False
