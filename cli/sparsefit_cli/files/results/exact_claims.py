"""`verify --exact`: the largest gap of a result's points, in rational arithmetic."""

from __future__ import annotations

from sparsefit.monitor import Monitor
from sparsefit.verify.claims import Claimed, Findings
from sparsefit.verify.exact import exact_gaps
from sparsefit.verify.statement import Statement


def check_exactly(statement: Statement, claimed: Claimed, monitor: Monitor) -> tuple[float, Findings]:
    worst, findings = 0.0, Findings()
    for point, (gap, proved) in enumerate(exact_gaps(statement, claimed)):
        monitor.progress("exact", point + 1, len(claimed.intercepts))
        worst = max(worst, gap)
        if claimed.figures["status"][point] == "optimal" and not proved and not findings.failures:
            findings.failures.append(
                f"exact: at point {point + 1} the gap is only bounded by {gap!r}, above the tolerance"
            )
    return worst, findings
