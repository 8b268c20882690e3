"""Testing every claim of a result against the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from sparsefit.verify.claims import Claimed, Findings, Test, agree, targets
from sparsefit.verify.convex_claims import duality_tests, lambda_tests, screening_tests
from sparsefit.verify.gap import Referee
from sparsefit.verify.pursuit_claims import pursuit_tests
from sparsefit.verify.statement import Statement


def _tests(claimed: Claimed, referee: Referee, first: int, end: int) -> Iterator[Test]:
    certificate, statement = claimed.certificate, referee.statement
    figures = {name: column[first:end] for name, column in claimed.figures.items()}
    coefficients, intercepts = claimed.coefficients(first, end), claimed.intercepts[first:end]
    own = slice(first, end) if certificate["kind"] == "responses" else slice(1)
    responses = np.array(statement.response[:, own].T, dtype=np.float64)
    solver = certificate["solver"]
    if solver in ("mp", "omp"):
        residuals = referee.residuals(responses, coefficients, intercepts, None)
    else:
        units = 2 if solver == "penalized-mp" else 1
        gaps = referee.gaps(responses, coefficients, intercepts, figures["lambda"] / units)
        if statement.options["l1_bound"] is not None and np.any(
            gaps.rho > figures["dual_scale"] * (1 + 1e-6)
        ):
            # Under a bound any lambda gives a gap. One at rounding level is raised to our own correlations.
            gaps = referee.gaps(responses, coefficients, intercepts, figures["lambda"] * gaps.rho)
        residuals = gaps.residuals
        yield from duality_tests(claimed, referee, figures, gaps, units)
        yield from lambda_tests(claimed, referee, figures, responses, units)
        if certificate["kind"] in ("fit", "cv"):
            yield from screening_tests(claimed, referee, gaps, units)
    if solver in ("mp", "omp") or certificate["kind"] not in ("fit", "cv"):
        absent = ["unique", "proved_zero"] + ["lambda", "primal", "dual", "gap"] * (solver in ("mp", "omp"))
        yield from (
            Test(name, certificate[name] is None, certificate[name], "no such claim") for name in absent
        )
    error = residuals.error + residuals.offset_error
    slack = error * (error + 2 * np.sqrt(residuals.energy))
    if "rounding_floor" in figures:
        slack = slack + 2 * np.minimum(
            figures["rounding_floor"], targets(statement.options, figures["primal"])
        )
    yield agree("residual_energy", figures, residuals.energy, slack)
    yield agree("nonzeros", figures, np.count_nonzero(coefficients, axis=1), 0)
    if solver in ("mp", "omp", "penalized-mp"):
        yield from pursuit_tests(claimed, referee, figures, coefficients, residuals)


def check_claims(
    statement: Statement, claimed: Claimed, progress: Callable[[int, int], None] | None = None
) -> Findings:
    """Describe each claim that does not hold, at the first point where it fails."""
    failures: dict[str, str] = {}
    count = len(claimed.intercepts)
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        step = referee.points_at_once(claimed.figures.get("lambda", np.ones(1)))
        for first in range(0, count, step):
            for test in _tests(claimed, referee, first, min(first + step, count)):
                holds, recorded, found = np.broadcast_arrays(
                    *map(np.atleast_1d, (test.holds, test.recorded, test.found))
                )
                for row in np.flatnonzero(~holds)[:1]:
                    place = f" at point {first + row + 1}" if count > 1 else ""
                    failures.setdefault(
                        test.claim, f"{test.claim}{place}: recorded {recorded[row]}, recomputed {found[row]}"
                    )
            if progress is not None:
                progress(min(first + step, count), count)
    return Findings(list(failures.values()))
