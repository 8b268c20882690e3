"""The package's kind of dataclass."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class")


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[Class]) -> type[Class]:
    """A frozen dataclass that compares by identity, as one that holds arrays must.

    Generating equality, hash and repr for every class would also be a tenth of the command's start-up.
    """
    return dataclass(frozen=True, eq=False, repr=False)(cls)
