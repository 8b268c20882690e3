"""What `certify` says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.frontend import LOSSES
from sparsefit_cli.display.look import Line, Part, Table, bar_lengths, counted, field, listed

_MOST_NAMES = 20
_MOST_SETS = 5
_LISTS = {
    "wrongly_in": ("wrongly in", "zero in every optimum"),
    "wrongly_out": ("wrongly out", "nonzero in every optimum"),
    "unproved_in": ("in", "zero in the solution found, not proved"),
    "unproved_out": ("out", "nonzero in the solution found, not proved"),
}
_MISSED_SOLVES = {
    "budget-exhausted": "ran out of budget, so the bounds are wide. Raise --max-iter or --time-limit.",
    "precision-limit": "was not proved to the tolerance in float64. Loosen --tol, or rescale the columns.",
    "not-run": "did not fit in memory, so the bound is only that of the coefficients' own residual.",
}


def _names(names: list[str]) -> str:
    return listed(names[:_MOST_NAMES], len(names))


def _excess(report: dict[str, Any]) -> str:
    """One figure if the bounds agree in the digits shown."""
    lower, upper, primal = report["excess_lower"], report["gap"], report["primal"]
    if f"{lower:.3g}" == f"{upper:.3g}":
        return f"{upper:.3g} above the optimum, relative {report['relative_gap']:.3g}"
    if not lower:
        return f"at most {upper:.3g} above the optimum, relative {report['relative_gap']:.3g}"
    relative = f"{lower / primal:.3g} to {report['relative_gap']:.3g}"
    return f"{lower:.3g} to {upper:.3g} above the optimum, relative {relative}"


def _headline(report: dict[str, Any]) -> Line:
    if report["status"] == "optimal":
        return f"optimal: {_excess(report)}", "bold green"
    if report["suboptimal"]:
        return f"not optimal: {_excess(report)}, beyond the tolerance", "bold red"
    return f"not proved: {_excess(report)}, which may be beyond the tolerance", "bold red"


def _support_lines(report: dict[str, Any]) -> Iterator[Line]:
    options = report["problem"]["options"]
    if options["groups"] is not None:
        thing = "group"
    else:
        thing = "coefficient" if report["problem"]["outputs"] and not options["joint"] else "feature"
    label = "support"
    for name, (title, meaning) in _LISTS.items():
        if report[name]:
            yield field(label, f"{title} ({meaning}): {_names(report[name])}")
            label = ""
    is_any_wrong = report["wrongly_in"] or report["wrongly_out"]
    if report["undecided"]:
        yield field(label, f"{counted(report['undecided'], thing)} not proved either zero or nonzero")
    else:
        yield field(label, f"every {'other ' * bool(is_any_wrong)}{thing} is proved rightly in or out")
    words = {
        True: "unique",
        False: "not unique, so other supports may be as right",
        None: "not proved unique",
    }
    yield field("optimum", words[report["unique"]])
    for members in report["stand_ins"][:_MOST_SETS]:
        yield field("stand-ins", f"{_names(members)} can stand in for one another")
    if len(report["stand_ins"]) > _MOST_SETS:
        yield field("", f"and {counted(len(report['stand_ins']) - _MOST_SETS, 'more such set')}")


def _violations(report: dict[str, Any]) -> Table:
    violated = report["violated"]
    rows = [
        (item["name"], "nonzero" if item["nonzero"] else "zero", item["threshold"], item["violation"])
        for item in violated
    ]
    bars = bar_lengths([item["violation"] for item in violated])
    return Table(("feature", "is", "threshold", "missed by"), rows, bars, text_columns=(1,))


def audit_lines(report: dict[str, Any]) -> Iterator[Part]:
    if report["gap"] is None or not report["feasible"]:
        yield (
            "not proved: the coefficients are infeasible, or so large that the objective overflows",
            "bold red",
        )
        yield from ((f"  {line}", "") for line in report["broken"])
        return
    if report["status"] == "no-optimum":
        names, loss = report["separation"]["names"], LOSSES[report["problem"]["options"]["loss"]]
        yield f"no-optimum: {_names(names)} separate{'s' * (len(names) == 1)} {loss.separated}.", "bold red"
        yield "Nothing penalizes that, so no coefficients are optimal. Penalize or drop those columns.", ""
        return
    yield _headline(report)
    yield field("objective", report["objective"])
    yield field(
        "lambda", f"{report['lambda']:.10g}, primal {report['primal']:.10g}, dual {report['dual']:.10g}"
    )
    if report["solve"] in _MISSED_SOLVES and report["status"] != "optimal":
        yield field("solve", _MISSED_SOLVES[report["solve"]])
    yield from _support_lines(report)
    if report["status"] != "optimal" and report["violated"]:
        yield field("conditions", "these correlations are furthest from what optimality requires")
        yield _violations(report)
