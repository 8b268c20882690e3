"""Names that a module offers, and imports only when they are first asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(module: str, **homes: str) -> Callable[[str], Any]:
    """The `__getattr__` of `module`. `homes` has the module that defines each name, or that it stands for."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = import_module(homes[name])
        return home if homes[name] == f"{module}.{name}" else getattr(home, name)

    return find
