"""Telling whether the caller has changed a matrix since it was fitted, at no cost of a pass to the fit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.design.operator import Operator
from sparsefit.records import record

if TYPE_CHECKING:
    from sparsefit.design.statistics import Summary

# A matrix of up to this many entries is compared exactly, which takes microseconds.
SMALL = 1 << 14


def _is_telling(vector: Floats) -> bool:
    """A zero would hide a row, and equal entries a shuffle of the rows."""
    return bool(vector.all() and vector.min() < vector.max())


@record
class Probe:
    """`product` is `vector @ A`, as the fit found it. `size` bounds the length of the vector's terms before
    any cancelled, and `error` is the product's beyond that of a plain sum."""

    vector: Floats
    product: Floats
    size: float | None = None
    error: Floats | float = 0.0

    @classmethod
    def of_first(cls, vectors: Floats, products: Floats) -> Probe | None:
        return cls(vectors[0].copy(), products[0].copy()) if _is_telling(vectors[0]) else None

    @classmethod
    def of_summary(cls, summary: Summary, responses: Floats, weights: Floats | None) -> Probe | None:
        """The last column of the scatter starts with A'W(y - mean), for the last of the responses."""
        response, columns = responses[-1], slice(-len(responses))
        weights = np.ones(len(response)) if weights is None else weights
        mean = summary.means[-1]
        vector = weights * (response - mean)
        size = float(np.linalg.norm(weights * (np.abs(response) + abs(mean))))
        error = summary.rounding() * np.sqrt(summary.sizes[columns]) * np.sqrt(summary.sizes[-1])
        return cls(vector, summary.scatter[columns, -1], size, error) if _is_telling(vector) else None

    def holds_for(self, design: Operator) -> bool:
        """A sum of n products errs by at most n*eps/2 * ||v|| * ||a||, in any order. There are two such
        sums, and a summary's mean is a third."""
        change = np.abs(design.correlate(self.vector[None])[0] - self.product)
        if not change.any():
            return True
        height = design.shape[0]
        lengths = np.sqrt(design.moments(np.ones(height), centre=False).squares)
        rounding = 3 * height * EPSILON / 2 * (self.size or np.linalg.norm(self.vector)) * lengths
        return bool(np.isfinite(change).all() and (change <= rounding + self.error).all())


def watch_exactly(matrix: Any) -> Callable[[], bool]:
    """The test for a `SMALL` array."""
    entries = matrix.tobytes("A")
    return lambda: bool(matrix.tobytes("A") == entries)


class Probed(Operator):
    """A storage that may share the caller's memory, and so remembers one product that saw every row."""

    probe: Probe | None = None

    def remember(self, vectors: Floats, products: Floats) -> Floats:
        if self.probe is None and self.pass_cost > SMALL and len(vectors):
            self.probe = Probe.of_first(vectors, products)
        return products

    @abstractmethod
    def sample(self) -> Floats:
        """A few entries as they are stored. A centred vector's product misses a shift of a whole column."""

    def watch(self, other: Probe | None) -> Callable[[], bool]:
        """Return a test that the matrix is still as it is now. Failing a probe, this takes the checksum."""
        probe = self.probe or other
        if probe is None:
            checksum = self.checksum()
            return lambda: self.checksum() == checksum
        sample = self.sample().copy()
        return lambda: np.array_equal(self.sample(), sample) and probe.holds_for(self)
