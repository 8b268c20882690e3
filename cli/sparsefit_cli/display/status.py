"""A result's first line, and what to do if it missed its target."""

from __future__ import annotations

from typing import Any

from sparsefit.frontend import is_miss
from sparsefit.results import SavedModel
from sparsefit_cli.display.look import Line, listed

_MEANINGS = {
    "steps-reached": "took the steps asked for",
    "energy-reached": "the residual energy is at most the target",
    "orthogonal": "no atom correlates with the residual",
    "stalled": "every increment is zero, which need not be the lasso optimum",
}


def _separation_lines(certificate: dict[str, Any], model: SavedModel) -> list[Line]:
    proof = certificate["separation"]
    names = [model.name_of(column - 1) for column in proof["columns"][:10]]
    what = model.loss.separated
    verb = "separates" if len(names) == 1 else "separate"
    place = f" in the training rows of fold {proof['fold']}" if "fold" in proof else ""
    remedy = "Penalize or drop those columns, or merge rare levels"
    if "fold" in proof:
        remedy += ", or use other folds"
    if "refit" in proof:
        place = " in the refit" + f" of point {proof['refit']}" * (certificate["kind"] == "path")
        remedy = "Take a larger lambda, or leave out --refit"
    return [
        (f"no-optimum: {listed(names, len(proof['columns']))} {verb} {what}{place}.", "bold red"),
        ("Nothing penalizes that, so the loss falls without end as the coefficients grow.", ""),
        (f"{remedy}. What has no optimum was not solved, and holds its starting point.", ""),
    ]


def _gap_text(status: str, gap: float, relative_gap: float, tol: float, abs_tol: float) -> str:
    """An objective that is itself rounding has no relative gap to speak of."""
    if status == "optimal" and relative_gap > tol:
        reason = "within --abs-tol" if gap <= abs_tol else "and the fit is exact to rounding"
        return f"gap {gap:.3g}, {reason}"
    return f"gap {gap:.3g}, relative {relative_gap:.3g}"


def _remedy(certificate: dict[str, Any]) -> str:
    """Only what can help this run."""
    status, options = certificate["status"], certificate["problem"]["options"]
    if status == "budget-exhausted":
        budgets = "--max-iter" if options["time_limit"] is None else "--max-iter or --time-limit"
        return f"Raise {budgets}, or ask for less."
    if certificate.get("least_energy") is not None and status == "energy-not-reached":
        return (
            f"No fit has less energy than this one, {certificate['least_energy']:.10g}. Allow more --energy."
        )
    if status == "precision-limit" and "energy_excess" in certificate and certificate["gap"] is None:
        return (
            f"The energy stays at {certificate['residual_energy']:.10g}, but is not proved to be "
            "the least. Allow more --energy."
        )
    if status == "precision-limit":
        is_scaled = options["standardize"] or options["orthonormalize"]
        other = "" if is_scaled else ", or rescale the columns"
        return f"float64 cannot prove a smaller gap here. Loosen --tol{other}."
    if status == "energy-not-reached":
        steps = options["steps"]
        steps = steps[certificate["point"] - 1] if isinstance(steps, list) else steps
        if steps is not None and certificate["iterations"] >= steps:
            return "Allow more --steps, or a larger --energy."
        is_spent = certificate["iterations"] >= options["max_iter"] or options["time_limit"] is not None
        if is_spent:
            return "Raise --max-iter or --time-limit, or allow a larger --energy."
        return "No further step lowers the energy. Allow a larger --energy."
    if "counts" in certificate:
        return "These are the points that were reached, with their true figures."
    return "This is the last iterate, with its true figures."


def status_lines(certificate: dict[str, Any], model: SavedModel) -> list[Line]:
    status, options = certificate["status"], certificate["problem"]["options"]
    if status == "no-optimum":
        return _separation_lines(certificate, model)
    facts = [_MEANINGS[status]] if status in _MEANINGS else []
    if "counts" in certificate:
        counts = ", ".join(f"{count:,} {word}" for word, count in certificate["counts"].items())
        things = "responses" if certificate["kind"] == "responses" else "points"
        facts = [f"{certificate['points']:,} {things} ({counts})"]
    if certificate["relative_gap"] is not None:
        gap = _gap_text(
            status, certificate["gap"], certificate["relative_gap"], options["tol"], options["abs_tol"]
        )
        # A pursuit's path is described by its last step.
        is_last = certificate["kind"] == "path" and model.level_name == "step"
        facts.append(f"{'last' if is_last else 'worst'} {gap}" if "counts" in certificate else gap)
    elif certificate.get("energy_excess"):
        facts.append(f"the energy is {certificate['energy_excess']:.3g} above its bound")
    heading = f"{status}: {'; '.join(facts)}" if facts else status
    lines = [(heading, "bold red" if is_miss(status) else "bold green")]
    if missed := certificate.get("cv", {}).get("fold_fits_missed"):
        lines.append((f"{missed} of the fits in the folds missed their target.", ""))
    return [*lines, (_remedy(certificate), "")] if is_miss(status) else lines
