"""Values that come one to a row: responses, class labels, weights, offsets and folds.

`cells` is imported only for text, which spares a run on arrays its patterns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, Floats, Mask
from sparsefit.data.messages import counted, listed, quoted
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.losses.cox import EVENT_REMEDY
from sparsefit.records import record

# How to ask for a response of labels.
LABEL_LOSSES = " or ".join(f"--loss {name}" for name, loss in LOSSES.items() if loss.has_labels)


@record
class Vector:
    """One or more columns, NaN where missing. With `levels`, each value is a place in that list."""

    origin: str
    values: Floats
    names: list[str] | None = None
    levels: list[str] | None = None
    # Gives a row's file and line, where its number alone would mislead. It may read the file again.
    locate: Callable[[int], str] | None = None
    # Its columns, if they were read apart.
    parts: tuple[Vector, ...] = ()

    @classmethod
    def of_array(cls, origin: str, array: Any, labels: bool = False) -> Vector:
        if array.ndim > 2 or not array.size:
            raise InputError(f"{origin}: has shape {array.shape}. It needs one value for each row.")
        array = np.atleast_1d(array[:, 0] if array.shape[1:] == (1,) else array)
        if labels and array.dtype.kind in "US":
            from sparsefit.data.cells import level_of

            words, codes = np.unique(as_text(origin, array), return_inverse=True)
            levels = [level_of(word) for word in words.tolist()]
            values = np.where(np.array([level is None for level in levels])[codes], np.nan, codes)
            return cls(origin, values, levels=[level or "" for level in levels])
        (require_real if labels else require_numbers)(origin, array.dtype)
        with np.errstate(all="ignore"):
            return cls(
                origin, array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
            )

    def upright(self, rows: int | None = None) -> Vector:
        """A row vector as a column, unless the data has one row, of which these are several values."""
        is_row = self.values.ndim == 2 and len(self.values) == 1 and self.names is None
        return replace(self, values=self.values[0]) if is_row and rows != 1 else self

    def place(self, row: int) -> str:
        return self.locate(row) if self.locate else f"{self.origin}, row {row + 1}"

    def cell(self, row: int) -> str:
        return self.place(row) + (f", column {quoted(self.names[0])}" if self.names else "")

    def select(self, rows: Mask | slice) -> Vector:
        """Return some of the rows, which keep their places in the file."""
        return replace(
            self,
            values=self.values[rows],
            locate=lambda row: self.place(int(np.arange(len(self.values))[rows][row])),
            parts=tuple(part.select(rows) for part in self.parts),
        )

    def columns(self) -> Iterator[Vector]:
        if self.values.ndim == 1 or self.parts:
            yield from self.parts or [self]
            return
        for number, values in enumerate(self.values.T):
            yield replace(self, values=values, names=[self.names[number] if self.names else str(number + 1)])

    def refuse(self, subject: str, is_bad: Mask, remedy: str) -> None:
        """Raise for the first row of a single column that is marked, if there is one."""
        if not is_bad.any():
            return
        row = int(is_bad.argmax())
        value = "missing" if np.isnan(self.values[row]) else f"{self.values[row]:g}"
        raise InputError(f"{self.cell(row)}: {subject} is {value}. {remedy}")

    def require_rows(self, rows: int, data_name: str) -> None:
        if len(self.values) != rows:
            remedy = "They must match, row for row."
            if self.values.shape[1:] == (rows,):
                remedy = "It is probably transposed: save it with a column for each response."
            elif abs(len(self.values) - rows) == 1:
                remedy += " A header of numbers is read as data: name those columns, or use --header."
            raise InputError(
                f"{self.origin}: has {counted(len(self.values), 'row')} but {data_name} has {rows}. {remedy}"
            )

    def require_finite(self, allow_missing: bool = False) -> None:
        bad = np.isinf(self.values) if allow_missing else ~np.isfinite(self.values)
        if bad.any():
            first = tuple(np.argwhere(bad)[0])
            what = "infinite" if np.isinf(self.values[first]) else "missing (NaN)"
            raise InputError(f"{self.origin}, row {first[0] + 1}: is {what}. Correct or remove that row.")

    def single(self) -> Vector:
        if self.values.ndim > 1:
            raise InputError(f"{self.origin}: has {self.values.shape[1]} columns. It must have one.")
        return self

    def real(self) -> Vector:
        """Only a response or coefficients may be complex."""
        require_real(self.origin, self.values.dtype)
        return self

    def as_weights(self) -> Floats:
        if (self.real().values < 0).any():
            row = np.argwhere(self.values < 0)[0, 0]
            raise InputError(f"{self.origin}, row {row + 1}: is negative. Weights must be 0 or more.")
        return self.values

    def in_order_of(self, names: list[str] | None) -> Vector:
        """Return these columns in that order, if they have just those names."""
        if not (names and self.names and self.values.ndim > 1 and sorted(names) == sorted(self.names)):
            return self
        places = {name: place for place, name in enumerate(self.names)}
        return replace(self, values=self.values[:, [places[name] for name in names]], names=names, parts=())

    def seen_by(self, weights: Vector) -> Vector:
        """Return this response with NaN for each sample that has no weight, and require the rest finite.

        The weights may have a column for each response. Under shared ones, a finite sample stays as it is.
        """
        is_unseen, names = weights.values == 0, weights.names or []
        if weights.values.ndim == 1:
            is_unseen = (~np.isfinite(self.values).T & is_unseen).T
        elif weights.values.shape != self.values.shape:
            raise InputError(
                f"{weights.origin}: has {weights.values.shape[1]} columns. It must have one, or one for each "
                "response."
            )
        elif names != self.names and set(names) & set(self.names or ()):
            raise InputError(
                f"{weights.origin}: has the columns {listed(names)}, and the responses are "
                f"{listed(self.names or [])}. Give them the same names."
            )
        if not is_unseen.any():
            self.require_finite()
            return self
        replace(self, values=np.where(is_unseen, 0.0, self.values)).require_finite()
        return replace(self, values=np.where(is_unseen, np.nan, self.values), parts=())

    def as_offsets(self, kind: str) -> Floats:
        """Return the values of an "offset" or an "exposure", as they were given. NaN stays NaN."""
        values = self.real().single().values
        self.refuse(f"the {kind}", np.abs(values) >= LONGEST, "Its size must be under 1e150.")
        if kind == "exposure":
            self.refuse("the exposure", values <= 0, "It must be above 0: correct or remove that row.")
        return values

    def as_labels(self) -> np.ndarray[Any, Any]:
        """Return each row's label: numbers if all are numbers, and otherwise text."""
        values = self.real().single().values
        if self.levels is not None:
            from sparsefit.data.cells import BOOLEANS, number_of

            used, codes = np.unique(values.astype(np.int64), return_inverse=True)
            words = [self.levels[code] for code in used]
            numbers = [None if word in BOOLEANS else number_of(word) for word in words]
            if None in numbers:
                return np.array(words)[codes]
            values = np.array(numbers)[codes]
        whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
        return values.astype(np.int64) if whole else values

    def as_classes(self) -> tuple[Floats, list[Any]]:
        """Return each row's place among the labels, and those in sorted order."""
        if self.values.ndim > 1:
            raise InputError(
                f"{self.origin}: {LABEL_LOSSES} cannot be combined with several responses. Fit each in turn."
            )
        labels, codes = np.unique(self.as_labels(), return_inverse=True)
        return codes.astype(np.float64), labels.tolist()

    def as_events(self) -> Vector:
        """Return the numbers that the labels spell, with 1 for true. The loss tests their range."""
        if self.levels is None:
            return self.single()
        from sparsefit.data.cells import number_of

        numbers = np.array([*map(number_of, self.levels), None], np.float64)
        is_missing = np.isnan(self.single().values)
        places = np.where(is_missing, -1, self.values).astype(np.int64)
        for row in np.flatnonzero(np.isnan(numbers[places]) & ~is_missing)[:1].tolist():
            word = quoted(self.levels[places[row]])
            raise InputError(f"{self.cell(row)}: the event is {word}. {EVENT_REMEDY}")
        return replace(self, values=numbers[places], levels=None)

    def with_events(self, events: Vector) -> Vector:
        """Return these times and their events as two columns, each of which keeps its own places."""
        if self.values.ndim > 1:
            raise InputError(
                f"{self.origin}: the response has {self.values.shape[1]} columns, and with --event it is the "
                "time alone. Give one, or leave out --event."
            )
        events = events.as_events()
        names = [*(self.names or ["y"]), *(events.names or ["event"])]
        values = np.column_stack([self.values, events.values])
        return replace(self, values=values, names=names, parts=(self, events))

    def as_response(self, labels: Sequence[Any] | None) -> Floats:
        """Return the values or, for a model with labels, the place of each among them. NaN stays NaN."""
        if not labels:
            return self.values
        classes = self.single().values.copy()
        present = ~np.isnan(classes)
        found, codes = np.unique(
            Vector("", classes[present], None, self.levels).as_labels(), return_inverse=True
        )
        places = {label_key(label): place for place, label in enumerate(labels)}
        for label in found.tolist():
            if label_key(label) not in places:
                raise InputError(
                    f"{self.origin}: {quoted(label)} is not one of the model's labels, {listed(labels)}. "
                    "Correct it, or leave the response out."
                )
        classes[present] = np.array([places[label_key(label)] for label in found.tolist()])[codes]
        return classes


# Raises if the loss cannot take some value of a response.
ResponseCheck = Callable[[Vector], None]


def label_key(label: Any) -> float | str:
    """What the spellings of one label have in common, such as 1, 1.0 and True."""
    from sparsefit.data.cells import number_of

    number = number_of(str(label))
    return str(label) if number is None else number


def as_text(origin: str, array: Any) -> Any:
    """Return an array of str or of UTF-8 bytes as str."""
    try:
        encoded = array if array.dtype.kind == "S" else np.char.encode(array, "utf-8")
        return np.char.decode(encoded, "utf-8")
    except (ValueError, SystemError):
        raise InputError(f"{origin}: holds text that is not UTF-8. Save it with dtype str.") from None


def require_real(origin: str, dtype: Any) -> None:
    if dtype.kind not in "biuf":
        what = {"c": "complex numbers", "U": "text", "S": "text", "V": "records"}.get(dtype.kind, str(dtype))
        raise InputError(f"{origin}: holds {what}. Save it as real numbers.")


def require_numbers(origin: str, dtype: Any) -> None:
    if dtype.kind != "c":
        require_real(origin, dtype)
