"""One contender's process: a line of JSON in, a line of JSON out. `contender.py` is the other end."""

import gc
import json
import os
import signal
import sys
import warnings
from dataclasses import replace
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np

import glmnet
from adapters import Setting
from gaps import lambda_max
from peers import PEERS, SPARSEFIT, solve_with_sparsefit
from problem import Answer, Clock, Problem, by_columns

SHORT_RUN_BUDGET = 0.3  # seconds: runs much shorter than this are noisy, so they are repeated more
MOST_REPEATS = 200


class Worker:
    def __init__(self, name: str) -> None:
        self.name = name
        self.solve = solve_with_sparsefit if name == SPARSEFIT else PEERS[name].answer

    def version(self) -> dict[str, Any]:
        if self.name == SPARSEFIT:
            return {"version": import_module(SPARSEFIT).__version__}
        package = PEERS[self.name].package
        if package == "scikit-learn":
            import_module("sklearn").set_config(assume_finite=True, skip_parameter_validation=True)
        return {"version": glmnet.version() if self.name == "glmnet" else metadata.version(package)}

    def load(self, folder: str) -> dict[str, Any]:
        self.problem = Problem.load(Path(folder))
        if self.name != SPARSEFIT:
            self.problem = replace(self.problem, A=by_columns(self.problem.A))
        return {}

    def warm(self, setting: dict[str, Any]) -> dict[str, Any]:
        """Solve the first few groups of the problem, so that imports and compilation are not timed."""
        whole = self.problem
        columns = whole.group_bounds[:41][-1]
        small = replace(whole, A=whole.A[:, :columns], folds=None, steps=min(whole.steps, 2))
        if whole.groups is not None:
            small = replace(small, groups=whole.groups[:columns])
        if whole.lambdas is not None:
            ratios = np.array([0.2, 0.1][: len(whole.lambdas)])
            small = replace(small, lambdas=ratios * lambda_max(small), l1=whole.l1 / 100)
        if whole.y.ndim == 2:
            small = replace(small, y=whole.y[:, :20])
        self.solve(small, Setting(**setting), Clock())
        return {}

    def run(self, setting: dict[str, Any], repeats: int, cap: float, folder: str) -> dict[str, Any]:
        """The best time of `repeats` runs or more. The alarm stops peers that return to Python now and
        then, which saves their compiled code; the others are killed from outside."""
        times: list[float] = []
        while len(times) < repeats or (repeats > 1 and self.too_short(times)):
            clock = Clock()
            signal.setitimer(signal.ITIMER_REAL, cap)
            try:
                answer: Answer = self.solve(self.problem, Setting(**setting), clock)
            finally:
                remaining, _ = signal.setitimer(signal.ITIMER_REAL, 0)
            if not remaining:  # adelie swallows the alarm and returns part of a path
                raise TimeoutError
            times.append(clock.seconds)
        answer.save(Path(folder))
        return {"seconds": min(times)}

    def too_short(self, times: list[float]) -> bool:
        # Each run of glmnet has an untimed collection in R, which would dwarf many short runs.
        return sum(times) < SHORT_RUN_BUDGET and len(times) < (5 if self.name == "glmnet" else MOST_REPEATS)


def time_out(*details: object) -> None:
    raise TimeoutError


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some peers print
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, time_out)
    worker = Worker(sys.argv[1])
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(worker, request.pop("action"))(**request)
        except Exception as error:
            # Numba wraps the alarm's exception in one of its own.
            late = any(isinstance(cause, TimeoutError) for cause in (error, error.__cause__))
            reply = {"late": True} if late else {"error": f"{type(error).__name__}: {error}"}
        gc.collect()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
