"""Writing to stdout and stderr. Rich is loaded only for a terminal, and never reads users' text as markup."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from rich.console import Console

# A line is text, and the style of its first word.
Line = tuple[str, str]


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@cache
def console(stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def write_lines(lines: Iterable[Line], stderr: bool = True) -> None:
    lines = [(printable(text), style) for text, style in lines]
    if (sys.stderr if stderr else sys.stdout).isatty():
        from rich.text import Text

        for text, style in lines:
            word, space, rest = text.partition(" ")
            console(stderr).print(Text.assemble((word, style), space, rest), soft_wrap=True)
    elif stderr:
        with suppress(OSError):  # With stderr gone there is nobody to tell, and the result still matters.
            sys.stderr.write("".join(f"{text}\n" for text, _ in lines))
    else:
        write_out("".join(f"{text}\n" for text, _ in lines))


def tell(text: str, style: str = "") -> None:
    write_lines([(text, style)])


def note(text: str) -> None:
    tell(f"note: {text}", "yellow")


def fail(message: str) -> NoReturn:
    first, *rest = message.split("\n")
    write_lines([(f"error: {first}", "bold red"), *((line, "") for line in rest)])
    sys.exit(2)


def write_out(text: str) -> bool:
    """Write and flush; return False if the reader has gone, which is no error."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Whatever is still buffered would fail again when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None
        return False
    return True
