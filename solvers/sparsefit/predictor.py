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
    from sparsefit.operators import Dictionary
    from sparsefit.results.agreement import Agreement
    from sparsefit.results.baseline import Baseline
    from sparsefit.results.model_file import SavedModel
    from sparsefit.results.scoring import Scorer
    from sparsefit.results.survival import Survival

# What picks a point of a path: its lambda or step, or its name, such as "1se".
Level = float | str | None


def _has_names(rows: Any) -> bool:
    """One of SciPy's sparse formats is a dictionary too."""
    return is_frame(rows) or is_series(rows) or (isinstance(rows, Mapping) and not is_sparse(rows))


class Predictor(ABC):
    model: LinearModel
    features: Sequence[Any] | None  # the columns' names, if they had any
    labels: list[Any] | None
    _is_single: bool
    _has_offset: bool
    _curve_table: dict[str, Any] | None  # the columns of cv.csv
    _measure: str  # of its errors
    _samples: Any = None  # with a dictionary, the response, unless the fit was loaded

    @cached_property
    def coef(self) -> Any:
        if not self._is_single:
            return self.model.shown_rows.to_scipy()
        return self.model.shown_rows.dense(0).reshape(*self.model.shown_intercepts.shape[1:], -1)

    @property
    def intercept(self) -> Any:
        intercepts = self.model.shown_intercepts
        if not self._is_single:
            return intercepts
        return intercepts.item(0) if intercepts.ndim == 1 else intercepts[0]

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

    @cached_property
    def _path_baseline(self) -> Baseline | None:
        return self._named_model.kept["path"].baseline

    @property
    def _misses(self) -> dict[str, list[int]]:
        """By status, the points that missed their target without the result's status saying so."""
        return {}

    def _kept(self, name: str) -> KeptFit | None:
        return KeptFit(self, name) if name in self._named_model.kept else None

    @property
    def whole_path(self) -> KeptFit | None:
        """Every point of a cv's path, or of a path that has one marked. None for any other fit."""
        return self._kept("path") if self._named_model.default_point is None else KeptFit(self, None)

    @property
    def penalized(self) -> KeptFit | None:
        """With `refit`, the fit whose support was refitted, and which the certificate describes."""
        return self._kept("penalized")

    @property
    def first_fit(self) -> KeptFit | None:
        """With `adaptive`, the fit that the weights come from."""
        return self._kept("first")

    def _point(self, lam: Level, steps: Level) -> tuple[Predictor, int | None]:
        """The fits that hold the point, and its place among them. None stands for them all."""
        model = self._named_model
        if lam is None and steps is None:
            return self, model.default_point
        holder = self._kept("path") or self
        path = holder._named_model
        if path.kind == "cv":
            raise InputError(
                "this cv is from an earlier release, which kept only the chosen fit. Run it again."
            )
        wanted = steps if path.level_name == "step" and not isinstance(lam, str) else lam
        if path.level_name is None or wanted is None or (lam is not None and steps is not None):
            raise InputError(
                "--lambda picks a point of a path over lambda, and --steps one of a pursuit's path."
            )
        if not isinstance(wanted, str):
            return holder, find_point(np.array(path.levels), wanted, path.level_name)
        if wanted not in model.marks:
            names = f", or {' or '.join(model.marks)}" if model.marks else ". Only a cv has min and 1se"
            raise InputError(f"the path has no point named {wanted!r:.40}. Give a number{names}.")
        return holder, model.marks[wanted]

    def status_at(self, lam: Level = None, steps: Level = None) -> str:
        """The result's status, unless that point of a cv's path missed its target."""
        holder, point = self._point(lam, steps)
        missed = (status for status, points in holder._misses.items() if point in points)
        return next(missed, self._named_model.status)

    def _chosen(self, lam: Level, steps: Level) -> LinearModel:
        holder, point = self._point(lam, steps)
        # If the whole result has no optimum, its status has said so already.
        if point in holder._misses.get("no-optimum", ()) and self._named_model.status != "no-optimum":
            raise InputError(
                "that point of the path has no optimum, as its columns separate. Take a larger lambda."
            )
        return holder.model if point is None else holder.model.take(point)

    def _survival(self, lam: Level, steps: Level, times: Any, strata: Any) -> Survival | None:
        if times is None:
            if strata is not None:
                raise InputError("--strata is needed only for survival. Add --times, or leave it out.")
            return None
        if self.model.centres is None:
            raise InputError(f"--times is for a Cox model, and this has the {self.model.loss} loss.")
        holder, point = self._point(lam, steps)
        if holder._baseline is None:
            raise InputError(
                "--times needs the baseline hazard, which an interrupted fit lacks, as does one that is only "
                "a stage of another. Fit it again."
            )
        from sparsefit.results.survival import Survival

        return Survival(holder._baseline, point, times, strata, self._named_model.encoding)

    def _named_point(self, lam: Level, steps: Level) -> SavedModel:
        self._chosen(lam, steps)  # for its refusals
        holder, point = self._point(lam, steps)
        return holder._reported_model if point is None else holder._reported_model.at(point)

    @cached_property
    def named_coef(self) -> dict[Any, Any]:
        """Every feature's coefficient, by its name.

        A path or many responses has such a dictionary, of the nonzeros, under each lambda, step or response.
        With several outputs, each of these dictionaries is one level down, under its label or response.
        """
        from sparsefit.results.coefficients import named_coefficients

        return named_coefficients(self._named_model)

    def table(self, lam: Level = None, steps: Level = None, *, zeros: bool = False) -> dict[str, Any]:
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

    @property
    def dictionary(self) -> Dictionary | None:
        """The operator of a fit to a signal, with its mask. None for any other fit."""
        return self._named_model.dictionary

    def fitted(self, lam: Level = None, steps: Level = None) -> Any:
        """With a dictionary, the whole signal that the fit makes, seen or not, before any offset or link.

        Several channels add a last axis. `lam`, or `steps` for a pursuit, picks one point of a path.
        """
        from sparsefit.results.fitted import fitted_signal

        with naming_keywords():
            if self.dictionary is None:
                raise InputError("only a fit with a --dictionary has a signal of its own. Use `predict`.")
            model = self._chosen(lam, steps)
            if model is self.model and self._named_model.kind == "path":
                raise InputError("a path has a signal at each point. Pick one with `lam` or `steps`.")
            return fitted_signal(self.dictionary, model, self._is_single or model is not self.model)

    def plot(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        lam: Level = None,
        steps: Level = None,
        axes: Any = None,
        trace: Sequence[Mapping[str, Any]] = (),
    ) -> Any:
        """Draw the fit with matplotlib, and return the axes: new ones of pyplot, unless `axes` or a `file`.

        By default `kind` follows the fit: "cv" is its curve, "path" (which a cv has too) its standardized
        effects by lambda or step, and "responses" their counts of nonzeros. One fit has "coefficients", its
        greatest effects, as has the point that `lam` or `steps` picks; "fitted", against observed, while it
        has its data; and "convergence", given `trace`, the rows that its `Monitor` was given. Its default,
        "fit", has them all. With a dictionary the default is "signal": the signal, its fit and the atoms.
        `file` ends in .png, .svg or .pdf.
        """
        from sparsefit.plots.fits import plot

        with naming_keywords():
            is_whole = kind == "path" or (kind is None and not self._is_single)
            if is_whole and lam is None and steps is None:
                model = (self._kept("path") or self)._reported_model
            else:
                model = self._named_point(lam, steps)
            name = None if file is None else path_text("file", file)
            agreement = self.agreement if model is self._reported_model else lambda: None
            return plot(
                model, self._curve_table, self._measure, trace, agreement, self._samples, kind, axes, name
            )

    def predict(
        self,
        matrix: Any,
        lam: Level = None,
        steps: Level = None,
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
        are needed. `lam`, or `steps` for a pursuit, picks one point of a path, in place of any
        that is marked. Of a cv it may also be "min" or "1se". `sheet` picks a workbook's sheet.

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


class KeptFit(Predictor):
    """Fits that a result keeps beside its own. Coefficients, plots and predictions are as for a `Fit`."""

    def __init__(self, owner: Predictor, name: str | None) -> None:
        """`name` is theirs in model.json, or None for the owner's own path without its mark."""
        self._owner, self._name = owner, name
        self.features, self.labels, self._has_offset = owner.features, owner.labels, owner._has_offset
        self._curve_table, self._measure, self._samples = None, owner._measure, owner._samples
        self.model, self._is_single = self._named_model.linear, self._named_model.is_single
        self.levels = None if self._is_single else np.array(self._named_model.levels)

    @property
    def misses(self) -> dict[str, list[int]]:
        """Of a cv's path: the points, from 0, that missed their target, under the status of each."""
        return self._owner._named_model.kept["path"].misses if self._name == "path" else {}

    _misses = misses

    def _own(self, model: SavedModel) -> SavedModel:
        return replace(model, marks={}) if self._name is None else model.kept_model(self._name)

    @cached_property
    def _named_model(self) -> SavedModel:
        return self._own(self._owner._named_model)

    @cached_property
    def _reported_model(self) -> SavedModel:
        return self._own(self._owner._reported_model)

    def _undecided_list(self) -> list[int] | None:
        return self._owner._undecided_list() if self._name == "penalized" else None

    @cached_property
    def _baseline(self) -> Baseline | None:
        if self._name is None:
            return self._owner._baseline
        return self._owner._path_baseline if self._name == "path" else None

    def __repr__(self) -> str:
        from sparsefit.describing import description

        return f"KeptFit({description(self._named_model, None)})"
