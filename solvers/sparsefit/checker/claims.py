"""What a result says, and the form of a test of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.statement import Statement
from sparsefit.records import record

# Maps a name to a column with one entry for each point.
Figures = dict[str, Any]
DUALITY_FIGURES = ("lambda", "primal", "dual", "gap", "dual_scale", "kkt_violation", "rounding_floor")

VAGUE = 1e-4
SUMMING = 2.0**-42  # the rounding of a sum of a million terms, such as the row weights


@record
class Claimed:
    """`coefficients(numbers)` returns those points' coefficients as a dense table.

    `undecided` lists, from 0, the groups that the result does not claim to be zero in every optimum.
    """

    certificate: dict[str, Any]
    figures: Figures
    intercepts: Floats
    coefficients: Callable[[Indices], Floats]
    undecided: list[int] | None = None
    stand_ins: Sequence[Sequence[int]] = ()
    profile: Any = None  # the `Profile` of model.json
    dual_vectors: dict[int, Floats] = field(default_factory=dict)  # by point, where one is stored

    def points(self, statement: Statement, numbers: Indices) -> Points:
        figures = {name: column[numbers] for name, column in self.figures.items()}
        if self.certificate["kind"] == "responses":
            responses = statement.responses_apart(numbers)
        else:
            responses = statement.fit_response[None]
        listed = enumerate(numbers.tolist() if self.dual_vectors else ())
        stored = {row: self.dual_vectors[point] for row, point in listed if point in self.dual_vectors}
        return Points(
            figures, responses, self.coefficients(numbers), self.intercepts[numbers], stored, numbers
        )


@record
class Points:
    """Some of a result's points, by their `numbers` from 0. `responses` has one row for all, or for each."""

    figures: Figures
    responses: Floats
    coefficients: Floats
    intercepts: Floats
    dual_vectors: dict[int, Floats] = field(default_factory=dict)  # by row
    numbers: Indices = field(default_factory=lambda: np.zeros(1, np.int64))

    def row(self, row: int) -> tuple[Floats, Floats, Floats]:
        """One point's response, coefficients and intercept."""
        own = slice(row, row + 1)
        responses = self.responses[own] if len(self.responses) > 1 else self.responses
        return responses, self.coefficients[own], self.intercepts[own]


@dataclass
class Findings:
    """A line for each claim that is false, and the name of each that the data cannot confirm."""

    failures: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


@record
class Test:
    """One claim, tested at several points. Where it `is_vague`, holding does not confirm it.

    A claim that `needs_one` point to bear it out fails only if none does.
    """

    claim: str
    holds: Any
    recorded: Any
    found: Any
    is_vague: Any = False
    needs_one: bool = False

    def describe(self, row: int, place: str) -> str:
        recorded, found = (
            value[min(row, len(value) - 1)] if isinstance(value, np.ndarray) and value.ndim else value
            for value in (self.recorded, self.found)
        )
        return f"{self.claim}{place}: recorded {recorded}, recomputed {found}"


def unchecked(name: str) -> Test:
    return Test(name, True, None, None, is_vague=True)


def agree(name: str, figures: Figures, found: Any, slack: Any, scale: Any = np.inf) -> Test:
    """A slack that leaves fewer than four digits of the figure's `scale` confirms nothing."""
    holds = np.abs(figures[name] - found) <= slack + SUMMING * np.abs(found)
    return Test(name, holds, figures[name], found, slack > VAGUE * scale)


def targets(options: dict[str, Any], primal: Floats) -> Floats:
    return np.maximum(options["tol"] * primal, options["abs_tol"])
