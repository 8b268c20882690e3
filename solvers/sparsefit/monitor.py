"""How a caller watches a run. The library itself never prints."""

from collections.abc import Mapping


class Monitor:
    """Subclass this and pass it as `monitor=`. Its methods are called on the caller's thread."""

    def trace(self, row: Mapping[str, float | int | str | None]) -> None:
        """One row of the trace, as soon as it is known."""

    def progress(self, task: str, done: int, total: int) -> None:
        """Part of a long task is done."""

    def note(self, text: str) -> None:
        """Something was assumed that the caller may want to know."""
