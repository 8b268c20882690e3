"""Applying a scikit-learn scorer to one fold's test rows."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np

from sparsefit.arrays import Indices


def fold_scorer(scorer: Any, classes: Any) -> Any:
    """Tell a metric that takes `labels` of all the classes, since the test rows may lack some."""
    # A scorer has no public way to add an argument. Any other callable is left as it is.
    metric = getattr(scorer, "_score_func", None)
    if metric is None or "labels" not in (parameters := inspect.signature(metric).parameters):
        return scorer
    known = {"labels": classes}
    if len(classes) == 2 and "pos_label" in parameters:
        known["pos_label"] = classes[1]
    informed = copy.copy(scorer)
    informed._kwargs = known | scorer._kwargs
    return informed


def on_rows(metadata: dict[str, Any], rows: Indices, height: int) -> dict[str, Any]:
    """Cut whatever has a value for each of `height` rows down to these."""
    return {
        name: np.asarray(value)[rows] if np.shape(value)[:1] == (height,) else value
        for name, value in metadata.items()
    }
