"""How far a change of the coefficients can move the held-out rows, given how far it moves the others."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.columns import stack_factors
from sparsefit.checker.curvature import Curvature
from sparsefit.checker.fold import Fold, over_rows
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, square_bytes
from sparsefit.records import record
from sparsefit.threads import limit_threads

# The factors below take n*p^2 multiplications. Past this many columns, or the budget, nothing is bounded.
_MOST_COLUMNS = 1000
_STACKED = 3  # factors in one SVD: the training rows', the ridge's and the held-out rows'


@record
class Leverage:
    """For a change d with ||d||_H = 1: the most that the held-out rows move, as a weighted length, and the
    most that any one training row does. `condition` is that of H's root, for unit columns."""

    held_out: float = np.inf
    training_row: float = np.inf
    condition: float = np.inf


def leverage_of(fold: Fold, index: Indices, curvatures: Floats | Curvature, lam: float = 0.0) -> Leverage:
    """For a change d of the intercept and the columns `index`, at the fold's own `lam`.

    ||d||_H^2 = sum curvatures*(X d)^2 + sum ridges*d^2. With H = R'R, and S'S the held-out rows' Gram
    matrix, the held-out rows move by at most ||S R^-1||. Those are all the rows that the fold scores.
    """
    statement, columns = fold.statement, fold.referee.columns
    ones = int(statement.options["intercept"])
    need = square_bytes(len(index) + ones, _STACKED * SVD_SPAN_SQUARES)
    if len(index) > _MOST_COLUMNS or not budget().fits(need):
        return Leverage()
    means = columns.feature_means[index]

    def centred(strip: Floats) -> Floats:
        return np.hstack([np.ones((len(strip), ones)), strip - means])

    def factors(strip: Floats, *weights: Floats) -> list[Any]:
        return [np.linalg.qr(centred(strip) * np.sqrt(each)[:, None], mode="r") for each in weights]

    with limit_threads(budget().threads_for(need)):
        if isinstance(curvatures, Curvature):
            [held_out] = over_rows(statement.design, index, factors, stack_factors, fold.scored)
            training = curvatures.factor(columns, index) if len(index) else held_out
        else:
            training, held_out = over_rows(
                statement.design, index, factors, stack_factors, curvatures, fold.scored
            )
    if not statement.options["orthonormalize"]:
        ridge = np.append(
            np.zeros(ones), np.sqrt(statement.ridges(lam)[statement.group_of[index]]) * columns.scales[index]
        )
        training = np.vstack([training, np.diag(ridge)])
    both = np.vstack([training, held_out])
    if not np.isfinite(both).all():
        return Leverage()
    if not both.any():
        return Leverage(0.0, 0.0, 1.0)
    lengths = np.hypot.reduce(np.abs(both), initial=0.0)
    lengths[lengths == 0] = np.inf
    _, values, directions = np.linalg.svd(both / lengths, full_matrices=False)
    values = values[values > RANK_CUT * values[0]]
    basis = (directions[: len(values)] / lengths).conj().T / values
    _, seen, directions = np.linalg.svd(training @ basis, full_matrices=False)
    if len(seen) < len(values) or seen[-1] < RANK_CUT:
        return Leverage()  # Some direction moves held-out rows alone.
    inverse = basis @ directions.conj().T / seen

    def longest_row(strip: Floats, weights: Floats) -> Any:
        return np.linalg.norm(centred(strip[weights > 0]) @ inverse, axis=1).max(initial=0.0)

    row = over_rows(statement.design, index, longest_row, np.maximum, statement.row_weights)
    return Leverage(float(np.linalg.norm(held_out @ inverse, 2)), row, values[0] / values[-1] / seen[-1])
