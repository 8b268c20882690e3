"""Writing to stdout and stderr. Rich is loaded only for a terminal, and never reads users' text as markup."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NoReturn

from sparsefit_cli.display.look import Part, plain_lines

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console(stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def write_lines(parts: Iterable[Part], stderr: bool = True) -> None:
    parts = list(parts)  # Nothing is printed if making them fails.
    if (sys.stderr if stderr else sys.stdout).isatty():
        from sparsefit_cli.display.terminal import draw

        for part in parts:
            draw(part, console(stderr))
        return
    text = "".join(f"{line}\n" for part in parts for line in plain_lines(part))
    if stderr:
        with suppress(OSError):  # With stderr gone there is nobody to tell, and the result still matters.
            sys.stderr.write(text)
    else:
        write_out(text)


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
