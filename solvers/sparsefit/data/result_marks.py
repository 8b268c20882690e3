"""Telling a result's files from the user's, which may share a folder with them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

CERTIFICATE = "certificate.json"


def own_certificate(folder: Path) -> dict[str, Any] | None:
    path = folder / CERTIFICATE
    try:
        document = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError, PermissionError):
        return None
    if isinstance(document, dict) and {"format_version", "solver", "status"} <= document.keys():
        return document if isinstance(document.get("files"), dict) else None
    return None


def result_files(folder: Path) -> set[str]:
    """The names of the files of the result in this folder, if it holds one."""
    certificate = own_certificate(folder)
    return set() if certificate is None else {CERTIFICATE, *certificate["files"]}
