"""Turn blocks of a table into features. Fitting, in memory or not, and predicting all go through here."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, offsets
from sparsefit.data.cells import level_of
from sparsefit.data.tables.missing import MISSING_REMEDY
from sparsefit.data.tables.table import Block, all_finite, cell_place
from sparsefit.errors import InputError

_MISSING_LEVEL = "(missing)"
# The codes of a cell with no level, if the fit had no such cell, and of a level that the fit did not have.
ABSENT, UNSEEN = -1, -2


class Encoder:
    """Built from the `columns`, `factors` and `fills` of an encoding, as docs/results.md describes them."""

    def __init__(self, columns: list[str], factors: dict[str, Any], fills: list[float] | None) -> None:
        self.columns, self.factors = columns, factors
        self.fills = None if fills is None else np.array(fills, np.float64)
        self.numbers = [name for name in columns if name not in factors]
        self.texts = [name for name in columns if name in factors]
        self.is_factor = np.array([name in factors for name in columns], bool)
        self.sizes = np.ones(len(columns), np.int64)
        self.sizes[self.is_factor] = [len(self._indicated(name)) for name in self.texts]
        # The first feature of each column.
        self.starts = offsets(self.sizes)[:-1]
        self.width = int(self.sizes.sum())
        self.sparse = self.width >= max(64, 5 * len(columns))
        self.row_size = 16 * len(columns) if self.sparse else 8 * self.width
        self._codes = [
            {level: code for code, level in enumerate(factors[name]["levels"])} for name in self.texts
        ]

    @classmethod
    def of(cls, encoding: dict[str, Any]) -> Encoder:
        """The columns of a matrix are x1, x2 and so on."""
        columns = encoding.get("columns") or [f"x{number}" for number in range(1, encoding["width"] + 1)]
        return cls(columns, encoding.get("factors", {}), encoding.get("fills"))

    def narrowed(self, used: Indices) -> tuple[Encoder, Indices]:
        """Return the encoder of the columns behind the features `used`, and the features that it makes."""
        is_kept = np.zeros(len(self.columns), bool)
        is_kept[np.searchsorted(self.starts, used, side="right") - 1] = True
        fills = None if self.fills is None else self.fills[is_kept[~self.is_factor]].tolist()
        encoder = Encoder(list(compress(self.columns, is_kept)), self.factors, fills)
        return encoder, np.flatnonzero(is_kept.repeat(self.sizes))

    @property
    def indicators(self) -> dict[str, slice]:
        """Each factor's features."""
        starts, sizes = self.starts[self.is_factor].tolist(), self.sizes[self.is_factor].tolist()
        return {
            name: slice(start, start + size)
            for name, start, size in zip(self.texts, starts, sizes, strict=True)
        }

    def _indicated(self, name: str) -> list[str | None]:
        levels: list[str | None] = self.factors[name]["levels"]
        return levels[1:] if self.factors[name]["drop_first"] else levels

    def feature_names(self) -> list[str]:
        names = []
        for name in self.columns:
            if name in self.factors:
                names += [
                    f"{name}={_MISSING_LEVEL if level is None else level}" for level in self._indicated(name)
                ]
            else:
                names.append(name)
        return names

    def size_of_blocks(self, size: int) -> int:
        """Return how many bytes of columns to read for the features to take `size` bytes."""
        return size * 8 * len(self.columns) // self.row_size if self.columns else size

    def encode(self, block: Block, kept: Mask | None = None, out: Floats | None = None) -> Any:
        """Return the features of the `kept` rows. The block starts with `self.numbers` and `self.texts`."""
        return self.expand(*self.numbers_and_codes(block, kept), out)

    def numbers_and_codes(self, block: Block, kept: Mask | None = None) -> tuple[Floats, Indices]:
        """Return the numbers with their gaps filled, and the `level_codes`, of rows that were surveyed."""
        rows: Any = slice(None) if kept is None or kept.all() else np.flatnonzero(kept)
        numbers = block.numbers[rows, : len(self.numbers)]

        def refuse(row: int, name: str, problem: str) -> InputError:
            place = cell_place(block.origin, np.arange(block.rows)[rows][row], name)
            return InputError(f"{place}: {problem}")

        if not all_finite(numbers):
            block.refuse_infinity(self.numbers)
            missing = np.isnan(numbers)
            if self.fills is not None:
                numbers = np.where(missing, self.fills, numbers)
            elif missing.any():
                row, column = np.argwhere(missing)[0]
                raise refuse(row, self.numbers[column], f"the value is missing. {MISSING_REMEDY}")
        codes = self.level_codes(block)[rows]
        if (codes < 0).any():
            row, column = np.argwhere(codes < 0)[0]
            raise refuse(
                row, self.texts[column], "has changed since it was first read. Run the command again."
            )
        return numbers, codes

    def level_codes(self, block: Block) -> Indices:
        """Return each cell's place among its factor's levels, with a column for each of `self.texts`."""
        table = np.empty((block.rows, len(self.texts)), np.int64, order="F")
        for place, (words, codes) in enumerate(zip(block.texts, self._codes, strict=False)):
            levels = map(level_of, words.distinct)
            found = [codes.get(level, ABSENT if level is None else UNSEEN) for level in levels]
            table[:, place] = np.array(found, np.int64).take(words.codes)
        return table

    def expand(self, numbers: Floats, codes: Indices, out: Floats | None = None) -> Any:
        """Give each row one entry for each column: its number, or a 1 under its level if it has one.

        A dense matrix with indicators is written to `out`, if that is given.
        """
        if not self.texts:
            return numbers
        rows = len(numbers)
        codes = codes - np.array([self.factors[name]["drop_first"] for name in self.texts], np.int64)
        if not self.sparse:
            matrix = np.empty((rows, self.width), order="F") if out is None else out
            matrix[:, self.starts[~self.is_factor]] = numbers
            for levels, features in zip(codes.T, self.indicators.values(), strict=True):
                np.equal(np.arange(features.stop - features.start)[:, None], levels, out=matrix.T[features])
            return matrix
        indicators, present = self.starts[self.is_factor] + np.maximum(codes, 0), codes >= 0
        from scipy import sparse

        values = np.empty((rows, len(self.columns)))
        values[:, ~self.is_factor], values[:, self.is_factor] = numbers, present
        indices = np.tile(self.starts.astype(np.int32), (rows, 1))
        indices[:, self.is_factor] = indicators
        pointers = np.arange(rows + 1, dtype=np.int32) * len(self.columns)
        stored = sparse.csr_array((values.ravel(), indices.ravel(), pointers), shape=(rows, self.width))
        stored.eliminate_zeros()
        return stored
