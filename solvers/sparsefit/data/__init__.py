"""Readers by format, and the encoding of tables.

`sparsefit.read` reads the data to fit. The names here read the small files that give a keyword its value.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from sparsefit.arrays import Floats
from sparsefit.wording import naming_keywords

__all__ = ["read_groups", "read_numbers"]


def read_numbers(path: str | os.PathLike[str]) -> dict[str, float] | Floats:
    """Read weights, lambdas or coefficients: a `name,number` table as a dictionary, or else a vector."""
    from sparsefit.data import keyed_files

    with naming_keywords():
        return keyed_files.read_keyed_numbers(os.fspath(path))


def read_groups(path: str | os.PathLike[str], names: Sequence[str] | None, width: int) -> list[str]:
    """Read the group of each of `width` features: from a `column,group` table, or one label for each.

    `names` are the features', or None for x1, x2 and so on.
    """
    from sparsefit.data import group_files

    with naming_keywords():
        return group_files.read_groups(os.fspath(path), None if names is None else list(names), width)
