"""The lock under which a result folder's files are replaced.

It is on a hidden file of our own, which exists only while the lock is held, or after a kill.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from sparsefit.errors import InputError

_LOCK = ".sparsefit-lock"
_MARKER = ".sparsefit-marker"
# Far longer than a result takes to write. A marker that lasts so long was left by a kill on another machine.
_MARKER_SECONDS = 120


def _acquire(path: Path) -> IO[bytes] | None:
    """Wait for the system's lock, which closing the file or a kill frees. None if the file system has none.

    `flock` keeps the threads of one process apart too, which `lockf` does not.
    """
    while True:
        file = path.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            file.close()
            path.unlink(missing_ok=True)
            return None
        # Each holder removes the file, so the one that we waited on may no longer be the lock.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


def _hold_marker(path: Path) -> AbstractContextManager[object]:
    """A lock that needs only exclusive creation. Its import would add a sixth to every small run."""
    import filelock

    try:
        return filelock.SoftFileLock(path).acquire(timeout=_MARKER_SECONDS)
    except filelock.Timeout:
        raise InputError(f"{path}: another run holds this lock. If none is running, delete it.") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = _acquire(folder / _LOCK)
    if lock is None:
        with _hold_marker(folder / _MARKER):
            yield
        return
    try:
        yield
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        fcntl.flock(lock, fcntl.LOCK_UN)  # A child that was forked meanwhile has the file open too.
        lock.close()
