"""The memory that a saved result will take, found without loading it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sparsefit.data.result_marks import CERTIFICATE
from sparsefit.design import memory
from sparsefit.results.saving import MODEL

_SCANNED_BYTES = 1 << 20
# A nonzero's column and value take 16 bytes, and a third more in base64.
_ENCODED_NONZERO_BYTES = 21


def _size_and_items(path: Path) -> tuple[int, int]:
    """A comma follows each item of a JSON document. A file that is missing is for its reader to report."""
    size = 0
    items = 0
    with suppress(FileNotFoundError):
        if path.is_file():
            with path.open("rb") as file:
                for piece in iter(partial(file.read, _SCANNED_BYTES), b""):
                    size += len(piece)
                    items += piece.count(b",")
    return size, items


def _parsed_bytes(size: int, items: int) -> float:
    return memory.DOCUMENT_COPIES * size + memory.DOCUMENT_ITEM_BYTES * items


def documents_bytes(path: Path) -> float:
    """To read the model at `path`: a result folder, its certificate, or a model file."""
    if path.is_file() and path.name != CERTIFICATE:
        return _parsed_bytes(*_size_and_items(path))
    folder = path.parent if path.is_file() else path
    return sum(_parsed_bytes(*_size_and_items(folder / name)) for name in (CERTIFICATE, MODEL))


def predicting_budget(path: Path, limit: int, responses: int) -> memory.Budget:
    """What the model at `path` leaves of the limit, for the rows and their printed predictions."""
    whole = memory.Budget(limit, blocks_share=memory.BLOCKS_SHARE)
    size = documents_bytes(path) + memory.PRINTED_COLUMN_BYTES * responses
    whole.require(size + memory.PRINTED_BYTES * responses, "the model")
    return replace(whole, set_aside=size)


def checking_bytes(folder: Path, certificate: dict[str, Any]) -> float:
    """To hold every file, and to compare each table with the one that the model gives.

    The model's size bounds its nonzeros, whatever the compression of their table. The copies made in
    parsing it are gone before the tables are read.
    """
    height, width = certificate["problem"]["shape"]
    points = certificate.get("points", 1)
    size, items = _size_and_items(folder / MODEL)
    is_single = certificate["kind"] in ("fit", "cv")
    outputs = (certificate["problem"]["outputs"] or 1) * (1 + ("complex" in certificate["problem"]))
    coefficients = (
        outputs * width if is_single else outputs * points + size // _ENCODED_NONZERO_BYTES + items // 2
    )
    tables = memory.SAVED_COEFFICIENT_BYTES * coefficients + memory.SAVED_POINT_BYTES * points
    if cv := certificate.get("cv"):
        uses = cv["folds"] if cv.get("scheme") == "listed" else cv.get("repeats", 1)  # of a row, in folds.csv
        tables += memory.SAVED_FOLD_BYTES * height * uses
    for path in (folder / Path(name).name for name in certificate["files"]):
        with suppress(FileNotFoundError):
            # An archive's columns, and a plain array, are unpacked whole.
            tables += path.stat().st_size * (2 if path.suffix in (".npz", ".npy", ".mat") else 1)
    held = size + memory.DOCUMENT_ITEM_BYTES * items + _parsed_bytes(*_size_and_items(folder / CERTIFICATE))
    return max(documents_bytes(folder), held + tables)
