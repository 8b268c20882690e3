"""What makes a function public: its keywords in its signature and its help, and errors in Python's words."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sparsefit.dataset import DIALECT, SIGNAL_KEYWORDS, TABLE_KEYWORDS
from sparsefit.errors import InputError
from sparsefit.options import DEFAULTS
from sparsefit.records import cached_property
from sparsefit.selection.stages import STAGE_KEYWORDS
from sparsefit.wording import naming_keywords

Function = TypeVar("Function", bound=Callable[..., Any])
# The keywords that pass, by the name of the parameter that gathers them.
_GATHERED = {
    "options": {*DEFAULTS, *TABLE_KEYWORDS, *SIGNAL_KEYWORDS, *STAGE_KEYWORDS, "monitor"},
    "dialect": set(DIALECT),
}


class _Public:
    # An object, since a function's signature and help must be made at import: 3 ms, or 2% of a small run.

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__name__ = self.__qualname__ = function.__name__
        self.__module__ = function.__module__

    @cached_property
    def _known(self) -> set[str]:
        """Another solver's option is let through: it passes at its default, or is refused with the reason."""
        own = set(inspect.signature(self.__wrapped__).parameters)
        for name in own & _GATHERED.keys():
            own = own - {name} | _GATHERED[name]
        return own

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not self._known.issuperset(keywords):
            from sparsefit.suggestions import refusal

            wrong = next(name for name in keywords if name not in self._known)
            raise InputError(refusal(self.__name__, wrong, list(self.__signature__.parameters)))
        # The functions that read files have the command's name for the response.
        with naming_keywords(None if "target" in self._known else {"target": "y"}):
            return self.__wrapped__(*arguments, **keywords)

    @cached_property
    def __signature__(self) -> inspect.Signature:
        from sparsefit.keywords import spelled_out

        return spelled_out(self.__wrapped__)

    @property
    def __annotations__(self) -> dict[str, Any]:  # type: ignore[override]
        types = {name: parameter.annotation for name, parameter in self.__signature__.parameters.items()}
        return types | {"return": self.__signature__.return_annotation}

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        from sparsefit.keywords import meaning_of

        summary = inspect.getdoc(self.__wrapped__) or ""
        meanings = [
            f"{name}\n    {meaning_of(self.__name__, name)}" for name in self.__signature__.parameters
        ]
        return "\n".join([summary, "", "Parameters", "----------", *meanings])

    def __get__(self, instance: Any, owner: type | None = None) -> _Public:
        """`help` and `inspect` take an object that has this method for a function."""
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function sparsefit.{self.__name__}>"


def public(function: Function) -> Function:
    """Its `**options` or `**dialect`, if any, are annotated with `Unpack` of a class in `keywords`."""
    return cast(Function, _Public(function))
