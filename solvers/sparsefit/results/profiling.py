"""Measuring a `Profile` after a run, from what the run has found wherever that will do."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, distinct
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, span_bytes
from sparsefit.design.span import triangular_factors
from sparsefit.design.standardized import Standardized
from sparsefit.model.deviance import deviances, null_deviances
from sparsefit.results.profile import NAMED_CONSTANTS, Block, Profile
from sparsefit.results.ranking import factor_numbers
from sparsefit.selection.run import Result
from sparsefit.selection.stages import stages_of
from sparsefit.solutions import SparseRows

# Past these, a group's columns count as uncorrelated, so that a report stays small and quick.
_MOST_BLOCKS = 200
_MOST_BLOCK_CELLS = 40_000


def _design(result: Result) -> Standardized:
    return result.problem.design.single


def needs_data(result: Result) -> bool:
    """If not, the profile is right whatever has become of the matrix."""
    design = _design(result)
    return not design.layout.centres_moments or (result.run.solver.grouped and design.summary is None)


def column_spreads(result: Result) -> Floats:
    moments = _design(result).raw_moments.shown
    return np.sqrt(moments.squares / moments.weight)


def _correlated_sets(
    result: Result, rows: SparseRows, spreads: Floats, encoding: dict[str, Any]
) -> list[Indices]:
    """The used columns of each group, greatest effects first. A factor's levels need no correlations."""
    peaks = np.zeros(rows.width)
    np.maximum.at(peaks, rows.columns, np.abs(rows.values))
    peaks *= spreads
    used, group_of = np.flatnonzero(peaks), result.run.data.groups.membership()
    used = used[np.argsort(group_of[used], kind="stable")]
    factor_of = factor_numbers(encoding, rows.width)
    sets = [own for own in np.split(used, np.flatnonzero(np.diff(group_of[used])) + 1) if len(own) > 1]
    sets = [own for own in sets if factor_of[own[0]] < 0 or np.ptp(factor_of[own])]
    chosen: list[Indices] = []
    cells = 0
    for own in sorted(sets, key=lambda own: -peaks[own].sum()):
        size = span_bytes(1, cells + len(own) ** 2, SVD_SPAN_SQUARES)
        if len(chosen) < _MOST_BLOCKS and cells + len(own) ** 2 <= _MOST_BLOCK_CELLS and budget().fits(size):
            chosen.append(own)
            cells += len(own) ** 2
    return chosen


def _blocks(design: Standardized, sets: list[Indices]) -> list[Block]:
    if not sets:
        return []
    if design.summary is not None:
        grams = [design.summary.scatter[np.ix_(own, own)] for own in sets]
    else:
        means, is_centred = design.raw_moments.shown.means, design.layout.centres_moments
        factors = triangular_factors(design.raw, sets, means, design.row_weights, is_centred)
        grams = [factor.T @ factor for factor in factors]
    blocks = []
    for own, gram in zip(sets, grams, strict=True):
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
        blocks.append(Block(own, np.clip(gram / lengths / lengths[:, None], -1.0, 1.0)))
    return blocks


def _deviances(result: Result) -> Floats:
    """A curved loss is what the penalty leaves of the objective, and under a mask that has its own scales."""
    data, solutions = result.run.data, result.solutions
    if data.masks is None or data.loss_kind.is_quadratic:
        return stages_of(result).deviances(result.problem)
    found = np.zeros(len(solutions.figures))
    for response in np.flatnonzero(solutions.figures["primal"]).tolist():
        found[response] = deviances(data.part(response, response + 1).problem(), solutions.take([response]))[
            0
        ]
    return found


def _null_deviances(result: Result) -> Floats:
    """A batch has noted its own, but for the responses that it kept from an earlier result."""
    problem, data = result.problem, result.run.data
    if problem.findings.null_deviances is None:
        return null_deviances(problem)
    noted = problem.findings.null_deviances[: len(result.solutions.figures)].copy()
    is_shared = problem.loss.is_quadratic and data.masks is None
    step = budget().temporary_lines(data.raw.shape[0]) if is_shared else 1
    for first in (step * distinct(np.flatnonzero(np.isnan(noted)) // step)).tolist():
        end = min(first + step, len(noted))
        part = data.part(first, end)
        is_seen = part.weights is None or part.weights.any()
        noted[first:end] = (
            null_deviances(replace(problem, loss=part.loss(0, end - first))) if is_seen else 0.0
        )
    return noted


def measure_profile(
    result: Result, rows: SparseRows, others: Indices, encoding: dict[str, Any]
) -> Profile | None:
    """`rows` has a number for each feature that a report may show, and `others` lists those of kept fits.

    None if a deviance overflows.
    """
    design, spreads = _design(result), column_spreads(result)
    fitted, null = _deviances(result), _null_deviances(result)
    if not (np.isfinite(fitted).all() and np.isfinite(null).all()):
        return None
    columns, constants = (
        distinct(np.append(rows.used_columns(), others)),
        design.raw_moments.constant_columns(),
    )
    has_blocks = result.run.solver.grouped and not result.run.data.raw.is_complex
    sets = _correlated_sets(result, rows, spreads, encoding) if has_blocks else []
    return Profile(
        is_centred=design.layout.centres_moments,
        columns=columns,
        spreads=spreads[columns],
        blocks=_blocks(design, sets),
        constants=constants[:NAMED_CONSTANTS].tolist(),
        constant_count=len(constants),
        deviances=fitted,
        null_deviances=null,
    )
