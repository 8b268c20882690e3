"""The atoms' names, which are too many to make before they are wanted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Indices

if TYPE_CHECKING:
    from sparsefit.operators.dictionary import Dictionary

_BATCH = 1 << 14


class AtomNames(Sequence[str]):
    """A family's label and the atom's place in it. A label that comes again gains a number: dct, dct#2."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dictionary
        labels = [family.label for family in dictionary.families]
        repeats = [labels[:place].count(label) for place, label in enumerate(labels)]
        self.labels = [
            f"{label}#{count + 1}" if count else label for label, count in zip(labels, repeats, strict=True)
        ]

    def take(self, columns: Indices) -> list[str]:
        names = np.empty(len(columns), object)
        for label, (family, places, own) in zip(self.labels, self.dictionary.split(columns), strict=True):
            names[places] = [f"{label}_{suffix}" for suffix in family.suffixes(own)]
        return names.tolist()

    def __len__(self) -> int:
        return self.dictionary.shape[1]

    def __getitem__(self, key: Any) -> Any:
        columns = range(len(self))[key]
        return (
            self.take(np.array([columns]))[0]
            if isinstance(columns, int)
            else self.take(np.array(columns, int))
        )

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _BATCH):
            yield from self.take(np.arange(first, min(first + _BATCH, len(self))))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, AtomNames):
            return repr(self) == repr(other)
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"AtomNames({self.dictionary.spec!r}, {self.dictionary.signal_shape})"
