"""Work out a text table's delimiter and decimal mark from its first lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from sparsefit.data.cells import NumberStyle
from sparsefit.data.messages import quoted
from sparsefit.data.tables.records import Record, Records
from sparsefit.data.text import Chunk
from sparsefit.errors import InputError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_SIZE = 1 << 16
_ENOUGH_VOTES = 200
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMALS = {
    ".": re.compile(r"[-+\u2212]?((\d{1,3}([,'\s]\d{3})+|\d*)\.\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3}){2,})"),
    ",": re.compile(r"[-+\u2212]?((\d{1,3}([.'\s]\d{3})+|\d*),\d+([eE][-+]?\d+)?)"),
}


def given_delimiter(text: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0' or delimiter.isalnum():
        raise InputError(f"--delimiter {quoted(text)}: give one punctuation mark, or 'tab' or 'space'.")
    return delimiter


def sample_records(name: str, chunk: Chunk, delimiter: str) -> list[Record]:
    """Return the first records: hundreds of a narrow table, a few of a wide one."""
    records = []
    size = longest = 0
    for record in Records(name, chunk, delimiter):
        records.append(record)
        length = sum(map(len, record.cells)) + len(record.cells)
        size, longest = size + length, max(longest, length)
        if size > max(_SAMPLE_SIZE, 3.5 * longest):
            break
    return records


def usual_width(records: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest number of cells in the later records, past any titles, and their share."""
    later = [len(record.cells) for record in reversed(records[(len(records) - 1) // 2 :])]
    counts = Counter(later)
    width = max(counts, key=lambda width: (counts[width], width))
    return width, counts[width] / len(later)


def find_delimiter(name: str, chunk: Chunk, decimal: str | None) -> tuple[str, list[Record]]:
    """Return the delimiter that splits the lines most evenly, and the first records under it."""
    best: tuple[tuple[float, bool], str, list[Record]] | None = None
    # On a tie the earlier wins: commas are common inside cells, and tabs and semicolons are not.
    for delimiter in "\t;,| ":
        if delimiter.encode() not in chunk.data or (delimiter == " " and best):
            continue
        with suppress(InputError):
            records = sample_records(name, chunk, delimiter)
            width, share = usual_width(records) if records else (0, 0)
            if width < 2 or share < 0.5 or (delimiter == " " and not _spaced(records)):
                continue
            score = (round(share, 1), any(len(record.cells) == width for record in records[:1]))
            if best is None or (score > best[0] and not _commas_are_decimal(delimiter, best[2])):
                best = score, delimiter, records
    delimiter, records = best[1:] if best else (",", sample_records(name, chunk, ","))
    if delimiter == "," and records and (decimal == "," or len(records[0].cells) == 1):
        whole = sample_records(name, chunk, ";")
        cells = [record.cells[0] for record in whole[1:] or whole]
        if any("," in cell for cell in cells) and None not in map(NumberStyle(",").parse, cells):
            # Lines such as 1,5 under one name are a single column with decimal commas.
            return ";", whole
    return delimiter, records


def _spaced(records: Sequence[Record]) -> bool:
    """Tell numbers separated by spaces from one column of phrases."""
    return any(NumberStyle().parse(cell) is not None for cell in records[-1].cells)


def _commas_are_decimal(delimiter: str, records: Sequence[Record]) -> bool:
    """Tell whether every comma of the last record, split another way, is inside a number."""
    cells = [cell.strip() for cell in records[-1].cells if "," in cell]
    return delimiter == "," and bool(cells) and all(_DECIMALS[","].fullmatch(cell) for cell in cells)


def find_number_style(name: str, records: Sequence[Record], delimiter: str, given: str | None) -> NumberStyle:
    if given is not None:
        if given not in _DECIMALS:
            raise InputError(f"--decimal {quoted(given)}: give '.' or ','.")
        return NumberStyle(given, certain=True)
    votes: Counter[str] = Counter()
    doubtful: dict[str, tuple[int, str]] = {}
    marked = (
        (record.line, cell.strip())
        for record in reversed(records)
        for cell in record.cells
        if "." in cell or "," in cell
    )
    for line, cell in marked:
        if _THOUSANDS.fullmatch(cell):
            doubtful[cell[-4]] = line, cell
        else:
            votes.update(mark for mark, pattern in _DECIMALS.items() if pattern.fullmatch(cell))
            if votes.total() == _ENOUGH_VOTES:
                break
    if votes:
        return NumberStyle("," if votes[","] > votes["."] else ".", certain=True)
    if delimiter == ",":
        return NumberStyle(certain=True)
    # Semicolons are the custom where 1.234 is over a thousand.
    doubt = doubtful.get(",") or (doubtful.get(".") if delimiter == ";" else None)
    if doubt:
        raise InputError(
            f"{name}, line {doubt[0]}: the mark in {quoted(doubt[1])} could be for decimals or for "
            "thousands. Name the decimal mark with --decimal ',' or --decimal '.'."
        )
    return NumberStyle()
