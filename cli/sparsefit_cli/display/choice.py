"""How a result's model was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.frontend import LOSSES
from sparsefit_cli.display.look import Line, field, whole

_SCHEMES = {"groups": "folds of whole groups", "forward": "forward folds", "listed": "listed splits"}


def _folds(cv: dict[str, Any]) -> str:
    folds = f"{cv['folds']} {_SCHEMES.get(cv.get('scheme', ''), 'folds')}"
    return f"{folds}, {cv['repeats']} repeats" if "repeats" in cv else folds


def _cv_lines(cv: dict[str, Any], loss: Any) -> Iterator[Line]:
    from sparsefit.frontend import measure_for  # Only a cv loads the measures.

    measure = measure_for(cv["measure"], loss).title(loss)
    error = whole(f"{cv['mean_error']:.6g} +- {cv['standard_error']:.3g}")
    yield field("cv", f"{_folds(cv)}, chose {cv['select']}: {measure} {error}")
    ratios = [f"{ratio:g}" for ratio in cv.get("l1_ratios", ())]
    if len(ratios) > 1:
        yield field("", f"l1_ratio {cv['l1_ratio']:g} is the best of {', '.join(ratios)}")
    simplest = whole(f"one standard error (1se) at {cv['one_standard_error']:.6g}")
    yield field("", f"minimum at {cv['over']} {cv['minimum']:.6g}; {simplest}")


def _adaptive_line(adaptive: dict[str, Any]) -> Line:
    first = f"a first fit at lambda {adaptive['lambda']:.6g}, which kept {adaptive['nonzeros']:,}"
    status = "" if adaptive["status"] == "optimal" else f" and ended as {adaptive['status']}"
    return field("adaptive", f"weights 1/|b|^{adaptive['gamma']:g} from {first}{status}")


def _selection_lines(selection: dict[str, Any]) -> Iterator[Line]:
    over = "lambda" if "lambda" in selection else "steps"
    least = f"least {selection['criterion'].upper()} {selection['value']:.6g} at {over} {selection[over]:.6g}"
    size = f"{selection['nonzeros']:,} nonzeros, {selection['degrees_of_freedom']:.4g} degrees of freedom"
    yield field("selected", least)
    yield field("", size)
    if selection["at_edge"]:
        yield field("", "it is the largest model that was considered, so the criterion may still be falling")


def _refit_lines(refit: dict[str, Any], is_path: bool) -> Iterator[Line]:
    if is_path:
        yield field("refit", "each point's coefficients are the unpenalized fit on its support")
    elif refit["status"] == "no-optimum":
        yield field("refit", "has no optimum, so the coefficients are still the penalized ones")
    else:
        gap = "" if refit["gap"] is None else ", " + whole(f"gap {refit['gap']:.3g}")
        yield field(
            "refit", f"the coefficients are the unpenalized fit on the support: {refit['status']}{gap}"
        )
        if count := refit["dependent_columns"]:
            verb = "depends" if count == 1 else "depend"
            yield field("", f"{count:,} of its columns {verb} on others, so other refits do as well")


def choice_lines(certificate: dict[str, Any]) -> Iterator[Line]:
    """There are none for a plain fit at a given lambda."""
    if "adaptive" in certificate:
        yield _adaptive_line(certificate["adaptive"])
    if "cv" in certificate:
        yield from _cv_lines(certificate["cv"], LOSSES[certificate["problem"]["options"]["loss"]])
    if "selection" in certificate:
        yield from _selection_lines(certificate["selection"])
    if "refit" in certificate:
        yield from _refit_lines(certificate["refit"], certificate["kind"] == "path")
