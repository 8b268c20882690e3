"""What a program that wraps the library needs beside its functions. The command is one such program."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsefit.design.allocator import return_freed_blocks
from sparsefit.driver import Solver
from sparsefit.lazy import lazy_names
from sparsefit.losses import LOSSES
from sparsefit.opening import split_keywords
from sparsefit.options import PER_RESPONSE, Options, flag
from sparsefit.registry import SOLVERS, infer_solver
from sparsefit.resampling import check_stability
from sparsefit.selection.stages import STAGE_KEYWORDS, Stages
from sparsefit.solutions import is_miss
from sparsefit.threads.deadline import has_abandoned_work
from sparsefit.wording import naming_flags, naming_keywords

if TYPE_CHECKING:
    from sparsefit.selection.folds import FoldRequest
    from sparsefit.selection.measures import measure_for
else:
    __getattr__ = lazy_names(
        __name__, FoldRequest="sparsefit.selection.folds", measure_for="sparsefit.selection.measures"
    )

__all__ = [
    "LOSSES",
    "PER_RESPONSE",
    "SOLVERS",
    "FoldRequest",
    "Solver",
    "check_keywords",
    "check_plot",
    "check_stability",
    "choose_solver",
    "flag",
    "has_abandoned_work",
    "is_miss",
    "measure_for",
    "naming_flags",
    "return_freed_blocks",
]


def check_keywords(keywords: Mapping[str, Any]) -> None:
    """Refuse the values and combinations of a fit's keywords that no data could make right."""
    with naming_keywords():
        split_keywords(keywords)


def check_plot(file: str | Path) -> None:
    """Refuse, before a long run, a plot that `Fit.plot` could not write."""
    from sparsefit.plots import figure

    figure.check_plot(file)


def choose_solver(name: str | None, keywords: Mapping[str, Any], certifies: bool = False) -> Solver:
    """The solver that `path` and `cv` would use, or `certify`. Keywords that it does not take are refused.

    This needs no data, so it can come before the reading of a large file.
    """
    with naming_keywords():
        options = Options(**{name: value for name, value in keywords.items() if name not in STAGE_KEYWORDS})
        if certifies:
            from sparsefit.auditing import certifying_solver

            return certifying_solver(name, options)
        solver = infer_solver(name, options)
        solver.check(options)
        Stages.of(*map(keywords.get, STAGE_KEYWORDS)).check(solver, options)
        return solver
