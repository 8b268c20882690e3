"""Pieces of error messages, short whatever the file holds."""

from collections.abc import Sequence

_LONGEST_TEXT = 40
_LONGEST_LIST = 12


def quoted(text: object) -> str:
    """Quote a name or a cell, with control characters escaped."""
    shown = str(text)
    return repr(shown if len(shown) <= _LONGEST_TEXT else shown[:_LONGEST_TEXT] + "...")


def listed(names: Sequence[object]) -> str:
    shown = ", ".join(quoted(name) for name in names[:_LONGEST_LIST]) or "none"
    return shown if len(names) <= _LONGEST_LIST else f"{shown} and {len(names) - _LONGEST_LIST} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def size_text(size: float) -> str:
    unit, name = (10**9, "GB") if size >= 10**9 else (10**6, "MB") if size >= 10**6 else (10**3, "kB")
    return f"{min(size, 10**100) / unit:.4g} {name}"


def reason(error: BaseException) -> str:
    """Return the first line of what a library said."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return ascii(text.splitlines()[0][:160])[1:-1].rstrip(".")
