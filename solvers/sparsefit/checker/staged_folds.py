"""Testing a validation curve whose folds each have a first fit, or are scored on their refits.

Each fold's weights and supports are derived here, from fits that are proved on its training rows alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.convex_folds import prove_convex, refit_tolerance
from sparsefit.checker.curve_claims import ClaimedCurve, CurveCheck
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Filled, Fold, FoldProof
from sparsefit.checker.referee import Referee
from sparsefit.checker.stages import Refit, adapted_weights, are_optimal, are_refits, first_lambda_test
from sparsefit.checker.statement import Statement
from sparsefit.records import record


@record
class Stages:
    """Anyone's fits to one fold. A level whose refit has no optimum has the proof among `separations`."""

    first: Fits | None
    first_lambda: float
    penalized: Fits
    refits: Fits | None
    separations: dict[int, dict[str, Any]]


def _strict(statement: Statement) -> Statement:
    """However loose the recorded tolerance is."""
    return replace(statement, options=statement.options | {"tol": refit_tolerance(statement), "abs_tol": 0.0})


class StagedCurveCheck(CurveCheck):
    """`statement` has the weights that were given, and `adaptive` is the certificate's, if it has one."""

    def __init__(
        self,
        statement: Statement,
        filled: Filled,
        curve: ClaimedCurve,
        stages: Callable[[int], Stages],
        adaptive: dict[str, Any] | None,
    ) -> None:
        super().__init__(statement, filled, curve, lambda number: stages(number).penalized)
        self._stages, self._adaptive = stages, adaptive

    def _proved(self, number: int) -> tuple[Fold, Stages, FoldProof]:
        """The fold with its own weights, and whether its penalized fits are right."""
        fold, stages, is_first_right = self._fold(number), self._stages(number), True
        if self._adaptive is not None and stages.first is not None:
            referee, lam = Referee(_strict(fold.statement)), stages.first_lambda
            test = first_lambda_test(referee, stages.first, lam, self._adaptive["lambda_ratio"])
            is_first_right = bool(
                np.all(test.holds) and are_optimal(referee, stages.first, np.array([lam]))[0]
            )
            fold = fold.with_weights(adapted_weights(referee, stages.first, self._adaptive["gamma"])[0])
        proof = prove_convex(fold, stages.penalized, self._curve.levels)
        return fold, stages, FoldProof(proof.is_right & is_first_right, proof.meets_target & is_first_right)

    def _scored(self, number: int) -> tuple[Floats, FoldProof]:
        fold, stages, proof = self._proved(number)
        if stages.refits is None:
            return self._measure(fold).errors(stages.penalized), proof
        errors, statement = self._measure(fold).errors(stages.refits), _strict(fold.statement)
        solved = np.setdiff1d(np.arange(len(errors)), list(stages.separations))
        is_right = are_refits(statement, stages.penalized, stages.refits, solved)
        for point, separation in stages.separations.items():
            is_right[point] = Refit.of(statement, stages.penalized.take([point])).is_separated_by(separation)
            errors[point] = np.inf
        return errors, FoldProof(proof.is_right & is_right, proof.meets_target & is_right)

    def _whole(self) -> tuple[Fold, Fits, FoldProof]:
        fold, stages, proof = self._proved(0)
        return fold, stages.penalized, proof

    def _refutations(self, disputed: Indices, mean: Floats, spread: Floats, close: Floats) -> list[str]:
        """Nothing is bounded: a coefficient too small for any gap to show changes a support or a weight."""
        return []
