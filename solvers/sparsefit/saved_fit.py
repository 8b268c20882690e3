"""A fit as its result folder holds it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from sparsefit.certificate import Certificate
from sparsefit.dataset import DIALECT, InputOptions
from sparsefit.design.memory import Budget, within
from sparsefit.errors import InputError
from sparsefit.paths import path_text
from sparsefit.prediction import LinearModel
from sparsefit.predictor import Level, Predictor
from sparsefit.threads import limit_threads
from sparsefit.wording import naming_keywords

if TYPE_CHECKING:
    from sparsefit.keywords import DialectKeywords
    from sparsefit.results.model_file import SavedModel
    from sparsefit.results.survival import Survival


class SavedFit(Predictor):
    """What `sparsefit.load` and `Fit.save` return. Coefficients, plots and predictions are as for a `Fit`.

    `path` is the folder, or the model file that was loaded alone; then there is no `certificate`.
    `model_file` holds all of model.json, and `written` the certificate's fields in the format that they were
    saved in. `status` is one word, the worst point's. `notes` are what `save` has to tell.
    """

    def __init__(
        self,
        path: Path,
        model_file: SavedModel,
        certificate: dict[str, Any] | None = None,
        written: dict[str, Any] | None = None,
        curve_table: dict[str, Any] | None = None,
    ) -> None:
        groups = certificate and certificate["problem"]["options"]["groups"]
        if groups:
            model_file = replace(model_file, groups=np.array(groups, np.int64) - 1)
        self.path = path
        self.stand_ins = model_file.stand_ins or []
        self.model_file = model_file
        self.model = model_file.linear
        self.features = model_file.features
        self.labels = model_file.labels
        self.status = model_file.status
        self.written = written or certificate or {}
        self.notes: list[str] = []
        self._certificate = certificate
        self._is_single = model_file.is_single
        self._has_offset = model_file.has_offset
        self._budget = Budget()
        self._curve_table = curve_table
        self._measure = (certificate or {}).get("cv", {}).get("measure", "deviance")

    @classmethod
    def read(cls, path: Path, memory_limit: int | None = None) -> SavedFit:
        """A model that is too large for the limit is refused unread."""
        from sparsefit.data.result_marks import CERTIFICATE
        from sparsefit.results.damage import expecting_damage
        from sparsefit.results.footprint import predicting_budget
        from sparsefit.results.loading import read_certificate, read_lone_model, read_result
        from sparsefit.results.saving import CURVE

        if memory_limit:
            if (path / CERTIFICATE).is_file():
                with expecting_damage(path):
                    predicting_budget(path, memory_limit, read_certificate(path)["problem"]["responses"])
            predicting_budget(path, memory_limit, 1)
        model = read_lone_model(path)
        if model is None:
            result = read_result(path, keeps_tables=False)
            with expecting_damage(result.folder / CURVE):
                curve = result.table(CURVE, ()) if result.model.kind == "cv" else None
            saved = cls(result.folder, result.model, result.certificate, result.written, curve)
        else:
            saved = cls(path, model)
        if memory_limit:
            is_batch = saved.model_file.kind == "responses"
            printed = len(saved.model.intercepts) if is_batch else saved.model.outputs or 1
            saved._budget = predicting_budget(path, memory_limit, printed)
        return saved

    @property
    def certificate(self) -> Certificate:
        if self._certificate is None:
            raise InputError(f"{self.path}: holds a model and no certificate. Load the whole result folder.")
        return Certificate(self._certificate)

    @property
    def _named_model(self) -> SavedModel:
        return self.model_file

    def _one_point(self, lam: Level, steps: Level) -> LinearModel:
        """A table of predictions has no place for a whole path."""
        model, is_asked = self.model_file, lam is not None or steps is not None
        if is_asked and model.kind not in ("path", "cv"):
            raise InputError(
                f"{self.path}: is not a path, so it has no points to choose from. "
                "Leave out --lambda and --steps."
            )
        option, value = ("--lambda", lam) if model.level_name == "lambda" else ("--steps", steps)
        is_marked = model.default_point is not None and (not is_asked or isinstance(lam, str))
        if model.kind == "path" and value is None and not is_marked:
            raise InputError(
                f"{self.path}: is a path. Choose one of the points in its path.csv with {option}."
            )
        return self._chosen(lam, steps)

    def stream(
        self,
        source: str | os.PathLike[str],
        take: Callable[[dict[str, Any]], object],
        *,
        lam: Level = None,
        steps: Level = None,
        target: str | Sequence[str] | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        times: Any = None,
        strata: str | None = None,
        positive_label: Any = None,
        threshold: float | None = None,
        missing: str | None = None,
        unseen: str = "error",
        threads: int | None = None,
        **dialect: Unpack[DialectKeywords],
    ) -> list[str]:
        """Predict a file of any length, within the `memory_limit` that `load` was given.

        `take` is called with each run of rows, as the columns that the command prints. Return lines on the
        rows that had no prediction and, if the file has the response, on the measures that suit the loss.
        In a file of named arrays, `matrix` and `target` are the fit's unless they are given.
        """
        from sparsefit.data.ranges import require_range
        from sparsefit.data.requests import input_options
        from sparsefit.results.damage import expecting_damage
        from sparsefit.results.decision import Decision
        from sparsefit.results.predictions import PredictionError, check_offset, prediction_table
        from sparsefit.results.scoring import Scorer

        wrong = [name for name in dialect if name not in DIALECT]
        if wrong:
            from sparsefit.suggestions import refusal

            known = [*DIALECT, *(self.stream.__kwdefaults__ or ())]
            raise InputError(refusal("SavedFit.stream", wrong[0], known))
        model = self.model_file
        with naming_keywords():
            decision = Decision(model, positive_label, threshold)
        errors = PredictionError(model, unseen, decision)
        limit = int(self._budget.limit) if self._budget.is_limited else None

        def tables(options: InputOptions, survival: Survival | None) -> Iterator[dict[str, Any]]:
            """Apart from `take`, whose errors are no sign of damage."""
            with expecting_damage(self.path):
                check_offset(self.path, model, options)
                scorer = Scorer(
                    model,
                    self._one_point(lam, steps),
                    missing,
                    unseen,
                    reports=True,
                    survival=survival,
                    reverses_labels=decision.reverses,
                    strata=path_text("strata", strata) if strata else model.encoding.get("strata"),
                )
                check = partial(require_range, model.loss, model.loss_parameter)
                for rows, fitted in scorer.blocks(path_text("source", source), options, limit, check):
                    predictions = scorer.means(rows, fitted)
                    errors.add(rows, fitted, predictions)
                    curves = {} if survival is None else survival.columns(scorer.answers(rows, fitted))
                    yield prediction_table(model, rows, predictions, decision) | curves

        with naming_keywords(), limit_threads(threads), within(self._budget):
            self._one_point(lam, steps)  # Its refusals come first, as they are in the command's words.
            is_for_ranks = times is None and model.has_strata
            survival = self._survival(lam, steps, times, None if is_for_ranks else strata)
            reading = input_options({"target": target, "offset": offset, "exposure": exposure, **dialect})
            for table in tables(reading, survival):
                take(table)
        return [*errors.lines(), *(survival.lines() if survival else ())]

    def __repr__(self) -> str:
        from sparsefit.describing import description

        certificate = None if self._certificate is None else self.certificate
        return f"SavedFit({str(self.path)!r}: {description(self.model_file, certificate)})"
