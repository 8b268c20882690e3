"""The tests of what a report is made from: spreads, correlations, constant columns and deviances.

They only describe, so each must be right to half its digits, beside the rounding of what it is made of.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker import allowance
from sparsefit.checker.claims import Points, Test
from sparsefit.checker.columns import Columns
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.product_columns import feature_columns
from sparsefit.checker.referee import Referee
from sparsefit.checker.residuals import Residuals


def _close(name: str, recorded: Floats, found: Floats, slack: Floats) -> Test:
    is_close = np.abs(recorded - found) <= allowance.HALF_THE_DIGITS * np.abs(found) + slack
    return Test(f"model.json:profile.{name}", bool(is_close.all()), recorded[~is_close], found[~is_close])


def _constant_test(profile: Any, columns: Columns) -> Test:
    """The line is at a spread of 16 roundings of the mean. A column near it may be counted either way."""
    spreads, roundings = columns.lengths / columns.total**0.5, EPSILON * np.abs(columns.means)
    must, may = np.flatnonzero(spreads <= 8 * roundings), np.flatnonzero(spreads <= 32 * roundings)
    named = profile.constants
    is_cut = len(named) < profile.constant_count
    holds = len(must) <= profile.constant_count <= len(may) and np.isin(named, may).all()
    holds = holds and np.isin(must[must <= named[-1]] if is_cut else must, named).all()
    return Test("model.json:profile.constants", bool(holds), named[:9], must[:9].tolist())


def column_tests(profile: Any, referee: Referee) -> Iterator[Test]:
    statement = referee.statement.single
    options, columns = statement.options, referee.columns.of_features

    def centred() -> Columns:
        return (
            columns
            if columns.centre
            else feature_columns(replace(statement, options=options | {"intercept": True}))
        )

    is_centred = bool(columns.centre or options["standardize"])
    yield Test(
        "model.json:profile.is_centred", profile.is_centred == is_centred, profile.is_centred, is_centred
    )
    columns = centred() if is_centred else columns
    spreads = columns.lengths / columns.total**0.5
    blurs = allowance.FLOAT64_ERROR * np.abs(columns.means)
    yield _close("spreads", profile.spreads, spreads[profile.columns], blurs[profile.columns])
    constants = _constant_test(profile, columns)
    # Uncentred data on disk has only its columns of zeros named.
    yield constants if constants.holds else _constant_test(profile, centred())
    sets = [block.columns for block in profile.blocks]
    for block, factor in zip(
        profile.blocks, columns.factors(sets, columns.weights) if sets else (), strict=True
    ):
        groups = statement.group_of[block.columns]
        yield Test("model.json:profile.blocks", not np.ptp(groups), block.columns.tolist(), "several groups")
        own, blur = spreads[block.columns], blurs[block.columns]
        units = factor / np.hypot.reduce(factor, axis=0)
        errors = allowance.HALF_THE_DIGITS + np.add.outer(blur / own, blur / own)
        is_known = errors < 1
        yield _close("blocks", block.correlations[is_known], (units.T @ units)[is_known], errors[is_known])


def _null_test(profile: Any, referee: Referee, points: Points, residuals: Residuals) -> Test:
    recorded = profile.null_deviances[points.numbers if len(profile.null_deviances) > 1 else [0]]
    if referee.loss.is_quadratic:
        # The response less its offset is rounded before it is centred.
        sizes = np.abs(points.responses - referee.loss.offset).reshape(len(recorded), -1).max(axis=1)
        error = (
            allowance.FLOAT64_ERROR * sizes * (referee.columns.total * referee.statement.output_count) ** 0.5
        )
        found = residuals.null_energy
        return _close("null_deviances", recorded, found, error * (error + 2 * np.sqrt(found)))
    null = referee.residuals(points.responses, 0 * points.coefficients, None)
    error = null.loss_error() + null.loss_change(allowance.FLOAT64_ERROR)
    return _close("null_deviances", recorded, 2 * null.loss, 2 * error)


def deviance_tests(
    profile: Any, referee: Referee, points: Points, residuals: Residuals, found: Recomputed | None
) -> Iterator[Test]:
    """That of the squared loss is the residual energy, which has its own test."""
    recorded = profile.deviances[points.numbers]
    if referee.loss.is_quadratic or found is None:
        energies = points.figures["residual_energy"]
        yield Test("model.json:profile.deviances", recorded == energies, recorded, energies)
    else:
        slack = found.allowed + residuals.loss_error() + allowance.HALF_THE_DIGITS * found.primal
        yield _close("deviances", recorded, 2 * residuals.loss, 2 * slack)
    if not points.numbers[0] or len(profile.null_deviances) > 1:
        yield _null_test(profile, referee, points, residuals)
