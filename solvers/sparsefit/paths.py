"""Telling a file's name from the data that it could stand for."""

import os
from typing import Any

from sparsefit.errors import InputError


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def path_text(parameter: str, path: Any) -> str:
    if not is_path(path):
        raise InputError(f"`{parameter}` must be a path, and its type is {type(path).__name__}.")
    return os.fspath(path)
