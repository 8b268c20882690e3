"""Describing where a saved document or table differs from the one that it should be."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sparsefit.checker.claims import Findings
from sparsefit.results.csv_text import CsvText
from sparsefit.results.tables import Columns
from sparsefit.verdict import Verdict

_LONGEST_SHOWN = 120


def gather(findings: Findings | Verdict, more: Findings) -> None:
    findings.failures += more.failures
    findings.unchecked += [name for name in more.unchecked if name not in findings.unchecked]


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def stray_names(
    prefix: str, present: Collection[str], required: Collection[str], optional: Collection[str] = ()
) -> Iterator[str]:
    yield from (f"{prefix}{name}: is missing" for name in required if name not in present)
    for name in present:
        if name not in required and name not in optional:
            yield f"{prefix}{name}: does not belong in this result"


def differences(name: str, recorded: Any, found: Any) -> Iterator[str]:
    """Compare JSON values, in which true is not 1. Each list gives its first difference."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        yield from stray_names(f"{name}.", recorded, found)
        for key in found:
            if key in recorded:
                yield from differences(f"{name}.{key}", recorded[key], found[key])
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for place, (one, other) in enumerate(zip(recorded, found, strict=True), 1):
            if not _is_same(one, other):
                yield f"{name}, entry {place}: recorded {shown(one)}, recomputed {shown(other)}"
                return
    elif not _is_same(recorded, found):
        yield f"{name}: recorded {shown(recorded)}, recomputed {shown(found)}"


def _is_same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def table_differences(file: str, recorded: Columns, found: Columns, text: CsvText) -> Iterator[str]:
    """Compare the columns of `found`, whose text is not yet guarded, with those that were read."""
    for name, column in found.items():
        if len(recorded[name]) != len(column):
            yield f"{file}: has {len(recorded[name])} rows, and should have {len(column)}"
            return
        if column.dtype == object:
            guarded = {word: text.guard(word) for word in set(column.tolist())}
            column = np.array([guarded[word] for word in column.tolist()], object)
        rows = np.flatnonzero(recorded[name] != column)
        if len(rows):
            place = f"{file}:{name} in row {rows[0] + 1}"
            yield from differences(place, recorded[name].item(rows[0]), column.item(rows[0]))
