"""`verify --exact`: the largest gap of a result's points, in rational arithmetic."""

from __future__ import annotations

from sparsefit.monitor import Monitor
from sparsefit.verify.claims import Claimed, Findings
from sparsefit.verify.exact import ExactGap, exact_gaps
from sparsefit.verify.statement import Statement


def check_exactly(statement: Statement, claimed: Claimed, monitor: Monitor) -> tuple[ExactGap, Findings]:
    """Return the largest gap, with the most columns that had to be taken as dependent at any point."""
    gap, is_proved, dependent, findings = 0.0, True, 0, Findings()
    for point, found in enumerate(exact_gaps(statement, claimed)):
        monitor.progress("exact", point + 1, len(claimed.intercepts))
        gap, dependent = max(gap, found.gap), max(dependent, found.dependent_columns)
        if claimed.figures["status"][point] == "optimal" and not found.is_proved and is_proved:
            is_proved = False
            findings.failures.append(
                f"exact: at point {point + 1} the gap is only bounded by {found.gap!r}, above the tolerance"
            )
    return ExactGap(gap, is_proved, dependent), findings
