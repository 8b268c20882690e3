"""The claims of a result with a dictionary: that it records one operator, and the signal that this makes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.data.matrices.numpy_files import read_header
from sparsefit.data.source import Source
from sparsefit.errors import InputError
from sparsefit.rechecking.comparing import differences
from sparsefit.results.fitted import fitted_signal
from sparsefit.results.loading import SavedResult
from sparsefit.results.saving import FITTED

# Another machine's transforms may round otherwise. A sample is a sum of terms that are each at most a
# coefficient times its family's gain, through at most 31 stages that each err by under 4 eps of that sum.
_ROUNDINGS = 128


def dictionary_record(problem: dict[str, Any]) -> dict[str, Any] | None:
    """What rebuilds the operator of a certificate's problem, if that is one of the package's own."""
    recorded = problem.get("operator") or {}
    if "dictionary" not in recorded:
        return None
    return {name: value for name, value in recorded.items() if name not in ("type", "rests_on")}


def record_failures(problem: dict[str, Any], encoding: dict[str, Any], design: Any) -> Iterator[str]:
    """The certificate, the model and any dictionary that the data came with must agree."""
    recorded = dictionary_record(problem)
    yield from differences("model.json:encoding.operator", encoding.get("operator"), recorded)
    found = design.record() or {}
    if recorded is not None and "dictionary" in found:
        yield from differences("problem.operator", problem["operator"], found)


def fitted_failures(saved: SavedResult) -> Iterator[str]:
    dictionary, linear = saved.model.dictionary, saved.model.linear
    if dictionary is None or FITTED not in saved.contents:
        return  # If it should be there, that has been reported.
    from sparsefit.operators.sampling import sample_words

    content = saved.contents[FITTED]
    try:
        recorded = read_header(Source(FITTED, data=content)).load(len(content))
    except InputError as error:
        yield str(error)
        return
    found = fitted_signal(dictionary, linear, saved.model.is_single)
    if recorded.shape != found.shape or recorded.dtype.name != found.dtype.name:
        yield f"{FITTED}: holds {recorded.shape} of {recorded.dtype}, not {found.shape} of {found.dtype}"
        return
    rows, gain = linear.by_shown_output(), max(family.gain for family in dictionary.families)
    norms = np.bincount(rows.owners(), np.abs(rows.values), len(rows))
    sizes = gain * norms + np.abs(linear.shown_intercepts.ravel())
    recorded, found = recorded.reshape(-1, len(rows)), found.reshape(-1, len(rows))
    for sample, channel in np.argwhere(~(np.abs(recorded - found) <= _ROUNDINGS * EPSILON * sizes))[:1]:
        yield (
            f"{FITTED}, {sample_words(sample, dictionary.signal_shape)}: recorded "
            f"{recorded.item(sample, channel)!r}, recomputed {found.item(sample, channel)!r}"
        )
