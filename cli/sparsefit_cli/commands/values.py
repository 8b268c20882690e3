"""Option values that need more than a type: lists, sizes, and files of numbers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sparsefit import InputError
from sparsefit.data import read_groups, read_numbers
from sparsefit.frontend import PER_RESPONSE, flag

_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def byte_count(text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    size = 0.0
    if match:
        number, unit, is_binary = match.groups()
        size = float(number) * (1024 if is_binary else 1000) ** _POWERS[unit]
    if not 1000 <= size < 2**62:
        raise InputError(f"--memory-limit {text}: give a size with its unit, such as 500MB or 2GB.")
    return int(size)


def number_list(name: str, text: str, may_be_file: bool = True) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        wanted = "a list of numbers, such as 2,1"
        wanted = f"a number or {wanted}" if name in PER_RESPONSE else wanted
        fault = f"neither {wanted}, nor a file" if may_be_file else f"not {wanted}"
        raise InputError(f"{flag(name)} {text:.60}: is {fault}.") from None


def numbers(name: str, text: str) -> Any:
    """A typed list, or a file: a vector, or a dictionary if the file names each number."""
    if not os.path.exists(text):
        return number_list(name, text)
    return read_numbers(text)


def for_each_response(name: str, text: str) -> Any:
    """One number, or else as `numbers`."""
    with suppress(ValueError):
        return int(text) if name == "steps" else float(text)
    found = numbers(name, text)
    return found[0] if isinstance(found, list) and len(found) == 1 else found


def weights(name: str, text: str) -> Any:
    """As `numbers`, or typed pairs such as age=0,League=N=2, or the word sqrt-size."""
    if text == "sqrt-size":
        return text
    if "=" not in text or os.path.exists(text):
        return numbers(name, text)
    keyed = {}
    for item in text.split(","):
        key, _, number = item.strip().rpartition("=")
        try:
            weight = float(number)
        except ValueError:
            raise InputError(
                f"{flag(name)} {text:.60}: is neither a list of pairs, such as age=2,sex=0, nor a file."
            ) from None
        if key in keyed:
            raise InputError(f"{flag(name)} names {key!r} more than once. Give it one weight.")
        keyed[key] = weight
    return keyed


def group_labels(text: str, names: Sequence[str] | None, width: int) -> list[str]:
    if os.path.exists(text):
        return read_groups(text, names, width)
    labels = [label.strip() for label in text.split(",")]
    if len(labels) == 1 and width > 1:
        raise InputError(
            f"--groups {text:.60}: is neither a label for each of the {width} columns, "
            "such as 1,1,2, nor a file."
        )
    if not all(labels):
        raise InputError(
            f"--groups: the groups are incomplete, since column {labels.index('') + 1} has no label."
        )
    for label in labels:
        if re.fullmatch(r"\d+([+;|&/ ]\d+)+", label):
            raise InputError(
                f"--groups: {label} puts a column in overlapping groups. "
                "Block shrinkage and the certificate hold "
                "only for disjoint groups, so give each column one label."
            )
    return labels
