"""A checked problem: the matrix as the solvers see it, a loss, a penalty and the form that joins them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Records, from_pairs, to_pairs
from sparsefit.design.in_memory import is_complex, is_sparse, label_array, number_array, real_array
from sparsefit.design.layout import Layout
from sparsefit.design.operator import Operator
from sparsefit.design.plan import Plan, plan
from sparsefit.design.standardized import Standardized
from sparsefit.design.statistics import Summary, summarize
from sparsefit.design.view import View
from sparsefit.errors import InputError
from sparsefit.forms import PENALIZED, EnergyBound, Form, NormBound
from sparsefit.losses import LOSSES
from sparsefit.losses.base import Loss, Targets
from sparsefit.losses.squared import without_offset
from sparsefit.model.groups import Partition, checked_weights, partition
from sparsefit.model.masks import checked_masks, with_unseen_filled
from sparsefit.model.offset import offset_of
from sparsefit.model.penalty import Penalty
from sparsefit.options import Options, flag
from sparsefit.records import record
from sparsefit.solutions import Solutions, SparseRows, join_records
from sparsefit.threads.deadline import OutOfTime

MANY = 100  # the number of solves that stands for a path or a cross-validation


@record
class Separation:
    """Adding any multiple of `direction`, on these columns of A, and of `intercepts` lowers the loss.

    Both have a row for each output, even if there is only one.
    """

    columns: Indices
    direction: Floats
    intercepts: Floats


@dataclass(eq=False, repr=False)
class Findings:
    """What solving has learned of a problem, beside its solutions."""

    # By whether lambda is above 0, which settles the columns that are unpenalized.
    separations: dict[bool, Separation | None] = field(default_factory=dict)
    # False if the unpenalized columns have no best fit, or time ran out before it was found.
    has_lambda_max: bool = True
    # Of many responses, noted as each is posed, since that takes a copy of it.
    null_deviances: Floats | None = None
    # Those of each fold or response, numbered from 0.
    parts: dict[int, Findings] = field(default_factory=dict)

    def part(self, number: int) -> Findings:
        return self.parts.setdefault(number, Findings())

    def first_separation(self) -> tuple[int | None, Separation] | None:
        """With the number of its part, or None if it is the whole problem's."""
        for number, findings in [(None, self), *sorted(self.parts.items())]:
            found = findings.separations.get(True) or findings.separations.get(False)
            if found is not None:
                return number, found
        return None


