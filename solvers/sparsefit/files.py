"""`read` and `load`: data files and result folders. Their readers are imported by the first call."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sparsefit.dataset import Dataset, InputOptions
from sparsefit.losses import LOSSES
from sparsefit.options import Options
from sparsefit.paths import path_text
from sparsefit.posing import signal_request
from sparsefit.public import public
from sparsefit.saved_fit import SavedFit
from sparsefit.stable_selection import Stability

if TYPE_CHECKING:
    from sparsefit.keywords import DialectKeywords


@public
def read(
    source: str | os.PathLike[str],
    target: str | Sequence[str] | None = None,
    *,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    missing: str | None = None,
    row_weights: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    event: str | None = None,
    strata: str | None = None,
    fold_column: str | None = None,
    time_column: str | None = None,
    dictionary: Any = None,
    mask: Any = None,
    measured_in: str | None = None,
    intercept: bool | None = None,
    standardize: bool = False,
    orthonormalize: bool = False,
    loss: str = "squared",
    power: float | None = None,
    huber_delta: float | None = None,
    memory_limit: int | None = None,
    scheduler: str | None = None,
    **dialect: Unpack[DialectKeywords],
) -> Dataset:
    """Read any data that the command reads, to give to the other functions in place of `A` and `y`.

    The model's keywords only steer the reading, and the fit needs them again. With an intercept a factor of
    two levels gets one indicator; the loss says whether the response is labels, and what range it must lie
    in. Data that is too large for `memory_limit`, or is meant for a `scheduler`, stays on disk.

    With a `dictionary` the file is a signal: an array, a column of a table, or a WAV file.
    """
    from sparsefit.data.ranges import require_fittable
    from sparsefit.data.reading import read_named

    model = Options(
        intercept=intercept,
        standardize=standardize,
        orthonormalize=orthonormalize,
        loss=loss,
        power=power,
        huber_delta=huber_delta,
        offset=offset,
        exposure=exposure,
        strata=strata,
        memory_limit=memory_limit,
        scheduler=scheduler,
    )
    model.check_event(event)
    keywords = {
        "target": target,
        "features": features,
        "drop": drop,
        "categorical": categorical,
        "missing": missing,
        "row_weights": row_weights,
        "offset": offset,
        "exposure": exposure,
        "event": event,
        "strata": strata,
        "fold_column": fold_column,
        "time_column": time_column,
        **dialect,
    }
    base = InputOptions(intercept=model.absorbs_constants, labels=LOSSES[loss].has_labels)
    check = partial(require_fittable, LOSSES[loss], model.loss_parameter)
    signal = signal_request({"dictionary": dictionary, "mask": mask, "measured_in": measured_in})
    return read_named(path_text("source", source), keywords, base, model, check, signal)


@public
def load(folder: str | os.PathLike[str], *, memory_limit: int | None = None) -> SavedFit | Stability:
    """Open a result that `Fit.save` or the command wrote, in this release or an earlier one.

    A folder that was edited, or that mixes two runs, is refused. That of `stability` gives a `Stability`.
    """
    from sparsefit.results.loading import holds_stability

    path, limit = Path(path_text("folder", folder)), Options(memory_limit=memory_limit).memory_limit
    return Stability.read(path) if holds_stability(path) else SavedFit.read(path, limit)
