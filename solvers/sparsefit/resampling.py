"""`stability`. What does the work is imported by the first call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from sparsefit.certificate import FORMAT_VERSION, describe_problem
from sparsefit.dataset import ROW_VECTORS, Dataset
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.model.formula import objective_formula
from sparsefit.opening import open_run, split_keywords
from sparsefit.options import Options
from sparsefit.posing import feature_names, origin_of, with_frame
from sparsefit.public import public
from sparsefit.registry import infer_solver
from sparsefit.stable_selection import RowInputs, Stability
from sparsefit.wording import naming_keywords

if TYPE_CHECKING:
    from sparsefit.keywords import StabilityKeywords


def _solver_for(name: str | None, options: Options) -> Solver:
    from sparsefit.selection.stability import check_options

    solver = infer_solver(name, options)
    if solver.is_pursuit:
        raise InputError(
            f"stability certifies each half's fit, which {solver.name} cannot. Use lasso or group-lasso."
        )
    check_options(options)
    solver.check(options)
    return solver


def check_stability(name: str | None, keywords: Mapping[str, Any], **control: Any) -> Solver:
    """The solver that `stability` would use. What no data could make right is refused, before any is read."""
    from sparsefit.selection.stability_bound import Control

    with naming_keywords():
        Control.checked(**control)
        return _solver_for(name, split_keywords(keywords)[0])


@public
def stability(
    A: Any,
    y: Any = None,
    expected_false: float = 1.0,
    *,
    pairs: int = 50,
    cutoff: float = 0.75,
    seed: int = 0,
    solver: str | None = None,
    **options: Unpack[StabilityKeywords],
) -> Stability:
    """Select the features, or groups, that most halves of the rows select, with a bound on the false ones."""
    from sparsefit.results.stability_file import Tally
    from sparsefit.selection.stability import count_votes
    from sparsefit.selection.stability_bound import Control

    control = Control.checked(expected_false, pairs, cutoff, seed)
    A, y, keywords = with_frame(A, y, options)
    checked, monitor = split_keywords(keywords)
    chosen = _solver_for(solver, checked)
    filled = A.filled if isinstance(A, Dataset) else None
    with open_run(chosen, A, y, checked, monitor, has_folds=True) as run:
        data, groups = run.data, run.data.groups
        origin = origin_of(A, y, checked, data.raw.shape[1], data.labels, None, filled)
        votes = count_votes(run, control, filled)
        problem, seconds = describe_problem(run), run.stopping.elapsed()
    names = problem["options"]["group_labels"] or feature_names(A)
    is_free = groups.weights == 0
    tally = Tally(
        control,
        len(is_free),
        list(map(str, names)) if names else None,
        np.flatnonzero(is_free),
        np.flatnonzero(~is_free & ~votes.candidates),
        votes.fits,
        origin.encoding,
    )
    reading = asdict(origin.reading) | ({"arrays": True} if origin.is_from_arrays else {})
    certificate = {
        "format_version": FORMAT_VERSION,
        "kind": "stability",
        "solver": chosen.name,
        "objective": objective_formula(data.options, chosen.grouped, 1, groups.ridge_skips_some),
        **tally.claims(votes.halves.size, votes.halves.is_stratified),
        "seconds": seconds,
        "problem": problem | {"input": reading, "dropped": origin.dropped},
        "data": origin.source,
    }
    given = (getattr(checked, name) for name in ROW_VECTORS)
    vectors = (None if vector is None else np.array(vector) for vector in given)
    return Stability(tally, certificate, RowInputs(origin, filled, *vectors))
