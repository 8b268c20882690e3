"""Families of atoms side by side, and how their signal is seen: the one public kind of operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.operators.family import Family, Run, Values
from sparsefit.operators.names import AtomNames
from sparsefit.operators.sampling import DOMAINS, Samples, mask_of

_CALL_WORK = 5e4  # of Python around one family's product
MOST_ATOMS = 2**31 - 1


def as_numbers(values: Any) -> Values:
    values = np.asarray(values)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def _applied(product: Callable[[Values], Values], is_complex: bool, values: Values) -> Values:
    """A real matrix takes the two parts of a complex vector in turn."""
    if is_complex or values.dtype.kind != "c":
        return product(values)
    return product(values.real) + 1j * product(values.imag)


class Dictionary:
    """A linear operator from coefficients to what is seen of a signal. It may stand for `A` in any function.

    `+` puts two side by side. `@`, `matvec` and `rmatvec` are as for SciPy's `LinearOperator`.
    """

    is_thread_safe = True
    has_tested_adjoint = True
    is_dictionary = True

    def __init__(self, families: Sequence[Family], samples: Samples | None = None) -> None:
        self.families, self.signal_shape = tuple(families), families[0].shape
        self.samples = samples or Samples(self.signal_shape, None)
        # Where each family's columns start, and where the last one's end.
        self.starts = [0, *accumulate(family.width for family in families)]
        self.shape = self.samples.height, self.starts[-1]
        if self.shape[1] > MOST_ATOMS:
            raise InputError(f"the dictionary has {self.shape[1]:,} atoms, and the most is {MOST_ATOMS:,}.")
        is_complex = any(family.is_complex for family in families)
        if is_complex and self.samples.domain == "fourier:real":
            raise InputError("--measured-in fourier:real needs real atoms. Leave out `:real`.")
        self.dtype = np.dtype(np.complex128 if is_complex or self.samples.is_complex else np.float64)
        self._is_direct = self.samples.domain is None and not is_complex

    def __add__(self, other: Dictionary) -> Dictionary:
        if not isinstance(other, Dictionary):
            return NotImplemented
        if other.signal_shape != self.signal_shape:
            raise InputError(
                f"dictionaries for the shapes {self.signal_shape} and {other.signal_shape} cannot be joined."
            )
        if any(own.samples.mask is not None or own.samples.domain for own in (self, other)):
            raise InputError("join the dictionaries first, and then use `masked` or `measured_in`.")
        return Dictionary(self.families + other.families)

    def masked(self, mask: Any) -> Dictionary:
        """Only the rows where `mask`, which has the signal's shape, is true."""
        if self.samples.mask is not None:
            raise InputError("the dictionary has a mask already. Combine the two, and give that one.")
        return Dictionary(
            self.families, type(self.samples)(self.signal_shape, mask_of(mask, self.signal_shape))
        )

    def measured_in(self, domain: str) -> Dictionary:
        """With "fourier", the rows and any mask are of the signal's orthonormal Fourier transform.

        "fourier:real" says that the signal is real. The rows are then real parts followed by imaginary ones.
        """
        if domain not in filter(None, DOMAINS):
            raise InputError(f"--measured-in {domain!r:.40}: choose {' or '.join(filter(None, DOMAINS))}.")
        return Dictionary(self.families, DOMAINS[domain](self.signal_shape, self.samples.mask))

    def _placed(self) -> Iterator[tuple[Family, int, int]]:
        return zip(self.families, self.starts, self.starts[1:], strict=False)

    def split(self, columns: Indices) -> Iterator[tuple[Family, Indices, Indices]]:
        """Each family, the places in `columns` of those that are its own, and their numbers within it."""
        for family, first, end in self._placed():
            places = np.flatnonzero((columns >= first) & (columns < end))
            yield family, places, columns[places] - first

    def signal(self, coefficients: Any) -> Values:
        """The whole signal that these coefficients make, in its own shape, seen or not."""
        values = as_numbers(coefficients).reshape(self.shape[1])
        first, *others = (
            _applied(family.synthesize, family.is_complex, values[start:end].reshape(family.layout))
            for family, start, end in self._placed()
        )
        return sum(others, first)

    def _forward(self, coefficients: Values) -> Values:
        return self.samples.measure(self.signal(coefficients))

    def _backward(self, rows: Values) -> Values:
        signal = self.samples.restore(rows)
        parts = [_applied(family.analyze, family.is_complex, signal).ravel() for family in self.families]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def matvec(self, coefficients: Any) -> Values:
        return _applied(self._forward, self.dtype.kind == "c", as_numbers(coefficients))

    def rmatvec(self, rows: Any) -> Values:
        """The product with the conjugate transpose."""
        return _applied(self._backward, self.dtype.kind == "c", as_numbers(rows).reshape(self.shape[0]))

    def __matmul__(self, values: Any) -> Values:
        values = np.asarray(values)
        return self.matvec(values) if values.ndim == 1 else np.column_stack(list(map(self.matvec, values.T)))

    def toarray(self) -> Values:
        """The dense matrix."""
        return np.column_stack([self.matvec(np.eye(1, self.shape[1], j)) for j in range(self.shape[1])])

    @property
    def cost(self) -> float:
        return self.samples.work + sum(family.work + _CALL_WORK for family in self.families)

    def column_squares(self, weights: Floats) -> Floats:
        return np.concatenate([self.samples.squares(family, weights) for family in self.families])

    @property
    def sparse_columns(self) -> Callable[[Indices], Any] | None:
        """None unless every atom is short."""
        is_sparse = self._is_direct and all(family.is_sparse for family in self.families)
        return self._sparse_columns if is_sparse else None

    def _sparse_columns(self, index: Indices) -> Any:
        from scipy.sparse import hstack

        families, places, columns = zip(*self.split(index), strict=True)
        matrix, *others = (family.sparse_columns(own) for family, own in zip(families, columns, strict=True))
        if others:
            matrix = hstack([matrix, *others], format="csc")[:, np.argsort(np.concatenate(places))]
        return matrix if self.samples.seen is None else matrix[self.samples.seen].sorted_indices()

    def gram_runs(self, weights: Floats | None) -> Callable[[int], Iterator[Run]] | None:
        """A function from an atom to its weighted products with those that overlap it, in runs."""
        if not self._is_direct:
            return None
        whole = self.samples.spread(np.ones(self.shape[0]) if weights is None else weights).ravel()

        def runs(column: int) -> Iterator[Run]:
            owner, first = next((own, first) for own, first, end in self._placed() if column < end)
            start, samples = owner.atom(column - first)
            weighted = samples * whole[start : start + len(samples)]
            for family, first, _ in self._placed():
                for place, products in family.analyze_run(start, weighted):
                    yield first + place, products

        return runs

    @property
    def spec(self) -> str:
        return "+".join(family.spec for family in self.families)

    @property
    def names(self) -> AtomNames:
        """Each atom's. They are made as they are asked for."""
        return AtomNames(self)

    def record(self) -> dict[str, Any]:
        """Plain JSON values, from which it can be rebuilt."""
        from sparsefit.operators.recording import record_of

        return record_of(self)

    def __repr__(self) -> str:
        domain = f", measured in {self.samples.domain}" if self.samples.domain else ""
        height, width = self.shape
        return f"Dictionary({self.spec!r}, signal {self.signal_shape}{domain}: {height} x {width})"
