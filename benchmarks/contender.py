"""A solver in a process of its own, so that thread pools do not meet and a slow run can be ended."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from adapters import Setting
from problem import Answer

SETUP_CAP = 300.0  # seconds for imports, loading and compilation
GRACE = 1.0  # seconds beyond the cap, for the work around the timed call
SLOWEST_TRANSFER = 1e8  # bytes a second; that work includes handing the matrix to R
SETTLE = 0.05  # seconds for the referee's BLAS threads to stop spinning


class ContenderError(Exception):
    """The contender is absent, raised an exception or died."""


class Contender:
    def __init__(self, name: str, python: str, threads: int, scratch: Path) -> None:
        self.name, self.python, self.threads, self.scratch = name, python, threads, scratch
        self.process: subprocess.Popen[str] | None = None
        self.loaded: Path | None = None
        self.warmed: set[str] = set()

    def start(self) -> str:
        """Start the process and return the solver's version."""
        limits = {f"{pool}_NUM_THREADS": str(self.threads) for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
        try:
            self.process = subprocess.Popen(
                [self.python, Path(__file__).with_name("worker.py"), self.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | limits | {"TMPDIR": str(self.scratch)},
                text=True,
                start_new_session=True,  # a group of its own, so that stopping it stops its R too
            )
        except OSError as error:
            raise ContenderError(str(error)) from error
        return self.ask(SETUP_CAP, action="version")["version"]

    def stop(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.process, self.loaded = None, None

    def run(self, problem: Path, setting: Setting, repeats: int, cap: float) -> tuple[float, Answer]:
        """The best seconds and the last answer; raises TimeoutError if a run exceeds the cap."""
        if self.process is None:
            self.start()
        if self.loaded != problem:
            self.ask(SETUP_CAP, action="load", folder=str(problem))
            self.loaded, self.warmed = problem, set()
        if setting.variant not in self.warmed:
            self.ask(SETUP_CAP, action="warm", setting=asdict(setting))
            self.warmed.add(setting.variant)
        time.sleep(SETTLE)
        folder = self.scratch / "answer"
        cap += GRACE + sum(file.stat().st_size for file in problem.iterdir()) / SLOWEST_TRANSFER
        request = {"setting": asdict(setting), "repeats": repeats, "cap": cap, "folder": str(folder)}
        seconds = self.ask(repeats * cap + GRACE, action="run", **request)["seconds"]
        return seconds, Answer.load(folder)

    def ask(self, patience: float, **request: Any) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # a dead process is reported below
            print(json.dumps(request), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], patience)[0]:
            self.stop()
            raise TimeoutError
        line = self.process.stdout.readline()
        if not line:
            self.stop()
            raise ContenderError("its process died")
        reply = json.loads(line)
        if "late" in reply:
            raise TimeoutError
        if "error" in reply:
            raise ContenderError(reply["error"].splitlines()[0])
        return reply
