"""Iterates of the squared loss whose correlations come from the coarse copy, unless they bear on the gap.

A zero group adds nothing to the gap, the dual scale or the worst violation while it is within its threshold.
Nor does it while another group surely violates more, unless there is a ridge. Any group for which the copy's
bound does not prove one or the other is computed from the data, so the figures are those of a real pass.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.coarse import CoarseCopy
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.packed import Packed
from sparsefit.kernels import compiled
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import QuadraticIterates, squared_loss
from sparsefit.records import record


def suits_coarse_copy(problem: Problem) -> bool:
    """A projection, or a penalty without zeros, reads every correlation."""
    penalty = problem.penalty
    if not problem.plan.coarsens or problem.single is not None or problem.design.layout.orthonormalize:
        return False
    return penalty.has_zeros and not len(penalty.unweighted) and problem.form.has_given_lambda


def _share_of_worst(penalty: Penalty) -> float:
    """A group that violates by less than this share of another's violation has the smaller ratio too."""
    if penalty.has_ridge:
        return 0.0
    return min(own.min() / own.max() for own in (penalty.weights, penalty.l1s) if own is not None)


@record
class CoarseIterates(QuadraticIterates):
    """In row k, group g's `gradients` are within sizes[k]*radii[g] of the truth. `refine` changes both."""

    residuals: Floats  # weighted
    sizes: Floats
    radii: Floats

    @classmethod
    def on_columns(
        cls,
        problem: Problem,
        copy: CoarseCopy,
        groups: Indices,
        norms: Floats,
        values: Floats,
        packed: Packed,
    ) -> CoarseIterates:
        design, penalty, loss = problem.design, problem.penalty, squared_loss(problem)
        index, residuals = penalty.columns(groups), loss.responses - packed.multiply(values)
        weighted = residuals if design.weights is None else residuals * design.weights
        gradients, sizes, radii = design.single.coarse_correlate(copy, weighted)
        gradients[:, index] = packed.correlate(weighted)
        radii = penalty.group_norms(radii)
        radii[groups] = 0.0
        losses, intercepts = np.vecdot(residuals, weighted) / 2, loss.means.repeat(len(values))
        return cls(groups, index, norms, values, intercepts, losses, gradients, None, weighted, sizes, radii)

    def _own_rows(self, first: int, end: int) -> dict[str, Any]:
        part = slice(first, end)
        return {"residuals": self.residuals[part], "sizes": self.sizes[part], "radii": self.radii.copy()}

    def refine(self, problem: Problem, lambdas: Floats | None = None) -> None:
        penalty, design = problem.penalty, problem.design
        doubtful: Mask = self.radii != 0
        if lambdas is not None and lambdas.all() and suits_coarse_copy(problem):
            share = _share_of_worst(penalty)
            doubtful = compiled.doubtful_groups(
                penalty.terms, lambdas, self.gradients, self.radii, self.sizes, share
            )
        groups = doubtful.nonzero()[0]
        index = penalty.columns(groups)
        if len(index) > problem.plan.columns_per_pass:
            self.gradients[:], self.radii[:] = design.correlate(self.residuals), 0.0
        elif len(index):
            self.gradients[:, index] = design.single.correlate_columns(self.residuals, index)
            self.radii[groups] = 0.0

    def gradient_on(self, groups: Indices, columns: Packed | None, problem: Problem) -> Floats:
        if not isinstance(columns, DenseColumns):
            self.refine(problem)
        gradient, is_rough = super().gradient_on(groups, columns, problem), self.radii[groups] != 0
        if isinstance(columns, DenseColumns) and is_rough.any():
            known = problem.penalty.sizes(groups[: is_rough.argmax()]).sum()
            gradient[known:] = columns.after(known).correlate(self.residuals[:1])[0]
        return gradient
