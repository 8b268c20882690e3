"""Cox's loss: minus the log partial likelihood, less its infimum. Its response is times and events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.accurate import added
from sparsefit.checker.entries import fit_magnitudes
from sparsefit.checker.losses.base import AccurateFit, Bowl, Loss, OverFits
from sparsefit.checker.losses.risk_sets import PartialLikelihood, RiskSets
from sparsefit.checker.losses.softmax_sums import SoftmaxResiduals
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.rounding import growth
from sparsefit.checker.statement import Statement
from sparsefit.design.memory import CHECKED_COX_ROW_BYTES
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns

# Of a row's fit: adding its terms, and changing the base of its exponential.
_ROW_ROUNDING = 4 * EPSILON


def _sorted_fit(sets: RiskSets, *terms: Floats) -> Floats:
    """Their sum, less the constant in each stratum that brings its nearest row to 0. That spares digits."""
    parts = [term[sets.order] for term in terms]
    return added(*parts, -np.clip(0.0, *sets.ranges(added(*parts))))


class Cox(Loss):
    is_strictly_convex = False
    ignores_constants = True
    row_bytes = CHECKED_COX_ROW_BYTES

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self._statement = statement

    def _sets_with(self, weights: Floats) -> RiskSets:
        return RiskSets(
            self._statement.fit_response, weights, self._statement.stratum_of, self.options["ties"] == "efron"
        )

    @cached_property
    def _sets(self) -> RiskSets:
        return self._sets_with(self.weights)

    def _at(self, sets: RiskSets, fit: Floats) -> PartialLikelihood:
        return PartialLikelihood(sets, _sorted_fit(sets, fit, self.offset))

    @property
    def can_fit_exactly(self) -> bool:
        """Only if no risk set holds more than its own events. Otherwise the loss is never 0."""
        return bool(self._sets.is_first.all())

    def residuals(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> Residuals:
        [b], sets = coefficients, self._sets
        linear = _sorted_fit(sets, *(fit or [columns.times(b)]), self.offset)
        magnitudes = fit_magnitudes(given.design, b) + np.abs(self.offset) + np.abs(b) @ np.abs(given.means)
        magnitudes = sets.on_all_rows(magnitudes[sets.order])
        own = sets.on_all_rows(1 + np.abs(linear))
        count = np.count_nonzero(b)
        share = growth(count) * (1 if fit is None else 4 * EPSILON * (count + 1))
        return SoftmaxResiduals(
            PartialLikelihood(sets, linear),
            columns,
            magnitudes + own,
            share * magnitudes + _ROW_ROUNDING * own,
            self.null_energy(responses[0], centre=True),
            fit is not None,
        )

    def null_energy(self, response: Floats, centre: bool) -> float:
        return float(self._sets.term_weights.sum())

    def falls_along(self, response: Floats, changes: Floats, ties: Floats) -> bool:
        """No row at risk may gain on an event, and some must lose."""
        sets = self._sets
        least, most = (changes - ties)[sets.order], (changes + ties)[sets.order]

        def greatest_at_risk(values: Floats) -> Floats:
            return sets.greatest_so_far(np.maximum.reduceat(values, sets.starts))[sets.run_of]

        keeps_up = most >= greatest_at_risk(least)
        gains = least > -greatest_at_risk(-most)
        return bool(keeps_up[sets.is_event].all() and gains[sets.is_event].any())

    def row_kinds(self, response: Floats) -> Floats:
        """The censored rows, then the events; in each, the strata in the order of their first rows."""
        _, first_rows, numbers = np.unique(self._statement.stratum_of, return_index=True, return_inverse=True)
        kinds: Floats = response[1] * len(numbers) + first_rows[numbers]
        return kinds

    def sample_size(self, response: Floats) -> float:
        """The weight of the events."""
        return float(self.weights @ response[1])

    def scored_rows(self, held_out: Floats) -> Floats:
        return self.weights + held_out

    def deviances(self, response: Floats, over_fits: OverFits, held_out: Floats) -> Floats:
        """Twice the loss on all the rows less that on the training rows, over the held-out weight."""
        weights = self.scored_rows(held_out)
        everyone = self._sets_with(weights)

        def strip_of(fits: Floats) -> list[Any]:
            return [fits]

        fit, differences = np.zeros(len(weights)), []
        for scored in np.hstack(over_fits(strip_of, list.__add__)):
            fit[weights > 0] = scored
            differences.append(self._at(everyone, fit).value - self._at(self._sets, fit).value)
        deviances: Floats = 2 * np.array(differences) / held_out.sum()
        return deviances

    def deviance_change(self, response: Floats, fit: Floats, held_out: Floats, distance: float) -> float:
        """Each of the two losses leaves its tangent by between 0 and half the largest d'Hd on the way."""
        weights = self.scored_rows(held_out)
        used = weights > 0
        whole, training = self._at(self._sets_with(weights), fit), self._at(self._sets, fit)
        slope = np.linalg.norm((whole.residuals - training.residuals)[used] / np.sqrt(weights[used]))
        curvature = np.max(np.maximum(whole.diagonal, training.diagonal)[used] / weights[used])
        curvature *= np.exp(2 * distance / np.sqrt(weights[used].min()))
        return float(distance * (2 * slope + curvature * distance) / held_out.sum())

    def bowl(self, response: Floats, fit: Floats) -> Bowl:
        """While the fit's change spans under 1, each probability, and so H, keeps 1/e of itself."""
        return Bowl(self._at(self._sets_with(self.weights / np.e), fit), 0.5)

    def response_magnitudes(self, response: Floats) -> Floats:
        return 1 + np.abs(self.offset)
