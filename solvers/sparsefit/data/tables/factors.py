"""Collect the levels of a text column, and refuse one that is unlikely to be meant as a factor."""

from __future__ import annotations

import math
import re
import unicodedata
from itertools import islice

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.data.cells import sorted_levels
from sparsefit.data.messages import quoted
from sparsefit.data.tables.table import Table, Vocabulary
from sparsefit.errors import InputError

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d:\d\d(\.\d+)?)([T ,].*)?",
    re.IGNORECASE,
)
_AMOUNT = r"[-+]?\d[\d.,]*"
_QUANTITY = re.compile(
    rf"-?[$€£¥]\s?{_AMOUNT}|{_AMOUNT}\s?[%$€£¥]|{_AMOUNT}\s[^\W\d]{{1,3}}|[-+]?\d+[.,]\d+[^\W\d]{{0,3}}"
    rf"|\({_AMOUNT}\)|{_AMOUNT}-"
)
# Enough levels to judge a column by, and to stop at before a column of ids fills memory.
_LEVELS_JUDGED = 2000
_MANY_LEVELS = 200_000


class LevelCounter:
    def __init__(self, table: Table, name: str, declared: bool) -> None:
        self.table, self.name, self.declared = table, name, declared
        self.place = f"{table.source.name}, column {quoted(name)}"
        self.vocabulary = Vocabulary()
        self.counts = np.zeros(0, np.int64)
        # The levels of the rows that are kept, and whether any of those rows has none.
        self.used = np.zeros(0, bool)
        self.has_missing = False

    def add(self, codes: Indices, kept: Mask) -> None:
        size = len(self.vocabulary.codes)
        present = codes >= 0
        self.counts = np.pad(self.counts, (0, size - len(self.counts))) + np.bincount(
            codes[present], minlength=size
        )
        self.used = np.pad(self.used, (0, size - len(self.used)))
        self.used[codes[present & kept]] = True
        self.has_missing |= bool((kept & ~present).any())
        if size > _MANY_LEVELS and size == self.counts.sum():
            self.check()

    def levels(self) -> list[str | None]:
        """Return the levels in sorted order, with None last if missing is one of them."""
        used = (level for level, used in zip(self.vocabulary.codes, self.used.tolist(), strict=True) if used)
        return [*sorted_levels(used), *([None] if self.has_missing else [])]

    def notes(self) -> list[str]:
        """Point out two levels that may be one, typed in two ways. Only the user can know."""
        seen: dict[str, str] = {}
        for level in islice(self.vocabulary.codes, _LEVELS_JUDGED):
            plain = re.sub(r"[\s\x00-\x1f]|\.$", "", unicodedata.normalize("NFKC", level).casefold())
            if seen.setdefault(plain, level) != level:
                return [f"{self.place}: {quoted(seen[plain])} and {quoted(level)} are separate levels."]
        return []

    def check(self) -> None:
        if self.declared or not len(self.counts):
            return
        levels = list(self.vocabulary.codes)[:_LEVELS_JUDGED]
        counts = self.counts[:_LEVELS_JUDGED]

        def refuse(problem: str, remedy: str) -> InputError:
            return InputError(
                f"{self.place}: {problem}. {remedy}; or, if each value is a level, use --categorical."
            )

        def example(matches: list[bool]) -> str | None:
            """Return the first match, if most rows match."""
            return quoted(levels[matches.index(True)]) if 2 * counts[matches].sum() >= counts.sum() else None

        if date := example([bool(_DATE.fullmatch(level)) for level in levels]):
            raise refuse(f"holds dates or times, such as {date}", "Use --id or --drop for it")
        if self.name not in self.table.factors:
            if quantity := example([bool(_QUANTITY.fullmatch(level)) for level in levels]):
                raise refuse(f"holds amounts such as {quantity}", "Write them as plain numbers, or --drop it")
            numbers = [self.table.style.parse(level) for level in levels]
            if None in numbers and example(
                [number is not None and not math.isnan(number) for number in numbers]
            ):
                raise refuse(
                    f"mixes numbers with text such as {quoted(levels[numbers.index(None)])}", "Correct it"
                )
        # A few repeats do not make a column of people's names a factor.
        if len(self.counts) >= max(3, 0.95 * self.counts.sum()):
            raise refuse(
                f"its text is distinct in all or nearly all rows ({quoted(levels[0])}, ...)",
                "Use --id or --drop for it",
            )
