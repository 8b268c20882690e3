"""How a result's model was chosen, as facts for its summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.frontend import LOSSES
from sparsefit_cli.display.look import whole

# A label, which is empty if the fact continues the one before it, and its text.
Fact = tuple[str, str]


def _folds(cv: dict[str, Any]) -> str:
    kinds = {"groups": "folds of whole groups", "forward": "forward folds", "listed": "listed splits"}
    folds = f"{cv['folds']} {kinds.get(cv.get('scheme', ''), 'folds')}"
    return f"{folds}, {cv['repeats']} repeats" if "repeats" in cv else folds


def _cv_facts(cv: dict[str, Any], loss: Any) -> Iterator[Fact]:
    from sparsefit.frontend import measure_for  # Only a cv loads the measures.

    measure = measure_for(cv["measure"], loss).title(loss)
    over, error = cv["over"], f"{measure} " + whole(f"{cv['mean_error']:.6g} +- {cv['standard_error']:.3g}")
    yield "cv", f"{_folds(cv)}, chose {cv['select']}: {error}"
    if len(ratios := cv.get("l1_ratios", ())) > 1:
        yield "", f"l1_ratio {cv['l1_ratio']:g} is the best of {', '.join(f'{ratio:g}' for ratio in ratios)}"
    yield (
        "",
        f"minimum at {over} {cv['minimum']:.6g}; "
        + whole(f"one standard error (1se) at {cv['one_standard_error']:.6g}"),
    )


def _adaptive_fact(adaptive: dict[str, Any]) -> Fact:
    first = f"a first fit at lambda {adaptive['lambda']:.6g}, which kept {adaptive['nonzeros']:,}"
    status = "" if adaptive["status"] == "optimal" else f" and ended as {adaptive['status']}"
    return "adaptive", f"weights 1/|b|^{adaptive['gamma']:g} from {first}{status}"


def _selection_facts(selection: dict[str, Any]) -> Iterator[Fact]:
    over = "lambda" if "lambda" in selection else "steps"
    least = f"least {selection['criterion'].upper()} {selection['value']:.6g} at {over} {selection[over]:.6g}"
    yield "selected", least
    yield "", f"{selection['nonzeros']:,} nonzeros, {selection['degrees_of_freedom']:.4g} degrees of freedom"
    if selection["at_edge"]:
        yield "", "it is the largest model that was considered, so the criterion may still be falling"


def _refit_facts(refit: dict[str, Any], is_path: bool) -> Iterator[Fact]:
    if is_path:
        yield "refit", "each point's coefficients are the unpenalized fit on its support"
    elif refit["status"] == "no-optimum":
        yield "refit", "has no optimum, so the coefficients are still the penalized ones"
    else:
        gap = "" if refit["gap"] is None else ", " + whole(f"gap {refit['gap']:.3g}")
        yield "refit", f"the coefficients are the unpenalized fit on the support: {refit['status']}{gap}"
        if count := refit["dependent_columns"]:
            yield (
                "",
                f"{count:,} of its columns depend{'s' * (count == 1)} on others, so other refits do as well",
            )


def choice_facts(certificate: dict[str, Any]) -> Iterator[Fact]:
    """There are none for a plain fit at a given lambda."""
    if "adaptive" in certificate:
        yield _adaptive_fact(certificate["adaptive"])
    if "cv" in certificate:
        yield from _cv_facts(certificate["cv"], LOSSES[certificate["problem"]["options"]["loss"]])
    if "selection" in certificate:
        yield from _selection_facts(certificate["selection"])
    if "refit" in certificate:
        yield from _refit_facts(certificate["refit"], certificate["kind"] == "path")