@record
class Problem:
    design: View
    loss: Loss
    penalty: Penalty
    form: Form
    plan: Plan
    # Factors that depend on the design alone, shared by the problems of many responses.
    cache: dict[Any, Any] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    # With several outputs, the design and the penalty of one.
    single: Problem | None = None

    @property
    def is_complex(self) -> bool:
        return self.loss.targets.is_complex

    def for_row(self, row: int) -> Problem:
        """The problem of one row of iterates, which is this one unless it has several responses."""
        return self.for_rows(row)

    def for_rows(self, rows: Indices | int) -> Problem:
        targets = self.loss.targets
        count = targets.outputs or 1
        if len(targets.responses) <= count or targets.first is None:
            return self
        height = targets.responses.shape[1]
        own = replace(
            targets, responses=targets.responses.reshape(-1, count, height)[rows].reshape(-1, height)
        )
        return replace(self, loss=type(self.loss)(own, self.loss.parameter), form=self.form.for_rows(rows))

    def with_ratio(self, l1_ratio: float) -> Problem:
        """The same design, with another mix of the penalty and the ridge."""
        single = self.single and self.single.with_ratio(l1_ratio)
        return replace(self, penalty=replace(self.penalty, l1_ratio=l1_ratio), single=single)

    def solutions(self, index: Indices, values: Floats, figures: Records) -> Solutions:
        """Put coefficients on Z[:, index] into the input's units and order."""
        design = self.design
        table = design.to_input_units(index, values)
        bound = None if design.layout.orthonormalize else int(figures["nonzeros"].sum())
        rows = SparseRows.of(table, design.source(index), design.shape[1], bound)
        figures = join_records([figures])  # a copy
        starts = (rows.as_complex(rows.width // self.plan.outputs) if self.is_complex else rows).starts
        figures["nonzeros"] = starts[1:] - starts[:-1]
        return Solutions(rows, figures)


def _numbered_labels(values: Any, loss: type[Loss]) -> tuple[list[Any], Floats]:
    """Return the labels in sorted order, and each value's place among them."""
    values = label_array(values, "the response")
    labels, numbers = np.unique(values, return_inverse=True)
    if len(labels) < 2 or (len(labels) > 2 and not loss.has_output_for_each_label):
        wanted = "two labels or more" if loss.has_output_for_each_label else "exactly two labels"
        advice = " For more, use --loss multinomial." * (len(labels) > 2)
        raise InputError(
            f"the response must have {wanted} for this loss, and has {len(labels)}.{advice}", about_data=True
        )
    return labels.tolist(), numbers.reshape(values.shape).astype(np.float64)


def _count_outputs(response: Any, labels: list[Any] | None, options: Options) -> int | None:
    """None for a fit with one output. Raise unless the response's columns suit the loss."""
    loss, columns = LOSSES[options.loss], 1 if response.ndim == 1 else response.shape[1]
    wanted = len(loss.response_names) or loss.has_output_for_each_label
    if wanted and columns != wanted:
        needed = f"the columns {' and '.join(loss.response_names)}" if wanted > 1 else "one column of labels"
        raise InputError(
            f"--loss {loss.name} takes a response with {needed}, and this has {columns}.", about_data=True
        )
    if loss.has_output_for_each_label:
        return len(labels or ())
    return columns if options.joint else None


def _numbered_strata(strata: Any, height: int) -> tuple[Any, Indices | None]:
    if strata is None:
        return None, None
    labels = label_array(strata, "--strata")
    if labels.shape != (height,):
        raise InputError(
            f"--strata has {labels.size} labels for {height} rows. Give one for each.", about_data=True
        )
    return np.unique(labels, return_inverse=True)


def _with_outputs(single: Problem, count: int, is_joint: bool) -> Problem:
    """Each group stands for its columns in every output if `is_joint`, and else becomes one for each."""
    from sparsefit.design.outputs import Outputs  # The commonest run is spared the import.

    penalty = single.penalty
    if is_joint:
        features, outputs = np.divmod(np.arange(count * single.design.shape[1]), count)
        penalty = replace(penalty, starts=count * penalty.starts)
    else:
        origins, kinds = np.divmod(np.arange(count * len(penalty.weights)), count)
        features, outputs = penalty.columns(origins), kinds.repeat(penalty.sizes(origins))
        penalty = penalty.restricted(origins)
    return replace(
        single, design=Outputs(single.design.single, features, outputs, count), penalty=penalty, single=single
    )


def _with_complex_outputs(parts: Problem, count: int) -> Problem:
    """`parts` has the design of a complex matrix's parts, and still the penalty of its columns."""
    from sparsefit.design.complex_outputs import ComplexOutputs

    starts = parts.penalty.starts
    return replace(
        parts,
        design=ComplexOutputs(parts.design, count // 2),  # type: ignore[arg-type]
        penalty=replace(parts.penalty, starts=count * starts),
        single=replace(parts, penalty=replace(parts.penalty, starts=2 * starts)),
    )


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
        labels, response = None, response.toarray() if is_sparse(response) else response
        if isinstance(response, np.ndarray) and response.shape == (1, height) != (1, 1):
            # A row vector, as from MATLAB. A row of a numpy.matrix would still have two axes.
            response = response.A1 if isinstance(response, np.matrix) else response[0]
        weights, masks = options.row_weights, checked_masks(options, response)
        if masks is not None:
            weights, masks = (None, masks) if masks.shape[1] > 1 else (masks[:, 0], None)
            response = with_unseen_filled(response, masks, options.loss)
        if LOSSES[options.loss].has_labels and not is_complex(response):
            labels, response = _numbered_labels(response, LOSSES[options.loss])
        response = number_array(response, "the response")
        if response.ndim in (1, 2) and len(response) == width != height:
            raise InputError(
                f"the shapes do not match: the matrix has {height} rows and {width} columns, and the "
                f"response has shape {response.shape}. The matrix is probably transposed. Turn it round.",
                about_data=True,
            )
        if response.ndim not in (1, 2) or len(response) != height or response.size == 0:
            raise InputError(
                f"the shapes do not match: the matrix has {height} rows and the response has shape "
                f"{response.shape}. Give one response value, or one row of them, for each row of the matrix.",
                about_data=True,
            )
        if weights is not None:
            weights = checked_weights("row_weights", weights, height, "row", infinite=False)
            if not 1e-100 < weights.sum() < 1e100:
                raise InputError(
                    f"--row-weights sum to {weights.sum()}. The sum must be from 1e-100 to 1e100."
                )
            response = with_unseen_filled(response, weights, options.loss)
        offset = offset_of(options.offset, options.exposure, height)
        exposure = None if options.exposure is None else np.asarray(options.exposure, np.float64)
        groups = partition(options, width, grouped)
        outputs = _count_outputs(response, labels, options)
        stratum_labels, strata = _numbered_strata(options.strata, height)
        many = response.ndim == 2 and outputs is None and not LOSSES[options.loss].response_names
        table = response.reshape(height, -1)
        if raw.is_complex or is_complex(table):
            from sparsefit.model.complex_data import check_complex_options, complex_response

            check_complex_options(options)
            table, outputs = complex_response(table), 2 * (outputs or 1)
        _require_one_for_each(options, table.shape[1] if many else 1)
        return cls(
            raw,
            table,
            many,
            weights,
            groups,
            options,
            labels,
            offset,
            exposure,
            outputs,
            strata,
            stratum_labels,
            masks=masks,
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

    def problem(
        self, solves: int = 1, summary: Summary | None = None, share: float = 1.0, chosen: Plan | None = None
    ) -> Problem:
        """The problem of the first response. In a fold, `share` of the total weight scales the penalty."""
        chosen = chosen or self.plan(solves)
        if chosen.summarizes and summary is None:
            summary = self.summaries().get(0)
        options, groups = self.options, self.groups
        # An infinite weight excludes its group: the columns become zeros, which any finite weight leaves out.
        infinite = np.isinf(groups.weights)
        excluded = np.repeat(infinite, np.diff(groups.starts)) if np.count_nonzero(infinite) else None
        weights = groups.weights if excluded is None else np.where(infinite, 1.0, groups.weights)
        layout = Layout(
            options.absorbs_constants,
            options.standardize,
            options.orthonormalize,
            groups.order,
            groups.starts,
            excluded,
        )
        design = _standardized(self.raw)(self.raw, self.weights, layout, summary)
        if chosen.summarizes and design.summary is None:
            # It was late, or is of other columns.
            chosen = replace(chosen, summarizes=False, keeps_gram=False)
        ridges = groups.ridges(share * options.ridge)
        l1s = groups.l1s(share * options.l1)
        penalty = Penalty(
            groups.starts,
            weights,
            ridges,
            l1s,
            options.positive,
            options.smooth,
            options.delta,
            options.l1_ratio,
        )
        problem = Problem(design, self.loss(), penalty, form_of(options), chosen)
        if self.outputs is None:
            return problem
        if self.raw.is_complex:
            return _with_complex_outputs(problem, self.outputs)
        return _with_outputs(problem, self.outputs, options.joint or self.is_complex)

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
