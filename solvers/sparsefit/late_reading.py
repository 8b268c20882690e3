"""Reading the data after the run, for what a fit computes only when it is asked."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from sparsefit.design.memory import budget, within
from sparsefit.design.watch import Probe, Probed
from sparsefit.errors import InputError
from sparsefit.selection.run import Result
from sparsefit.threads import limit_threads
from sparsefit.wording import naming_keywords

Value = TypeVar("Value")


class LateReader:
    """Reads the data after the run: on the run's threads, and only if it is still the data that was fitted.

    Data on disk needs no watch, since each pass checks its files.
    """

    def __init__(self, result: Result, watches: bool) -> None:
        data, summary = result.run.data, result.problem.design.summary
        self._threads = data.options.threads
        self._budget = budget()
        self._is_unchanged: Callable[[], bool] | None = None
        if watches and isinstance(data.raw, Probed):
            probe = (
                None
                if summary is None
                else Probe.of_summary(summary, data.summarized_responses(), data.weights)
            )
            self._is_unchanged = data.raw.watch(probe)

    def read(self, compute: Callable[[], Value], needs_data: bool = True) -> Value:
        with limit_threads(self._threads), within(self._budget), np.errstate(all="ignore"), naming_keywords():
            if needs_data and self._is_unchanged is not None and not self._is_unchanged():
                raise InputError(
                    "the matrix has changed since the fit, so `unique`, `proved_zero`, `undecided`, "
                    "`problem`, survival and the effects in a table or plot cannot be computed. "
                    "Call `fit.detach()` before changing it, or fit again."
                )
            return compute()
