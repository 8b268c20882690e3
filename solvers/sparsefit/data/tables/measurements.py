"""Tell a column of measurements from a factor, by the shape of its values and in any language.

A value with a number in it is a measurement unless the number is part of a name. It is so in a code (L001,
E11.9), in a band (18-24), and where a few levels have numbers among words (1st, Grade 9, 3 or more).
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.data.cells import EITHER_MARK

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_CODE = re.compile(r"([^\W\d]\D*)?[^\W\d]-?\d.*", re.DOTALL)
_BAND = re.compile(rf"\D*({_NUMBER.pattern})\S?\s?([-\u2013~]|, |\s\w+\s)\s?\D?({_NUMBER.pattern})\D*")
_YEAR = re.compile(r"(19|20)\d\d")
_DAY_AND_YEAR = re.compile(rf"\D*\d\d?\D+{_YEAR.pattern}|\d\d?-?[^\W\d]{{3,}}-?\d\d")
# A short unit, or a sign as accounts write it: 3 kg, (40), 40-
_SIGNED_OR_UNIT = re.compile(r"[-+]?\d+\s[^\W\d]{1,3}|\(\d+\)|\d+-")
# Three capitals are the shape of every currency's code: USD 40, USD40, 40USD.
_PRICE = re.compile(rf"[A-Z]{{3}}(\s-?)?{_NUMBER.pattern}|{_NUMBER.pattern}[A-Z]{{3}}")
# So many levels that differ only in their numbers are no longer a few.
_MANY = 13


def find_measurement(levels: Sequence[str], counts: Indices) -> str | None:
    """Return an example, if most of the rows or most of several levels are measurements."""
    prices = _by_shape(filter(_PRICE.fullmatch, levels))
    measured = {level for family in prices if _is_priced(family) for level in family}
    for family in _families(levels):
        is_many = len(family) >= _MANY and not _is_numbering(family)
        measured.update(family if is_many else filter(_is_quantity, family))
    if len(measured) <= 2 and any(map(_is_band, levels)):
        return None  # They are the open ends of the bands.
    is_measured = np.array([level in measured for level in levels])
    is_plain = np.array([EITHER_MARK.parse(level) is not None and level[-1].isdigit() for level in levels])
    if 2 * counts[is_plain].sum() >= counts.sum():
        is_measured |= is_plain
    if 2 * counts[is_measured].sum() < counts.sum() and is_measured.sum() <= max(4, len(levels) / 2):
        return None
    # The best example shows why the column was not read as numbers.
    examples = np.flatnonzero(is_measured & ~is_plain).tolist() or np.flatnonzero(~is_plain).tolist()
    return levels[examples[0] if examples else 0]


def find_numbering(levels: Sequence[str]) -> str | None:
    """Return one of many levels such as Site 1, Site 2, ..., which might also be amounts."""
    return next((family[0] for family in _families(levels) if len(family) >= _MANY), None)


def _families(levels: Sequence[str]) -> list[list[str]]:
    """Group the levels that differ only in their numbers, leaving out codes and bands."""
    numbered = filter(_NUMBER.search, levels)
    return _by_shape(level for level in numbered if not _CODE.fullmatch(level) and not _is_band(level))


def _by_shape(levels: Iterable[str]) -> list[list[str]]:
    families = defaultdict(list)
    for level in levels:
        families[_NUMBER.sub("0", level)].append(level)
    return list(families.values())


def _is_priced(family: Sequence[str]) -> bool:
    """Tell USD 40 from serial numbers: LAB 1, SKU007, SUB1001. Two levels fit as their numbers would."""
    if len(family) < 3 or _is_numbering(family):
        return False
    numbers = [number for level in family for number in _NUMBER.findall(level)]
    if not all(number.isdecimal() and len(number) < 19 for number in numbers):
        return True
    is_padded = any(number != str(int(number)) for number in numbers)
    least, most = min(map(int, numbers)), max(map(int, numbers))
    return not (is_padded or (least >= 100 and most - least <= 1.25 * len(family)))


def _is_band(level: str) -> bool:
    band = _BAND.fullmatch(level)
    if not band or (_YEAR.fullmatch(band[3]) and not _YEAR.fullmatch(band[1]) and band[2][-1] == " "):
        return False
    return (EITHER_MARK.parse(band[1]) or 0) < (EITHER_MARK.parse(band[3]) or 0)


def _is_numbering(family: Sequence[str]) -> bool:
    """Tell whether the levels start with a word and count from about 1, with few gaps."""
    numbers = [number for level in family for number in _NUMBER.findall(level)]
    is_counted = all(len(number) < 9 and number.isdecimal() for number in numbers)
    return family[0][0].isalpha() and is_counted and max(map(int, numbers)) <= 1.25 * len(family)


def _is_quantity(level: str) -> bool:
    """Tell whether one value is enough: it has a fraction, a unit, or the fields of a date or a time."""
    numbers = _NUMBER.findall(level)
    if len(numbers) > 2 or _DAY_AND_YEAR.fullmatch(level) or _SIGNED_OR_UNIT.fullmatch(level):
        return True
    if any(letter in "%‰°℃℉" or unicodedata.category(letter) == "Sc" for letter in level):
        return True
    return not level[0].isalpha() and not numbers[0].isdecimal()
