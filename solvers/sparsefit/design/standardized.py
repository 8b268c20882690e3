"""The matrix that the solvers see, Z = (A - 1 m') T, without forming it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.accurate import accurate_product
from sparsefit.design.coarse import CoarseCopy, coarse_copies
from sparsefit.design.column_moments import ColumnMoments
from sparsefit.design.dense import DenseDesign
from sparsefit.design.dense_columns import in_panels
from sparsefit.design.layout import Layout
from sparsefit.design.listed import ListedColumns
from sparsefit.design.memory import TEMPORARY_CELLS, budget, formed_bytes
from sparsefit.design.operator import GramRuns, Operator
from sparsefit.design.packed import Packed, extend_gram
from sparsefit.design.row_blocks import RowBlocks
from sparsefit.design.span import Span
from sparsefit.design.statistics import Summary
from sparsefit.design.summarized import Summarized
from sparsefit.design.transform import Transform
from sparsefit.design.view import View
from sparsefit.losses.curvature import Curvature
from sparsefit.records import cached_property
from sparsefit.threads.deadline import within_time

_ROOT_COPIES = 4  # of columns, to multiply them by the root of a Hessian and factor that


class Standardized(View):
    """T reorders the columns so that groups are contiguous, then scales each column or mixes each group."""

    _moments_kind = ColumnMoments

    def __init__(
        self, raw: Operator, weights: Floats | None, layout: Layout, summary: Summary | None = None
    ) -> None:
        self.raw, self.weights, self.layout, self.summary = raw, weights, layout, summary
        self.shape, self.pass_cost = raw.shape, raw.pass_cost
        self.is_sparse, self.memory_limit = raw.is_sparse, raw.memory_limit
        self.total_weight = float(raw.shape[0] if weights is None else weights.sum())
        self.raw_moments = self._moments_kind(raw, weights, layout, summary)
        self._products = 0
        self.means: Floats | None = None
        # `_shifted` is A less the large means, and `_small_means` are the rest, applied to its products.
        self._shifted = raw
        self._small_means: Floats | None = None
        if layout.centre:
            moments = self.raw_moments.measured
            self.means, is_far = moments.means, moments.are_far_off_centre() & (moments.spreads > 0)
            if is_far.any():
                self._shifted = raw.shifted(np.where(is_far, self.means, 0.0))
            # A large mean is rounded, and sparse Gram matrices are indefinite unless the rest goes too.
            self._small_means = np.where(is_far, moments.remainders, self.means)
        # `_transform` takes coefficients on Z to the columns of `_shifted`, and `_to_input` to those of A.
        self._to_input = self._transform = Transform(self.raw_moments.scales())
        self.blocks = RowBlocks(raw, self.means, layout, self._transform)
        if layout.orthonormalize:
            self._orthonormalize()
        self._spans: dict[bytes, Span] = {}
        self._ranks: dict[int, int] = {}

    @property
    def single(self) -> Standardized:
        return self

    def passes(self, of_folds: int = 0) -> int:
        """The passes over the matrix so far. Files count those `of_folds` themselves."""
        own = self._products + self.raw_moments.passes + self.blocks.passes + (self.summary is not None)
        return self.reads or own + of_folds

    def _orthonormalize(self) -> None:
        from sparsefit.design.orthonormal import Orthonormalizer

        assert self.layout.starts is not None and self.means is not None and self._small_means is not None
        source = self.source(np.arange(self.shape[1]))
        used = self._transform.apply(np.ones(self.shape[1])) != 0
        moments = self.raw_moments.measured
        bases = Orthonormalizer(self.raw, self.row_weights, moments, source, self.layout.starts, used)
        self.orthonormalizer = bases
        self._products += bases.passes
        self._to_input = self._transform = Transform(bases.transform())
        matrix, origins = self.raw, self.means.copy()
        if bases.formed:
            replaced = source[np.concatenate([bases.members(group) for group in bases.formed])]
            self.held_bytes = formed_bytes(len(replaced), self.shape[0])
            table = np.concatenate(list(bases.formed.values()))
            matrix, self._shifted = matrix.replaced(replaced, table), self._shifted.replaced(replaced, table)
            origins[replaced] = self._small_means[replaced] = 0.0
            self._transform = Transform(bases.transform(replaced=True))
            self.summary = None  # It is of the columns that were replaced.
        self.blocks = RowBlocks(matrix, origins, self.layout, self._transform)

    def source(self, index: Indices) -> Indices:
        return self.layout.source(index)

    def to_input_units(self, index: Indices, values: Floats) -> Floats:
        return self._to_input.apply(values, index, transpose=True)

    def from_input_units(self, coefficients: Floats) -> Floats:
        values = self.layout.ordered(coefficients)
        if self.orthonormalizer is not None:
            return self.orthonormalizer.coordinates(values)
        scales = self._to_input.block()
        if scales is None:
            return values
        return np.divide(values, scales, out=np.zeros_like(values), where=scales != 0)

    def offsets(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        if self.means is None:
            return np.zeros(len(values)), np.zeros(len(values))
        means, values = self.means[self.source(index)], self.to_input_units(index, values)
        return values @ means, np.abs(values) @ np.abs(means)

    def constants(self, intercepts: Floats) -> Floats:
        return intercepts[..., None]

    def written_fit(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        fit, error = accurate_product(self.raw, self.source(index), self.to_input_units(index, values))
        return fit[0], error[0]

    def _in_raw_terms(self, index: Indices, values: Floats) -> tuple[Indices, Floats, Floats]:
        source, values = self.source(index), self._transform.apply(values, index, transpose=True)
        means = self._small_means
        return source, values, np.zeros(len(values)) if means is None else -values @ means[source]

    def _finish(self, correlations: Floats, sums: Floats, passes: int = 1) -> Floats:
        self._products += passes
        if self._small_means is not None:
            correlations -= sums[:, None] * self._small_means
        return self._transform.apply(self.layout.ordered(correlations))

    def multiply(self, index: Indices, values: Floats) -> Floats:
        source, values, intercepts = self._in_raw_terms(index, values)
        return self._shifted.multiply(source, values) + intercepts[:, None]

    def correlate(self, vectors: Floats) -> Floats:
        return self._finish(self._shifted.correlate(vectors), vectors.sum(axis=1))

    def fresh_products(
        self, index: Indices, values: Floats, responses: Floats, packed: Packed | None = None
    ) -> tuple[Floats, Floats]:
        if packed is None:
            products = self._shifted.residual_products(
                *self._in_raw_terms(index, values), responses, self.weights
            )
        else:
            products = self._shifted.products_of(packed.multiply(values), responses, self.weights)
        energies, sums, correlations = products
        return energies, self._finish(correlations, sums)

    def listed(self, index: Indices) -> ListedColumns | None:
        """Z[:, index] without a copy, if the storage allows."""
        lines = self._shifted.column_lines
        if lines is None or self.layout.orthonormalize:
            return None
        source, scales = self.source(index), self._transform.block(index)
        means = np.zeros(len(index)) if self._small_means is None else self._small_means[source]
        return ListedColumns(lines, source, means, np.ones(len(index)) if scales is None else scales)

    def correlate_columns(self, vectors: Floats, index: Indices) -> Floats:
        """vectors @ Z[:, index], copying no more than a few columns at a time."""
        if listed := self.listed(index):
            return listed.correlate(vectors)
        out = np.empty((len(vectors), len(index)))

        def correlate(part: slice) -> None:
            out[:, part] = self.columns(index[part]).correlate(vectors)

        in_panels(correlate, len(index), self.shape[0], self.raw.picking_cost or 1)
        return out

    def appended(self, packed: Any, index: Indices) -> tuple[Packed, Packed]:
        """`packed`, if any, with Z[:, index] after it; and those columns alone."""
        if self.raw.picking_cost is None or self.layout.orthonormalize or packed is None:
            fresh = self.columns(index)
            return fresh if packed is None else packed.join(fresh), fresh

        def write(part: slice, out: Floats) -> None:
            out[:] = self.columns(index[part]).dense()

        listed = self.listed(index)
        whole = packed.join(listed) if listed else packed.extended(len(index), write, self.raw.picking_cost)
        return whole, whole.after(packed.shape[0])

    def known_norms(self, index: Indices) -> Floats | None:
        """norms[index], if they need no pass."""
        if self.raw_moments.are_measured:
            return self.norms[index]
        copy = self.coarse_copy
        if copy is None or self.weights is not None:
            return None
        return self._transform.apply(copy.lengths[self.source(index)], index)

    @property
    def coarse_copy(self) -> CoarseCopy | None:
        """That of A, if this run has made it."""
        return coarse_copies().get(self._shifted)

    def coarsen(self, vectors: Floats) -> Floats:
        """`correlate` for one vector, by a pass that also makes the coarse copy."""
        assert isinstance(self._shifted, DenseDesign)
        copy = coarse_copies()[self._shifted] = CoarseCopy(self._shifted, vectors[0])
        return self._finish(self._shifted.remember(vectors, copy.product[None].copy()), vectors.sum(axis=1))

    def coarse_correlate(self, copy: CoarseCopy, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """About vectors @ Z, with `sizes` and `radii`: entry (k, j) is within sizes[k]*radii[j]."""
        correlations, sizes = copy.correlate(vectors)
        radii = self._transform.apply(self.layout.ordered(copy.radii))
        return self._finish(correlations, vectors.sum(axis=1), passes=0), sizes, radii

    def gram_runs(self, weights: Floats | None) -> GramRuns | None:
        is_plain = self.means is None and self.layout.order is None and self.raw_moments.scales() is None
        return self.raw.gram_runs(weights) if is_plain else None

    def columns(self, index: Indices) -> Packed:
        source, block = self.source(index), self._transform.block(index)
        packed = self._shifted.columns(source)
        if self._small_means is not None:
            packed = packed.centred(self._small_means[source])
        return packed if block is None else packed.mixed(block)

    @cached_property
    def norms(self) -> Floats:
        if self.layout.orthonormalize:
            return np.full(self.shape[1], self.total_weight**0.5)
        return self._transform.apply(self.raw_moments.lengths(self.raw_moments.measured))

    @cached_property
    def exact_norms(self) -> Floats:
        if not self.raw_moments.measured.is_rough:
            return self.norms
        return self._transform.apply(self.raw_moments.lengths(self.raw_moments.exact()))

    @cached_property
    def length_bound(self) -> float | None:
        if self.raw_moments.are_measured or self.layout.orthonormalize:
            return None
        copy = self.coarse_copy
        bound = self.raw.frobenius_norm() if copy is None else float(np.linalg.norm(copy.lengths))
        return bound and bound * float(self.row_weights.max()) ** 0.5

    def span(self, index: Indices, curvature: Curvature | None = None) -> Span:
        """Under the rows' own weights the last few are remembered."""
        if curvature is not None and curvature.root is not None:
            size = _ROOT_COPIES * 8 * len(index) * self.shape[0]
            budget().require(
                size, f"copies of the {len(index)} unpenalized columns", "give them a positive weight"
            )
            return Span.of_columns(curvature.root(self.columns(index).dense()))
        if curvature is not None:
            return self._find_span(index, curvature.weights)
        key = index.tobytes()
        span = self._spans.get(key) or self._find_span(index, None)
        self._spans = dict(list(self._spans.items())[-2:]) | {key: span}
        self._ranks[hash(key)] = span.rank
        return span

    def known_rank(self, index: Indices) -> int | None:
        """The numerical rank of Z[:, index], if their span was ever needed."""
        return self._ranks.get(hash(index.tobytes()))

    def _find_span(self, index: Indices, weights: Floats | None) -> Span:
        span = Span.of_gram(self.gram(index, weights)) if len(index) <= self.shape[0] else None
        row_weights = self.row_weights if weights is None else weights
        return span or Span.of_factor(self.blocks.factor(index, row_weights))

    def gram(self, index: Indices, weights: Floats | None = None, beside: float = 0) -> Floats:
        if self.summary is not None and weights is None:
            return self._summarized.gram(index)
        is_in_memory = self.memory_limit is None and not budget().is_limited
        if self.is_sparse and is_in_memory and weights is None:  # Our sparse products beat SciPy's.
            return self._gram_of_copy(index)
        return self.blocks.gram(index, self.weights if weights is None else weights, beside)

    @cached_property
    def whole_gram(self) -> Floats:
        everything = np.arange(self.shape[1])
        cells = self.raw.pass_cost if self.is_sparse else math.prod(self.shape)
        if (
            self.summary is not None
            or self.raw.memory_limit is not None
            or cells > 4 * TEMPORARY_CELLS
            or not budget().fits(16 * cells + 8 * len(everything) ** 2)
        ):
            return self.gram(everything)
        return self._gram_of_copy(everything)

    def _gram_of_copy(self, index: Indices) -> Floats:
        gram = np.empty((len(index), len(index)))
        columns = self.columns(index).weighted(self.weights, self.layout.centre)
        within_time(len(gram) * columns.cost / 2, extend_gram, columns, gram, 0, len(gram))
        return gram

    @cached_property
    def _summarized(self) -> Summarized:
        assert self.summary is not None
        return Summarized(self.raw, self.summary, self.layout, self._transform)

    @property
    def correlation_sizes(self) -> Floats:
        return self._summarized.correlation_sizes

    def summarized_products(self, index: Indices, values: Floats) -> tuple[Floats, Floats, Floats]:
        return self._summarized.products(index, values)
