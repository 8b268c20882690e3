"""What the Python functions return."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsefit.arrays import Floats, Indices
from sparsefit.certificate import Certificate, certifier_of
from sparsefit.dataset import Origin
from sparsefit.errors import InputError
from sparsefit.fitted_models import baseline_of, level_weights_of, linear_model_of, profile_of
from sparsefit.late_reading import LateReader
from sparsefit.model.screening import Screening
from sparsefit.paths import path_text
from sparsefit.predictor import Predictor
from sparsefit.records import cached_property
from sparsefit.saved_fit import SavedFit
from sparsefit.selection.events import Event, path_events
from sparsefit.selection.run import Result
from sparsefit.selection.stages import stages_of
from sparsefit.solutions import STATUS_WORDS
from sparsefit.wording import naming_keywords

if TYPE_CHECKING:
    from sparsefit.results.agreement import Agreement
    from sparsefit.results.baseline import Baseline
    from sparsefit.results.kept import Kept
    from sparsefit.results.model_file import SavedModel
    from sparsefit.results.profile import Profile
    from sparsefit.selection.curve import Curve


class Fit(Predictor):
    """Coefficients in the input's units, with their certificate.

    For one fit, `coef` is a vector, `intercept` a number and `status` a word. For a path or many responses
    they have one row for each point, `coef` is a SciPy `csr_array`, and the certificate is the worst point's.
    With several outputs, one fit's `coef` is outputs x features, and a path's rows hold output after output.
    """

    def __init__(
        self, result: Result, origin: Origin, features: Sequence[Any] | None = None, watches: bool = False
    ) -> None:
        data, solver = result.run.data, result.run.solver
        self.features, self.origin = features, origin
        self.labels = data.labels if origin.is_from_arrays else origin.labels
        self.model = linear_model_of(result, stages_of(result).reported)
        self.passes: int = result.problem.design.single.passes(result.details.get("passes", 0))
        self.curve: Curve | None = result.details.get("curve")
        # What `verify` needs beside the matrix and the response.
        self.row_weights, self.offset, self.exposure = data.given_weights, data.offset, data.exposure
        self.strata = None if data.strata is None else data.stratum_labels[data.strata]
        self.filled: tuple[Indices, Indices] | None = None

        self._figures, self._columns = result.solutions.figures, result.details.get("columns", {})
        self._is_single = result.kind in ("fit", "cv")
        self._level = "iterations" if solver.is_pursuit else "lambda"
        self._has_offset = data.offset is not None
        self._groups = data.groups if solver.grouped else None
        self._level_weights = level_weights_of(result, origin)
        self._curve_table = None if self.curve is None else self.curve.table()
        self._measure = "deviance" if self.curve is None else self.curve.measure
        if "operator" in origin.encoding:
            self._samples = data.response.copy()

        # These hold the data, and `detach` lets go of them.
        self._result: Result | None = result
        self._reader = LateReader(result, watches)
        evaluate = result.last.evaluation if result.last else None
        self._screening = Screening(result.problem, evaluate, result.run.stopping.seconds_left())
        self._certify = certifier_of(result, self.passes, self._screening, self._reader.read)

    @cached_property
    def certificate(self) -> Certificate:
        return self._certify()

    @property
    def status(self) -> Any:
        return self.certificate.status if self._is_single else STATUS_WORDS[self._figures["status"]]

    @property
    def points(self) -> dict[str, Any]:
        """The certificate's figures for every point, by name; `pandas.DataFrame` takes this as it is."""
        names = [name for name in self._figures.dtype.names or () if not name.startswith("_")]
        if self.model.outputs is not None:
            names.remove("intercept")  # A table has no place for a vector of them.
        figures = {name: self._figures[name] for name in names}
        if "refit_status" in self._columns and "intercept" in figures:
            figures["intercept"] = self.model.intercepts
        return figures | {"status": STATUS_WORDS[self._figures["status"]]} | self._columns

    @property
    def dual_vectors(self) -> dict[int, Floats]:
        """By point, from 0: the dual point of an energy bound, where the residual is too small to give it."""
        return self._named_model.dual_vectors

    @property
    def lambdas(self) -> Floats | None:
        return self._figures["lambda"] if "lambda" in (self._figures.dtype.names or ()) else None

    @property
    def levels(self) -> Any:
        """What a path runs over: its lambdas, or a pursuit's steps. None for any other fit."""
        return self._figures[self._level] if self.certificate.kind == "path" else None

    @cached_property
    def undecided(self) -> Indices | None:
        """The columns, or groups in order of first appearance, that the gap does not prove zero; from 0."""
        return self._reader.read(lambda: self._screening.undecided)

    @cached_property
    def stand_ins(self) -> list[list[int]]:
        """Sets of columns, from 0, among which one fit's coefficients can move with the same objective."""
        return self._reader.read(self._screening.stand_ins)

    @cached_property
    def spreads(self) -> Floats | None:
        """Each column's standard deviation or, if nothing centres the columns, its root mean square.

        None for an operator, whose columns would each cost a product.
        """
        from sparsefit.results.profiling import column_spreads, needs_data

        assert self._result is not None
        if not self._result.run.data.raw.has_entries:
            return None
        return self._reader.read(partial(column_spreads, self._result), needs_data(self._result))

    @cached_property
    def _profile(self) -> Profile | None:
        from sparsefit.results.profiling import needs_data

        # An interrupted run must answer quickly, and one with no optimum has no effects to speak of.
        is_unsolved = self.certificate.status == "no-optimum" and "refit" not in self.certificate.separation
        if self._result is None or self.certificate.status == "interrupted" or is_unsolved:
            return None
        if not self._result.run.data.raw.has_entries:
            return None
        return self._reader.read(
            partial(profile_of, self._result, self._named_model), needs_data(self._result)
        )

    @cached_property
    def _measured_kept(self) -> dict[str, Kept]:
        from sparsefit.results.keeping import with_deviances

        kept = self._named_model.kept
        if self._result is None or self._profile is None:
            return kept
        return self._reader.read(partial(with_deviances, self._result, kept), needs_data=False)

    def agreement(self) -> list[Agreement] | None:
        """For each output of one fit, what `plot` draws of fitted against observed values.

        None for any other fit, and once it is detached.
        """
        return self._agreement

    @cached_property
    def _agreement(self) -> list[Agreement] | None:
        from sparsefit.results.agreement import agreements

        if self._result is None or not self._is_single or self._profile is None:
            return None
        return self._reader.read(partial(agreements, self._result, self.model))

    @cached_property
    def _reported_model(self) -> SavedModel:
        model = replace(self._named_model, profile=self._profile, kept=self._measured_kept)
        if self._groups is None:
            return model
        return replace(
            model, group_labels=list(map(str, self._groups.labels)), groups=self._groups.membership()
        )

    def _undecided_list(self) -> list[int] | None:
        return None if self.undecided is None else self.undecided.tolist()

    @cached_property
    def _baseline(self) -> Baseline | None:
        # An interrupted run must answer quickly, and this takes a pass over the data.
        if self._result is None or self.model.centres is None or self.certificate.status == "interrupted":
            return None
        return self._reader.read(partial(baseline_of, self._result, self.model))

    @cached_property
    def _path_baseline(self) -> Baseline | None:
        path = self._named_model.kept.get("path")
        if path is None or self._result is None or self._baseline is None:
            return None
        return self._reader.read(partial(baseline_of, self._result, path.linear, packs=True))

    @cached_property
    def events(self) -> list[Event]:
        """A path's entries and exits, in order. A feature is in while any output uses it."""
        rows = self.model.by_feature()
        return path_events(rows, self._figures[self._level], over_lambda=self._level == "lambda")

    @cached_property
    def _named_model(self) -> SavedModel:
        from sparsefit.results.keeping import kept_fits, marks_of
        from sparsefit.results.model_file import SavedModel

        certificate, levels, result = self.certificate, self.levels, self._result
        assert result is not None  # It is let go only after this.
        options = result.run.data.options
        return SavedModel(
            linear=self.model,
            solver=certificate.solver,
            kind=certificate.kind,
            status=certificate.status,
            loss_parameter=options.loss_parameter,
            has_intercept=options.fits_intercept,
            has_offset=self._has_offset,
            features=self.origin.names,
            responses=self.origin.response_names,
            labels=self.origin.labels,
            level_name=None if levels is None else "step" if self._level == "iterations" else "lambda",
            levels=[] if levels is None else levels.tolist(),
            group_labels=None,
            undecided=None,
            encoding=self.origin.encoding,
            level_weights=self._level_weights,
            kept=kept_fits(result, partial(linear_model_of, result)),
            marks=marks_of(result),
            dual_vectors=result.solutions.dual_vectors,
        )

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        format: str = "csv",
        verbatim: bool = False,
        keep: Iterable[str | Path] = (),
        request: dict[str, str] | None = None,
    ) -> SavedFit:
        """Write the result folder that the command writes, and return what `sparsefit.load` would.

        `format` is "csv", "parquet" or "npz" for a table of the coefficients, or "npy" or "mat" for a plain
        array. Unless `verbatim`, CSV text that a spreadsheet would run as a formula gets a leading quote.

        An earlier result there is replaced, and no other file is; nor is one that the data was read from, or
        one in `keep`. An interrupted fit goes to the subfolder `interrupted` if a finished one is there.
        `request` is for a front end: the digests from `sparsefit.results.request_digests`, by which it can
        know the result again.
        """
        from sparsefit.data.identity import InputFiles
        from sparsefit.results.csv_text import CsvText
        from sparsefit.results.folder import check_folder, write_folder
        from sparsefit.results.saving import CONTAINERS, require_distinct_names, result_writers

        with naming_keywords({"out": "folder"}):
            if format not in CONTAINERS:
                raise InputError(f"--format must be one of {', '.join(CONTAINERS)}, not {format!r}.")
            if not path_text("folder", folder):
                raise InputError("--out is empty. Name a folder.")
            if self.origin.is_from_arrays:
                require_distinct_names(self.origin)
            if not os.path.isdir(folder):
                check_folder(Path(folder))
            certificate, model = documents_of(self)
            certificate |= {"verbatim": bool(verbatim), "request": request}
            text = CsvText(verbatim)
            writers = result_writers(model, self.points, self.curve, format, text)
            written = write_folder(
                Path(folder), writers, certificate, InputFiles([*self.origin.files, *keep])
            )
        saved = SavedFit(written, model, certificate, curve_table=self._curve_table)
        saved.notes += filter(None, [text.note()])
        return saved

    def detach(self) -> None:
        """Compute all that needs the data, and let go of it."""
        self.__dict__.update(self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        computed: dict[str, Any] = {
            "undecided": self.undecided,
            "certificate": Certificate(self.certificate.to_dict()),
        }
        late = (
            "_named_model",
            "_baseline",
            "_path_baseline",
            "_profile",
            "_measured_kept",
            "stand_ins",
            "spreads",
        )
        computed |= {name: getattr(self, name) for name in late}
        dropped = "_screening", "_reader", "_certify", "_result", "_agreement"
        return self.__dict__ | computed | dict.fromkeys(dropped)

    def __repr__(self) -> str:
        from sparsefit.describing import description

        model = self._named_model
        with suppress(InputError, OSError):  # The data has changed or gone, and a repr must still answer.
            model = self._reported_model
        return f"Fit({description(model, self.certificate)})"


def documents_of(fit: Fit) -> tuple[dict[str, Any], SavedModel]:
    """Its certificate and its model, as a result folder has them."""
    # An interrupted run must answer quickly, and these two can take passes over the data.
    skipped = ("unique", "proved_zero") if fit.certificate.status == "interrupted" else ()
    certificate = fit.certificate.to_dict(skipped)
    certificate["data"] = fit.origin.source
    reading = asdict(fit.origin.reading) | ({"arrays": True} if fit.origin.is_from_arrays else {})
    certificate["problem"] = certificate["problem"] | {"input": reading, "dropped": fit.origin.dropped}
    model = replace(fit._reported_model, linear=fit.model, baseline=fit._baseline)
    if fit._path_baseline is not None:
        model = replace(
            model, kept=model.kept | {"path": replace(model.kept["path"], baseline=fit._path_baseline)}
        )
    if certificate["proved_zero"] is not None:
        model = replace(model, undecided=fit._undecided_list(), stand_ins=fit.stand_ins)
    return certificate, model
