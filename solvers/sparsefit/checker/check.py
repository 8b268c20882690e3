"""Testing the figures and the status of each point of a result against the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from sparsefit.checker.claims import Claimed, Findings, Points, Test, agree, unchecked
from sparsefit.checker.convex_claims import Recomputed, duality_tests, status_tests
from sparsefit.checker.energy_claims import EnergyRecomputed, energy_tests
from sparsefit.checker.lambda_claims import lambda_tests
from sparsefit.checker.profile_claims import column_tests, deviance_tests
from sparsefit.checker.pursuit_claims import energy_test, pursuit_tests
from sparsefit.checker.referee import Referee
from sparsefit.checker.screening_claims import dependence_test, screening_tests
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.statement import Statement

_GAP_FIGURES = (
    "lambda",
    "lambda_max",
    "primal",
    "dual",
    "gap",
    "dual_scale",
    "kkt_violation",
    "rounding_floor",
)


def _absent(certificate: dict[str, Any], *names: str) -> Iterator[Test]:
    for name in names:
        yield Test(name, certificate.get(name) is None, certificate.get(name), "no such claim")


def _separation_tests(certificate: dict[str, Any], referee: Referee, points: Points) -> Iterator[Test]:
    """That of a fold is tested with the folds. Of many responses, only one has its proof recorded."""
    proof, rows = certificate.get("separation"), np.flatnonzero(points.figures["status"] == "no-optimum")
    yield Test(
        "separation", (proof is None) == (certificate["status"] != "no-optimum"), proof, "the opposite"
    )
    if proof is None:
        yield Test(
            "status", not len(rows) or certificate["status"] == "interrupted", "no-optimum", "no proof"
        )
        return
    if certificate["kind"] == "responses":
        if len(rows) > 1:
            yield unchecked("status")
        rows = rows[points.first + rows + 1 == proof["response"]]
    if len(rows) and not (certificate["kind"] == "cv" and "fold" in proof):
        row = rows[np.argmax(points.figures["lambda"][rows])]
        holds = separates(referee.statement, points.row(row)[0][0], proof, points.figures["lambda"][row])
        yield Test("separation", holds, "a direction along which the loss only falls", "that it is not")


def _tests(claimed: Claimed, referee: Referee, points: Points) -> Iterator[Test]:
    certificate, solver = claimed.certificate, claimed.certificate["solver"]
    yield agree("nonzeros", points.figures, referee.statement.count_nonzeros(points.coefficients), 0)
    if solver in ("mp", "omp"):
        yield from _absent(certificate, *_GAP_FIGURES, "unique", "proved_zero")
        residuals = referee.residuals(points.responses, points.coefficients, points.intercepts)
        yield energy_test(referee, points, residuals)
        yield from pursuit_tests(certificate, referee, points, residuals)
        if claimed.profile is not None:
            yield from deviance_tests(claimed.profile, referee, points, residuals, None)
        return
    has_missed_first = certificate.get("adaptive", {}).get("status", "optimal") != "optimal"
    if referee.statement.bounds_energy:
        bounded = EnergyRecomputed(referee, points)
        yield from energy_tests(bounded, has_missed_first)
        if claimed.profile is not None:
            yield from deviance_tests(claimed.profile, referee, points, bounded.lasso.residuals, None)
        yield from lambda_tests(certificate, referee, points, 1)
        yield from _absent(certificate, "unique", "proved_zero", "separation")
        yield Test("undecided", claimed.undecided is None and not claimed.stand_ins, "some", "no such claim")
        return
    found = Recomputed(referee, points, units=2 if solver == "penalized-mp" else 1)
    yield from duality_tests(found)
    if claimed.profile is not None:
        yield from deviance_tests(claimed.profile, referee, points, found.plain.gaps.residuals, found)
    yield from lambda_tests(certificate, referee, points, found.units)
    if solver == "penalized-mp":
        yield from pursuit_tests(certificate, referee, points, found.plain.gaps.residuals)
    else:
        yield from status_tests(
            found, has_missed_first or bool(certificate.get("cv", {}).get("fold_fits_missed"))
        )
        yield from _separation_tests(certificate, referee, points)
    if certificate["kind"] in ("fit", "cv"):
        yield from screening_tests(claimed, found)
    else:
        yield from _absent(certificate, "unique", "proved_zero")


class _Tally:
    """Keeps, for each claim, the first point at which it fails."""

    def __init__(self, count: int) -> None:
        self._has_many = count > 1
        self._failures: dict[str, str] = {}
        self._unchecked: dict[str, None] = {}
        # For a claim that one point is enough for: its failure, or None once some point has borne it out.
        self._awaited: dict[str, str | None] = {}

    def add(self, test: Test, first: int) -> None:
        holds = np.atleast_1d(test.holds)
        if np.any(test.is_vague):
            self._unchecked[test.claim] = None
        if test.needs_one and (holds.any() or test.claim not in self._awaited):
            self._awaited[test.claim] = None if holds.any() else test.describe(0, "")
        elif not test.needs_one and not holds.all():
            row = int(holds.argmin())
            place = f" at point {first + row + 1}" if self._has_many else ""
            self._failures.setdefault(test.claim, test.describe(row, place))

    def findings(self) -> Findings:
        return Findings(
            [*self._failures.values(), *filter(None, self._awaited.values())], list(self._unchecked)
        )


def findings_of(tests: Iterable[Test], points: int = 1) -> Findings:
    tally = _Tally(points)
    with np.errstate(all="ignore"):
        for test in tests:
            tally.add(test, 0)
    return tally.findings()


def check_claims(
    statement: Statement, claimed: Claimed, progress: Callable[[int, int], None] | None = None
) -> Findings:
    count, lambdas = len(claimed.intercepts), claimed.figures.get("lambda", np.ones(1))
    if statement.bounds_energy:  # No column is freed of its penalty, but to prove the bound out of reach.
        lambdas = 1.0 - (claimed.figures["status"] == "energy-not-reached")
    tally = _Tally(count)
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        if claimed.certificate.get("dependent_columns") is not None:
            tally.add(dependence_test(claimed.certificate, referee, lambdas.min()), 0)
        for test in () if claimed.profile is None else column_tests(claimed.profile, referee):
            tally.add(test, 0)
        step = referee.points_at_once(lambdas)
        for first in range(0, count, step):
            end = min(first + step, count)
            for test in _tests(claimed, referee, claimed.points(statement, first, end)):
                tally.add(test, first)
            if progress is not None:
                progress(end, count)
    return tally.findings()
