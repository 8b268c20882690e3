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
_BRIEF_ROWS = 8
_MEASURED_NAMES = 5000  # A dictionary makes each name as it is asked for.


def _telling_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """A few that are evenly spaced, and that of the least held-out error."""
    if len(rows) <= 2 * _BRIEF_ROWS:
        return rows
    places = {(len(rows) - 1) * step // (_BRIEF_ROWS - 1) for step in range(_BRIEF_ROWS)}
    if "mean_error" in rows[0]:
        places.add(min(range(len(rows)), key=lambda place: rows[place]["mean_error"]))
    return [rows[place] for place in sorted(places)]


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
    longest = 0
    if names and "feature" in first:
        longest = max(map(len, names[:: len(names) // _MEASURED_NAMES + 1]))
    table = StreamedTable(list(first), longest, on_terminal)
    return table.header(), table.line


class Tracer(Monitor):
    """A trace that cannot be written never costs the result: `failure` keeps the error for afterwards."""

    def __init__(
        self, given: Mapping[str, Any], names: Sequence[str] | None, has_points: bool = False
    ) -> None:
        """`given` holds the command's output options.

        If the run `has_points`, a terminal gets a progress bar and then a few rows, unless --trace is given.
        """
        asked = given.get("trace", "none")
        self._style, self._path = asked or "table", given.get("trace_file")
        self._names, self.csv = names, CsvText(given.get("verbatim", False))
        self._bar, self._on_terminal = ProgressBar(given["quiet"]), sys.stdout.isatty()
        self._quiet = given["quiet"]
        self._is_brief = has_points and asked is None and self._on_terminal and not given["json"]
        self._is_streamed = self._style != "none" and not (given["json"] or self._is_brief)
        self._keep = self._is_brief or given.get("plot") is not None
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
        if self._is_streamed:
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
        if self._on_terminal and self._is_streamed:
            self._bar.clear()
        elif self._is_brief and "step" in row:
            self._bar.update("steps", row["step"], None)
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

    def _write_briefly(self) -> None:
        rows = _telling_rows(self.rows)
        header, line = _formatter("table", rows[0], self._names, self.csv, on_terminal=True)
        text = header + "".join(map(line, rows))
        if len(rows) < len(self.rows):
            text += f"({len(rows)} of {len(self.rows):,} rows; --trace table shows them all)\n"
        self._write(streams.write_out, text + "\n")

    def close(self) -> None:
        self._bar.clear()
        if self._is_brief and self.rows:
            self._write_briefly()
        if self._file is not None:
            file, self._file = self._file, None
            self._write(lambda _: file.close(), "")
