"""Telling whether two paths are one file, whatever their spelling and whatever links lead to it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from sparsefit.errors import InputError

# A device and an inode.
Identity = tuple[int, int]


def identity(file: str | Path | int) -> Identity | None:
    """None unless it is a regular file: writing to a pipe or a device replaces nothing."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def resolved(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for whoever opens it to report."""
    return Path(os.path.realpath(path))


def is_same_place(one: Path, other: Path) -> bool:
    """Neither need exist yet."""
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return resolved(one) == resolved(other)


class InputFiles:
    """The files that a run reads, by name; `-` is whatever file stdin was redirected from."""

    def __init__(self, names: Iterable[str | Path] = ()) -> None:
        self._names = {identity(0 if name == "-" else name): name for name in names}
        self._names.pop(None, None)

    def refuse_replacing(self, path: Path, option: str) -> None:
        name = self._names.get(identity(path))
        if name is None:
            return
        alias = "" if Path(name) == path else f" (as {'stdin' if name == '-' else name})"
        raise InputError(
            f"{path}: is an input of this run{alias}, and would be overwritten. Choose another {option}."
        )
