"""What a reader hands over for data that stays on disk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from sparsefit.errors import InputError
from sparsefit.records import record


class Shard(Protocol):
    """A run of consecutive rows that can be read again and again. It is pickled to reach a worker."""

    @property
    def rows(self) -> int:
        """The number of rows that `blocks` yields in all."""

    def blocks(self) -> Iterator[Any]:
        """Yield the rows in order, as NumPy or SciPy matrices small enough to hold, or as `Operator`s."""


@record
class ExpectedCrc:
    """The CRC-32 that a matrix's bytes must have, and what to say if they have another."""

    value: int
    complaint: str

    def check(self, found: int) -> None:
        if found != self.value:
            raise InputError(self.complaint)


@record
class Shards:
    """A matrix given as its shards, top to bottom. The solvers accept it wherever they accept an array."""

    parts: Sequence[Shard]
    columns: int
    # With this, each part's `blocks_with_crc` also yields each block's term of the CRC, for the first pass.
    crc: ExpectedCrc | None = None
    # What the decoder of one part holds, however small its blocks are.
    reader_bytes: int = 0
    # If so, a block that is an `Operator` has the real and imaginary part of each column in turn.
    is_complex: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.rows for part in self.parts), self.columns
