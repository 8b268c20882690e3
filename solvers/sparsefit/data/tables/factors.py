"""Collect the levels of a text column, and refuse one that is unlikely to be meant as a factor."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.data.cells import sorted_levels
from sparsefit.data.messages import listed, quoted
from sparsefit.data.tables.measurements import find_measurement, find_numbering
from sparsefit.data.tables.table import Table, Vocabulary
from sparsefit.errors import InputError

# Enough levels to judge a column by, and to stop at before a column of ids fills memory.
_LEVELS_JUDGED = 2000
_MANY_LEVELS = 200_000
# A terminal's colour codes, control characters other than blanks, and characters of no width.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")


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
        # The first count is of the rows with no level.
        counts = np.bincount(codes + 1, minlength=size + 1)
        kept_counts = counts if kept.all() else np.bincount(codes[kept] + 1, minlength=size + 1)
        counts, used = counts[1:], kept_counts[1:] > 0
        counts[: len(self.counts)] += self.counts
        used[: len(self.used)] |= self.used
        self.counts, self.used = counts, used
        self.has_missing |= bool(kept_counts[0])
        if size > _MANY_LEVELS and size == self.counts.sum():
            self.check()

    def levels(self) -> list[str | None]:
        """Return the levels in sorted order, with None last if missing is one of them."""
        used = (level for level, used in zip(self.vocabulary.codes, self.used.tolist(), strict=True) if used)
        return [*sorted_levels(used), *([None] if self.has_missing else [])]

    def notes(self) -> list[str]:
        """Point out what only the user can know: if two levels are one, and if numbers are names."""
        levels = self.vocabulary.codes
        notes = _twin_notes(self.place, levels)
        if not self.declared and (numbered := find_numbering(list(islice(levels, _LEVELS_JUDGED)))):
            notes.append(
                f"{self.place}: values such as {quoted(numbered)} are taken as levels, not as numbers."
            )
        return notes

    def check(self) -> None:
        if self.declared or not len(self.counts):
            return
        levels = list(islice(self.vocabulary.codes, _LEVELS_JUDGED))

        def refuse(problem: str, remedy: str) -> InputError:
            return InputError(
                f"{self.place}: {problem}. {remedy}; or, if each value is a level, use --categorical."
            )

        if self.name not in self.table.factors and (
            example := find_measurement(levels, self.counts[:_LEVELS_JUDGED])
        ):
            raise refuse(
                f"holds measurements, amounts or dates, such as {quoted(example)}",
                "Write them as plain numbers, or use --id or --drop for it",
            )
        # A few repeats do not make a column of people's names a factor.
        if len(self.counts) >= max(3, 0.95 * self.counts.sum()):
            raise refuse(
                f"its text is distinct in all or nearly all rows ({quoted(levels[0])}, ...)",
                "Use --id or --drop for it",
            )
        if twins := _find_twins(self.vocabulary.codes, _plain) or self._find_stray_byte():
            raise refuse(
                f"the levels {listed(twins)} look like one, written in two ways", "Make them the same"
            )

    def _find_stray_byte(self) -> list[str]:
        """Return a level, and one seen only once that is the same but for one character beyond ASCII.

        A file whose only such byte is a stray one is valid Windows-1252, so decoding it raised nothing.
        """
        codes = self.vocabulary.codes
        for level, code in codes.items():
            rest = level.encode("ascii", "ignore").decode()
            if len(rest) == len(level) - 1 and rest in codes and self.counts[code] == 1:
                return [rest, level]
        return []


def judge_labels(place: str, labels: Iterable[Any], declared: bool) -> list[str]:
    """A slip in a class or a stratum would make one of its own. Refuse or note it as for a factor."""
    words = [label for label in labels if isinstance(label, str)]
    if not declared and (twins := _find_twins(words, _plain)):
        raise InputError(
            f"{place}: the labels {listed(twins)} look like one, written in two ways. Make them the same; "
            "or, if they differ, use --categorical."
        )
    return _twin_notes(place, words)


def _twin_notes(place: str, levels: Iterable[str]) -> list[str]:
    twins = _find_twins(levels, lambda level: re.sub(r"\s", "", _plain(level).casefold()))
    return [f"{place}: {' and '.join(map(quoted, twins))} are separate levels."] if twins else []


def _plain(level: str) -> str:
    """Undo differences of width, a final full stop, what is invisible, and UTF-8 read as Windows-1252."""
    if not level.isascii():
        with suppress(UnicodeError):
            level = level.encode("cp1252").decode()
        level = unicodedata.normalize("NFKC", level).removesuffix("\u3002")
    return _INVISIBLE.sub("", level).strip().removesuffix(".")


def _find_twins(levels: Iterable[str], key: Callable[[str], str]) -> list[str]:
    seen: dict[str, str] = {}
    for level in levels:
        if (first := seen.setdefault(key(level), level)) != level:
            return [first, level]
    return []
