"""What every table offers, whatever its format: named columns, read a block of rows at a time."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import compress
from typing import Protocol

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.data.cells import MISSING_CODE, NumberStyle, clean_name, level_of
from sparsefit.data.messages import listed, quoted
from sparsefit.data.source import Source
from sparsefit.errors import InputError
from sparsefit.records import record

BLOCK_SIZE = 32 << 20
# What pandas calls an index that has no name, when it saves Parquet or saves a CSV file again.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")


class NotNumbers(InputError):
    """A column's cells are not numbers. A side file's have to be, so its reader says only `without_roles`."""

    without_roles: str

    @classmethod
    def of(cls, message: str, other_roles: str) -> NotNumbers:
        """`other_roles` goes on from the message, with the options that make something else of the column."""
        error = cls(f"{message}{other_roles}.")
        error.without_roles = f"{message}."
        return error


class Origin(Protocol):
    """Where a block's rows lie in their file. It is asked only on the way to an error."""

    def place(self, row: int) -> str:
        """Return the file with the line or the row, to begin a message with."""


@record
class CountedRows:
    """The origin of rows that have numbers but no lines."""

    name: str
    first: int

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.first + row + 1}"


@record
class Words:
    """A column of text: its distinct cells exactly as written, and each row's place among them."""

    codes: Indices
    distinct: list[str]

    def select(self, rows: Mask | slice) -> Words:
        return Words(self.codes[rows], self.distinct)

    def cells(self) -> list[str]:
        distinct = [cell.strip() for cell in self.distinct]
        return [distinct[code] for code in self.codes.tolist()]

    def numbers(self, style: NumberStyle, place: Callable[[int], str]) -> Floats:
        parsed = [style.parse(cell) for cell in self.distinct]
        if None in parsed:
            row = int(np.array([number is None for number in parsed])[self.codes].argmax())
            raise _not_a_number(place(row), self.distinct[self.codes[row]].strip())
        return np.array(parsed, np.float64)[self.codes]


class Vocabulary:
    """Gives the levels of one column the same codes in every block."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def encode(self, words: Words) -> Indices:
        """Return each row's code, or -1 where it is missing."""
        levels = map(level_of, words.distinct)
        codes = [-1 if level is None else self.codes.setdefault(level, len(self.codes)) for level in levels]
        return np.array(codes, np.int64).take(words.codes)

    def encode_floats(self, words: Words) -> Floats:
        """Return each row's code as a label or a fold, or NaN where it is missing."""
        cells = ["" if MISSING_CODE.fullmatch(cell.strip()) else cell for cell in words.distinct]
        codes = self.encode(Words(words.codes, cells))
        return np.where(codes < 0, np.nan, codes)


@record
class Block:
    """Some rows of the columns asked for, in the order asked for. A missing number is NaN."""

    numbers: Floats
    texts: list[Words]
    origin: Origin

    @property
    def rows(self) -> int:
        return len(self.numbers)

    def refuse_infinity(self, names: Sequence[str]) -> None:
        infinite = np.isinf(self.numbers)
        if infinite.any():
            row, column = np.argwhere(infinite)[0]
            raise InputError(
                f"{cell_place(self.origin, row, names[column])}: is infinite. "
                "Correct it, or empty the cell and use --missing."
            )


