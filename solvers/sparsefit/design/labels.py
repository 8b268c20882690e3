"""A caller's labels: of classes, groups, strata or folds."""

from typing import Any

import numpy as np

from sparsefit.errors import InputError

_MISSING = ("None", "nan", "<NA>", "NaT")


def labels_and_gaps(values: Any, name: str) -> tuple[Any, Any]:
    """Return the labels that are present, flat in an array that can be sorted, and a mask of the others.

    Text is always a label, even "None" or "nan".
    """
    try:
        labels = np.asarray(values.to_pylist() if hasattr(values, "to_pylist") else values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one label for each, not lists.", about_data=True) from None
    if labels.dtype.kind == "U" and not isinstance(values, np.ndarray):
        labels = np.asarray(values, object)  # A NaN among text would have become text.
    gaps = np.zeros(labels.shape, bool)
    if labels.dtype == object:
        gaps.flat[:] = [not isinstance(label, str) and str(label) in _MISSING for label in labels.flat]
    elif labels.dtype.kind in "fmM":
        gaps |= np.isnan(labels)
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        gaps |= values.mask
    present = labels[~gaps]
    if present.dtype != object:
        return present, gaps
    if any(isinstance(label, list | tuple | dict | np.ndarray) for label in present):
        raise InputError(f"{name} must be one label for each, not lists.", about_data=True)
    present = np.array(present.tolist())
    is_mixed = present.dtype == object and len(set(map(type, present))) > 1
    return present.astype(str) if is_mixed else present, gaps


def label_array(values: Any, name: str) -> Any:
    """Return labels in an array that can be sorted. None may be missing."""
    labels, gaps = labels_and_gaps(values, name)
    for place in np.flatnonzero(gaps)[:1]:
        raise InputError(
            f"{name}: label {place + 1} is missing (NaN, None or masked), so they are incomplete. Fill it.",
            about_data=True,
        )
    return labels.reshape(gaps.shape)


def plain_label(label: Any) -> Any:
    """As JSON holds it, and as the readers would find it."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 2**53:
        return int(label)
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, int | float | str) else str(label)
