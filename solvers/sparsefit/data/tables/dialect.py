"""Work out a text table's delimiter from its first lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from sparsefit.data.cells import EITHER_MARK, NumberStyle
from sparsefit.data.messages import quoted
from sparsefit.data.tables.records import Record, Records
from sparsefit.data.text import Chunk
from sparsefit.errors import InputError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_SIZE = 1 << 16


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
    open_quotes: dict[str, InputError] = {}
    unquoted = Chunk(chunk.data.replace(b'"', b""), chunk.first_line)
    # On a tie the earlier wins: commas are common inside cells, and tabs and semicolons are not.
    for delimiter in "\t;,| ":
        is_settled = best is not None and best[1] not in open_quotes
        if delimiter.encode() not in chunk.data or (delimiter == " " and is_settled):
            continue
        try:
            records = sample_records(name, chunk, delimiter)
        except InputError as error:
            # The quote is at fault only if this proves to be the delimiter.
            open_quotes[delimiter] = error
            records = sample_records(name, unquoted, delimiter)
        width, share = usual_width(records) if records else (0, 0)
        if width < 2 or share < 0.5 or (delimiter == " " and not _has_number(records[-1])):
            continue
        score = (round(share, 1), len(records[0].cells) == width)
        if best is None or (score > best[0] and not _commas_are_decimal(delimiter, best[2][-1])):
            best = score, delimiter, records
    if best and best[1] in open_quotes:
        raise open_quotes[best[1]]
    delimiter, records = best[1:] if best else (",", sample_records(name, chunk, ","))
    if delimiter == "," and records and (decimal == "," or len(records[0].cells) == 1):
        whole = sample_records(name, unquoted, ";")
        cells = [record.cells[0] for record in whole[1:] or whole]
        if any("," in cell for cell in cells) and None not in map(NumberStyle(",").parse, cells):
            # Lines such as 1,5 under one name are a single column with decimal commas.
            return ";", sample_records(name, chunk, ";")
    return delimiter, records


def _has_number(record: Record) -> bool:
    """Tell numbers separated by spaces from one column of phrases."""
    return any(NumberStyle().parse(cell) is not None for cell in record.cells)


def _commas_are_decimal(delimiter: str, record: Record) -> bool:
    """Tell whether every comma of a record, split another way, is inside a number."""
    numbers = [EITHER_MARK.parse(cell) for cell in record.cells if "," in cell]
    return delimiter == "," and bool(numbers) and None not in numbers
