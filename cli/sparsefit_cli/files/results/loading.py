"""Reading a result folder, which may have been damaged or edited since it was written."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparsefit.certificate import FORMAT_VERSION
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit_cli.files.results.folder import CERTIFICATE, file_digest, locked, seal_of
from sparsefit_cli.files.results.model_file import SavedModel
from sparsefit_cli.files.results.saving import MODEL
from sparsefit_cli.files.results.tables import Columns, read_table


@contextmanager
def expecting_damage(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while a saved file's contents are in use as damage to that file."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200] or type(error).__name__
        )
        raise InputError(f"{path}: is damaged ({cause}). Run the fit again.") from None


def _read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: not found. Name a result folder, as --out made it.")
    with expecting_damage(path):
        document: dict[str, Any] = json.loads(path.read_bytes())
        if document["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path}: has format version {document['format_version']!r:.20}, and this sparsefit reads "
                f"{FORMAT_VERSION}. Upgrade sparsefit."
            )
    return document


def _read_model(path: Path) -> SavedModel:
    with expecting_damage(path):
        return SavedModel.of(_read_document(path))


@record
class SavedResult:
    """`altered` names the files that are not the ones the certificate was written with."""

    folder: Path
    certificate: dict[str, Any]
    model: SavedModel
    altered: list[str]

    def table(self, name: str, texts: Collection[str]) -> Columns:
        """The table in the file `name`: the columns `texts` as text, and the rest as numbers."""
        return read_table(self.folder / name, texts)


def read_result(path: Path, allow_altered: bool = False) -> SavedResult:
    folder = path.parent if path.is_file() else path
    if not folder.is_dir():
        raise InputError(f"{folder}: not found. Name a result folder, as --out made it.")
    with locked(folder, exclusive=False), expecting_damage(folder / CERTIFICATE):
        certificate = _read_document(folder / CERTIFICATE)
        listed = {MODEL: None} | certificate["files"]
        altered = [
            name
            for name, digest in listed.items()
            if Path(name).name != name or not digest or file_digest(folder / name) != digest
        ]
        altered += [CERTIFICATE] * (certificate["seal"] != seal_of(certificate))
        if altered and not allow_altered:
            raise InputError(
                f"{folder / altered[0]}: is missing, edited, "
                f"or from another run than the rest. Run the fit again."
            )
        return SavedResult(folder, certificate, _read_model(folder / MODEL), altered)


def read_model(path: Path) -> SavedModel:
    """From a whole result, from a model file, or from a folder that holds nothing else of a result."""
    if path.is_file() and path.name != CERTIFICATE:
        return _read_model(path)
    if path.is_dir() and not (path / CERTIFICATE).exists():
        return _read_model(path / MODEL)
    return read_result(path).model
