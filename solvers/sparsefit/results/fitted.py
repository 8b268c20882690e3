"""fitted.npy: the whole signal that a dictionary's coefficients make, whatever part of it was seen."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.prediction import LinearModel

if TYPE_CHECKING:
    from sparsefit.operators import Dictionary


def fitted_signal(dictionary: Dictionary, linear: LinearModel, is_one_point: bool) -> Any:
    """D b plus any intercept, with a last axis over the points or the outputs if there are several.

    An intercept on Fourier samples is no part of the signal.
    """
    rows = linear.by_shown_output()
    intercepts = linear.shown_intercepts.ravel() * (dictionary.samples.domain is None)
    signals = [dictionary.signal(rows.dense(row)) + intercepts[row] for row in range(len(rows))]
    return signals[0] if is_one_point and linear.shown_outputs is None else np.stack(signals, axis=-1)


def write_fitted(dictionary: Dictionary, linear: LinearModel, is_one_point: bool, path: Path) -> None:
    np.save(path, fitted_signal(dictionary, linear, is_one_point))
