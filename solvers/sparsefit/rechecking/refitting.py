"""The claims of a cross-validation that take its folds' own rows: its curve, and a fold's separation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.certificate import separation_proof
from sparsefit.checker import staged_folds
from sparsefit.checker.claims import Findings
from sparsefit.checker.convex_folds import refit_tolerance
from sparsefit.checker.curve_claims import ClaimedCurve, CurveCheck
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Filled, Fold
from sparsefit.checker.fold_rows import FoldRows, NumberedRows
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.statement import Statement
from sparsefit.monitor import Monitor
from sparsefit.opening import open_run
from sparsefit.options import Options
from sparsefit.rechecking.option_claims import posing_options
from sparsefit.registry import SOLVERS
from sparsefit.selection.held_out import FoldFitter, fit_whole
from sparsefit.selection.splits import ForwardSplits, ListedSplits, RepeatedSplits, Splits
from sparsefit.selection.stages import StagedFits, Stages
from sparsefit.solutions import Solutions


def separation_failures(
    proof: dict[str, Any], statement: Statement, filled: Filled, curve: ClaimedCurve
) -> Iterator[str]:
    is_proved = proof["fold"] in range(1, len(curve.folds) + 1)
    if is_proved:
        held_out, training = curve.folds.counts(proof["fold"])
        with np.errstate(all="ignore"):
            fold = Fold(statement, held_out, filled, training)
            is_proved = separates(fold.statement, fold.response, proof, curve.levels.min())
    if not (is_proved and curve.missed):
        yield "separation: its direction does not lower the loss without end in the training rows of its fold"


def _refit_options(statement: Statement, curve: ClaimedCurve) -> Options:
    """A convex fit is solved in full, whatever cut the recorded one short. A pursuit's budget defines it."""
    solver = SOLVERS[curve.solver]
    recorded = statement.options
    options = posing_options(
        recorded,
        row_weights=statement.row_weights if recorded["row_weights"] else None,
        offset=statement.offset,
        strata=statement.strata,
    )
    # The curve has the levels, and the response is already 0 and 1.
    options = replace(options, lam=None, positive_label=None)
    if not solver.is_pursuit:
        return replace(options, tol=refit_tolerance(statement))
    if solver.lambda_units:
        return replace(options, max_iter=recorded["max_iter"])
    return replace(options, steps=len(curve.levels) - 1)


def _splits_of(rows: FoldRows) -> Splits:
    if not isinstance(rows, NumberedRows):
        positions = np.arange(len(rows.counts(1)[0]))
        sides = map(rows.counts, range(1, len(rows) + 1))
        return ListedSplits([(positions.repeat(train), positions.repeat(test)) for test, train in sides])
    if rows.forward:
        return ForwardSplits(rows.numbers[0])
    return RepeatedSplits(list(rows.numbers - 1), int(rows.numbers.max()))


def _fits_of(solutions: Solutions) -> Fits:
    return Fits(*solutions.rows.packed(), solutions.figures["intercept"], solutions.rows.width)


def _for_the_checker(fits: StagedFits, has_outputs: bool) -> staged_folds.Stages:
    first, refits = None if fits.first is None else fits.first.solutions, fits.refits
    separations = enumerate(refits.separations if refits else ())
    return staged_folds.Stages(
        _fits_of(first) if first else None,
        first.figures["lambda"].item() if first else 0.0,
        _fits_of(fits.penalized),
        _fits_of(refits.solutions) if refits else None,
        {point: separation_proof(own, has_outputs) for point, own in separations if own is not None},
    )


def check_by_refitting(
    certificate: dict[str, Any], statement: Statement, filled: Filled, curve: ClaimedCurve, monitor: Monitor
) -> Findings:
    """`statement` has the weights that were given, and not any that a first fit made."""
    options, adaptive = _refit_options(statement, curve), certificate.get("adaptive")
    stages = Stages(adaptive and adaptive["gamma"], "refit" in certificate)
    response = statement.given_response
    response = response[:, 0] if response.shape[1] == 1 else response
    with open_run(SOLVERS[curve.solver], statement.design, response, options, None) as run:
        groups = replace(run.data.groups, ridge_on_unweighted=statement.options["ridge_on_unweighted"])
        posed = replace(run, data=replace(run.data, groups=groups))
        fitter = FoldFitter(posed, _splits_of(curve.folds), filled, stages)

        def refit(fold: int) -> staged_folds.Stages:
            if fold:
                fits = fitter.stages_without(fold - 1, curve.levels)[1]
            else:
                whole = fitter.pose_whole()
                fits = StagedFits(whole.first, fit_whole(whole, curve.levels), None)
            return _for_the_checker(fits, statement.outputs is not None)

        check = CurveCheck(statement, filled, curve, lambda fold: refit(fold).penalized)
        if stages.names:
            check = staged_folds.StagedCurveCheck(statement, filled, curve, refit, adaptive)
        return check.run(partial(monitor.progress, "folds"))
