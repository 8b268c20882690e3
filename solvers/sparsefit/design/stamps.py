"""Noticing that a file changed between passes, and that a worker's copy of it is not the same."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from sparsefit.errors import InputError

# Set on a cluster's workers: the digests of those of the client's files that have been asked for.
ORIGINAL_DIGESTS: ContextVar[Mapping[FileStamp, str] | None] = ContextVar("digests", default=None)


class DigestNeeded(Exception):
    """A worker has a copy of the file whose stamp is the argument, and needs the original's digest."""


@dataclass(frozen=True)
class FileStamp:
    path: str
    size: int
    modified: int
    inode: int

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> FileStamp:
        status = os.stat(path)
        return cls(os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ino)

    @classmethod
    def find(cls, path: str | os.PathLike[str]) -> FileStamp | None:
        try:
            return cls.of(path)
        except OSError:
            return None

    def changed(self) -> InputError:
        return InputError(f"{self.path}: changed or vanished during the run. Rerun once it is at rest.")

    def check(self) -> None:
        """Require the file to be as it was or, on a worker, a copy with the same bytes."""
        found = FileStamp.find(self.path)
        digests = ORIGINAL_DIGESTS.get()
        if digests is None:
            self._require_same(found)
            return
        if found == self:
            return
        if found is not None and found.size == self.size:
            if self not in digests:
                raise DigestNeeded(self)
            if _digest_of_copy(found, os.stat(found.path).st_ctime_ns) == digests[self]:
                return
        raise InputError(
            f"{self.path}: changed during the run, or a worker's copy is missing or differs. "
            "Give every worker the same file at this path."
        )

    def digest(self) -> str:
        self._require_same(FileStamp.find(self.path))
        with open(self.path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._require_same(FileStamp.find(self.path))
        return digest

    def _require_same(self, found: FileStamp | None) -> None:
        # Not the inode, which some network file systems number anew as they please.
        if found is None or (found.size, found.modified) != (self.size, self.modified):
            raise self.changed()


@lru_cache(maxsize=1 << 16)
def _digest_of_copy(copy: FileStamp, status_changed: int) -> str:
    """A worker outlives a run. The second argument tells apart a rewrite that put the old time back."""
    return copy.digest()
