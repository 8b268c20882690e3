"""The matrix that the solvers see, Z = (A - 1 m') T, without forming it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, LONGEST, SHORTEST, Floats, Indices, Mask
from sparsefit.design.accurate import accurate_product, centred
from sparsefit.design.coarse import CoarseCopy, coarse_copies
from sparsefit.design.dense import DenseDesign
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import TEMPORARY_CELLS, budget, formed_bytes, setting_aside
from sparsefit.design.operator import GramRuns, Moments, Operator, Result
from sparsefit.design.packed import Packed, extend_gram, in_panels
from sparsefit.design.span import Span, triangular_factors
from sparsefit.design.statistics import Summary, summarize, summarizing_bytes
from sparsefit.design.storage import refuse_entries
from sparsefit.design.transform import Transform
from sparsefit.losses.curvature import Curvature
from sparsefit.records import cached_property, record
from sparsefit.threads.deadline import within_time

if TYPE_CHECKING:
    from sparsefit.design.orthonormal import Orthonormalizer

# A column whose mean is more standard deviations from zero than this is centred entry by entry.
_FAR_OFF_CENTRE = 8
_ROOT_COPIES = 4  # of columns, to multiply them by the root of a Hessian and factor that
_STRIP_CELLS = 1 << 19


@record
class Layout:
    """What to do to the columns. `order` lists them group by group; `starts` and `excluded` follow it."""

    centre: bool = False
    standardize: bool = False
    orthonormalize: bool = False
    order: Indices | None = None
    starts: Indices | None = None
    excluded: Mask | None = None


def _in_strips(
    function: Callable[..., Result],
    merge: Callable[[Result, Result], Result],
    source: Indices,
    origins: Floats,
    transform: Transform,
    height: int,
    block: Any,
    *vectors: Floats,
) -> Result:
    columns = block[:, source].tocsr() if is_sparse(block) else block[:, source]

    def run(top: int) -> Result:
        strip = columns[top : top + height]
        table = transform.apply((strip.toarray() if is_sparse(strip) else strip) - origins).T
        return function(table, *(vector[..., top : top + height] for vector in vectors))

    return reduce(merge, map(run, range(0, max(block.shape[0], 1), height)))


class Standardized(Operator):
    """T reorders the columns so that groups are contiguous, then scales each column or mixes each group.

    A column that is excluded, or constant under centring, gets scale 0. Every `index` is a list of whole
    groups in Z's order. Gram matrices, norms and residual products carry the row weights.
    """

    intercept_shape: tuple[int, ...] = ()

    def __init__(
        self, raw: Operator, weights: Floats | None, layout: Layout, summary: Summary | None = None
    ) -> None:
        self.raw, self.weights, self.layout, self.summary = raw, weights, layout, summary
        self.shape, self.pass_cost = raw.shape, raw.pass_cost
        self.is_sparse, self.memory_limit = raw.is_sparse, raw.memory_limit
        self.total_weight = float(raw.shape[0] if weights is None else weights.sum())
        self._products = 0
        self.held_bytes = 0  # in orthonormal columns
        self.means: Floats | None = None
        # `_shifted` is A less the large means, and `_small_means` are the rest, applied to its products.
        self._shifted = raw
        self._small_means: Floats | None = None
        if layout.centre:
            moments = self._moments
            self.means = moments.means
            far = np.abs(moments.means) > _FAR_OFF_CENTRE * np.sqrt(moments.squares / moments.weight)
            far &= moments.spreads > 0
            if far.any():
                self._shifted = raw.shifted(np.where(far, moments.means, 0.0))
            self._small_means = np.where(far, 0.0, moments.means)
        # `_blocks` is A for the operations that centre its rows themselves, about `_origins`.
        self._blocks, self._origins = raw, self.means
        self.orthonormalizer: Orthonormalizer | None = None
        # `_transform` takes coefficients on Z to the columns of `_shifted`, and `_to_input` to those of A.
        self._to_input = self._transform = Transform(self._find_scales())
        if layout.orthonormalize:
            self._orthonormalize()
        self._spans: dict[bytes, Span] = {}
        self._ranks: dict[int, int] = {}

    @property
    def reads(self) -> int:
        return self.raw.reads

    def passes(self, of_folds: int = 0) -> int:
        """The passes over the matrix so far. Files count those `of_folds` themselves."""
        return self.reads or self._products + (self.summary is not None) + of_folds

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(self.shape[0]) if self.weights is None else self.weights

    @cached_property
    def _moments(self) -> Moments:
        """Centred if the layout centres or standardizes, as a summary then is too."""
        if self.summary is None:
            self._products += 1
            layout = self.layout
            measure = (
                self.raw.moments if layout.standardize or layout.orthonormalize else self.raw.rough_moments
            )
            moments = measure(self.row_weights, layout.centre or layout.standardize)
        else:
            summary, columns = self.summary, slice(self.shape[1])
            squares = np.maximum(summary.scatter.diagonal()[columns], 0.0)
            moments = Moments(summary.weight, summary.means[columns], squares, summary.sizes[columns])
        moments = self._for_scaling(moments)
        lengths = np.sqrt(moments.squares)
        usable = (lengths < LONGEST) & ((lengths > SHORTEST) | (moments.spreads == 0))
        if not (usable & (np.abs(moments.means) < LONGEST)).all():
            refuse_entries(self.raw)
        return moments

    def _for_scaling(self, moments: Moments) -> Moments:
        """The moments by which columns are scaled. Columns that must share a scale pool theirs."""
        return moments

    def _varying(self, moments: Moments) -> Mask:
        """Scaling a column that varies by rounding alone would turn that rounding into a feature."""
        return np.sqrt(moments.squares / moments.weight) > 16 * EPSILON * np.abs(moments.means)

    @property
    def column_moments(self) -> Moments:
        """Those of A, which are about zero unless it `has_centred_moments`."""
        return self._moments

    @property
    def has_centred_moments(self) -> bool:
        return self.layout.centre or self.layout.standardize

    def constant_columns(self) -> Indices:
        """Those of A. Data on disk is spared a pass, so uncentred it gives only its columns of zeros."""
        moments = self._moments
        if not self.has_centred_moments and self.memory_limit is None:
            moments = self._for_scaling(self.raw.moments(self.row_weights))
        return np.flatnonzero(~self._varying(moments))

    def indicator_weights(self) -> Floats:
        """sum(w*a^2) for each column a of A, which for an indicator is the weight of its rows."""
        moments = self._moments
        weights: Floats = moments.squares + moments.weight * moments.means**2
        return np.rint(weights) if self.weights is None else weights

    def _find_scales(self) -> Floats | None:
        layout = self.layout
        if not (layout.centre or layout.standardize) and layout.excluded is None:
            return None
        scales = np.ones(self.shape[1])
        if layout.centre or layout.standardize:
            moments = self._moments
            deviations = np.sqrt(moments.squares / moments.weight)
            varies = self._varying(moments)
            if layout.standardize:
                np.divide(1.0, deviations, out=scales, where=varies)
            if layout.centre:
                scales[~varies if layout.orthonormalize else moments.spreads == 0] = 0.0
            scales = self._ordered(scales)
        if layout.excluded is not None:
            scales[layout.excluded] = 0.0
        return None if (scales == 1).all() else scales

    def _orthonormalize(self) -> None:
        from sparsefit.design.orthonormal import Orthonormalizer

        assert self.layout.starts is not None and self.means is not None and self._small_means is not None
        source = self.source(np.arange(self.shape[1]))
        used = self._transform.apply(np.ones(self.shape[1])) != 0
        bases = Orthonormalizer(self.raw, self.row_weights, self._moments, source, self.layout.starts, used)
        self.orthonormalizer = bases
        self._products += bases.passes
        self._to_input = self._transform = Transform(bases.transform())
        if not bases.formed:
            return
        replaced = source[np.concatenate([bases.members(group) for group in bases.formed])]
        self.held_bytes = formed_bytes(len(replaced), self.shape[0])
        table = np.concatenate(list(bases.formed.values()))
        self._shifted = self._shifted.replaced(replaced, table)
        self._blocks = self.raw.replaced(replaced, table)
        self._origins = self.means.copy()
        self._origins[replaced] = self._small_means[replaced] = 0.0
        self._transform = Transform(bases.transform(replaced=True))
        # A summary is of the columns that were replaced.
        self.summary = None

    def source(self, index: Indices) -> Indices:
        """The columns of A behind these columns of Z."""
        return index if self.layout.order is None else self.layout.order[index]

    def _ordered(self, table: Floats) -> Floats:
        return table if self.layout.order is None else table.take(self.layout.order, axis=-1)

    def to_input_units(self, index: Indices, values: Floats) -> Floats:
        """The coefficients on A[:, source(index)] that give the same fit."""
        return self._to_input.apply(values, index, transpose=True)

    def from_input_units(self, coefficients: Floats) -> Floats:
        """The coefficients on all of Z that give the fit of these on A, as far as Z can."""
        values = self._ordered(coefficients)
        if self.orthonormalizer is not None:
            return self.orthonormalizer.coordinates(values)
        scales = self._to_input.block()
        if scales is None:
            return values
        return np.divide(values, scales, out=np.zeros_like(values), where=scales != 0)

    def offsets(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        """m'b for each row, which centring moves into the intercept, and sum |m_j b_j|, its rounding
        scale."""
        if self.means is None:
            return np.zeros(len(values)), np.zeros(len(values))
        means, values = self.means[self.source(index)], self.to_input_units(index, values)
        return values @ means, np.abs(values) @ np.abs(means)

    def constants(self, intercepts: Floats) -> Floats:
        """What intercepts add to the fit, as a table that broadcasts with it."""
        return intercepts[..., None]

    def written_fit(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        """A b for one point as it is written out: rounded, and the error of that."""
        fit, error = accurate_product(self.raw, self.source(index), self.to_input_units(index, values))
        return fit[0], error[0]

    def centred_fit(self, fit: Floats, error: Floats) -> Floats:
        """Their sum, less each output's mean if Z is centred."""
        if not self.layout.centre:
            return fit + error
        height = self.raw.shape[0]
        return centred(fit.reshape(-1, height), error.reshape(-1, height), self.row_weights[:height]).ravel()

    def _in_raw_terms(self, index: Indices, values: Floats) -> tuple[Indices, Floats, Floats]:
        source, values = self.source(index), self._transform.apply(values, index, transpose=True)
        return (
            source,
            values,
            np.zeros(len(values)) if self._small_means is None else -values @ self._small_means[source],
        )

    def _finish(self, correlations: Floats, sums: Floats, passes: int = 1) -> Floats:
        self._products += passes
        if self._small_means is not None:
            correlations -= sums[:, None] * self._small_means
        return self._transform.apply(self._ordered(correlations))

    def multiply(self, index: Indices, values: Floats) -> Floats:
        source, values, intercepts = self._in_raw_terms(index, values)
        return self._shifted.multiply(source, values) + intercepts[:, None]

    def correlate(self, vectors: Floats) -> Floats:
        """vectors @ Z, with no weights."""
        return self._finish(self._shifted.correlate(vectors), vectors.sum(axis=1))

    def fresh_products(
        self, index: Indices, values: Floats, responses: Floats, packed: Packed | None = None
    ) -> tuple[Floats, Floats]:
        """sum w*r^2 and Z'(w*r) for each fresh residual r = response - Z b. `packed` is Z[:, index] if
        at hand."""
        if packed is None:
            products = self._shifted.residual_products(
                *self._in_raw_terms(index, values), responses, self.weights
            )
        else:
            products = self._shifted.products_of(packed.multiply(values), responses, self.weights)
        energies, sums, correlations = products
        return energies, self._finish(correlations, sums)

    def correlate_columns(self, vectors: Floats, index: Indices) -> Floats:
        """vectors @ Z[:, index], from a few columns at a time."""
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
        whole = packed.extended(
            len(index), lambda part: self.columns(index[part]).dense(), self.raw.picking_cost
        )
        return whole, whole.after(len(packed.table))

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
        radii = self._transform.apply(self._ordered(copy.radii))
        return self._finish(correlations, vectors.sum(axis=1), passes=0), sizes, radii

    def gram_runs(self, weights: Floats | None) -> GramRuns | None:
        is_plain = self.means is None and self.layout.order is None and self._find_scales() is None
        return self.raw.gram_runs(weights) if is_plain else None

    def columns(self, index: Indices) -> Packed:
        source, block = self.source(index), self._transform.block(index)
        packed = self._shifted.columns(source)
        if self._small_means is not None:
            packed = packed.centred(self._small_means[source])
        return packed if block is None else packed.mixed(block)

    @cached_property
    def norms(self) -> Floats:
        """Every column's length. After orthonormalizing it is a bound, and without entries an estimate."""
        if self.layout.orthonormalize:
            return np.full(self.shape[1], self.total_weight**0.5)
        return self._norms_from(self._moments)

    @cached_property
    def length_bound(self) -> float | None:
        """No group is longer. None if `norms` need no pass, or nothing would be quicker than theirs."""
        if "_moments" in vars(self) or self.layout.orthonormalize:
            return None
        copy = self.coarse_copy
        bound = self.raw.frobenius_norm() if copy is None else float(np.linalg.norm(copy.lengths))
        return bound and bound * float(self.row_weights.max()) ** 0.5

    @cached_property
    def exact_norms(self) -> Floats:
        if not self._moments.is_rough:
            return self.norms
        return self._norms_from(self._for_scaling(self.raw.moments(self.row_weights, self.layout.centre)))

    def _norms_from(self, moments: Moments) -> Floats:
        means = 0.0 if self.layout.centre else moments.means * moments.weight**0.5
        return self._transform.apply(self._ordered(np.hypot(np.sqrt(moments.squares), means)))

    def span(self, index: Indices, curvature: Curvature | None = None) -> Span:
        """The span of Z[:, index]. Under the rows' own weights the last few are remembered."""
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
        if span is not None:
            return span
        self._products += 1
        origins = np.zeros(self.shape[1]) if self._origins is None else self._origins
        weights = self.row_weights if weights is None else weights
        factor = triangular_factors(self._blocks, [self.source(index)], origins, weights, self.layout.centre)[
            0
        ]
        if not np.isfinite(factor).all():
            refuse_entries(self.raw)
        return Span.of_factor(self._transform.apply(factor, index))

    def reduce_columns(
        self,
        index: Indices,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Floats,
    ) -> Result:
        """As `reduce`, for a function of dense strips of Z[:, index], each column of which is a row."""
        self._products += 1
        source, height = self.source(index), max(budget().temporary_lines(len(index), _STRIP_CELLS), 16)
        origins = np.zeros(len(index)) if self._origins is None else self._origins[source]
        on_block = partial(
            _in_strips, function, merge, source, origins, Transform(self._transform.block(index)), height
        )
        return self._blocks.narrowed(source).reduce(on_block, merge, *vectors, height=height)

    def gram(self, index: Indices, weights: Floats | None = None, beside: float = 0) -> Floats:
        """Z[:, index]' W Z[:, index]. Other `weights` than the rows' own also give the centre.

        The caller holds `beside` bytes meanwhile.
        """
        source, centre = self.source(index), self.layout.centre
        if self.summary is not None and weights is None:
            products = self.products[np.ix_(source, source)]
        else:
            self._products += 1
            weights = self.weights if weights is None else weights
            if not (budget().is_remote or budget().fits(beside + summarizing_bytes(len(index)))):
                from sparsefit.design.streamed_gram import streamed_gram

                weights = self.row_weights if weights is None else weights
                return streamed_gram(self._blocks, source, weights, centre, self._transform, index)
            with setting_aside(beside):
                no_responses = np.empty((0, self.shape[0]))
                products = summarize(self._blocks, no_responses, weights, centre, source)[0].scatter
        return np.ascontiguousarray(self._transform.apply(self._transform.apply(products, index).T, index))

    @cached_property
    def products(self) -> Floats:
        """The summary's Gram matrix of [A Y], centred only if Z is."""
        assert self.summary is not None
        summary = self.summary
        if not np.isfinite(summary.scatter).all():
            refuse_entries(self.raw)
        if self.layout.centre or not summary.means.any():
            return summary.scatter
        return summary.scatter + summary.weight * np.outer(summary.means, summary.means)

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
        gram = np.empty((len(everything), len(everything)))
        columns = self.columns(everything).weighted(self.weights, self.layout.centre)
        within_time(len(gram) * columns.cost / 2, extend_gram, columns, gram, 0, len(gram))
        return gram

    @cached_property
    def summary_sizes(self) -> Floats:
        """The lengths that scale the summary's rounding: one for each column of [A Y]."""
        assert self.summary is not None
        uncentred = 0.0 if self.layout.centre else self.summary.weight * self.summary.means**2
        return np.sqrt(self.summary.sizes + uncentred)

    @cached_property
    def correlation_sizes(self) -> Floats:
        """The same for the columns of Z."""
        sizes, transform = self._ordered(self.summary_sizes[: self.shape[1]]), self._transform.block()
        return (
            sizes
            if transform is None
            else sizes * transform
            if transform.ndim == 1
            else sizes @ abs(transform)
        )

    def summarized_products(self, index: Indices, values: Floats) -> tuple[Floats, Floats, Floats]:
        """`fresh_products` for the summary's responses, with no pass, and s = |y| + sum |b_j|*size_j.

        The rows of `values` take the responses in turn. With g the summary's rounding, an energy errs by at
        most g*s^2, and correlation j by g*s*correlation_sizes[j].
        """
        width, points = self.shape[1], np.arange(len(values))
        whole = np.zeros((len(values), len(self.products)))
        whole[:, self.source(index)] = -self.to_input_units(index, values)
        whole[points, width + points % (len(self.products) - width)] = 1.0
        products = whole @ self.products
        correlations = np.ascontiguousarray(self._transform.apply(self._ordered(products[:, :width])))
        return np.maximum(np.vecdot(products, whole), 0.0), correlations, np.abs(whole) @ self.summary_sizes
