"""The measures of a model on new rows that have the response, gathered one run of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.data.messages import counted, listed
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.vectors import Vector
from sparsefit.design.labels import plain_label
from sparsefit.design.memory import budget
from sparsefit.losses.base import Targets
from sparsefit.results.decision import Decision
from sparsefit.results.model_file import SavedModel
from sparsefit.selection.measures import MEASURES, ErrorRate, Measure, SquaredError, Unmeasurable

# What ranking takes for each row, and again for each label: the sort's indices, keys and running sums.
_RANKED_BYTES = 160


def _reported(model: SavedModel) -> list[type[Measure]]:
    """The measures that suit the loss, less those that say nothing more."""
    loss = model.loss
    skipped = {
        "deviance": loss.is_quadratic or not loss.is_sum_over_rows,
        "mae": loss.has_labels,
        "auc": model.kind == "responses",  # Different models' rows are not to be ranked together.
    }
    return [kind for name, kind in MEASURES.items() if kind.suits(loss) and not skipped.get(name)]


class _Strata:
    """Numbers the rows' strata alike in every run. A new one may be a new site or a slip, so it is named."""

    def __init__(self, fitted_labels: list[Any]) -> None:
        from sparsefit.results.survival import stratum_finder

        self._find, self._fitted_count = stratum_finder(fitted_labels), len(fitted_labels)
        self._new: dict[Any, int] = {}
        self._missing = 0

    def _number(self, label: Any) -> int:
        place = self._find(label)
        if place is None:
            return self._new.setdefault(str(plain_label(label)), self._fitted_count + len(self._new))
        return place

    def numbers(self, strata: Vector, is_scored: Mask) -> Floats:
        """NaN for a row that is not scored, or has no stratum."""
        is_used = is_scored & ~np.isnan(strata.values)
        self._missing += int(np.count_nonzero(is_scored & ~is_used))
        distinct, places = np.unique(strata.values[is_used], return_inverse=True)
        labels = (
            distinct.tolist() if strata.levels is None else [strata.levels[int(code)] for code in distinct]
        )
        numbers = np.full(len(is_used), np.nan)
        numbers[is_used] = np.array(list(map(self._number, labels)))[places]
        return numbers

    def lines(self) -> Iterator[str]:
        if self._missing:
            yield f"the C-index leaves out {counted(self._missing, 'row')} with no stratum."
        if self._new:
            names = listed(list(self._new))
            yield f"strata that the fit never saw, which the C-index keeps apart from the rest: {names}."


class Evaluation:
    """Means are summed as the rows come. A measure of ranks needs them all, so those are kept if they fit.

    Each of several responses counts as a row of its own, since any of them may be missing.
    """

    def __init__(self, model: SavedModel, decision: Decision) -> None:
        self._model, self._decision = model, decision
        kinds = _reported(model)
        self._sums = {kind: 0.0 for kind in kinds if not kind.compares_rows}
        self._ranking = next((kind for kind in kinds if kind.compares_rows), None)
        self._kept: list[tuple[Floats, ...]] = []
        self._obstacle: str | None = None
        self._strata = _Strata((model.baseline and model.baseline.strata) or []) if model.has_strata else None
        self._count = 0

    def _measure(self, kind: type[Measure], responses: Floats, strata: Any = None) -> Measure:
        model = self._model
        targets = Targets(responses, labels=model.labels or (), strata=strata)
        return kind(model.loss, targets, targets.row_weights, model.loss_parameter)

    def add(self, rows: NewRows, is_complete: Mask, fitted: Floats, predictions: Floats) -> None:
        """`fitted` are the values before the link, from which a deviance keeps its digits."""
        loss = self._model.loss
        outputs = fitted[0].size if loss.has_output_for_each_label else 1
        columns = len(loss.response_names) or 1
        if rows.response is None or rows.response.size * outputs != fitted.size * columns:
            return
        linear, responses = fitted.reshape(-1, outputs).T, rows.response.reshape(-1, columns).T
        is_known = np.isfinite(responses).all(axis=0) & is_complete.repeat(linear.shape[1] // len(fitted))
        strata = np.zeros(len(is_known))
        if self._strata is not None and rows.strata is not None:
            strata = self._strata.numbers(rows.strata, is_known)
            is_known = ~np.isnan(strata)
        if not is_known.any():
            return
        linear, responses = linear[:, is_known], responses[:, is_known]
        count = responses.shape[1]
        self._count += count
        for kind in self._sums:
            measure = self._measure(kind, responses)
            with np.errstate(all="ignore"):
                if isinstance(measure, ErrorRate):
                    [error] = measure.of_choices(
                        self._decision.choices(predictions).reshape(1, -1)[:, is_known]
                    )
                else:
                    [error] = measure.errors(linear.reshape(1, -1))
            self._sums[kind] += count * float(error)
        if self._model.has_strata and rows.strata is None:
            self._obstacle = "the model has strata and the rows have none. Give --strata"
        elif not budget().fits(_RANKED_BYTES * (1 + outputs) * self._count):
            self._obstacle = "the rows are too many to rank in memory. Raise --memory-limit"
        if self._obstacle is not None:
            self._kept.clear()
        elif self._ranking is not None:
            self._kept.append((linear, responses, strata[is_known]))

    def _means(self) -> Iterator[str]:
        loss, threshold = self._model.loss, self._decision.threshold
        for kind, total in self._sums.items():
            mean = total / self._count
            text = f"{kind.title(loss)} {mean:.{4 if kind.is_share else 6}g}"
            if kind is SquaredError and not loss.has_labels:
                text += f" (root {mean**0.5:.6g})"
            if kind is ErrorRate and threshold is not None:
                text += f" at threshold {threshold:g}"
            yield text

    def _ranked(self, kind: type[Measure]) -> float:
        linear, responses, strata = (np.concatenate(part, axis=-1) for part in zip(*self._kept, strict=True))
        measure = self._measure(kind, responses, strata.astype(np.int64) if self._model.has_strata else None)
        with np.errstate(all="ignore"):
            return 1 - float(measure.errors(linear.reshape(1, -1))[0])

    def lines(self) -> Iterator[str]:
        if self._strata is not None:
            yield from self._strata.lines()
        if not self._count:
            return
        figures, kind, obstacle = list(self._means()), self._ranking, self._obstacle
        if kind is not None and obstacle is None:
            try:
                figures.append(f"{kind.score_name} {self._ranked(kind):.6g}")
            except Unmeasurable as lack:
                obstacle = f"the known responses have {lack}"
        if figures:
            yield f"{', '.join(figures)} on {self._count:,} known responses."
        if kind is not None and obstacle is not None:
            yield f"no {kind.score_name}: {obstacle}."
