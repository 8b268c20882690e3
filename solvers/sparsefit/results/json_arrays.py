"""Arrays in a JSON document: a list if short, and else base64 of their bytes."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

LONGEST_LIST = 100_000


def json_array(array: Any, kind: str, longest: int = LONGEST_LIST) -> Any:
    flat = np.ascontiguousarray(array, kind).ravel()
    return flat.tolist() if len(flat) <= longest else base64.b64encode(flat.data).decode()


def array_of(value: Any, kind: str) -> Any:
    return np.frombuffer(base64.b64decode(value), kind) if isinstance(value, str) else np.array(value, kind)
