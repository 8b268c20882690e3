"""Knowing data frames and Series by what they offer, so that no run has to import their libraries."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

from sparsefit.errors import InputError


def is_frame(value: Any) -> bool:
    """Whether it has named columns. A single column has the Arrow interface too, and one type."""
    kind = type(value)
    is_column = hasattr(kind, "dtype") or hasattr(kind, "type")
    has_columns = hasattr(kind, "columns") and not callable(kind.columns)
    return has_columns or (hasattr(kind, "__arrow_c_stream__") and not is_column)


def is_pandas(value: Any) -> bool:
    """Whether it is a frame or a Series whose rows have labels."""
    return hasattr(value, "iloc")


def is_series(value: Any) -> bool:
    """Whether it is pandas' Series. That of polars has no labels, and is an array like any other."""
    return is_pandas(value) and value.ndim == 1


def require_one_order(values: Mapping[str, Any]) -> None:
    """Refuse pandas objects, given by keyword, that have the same row labels in different orders.

    Rows are paired by position. Labels that differ cannot say otherwise, but the same labels in another order
    can, and only the caller knows which is meant: either side may have been shuffled, or numbered afresh.
    """
    indexes = {name: value.index for name, value in values.items() if is_pandas(value)}
    first = next(iter(indexes), "")
    labels: Any = indexes.get(first)
    for name, index in indexes.items():
        if index.equals(labels) or len(index) != len(labels) or index.nlevels != labels.nlevels:
            continue
        if index.isin(labels).all() and labels.isin(index).all():
            raise InputError(
                f"`{name}` has the row labels of `{first}` in another order. Give "
                f"`{name}.loc[{first}.index]` to pair the rows by label, or `{name}.to_numpy()` by position."
            )


def by_label(option: str, values: Any, *namings: Collection[str]) -> Any:
    """A Series as a dictionary if its labels are names, and else as an array. Anything else stays as it is.

    Each naming lists what the values may be for, such as the columns. Whole numbers are names only if they
    are all of one naming, since a Series that was given no labels has such numbers too.
    """
    if not is_series(values):
        return values
    labels = list(map(str, values.index))
    if all(isinstance(label, Integral) for label in values.index):
        is_named = any(set(labels) == set(naming) for naming in namings)
    else:
        is_named = any(map(len, namings))
    if not is_named:
        return values.to_numpy()
    if values.index.has_duplicates:
        raise InputError(f"{option} names {labels[values.index.duplicated().argmax()]!r} more than once.")
    return dict(zip(labels, values.tolist(), strict=True))
