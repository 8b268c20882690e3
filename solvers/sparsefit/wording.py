"""One message, two readers: an error is written with the command's flags, and Python's caller gets keywords.

The public functions reword an `InputError` on its way out. A message must show the user's own text with `!r`,
or as the absolute path or the scheduler's address that it starts with. Those are left as they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from sparsefit.contexts import Setting
from sparsefit.errors import InputError
from sparsefit.options import CHOICES, MISSING_RULES, UNSEEN_RULES

_keeps_flags = ContextVar("keeps_flags", default=False)
# The flags whose keyword is not the flag with underscores.
_IRREGULAR = {"lambda": "lam", "out": "save"}
_CHOICES = CHOICES | {"missing": MISSING_RULES, "unseen": UNSEEN_RULES}
# Compiled at the first error, since start-up is most of a small run.
_PARTS = r"""(?xs)
      ^/.*:\ | (?<!\w) (?: '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | ^--scheduler\ (?P<address> \S+ ) (?=:\ )
    | `sparsefit\ (?P<command> [a-z-]+ ) (?P<help> \ --help )? `
    | (?<![^\s(]) -- (?P<negation> no- )? (?P<flag> [a-z][a-z0-9-]* )
      (?: \ (?P<value> \d+(?:\.\d+)?(?:e[-+]\d+)? | [a-z][a-z-]* ) )?
"""


def _reworded(part: re.Match[str], names: Mapping[str, str]) -> str:
    if part["address"]:
        return f'`scheduler="{part["address"]}"`'
    if part["command"]:
        function = "sparsefit." + part["command"].replace("-", "_")
        return f"`help({function})`" if part["help"] else f"`{function}`"
    if not part["flag"]:
        return part[0]
    option = part["flag"].replace("-", "_")
    option = option if option in names else _IRREGULAR.get(option, option)
    keyword = names.get(option, option)
    value = part["value"] or ""
    if value[:1].isdigit():
        return f"`{keyword}={value}`"
    if value in _CHOICES.get(option, ()):
        return f'`{keyword}="{value}"`'
    named = f"`{keyword}=False`" if part["negation"] else f"`{keyword}`"
    return f"{named} {value}" if value else named


def in_keywords(message: str, names: Mapping[str, str] | None = None) -> str:
    """`names` gives the caller's own name for any keyword that has one."""
    return re.sub(_PARTS, lambda part: _reworded(part, names or {}), message)


@contextmanager
def naming_keywords(names: Mapping[str, str] | None = None) -> Iterator[None]:
    """Reword the errors that leave the block. Where such blocks nest, the outermost has the last word."""
    try:
        yield
    except InputError as error:
        if not _keeps_flags.get():
            error.as_written = error.as_written or str(error)
            error.args = (in_keywords(error.as_written, names),)
        raise


def naming_flags() -> Setting:
    """For the command: within the block, errors stay as they were written."""
    return Setting(_keeps_flags, True)
