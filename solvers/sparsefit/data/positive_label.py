"""Which of two labels a model predicts. It is the second, so naming the first reverses them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparsefit.data.messages import listed, quoted
from sparsefit.data.vectors import label_key
from sparsefit.errors import InputError


def place_of(label: Any, labels: Sequence[Any]) -> int | None:
    """A command's text finds a label of any type: "1" finds 1.0, and "true" finds True."""
    for key in (str, label_key):
        keys = list(map(key, labels))
        if key(label) in keys:
            return keys.index(key(label))
    return None


def reverses(positive_label: Any, labels: Sequence[Any]) -> bool:
    """Raise if it is neither."""
    place = place_of(positive_label, labels)
    if place is None:
        raise InputError(
            f"--positive-label {quoted(positive_label)} is not one of the labels, {listed(labels)}. "
            "Give one of those.",
            about_data=True,
        )
    return place == 0
