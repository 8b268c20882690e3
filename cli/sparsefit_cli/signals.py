"""Turning SIGINT and SIGTERM into an orderly end."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from sparsefit import Interrupted
from sparsefit_cli.display import streams

# Long enough for a finalizer to have returned.
_RETRY_SECONDS = 0.01


class Signals:
    """The first signal raises `Interrupted`, unless `hold` was called. A second one ends the process."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._held = False
        self._is_lost = False
        self.other_unraisable = sys.unraisablehook

    def hold(self) -> None:
        """Let what follows, such as writing the result, run to its end."""
        self._held = True

    def handle(self, number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        if self.received is None or self._is_lost:
            self.received = number
            self._is_lost = False
            if not self._held:
                raise Interrupted

    def handle_unraisable(self, event: sys.UnraisableHookArgs) -> None:
        """Python prints and drops an exception that is raised in a finalizer, so send the signal again."""
        if event.exc_type is not Interrupted or self.received is None:
            self.other_unraisable(event)
            return
        self._is_lost = True
        signal.signal(self.received, self.handle)
        threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), self.received)).start()


@contextmanager
def orderly_interrupts() -> Iterator[Signals]:
    """On leaving, a signal that arrived is raised again, so that a shell loop stops too."""
    signals = Signals()
    watched = [
        number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, signals.handle) for number in watched}
    sys.unraisablehook = signals.handle_unraisable
    try:
        yield signals
    except Interrupted:
        streams.tell("interrupted before there was a result to write.")
    finally:
        sys.unraisablehook = signals.other_unraisable
        for number, handler in previous.items():
            signal.signal(number, handler)
    if signals.received is not None:
        with suppress(OSError):
            sys.stdout.flush()
        signal.signal(signals.received, signal.SIG_DFL)
        os.kill(os.getpid(), signals.received)
        sys.exit(128 + signals.received)
