"""From a run's result to the parts of the model that its fit predicts and reports with."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sparsefit.dataset import Origin
from sparsefit.design.labels import plain_label
from sparsefit.prediction import LinearModel
from sparsefit.selection.run import Result
from sparsefit.solutions import Solutions, SparseRows

if TYPE_CHECKING:
    from sparsefit.results.baseline import Baseline
    from sparsefit.results.model_file import SavedModel
    from sparsefit.results.profile import Profile


def level_weights_of(result: Result, origin: Origin) -> dict[str, list[float]] | None:
    """From the columns' moments, which the run has found already."""
    if not origin.encoding.get("factors"):
        return None
    from sparsefit.data.tables.level_weights import level_weights

    design = result.problem.design.single
    return level_weights(origin.encoding, design.raw_moments.indicator_weights(), design.total_weight)


def linear_model_of(result: Result, solutions: Solutions) -> LinearModel:
    data, design = result.run.data, result.problem.design.single
    model = LinearModel(solutions.rows, solutions.figures["intercept"], data.options.loss)
    if data.is_complex:
        return replace(model, complex_shape=(data.response.shape[1],) if data.options.joint else ())
    if data.loss_kind.has_constant:
        return model
    assert design.means is not None  # Such a loss always has its columns centred.
    return model.centred(
        design.means, 0.0 if data.offset is None else np.average(data.offset, weights=data.weights)
    )


def baseline_of(result: Result, model: LinearModel, packs: bool = False) -> Baseline:
    from sparsefit.results.hazards import estimate_baseline

    data = result.run.data
    labels = None if data.strata is None else list(map(plain_label, data.stratum_labels.tolist()))
    return estimate_baseline(model, data.raw, result.problem.loss.targets, labels, packs)


def profile_of(result: Result, model: SavedModel) -> Profile | None:
    """Of the points that a report shows, with the spreads of the columns that any kept fit uses."""
    from sparsefit.results.profiling import measure_profile

    shown = [model.linear.by_feature()]
    if "path" in model.kept:
        shown += [model.kept["path"].linear.take(point).by_feature() for point in model.marks.values()]
    others = [kept.linear.rows.used_columns() % model.linear.width for kept in model.kept.values()]
    columns = np.concatenate([np.zeros(0, np.int64), *others])
    return measure_profile(result, SparseRows.join(shown), columns, model.encoding)
