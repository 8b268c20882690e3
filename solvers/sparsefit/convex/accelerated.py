"""Accelerated proximal gradient, which needs only the two products and a few vectors.

This is FISTA (Beck and Teboulle, 2009) with the full momentum of Liang, Luo and Schoenlieb, "Improving FISTA:
faster, smarter and greedier" (2022). The momentum is dropped when it leads uphill (O'Donoghue and Candes,
2015). The step follows the curvature that is met, which on a support is well under ||A||^2.

The gradient ahead is extrapolated like the point, which is exact for the squared loss. For any other it only
blurs the momentum: a step without momentum uses the true gradient, and none may raise the objective.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, length_of
from sparsefit.kernels import compiled
from sparsefit.model.duality import lambda_max
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import QuadraticIterates, squared_loss
from sparsefit.records import record

# These took the fewest products on a partial DCT and on wavelet inpainting.
_OVERSTEP = 1.3  # The curvature met may be this many times that assumed. Under 2, a step still descends.
_RELAXATION = 0.9  # of the assumed curvature, at each step
# Far above its lambda, a step takes a share of the largest correlation. It goes from the first to the second
# as the support fills the rows, when it takes more steps to drop the groups that entered by mistake.
_CONTINUATION, _CROWDED_CONTINUATION = 0.55, 0.8
_LEAST_FALL = 0.98
_LAST_JUMP = 4.0  # A given lambda is taken at once when it is no further down than this.
_AIMING = 0.5  # A support's mean curvature is taken to be this share of the step's.
# The share of the tolerance by which the energy aims under its bound. It grows while that alone is not met.
_FIRST_DEFICIT, _DEFICIT_GROWTH = 1e-3, 4
# The gap is estimated, at the cost of a product, only when it might have met its goal at this pace.
_FASTEST_PACE = 0.6  # the logarithm of its fall in one step
_MOST_UNCHECKED = 12
_OBJECTIVE_ROUNDING = 2.0**-40
_CLEAR_SHARE = 2.0**-8  # of the loss: a penalty this large is not lost in their sum's rounding


@record
class _Point:
    """`values` are the coefficients and then the scaled intercepts; `slopes` is their negative gradient."""

    groups: Indices
    values: Floats
    slopes: Floats
    fitted: Floats
    loss: float


class Accelerator:
    """Keeps its momentum from one call to the next, unless it is started anew."""

    def __init__(self, problem: Problem) -> None:
        self._problem, design = problem, problem.design
        self._width, self._outputs = design.shape[1], problem.plan.outputs
        # The squared loss sees centred columns, so it needs no intercept. Any other takes each as a column
        # of the typical length.
        self._has_intercepts = problem.loss.targets.has_intercept and not problem.loss.is_quadratic
        length = length_of(design.norms) / self._width**0.5
        self._unit = length / design.total_weight**0.5 or 1.0
        scales = np.append(design.norms, np.full(self._outputs, design.total_weight**0.5))
        no_terms = np.zeros((self._outputs, self._outputs)), np.zeros((self._outputs, self._width))
        self._terms = compiled.LocalTerms(
            problem.penalty.terms, scales, *no_terms, problem.loss.scale_stiffness
        )
        self._curvature = length**2 * (problem.loss.smoothness or 1.0) or 1.0
        self._level = self._objective = self._momentum = 0.0
        self.steps = 0

    def start(self, iterates: Iterates, solved_at: float) -> None:
        """From one point, whose correlations are within the thresholds of the lambda `solved_at`."""
        values = np.zeros(self._width + self._outputs)
        values[iterates.index] = iterates.values[0]
        if self._has_intercepts:
            values[self._width :] = iterates.intercepts[0] / self._unit
        fitted = self._fitted(iterates.groups, values)
        residuals = self._problem.loss.residuals(fitted.copy())
        # A curved loss's own gradients are those after a step of the intercepts.
        gradients = (
            iterates.gradients
            if self._problem.loss.is_quadratic
            else self._problem.design.correlate(residuals)
        )
        slopes = self._slopes(gradients, residuals)
        point = _Point(iterates.groups, values, slopes, fitted, float(iterates.losses[0]))
        self._here = self._earlier = point
        self._level = self._momentum = 0.0
        self._move_to(min(solved_at, float(lambda_max(self._problem, iterates)[0])))

    def _intercepts(self, values: Floats) -> Floats:
        return self._unit * values[self._width :].reshape(1, *self._problem.design.intercept_shape)

    def _fitted(self, groups: Indices, values: Floats) -> Floats:
        design, index = self._problem.design, self._problem.penalty.columns(groups)
        fitted = design.multiply(index, values[None, index])
        return fitted + design.constants(self._intercepts(values)) if self._has_intercepts else fitted

    def _slopes(self, correlations: Floats, residuals: Floats) -> Floats:
        sums = residuals.reshape(self._outputs, -1).sum(axis=1)
        return np.append(correlations, self._unit * self._has_intercepts * sums)

    def _try(self, lam: float, ceiling: float) -> tuple[float, float] | None:
        """Take a step, and return its objective and its agreement with the last. None if it must change."""
        here, earlier, momentum, loss = self._here, self._earlier, self._momentum, self._problem.loss
        values = np.empty(len(here.values))
        groups, penalty, square, agreement = compiled.momentum_step(
            self._problem.penalty.terms,
            *(lam, self._curvature, momentum),
            *(here.values, earlier.values, here.slopes, earlier.slopes, values),
        )
        if self._has_intercepts:
            last = slice(self._width, None)
            slopes_ahead = here.slopes[last] + momentum * (here.slopes[last] - earlier.slopes[last])
            move = slopes_ahead / self._curvature
            values[last] = here.values[last] + momentum * (here.values[last] - earlier.values[last]) + move
            square += move @ move
            agreement += move @ (values[last] - here.values[last])
        else:
            values[self._width :] = 0.0
        fitted = self._fitted(groups, values)
        ahead = here.fitted + momentum * (here.fitted - earlier.fitted)
        residuals, value = loss.residuals(fitted.copy()), float(loss.values(fitted)[0])
        change = fitted - ahead
        # A change that is only rounding says nothing of the curvature.
        is_telling = np.vdot(change, change) > (64 * EPSILON) ** 2 * np.vdot(fitted, fitted)
        met = np.vdot(loss.residuals(ahead) - residuals, change) / square if is_telling and square else 0.0
        if not (value + penalty <= ceiling and met <= _OVERSTEP * self._curvature):
            if momentum and not value + penalty <= ceiling:
                self._momentum = 0.0
            else:
                self._curvature *= np.fmin(np.fmax(met / self._curvature, _OVERSTEP), 100)
            return None
        if met:
            self._curvature = max(_RELAXATION * self._curvature, met)
        slopes = self._slopes(self._problem.design.correlate(residuals), residuals)
        self._here, self._earlier = _Point(groups, values, slopes, fitted, value), here
        return value + penalty, agreement

    def _estimate(self, lam: float) -> tuple[float, float]:
        """The gap, and the objective."""
        here = self._here
        gap, objective = self._terms.assess(lam, here.values, here.slopes.copy(), here.loss)
        imbalance = length_of(here.slopes[self._width :])
        return gap + imbalance * length_of(here.values) / 4 if imbalance else gap, objective

    def _take(self, count: int) -> None:
        for _ in range(count):
            taken = self._try(self._level, self._objective * (1 + _OBJECTIVE_ROUNDING))
            if taken is not None:
                self._objective, self._momentum = taken[0], float(taken[1] >= 0)
        self.steps += count

    def _move_to(self, level: float) -> None:
        penalty, here = self._problem.penalty, self._here
        is_clear = self._objective > (1 + _CLEAR_SHARE) * here.loss
        if self._level and is_clear and penalty.ridges is None and penalty.l1s is None:
            charge = (self._objective - here.loss) * (level / self._level)
        else:
            charge = penalty.terms.evaluate(here.values[: self._width], level)
        self._level, self._objective = level, here.loss + charge

    def _lowered(self) -> float:
        """The next lambda of a continuation, which follows the largest correlation down."""
        penalty, here = self._problem.penalty, self._here
        move = here.values - self._earlier.values
        # A step longer than the residual is still catching up, in directions that the fit hardly sees.
        if self._curvature * (move @ move) > 2 * here.loss:
            return self._level
        crowding = len(here.groups) / self._problem.design.shape[0] * self._outputs
        share = _CONTINUATION + (_CROWDED_CONTINUATION - _CONTINUATION) * min(crowding, 1.0) ** 2
        pulls = here.slopes[: self._width]
        if penalty.has_ridge:
            pulls = pulls - penalty.by_column(penalty.ridges_at(self._level)) * here.values[: self._width]
        return float(min(share * penalty.terms.entry_levels(pulls[None]).max(), _LEAST_FALL * self._level))

    def run(self, lam: float, relative: float, absolute: float, reduction: float, steps: int) -> None:
        """Until the gap is within the tolerance, and has fallen by `reduction`; or for that many steps."""
        end, pace, is_led = self.steps + steps, _FASTEST_PACE, False
        while lam and self._level > _LAST_JUMP * lam and (level := self._lowered()) > _LAST_JUMP * lam:
            if self.steps == end:
                return
            self._move_to(level)
            self._take(1)
            is_led = True
        self._level = lam
        gap, self._objective = self._estimate(lam)
        most = np.inf if is_led else reduction * gap
        while self.steps < end:
            goal = min(max(relative * self._objective, absolute), most)
            if gap <= goal:
                break
            count = int(
                np.fmin(np.log(np.divide(gap, goal)) / pace + 1, min(end - self.steps, _MOST_UNCHECKED))
            )
            self._take(count)
            before, (gap, self._objective) = gap, self._estimate(lam)
            pace = np.fmin(np.fmax(2 * np.log(np.divide(before, gap)) / count, pace / 2), _FASTEST_PACE)

    def _multiplier(self, energy: float) -> tuple[float, float]:
        """The lambda that would bring the energy to this, and the norm.

        On a support whose Gram matrix is m*I, the energy grows by sum(v^2)/m for each unit of lambda^2. That
        is counted from the lambda that the support's correlations show, which lags behind the last one used.
        """
        here, penalty = self._here, self._problem.penalty
        own, index = penalty.restricted(here.groups), penalty.columns(here.groups)
        values = here.values[index]
        sizes = own.group_norms(values)
        weights = own.weights * (sizes > 0)
        squares = weights @ weights
        if not (squares and self._level):
            return 0.0, 0.0
        shown = (
            weights @ (own.group_sums(values * here.slopes[index]) / np.where(sizes, sizes, 1.0)) / squares
        )
        # As shares of the last lambda, whose own square may overflow.
        growth = (energy - 2 * here.loss) / self._level * (_AIMING * self._curvature / self._level) / squares
        square = np.square(np.fmax(shown / self._level, 0.0)) + growth
        return self._level * float(np.sqrt(np.fmax(square, 0.0))), float(weights @ sizes)

    def approach(self, energy: float, least: float, relative: float, absolute: float, steps: int) -> float:
        """Move lambda at every step, until it falls to `least` or the energy bound is solved. Return it."""
        deficit, goal, next_check = _FIRST_DEFICIT, 0.0, 0.0
        for _ in range(steps):
            wanted, norm = self._multiplier(energy - deficit * goal) if energy else (0.0, 0.0)
            lowered = self._lowered() if wanted < _LEAST_FALL * self._level else 0.0
            self._move_to(min(max(wanted, lowered, least), 2 * self._level))
            self._take(1)
            goal = self._level * max(relative * norm, absolute)
            room = energy / 2 - self._here.loss
            if self._level == least:
                break
            if not abs(room) < goal or self.steps < next_check:
                continue
            gap = self._estimate(self._level)[0] + room
            if gap <= goal and room >= 0:
                break
            if gap <= goal:
                deficit = min(_DEFICIT_GROWTH * deficit, 1.0)
            else:
                next_check = self.steps + min(np.log(gap / goal) / _FASTEST_PACE, _MOST_UNCHECKED)
        return self._level

    def iterates(self) -> Iterates:
        """The squared loss's are known already, since each step forms its residual afresh."""
        problem, here = self._problem, self._here
        index = problem.penalty.columns(here.groups)
        values = here.values[None, index]
        if not problem.loss.is_quadratic or problem.design.orthonormalizer is not None:
            return observe(problem, here.groups, values, intercept=self._intercepts(here.values))
        figures = squared_loss(problem).means, np.array([here.loss]), here.slopes[None, : self._width].copy()
        return QuadraticIterates(here.groups, index, problem.design.norms[index], values, *figures, None)
