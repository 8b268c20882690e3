"""From a classifier's probabilities to its labels."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.data.positive_label import reverses
from sparsefit.errors import InputError
from sparsefit.options import OWNERS, flag
from sparsefit.results.model_file import SavedModel


class Decision:
    """A model of two labels predicts the probability of its positive label, and chooses it above `threshold`.

    If it `reverses`, the positive label is the model's first. Of several outputs, the likeliest wins.
    """

    def __init__(self, model: SavedModel, positive_label: Any = None, threshold: Any = None) -> None:
        for name, value in ("positive_label", positive_label), ("threshold", threshold):
            if value is not None and "positive_label" not in model.loss.own_options:
                raise InputError(
                    f"{flag(name)} is for a {OWNERS['positive_label']} model, and this has the "
                    f"{model.linear.loss} loss. Leave it out."
                )
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"--threshold must be a probability, from 0 to 1, not {threshold!r}.")
        self._model = model
        self.threshold = None if threshold is None else float(threshold)
        self.reverses = positive_label is not None and reverses(positive_label, model.labels or ())

    def choices(self, probabilities: Floats) -> Indices:
        """Places among the model's labels."""
        if self._model.loss.has_output_for_each_label:
            return np.asarray(probabilities.argmax(axis=-1))
        is_positive = probabilities > (0.5 if self.threshold is None else self.threshold)
        return np.asarray(is_positive != self.reverses, np.int64)

    def labels(self, probabilities: Floats) -> Any:
        return np.array(self._model.labels, object)[self.choices(probabilities)]

    def typed_labels(self, probabilities: Floats) -> Any:
        """In the labels' own type, as scikit-learn's metrics need; but objects if a row has None."""
        gaps = np.isnan(probabilities)
        if gaps.any():
            return np.where(gaps, np.array(None), self.labels(probabilities))
        return np.array(self._model.labels)[self.choices(probabilities)]
