"""What the solvers ask of their matrix Z, whether it has one output or several."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.accurate import centred
from sparsefit.design.layout import Layout
from sparsefit.design.operator import Operator
from sparsefit.design.span import Span
from sparsefit.design.statistics import Summary
from sparsefit.losses.curvature import Curvature
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.design.orthonormal import Orthonormalizer
    from sparsefit.design.standardized import Standardized


class View(Operator):
    """Z is made from the input's matrix A, which is `raw`, and is never formed.

    Every `index` is a list of whole groups in Z's order. Gram matrices, norms and residual products carry the
    row `weights`; `correlate` does not.
    """

    raw: Operator
    weights: Floats | None
    total_weight: float  # of one output's rows
    layout: Layout
    summary: Summary | None
    orthonormalizer: Orthonormalizer | None = None
    held_bytes = 0  # in orthonormal columns
    intercept_shape: tuple[int, ...] = ()

    @property
    @abstractmethod
    def single(self) -> Standardized:
        """The matrix of one output."""

    @property
    def reads(self) -> int:
        return self.raw.reads

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(self.shape[0]) if self.weights is None else self.weights

    @abstractmethod
    def source(self, index: Indices) -> Indices:
        """Where the coefficients of these columns of Z are written out."""

    @abstractmethod
    def to_input_units(self, index: Indices, values: Floats) -> Floats:
        """The coefficients at `source(index)` that give the same fit."""

    @abstractmethod
    def from_input_units(self, coefficients: Floats) -> Floats:
        """The coefficients on all of Z that give the fit of these on A, as far as Z can."""

    @abstractmethod
    def offsets(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        """Each row's m'b, which centring moves into the intercept, and its rounding scale sum |m_j b_j|."""

    @abstractmethod
    def constants(self, intercepts: Floats) -> Floats:
        """What intercepts add to the fit, as a table that broadcasts with it."""

    @abstractmethod
    def written_fit(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        """A b for one point as it is written out: rounded, and the error of that."""

    def centred_fit(self, fit: Floats, error: Floats) -> Floats:
        """Their sum, less each output's mean if Z is centred."""
        if not self.layout.centre:
            return fit + error
        height = self.raw.shape[0]
        return centred(fit.reshape(-1, height), error.reshape(-1, height), self.row_weights[:height]).ravel()

    @abstractmethod
    def fresh_products(
        self, index: Indices, values: Floats, responses: Floats, packed: Any = None
    ) -> tuple[Floats, Floats]:
        """sum w*r^2 and Z'(w*r) for each residual r = response - Z b. `packed` is Z[:, index], if at hand."""

    @abstractmethod
    def summarized_products(self, index: Indices, values: Floats) -> tuple[Floats, Floats, Floats]:
        """`fresh_products` for the summary's responses, with no pass, and s = |y| + sum |b_j|*size_j.

        The rows of `values` take the responses in turn. With g the summary's rounding, an energy errs by at
        most g*s^2, and correlation j by g*s*correlation_sizes[j].
        """

    @property
    @abstractmethod
    def correlation_sizes(self) -> Floats:
        """The lengths that scale the summary's rounding."""

    @property
    @abstractmethod
    def norms(self) -> Floats:
        """Every column's length. After orthonormalizing it is a bound, and without entries an estimate."""

    @property
    @abstractmethod
    def exact_norms(self) -> Floats:
        """The same, and never an estimate."""

    @property
    def length_bound(self) -> float | None:
        """No group is longer. None if `norms` need no pass, or nothing would be quicker than theirs."""
        return None

    @abstractmethod
    def gram(self, index: Indices, weights: Floats | None = None, beside: float = 0) -> Floats:
        """Z[:, index]' W Z[:, index]. Other `weights` than the rows' own also give the centre.

        The caller holds `beside` bytes meanwhile.
        """

    @cached_property
    def whole_gram(self) -> Floats:
        return self.gram(np.arange(self.shape[1]))

    @abstractmethod
    def span(self, index: Indices, curvature: Curvature | None = None) -> Span:
        """The span of Z[:, index]."""
