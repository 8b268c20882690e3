"""The trace, streamed to stdout and to a file as a table, CSV or JSON lines."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO

from sparsefit import Monitor
from sparsefit.results import CsvText
from sparsefit_cli.display import streams
from sparsefit_cli.display.progress import ProgressBar
from sparsefit_cli.display.table import StreamedTable

Row = Mapping[str, Any]


def _formatter(
    style: str, first: Row, names: Sequence[str] | None, csv: CsvText, on_terminal: bool
) -> tuple[str, Callable[[Row], str]]:
    """Return the header, and a function from a row to its line."""
    if style == "jsonl":

        def as_json(row: Row) -> str:
            finite = {
                key: None if isinstance(value, float) and not math.isfinite(value) else value
                for key, value in row.items()
            }
            return json.dumps(finite) + "\n"

        return "", as_json
    if style == "csv":
        return csv.line(first), lambda row: csv.line(row.values())
    longest = max(map(len, names)) if names and "feature" in first else 0
    table = StreamedTable(list(first), longest, on_terminal)
    return table.header(), table.line


class Tracer(Monitor):
    """A trace that cannot be written never costs the result: `failure` keeps the error for afterwards."""

    def __init__(self, given: Mapping[str, Any], names: Sequence[str] | None) -> None:
        """`given` holds the command's output options."""
        self._style, self._path, self._muted = (
            given.get("trace", "none"),
            given.get("trace_file"),
            given["json"],
        )
        self._names, self._keep, self.csv = (
            names,
            given.get("plot") is not None,
            CsvText(given.get("verbatim", False)),
        )
        self._bar, self._on_terminal = ProgressBar(given["quiet"]), sys.stdout.isatty()
        self._quiet = given["quiet"]
        self._file: TextIO | None = None
        self._outputs: list[tuple[Callable[[str], object], Callable[[Row], str]]] | None = None
        self.rows: list[Row] = []
        self.failure: OSError | None = None

    def _open(self, first: Row) -> list[tuple[Callable[[str], object], Callable[[Row], str]]]:
        targets: list[tuple[Callable[[str], object], str, bool]] = []
        if self._path is not None:
            self._file = self._path.open("w", buffering=1, encoding="utf-8", newline="")
            by_suffix = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}.get(self._path.suffix.lower())
            targets.append((self._file.write, by_suffix or self._style.replace("none", "csv"), False))
        if self._style != "none" and not self._muted:
            targets.append((streams.write_out, self._style, self._on_terminal))
        outputs = []
        for write, style, on_terminal in targets:
            header, line = _formatter(style, first, self._names, self.csv, on_terminal)
            self._write(write, header)
            outputs.append((write, line))
        return outputs

    def _write(self, write: Callable[[str], object], text: str) -> None:
        try:
            write(text)
        except OSError as error:
            self.failure = self.failure or OSError(
                error.errno, error.strerror, error.filename or str(self._path)
            )

    def trace(self, row: Row) -> None:
        if self._names is not None and row.get("atom") is not None:
            row = {**row, "feature": self._names[row["atom"] - 1]}
        if self._on_terminal and self._style != "none":
            self._bar.clear()
        if self._outputs is None:
            self._outputs = self._open(row)
        for write, line in self._outputs:
            self._write(write, line(row))
        if self._keep:
            self.rows.append(row)

    def note(self, text: str) -> None:
        if not self._quiet:
            streams.note(text)

    def progress(self, task: str, done: int, total: int) -> None:
        self._bar.update(task, done, total)

    def close(self) -> None:
        self._bar.clear()
        if self._file is not None:
            file, self._file = self._file, None
            self._write(lambda _: file.close(), "")
