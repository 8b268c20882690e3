"""The package's kinds of dataclass and of cached property."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

Class = TypeVar("Class")


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[Class]) -> type[Class]:
    """A frozen dataclass that compares by identity, as one that holds arrays must.

    Each method that `dataclass` generates is compiled at import, and a missing docstring is made up too.
    For every class that would be much of the command's start-up, so only the type checker enforces "frozen".
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(eq=False, repr=False)(cls)


if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances, so threads could deadlock on it."""

        def __init__(self, function: Callable[[Any], Any]) -> None:
            self._function, self.__doc__ = function, function.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self._function.__name__] = self._function(instance)
            return value


__all__ = ["cached_property", "record"]
