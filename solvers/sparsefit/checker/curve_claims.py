"""Testing a validation curve against fits to its folds, which are proved here and trusted for nothing.

A figure is confirmed if proved fits reproduce it, and refuted if no fits that meet the recorded tolerance
could. Between the two it is named as unchecked, so a loose tolerance cannot make a figure pass.
docs/mathematics.md derives the bounds.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.checker.claims import Findings
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Filled, Fold, FoldProof
from sparsefit.checker.fold_proofs import distance_to_others, prove_fits
from sparsefit.checker.fold_rows import FoldRows
from sparsefit.checker.losses import loss_of
from sparsefit.checker.measures import MEASURES
from sparsefit.checker.pursuit_folds import follow_steps
from sparsefit.checker.solvers import RULES
from sparsefit.checker.statement import Statement
from sparsefit.records import record

# A figure must be reproduced to this share of the mean error. cv lets a Gram matrix's rounding take 1e-7.
AGREEMENT = 1e-6
# An exact fit's error is rounding alone. It counts as zero under this share of the response's variance.
_NO_ERROR = (4096 * EPSILON) ** 2
# One refuted point fails a curve, and trying one takes a factorization in every fold.
_MOST_CONTESTED = 5
# The errors, and the choice that rests on them.
CURVE_CLAIMS = (
    *("cv.csv:mean_error", "cv.csv:standard_error", "cv.mean_error", "cv.standard_error"),
    *("cv.minimum", "cv.one_standard_error", "cv.at_edge", "cv.measure"),
)
NONZEROS_CLAIM = "cv.csv:nonzeros"
MISSES_CLAIM = "cv.fold_fits_missed"


@record
class ClaimedCurve:
    """`levels` are lambdas or steps. `missed` counts the fits in the folds that are said
    to have missed their target."""

    solver: str
    levels: Any
    mean_error: Floats
    standard_error: Floats
    nonzeros: Floats | None  # None if they are checked elsewhere
    folds: FoldRows
    missed: int
    measure: str = "deviance"


class CurveCheck:
    """`refit(k)` fits the rows outside fold k at every level; fold 0 is empty."""

    def __init__(
        self, statement: Statement, filled: Filled, curve: ClaimedCurve, refit: Callable[[int], Fits]
    ) -> None:
        self._statement, self._filled, self._curve, self._refit = statement, filled, curve, refit
        weights, times = np.empty(len(curve.folds)), np.zeros(len(statement.row_weights))
        for row in range(len(weights)):
            held_out = curve.folds.counts(row + 1)[0]
            weights[row] = statement.row_weights @ held_out
            times += held_out
        self._shares = weights / weights.sum()
        # K is the number of folds, over the mean number of times that a row is held out if it ever is.
        self._separate_folds = len(weights) * statement.row_weights[times > 0].sum() / weights.sum()
        self._measure = MEASURES[curve.measure]

    def _fold(self, number: int) -> Fold:
        if not number:
            return Fold(self._statement, np.zeros(len(self._statement.row_weights)), None)
        held_out, trained = self._curve.folds.counts(number)
        return Fold(self._statement, held_out, self._filled, trained)

    def _prove(self, fold: Fold, fits: Fits) -> FoldProof:
        return prove_fits(self._curve.solver, fold, fits, self._curve.levels)

    def _scored(self, number: int) -> tuple[Floats, FoldProof]:
        """That fold's errors, with what is proved of the fits that have them."""
        fold, fits = self._fold(number), self._refit(number)
        proof = self._prove(fold, fits)
        return self._measure(fold).errors(fits), proof

    def _whole(self) -> tuple[Fold, Fits, FoldProof]:
        whole, fits = self._fold(0), self._refit(0)
        return whole, fits, self._prove(whole, fits)

    def _spread(self, deviations: Floats) -> Floats:
        """sqrt(sum share*deviation^2 / (K - 1)), without squaring. As a norm, it bounds its own changes."""
        factors = np.sqrt(self._shares / (self._separate_folds - 1))
        return np.hypot.reduce(factors[:, None] * deviations)

    def _leeway(self, points: Indices) -> Floats:
        """For each fold and point, how far the error of any fit that meets the tolerance is from ours."""
        leeway = np.empty((len(self._shares), len(points)))
        for row in range(len(self._shares)):
            fold, fits = self._fold(row + 1), self._refit(row + 1)
            # Rounding is measured on the training rows, and taken to be as much a row on the others.
            held_out_share = np.sqrt(fold.scored.sum() / fold.statement.row_weights.sum())
            measure = self._measure(fold)
            for place, point in enumerate(points.tolist()):
                fit = fits.take([point])
                distance = distance_to_others(self._curve.solver, fold, fits, self._curve.levels, point)
                distance += held_out_share * fold.rounding(fit)[0]
                leeway[row, place] = measure.change(fit, distance)
        return leeway

    def _refutations(self, disputed: Indices, mean: Floats, spread: Floats, close: Floats) -> list[str]:
        """Try the point that disagrees most, and a few more across the curve."""
        curve = self._curve
        distances = np.abs(curve.mean_error - mean) + np.abs(curve.standard_error - spread)
        across = np.linspace(0, len(disputed) - 1, _MOST_CONTESTED - 1).astype(np.int64)
        points = disputed[np.union1d(across, [np.argmax((distances / close)[disputed])])]
        leeway = self._leeway(points)
        failures = []
        for name, found, allowances in (
            ("mean_error", mean, self._shares @ leeway),
            ("standard_error", spread, self._spread(leeway)),
        ):
            recorded = getattr(curve, name)
            allowances = allowances + close[points]
            refuted = np.flatnonzero(np.abs(recorded - found)[points] > allowances)
            if len(refuted):
                point = points[refuted[0]]
                failures.append(
                    f"cv.csv:{name} at point {point + 1}: recorded {recorded[point]}, and the refitted folds "
                    f"give {found[point]}, to within {allowances[refuted[0]]:.3g}"
                )
        return failures

    def _check_errors(self, findings: Findings, progress: Callable[[int, int], None]) -> None:
        curve, statement, count = self._curve, self._statement, len(self._shares)
        errors = np.empty((count, len(curve.levels)))
        is_right, meets_target = np.ones((2, len(curve.levels)), bool)
        for row in range(count):
            errors[row], proof = self._scored(row + 1)
            is_right &= proof.is_right
            meets_target &= proof.meets_target
            progress(row + 1, count)
        mean = self._shares @ errors
        spread = self._spread(errors - mean)
        null_energy = loss_of(statement).null_energy(statement.fit_response, centre=True)
        no_error = (_NO_ERROR * null_energy / statement.row_weights.sum()) ** (self._measure.power / 2)
        close = AGREEMENT * mean + no_error
        agrees = np.maximum(np.abs(curve.mean_error - mean), np.abs(curve.standard_error - spread)) <= close
        overflows = np.isinf(mean) & (curve.mean_error == np.inf) & (curve.standard_error == np.inf)
        agrees = np.where(np.isinf(mean), overflows, agrees)
        disputed = np.flatnonzero(is_right & ~agrees & np.isfinite(mean))
        # A fit that missed its target could be anywhere, and the result does not say which did.
        if len(disputed) and not curve.missed:
            findings.failures += self._refutations(disputed, mean, spread, close)
        if not (is_right & agrees).all():
            findings.unchecked += CURVE_CLAIMS
        if curve.missed or not (meets_target & agrees).all():
            findings.unchecked.append(MISSES_CLAIM)

    def _check_nonzeros(self, findings: Findings, recorded: Floats) -> None:
        """Fits within any gap may differ by tiny coefficients, so only a pursuit's count can be refuted."""
        curve = self._curve
        whole, fits, proof = self._whole()
        counts = fits.nonzeros(self._statement.is_complex)
        differs = counts != recorded
        if not differs.any() and proof.is_right.all():
            return
        findings.unchecked.append(NONZEROS_CLAIM)
        rules = RULES[curve.solver]
        if not rules.units and self._statement.options["time_limit"] is None:
            # Rounding alone decides whether a coefficient that cancels is exactly zero.
            sizes = np.abs(fits.values) * whole.referee.columns.lengths[fits.columns]
            is_clear = sizes > AGREEMENT * sizes.max(axis=1, initial=0.0, keepdims=True)
            is_clear = (is_clear == np.logical_or.accumulate(sizes > 0)).all(axis=1)
            is_forced = follow_steps(whole, fits, rules.refits)[1]
            refuted = np.flatnonzero(differs & is_forced & is_clear)
            if len(refuted):
                point = refuted[0]
                findings.failures.append(
                    f"{NONZEROS_CLAIM} at point {point + 1}: recorded {recorded[point]:g}, "
                    f"recomputed {counts[point]}"
                )

    def run(self, progress: Callable[[int, int], None]) -> Findings:
        findings = Findings()
        with np.errstate(all="ignore"):
            self._check_errors(findings, progress)
            if self._curve.nonzeros is not None:
                self._check_nonzeros(findings, self._curve.nonzeros)
        return findings
