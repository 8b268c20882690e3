"""What the readers are asked for, and what they hand back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.records import record
from sparsefit.threads import limit_threads
from sparsefit.wording import naming_keywords

# The two ways to give a known part of each row's fit: as it is, or as a number whose logarithm it is.
OFFSET_KINDS = ("offset", "exposure")
# The options that give a value for each row, in a Dataset and in a fit alike.
ROW_VECTORS = ("row_weights", *OFFSET_KINDS, "strata")
# Those that decide the folds of a cross-validation.
FOLD_INPUTS = ("fold_column", "time_column")
# The options that name a column, an array or a file with a value for each row, beside the response.
ROW_INPUTS = (*FOLD_INPUTS, "event", *ROW_VECTORS)
# Those that are read as labels. Events are, so that any coding of them can be named.
LABEL_INPUTS = (*FOLD_INPUTS, "event", "strata")
# Those that new rows have too, so that the model's encoding records their column or array.
PREDICTION_INPUTS = (*OFFSET_KINDS, "event", "strata")
# The options that say which columns of a table are features, and how they are encoded. The events become
# a column of the response.
TABLE_KEYWORDS = ("features", "drop", "categorical", "id", "missing", "event")
# The options that make the data a signal, and give it its matrix.
SIGNAL_KEYWORDS = ("dictionary", "mask", "measured_in")
# The options that say how a file is written, which need not be the same for two files of one model.
DIALECT = (
    "response",
    "input_format",
    "id",
    "header",
    "delimiter",
    "decimal",
    "encoding",
    "skip_rows",
    "sheet",
    "matrix",
)


@record
class InputOptions:
    """How to read the data. A result records these, so each is a plain JSON value.

    An item of `target`, `features`, `drop` or `categorical` is a column's name or, if no column has that
    name, a comma-separated list of names.
    """

    target: Sequence[str] = ()
    response: str | None = None
    input_format: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    missing: str = "error"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    matrix: str | None = None
    # Each of these seven is a column, an array of the file, or a file.
    row_weights: str | None = None
    fold_column: str | None = None
    time_column: str | None = None
    offset: str | None = None
    exposure: str | None = None
    event: str | None = None
    strata: str | None = None
    # With an intercept, or a loss that needs none, a two-level factor gets one indicator.
    intercept: bool = False
    # The response holds labels, not quantities.
    labels: bool = False

    @property
    def offset_kind(self) -> str | None:
        return next((kind for kind in OFFSET_KINDS if getattr(self, kind) is not None), None)

    @property
    def offset_name(self) -> str | None:
        """The column or file of the offset, whichever its kind."""
        return self.exposure if self.offset is None else self.offset

    @property
    def row_inputs(self) -> dict[str, str]:
        """The column, array or file of each of `ROW_INPUTS` that is given."""
        return {name: getattr(self, name) for name in ROW_INPUTS if getattr(self, name) is not None}

    @property
    def side_files(self) -> list[str]:
        """The names that may be those of files."""
        return list(filter(None, [self.response, *self.row_inputs.values()]))


@dataclass(eq=False, repr=False)
class Dataset:
    """The rows to fit, with everything needed to name the answer and to encode new rows alike.

    `sparsefit.read` makes one, and the other functions take it in place of `A` and `y`.
    """

    # An array, a memory map, a CSR or CSC matrix, Shards, or a signal's dictionary.
    matrix: Any
    response: Floats
    # None stands for x1..xp.
    names: Sequence[str] | None = None
    response_names: list[str] | None = None
    # The labels that 0, 1, ... in the response stand for.
    labels: list[Any] | None = None
    has_reversed_labels: bool = field(default=False, kw_only=True)  # from sorted order, by a positive label
    row_weights: Floats | None = None
    # At most one of these two.
    offset: Floats | None = None
    exposure: Floats | None = None
    # These three are a label for each row.
    strata: np.ndarray[Any, Any] | None = None
    folds: np.ndarray[Any, Any] | None = None
    times: np.ndarray[Any, Any] | None = field(default=None, kw_only=True)  # of forward folds
    groups: np.ndarray[Any, Any] | None = None
    # The rows and the feature columns of the numbers that were filled with a mean.
    filled: tuple[Indices, Indices] | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    encoding: dict[str, Any] = field(default_factory=dict)
    # How it was read, from which files, and what messages call them. Arrays have none of these.
    reading: InputOptions | None = None
    files: Sequence[str] = ()
    name: str | None = None
    source: str | None = field(default=None, kw_only=True)  # the path as it was given, or - for stdin
    is_frame: bool = False
    # The values for each row that came beside a frame, by option, before any row was dropped.
    given: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def open(
        self,
        *,
        threads: int | None = None,
        memory_limit: int | None = None,
        scheduler: str | None = None,
        time_limit: float | None = None,
        monitor: Monitor | None = None,
    ) -> Iterator[Dataset]:
        """Yield the same data, held ready for several calls, which share these resources and one cluster.

        A matrix that was loaded counts towards `memory_limit`. A cluster's workers are awaited for
        `time_limit` seconds at most. Save or detach a fit before the block ends.
        """
        with naming_keywords():
            Options(threads=threads, memory_limit=memory_limit, time_limit=time_limit)  # Refuses bad values.
            is_own = self.reading is not None and not self.is_frame
            try:
                with (
                    limit_threads(threads),
                    open_design(self.matrix, memory_limit, scheduler, monitor, time_limit, is_own) as design,
                ):
                    yield replace(self, matrix=design)
            except InputError as error:
                if error.about_data and self.name is not None:
                    raise InputError(f"{self.name}: {error.as_written or error}") from None
                raise

    def __repr__(self) -> str:
        height, width = self.matrix.shape
        return f"Dataset({self.name!r}, {height} rows x {width} features)"


@record
class Origin:
    """What a fit keeps of its data, for the result folder. The fields are those of `Dataset`."""

    reading: InputOptions
    names: Sequence[str] | None
    response_names: list[str] | None
    labels: list[Any] | None
    encoding: dict[str, Any]
    dropped: dict[str, int]
    files: Sequence[str] = ()
    # No file was read. `reading` and `encoding` are then for the file in which the data would be saved.
    is_from_arrays: bool = False
    given: dict[str, Any] = field(default_factory=dict)
    source: str | None = None


def response_names(response: Any) -> list[str] | None:
    if hasattr(response, "columns"):
        return list(map(str, getattr(response, "column_names", response.columns)))
    name = getattr(response, "name", None)
    return None if name is None or name == "" else [str(name)]
