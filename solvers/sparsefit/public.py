"""What makes a function public: its keywords in its signature and its help, and errors in Python's words."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, get_args

from sparsefit.errors import InputError
from sparsefit.keywords import ARGUMENTS, SolveKeywords
from sparsefit.options import DEFAULTS
from sparsefit.wording import naming_keywords

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_KEYWORDS = {
    name: inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS.get(name), annotation=declared.__origin__
    )
    for name, declared in SolveKeywords.__annotations__.items()
}
_MEANINGS = ARGUMENTS | {
    name: declared.__metadata__[0] for name, declared in SolveKeywords.__annotations__.items()
}


def public(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """A type checker reads `**options: Unpack[...]`. This spells it out for `inspect` and `help`."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    known = set(signature.parameters)
    if parameters[-1].kind == inspect.Parameter.VAR_KEYWORD:
        options = parameters.pop()
        parameters += [_KEYWORDS[name] for name in get_args(options.annotation)[0].__annotations__]
        # Another solver's option is let through: it passes at its default, or is refused with the reason.
        known = known - {options.name} | DEFAULTS.keys() | _KEYWORDS.keys()
    names = [parameter.name for parameter in parameters]

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Value:
        if not known.issuperset(keywords):
            from sparsefit.suggestions import refusal

            wrong = next(name for name in keywords if name not in known)
            raise InputError(refusal(function.__name__, wrong, names))
        with naming_keywords():
            return function(*arguments, **keywords)

    checked.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    meanings = [f"{name}\n    {_MEANINGS[name]}" for name in names]
    summary = inspect.cleandoc(function.__doc__ or "")
    checked.__doc__ = "\n".join([summary, "", "Parameters", "----------", *meanings])
    return checked
