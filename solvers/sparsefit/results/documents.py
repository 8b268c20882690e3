"""A result's JSON documents. An array in one is a list if short, and else base64 of its bytes."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

LONGEST_LIST = 100_000


def json_array(array: Any, kind: str, longest: int = LONGEST_LIST) -> Any:
    flat = np.ascontiguousarray(array, kind).ravel()
    return flat.tolist() if len(flat) <= longest else base64.b64encode(flat.data).decode()


def array_of(value: Any, kind: str) -> Any:
    return np.frombuffer(base64.b64decode(value), kind) if isinstance(value, str) else np.array(value, kind)


def json_text(value: Any, indent: str = "") -> str:
    """Strict JSON with one field to a line, and each list on one line however long."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, allow_nan=False)
    inner = indent + "  "
    lines = ",\n".join(f"{inner}{json.dumps(key)}: {json_text(item, inner)}" for key, item in value.items())
    return f"{{\n{lines}\n{indent}}}"


def write_json(path: Path, document: dict[str, Any]) -> None:
    with path.open("w", encoding="utf-8") as file:
        print(json_text(document), file=file)
