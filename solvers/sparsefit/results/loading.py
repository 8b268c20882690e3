"""Reading a result folder, which may have been damaged or edited since it was written."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparsefit.certificate import FORMAT_VERSION
from sparsefit.data.result_marks import CERTIFICATE, own_certificate
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.results.damage import expecting_damage
from sparsefit.results.folder import file_digest, seal_of
from sparsefit.results.locking import locked
from sparsefit.results.model_file import SavedModel
from sparsefit.results.saving import CURVE, MODEL, STABILITY_FILES, TALLY
from sparsefit.results.tables import Columns, read_table
from sparsefit.results.upgrading import upgraded

# The pauses between looks at a folder that we may not lock. A writer's renames take about a millisecond.
_PAUSES = (0.01, 0.1, 1.0)
# All of a result's tables, none, or those in these files.
KeptTables = bool | Collection[str]
NO_MODEL = "is a stability selection, which holds no model. Fit the selected features, with --features."


def _content(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):  # Another run may remove it between the two calls.
        if path.is_file():
            return path.read_bytes()
    return None


def _parse_document(path: Path, content: bytes | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return it in today's format, and as it was written."""
    if content is None:
        raise InputError(f"{path}: not found. Name a result folder, as --out made it.")
    with expecting_damage(path):
        written = json.loads(content)
        document = upgraded(written)
        if document["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path}: has format version {document['format_version']!r:.20}, and this sparsefit reads "
                f"up to {FORMAT_VERSION}. Upgrade sparsefit."
            )
    return document, written


def _parse_model(path: Path, content: bytes | None) -> SavedModel:
    with expecting_damage(path):
        return SavedModel.of(_parse_document(path, content)[0])


@record
class _Snapshot:
    """A certificate and the files that it lists. If none is `altered`, they are all from one run."""

    certificate: dict[str, Any]
    written: dict[str, Any]
    contents: dict[str, bytes]
    altered: list[str]

    @classmethod
    def of(cls, folder: Path, keeps_tables: KeptTables) -> _Snapshot:
        certificate, written = _parse_document(folder / CERTIFICATE, _content(folder / CERTIFICATE))
        contents: dict[str, bytes] = {}
        altered = []
        needed = STABILITY_FILES if certificate["kind"] == "stability" else [MODEL]
        for name, digest in (dict.fromkeys(needed) | certificate["files"]).items():
            found = None
            is_inside = Path(name).name == name
            is_kept = keeps_tables if isinstance(keeps_tables, bool) else name in keeps_tables
            if is_inside and name not in (MODEL, CURVE) and not is_kept:
                with suppress(FileNotFoundError):
                    found = file_digest(folder / name)
            elif is_inside and (content := _content(folder / name)) is not None:
                contents[name] = content
                found = hashlib.sha256(content).hexdigest()
            if found is None or found != digest:
                altered.append(name)
        if certificate["seal"] != seal_of(written):
            altered.append(CERTIFICATE)
        return cls(certificate, written, contents, altered)


def _settled_snapshot(folder: Path, keeps_tables: KeptTables) -> _Snapshot:
    """Files that disagree may be in the middle of being replaced, so wait for any writer and look again."""
    snapshot = _Snapshot.of(folder, keeps_tables)
    if not snapshot.altered:
        return snapshot
    with suppress(OSError), locked(folder):
        return _Snapshot.of(folder, keeps_tables)
    for pause in _PAUSES:
        if snapshot.altered:
            time.sleep(pause)
            snapshot = _Snapshot.of(folder, keeps_tables)
    return snapshot


@record
class SavedResult:
    """A result as it was when opened, whatever has become of its folder since.

    `certificate` is in today's format, and `written` as it was sealed.
    `altered` names the files that are not the ones the certificate was written with.
    """

    folder: Path
    certificate: dict[str, Any]
    written: dict[str, Any]
    model: SavedModel
    altered: list[str]
    contents: dict[str, bytes]

    def table(self, name: str, texts: Collection[str]) -> Columns:
        """The table in the file `name`: the columns `texts` as text, and the rest as numbers."""
        if name not in self.contents:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.folder / name))
        return read_table(self.folder / name, texts, self.contents[name])


def _require_intact(folder: Path, snapshot: _Snapshot) -> None:
    if snapshot.altered:
        raise InputError(
            f"{folder / snapshot.altered[0]}: is missing, edited, "
            f"or from another run than the rest. Run the fit again."
        )


def folder_of(path: Path) -> Path:
    folder = path.parent if path.is_file() else path
    if not folder.is_dir():
        raise InputError(f"{folder}: not found. Name a result folder, as --out made it.")
    return folder


def read_certificate(folder: Path) -> dict[str, Any]:
    """Alone, and so with no check that the other files are its own."""
    return _parse_document(folder / CERTIFICATE, _content(folder / CERTIFICATE))[0]


def intact_certificate(folder: Path) -> dict[str, Any]:
    """Once the other files have been compared with their digests. None of them is parsed."""
    with expecting_damage(folder / CERTIFICATE):
        snapshot = _settled_snapshot(folder, keeps_tables=False)
    _require_intact(folder, snapshot)
    return snapshot.certificate


def read_result(path: Path, allow_altered: bool = False, keeps_tables: KeptTables = True) -> SavedResult:
    """Unless it `keeps_tables`, those that can be long are only compared with their digests."""
    folder = folder_of(path)
    with expecting_damage(folder / CERTIFICATE):
        snapshot = _settled_snapshot(folder, keeps_tables)
    if not allow_altered:
        _require_intact(folder, snapshot)
    if snapshot.certificate["kind"] == "stability":
        raise InputError(f"{folder}: {NO_MODEL}")
    model = _parse_model(folder / MODEL, snapshot.contents.get(MODEL))
    return SavedResult(
        folder, snapshot.certificate, snapshot.written, model, snapshot.altered, snapshot.contents
    )


@record
class SavedTally:
    """The same for a stability selection. `document` is its stability.json, or empty if a file is altered."""

    folder: Path
    certificate: dict[str, Any]
    document: dict[str, Any]
    altered: list[str]
    contents: dict[str, bytes]


def holds_stability(path: Path) -> bool:
    """Whether this is the folder of a stability selection, or one of its files."""
    is_own_file = path.name in (CERTIFICATE, *STABILITY_FILES) and path.is_file()
    folder = path.parent if is_own_file else path
    is_likely = os.path.lexists(folder / TALLY) or not os.path.lexists(folder / MODEL)
    return is_likely and (own_certificate(folder) or {}).get("kind") == "stability"


def read_tally(path: Path, allow_altered: bool = False) -> SavedTally:
    folder = folder_of(path)
    with expecting_damage(folder / CERTIFICATE):
        snapshot = _settled_snapshot(folder, keeps_tables=True)
    if not allow_altered:
        _require_intact(folder, snapshot)
    document = {} if snapshot.altered else _parse_document(folder / TALLY, snapshot.contents.get(TALLY))[0]
    return SavedTally(folder, snapshot.certificate, document, snapshot.altered, snapshot.contents)


def read_lone_model(path: Path) -> SavedModel | None:
    """From a model file, or from a folder that holds nothing else of a result. None for any other path."""
    if path.is_file() and path.name != CERTIFICATE:
        return _parse_model(path, _content(path))
    if path.is_dir() and not (path / CERTIFICATE).exists():
        return _parse_model(path / MODEL, _content(path / MODEL))
    return None
