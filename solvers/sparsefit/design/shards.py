"""What a reader hands over for data that stays on disk."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sparsefit.errors import InputError


class Shard(Protocol):
    """A run of consecutive rows that can be read again and again. It is pickled to reach a worker."""

    @property
    def rows(self) -> int:
        """The number of rows that `blocks` yields in all."""

    def blocks(self) -> Iterator[Any]:
        """Yield the rows in order, as NumPy or SciPy sparse matrices small enough to hold."""


@dataclass(frozen=True)
class Shards:
    """A matrix given as its shards, top to bottom. The solvers accept it wherever they accept an array."""

    parts: Sequence[Shard]
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.rows for part in self.parts), self.columns


@dataclass(frozen=True)
class FileStamp:
    """A file's size and modification time, to notice that it changed between passes."""

    path: str
    size: int
    modified: int

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> FileStamp:
        status = os.stat(path)
        return cls(os.path.abspath(path), status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        if not os.path.exists(self.path) or FileStamp.of(self.path) != self:
            raise InputError(f"{self.path}: changed or vanished during the run. Rerun once it is at rest.")
