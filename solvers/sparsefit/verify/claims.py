"""What a result says, and the form of a test of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.records import record

# Maps a name to a column with one entry for each point.
Figures = dict[str, Any]


@record
class Claimed:
    """`coefficients(first, end)` returns those points' coefficients as a dense table.

    `undecided` lists, from 0, the groups that the result does not claim to be zero in every optimum.
    """

    certificate: dict[str, Any]
    figures: Figures
    intercepts: Floats
    coefficients: Callable[[int, int], Floats]
    undecided: list[int] | None = None


@dataclass
class Findings:
    """A line for each claim that is false, and the name of each that the data cannot confirm."""

    failures: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


@record
class Test:
    """One claim, tested at several points."""

    claim: str
    holds: Any
    recorded: Any
    found: Any


def agree(name: str, figures: Figures, found: Any, slack: Any) -> Test:
    return Test(name, np.abs(figures[name] - found) <= slack + 1e-12 * np.abs(found), figures[name], found)


def targets(options: dict[str, Any], primal: Floats) -> Floats:
    return np.maximum(options["tol"] * primal, options["abs_tol"])
