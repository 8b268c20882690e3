"""The working set of a problem with several outputs: a set of features, each in every output."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.convex.column_set import ColumnSet, CurvedSet
from sparsefit.convex.working_set import BLAS_ADVANTAGE, GRAM_READ_WORK, WorkingSet
from sparsefit.design.memory import FACTOR_SQUARES, budget, square_bytes
from sparsefit.design.output_columns import OutputColumns, SoftmaxColumns
from sparsefit.design.outputs import Outputs
from sparsefit.design.softmax_gram import softmax_gram
from sparsefit.kernels import compiled
from sparsefit.losses.curvature import Curvature, SoftmaxCurvature
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property

# Forming a softmax's Gram matrix takes this many tables of its size.
_SOFTMAX_SQUARES = 4


class OutputSet(ColumnSet):
    """For the squared loss, whose outputs all have the features' own Gram matrix."""

    _design: Outputs

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.single is not None
        self._features, self._plan = WorkingSet(problem.single), problem.plan
        # The groups that one of the features' becomes.
        self._bundle = len(self.contains) // len(self._features.contains)
        self._places = self._design.places(self.index)
        self.packed = None

    @property
    def may_round(self) -> bool:  # type: ignore[override]
        return self._features.may_round

    @property
    def other_bytes(self) -> float:
        return self._features.other_bytes

    @other_bytes.setter
    def other_bytes(self, size: float) -> None:
        self._features.other_bytes = size

    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        features, before = self._features, self.index
        wanted = np.unique(added // self._bundle)
        features.change(wanted, None if kept is None else kept.reshape(-1, self._bundle).max(axis=1))
        self.groups = (features.groups[:, None] * self._bundle + np.arange(self._bundle)).ravel()
        self.contains = features.contains.repeat(self._bundle)
        self.index, self.penalty = self._whole.columns(self.groups), self._whole.restricted(self.groups)
        self._places = self._design.places(self.index, features.index)
        self.norms, self.packed = features.norms[self._places.slots], self.held(False)
        positions = np.full(self._design.shape[1], -1)
        positions[self.index] = np.arange(len(self.index))
        return positions[before]

    def stop_rounding(self) -> None:
        self._features.stop_rounding()

    def held(self, roughly: bool) -> OutputColumns | None:
        columns = self._features.held(roughly)
        return None if columns is None else OutputColumns(columns, self._places)

    def gram(self) -> Floats:
        return self._places.expanded(self._features.gram())

    def on_gram(self) -> Any:
        return self._places.quadratic(self._features.on_gram())

    def on_columns(self, may_round: bool) -> Any:
        return self._places.quadratic(self._features.on_columns(may_round))

    def column_sweep_work(self) -> float | None:
        work = self._features.column_sweep_work()
        return None if work is None else work * self._places.count

    def gram_sweep_work(self) -> float:
        return self._features.gram_sweep_work() * self._places.count

    def gram_work(self) -> float:
        return self._features.gram_work()

    def gram_fits(self, count: int) -> bool:
        return self._features.gram_fits(count // self._places.count)

    def factor_fits(self, count: int) -> bool:
        size = self.other_bytes + square_bytes(count, FACTOR_SQUARES)
        return self._plan.is_gram_modest(count) and budget().fits(size)


class SoftmaxSet(OutputSet, CurvedSet):
    """For a loss whose Hessian couples the outputs of each row."""

    _curvature: SoftmaxCurvature

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._features.reweight(Curvature(self._design.single.row_weights))

    def _forget(self) -> None:
        for name in ("_gram", "_couplings", "_columns"):
            vars(self).pop(name, None)

    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        self._forget()
        return super().change(added, kept)

    def reweight(self, curvature: Curvature) -> None:
        assert isinstance(curvature, SoftmaxCurvature)
        self._forget()
        self._curvature = curvature
        self._basis = curvature.constant_basis() if self._design.layout.centre else None

    def stop_rounding(self) -> None:
        self._forget()
        super().stop_rounding()

    @cached_property
    def _couplings(self) -> Floats:
        count = self._places.count
        if self._basis is None:
            return np.zeros((count, len(self.index)))
        return np.vstack(
            [self.correlate(self._curvature.pair_weights(k).reshape(1, -1)) for k in range(count)]
        )

    def intercept_terms(self) -> tuple[Floats, Floats]:
        count = self._places.count
        inverse = np.zeros((count, count)) if self._basis is None else self._basis @ self._basis.T
        return inverse, inverse @ self._couplings

    @cached_property
    def _gram(self) -> Floats:
        count = len(self.index)
        budget().require(
            self.other_bytes + square_bytes(count, _SOFTMAX_SQUARES),
            f"the Hessian of the {count} coefficients that the fit needs at once",
            "use a larger lambda",
        )
        return softmax_gram(self._design.single, self._places, self._curvature, self.may_round)

    def gram(self) -> Floats:
        return self._gram

    def on_gram(self) -> Any:
        return compiled.Quadratic.dense(self._gram, True)

    @cached_property
    def _columns(self) -> SoftmaxColumns:
        columns = self._features.columns
        assert columns is not None
        return SoftmaxColumns(columns, self._places, self._curvature, self._couplings, self._basis)

    def on_columns(self, may_round: bool) -> Any:
        return self._columns.quadratic()

    def column_sweep_work(self) -> float | None:
        work = super().column_sweep_work()
        return None if work is None else 2 * work

    def gram_sweep_work(self) -> float:
        return len(self.index) * (len(self.index) / 2 + GRAM_READ_WORK)

    def gram_work(self) -> float:
        """There is a weighted copy of the features, and their Gram matrix, for each pair of outputs."""
        if "_gram" in vars(self):
            return 0.0
        width, height = len(self._places.features), self._design.single.shape[0]
        pairs = self._places.count * (self._places.count - 1) / 2
        return pairs * width * height * (width / 2 / BLAS_ADVANTAGE + 2) + 40 * len(self.index) ** 2

    def gram_fits(self, count: int) -> bool:
        size = self.other_bytes + square_bytes(count, _SOFTMAX_SQUARES)
        return self._plan.is_gram_modest(count) and budget().fits(size)
