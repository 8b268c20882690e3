"""Knowing the same run again: its digests, its default folder, and what --resume finds there."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from sparsefit import Dataset, InputError
from sparsefit.frontend import is_miss
from sparsefit.results import (
    INTERRUPTED,
    expecting_damage,
    is_finished,
    remove_result,
    request_digests,
)
from sparsefit_cli.commands.destinations import DEFAULT_PARENT
from sparsefit_cli.commands.inputs import Given, chosen
from sparsefit_cli.commands.options import RESOURCES, TRACE
from sparsefit_cli.display import streams

# These say how far a run may go and where it starts, and not what a finished one holds.
_EFFORT = ("max_iter", "time_limit", "warm_start")
# Every option that is not listed here is part of what was asked, and so is any that is added.
NOT_ASKED = frozenset({"out", "plot", "resume", *TRACE, *RESOURCES, *_EFFORT})


def request_of(kind: str, data: Dataset, given: Given, parsed: Given) -> dict[str, str]:
    """`parsed` has the library's keywords. They replace the options as typed, so that a list which came in a
    file counts by its values."""
    asked = {name: value for name, value in {**given, **parsed}.items() if name not in NOT_ASKED}
    return request_digests(data, asked | {"kind": kind})


def _short_digest(value: Any, length: int) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:length]


def _default_name(source: str, given: Given, request: dict[str, str]) -> str:
    stem = "stdin" if source == "-" else Path(source).name.partition(".")[0]
    stem = re.sub(r"[^\w-]+", "", stem)[:40] or "data"
    return f"{stem}-{given['solver']}-{_short_digest(request, 10)}"


def folder_for(source: str, given: Given, request: dict[str, str]) -> Path:
    """By default, a run with a budget has a folder of its own, lest it replace a better result."""
    if given["out"] is not None:
        return Path(given["out"])
    effort = chosen(given, _EFFORT)
    suffix = f"-{_short_digest(effort, 6)}" if effort else ""
    return DEFAULT_PARENT / (_default_name(source, given, request) + suffix)


class Found(NamedTuple):
    """A result of the same request. `place` holds it, and is `folder` or its subfolder `interrupted`."""

    folder: Path
    place: Path
    is_finished: bool
    # The best to go on from has the most points that met their target, and then is the latest.
    progress: tuple[int, int]


def _found_in(folder: Path, place: Path, given: Given, request: dict[str, str]) -> Found | str | None:
    """The result, or why the one there is of no use."""
    from sparsefit.results import intact_certificate  # Only --resume reads a result.

    path = place / "certificate.json"
    if not os.path.exists(path):
        return None
    try:
        certificate = intact_certificate(place)
        with expecting_damage(path):
            recorded = certificate.get("request")
            if recorded is None:
                return f"{place} does not record what was asked"
            if others := [name for name in request if recorded[name] != request[name]]:
                return f"{place} is the result of other {' and '.join(others)}"
            met = sum(count for status, count in certificate.get("counts", {}).items() if not is_miss(status))
            progress = met, path.stat().st_mtime_ns
            return Found(folder, place, is_finished(certificate, given["max_iter"]), progress)
    except InputError:
        return f"{place} is damaged"


def find_earlier(source: str, given: Given, request: dict[str, str]) -> Found | None:
    """The furthest that the same request has come: in --out, or else in its default folders of any budget."""
    folders = [folder_for(source, given, request)]
    if given["out"] is None:
        folders += sorted(set(DEFAULT_PARENT.glob(_default_name(source, given, request) + "*")) - {*folders})
    results = [
        _found_in(folder, place, given, request)
        for folder in folders
        for place in (folder, folder / INTERRUPTED)
    ]
    usable = [found for found in results if isinstance(found, Found)]
    if not usable and results[0] is not None and not given["quiet"]:
        streams.note(f"{results[0]}, so this run begins again.")
    return max(usable, key=lambda found: (found.is_finished, found.progress), default=None)


def remove_superseded(folder: Path, given: Given, request: dict[str, str]) -> None:
    """Once a resumed run is written, its interrupted attempt would only be listed as a second result."""
    if isinstance(_found_in(folder, folder / INTERRUPTED, given, request), Found):
        remove_result(folder / INTERRUPTED)
