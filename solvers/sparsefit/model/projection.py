"""Making the dual point orthogonal to the unpenalized columns, which rescaling alone cannot do."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.statistics import whitener
from sparsefit.errors import InputError
from sparsefit.model.iterates import Iterates, intercept_step
from sparsefit.model.problem import Problem
from sparsefit.records import record

MOST_FREE_CELLS = 5000 * 5000


@record
class Projection:
    """The dual point is r - W Z[:, index] d, where d, the Newton step on those columns, is in `steps`."""

    index: Indices
    steps: Floats
    correlations: Floats  # of the dual point
    energies: Floats  # ||Z d||^2, for the squared loss
    change: Floats | None = None  # Z d, for the logistic loss


def _factor_and_basis(problem: Problem, index: Indices, iterates: Iterates) -> tuple[Floats, Floats]:
    """Only the logistic loss's weights change from one iterate to the next."""
    design, key = problem.design, ("free columns", len(index))
    if min(design.shape[0], len(index)) * len(index) > MOST_FREE_CELLS:
        raise InputError(
            f"{len(index)} unpenalized columns on {design.shape[0]} rows are too many to certify; the limit "
            "is about 5000. Give them a positive lambda or weight, or add a small --ridge."
        )
    if iterates.logistic is None and key in problem.cache:
        return problem.cache[key]
    factor = design.triangular(index, None if iterates.logistic is None else iterates.logistic.curvature)
    found = problem.cache[key] = factor, whitener(factor)
    return found


def _project(problem: Problem, index: Indices, iterates: Iterates, held: Mask, basis: Floats) -> Projection:
    design, state = problem.design, iterates.logistic
    steps = np.zeros((len(iterates.values), len(index)))
    steps[:, held] = iterates.gradients[:, index[held]] @ basis @ basis.T
    if state is None:
        energies, removed = design.residual_products(index, steps, np.zeros((1, design.shape[0])))
        projection = Projection(index, steps, iterates.gradients + removed, energies)
    else:
        change = design.multiply(index, steps)[0]
        dual = state.residual - state.curvature * (change + intercept_step(problem, state, change))
        projection = Projection(index, steps, design.correlate(dual[None]), np.zeros(1), change)
    projection.correlations[:, index[held]] = 0.0
    return projection


def project(problem: Problem, free: Indices, iterates: Iterates) -> Projection:
    """Under b >= 0 the constraint is Z_j'theta <= 0, so only the columns that need it are held to zero."""
    index = problem.penalty.columns(free)
    factor, basis = _factor_and_basis(problem, index, iterates)
    if not problem.penalty.positive:
        return _project(problem, index, iterates, np.ones(len(index), bool), basis)
    assert len(iterates.values) == 1
    held = np.isin(index, iterates.index[iterates.values[0] > 0])
    while True:
        basis = whitener(factor[:, held]) if held.any() else np.empty((0, 0))
        projection = _project(problem, index, iterates, held, basis)
        rising = projection.correlations[0, index] > 0
        if not rising.any():
            return projection
        held |= rising
