"""A checked problem: the matrix as the solvers see it, a loss, a penalty and the form that joins them."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Records
from sparsefit.design.plan import Plan
from sparsefit.design.view import View
from sparsefit.forms import Form
from sparsefit.losses.base import Loss
from sparsefit.model.findings import Findings
from sparsefit.model.penalty import Penalty
from sparsefit.records import record
from sparsefit.solutions import Solutions, SparseRows, join_records

MANY = 100  # the number of solves that stands for a path or a cross-validation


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

    @property
    def one_output(self) -> Problem:
        """The problem whose columns and groups are the features'."""
        return self.single or self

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


def with_outputs(single: Problem, count: int, is_joint: bool) -> Problem:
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


def with_complex_outputs(parts: Problem, count: int) -> Problem:
    """`parts` has the design of a complex matrix's parts, and still the penalty of its columns."""
    from sparsefit.design.complex_outputs import ComplexOutputs

    starts = parts.penalty.starts
    return replace(
        parts,
        design=ComplexOutputs(parts.design, count // 2),  # type: ignore[arg-type]
        penalty=replace(parts.penalty, starts=count * starts),
        single=replace(parts, penalty=replace(parts.penalty, starts=2 * starts)),
    )
