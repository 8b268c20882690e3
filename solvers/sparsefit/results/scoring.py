"""A model's fitted values on new rows, which need only the columns that it uses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.matrix_gaps import rows_of_matrix
from sparsefit.data.reading import read_new_rows
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.vectors import ResponseCheck
from sparsefit.dataset import OFFSET_KINDS, InputOptions
from sparsefit.design.in_memory import is_sparse, number_array
from sparsefit.design.memory import PRINTED_BYTES, budget
from sparsefit.errors import InputError
from sparsefit.model.offset import offset_of
from sparsefit.prediction import LinearModel, by_row
from sparsefit.results.model_file import SavedModel

if TYPE_CHECKING:
    from sparsefit.results.survival import Survival


class Scorer:
    """`linear` holds the points of `model` that are asked for.

    `strata` names those of the rows for a report, which can do without the fit's own column.
    """

    def __init__(
        self,
        model: SavedModel,
        linear: LinearModel,
        missing: str | None,
        unseen: str,
        reports: bool,
        survival: Survival | None = None,
        reverses_labels: bool = False,
        strata: str | None = None,
    ) -> None:
        strata = strata if survival is None else survival.strata_name
        self.rules = RowRules(
            linear.by_output().used_columns(),
            missing,
            unseen,
            reports,
            strata,
            needs_strata=survival is not None,
        )
        self._reverses_labels = reverses_labels
        self._survival = survival
        self._model, self._linear = model, linear
        self._effects: dict[str, Floats] = {}
        if unseen == "average" and model.encoding.get("factors") and model.level_weights is None:
            raise InputError(
                "--unseen average needs the weight of each level, which release 0.1.0 did not record. "
                "Run the fit again, or use --unseen blank."
            )

    def _average_effects(self, factor: str) -> Floats:
        from sparsefit.data.tables.level_weights import average_effects

        model = self._model
        if factor not in self._effects:
            assert model.level_weights is not None
            weights = model.level_weights[factor]
            effects = average_effects(self._linear.by_output(), model.encoding, factor, weights)
            self._effects[factor] = self._linear.shown(effects)
        return self._effects[factor]

    def fitted(self, rows: NewRows) -> Floats:
        """The values before the link, as `LinearModel.fitted` shapes them."""
        linear = self._linear if rows.features is None else self._linear.on(rows.features)
        fitted = linear.fitted(rows.matrix, rows.offset)
        if self.rules.unseen == "average":
            for factor, is_unseen in rows.unseen.items():
                fitted[is_unseen] += self._average_effects(factor)
        return fitted

    def means(self, rows: NewRows, fitted: Floats) -> Floats:
        """The predictions, with NaN for a row that has none."""
        means = self._linear.mean(-fitted if self._reverses_labels else fitted)
        return means if rows.complete is None else np.where(by_row(rows.complete, means), means, np.nan)

    def answers(self, rows: NewRows, fitted: Floats) -> Floats:
        """Survival if that was asked for, and else the means."""
        if self._survival is None:
            return self.means(rows, fitted)
        return self._survival.of(rows, fitted, self.rules)

    def predict_matrix(self, matrix: Any, offset: Floats | None) -> Floats:
        """Only if its products show a gap is the matrix searched for it."""
        fitted = self._linear.fitted(matrix, offset, allows_gaps=True)
        if self._survival is not None:
            self._survival.require_given(len(fitted))
        if np.isfinite(fitted).all():
            return self.answers(NewRows(matrix), fitted)
        matrix = matrix.tocsc() if is_sparse(matrix) else number_array(matrix, "the matrix")
        rows = rows_of_matrix("the matrix", matrix, 0, self._model.encoding, self.rules)
        rows.offset = offset
        return self.answers(rows, self.fitted(rows))

    def predict_frame(self, frame: Any, options: InputOptions, offset: Any, exposure: Any) -> Floats:
        """`offset` or `exposure` holds values for the rows. Without them, `options` may name a column."""
        from sparsefit.data.frame_rows import as_matrix, frame_rows, open_new_rows

        encoding = self._model.encoding
        table = open_new_rows(frame, encoding, options, self.rules)
        offsets = offset_of(offset, exposure, table.declared_rows)
        if offsets is not None or not self._model.has_offset:
            if (matrix := as_matrix(table, encoding)) is not None:
                return self.predict_matrix(matrix, offsets)
            encoding = {key: value for key, value in encoding.items() if key not in OFFSET_KINDS}
        if self._survival is not None and self.rules.strata is None:
            self._survival.require_given(table.declared_rows)
        blocks, end = [], 0
        for rows in frame_rows(table, encoding, options, self.rules):
            start, end = end, end + rows.matrix.shape[0]
            if offsets is not None:
                rows.offset = offsets[start:end]
            blocks.append(self.answers(rows, self.fitted(rows)))
        return np.concatenate(blocks)

    def blocks(
        self, source: Any, options: InputOptions, limit: int | None = None, check: ResponseCheck | None = None
    ) -> Iterator[tuple[NewRows, Floats]]:
        """Each run of a file's rows, with its fitted values."""
        if self._survival is not None and self.rules.strata is None:
            self._survival.require_given(None)
        blocks = read_new_rows(source, self._model.encoding, options, limit, check, self.rules)
        if limit:
            columns = self._linear.intercepts.size + (
                0 if self._survival is None else len(self._survival.times)
            )
            height = max(int(budget().room) // (PRINTED_BYTES * columns), 1)
            blocks = (piece for block in blocks for piece in block.pieces(height))
        for rows in blocks:
            try:
                fitted = self.fitted(rows)
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
            yield rows, fitted
