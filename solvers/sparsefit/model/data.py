"""The inputs of a fit, and the problem that they pose."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, from_pairs, to_pairs
from sparsefit.design.in_memory import is_complex, number_array, real_array
from sparsefit.design.layout import Layout
from sparsefit.design.operator import Operator
from sparsefit.design.plan import Plan, plan
from sparsefit.design.standardized import Standardized
from sparsefit.design.statistics import Summary, summarize
from sparsefit.errors import InputError
from sparsefit.forms import PENALIZED, EnergyBound, Form, NormBound
from sparsefit.losses import LOSSES
from sparsefit.losses.base import Loss, Targets
from sparsefit.losses.squared import without_offset
from sparsefit.model.groups import Partition, partition
from sparsefit.model.offset import offset_of
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem, with_complex_outputs, with_outputs
from sparsefit.model.response import checked_response, count_outputs, numbered_strata
from sparsefit.options import Options, flag
from sparsefit.records import record
from sparsefit.threads.deadline import OutOfTime


def _standardized(raw: Operator) -> type[Standardized]:
    if not raw.is_complex:
        return Standardized
    from sparsefit.design.complex_outputs import StandardizedParts

    return StandardizedParts


def _require_one_for_each(options: Options, count: int) -> None:
    """`count` is that of the responses that are fitted apart."""
    for name, values in options.for_each.items():
        if len(values) != count:
            what = f"{count} responses. Give one, or one for each" if count > 1 else "one fit. Give one"
            raise InputError(f"{flag(name)} has {len(values)} values for {what}.")


def form_of(options: Options) -> Form:
    if options.energy is not None and options.bounds_energy:
        return EnergyBound(options.energy)
    return PENALIZED if options.l1_bound is None else NormBound(options.l1_bound)


@record
class Data:
    """The inputs of a fit, checked against each other. `response` is n x q; labels are 0, 1, ...

    Its columns are `many` responses that are fitted apart, or else the one response of one fit.
    If the matrix or the response is complex, `response` is, and each of its columns is two real `outputs`.
    """

    raw: Operator
    response: Any
    many: bool
    weights: Floats | None
    groups: Partition
    options: Options
    labels: list[Any] | None
    offset: Floats | None
    exposure: Floats | None  # as it was given, if the offset is its logarithm
    outputs: int | None = None  # None for one
    strata: Indices | None = None
    stratum_labels: Any = None  # what 0, 1, ... in `strata` stand for
    has_reversed_labels: bool = False  # from sorted order, by `positive_label`
    masks: Floats | None = None  # in place of `weights`, a column of them for each of many responses
    first_response: int = 0  # the place of the first column among all the responses, if this is a `part`

    @property
    def given_weights(self) -> Floats | None:
        return self.weights if self.masks is None else self.masks

    @property
    def has_several_responses(self) -> bool:
        """Whether more than one is fitted apart. A lone column is one response, even if it is `many`."""
        return bool(self.many and self.response.shape[1] > 1)

    @property
    def loss_kind(self) -> type[Loss]:
        return LOSSES[self.options.loss]

    @property
    def is_complex(self) -> bool:
        return is_complex(self.response)

    @property
    def shown_outputs(self) -> int | None:
        """The outputs as callers count them, for whom a complex one is not two."""
        if not self.is_complex:
            return self.outputs
        return self.response.shape[1] if self.options.joint else None

    def given_numbers(self, values: Any, name: str) -> Any:
        """A caller's coefficients or intercepts, in a new array of the response's kind."""
        if self.is_complex:
            return np.array(number_array(values, name), np.complex128)
        return np.array(real_array(values, name), np.float64)

    def shown(self, coefficients: Floats) -> Any:
        """One point's coefficients, in the shape and type that callers have."""
        table = coefficients.reshape(self.outputs or 1, -1)
        table = from_pairs(table) if self.is_complex else table
        return table[0] if self.shown_outputs is None else table

    @classmethod
    def of(cls, raw: Operator, response: Any, options: Options, grouped: bool) -> Data:
        height, width = raw.shape
        checked = checked_response(response, options, raw.shape)
        offset = offset_of(options.offset, options.exposure, height)
        exposure = None if options.exposure is None else np.asarray(options.exposure, np.float64)
        groups = partition(options, width, grouped)
        outputs = count_outputs(checked, options)
        stratum_labels, strata = numbered_strata(options.strata, height)
        many = checked.values.ndim == 2 and outputs is None and not LOSSES[options.loss].response_names
        table = checked.values.reshape(height, -1)
        if raw.is_complex or is_complex(table):
            from sparsefit.model.complex_data import check_complex_options, complex_response

            check_complex_options(options)
            table, outputs = complex_response(table), 2 * (outputs or 1)
        _require_one_for_each(options, table.shape[1] if many else 1)
        return cls(
            raw,
            table,
            many,
            checked.weights,
            groups,
            options,
            checked.labels,
            offset,
            exposure,
            outputs,
            strata,
            stratum_labels,
            masks=checked.masks,
        )

    def targets(self, first: int = 0, end: int = 1) -> Targets:
        columns = self.response[:, first:end] if self.many else self.response
        return Targets(
            np.ascontiguousarray(to_pairs(columns.T) if self.is_complex else columns.T, dtype=np.float64),
            self.weights,
            self.offset,
            self.options.fits_intercept,
            self.first_response + first if self.many or (self.outputs and self.labels is None) else None,
            self.outputs,
            self.loss_kind.response_names,
            self.labels or (),
            self.strata,
            self.options.ties,
            self.is_complex,
        )

    def loss(self, first: int = 0, end: int = 1) -> Loss:
        return self.loss_kind(self.targets(first, end), self.options.loss_parameter)

    def summarized_responses(self) -> Floats:
        return without_offset(self.targets())

    def plan(self, solves: int = 1, folds: int = 1) -> Plan:
        responses = self.response.shape[1] if self.many else 0
        return plan(self.raw.parts, self.loss_kind.is_quadratic, solves, responses, folds, self.outputs)

    def summaries(self, folds: Indices | None = None) -> dict[int, Summary]:
        """By fold, or all under 0. Empty if time runs out."""
        self.targets().require_finite()
        centre = self.options.fits_intercept or self.options.standardize
        try:
            return summarize(self.raw.parts, self.summarized_responses(), self.weights, centre, folds=folds)
        except OutOfTime:
            return {}

    def _layout(self) -> Layout:
        options, groups = self.options, self.groups
        changes = options.absorbs_constants, options.standardize, options.orthonormalize
        return Layout(*changes, groups.order, groups.starts, groups.excluded_columns)

    def _penalty(self, share: float) -> Penalty:
        options, groups = self.options, self.groups
        return Penalty(
            groups.starts,
            groups.finite_weights,
            groups.ridges(share * options.ridge),
            groups.l1s(share * options.l1),
            options.positive,
            options.smooth,
            options.delta,
            options.l1_ratio,
        )

    def problem(
        self, solves: int = 1, summary: Summary | None = None, share: float = 1.0, chosen: Plan | None = None
    ) -> Problem:
        """The problem of the first response. In a fold, `share` of the total weight scales the penalty."""
        chosen = chosen or self.plan(solves)
        if chosen.summarizes and summary is None:
            summary = self.summaries().get(0)
        design = _standardized(self.raw)(self.raw, self.weights, self._layout(), summary)
        if chosen.summarizes and design.summary is None:
            # It was late, or is of other columns.
            chosen = replace(chosen, summarizes=False, keeps_gram=False)
        problem = Problem(design, self.loss(), self._penalty(share), form_of(self.options), chosen)
        if self.outputs is None:
            return problem
        if self.raw.is_complex:
            return with_complex_outputs(problem, self.outputs)
        return with_outputs(problem, self.outputs, self.options.joint or self.is_complex)

    def part(self, first: int, end: int) -> Data:
        """Some of many responses, with their own options. One alone has its mask for its `weights`."""
        weights, masks = self.weights, None if self.masks is None else self.masks[:, first:end]
        if masks is not None and end - first == 1:
            weights = np.ascontiguousarray(masks[:, 0])
        return replace(
            self,
            response=self.response[:, first:end],
            options=self.options.for_responses(first, end),
            weights=weights,
            masks=masks,
            first_response=self.first_response + first,
        )
