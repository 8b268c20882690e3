"""The problem that a certificate says was solved."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.operator import Operator
from sparsefit.records import cached_property, record

_PER_RESPONSE = ("lambda", "alpha", "lambda_ratio", "l1_bound", "energy", "steps")


@record
class Statement:
    """`options` is the certificate's `problem.options`. `response` is n x q; labels are 0, 1, ...

    Its columns are responses that are fitted apart, or those of a joint fit, or Cox's time and event.
    `offset` is added to every fit. An exposure is given as its logarithm.

    A fit with several outputs has a column for each output and feature, one output after another. Under
    `joint` a group spans the outputs. Otherwise each output has a copy of the groups.

    If the problem `is_complex`, each response is two columns and two outputs, its real and its imaginary
    part, and a group spans them.
    """

    design: Operator
    response: Any
    row_weights: Floats
    options: dict[str, Any]
    offset: Floats | None = None
    strata: Indices | None = None  # each row's, from 0
    outputs: int | None = None  # None for one
    is_pursuit: bool = False
    is_complex: bool = False
    masks: Floats | None = None  # n x q, if each response has row weights of its own; those above are then 1

    @classmethod
    def of(cls, *fields: Any) -> Statement:
        """From fields whose `response`, which may be complex, and `outputs` are as callers have them."""
        given = cls(*fields)
        if not (given.design.is_complex or np.iscomplexobj(given.response)):
            return given
        parts = np.ascontiguousarray(given.response, np.complex128).view(np.float64)
        return replace(given, response=parts, outputs=2 * given.output_count, is_complex=True)

    @property
    def given_response(self) -> Any:
        """n x q, as callers have it."""
        return self.response.view(np.complex128) if self.is_complex else self.response

    @property
    def given_outputs(self) -> int | None:
        if not self.is_complex:
            return self.outputs
        return self.output_count // 2 if self.options["joint"] else None

    @property
    def response_count(self) -> int:
        return int(self.response.shape[1] // (1 + self.is_complex))

    def responses_apart(self, numbers: Any) -> Floats:
        """Each of these, of many, as a `fit_response`."""
        table = self.response.T.reshape(-1, *self.intercept_shape, len(self.response))
        return np.asarray(table[numbers], np.float64, order="C")

    def count_nonzeros(self, coefficients: Floats) -> Indices:
        """For each row of coefficients. A complex one counts once."""
        is_used = coefficients != 0
        if self.is_complex:
            is_used = is_used.reshape(-1, 2, self.design.shape[1]).any(axis=1).reshape(len(is_used), -1)
        counts: Indices = np.count_nonzero(is_used, axis=1)
        return counts

    def spanning(self, features: Indices) -> Indices:
        """The columns of one response that span what these features do."""
        return np.append(features, features + self.design.shape[1]) if self.design.is_complex else features

    @cached_property
    def for_each(self) -> dict[str, Any]:
        """The options that have a value for each response."""
        listed = (name for name in _PER_RESPONSE if np.iterable(self.options.get(name)))
        return {name: np.asarray(self.options[name]) for name in listed}

    def for_responses(self, numbers: Indices) -> Statement:
        """With their own options and weights: for several, a vector of each option and a table."""
        if self.masks is None and not self.for_each:
            return self
        own = numbers if len(numbers) > 1 else numbers[0]
        options = self.options | {name: values[own] for name, values in self.for_each.items()}
        part = replace(self, options=options)
        if self.masks is None:
            return part
        weights = np.ascontiguousarray(self.masks[:, own])
        return replace(part, row_weights=weights, masks=weights if len(numbers) > 1 else None)

    @property
    def needs_lengths(self) -> bool:
        """Whether the columns' lengths are part of the problem, and not only the scale of its rounding."""
        return bool(self.is_pursuit or self.options["standardize"] or self.options["orthonormalize"])

    @property
    def bounds_energy(self) -> bool:
        """To a pursuit, an energy is only a place to stop."""
        return self.options["energy"] is not None and not self.is_pursuit

    @property
    def bounds_norm(self) -> bool:
        return self.options["l1_bound"] is not None

    @property
    def has_corners(self) -> bool:
        """Whether the penalty holds coefficients at exactly zero, as a smooth one does not."""
        return not self.options["smooth"]

    @property
    def stratum_of(self) -> Indices:
        return np.zeros(self.design.shape[0], np.int64) if self.strata is None else self.strata

    @property
    def single(self) -> Statement:
        """The columns and groups of one output, which are the features and their groups."""
        return self if self.outputs is None else replace(self, outputs=None)

    @property
    def output_count(self) -> int:
        return self.outputs or 1

    @property
    def intercept_shape(self) -> tuple[int, ...]:
        return () if self.outputs is None else (self.outputs,)

    @property
    def width(self) -> int:
        return self.output_count * self.design.shape[1]

    @property
    def fit_response(self) -> Floats:
        """That of one fit: a vector, or a row for each of its columns."""
        columns = self.response.T
        return np.array(columns[0] if len(columns) == 1 else columns, np.float64, order="C")

    @property
    def feature_of(self) -> Indices:
        return np.arange(self.width) % self.design.shape[1]

    @property
    def _group_copies(self) -> int:
        return 1 if self.options["joint"] or self.is_complex else self.output_count

    @property
    def has_groups(self) -> bool:
        return self.options["groups"] is not None or self._group_copies < self.output_count

    @cached_property
    def group_of(self) -> Indices:
        """Each column's group, from 0."""
        groups = self.options["groups"]
        numbers = np.arange(self.design.shape[1]) if groups is None else np.array(groups, np.int64) - 1
        copies = np.arange(self.output_count) % self._group_copies
        return np.add.outer(copies * (numbers.max() + 1), numbers).ravel()

    @cached_property
    def group_weights(self) -> Floats:
        weights = self.options["weights"]
        if weights is None:
            return np.ones(self.group_of.max() + 1)
        return np.tile(list(map(float, weights)), self._group_copies)

    @cached_property
    def threshold_weights(self) -> Floats:
        """Each group's threshold over lambda."""
        weights = self.group_weights
        return np.multiply(weights, self.options["l1_ratio"], out=weights.copy(), where=np.isfinite(weights))

    def ridges(self, lambdas: Floats | float) -> Floats:
        """Each group's, along a last axis. A weight of 0 frees a group, but in results of format 1."""
        has_ridge = (self.group_weights > 0) | self.options["ridge_on_unweighted"]
        strengths = self.options["ridge"] + (1 - self.options["l1_ratio"]) * np.asarray(lambdas, np.float64)
        return np.where(has_ridge, strengths[..., None], 0.0)

    @cached_property
    def l1s(self) -> Floats:
        """Each group's. Only those of the `unpenalized` columns are free of it."""
        l1s = np.full(len(self.group_weights), float(self.options["l1"]))
        features = np.array(self.options["unpenalized"] or [], np.int64) - 1
        l1s[self.by_output(self.group_of)[..., features]] = 0.0
        return l1s

    @cached_property
    def members(self) -> list[Indices]:
        order, starts = self._runs
        return np.split(order, starts[1:])

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.group_of, kind="stable")
        return order, np.searchsorted(self.group_of[order], np.arange(len(self.group_weights)))

    def by_group(self, combine: np.ufunc, values: Floats) -> Floats:
        """Reduce the last axis group by group; `np.hypot` on magnitudes gives Euclidean norms."""
        if not self.has_groups:
            return values
        order, starts = self._runs
        return combine.reduceat(values[..., order], starts, axis=-1)

    def by_output(self, table: Any) -> Any:
        """Split the last axis, of columns, into outputs and features. With one output it stays whole."""
        return table.reshape(*table.shape[:-1], *self.intercept_shape, self.design.shape[1])

    def in_every_output(self, groups: Mask) -> Mask:
        """For each of the features' groups, whether all its copies are among these."""
        return np.asarray(groups.reshape(self._group_copies, -1).all(axis=0))

    def spectral_bounds(self, lengths: Floats) -> Floats:
        """For each group, a bound on the norm of columns with these lengths. Outputs add nothing to it."""
        return np.tile(self.single.by_group(np.hypot, lengths[: self.design.shape[1]]), self._group_copies)

    def free_columns(self, lam: float) -> Indices:
        """The columns that nothing penalizes."""
        weights = self.group_weights
        is_free = np.isfinite(weights) & ((weights == 0) | (lam == 0)) & (self.ridges(lam) + self.l1s == 0)
        return np.flatnonzero(is_free[self.group_of])
