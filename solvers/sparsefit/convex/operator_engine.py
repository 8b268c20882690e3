"""The engine for a matrix whose columns each cost a product.

The accelerated method needs no columns, but is slow if they are coherent. A working set is not, but must buy
them. So the first runs until it has spent what the columns would cost, and then gives way if they fit.
Sparse columns cost little time, so they come first, until there are too many to hold without need.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.accelerated import Accelerator
from sparsefit.convex.aiming import Aim
from sparsefit.convex.rounds import Engine
from sparsefit.driver import Stopping, Task
from sparsefit.model.duality import Evaluation, evaluate

# A working set has about this many columns for each one in use, and these few more.
_SET_PER_SUPPORT = 3
_FIRST_SET = 128
_FEW_ENTRIES = 1 << 22  # in a working set of sparse columns
_COHERENT_STEPS = 3000  # A lambda that takes this many needs the columns, however many.
_MOST_STEPS = 500  # to a round
_ROUND_WORK = 2e9  # between two looks at the clock
_GAP_SHARE = 0.8  # of the tolerance, since the method's own gap is an estimate
# A lambda that is tried again was nearer its goal by that estimate than by its true gap, and must gain this.
_RETRY_REDUCTION = 0.3


class OperatorEngine(Engine):
    def __init__(self, task: Task, on_columns: Callable[[Task], Engine]) -> None:
        super().__init__(task)
        self._on_columns = on_columns
        self._columns: Engine | None = None
        self._accelerator = Accelerator(task.problem)
        self._latest: Floats | None = None  # the coefficients at which the accelerator stands
        self._earlier_steps = 0  # that it took for other lambdas

    def retarget(self, stopping: Stopping) -> None:
        super().retarget(stopping)
        if self._columns is not None:
            self._columns.retarget(stopping)

    def _steps_before_columns(self, nonzeros: int) -> float:
        plan = self._problem.plan
        height, width = plan.shape
        count = min(_SET_PER_SUPPORT * nonzeros + _FIRST_SET, width)
        if not plan.buys_columns:
            if count * plan.entries / width <= _FEW_ENTRIES or plan.keeps_gram:
                return 0
            return _COHERENT_STEPS + self._earlier_steps - self._accelerator.steps
        if count * height > plan.column_cells and not plan.keeps_gram:
            return float("inf")
        if self._columns is not None or plan.keeps_gram or width <= _FIRST_SET:
            return 0
        return count / (2 * plan.outputs) - self._accelerator.steps

    def _begin_round(self, evaluation: Evaluation, finished: int) -> int:
        """Return the steps that the accelerator may take, or 0 if it is the turn of the columns."""
        row = min(finished, len(evaluation.figures) - 1)
        point, plan = evaluation.figures[row], self._problem.plan
        if finished and self._columns is None:
            self._earlier_steps = self._accelerator.steps
        allowed = self._steps_before_columns(int(point["nonzeros"]) // plan.outputs)
        if allowed <= 0:
            self._columns = self._columns or self._on_columns(self._task)
            self._columns.retarget(self._stopping)
            return 0
        self._columns = None
        is_resumed = evaluation.iterates.values is self._latest
        if not is_resumed:
            solved_at = point["lambda"] if finished > row else float("inf")
            self._accelerator.start(evaluation.iterates.rows(row, row + 1), solved_at)
        return int(min(allowed, _MOST_STEPS, _ROUND_WORK / (2 * plan.outputs * plan.pass_work))) + 4

    def _end_round(self, lam: float) -> Evaluation:
        iterates = self._accelerator.iterates()
        self._latest = iterates.values
        return evaluate(self._problem, iterates, np.array([lam]))

    @property
    def _tolerances(self) -> tuple[float, float]:
        return _GAP_SHARE * self._stopping.relative, _GAP_SHARE * self._stopping.absolute

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        steps = self._begin_round(evaluation, finished)
        if self._columns is not None:
            return self._columns.advance(evaluation, finished, lambdas, idle)
        reduction = _RETRY_REDUCTION if finished < len(evaluation.figures) else 1.0
        self._accelerator.run(float(lambdas[0]), *self._tolerances, reduction, steps)
        return self._end_round(float(lambdas[0]))

    def approach(self, evaluation: Evaluation, aim: Aim) -> Evaluation:
        steps = self._begin_round(evaluation, 0)
        if self._columns is not None:
            return self._columns.approach(evaluation, aim)
        return self._end_round(self._accelerator.approach(aim.energy, aim.least, *self._tolerances, steps))
