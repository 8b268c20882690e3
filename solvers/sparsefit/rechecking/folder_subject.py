"""A result folder under test. Each of its tables must be the one that model.json gives."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.claims import Figures
from sparsefit.data.result_marks import CERTIFICATE
from sparsefit.rechecking.comparing import table_differences
from sparsefit.rechecking.fold_claims import fold_columns
from sparsefit.rechecking.form_claims import choice_columns, coefficient_file, figure_names
from sparsefit.rechecking.model_claims import linear_failures
from sparsefit.rechecking.point_claims import STATUS_CODES
from sparsefit.rechecking.signal_claims import fitted_failures
from sparsefit.rechecking.subject import Misshapen, Subject
from sparsefit.records import cached_property
from sparsefit.results.coefficients import coefficient_table, key_columns, parse_coefficients, value_columns
from sparsefit.results.csv_text import CsvText
from sparsefit.results.loading import SavedResult
from sparsefit.results.saving import ALL_NAMES, ARRAY_CONTAINERS, CONTAINERS, INTERCEPT, TABLES, event_table
from sparsefit.results.tables import Columns
from sparsefit.solutions import SparseRows


def _one_point(name: str, value: Any) -> Any:
    """A figure that is not finite is written as null."""
    return np.array([math.inf if value is None else value], object if "status" in name else np.float64)


class FolderSubject(Subject):
    """`saved` must have no `form_failures`."""

    def __init__(self, saved: SavedResult) -> None:
        self.certificate = saved.certificate
        self.model = saved.model
        self.is_intact = not saved.altered
        self._saved = saved
        self._coefficient_file = coefficient_file(saved.certificate)

    def _text_in(self, file: str) -> CsvText:
        return CsvText(self.certificate["verbatim"] or not file.endswith(".csv"))

    def _read(self, file: str, names: Collection[str]) -> Columns:
        keys = key_columns(self.model)
        texts = {"feature", "status", "penalized_status", "refit_status", "event"}
        texts |= {name for name in keys if keys[name].dtype == object}
        try:
            table = self._saved.table(file, texts)
        except ValueError as error:
            raise Misshapen(f"{file}: {error}") from None
        if set(table) != set(names):
            raise Misshapen(f"{file}: has the columns {', '.join(table)}, and should have {', '.join(names)}")
        return table

    @cached_property
    def _coefficient_table(self) -> Columns:
        file = self._coefficient_file
        if file.partition(".")[2] in ARRAY_CONTAINERS:
            from sparsefit.results.coefficient_arrays import as_in_arrays

            try:
                return coefficient_table(as_in_arrays(self.model, file, self._saved.contents))
            except KeyError as error:
                raise Misshapen(f"{error.args[0]}: is missing") from None
            except ValueError as error:
                raise Misshapen(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None
        return self._read(file, [*key_columns(self.model), "feature", *value_columns(self.model)])

    def figures(self) -> Figures:
        names, chosen = figure_names(self.certificate["solver"]), choice_columns(self.certificate)
        if self.model.is_single:
            file = CERTIFICATE
            written = {name: self.certificate[name] for name in names}
            written |= {name: self.certificate["refit"][name.removeprefix("refit_")] for name in chosen}
            figures = {name: _one_point(name, value) for name, value in written.items()}
        else:
            file = TABLES[self.model.kind][0]
            figures = self._read(file, dict.fromkeys([self.model.keys[0], *names, *chosen]))
        points = len(self.model.linear.intercepts)
        if len(figures["status"]) != points:
            raise Misshapen(f"{file}: has {len(figures['status'])} points, and model.json {points}")
        if not STATUS_CODES.keys() >= set(figures["status"]):
            raise Misshapen(f"{file}: has a status that no run ends with")
        return figures

    def copy_failures(self, figures: Figures) -> Iterator[str]:
        model = self.model
        file = self._coefficient_file
        yield from table_differences(
            file, self._coefficient_table, coefficient_table(model), self._text_in(file)
        )
        yield from fitted_failures(self._saved)
        yield from linear_failures("model.json:", model.linear, model.has_intercept)
        if model.is_single:
            return
        file = TABLES[model.kind][0]
        name, keys = model.keys
        expected = {name: keys} | ({"iterations": np.arange(len(keys))} if name == "step" else {})
        yield from table_differences(file, figures, expected, self._text_in(file))
        if model.kind == "path":
            events = event_table(model)
            recorded = self._read("events.csv", events)
            yield from table_differences("events.csv", recorded, events, self._text_in("events.csv"))

    def coefficients(self) -> tuple[SparseRows, Floats]:
        """The table's, which is what people read."""
        file = self._coefficient_file
        try:
            return parse_coefficients(self._coefficient_table, self.model, self._text_in(file).guard)
        except ValueError as error:
            raise Misshapen(f"{file}: {error}") from None

    def curve_tables(self, over: str) -> tuple[Columns, Columns]:
        mix = ["l1_ratio"] * ("l1_ratios" in self.certificate["cv"])
        curve = self._read("cv.csv", (over, *mix, "mean_error", "standard_error", "nonzeros"))
        return curve, self._read("folds.csv", fold_columns(self.certificate["cv"]))

    def untested_parts(self) -> Iterator[str]:
        if "out" in self.certificate:
            yield "out"
        # A user's file is no fault, but one with such a name could be taken for part of the result.
        foreign = {*ALL_NAMES, INTERCEPT, *(f"coefficients.{container}" for container in CONTAINERS)}
        foreign -= {CERTIFICATE, *self.certificate["files"]}
        yield from (name for name in sorted(foreign) if (self._saved.folder / name).exists())
