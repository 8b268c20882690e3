"""A signal's samples, from an array, a table or a WAV file; and the small arrays that go with it."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.data.cells import number_of
from sparsefit.data.formats import TABLE_FORMATS, WAV_START, detect_format
from sparsefit.data.matrices.matrix_file import open_archive
from sparsefit.data.messages import listed, quoted
from sparsefit.data.side_files import read_array
from sparsefit.data.source import Source, open_source
from sparsefit.dataset import InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.records import record

if TYPE_CHECKING:
    from sparsefit.data.tables.side_tables import SideTable

_MOST_COLOURS = 4
# A number with a slip in it, or in a form that is not read: O.5, 0.5x, [0.25, 1/4.
_SPOILED_NUMBER = r"\W*(\d|[OolI][.,]\d)"


def squeezed(array: Any) -> Any:
    """One row or one column is a vector."""
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


@record
class Signal:
    """`values` has the signal's shape and, if it `has_channels`, a last axis over them."""

    origin: str
    values: Any
    has_channels: bool = False
    names: list[str] | None = None

    @classmethod
    def of_array(cls, origin: str, array: Any) -> Signal:
        """Two axes are an image's, and a third is over its colours."""
        array = squeezed(array)
        if not (
            array.size and (array.ndim in (1, 2) or (array.ndim == 3 and array.shape[2] <= _MOST_COLOURS))
        ):
            raise InputError(
                f"{origin}: has shape {array.shape}. A signal is a vector, an image, or an image with up to "
                f"{_MOST_COLOURS} colours along its last axis."
            )
        return cls(origin, array, array.ndim == 3)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[: self.values.ndim - self.has_channels])


def _read_wav(source: Source, limit: int) -> Signal:
    """Integers are scaled to [-1, 1). SciPy puts 24 bits at the top of 32, and 8 bits are unsigned."""
    from scipy.io import wavfile

    source.require_room(8 * source.size, limit)
    with source.open() as (content, _), warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "Reached EOF prematurely")
        samples = wavfile.read(content)[1]
    if not samples.size:
        raise InputError(f"{source.name}: has no samples. Check the step that wrote it.")
    if samples.dtype.kind in "iu":
        samples = samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    return Signal(source.name, samples, has_channels=samples.ndim == 2)


class SignalFile:
    """The file that holds a signal, and perhaps other columns or arrays with a value for each sample."""

    def __init__(self, source: Source, options: InputOptions, limit: int) -> None:
        self.source, self._options, self._limit = source, options, limit
        with source.open() as (content, _):
            is_wav = re.match(WAV_START, content.read(12), re.DOTALL)
        self._kind = "wav" if is_wav else detect_format(source, options.input_format)
        self._archive = open_archive(source, self._kind)
        self._table: SideTable | None = None
        if self._kind in TABLE_FORMATS:
            from sparsefit.data.tables import side_tables

            self._table = side_tables.SideTable(source, self._kind, options.target, dialect=options)
            if self._kind not in ("parquet", "arrow") and options.header is None and not options.target:
                self._refuse_doubtful_header(self._table)

    def _refuse_doubtful_header(self, table: SideTable) -> None:
        """No other file's length would show that a first sample was lost, or that one was gained."""
        if table.named:
            names = (name for name in table.columns if number_of(name) is None)
            doubtful = [name for name in names if re.match(_SPOILED_NUMBER, name)]
        else:
            doubtful = ["0"] if table.may_have_default_header() else []
        if doubtful:
            raise InputError(
                f"{self.source.name}: {quoted(doubtful[0])} at its top could be a header or the first value. "
                "Give the column a name that starts with a letter, or write the value with a decimal point."
            )

    def beside(self, name: str) -> Any:
        """The column or array of that name, or None."""
        if self._table is not None and self._table.table.columns.match(name):
            return self._table.vector(chosen=[name], decimal=self._options.decimal).values
        stored = self._archive and self._archive.find(name)
        return stored.load_dense(self._limit) if stored else None

    def _table_signal(self, table: SideTable) -> Signal:
        """Several columns that were asked for are channels."""
        chosen = self._options.target or ["y"] * bool(table.named and table.table.columns.match("y"))
        if not (chosen or table.named) and len(table.columns) > 2 and self.grid().ndim == 1:
            return Signal(self.source.name, self.grid())  # typed on one line
        if not chosen and len(table.columns) > 1:
            raise InputError(
                f"{self.source.name}: has the columns {listed(table.columns)}. Name the signal's with "
                "--target. For one column with decimal commas, add a header line. Save an image as .npy."
            )
        vector = table.vector(chosen=chosen, decimal=self._options.decimal)
        return Signal(self.source.name, vector.values, vector.values.ndim == 2, vector.names)

    def signal(self) -> Signal:
        source, target = self.source, self._options.target
        if self._table is not None:
            return self._table_signal(self._table)
        if target:
            if self._archive is None or len(target) > 1:
                raise InputError(
                    f"{source.name}: is a signal, for which --target names columns of a table, or one array "
                    "of a file that has several."
                )
            stored = self._archive.get(target[0], option="--target")
            return Signal.of_array(stored.origin, stored.load_dense(self._limit))
        if self._kind == "wav":
            return _read_wav(source, self._limit)
        return Signal.of_array(source.name, read_array(source, self._kind, self._limit))

    def refuse_blank_rows(self, remedy: str) -> None:
        """Tables skip them, which would move every later sample. One after each row moves nothing."""
        lines = [] if self._table is None else self._table.table.row_lines()
        steps = np.diff(lines)
        for row in np.flatnonzero(steps > steps.min(initial=2))[:1]:
            raise InputError(f"{self.source.name}, line {lines[row] + 1}: is blank. Delete it or, {remedy}.")

    def grid(self) -> Any:
        """All its numbers, as they are laid out."""
        if self._table is None:
            return squeezed(self.signal().values)
        return squeezed(self._table.vector(decimal=self._options.decimal).values)


def open_grid(path: str) -> SignalFile:
    """A mask, a kernel or the like."""
    limit = default_memory_limit()
    return SignalFile(open_source(path, limit), InputOptions(), limit)
