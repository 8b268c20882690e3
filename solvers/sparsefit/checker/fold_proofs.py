"""Which proof, and which bound on the distance to another run, each solver's fits to a fold have."""

from __future__ import annotations

from typing import Any

from sparsefit.checker.convex_folds import convex_distance, prove_convex
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold, FoldProof
from sparsefit.checker.pursuit_folds import follow_steps, penalized_distance, prove_penalized, steps_distance
from sparsefit.checker.solvers import RULES


def prove_fits(solver: str, fold: Fold, fits: Fits, levels: Any) -> FoldProof:
    """`levels` are the fits' lambdas or steps."""
    rules = RULES[solver]
    if not rules.units:
        is_greedy = follow_steps(fold, fits, rules.refits)[0]
        return FoldProof(is_greedy, is_greedy)
    return (prove_penalized if rules.is_pursuit else prove_convex)(fold, fits, levels)


def distance_to_others(solver: str, fold: Fold, fits: Fits, levels: Any, point: int) -> float:
    """Bound the weighted length by which another run's predictions at one level differ on held-out rows."""
    rules = RULES[solver]
    if not rules.units:
        return steps_distance(fold, fits, point, rules.refits)
    distance = penalized_distance if rules.is_pursuit else convex_distance
    return distance(fold, fits.take([point]), levels[[point]])
