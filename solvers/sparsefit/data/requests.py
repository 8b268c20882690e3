"""From a caller's keywords to the options that the readers take and a result records."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sparsefit.dataset import ROW_INPUTS, InputOptions
from sparsefit.errors import InputError
from sparsefit.options import MISSING_RULES, flag

_NAME_LISTS = ("target", "features", "drop", "categorical")
_SIDE_FILES = ("response", *ROW_INPUTS)
_NOT_TEXT = {"header": (bool, "True or False"), "skip_rows": (int, "a whole number")}


def _plain(name: str, value: Any) -> Any:
    if name in _NAME_LISTS:
        return list(
            map(str, value if isinstance(value, Iterable) and not isinstance(value, str) else [value])
        )
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    kind: Any
    kind, words = _NOT_TEXT.get(name, (str, "text"))
    if not isinstance(value, kind):
        raise InputError(f"{flag(name)} must be {words}, and its type is {type(value).__name__}.")
    # An absolute path lets a result find the file again from any folder. A name with no dot may be a column.
    if name in _SIDE_FILES and os.path.isfile(value) and (name == "response" or "." in value):
        return os.path.abspath(value)
    return value


def input_options(keywords: Mapping[str, Any], base: InputOptions | None = None) -> InputOptions:
    """`base`, with each keyword that has a value."""
    plain = {name: _plain(name, value) for name, value in keywords.items() if value is not None}
    if plain.get("missing", "error") not in MISSING_RULES:
        raise InputError(f"--missing {plain['missing']!r:.40}: choose one of {', '.join(MISSING_RULES)}.")
    return replace(base or InputOptions(), **{name: value for name, value in plain.items() if value != []})
