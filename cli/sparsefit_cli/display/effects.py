"""The table of the features that matter most."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparsefit.results import Ranking, SavedModel, Term, coefficients_on, ratios
from sparsefit_cli.display.look import Cell, Line, Part, Table, bar_lengths, counted, field

_SHOWN_OUTPUTS = 6
_LONGEST_HEAD = 16
_LEAST_MEMBERS = 3  # that are shown of a group or factor


# Each is keyed by output for the coefficients, and else by a word.
Cells = dict[int | str, Cell]
Heads = dict[int | str, str]


class _Row(NamedTuple):
    name: str
    cells: Cells
    effect: float = 0.0
    style: str = ""


def _rough(value: float, sign: str = "") -> str:
    """Three digits, and no exponent where a person would write none."""
    return f"{value:{sign},.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:{sign}.3g}"


def _legend(model: SavedModel, more: str = "") -> Line:
    if model.profile is None:
        return field("ranked", "by the size of the coefficients, since this result has no spreads of columns")
    spread = "standard deviation" if model.profile.is_centred else "root mean square"
    size = "coefficient" if model.linear.outputs is None else "length of the coefficients"
    size = "modulus" if model.linear.is_complex and model.linear.shown_outputs is None else size
    return field("effect", f"{size} x the column's {spread}{more}")


def _ratio_lines(model: SavedModel) -> Iterator[Line]:
    if model.loss.has_output_for_each_label:
        yield field("", "exp of the difference of two labels' coefficients is their odds ratio")
    elif model.loss.ratio_name:
        label = "" if model.labels is None else f" of {model.labels[1]!r}"
        yield field("", f"the {model.loss.ratio_name}{label} is for one unit of the feature")


def _ratio_text(coefficient: float) -> str:
    """With digits enough to tell it from 1, if a unit of the feature is small."""
    digits = min(max(4, 2 - math.floor(math.log10(abs(coefficient)))), 9)
    return f"{ratios(np.array(coefficient)):.{digits}g}"


class _Rows:
    """The rows of the `most` greatest terms. `cells_of` gives what a column has beside its effect."""

    def __init__(self, model: SavedModel, most: int, cells_of: Callable[[int], Cells]) -> None:
        self._model, self._ranking, self._cells_of = model, Ranking(model), cells_of
        self._is_signed = model.is_single and model.linear.outputs is None
        self.terms = list(islice(self._ranking.terms(), most))
        members = max(_LEAST_MEMBERS, most // max(len(self.terms), 1), most // 4)
        self.rows = [row for term in self.terms for row in self._term_rows(term, members)]
        if rest := len(self._ranking.used) - sum(len(term.columns) for term in self.terms):
            self.rows.append(_Row(f"and {rest:,} smaller", {}, style="dim"))

    def _term_rows(self, term: Term, most: int) -> Iterator[_Row]:
        columns, is_several = term.columns[:most], len(term.columns) > 1
        things = "level" if term.is_factor else "column"
        if is_several:
            name = term.name if term.is_factor else f"group {term.name}"
            title = f"{name} ({len(term.columns):,} of {counted(term.width, things)})"
            yield _Row(title, {"effect": _rough(term.effect)}, term.effect, "bold")
        for column, rows in zip(columns.tolist(), self._ranking.level_rows(columns), strict=True):
            cells, effect = self._cells_of(column), self._ranking.sizes[column]
            effect = math.copysign(effect, float(cells[0])) if self._is_signed else effect
            cells["effect"] = _rough(effect, "+" * self._is_signed)
            if not np.isnan(rows):
                cells["rows"] = _rough(rows)
            yield _Row("  " * is_several + self._model.name_of(column), cells, effect)
        if rest := len(term.columns) - len(columns):
            yield _Row(f"  and {counted(rest, f'smaller {things}')}", {}, style="dim")

    def parts(self, heads: Heads, is_weighted: bool, meaning: str = "") -> Iterator[Part]:
        """The table, and what its effects are."""
        model, rows, shown = self._model, self.rows, dict(heads)
        if any("rows" in row.cells for row in rows):
            shown["rows"] = "weight" if is_weighted else "rows"
        if model.profile is not None or not model.is_single:
            shown["effect"] = "size" if model.profile is None else "effect"
        if rows:
            yield Table(
                ["feature", *shown.values()],
                [[row.name, *(row.cells.get(key, "") for key in shown)] for row in rows],
                bar_lengths([row.effect for row in rows]),
                [row.style for row in rows],
                expendable=range(min(model.linear.outputs or 1, len(heads)), 1, -1),
            )
        if self.terms:
            is_whole = any(len(term.columns) > 1 for term in self.terms)
            yield _legend(
                model, meaning + "; for a group or factor, that of its whole share of the fit" * is_whole
            )


def fit_table(model: SavedModel, most: int, is_weighted: bool) -> Iterator[Part]:
    ratio, outputs = model.loss.ratio_name, model.linear.outputs
    used = model.linear.by_feature().columns
    table = coefficients_on(model, used)

    def cells_of(column: int) -> Cells:
        values = table[np.searchsorted(used, column)].tolist()
        cells: Cells = dict(enumerate(values))
        return cells if ratio is None else cells | {"ratio": _ratio_text(values[0])}

    found = _Rows(model, most, cells_of)
    if model.has_intercept:
        found.rows.insert(0, _Row("(intercept)", dict(enumerate(model.linear.intercepts.ravel().tolist()))))
    heads: Heads = {0: "coefficient"} if ratio is None else {0: "coefficient", "ratio": ratio}
    if outputs is not None:
        heads = {place: name[:_LONGEST_HEAD] for place, name in enumerate(model.part_names[:_SHOWN_OUTPUTS])}
    yield from found.parts(heads, is_weighted)
    if found.terms:
        yield from _ratio_lines(model)
    if outputs is not None and outputs > _SHOWN_OUTPUTS:
        yield field("", f"the file of coefficients has all {model.linear.shown_outputs:,} outputs")


def path_table(model: SavedModel, most: int, is_weighted: bool) -> Iterator[Part]:
    levels = {event.column: model.levels[event.point] for event in reversed(model.events) if event.enters}
    found = _Rows(model, most, lambda column: {0: f"{levels[column]:.4g}"})
    yield from found.parts({0: f"from {model.level_name}"}, is_weighted, ": its mean size along the path")


def responses_table(model: SavedModel, most: int, is_weighted: bool) -> Iterator[Part]:
    counts = np.bincount(model.linear.shown_rows.columns)
    found = _Rows(model, most, lambda column: {0: f"{counts[column]:,}"})
    yield from found.parts({0: "responses"}, is_weighted, ": its mean size over the responses")
