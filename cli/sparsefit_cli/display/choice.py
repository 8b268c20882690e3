"""How a result's model was chosen, as facts for its summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.frontend import LOSSES, measure_for

# A label, which is empty if the fact continues the one before it, and its text.
Fact = tuple[str, str]


def _folds(cv: dict[str, Any]) -> str:
    kinds = {"groups": "folds of whole groups", "forward": "forward folds", "listed": "listed splits"}
    folds = f"{cv['folds']} {kinds.get(cv.get('scheme', ''), 'folds')}"
    return f"{folds}, {cv['repeats']} repeats" if "repeats" in cv else folds


def _cv_facts(cv: dict[str, Any], loss: Any) -> Iterator[Fact]:
    measure = measure_for(cv["measure"], loss).title(loss)
    over, error = cv["over"], f"{measure} {cv['mean_error']:.6g} +- {cv['standard_error']:.3g}"
    yield "cv", f"{_folds(cv)}, chose {cv['select']}: {error}"
    yield (
        "",
        f"minimum at {over} {cv['minimum']:.6g}; one standard error (1se) at {cv['one_standard_error']:.6g}",
    )


def choice_facts(certificate: dict[str, Any]) -> Iterator[Fact]:
    """There are none for a fit at a given lambda."""
    if "cv" in certificate:
        yield from _cv_facts(certificate["cv"], LOSSES[certificate["problem"]["options"]["loss"]])
