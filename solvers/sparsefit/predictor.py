"""What a `Fit` and a `SavedFit` have in common: coefficients, their table and plot, and predictions."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.dataset import Dataset, InputOptions
from sparsefit.design.in_memory import is_sparse
from sparsefit.errors import InputError
from sparsefit.frames import is_frame, is_series, require_one_order
from sparsefit.model.offset import offset_of
from sparsefit.paths import is_path, path_text
from sparsefit.prediction import LinearModel, find_point
from sparsefit.records import cached_property
from sparsefit.wording import naming_keywords

if TYPE_CHECKING:
    from sparsefit.results.agreement import Agreement
    from sparsefit.results.baseline import Baseline
    from sparsefit.results.model_file import SavedModel
    from sparsefit.results.scoring import Scorer
    from sparsefit.results.survival import Survival


def _has_names(rows: Any) -> bool:
    """One of SciPy's sparse formats is a dictionary too."""
    return is_frame(rows) or is_series(rows) or (isinstance(rows, Mapping) and not is_sparse(rows))


class Predictor(ABC):
    model: LinearModel
    features: list[Any] | None  # the columns' names, if they had any
    labels: list[Any] | None
    _is_single: bool
    _has_offset: bool
    _curve_table: dict[str, Any] | None  # the columns of cv.csv
    _measure: str  # of its errors

    @cached_property
    def coef(self) -> Any:
        if not self._is_single:
            return self.model.rows.to_scipy()
        return self.model.rows.dense(0).reshape(*self.model.intercepts.shape[1:], -1)

    @property
    def intercept(self) -> Any:
        intercepts = self.model.intercepts
        if not self._is_single:
            return intercepts
        return float(intercepts[0]) if intercepts.ndim == 1 else intercepts[0]

    @property
    @abstractmethod
    def _named_model(self) -> SavedModel:
        """The model as its file would have it, without what takes a pass over the data."""

    @property
    def _reported_model(self) -> SavedModel:
        """The same with what a report needs: its profile and its groups."""
        return self._named_model

    def _undecided_list(self) -> list[int] | None:
        return self._named_model.undecided

    def agreement(self) -> list[Agreement] | None:
        """Fitted against observed values, which only a fit that has its data can give."""
        return None

    @property
    def deviance_explained(self) -> Any:
        """1 - deviance / null deviance, for one fit or for each point. None if the result lacks it."""
        profile = self._reported_model.profile
        if profile is None:
            return None
        return float(profile.explained[0]) if self._is_single else profile.explained

    @cached_property
    def _baseline(self) -> Baseline | None:
        return self._named_model.baseline

    @abstractmethod
    def _choices(self) -> tuple[str | None, Any]:
        """What picks a point, "lambda" or "step", and its value at each. None if nothing does."""

    def _point(self, lam: float | None, steps: int | None) -> int | None:
        if lam is None and steps is None:
            return None
        name, levels = self._choices()
        wanted = steps if name == "step" else lam
        if name is None or wanted is None:
            raise InputError(
                "`lam` picks a point of a path over lambda, and `steps` one of a pursuit's path."
            )
        return find_point(levels, wanted, name)

    def _chosen(self, lam: float | None, steps: int | None) -> LinearModel:
        point = self._point(lam, steps)
        return self.model if point is None else self.model.take(point)

    def _survival(self, lam: float | None, steps: int | None, times: Any, strata: Any) -> Survival | None:
        if times is None:
            if strata is not None:
                raise InputError("--strata is needed only for survival. Add --times, or leave it out.")
            return None
        if self.model.centres is None:
            raise InputError(f"--times is for a Cox model, and this has the {self.model.loss} loss.")
        if self._baseline is None:
            raise InputError("--times needs the baseline hazard, which an interrupted fit lacks. Fit again.")
        from sparsefit.results.survival import Survival

        return Survival(self._baseline, self._point(lam, steps), times, strata, self._named_model.encoding)

    def _named_point(self, lam: float | None, steps: int | None) -> SavedModel:
        """One point of a path is shown as a single fit is."""
        model, point = self._reported_model, self._point(lam, steps)
        if point is None or self._is_single:
            return model
        linear, profile = self.model.take(point), model.profile and model.profile.take(point)
        return replace(model, linear=linear, profile=profile, kind="fit", level_name=None, levels=[])

    @cached_property
    def named_coef(self) -> dict[Any, Any]:
        """Every feature's coefficient, by its name.

        A path or many responses has such a dictionary, of the nonzeros, under each lambda, step or response.
        With several outputs, each of these dictionaries is one level down, under its label or response.
        """
        from sparsefit.results.coefficients import named_coefficients

        return named_coefficients(self._named_model)

    def table(
        self, lam: float | None = None, steps: int | None = None, *, zeros: bool = False
    ) -> dict[str, Any]:
        """Any intercept, and then the nonzeros by standardized effect, with a group's or factor's together.

        The columns are `feature`, `coefficient` and `effect`, which is the coefficient times the column's
        spread. Where they apply there follow the loss's ratio, such as `odds_ratio`; `term` and
        `term_effect`, for a whole group or factor; and the `rows` behind a level. With `zeros`, one fit lists
        every feature, and its `state`: "selected", "zero, not proved" or "proved zero".

        For a path or many responses these follow a column `lambda`, `step` or `response`, unless `lam` or
        `steps` picks one point. With several outputs, `response` names each row's label or response.
        The result prints as a table, and `pandas.DataFrame` takes it as it is.
        """
        from sparsefit.results.coefficients import ranked_table

        with naming_keywords():
            model = self._named_point(lam, steps)
            if zeros and not model.is_single:
                raise InputError("`zeros` is for one fit. Pick a point of a path with `lam` or `steps`.")
            if zeros and model is self._reported_model:
                model = replace(model, undecided=self._undecided_list())
            return ranked_table(model, zeros)

    def plot(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        lam: float | None = None,
        steps: int | None = None,
        axes: Any = None,
        trace: Sequence[Mapping[str, Any]] = (),
    ) -> Any:
        """Draw the fit with matplotlib, and return the axes: new ones of pyplot, unless `axes` or a `file`.

        By default `kind` follows the fit: "cv" is its curve, "path" its standardized effects by lambda or
        step, and "responses" their counts of nonzeros. One fit has "coefficients", its greatest effects, as
        has the point that `lam` or `steps` picks; "fitted", against observed, while it has its data; and
        "convergence", given `trace`, the rows that its `Monitor` was given. Its default, "fit", has them all.
        `file` ends in .png, .svg or .pdf.
        """
        from sparsefit.plots.fits import plot

        with naming_keywords():
            model = self._named_point(lam, steps)
            name = None if file is None else path_text("file", file)
            agreement = self.agreement if model is self._reported_model else lambda: None
            return plot(model, self._curve_table, self._measure, trace, agreement, kind, axes, name)

    def predict(
        self,
        matrix: Any,
        lam: float | None = None,
        steps: int | None = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        times: Any = None,
        strata: Any = None,
        positive_label: Any = None,
        threshold: float | None = None,
        missing: str | None = None,
        unseen: str = "error",
        sheet: str | None = None,
    ) -> Floats:
        """The loss's mean, such as the second label's probability: a vector, or a column for each point.

        Several outputs add a last axis, in the order of `labels` or of the responses.

        `matrix` is an array, a data frame, one row as a Series or a dictionary, or a file's name. Named
        columns are matched by name and encoded as the fitted ones were. Only those with a nonzero coefficient
        are needed. `lam`, or `steps` for a pursuit, picks one point of a path; `sheet`, a workbook's sheet.

        A model that was fitted with an `offset` or an `exposure` needs one for the new rows too: values, or
        a column's name, which is the fit's by default. Beside a file, values come in a file too.

        A model of two labels gives the probability of `positive_label`, which is `labels[1]` by default. With
        a `threshold` it gives labels instead: that one where its probability is higher, and else the other.

        A Cox model gives relative risks. With `times` it gives the probability of surviving past each, along
        a last axis; after the last fitted event that stays level. If it has `strata`, the new rows then need
        theirs: a label for each, or a column's name, which is the fit's by default.

        A row that lacks a value, for which the model has no mean, gets NaN if `missing` is "drop", and is
        refused if it is "error". The default is the fit's rule. A level that the fit never saw is refused if
        `unseen` is "error". With "average" it gets its factor's average effect, and with "blank" its row NaN.
        """
        from sparsefit.results.decision import Decision
        from sparsefit.results.scoring import Scorer

        with naming_keywords():
            model = self._chosen(lam, steps)
            if is_frame(matrix) and is_series(strata):
                require_one_order({"matrix": matrix, "strata": strata})
            survival = self._survival(lam, steps, times, strata)
            decision = Decision(self._named_model, positive_label, threshold)
            scorer = Scorer(
                self._named_model,
                model,
                missing,
                unseen,
                reports=False,
                survival=survival,
                reverses_labels=decision.reverses,
            )
            if is_path(matrix):
                predictions = self._predict_file(scorer, matrix, offset, exposure, sheet)
            elif _has_names(matrix):
                predictions = self._predict_frame(scorer, matrix, offset, exposure)
            else:
                predictions = self._predict_matrix(scorer, matrix, offset, exposure)
        if threshold is not None:
            predictions = decision.typed_labels(predictions)
        return predictions[:, 0] if self._is_single or model is not self.model else predictions

    def _predict_matrix(self, scorer: Scorer, matrix: Any, offset: Any, exposure: Any) -> Floats:
        if isinstance(matrix, Dataset):
            raise InputError(
                "a Dataset has an encoding of its own, which need not be the model's. Give the file's name."
            )
        self._require_offset(offset, exposure)
        offset = offset_of(offset, exposure, np.shape(matrix)[0]) if self._has_offset else None
        return scorer.predict_matrix(matrix, offset)

    def _predict_frame(self, scorer: Scorer, frame: Any, offset: Any, exposure: Any) -> Floats:
        if all(value is None or is_path(value) for value in (offset, exposure)):
            return scorer.predict_frame(frame, self._naming_offset(offset, exposure), None, None)
        self._require_offset(offset, exposure)
        if is_frame(frame):
            require_one_order({"matrix": frame, "offset": offset, "exposure": exposure})
        values = ([value] if np.isscalar(value) else value for value in (offset, exposure))
        return scorer.predict_frame(frame, InputOptions(), *values)

    def _predict_file(self, scorer: Scorer, source: Any, offset: Any, exposure: Any, sheet: Any) -> Floats:
        from sparsefit.data.requests import input_options

        options = input_options({"sheet": sheet}, self._naming_offset(offset, exposure))
        blocks = scorer.blocks(os.fspath(source), options)
        return np.concatenate([scorer.answers(rows, fitted) for rows, fitted in blocks])

    def _require_offset(self, offset: Any, exposure: Any) -> None:
        if (offset is not None) + (exposure is not None) != self._has_offset:
            need = "one of `offset` and `exposure`" if self._has_offset else "neither `offset` nor `exposure`"
            raise InputError(f"this model takes {need}, as when it was fitted.")

    def _naming_offset(self, offset: Any, exposure: Any) -> InputOptions:
        """Each is None, a column's name or a file's."""
        from sparsefit.data.requests import input_options
        from sparsefit.results.predictions import check_offset

        options = input_options({"offset": offset, "exposure": exposure})
        check_offset("the model", self._named_model, options)
        return options