class Columns:
    """A table's column names, all distinct. A column with no name is called after its position."""

    def __init__(self, source: Source, written: Sequence[str], named: bool) -> None:
        self.source = source
        self.named = named
        self.names = list(map(clean_name, written))
        blank = list(compress(range(len(written)), map(_UNNAMED.fullmatch, self.names)))
        indexes = [place for place in blank if named and (place == 0 or self.names[place].startswith("__"))]
        for place in blank:
            self.names[place] = f"x{place + 1}"
        for number, place in enumerate(indexes):
            self.names[place] = f"(index {number + 1})" if number else "(index)"
        # The row labels that pandas and R save.
        self.indexes = [self.names[place] for place in indexes]
        self.unnamed = {self.names[place] for place in blank} - set(self.indexes)
        # What each column holds whose type is neither number nor text, such as "durations".
        self.unmeasured: dict[str, str] = {}
        self.positions = {name: place for place, name in enumerate(self.names)}
        if len(self.positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise InputError(f"{source.name}: more than one column is named {listed(repeated)}. Rename them.")
        self._folded: dict[str, str | None] = {}

    def match(self, name: str) -> str | None:
        """Return the column of this name or, failing that, the only one that differs just in case."""
        if name in self.positions:
            return name
        if not self._folded:
            for column in self.names:
                # numpy.savetxt starts its header with a comment mark.
                folded = column.casefold().removeprefix("# ")
                self._folded[folded] = None if folded in self._folded else column
        name = clean_name(name)
        return name if name in self.positions else self._folded.get(name.casefold().removeprefix("# "))

    def refuse_unmeasured(self, names: Sequence[str]) -> None:
        for name in filter(self.unmeasured.__contains__, names):
            raise NotNumbers.of(
                f"{self.source.name}, column {quoted(name)}: holds {self.unmeasured[name]}. Convert it to "
                "plain numbers in the unit that you mean",
                ", or use --id, --categorical or --drop for it",
            )

    def find(self, name: str, option: str) -> str:
        column = self.match(name)
        if column is None:
            raise InputError(
                f"{self.source.name}: has no column {quoted(name)} for {option}. "
                f"Choose from {listed(self.names)}."
            )
        return column

    def find_all(self, items: Sequence[str], option: str) -> list[str]:
        """Resolve the items of a repeatable option, each a name or a comma-separated list of names."""
        names = [name for item in items for name in ([item] if self.match(item) else item.split(","))]
        return list(dict.fromkeys(self.find(name, option) for name in names))


class Table(ABC):
    """One file, or some of its rows. It holds nothing open, so it can be pickled and read by threads."""

    source: Source
    columns: Columns
    style: NumberStyle
    notes: Sequence[str] = ()
    # The columns known, from their type or their first rows, to hold numbers.
    numeric: set[str]
    # The columns whose type says that they are factors.
    factors: Set[str] = frozenset()
    # The number of rows, if the file states it.
    declared_rows: int | None = None

    def complete_columns(self) -> set[str]:
        """Return the columns that the file states to be numbers with no nulls."""
        return set()

    def decoder_bytes(self, names: Sequence[str]) -> int:
        """What reading these columns holds, however small the blocks are."""
        return 0

    def row_lines(self) -> list[int]:
        """The line of any header and of each row, if the format can have blank ones between them."""
        return []

    def split(self, parts: int) -> Sequence[Table]:
        """Return up to this many tables that hold the same rows in the same order."""
        return [self]

    @abstractmethod
    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        """Yield every row, in blocks that are never empty and take about `size` bytes at most."""


def place_of_row(tables: Sequence[Table], row: int) -> str:
    """Return the file and line of a row of these tables, counted from 0, by reading them again."""
    for table in tables:
        for block in table.blocks([], [], BLOCK_SIZE):
            if row < block.rows:
                return block.origin.place(row)
            row -= block.rows
    raise InputError(f"{tables[0].source.name}: changed while it was read. Run the command again.")


def cell_place(origin: Origin, row: int, name: str) -> str:
    return f"{origin.place(row)}, column {quoted(name)}"


def _not_a_number(place: str, cell: str) -> InputError:
    fault = f"{place}: {quoted(cell)} is not a number."
    if re.fullmatch(r"[-+]?\d+[.,]\d+", cell):
        return NotNumbers.of(
            f"{fault} Use one decimal mark throughout, and name it with --decimal",
            ". For codes, use --categorical",
        )
    return NotNumbers.of(
        f"{fault} Correct it, or delete the line if it is not data",
        "; or use --categorical or --drop for the column",
    )


def all_finite(numbers: Floats) -> bool:
    """Test in one pass, with no temporary. Overflow gives a false alarm, so False needs a closer look."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(numbers.sum()))


def block_size(limit: int) -> int:
    return min(BLOCK_SIZE, limit // 16)
