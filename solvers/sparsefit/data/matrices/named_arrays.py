"""What every file of named arrays offers, whether it is NumPy's, MATLAB's or HDF5."""

from __future__ import annotations

import math
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

import numpy as np

from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.errors import InputError

_MOST_LISTED = 12


class NotNumbers(InputError):
    """The name exists, and stands for something that is not read."""


class Stored(ABC):
    """An array whose shape and type are known, and whose values have not been read."""

    source: Source
    name: str  # empty if it is alone in its file
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_sparse = False
    # What to do with one that can neither be loaded nor stay on disk.
    disk_remedy = "save it uncompressed in a file, which can stay on disk"

    @property
    def origin(self) -> str:
        """What messages call it."""
        return array_origin(self.source, self.name)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def load(self, limit: int, remedy: str = "") -> Any:
        """Return an array or a CSC matrix, unless that would take over `limit` bytes."""

    def load_dense(self, limit: int) -> Any:
        if not self.is_sparse:
            return self.load(limit)
        self.source.require_room(self.size * max(self.dtype.itemsize, 8), limit)
        return self.load(limit).toarray()

    def on_disk(self, limit: int) -> Any:
        """Return a map or shards of the matrix, or None if it cannot stay in its file."""
        return None

    def mapped(self, offset: int, order: str) -> Any:
        from sparsefit.design.mapped import FileMap
        from sparsefit.design.stamps import FileStamp

        assert self.source.path is not None
        with self.source.reporting():
            stamp = FileStamp.of(self.source.path)
            matrix = FileMap(self.source.path, self.dtype, "r", offset, self.shape, order)  # type: ignore[call-overload]
        matrix.stamp = stamp
        return matrix


class NamedArrays(ABC):
    """The values of those that are not asked for are never read."""

    source: Source
    # A hint to go with a matrix that seems to be transposed.
    transposing = "Save its transpose, with a column for each feature."

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """In the file's order."""

    @abstractmethod
    def _open(self, name: str) -> Stored | str:
        """The array of one of `names`, or else what it is, such as "a cell array"."""

    def key(self, name: str) -> str | None:
        """The one of `names` that a user's name stands for."""
        return next(filter(self.names.__contains__, (name, name.lstrip("/"))), None)

    def first_key(self, names: Sequence[str], group: str = "") -> str | None:
        """Those in an HDF5 `group` come before those at the top."""
        places = (posixpath.join(place, name) for place in dict.fromkeys([group, ""]) for name in names)
        return next(filter(None, map(self.key, places)), None)

    def find(self, *names: str, group: str = "") -> Stored | None:
        """Return the array under the first of these names that exists."""
        key = self.first_key(names, group)
        return None if key is None else self.get(key)

    def get(self, name: str, group: str = "", option: str = "") -> Stored:
        key = self.first_key([name], group)
        if key is None:
            remedy = f"Name one with {option}." if option else "Check the name."
            raise InputError(f"{self.source.name}: has no array {quoted(name)}. {self.contents()} {remedy}")
        stored = self._open(key)
        if isinstance(stored, str):
            raise NotNumbers(
                f"{array_origin(self.source, key)}: is {stored}, which is not read. Save its numbers as "
                f"an array of their own in this file, or name another. {self.contents()}"
            )
        return stored

    def _described(self, name: str) -> str:
        try:
            stored = self._open(name)
        except InputError:
            stored = "unreadable"  # That is no fault unless it is asked for.
        if isinstance(stored, str):
            return f"{quoted(name)} ({stored})"
        shape = " x ".join(map(str, stored.shape)) or "1"
        return f"{quoted(name)} ({shape}{', sparse' * stored.is_sparse})"

    def contents(self) -> str:
        """A sentence that lists what the file holds."""
        shown = ", ".join(map(self._described, islice(self.names, _MOST_LISTED))) or "nothing"
        more = len(self.names) - _MOST_LISTED
        return f"The file holds {shown}{f' and {more} more' if more > 0 else ''}."


def array_origin(source: Source, name: str) -> str:
    return f"{source.name}, array {quoted(name)}" if name else source.name
