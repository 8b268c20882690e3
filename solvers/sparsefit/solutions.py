"""What solvers produce: sparse coefficient rows, each with a record of figures and a status."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from enum import IntEnum
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Records, offsets, ranges
from sparsefit.errors import Interrupted
from sparsefit.kernels import compiled
from sparsefit.records import record


class Status(IntEnum):
    """From best to worst. Those from ENERGY_NOT_REACHED on missed their target."""

    OPTIMAL = 0
    ENERGY_REACHED = 1
    STEPS_REACHED = 2
    ORTHOGONAL = 3
    STALLED = 4
    ENERGY_NOT_REACHED = 5
    PRECISION_LIMIT = 6
    BUDGET_EXHAUSTED = 7
    NO_OPTIMUM = 8
    INTERRUPTED = 9

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", "-")


FIRST_MISS = Status.ENERGY_NOT_REACHED
STATUS_WORDS = np.array([status.word for status in Status], dtype=object)


def is_miss(status: str) -> bool:
    """Whether a run with this status fell short of what was asked."""
    return status in STATUS_WORDS[FIRST_MISS:]


_COMMON = [
    ("status", "u1"),
    ("iterations", "i8"),
    ("nonzeros", "i8"),
    ("residual_energy", "f8"),
]
_DUALITY = ["lambda", "primal", "dual", "gap", "dual_scale", "kkt_violation", "rounding_floor"]
_PURSUIT = ["largest_correlation", "orthogonality", "rounding_level"]


@cache
def figure_type(duality: bool, pursuit: bool, intercept_shape: tuple[int, ...] = ()) -> np.dtype[np.void]:
    """Fields that start with an underscore serve the driver, and are not published."""
    fields: list[Any] = [*_COMMON, ("intercept", "f8", intercept_shape)]
    fields += [(name, "f8") for name in _DUALITY * duality + _PURSUIT * pursuit]
    if duality:
        fields += [
            ("_exact_fit", "?"),
            ("_is_blurred", "?"),
            ("_is_separated", "?"),
            ("_is_out_of_reach", "?"),
            ("_is_delicate", "?"),
            ("_checkable_gap", "f8"),  # if that alone makes the point delicate; else 0
        ]
    if pursuit:
        fields += [("last_atom", "i8"), ("_spent", "?")]
    return np.dtype(fields)


def join_records(parts: Sequence[Records]) -> Records:
    # As raw bytes, because NumPy compares and copies records field by field.
    return np.frombuffer(bytearray().join(parts), parts[0].dtype)  # type: ignore[arg-type]


@record
class SparseRows:
    """Row i has `values[starts[i]:starts[i + 1]]` in those `columns`, ascending. Needs no SciPy."""

    starts: Indices
    columns: Indices
    values: Floats
    width: int

    @classmethod
    def of(cls, table: Floats, columns: Indices, width: int, nonzeros: int | None = None) -> SparseRows:
        """From a dense table of the given columns. `nonzeros`, if known, is a bound on their number."""
        if np.count_nonzero(columns[1:] < columns[:-1]):
            order = np.argsort(columns)
            table, columns = table.take(order, axis=1), columns[order]
        capacity = np.count_nonzero(table) if nonzeros is None else nonzeros
        starts, kept, values = compiled.compress_rows(np.ascontiguousarray(table), columns, capacity)
        return cls(starts, kept, values, width)

    @classmethod
    def join(cls, parts: Sequence[SparseRows]) -> SparseRows:
        sizes = np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts])
        columns = np.concatenate([part.columns for part in parts])
        values = np.concatenate([part.values for part in parts])
        return cls(offsets(sizes), columns, values, parts[0].width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: Indices) -> SparseRows:
        entries, sizes = ranges(self.starts, rows), self.starts[rows + 1] - self.starts[rows]
        return SparseRows(offsets(sizes), self.columns[entries], self.values[entries], self.width)

    def owners(self) -> Indices:
        """The row of each stored value."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def used_columns(self) -> Indices:
        """The columns used by any row, ascending."""
        used = np.zeros(self.width, bool)
        used[self.columns] = True
        return np.flatnonzero(used)

    def split(self, count: int) -> SparseRows:
        """Cut each row into that many of equal width."""
        if count == 1:
            return self
        parts, columns = np.divmod(self.columns, self.width // count)
        sizes = np.bincount(count * self.owners() + parts, minlength=count * len(self))
        return SparseRows(offsets(sizes), columns, self.values, self.width // count)

    def as_complex(self, features: int) -> SparseRows:
        """From rows in which the real parts of that many `features` are followed by their imaginary parts."""
        parts, own = np.divmod(self.columns, features)
        width = self.width // 2
        distinct, entries = np.unique(
            self.owners() * width + parts // 2 * features + own, return_inverse=True
        )
        values: Any = np.zeros(len(distinct), np.complex128)
        values.view(np.float64)[2 * entries + parts % 2] = self.values
        rows, columns = np.divmod(distinct, width)
        return SparseRows(offsets(np.bincount(rows, minlength=len(self))), columns, values, width)

    def packed(self) -> tuple[Indices, Floats]:
        """The columns used by any row, and the dense table on those."""
        index = self.used_columns()
        places = np.empty(self.width, np.int64)
        places[index] = np.arange(len(index))
        table = np.zeros((len(self), len(index)))
        table[self.owners(), places[self.columns]] = self.values
        return index, table

    def dense(self, row: int) -> Floats:
        result = np.zeros(self.width, self.values.dtype)
        entries = slice(self.starts[row], self.starts[row + 1])
        result[self.columns[entries]] = self.values[entries]
        return result

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=(len(self), self.width))


@record
class Solutions:
    """Coefficients in the input's units and order."""

    rows: SparseRows
    figures: Records
    # By point, the dual vectors that do not follow from the residuals.
    dual_vectors: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[Solutions]) -> Solutions:
        if len(parts) == 1:
            return parts[0]
        firsts = accumulate((len(part.figures) for part in parts), initial=0)
        return cls(
            SparseRows.join([part.rows for part in parts]),
            join_records([part.figures for part in parts]),
            {
                first + row: vector
                for first, part in zip(firsts, parts, strict=False)
                for row, vector in part.dual_vectors.items()
            },
        )

    def replaced(self, rows: Indices, others: Sequence[Solutions]) -> Solutions:
        """With the points of `others`, in turn, for those rows."""
        order = np.arange(len(self.figures))
        order[rows] = len(order) + np.arange(len(rows))
        return Solutions.join([self, *others]).take(order) if len(rows) else self

    def uninterrupted(self) -> Solutions:
        """For a fit that is of no use unfinished: pass on the interrupt that its driver caught."""
        if self.figures["status"].max() == Status.INTERRUPTED:
            raise Interrupted
        return self

    def take(self, rows: Any) -> Solutions:
        rows = np.asarray(rows, np.int64)
        stored = self.dual_vectors
        kept = {new: stored[old] for new, old in enumerate(rows.tolist() if stored else ()) if old in stored}
        return Solutions(self.rows.take(rows), self.figures[rows], kept)
