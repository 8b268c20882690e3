"""Replacing the result in a folder, and nothing else in it.

Files are staged in a hidden subfolder, flushed, and renamed into place under a lock, the certificate last.
The certificate lists the others' digests. So a mixture of two runs never loads, and a file is known to be
sparsefit's if its digest is in the folder's certificate, or in one that a killed run left staged.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparsefit.data.identity import InputFiles, resolved
from sparsefit.data.result_marks import CERTIFICATE, own_certificate
from sparsefit.errors import InputError
from sparsefit.results.documents import write_json
from sparsefit.results.locking import locked

INTERRUPTED = "interrupted"
STAGING = ".sparsefit-staging-"
_PROBE = ".sparsefit-probe-"


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal_of(certificate: dict[str, Any]) -> str:
    """A digest of the other fields, whatever their layout: it shows edits to those that no data can check."""
    fields = {name: value for name, value in certificate.items() if name not in ("seal", "out")}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _own_files(folder: Path) -> set[str]:
    present = set(os.listdir(folder))
    own = {CERTIFICATE} if own_certificate(folder) else set()
    for place in (folder, *folder.glob(STAGING + "*")):
        listed = (own_certificate(place) or {"files": {}})["files"]
        own |= {name for name in present & listed.keys() if file_digest(folder / name) == listed[name]}
    return own


def _refuse_clashes(folder: Path, names: Iterable[str], own: set[str], inputs: InputFiles) -> None:
    """Every file of the old result is replaced or removed, whether or not the new one has its name."""
    for name in sorted({*own, *names}):
        inputs.refuse_replacing(folder / name, "--out")
    for name in (*names, CERTIFICATE):
        if name not in own and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name}: sparsefit did not write this, or it was edited since, so it will not be "
                "replaced. Move it, or choose another --out."
            )


def _make_hidden(folder: Path, prefix: str) -> Path:
    hidden = folder / (prefix + os.urandom(6).hex())
    hidden.mkdir()
    return hidden


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_folder(folder: Path, names: Iterable[str] = (), inputs: InputFiles | None = None) -> None:
    """Find out before solving, and leaving no trace, whether one can write there.

    Given a run's `inputs`, also whether its files, `names`, may replace what is there.
    """
    # `new/../result` is `result`, once `new` has been made.
    place = folder if os.path.lexists(folder) else resolved(folder)
    nearest = next(each for each in (place, *place.parents) if os.path.lexists(each))
    try:
        _make_hidden(nearest, _PROBE).rmdir()
        if inputs is not None and nearest == place:
            with locked(place):
                _refuse_clashes(place, names, _own_files(place), inputs)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({nearest}: {error.strerror}). Choose another place."
        ) from None


def _holds_finished(folder: Path) -> bool:
    certificate = own_certificate(folder)
    return certificate is not None and certificate["status"] != "interrupted"


def remove_result(folder: Path) -> None:
    """Only the files that sparsefit wrote there, and the folder if that leaves it empty."""
    with locked(folder):
        for name in sorted(_own_files(folder), key=CERTIFICATE.__eq__):
            (folder / name).unlink()
    with suppress(OSError):
        folder.rmdir()


def write_folder(
    folder: Path,
    writers: Mapping[str, Callable[[Path], None]],
    certificate: dict[str, Any],
    inputs: InputFiles,
) -> Path:
    """Add `files` and `seal` to the certificate, write it all, and return where.

    An interrupted result goes to the subfolder `interrupted` rather than over a finished one.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if certificate["status"] == "interrupted" and _holds_finished(folder):
            return write_folder(folder / INTERRUPTED, writers, certificate, inputs)
        own = _own_files(folder)
        _refuse_clashes(folder, writers, own, inputs)
        staging = _make_hidden(folder, STAGING)
        try:
            for name, write in writers.items():
                write(staging / name)
            certificate["files"] = {name: file_digest(staging / name) for name in writers}
            certificate["seal"] = seal_of(certificate)
            write_json(staging / CERTIFICATE, certificate)
            for name in (*writers, CERTIFICATE):
                _flush(staging / name)
        except BaseException as error:
            shutil.rmtree(staging, ignore_errors=True)
            if isinstance(error, OSError):
                cause = error.strerror or error
                raise InputError(
                    f"{folder}: writing failed ({cause}), and nothing was replaced. Free space, "
                    "or choose another --out."
                ) from None
            raise
        for name in own - {*writers, CERTIFICATE}:
            (folder / name).unlink()
        for name in (*writers, CERTIFICATE):
            os.replace(staging / name, folder / name)
        for leftover in folder.glob(STAGING + "*"):
            shutil.rmtree(leftover, ignore_errors=True)
    with suppress(OSError):  # Some file systems cannot flush a folder. The result is in place all the same.
        _flush(folder)
    return folder
