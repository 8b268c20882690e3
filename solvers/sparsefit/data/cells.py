"""What the text of one cell means: a number, a level, or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

from sparsefit.records import record

# "None" and "-" are ordinary levels of a factor, so they are missing only among numbers.
MISSING_TEXT = frozenset(
    {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NA", "<NA>", "\\N", "?"}
)
MISSING_NUMBER = MISSING_TEXT | {
    "None",
    "none",
    "NONE",
    "na",
    "NAN",
    "-nan",
    "Null",
    "missing",
    ".",
    "-",
    "--",
}
_MISSING_FOLDED = frozenset(text.lower() for text in MISSING_NUMBER) | {"n.a.", "\u2013", "\u2014"}
BOOLEANS = {"false": 0.0, "true": 1.0}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]00?")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ])\d{3}(\1\d{3})*(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ])\d{3}(\1\d{3})*(,\d*)?"),
}


@record
class NumberStyle:
    """A file's decimal mark. Only if it is `certain` may the other mark separate thousands."""

    decimal: str = "."
    certain: bool = False

    @property
    def plain_pattern(self) -> re.Pattern[str]:
        """Matches the commonest numbers, more cheaply than parsing them."""
        return re.compile(rf"-?[0-9]+(?:[{self.decimal}][0-9]+)?")

    def parse(self, cell: str) -> float | None:
        """Return the cell's number, NaN if it is missing, or None if it holds something else."""
        number = self.parse_plain(cell)
        if number is not None:
            return number
        # NFKC turns no-break spaces and full-width digits into ASCII, but would also turn 10² into 102.
        if any(character.isdigit() and not character.isdecimal() for character in cell):
            return None
        text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
        if text in _MISSING_FOLDED:
            return math.nan
        if text in BOOLEANS:
            return BOOLEANS[text]
        grouped = _GROUPED[self.decimal].fullmatch(text)
        if grouped and (self.certain or grouped[1] in "' "):
            text = text.replace(grouped[1], "")
        return self.parse_plain(text)

    def parse_plain(self, text: str) -> float | None:
        if "_" in text or (self.decimal == "," and "." in text):
            return None
        try:
            return float(text.replace(self.decimal, "."))
        except ValueError:
            return None


def clean_name(text: str) -> str:
    """Remove the differences between names that look the same."""
    return unicodedata.normalize("NFC", text.strip())


def level_of(cell: str) -> str | None:
    """Return the level that a cell names, or None if it is missing.

    Programs disagree on how to save the same code (2 or 2.0, True or TRUE), so those are one level.
    """
    text = clean_name(cell)
    if text in MISSING_TEXT:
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
