"""What a run was asked to do, as two digests, and whether a result has finished doing it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.dataset import Dataset
from sparsefit.design.in_memory import in_memory
from sparsefit.design.operator import Operator
from sparsefit.driver import Stopping
from sparsefit.options import Options
from sparsefit.results.folder import file_digest
from sparsefit.solutions import Status

# Where the data came from. Every other field of a Dataset counts, and so will any that is added.
_PROVENANCE = ("name", "source", "files", "notes", "reading")


def _words(value: Any) -> Iterator[str]:
    """Values that differ give different words. A type that is not known here is taken by its repr."""
    if isinstance(value, Operator):
        recorded = value.record() or {}
        yield f"matrix {value.shape} {recorded if 'dictionary' in recorded else value.checksum()}"
    elif isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        yield from _words(in_memory(value.reshape(len(value), -1)))
        yield str(value.ndim)
    elif isinstance(value, np.ndarray):
        yield repr(value.tolist())
    elif isinstance(value, Mapping):
        yield from _words(sorted(value.items(), key=lambda item: repr(item[0])))
    elif isinstance(value, list | tuple) and set(map(type, value)) <= {str, int, float}:
        yield repr(list(value))
    elif isinstance(value, list | tuple):
        yield f"list {len(value)}"
        for item in value:
            yield from _words(item)
    elif isinstance(value, Path):
        yield f"file {str(value)!r} {file_digest(value)}"
    else:
        yield repr(value)


def _digest(named: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for word in _words({name: value for name, value in named.items() if value is not None}):
        digest.update(f"{word}\n".encode())
    return digest.hexdigest()


def request_digests(dataset: Dataset, options: Mapping[str, Any]) -> dict[str, str]:
    """One of all that an open dataset holds, whatever its file is called or its storage, and one of the
    `options` that have a value. A `Path` among them counts with its contents."""
    held = {field.name: getattr(dataset, field.name) for field in fields(dataset)}
    data = {name: value for name, value in held.items() if name not in _PROVENANCE}
    return {"data": _digest(data), "options": _digest(options)}


def is_finished(certificate: dict[str, Any], max_iter: int | None = None) -> bool:
    """Whether neither a signal nor a budget cut it short. A miss that another run would repeat is finished.

    `max_iter` is that of the run which would go on from it.
    """
    statuses = {certificate["status"], *certificate.get("counts", ())}
    if statuses & {Status.INTERRUPTED.word, Status.BUDGET_EXHAUSTED.word}:
        return False
    options = certificate["problem"]["options"]
    is_timed = options["time_limit"] is not None
    if Status.ENERGY_NOT_REACHED.word in statuses:  # This status does not say what stopped the pursuit.
        budget = Stopping.of(Options(max_iter=max_iter, steps=options["steps"])).iterations
        return not is_timed and budget <= options["max_iter"]
    # Time can also run out in the search for lambda_max, which a grid or a ratio then rests on.
    has_lambda_max = certificate["lambda"] is not None and options["l1_ratio"] > 0
    has_lambda_max &= Status.NO_OPTIMUM.word not in statuses
    return not (is_timed and has_lambda_max and certificate["lambda_max"] is None)
