"""A progress bar on stderr: on a terminal only, and only once the work has proved long."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from sparsefit_cli.display import streams

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_DELAY_SECONDS = 0.3


class ProgressBar:
    def __init__(self, quiet: bool = False) -> None:
        self._enabled = not quiet and sys.stderr.isatty()
        self._since = time.monotonic()
        self._shown: tuple[Progress, TaskID] | None = None

    def update(self, task: str, done: int, total: int | None) -> None:
        if not self._enabled or time.monotonic() - self._since < _DELAY_SECONDS:
            return
        if self._shown is None:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            bar = Progress(*columns, console=streams.console(True), transient=True, redirect_stdout=False)
            self._shown = bar, bar.add_task(task, completed=done, total=total)
            bar.start()
        bar, identifier = self._shown
        bar.update(identifier, description=task, completed=done, total=total)

    def clear(self) -> None:
        """Take the bar down, so that something else can be printed. The next update brings it back."""
        if self._shown is not None:
            self._shown[0].stop()
            self._shown = None
