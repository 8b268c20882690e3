"""model.json: all that `predict` needs. docs/results.md describes the format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.certificate import FORMAT_VERSION
from sparsefit.losses import LOSSES
from sparsefit.losses.base import Loss
from sparsefit.prediction import LinearModel
from sparsefit.records import cached_property, record
from sparsefit.registry import SOLVERS
from sparsefit.results.documents import array_of, json_array, write_json
from sparsefit.results.kept import Kept
from sparsefit.results.profile import Profile
from sparsefit.selection.events import Event, path_events
from sparsefit.solutions import SparseRows

if TYPE_CHECKING:
    from sparsefit.operators import Dictionary
    from sparsefit.results.baseline import Baseline

_ARRAYS = {"intercepts": "<f8", "starts": "<i8", "columns": "<i8", "values": "<f8"}


@record
class SavedModel:
    """The contents of model.json. `linear.rows` are compressed sparse rows, one for each point."""

    linear: LinearModel
    solver: str
    kind: str
    status: str
    loss_parameter: float | None  # the value of the option that the loss names
    has_intercept: bool
    has_offset: bool
    features: Sequence[str] | None  # None stands for x1..xp
    responses: list[str] | None
    labels: list[Any] | None
    level_name: str | None  # "lambda" or "step", for a path
    levels: list[float]
    group_labels: list[str] | None
    undecided: list[int] | None
    encoding: dict[str, Any]
    level_weights: dict[str, list[float]] | None  # for each factor, the weight of each level's fitted rows
    baseline: Baseline | None = None  # a Cox model's
    profile: Profile | None = None
    stand_ins: list[list[int]] | None = None  # sets of columns that can stand in for one another
    groups: Indices | None = None  # each column's, from 0. It is the certificate that holds them.
    kept: dict[str, Kept] = field(default_factory=dict)  # other fits, by their names in `KEPT_NAMES`
    marks: dict[str, int] = field(default_factory=dict)  # named points of its path, or of the kept one
    dual_vectors: dict[int, Floats] = field(default_factory=dict)  # by point, where one is stored
    unknown_fields: tuple[str, ...] = ()  # what the file held besides

    @property
    def loss(self) -> type[Loss]:
        return LOSSES[self.linear.loss]

    @property
    def dictionary(self) -> Dictionary | None:
        """That of a signal, whose atoms are the features. The file has its record, and not their names."""
        return getattr(self.features, "dictionary", None)

    @property
    def has_strata(self) -> bool:
        return "strata" in self.encoding or (self.baseline is not None and self.baseline.strata is not None)

    @property
    def is_single(self) -> bool:
        return self.kind in ("fit", "cv")

    @property
    def default_point(self) -> int | None:
        """The point of a path that a criterion marked. Those of a cv stand for no more than their names."""
        return next((point for name, point in self.marks.items() if name not in ("min", "1se")), None)

    def at(self, point: int) -> SavedModel:
        """One point of a path, to be shown as a single fit is."""
        linear, profile = self.linear.take(point), self.profile and self.profile.take(point)
        return replace(
            self, linear=linear, profile=profile, kind="fit", level_name=None, levels=[], kept={}, marks={}
        )

    def kept_model(self, name: str) -> SavedModel:
        """A kept set of fits, as a model of its own."""
        kept, profile = self.kept[name], None
        if self.profile is not None and kept.deviances is not None:
            profile = replace(self.profile, deviances=kept.deviances)
        model = replace(self, linear=kept.linear, profile=profile, baseline=kept.baseline, kept={}, marks={})
        if name == "penalized":
            return model
        model = replace(model, kind="fit", level_name=None, levels=[], undecided=None, stand_ins=None)
        if name == "first":
            return model
        over = "lambda" if SOLVERS[self.solver].lambda_units else "step"
        return replace(model, kind="path", level_name=over, levels=self.kept["path"].levels, marks=self.marks)

    def name_of(self, column: Any) -> str:
        return f"x{column + 1}" if self.features is None else self.features[column]

    def names_of(self, columns: Any) -> Any:
        """An array of names; column -1 is the intercept."""
        used = np.zeros(self.linear.width + 1, bool)
        used[columns] = True
        names = np.full(len(used), "(intercept)", object)
        distinct = np.flatnonzero(used[:-1])
        if self.dictionary is None:
            names[distinct] = list(map(self.name_of, distinct.tolist()))
        else:
            names[distinct] = self.dictionary.names.take(distinct)
        return names[columns]

    @cached_property
    def keys(self) -> tuple[str, Any]:
        """The name and values of the column that tells the points apart."""
        if self.level_name is not None:
            return self.level_name, np.array(self.levels)
        return "response", self._response_names(len(self.linear.intercepts))

    def _response_names(self, count: int) -> Any:
        return np.arange(1, count + 1) if self.responses is None else np.array(self.responses[:count], object)

    @cached_property
    def output_names(self) -> Any:
        """With several outputs: the labels as text, or else the responses' names, or their numbers."""
        if self.labels is not None:
            return np.array(list(map(str, self.labels)), object)
        return self._response_names(self.linear.shown_outputs or 1)

    @property
    def part_names(self) -> list[str]:
        """A name for each output as `linear` holds them, where a complex one is two."""
        names = list(map(str, self.output_names))
        if not self.linear.is_complex:
            return names
        prefixes = [""] if self.linear.shown_outputs is None else [f"{name} " for name in names]
        return [prefix + part for prefix in prefixes for part in ("real", "imaginary")]

    @cached_property
    def events(self) -> list[Event]:
        return path_events(self.linear.by_feature(), self.levels, over_lambda=self.level_name == "lambda")

    def write(self, path: Path) -> None:
        rows = self.linear.rows
        document: dict[str, Any] = {"format_version": FORMAT_VERSION, "width": self.linear.width}
        document |= {"outputs": self.linear.shown_outputs, "loss": self.linear.loss}
        document |= {"complex": True} if self.linear.is_complex else {}
        document |= {name: getattr(self, name) for name in _PLAIN}
        if self.dictionary is not None:
            document["features"] = None
        for name, kind in _ARRAYS.items():
            document[name] = json_array(getattr(self.linear if name == "intercepts" else rows, name), kind)
        document["profile"] = self.profile and self.profile.document()
        if self.linear.centres is not None:
            document["centres"] = json_array(self.linear.centres, "<f8")
            document["baseline"] = self.baseline and self.baseline.document()
        if self.marks:
            document["marks"] = self.marks
        if self.kept:
            document["kept"] = {name: kept.document() for name, kept in self.kept.items()}
        if self.dual_vectors:
            values = json_array(list(self.dual_vectors.values()), "<f8")
            document["dual_vectors"] = {"points": list(self.dual_vectors), "values": values}
        write_json(path, document)

    @classmethod
    def of(cls, document: dict[str, Any]) -> SavedModel:
        """Raise ValueError unless the arrays are consistent: kernels that check no bounds will read them."""
        from sparsefit.results.baseline import Baseline
        from sparsefit.results.model_checks import check_model

        intercepts, starts, columns, values = (
            array_of(document[name], kind) for name, kind in _ARRAYS.items()
        )
        width, outputs = document["width"], document.get("outputs")
        complex_shape: tuple[int, ...] | None = None
        if "complex" in document:
            if document["complex"] is not True:
                raise ValueError("its field complex can only be true")
            complex_shape, outputs = ((), 2) if outputs is None else ((outputs,), 2 * outputs)
        if outputs is not None:
            width, intercepts = width * outputs, intercepts.reshape(len(starts) - 1, outputs)
        document = dict.fromkeys(("level_weights", "profile", "stand_ins")) | document  # Format 1 lacks them.
        if "operator" in document["encoding"]:
            from sparsefit.operators.recording import rebuilt

            if document["features"] is not None:
                raise ValueError("it names features, and its dictionary does too")
            document["features"] = rebuilt(document["encoding"]["operator"]).names
        centres, baseline = document.get("centres"), document.get("baseline")
        centres = None if centres is None else array_of(centres, "<f8")
        linear = LinearModel(
            SparseRows(starts, columns, values, width), intercepts, document["loss"], centres, complex_shape
        )
        model = cls(
            linear,
            kept={name: Kept.of(own, linear) for name, own in document.get("kept", {}).items()},
            marks=document.get("marks", {}),
            dual_vectors=_dual_vectors(document.get("dual_vectors"), len(intercepts)),
            baseline=None if baseline is None else Baseline.of(baseline, len(intercepts)),
            profile=None if document["profile"] is None else Profile.of(document["profile"]),
            **{name: document[name] for name in _PLAIN},
            unknown_fields=tuple(name for name in document if name not in _FIELDS),
        )
        if intercepts.ndim != 1 + (outputs is not None):
            raise ValueError("its coefficients do not fit its features")
        check_model(model)
        return model


def _dual_vectors(document: dict[str, Any] | None, count: int) -> dict[int, Floats]:
    if document is None:
        return {}
    points, values = document["points"], array_of(document["values"], "<f8")
    is_listed = set(map(type, points)) == {int} and (np.diff(points, prepend=-1, append=count) > 0).all()
    if not (is_listed and len(document) == 2 and np.isfinite(values).all()):
        raise ValueError("its dual_vectors do not fit its points")
    return dict(zip(points, values.reshape(len(points), -1), strict=True))


_UNPLAIN = ("linear", "baseline", "profile", "groups", "kept", "marks", "dual_vectors", "unknown_fields")
_PLAIN = [own.name for own in fields(SavedModel) if own.name not in _UNPLAIN]
_FIELDS = {
    "format_version",
    "width",
    "outputs",
    "complex",
    "loss",
    "centres",
    "baseline",
    "profile",
    "kept",
    "marks",
    "dual_vectors",
    *_PLAIN,
    *_ARRAYS,
}
