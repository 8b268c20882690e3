"""What the text of one cell means: a number, a level, or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from sparsefit.records import record

# A spreadsheet's errors have one shape in every language: #NULL!, #DIV/0!, #NAME?, #WERT!
_MISSING_TEXT = re.compile(r"|NA|N/A|n/a|NaN|nan|NULL|null|#N/A|#NA|<NA>|\\N|\?|#[¡¿]?[^\W\da-z]+(/0)?[!?]")
# Stata and SAS write a full stop, alone or before a letter.
MISSING_CODE = re.compile(r"\.[a-zA-Z_]?")
# "None" and "-" are ordinary levels of a factor, so they are missing only among numbers.
_MISSING_NUMBER = re.compile(
    rf"{MISSING_CODE.pattern}|n/?a|n\.a\.|null|#n/?a|<na>|\\n|none|missing|--?|[\u2013\u2014]"
)
BOOLEANS = {"false": 0.0, "true": 1.0}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]00?")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ])\d{3}(\1\d{3})*(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ])\d{3}(\1\d{3})*(,\d*)?"),
}


@record
class NumberStyle:
    """A file's decimal mark, or both while that is open. If it is `certain`, the other groups thousands."""

    decimal: str = "."
    certain: bool = False

    def parse(self, cell: str) -> float | None:
        """Return the cell's number, NaN if it is missing, or None if it holds something else."""
        # NFKC turns no-break spaces and full-width digits into ASCII, but would also turn 10² into 102.
        if not cell.isascii() and any(letter.isdigit() and not letter.isdecimal() for letter in cell):
            return None
        text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
        for mark in self.decimal:
            grouped = _GROUPED[mark].fullmatch(text)
            digits = (
                text.replace(grouped[1], "") if grouped and (self.certain or grouped[1] in "' ") else text
            )
            if "_" not in digits and (mark == "." or "." not in digits):
                with suppress(ValueError):
                    return float(digits.replace(mark, "."))
        is_missing = _MISSING_NUMBER.fullmatch(text) or _MISSING_TEXT.fullmatch(cell.strip())
        return math.nan if is_missing else BOOLEANS.get(text)


EITHER_MARK = NumberStyle(".,", certain=True)


def only_mark(marks: Mapping[str, str]) -> str | None:
    """Return the decimal mark, if every delimiter went with the same one."""
    distinct = set(marks.values())
    return distinct.pop() if len(distinct) == 1 else None


def clean_name(text: str) -> str:
    """Remove the differences between names that look the same."""
    return unicodedata.normalize("NFC", text.strip())


@lru_cache(1024)
def level_of(cell: str) -> str | None:
    """Return the level that a cell names, or None if it is missing.

    Programs disagree on how to save the same code (2 or 2.0, True or TRUE), so those are one level.
    """
    text = clean_name(cell)
    if _MISSING_TEXT.fullmatch(text):
        return None
    if text.lower() in BOOLEANS:
        return text.lower()
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def number_of(level: str) -> float | None:
    """Return the finite number that a level spells, if it spells one."""
    number = NumberStyle().parse(level)
    return number if number is not None and math.isfinite(number) else None


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """Sort by value if every level is a number, and otherwise by code point."""
    ordered = sorted(levels)
    if all(number_of(level) is not None for level in ordered):
        ordered.sort(key=lambda level: number_of(level) or 0.0)
    return ordered
