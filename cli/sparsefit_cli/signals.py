"""Turning SIGINT and SIGTERM into an orderly end."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from sparsefit.errors import Interrupted
from sparsefit_cli.display import streams


class Signals:
    """The first signal raises `Interrupted`, unless `hold` was called. A second one ends the process."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._held = False

    def hold(self) -> None:
        """Let what follows, such as writing the result, run to its end."""
        self._held = True

    def handle(self, number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        if self.received is None:
            self.received = number
            if not self._held:
                raise Interrupted


@contextmanager
def orderly_interrupts() -> Iterator[Signals]:
    """On leaving, a signal that arrived is raised again, so that a shell loop stops too."""
    signals = Signals()
    watched = [
        number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, signals.handle) for number in watched}
    try:
        yield signals
    except Interrupted:
        streams.tell("interrupted before there was a result to write.")
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if signals.received is not None:
        with suppress(OSError):
            sys.stdout.flush()
        signal.signal(signals.received, signal.SIG_DFL)
        os.kill(os.getpid(), signals.received)
        sys.exit(128 + signals.received)
