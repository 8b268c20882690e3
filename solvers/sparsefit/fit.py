"""What the Python functions return."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.certificate import Certificate, certificate_of
from sparsefit.design.memory import budget, within
from sparsefit.design.watch import Probe, Probed
from sparsefit.errors import InputError
from sparsefit.model.offset import offset_of
from sparsefit.model.screening import Screening
from sparsefit.prediction import LinearModel, find_point
from sparsefit.selection.cross_validation import Curve
from sparsefit.selection.events import Event, path_events
from sparsefit.selection.run import Result
from sparsefit.solutions import STATUS_WORDS
from sparsefit.threads import limit_threads
from sparsefit.wording import naming_keywords

Value = TypeVar("Value")


class _LateReader:
    """Reads the data after the run: on the run's threads, and only if it is still the data that was fitted.

    Data on disk needs no watch, since each pass checks its files.
    """

    def __init__(self, result: Result, watches: bool) -> None:
        data, summary = result.run.data, result.problem.design.summary
        self._threads = data.options.threads
        self._budget = budget()
        self._is_unchanged: Callable[[], bool] | None = None
        if watches and isinstance(data.raw, Probed):
            probe = (
                None
                if summary is None
                else Probe.of_summary(summary, data.summarized_response(), data.weights)
            )
            self._is_unchanged = data.raw.watch(probe)

    def read(self, compute: Callable[[], Value]) -> Value:
        with limit_threads(self._threads), within(self._budget), np.errstate(all="ignore"), naming_keywords():
            if self._is_unchanged is not None and not self._is_unchanged():
                raise InputError(
                    "the matrix has changed since the fit, so `unique`, `proved_zero`, `undecided` and "
                    "`problem` cannot be computed. Call `fit.detach()` before changing it, or fit again."
                )
            return compute()


class Fit:
    """Coefficients in the input's units, with their certificate.

    For one fit, `coef` is a vector, `intercept` a number and `status` a word. For a path or many responses
    they have one row for each point, `coef` is a SciPy `csr_array`, and the certificate is the worst point's.
    """

    def __init__(self, result: Result, features: list[Any] | None = None, watches: bool = False) -> None:
        self.features = features  # the columns' names, if the matrix was a data frame
        evaluate = result.last.evaluation if result.last else lambda: None
        self._screening = Screening(result.problem, evaluate, result.run.stopping.seconds_left())
        self._reader = _LateReader(result, watches)
        self.certificate = certificate_of(result, self._screening, self._reader.read)
        self._figures = result.solutions.figures
        self._is_single = result.kind in ("fit", "cv")
        self.labels = result.run.data.labels
        self.model = LinearModel(
            result.solutions.rows, self._figures["intercept"], result.run.data.options.loss
        )
        # What `verify` needs beside the matrix and the response.
        self.row_weights = result.run.data.weights
        self.offset = result.run.data.offset
        self.exposure = result.run.data.exposure
        self.filled: tuple[Indices, Indices] | None = None
        self.curve: Curve | None = result.details.get("curve")
        self.passes: int = self.certificate.passes
        self._level = "iterations" if result.run.solver.is_pursuit else "lambda"

    @cached_property
    def coef(self) -> Any:
        return self.model.rows.dense(0) if self._is_single else self.model.rows.to_scipy()

    @property
    def intercept(self) -> Any:
        return float(self.model.intercepts[0]) if self._is_single else self.model.intercepts

    @property
    def status(self) -> Any:
        return self.certificate.status if self._is_single else STATUS_WORDS[self._figures["status"]]

    @property
    def points(self) -> dict[str, Any]:
        """The certificate's figures for every point, by name; `pandas.DataFrame` takes this as it is."""
        names = [name for name in self._figures.dtype.names or () if not name.startswith("_")]
        return {name: self._figures[name] for name in names} | {
            "status": STATUS_WORDS[self._figures["status"]]
        }

    @property
    def lambdas(self) -> Floats | None:
        return self._figures["lambda"] if "lambda" in (self._figures.dtype.names or ()) else None

    @cached_property
    def undecided(self) -> Indices | None:
        """The columns, or groups in order of first appearance, that the gap does not prove zero; from 0."""
        return self._reader.read(lambda: self._screening.undecided)

    @cached_property
    def events(self) -> list[Event]:
        """A path's entries and exits, in order."""
        return path_events(self.model.rows, self._figures[self._level], over_lambda=self._level == "lambda")

    def own_columns(self, matrix: Any) -> Any:
        """Of a data frame, the columns that were fitted, in their order. Other matrices stay as they are."""
        if self.features is None or not hasattr(matrix, "iloc") or list(matrix.columns) == self.features:
            return matrix
        missing = [name for name in self.features if name not in matrix.columns]
        if missing:
            raise InputError(f"the data frame has no column {missing[0]!r}, which the model needs.")
        return matrix[self.features]

    def predict(
        self,
        matrix: Any,
        lam: float | None = None,
        steps: int | None = None,
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Floats:
        """The loss's mean, such as the second label's probability: a vector, or a column for each point.

        `lam`, or `steps` for a pursuit, picks one point of a path. Data frames are matched by name. A model
        that was fitted with an `offset` or an `exposure` needs one for the new rows too.
        """
        has_offset = self.offset is not None
        if (offset is not None) + (exposure is not None) != has_offset:
            need = "one of `offset` and `exposure`" if has_offset else "neither `offset` nor `exposure`"
            raise InputError(f"this model takes {need}, as when it was fitted.")
        offset = offset_of(offset, exposure, np.shape(matrix)[0]) if has_offset else None
        matrix = self.own_columns(matrix)
        if lam is None and steps is None:
            predictions = self.model.predict(matrix, offset)
            return predictions[:, 0] if self._is_single else predictions
        wanted, name = (steps, "step") if self._level == "iterations" else (lam, "lambda")
        if wanted is None or self.certificate.kind == "responses":
            raise InputError(
                "`lam` picks a point of a path over lambda, and `steps` one of a pursuit's path."
            )
        point = find_point(self._figures[self._level], wanted, name)
        return self.model.take(point).predict(matrix, offset)[:, 0]

    def detach(self) -> None:
        """Compute all that needs the data, and let go of it."""
        self.__dict__.update(self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        computed = {"undecided": self.undecided, "certificate": Certificate(self.certificate.to_dict())}
        return self.__dict__ | computed | {"_screening": None, "_reader": None}

    def __repr__(self) -> str:
        return f"Fit({self.certificate.solver}, {self.certificate!r})"
