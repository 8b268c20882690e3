"""Testing the figures and the status of each point of a result against the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.claims import DUALITY_FIGURES, Claimed, Findings, Points, Test, agree, unchecked
from sparsefit.checker.columns import block_height
from sparsefit.checker.convex_claims import Recomputed, duality_tests, status_tests
from sparsefit.checker.energy_claims import EnergyRecomputed, energy_tests
from sparsefit.checker.lambda_claims import lambda_tests
from sparsefit.checker.masked_columns import signals_at_once
from sparsefit.checker.profile_claims import column_tests, deviance_tests
from sparsefit.checker.pursuit_claims import energy_test, pursuit_tests
from sparsefit.checker.referee import Referee
from sparsefit.checker.screening_claims import dependence_test, screening_tests
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.solvers import RULES
from sparsefit.checker.statement import Statement
from sparsefit.checker.unseen_claims import unseen_tests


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
        rows = rows[points.numbers[rows] + 1 == proof["response"]]
    if len(rows) and not (certificate["kind"] == "cv" and "fold" in proof):
        row = rows[np.argmax(points.figures["lambda"][rows])]
        holds = separates(referee.statement, points.row(row)[0][0], proof, points.figures["lambda"][row])
        yield Test("separation", holds, "a direction along which the loss only falls", "that it is not")


def _tests(claimed: Claimed, referee: Referee, points: Points) -> Iterator[Test]:
    certificate, rules = claimed.certificate, RULES[claimed.certificate["solver"]]
    yield agree("nonzeros", points.figures, referee.statement.count_nonzeros(points.coefficients), 0)
    if not rules.units:
        yield from _absent(certificate, *DUALITY_FIGURES, "lambda_max", "unique", "proved_zero")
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
    found = Recomputed(referee, points, rules.units)
    yield from duality_tests(found)
    if claimed.profile is not None:
        yield from deviance_tests(claimed.profile, referee, points, found.plain.gaps.residuals, found)
    yield from lambda_tests(certificate, referee, points, found.units)
    if rules.is_pursuit:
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

    def add(self, test: Test, numbers: Indices) -> None:
        holds = np.atleast_1d(test.holds)
        if np.any(test.is_vague):
            self._unchecked[test.claim] = None
        if test.needs_one and (holds.any() or test.claim not in self._awaited):
            self._awaited[test.claim] = None if holds.any() else test.describe(0, "")
        elif not test.needs_one and not holds.all():
            row = int(holds.argmin())
            place = f" at point {numbers[row] + 1}" if self._has_many else ""
            self._failures.setdefault(test.claim, test.describe(row, place))

    def findings(self) -> Findings:
        return Findings(
            [*self._failures.values(), *filter(None, self._awaited.values())], list(self._unchecked)
        )


def findings_of(tests: Iterable[Test], points: int = 1) -> Findings:
    tally = _Tally(points)
    with np.errstate(all="ignore"):
        for test in tests:
            tally.add(test, np.arange(points))
    return tally.findings()


def _runs(numbers: Indices, step: int) -> Iterator[Indices]:
    return (numbers[first : first + step] for first in range(0, len(numbers), step))


def _chunks(claimed: Claimed, referee: Referee, numbers: Indices, lambdas: Floats) -> Iterator[Indices]:
    """Sets of those points that can be tested together."""
    statement = referee.statement
    if claimed.certificate["kind"] != "responses":
        yield from _runs(numbers, referee.points_at_once(lambdas))
    elif statement.masks is not None:
        has_gaps = RULES[claimed.certificate["solver"]].units
        yield from _runs(numbers, 1 if has_gaps else signals_at_once(statement))
    else:
        # Lambda 0 leaves more columns unpenalized than any other.
        for alike in filter(len, (numbers[lambdas != 0], numbers[lambdas == 0])):
            step = referee.points_at_once(lambdas[alike], holds_apart=not statement.bounds_energy)
            if statement.bounds_energy:  # Its dual points are held as vectors, in a few tables.
                step = min(step, block_height(4 * statement.output_count * statement.design.shape[0]))
            yield from _runs(alike, step)


def check_claims(
    statement: Statement, claimed: Claimed, progress: Callable[[int, int], None] | None = None
) -> Findings:
    count = len(claimed.intercepts)
    lambdas, numbers = claimed.figures.get("lambda", np.ones(count)), np.arange(count)
    if statement.bounds_energy:  # No column is freed of its penalty, but to prove the bound out of reach.
        lambdas = 1.0 - (claimed.figures["status"] == "energy-not-reached")
    is_seen = np.ones(count, bool) if statement.masks is None else statement.masks[:, :count].any(axis=0)
    tally, done = _Tally(count), int(np.count_nonzero(~is_seen))
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        if claimed.certificate.get("dependent_columns") is not None:
            tally.add(dependence_test(claimed.certificate, referee, lambdas.min()), numbers)
        for test in () if claimed.profile is None else column_tests(claimed.profile, referee):
            tally.add(test, numbers)
        for chunk in _runs(numbers[~is_seen], referee.points_at_once(np.ones(1)) if done else 1):
            options = statement.for_responses(chunk).options
            for test in unseen_tests(claimed, options, claimed.points(statement, chunk)):
                tally.add(test, chunk)
        for chunk in _chunks(claimed, referee, numbers[is_seen], lambdas[is_seen]):
            for test in _tests(claimed, referee.for_points(chunk), claimed.points(statement, chunk)):
                tally.add(test, chunk)
            done += len(chunk)
            if progress is not None:
                progress(done, count)
    return tally.findings()
