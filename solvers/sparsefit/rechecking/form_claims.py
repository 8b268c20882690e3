"""Which fields, files and columns a result of each kind has, and which of them no data can confirm."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from sparsefit.checker.claims import DUALITY_FIGURES
from sparsefit.dataset import InputOptions
from sparsefit.rechecking.comparing import differences, shown, stray_names
from sparsefit.registry import SOLVERS
from sparsefit.results.loading import SavedResult
from sparsefit.results.model_file import SavedModel
from sparsefit.results.saving import CONTAINERS, TABLES, file_names

COMMON_FIGURES = ("status", "residual_energy", "nonzeros", "iterations")
PURSUIT_FIGURES = ("largest_correlation", "orthogonality", "rounding_level", "last_atom")
REFIT_FIGURES: tuple[str, ...] = ("penalized_status", "refit_status", "refit_primal", "refit_gap")
_STAGE_FIELDS = {
    "adaptive": ("gamma", "status", "lambda", "lambda_ratio", "nonzeros", "weights"),
    "refit": ("status", "primal", "gap", "dependent_columns", "penalized_status"),
}
_FIELDS = (
    *("format_version", "kind", "solver", "objective", "lambda_max", "relative_gap", "unique", "proved_zero"),
    *("passes", "seconds", "problem", "verbatim", "files", "seal", *COMMON_FIGURES, *DUALITY_FIGURES),
)
# What the data was called and what was asked, which format 1 does not record.
_LABELS = ("data", "request")
_SEPARATION_FIELDS = ("columns", "direction", "intercept")
_KIND_FIELDS = {"fit": (), "cv": ("cv",), "path": ("points", "point", "counts")}
_KIND_FIELDS["responses"] = _KIND_FIELDS["path"]
_PROBLEM_FIELDS = ("shape", "responses", "outputs", "options", "digest", "input", "dropped")
_SWITCHES = (
    *("intercept", "standardize", "orthonormalize", "positive", "joint"),
    *("row_weights", "offset", "strata", "ridge_on_unweighted"),
)
_SETTINGS = ("tol", "abs_tol", "max_iter", "time_limit", "algorithm", "step")
_OPTIONS = (
    *("lambda", "alpha", "lambda_ratio", "l1_bound", "steps", "energy"),
    *("loss", "power", "huber_delta", "ties", "positive_label"),
    *("ridge", "l1", "l1_ratio", "smooth", "delta", "groups", "group_labels", "weights", "unpenalized"),
    *_SWITCHES,
    *_SETTINGS,
)
_CV_FIELDS = (
    *("over", "folds", "measure", "select", "minimum", "one_standard_error"),
    *("mean_error", "standard_error", "at_edge", "fold_fits_missed"),
)
_COUNTS = ("format_version", "nonzeros", "iterations", "passes", "last_atom", "points", "point")


def figure_names(solver_name: str) -> tuple[str, ...]:
    """The figures that each point of that solver has."""
    solver = SOLVERS[solver_name]
    return COMMON_FIGURES + DUALITY_FIGURES * bool(solver.lambda_units) + PURSUIT_FIGURES * solver.is_pursuit


def choice_columns(certificate: dict[str, Any]) -> tuple[str, ...]:
    """The figures that each point gains from a refit, and from a criterion."""
    columns = REFIT_FIGURES * ("refit" in certificate)
    if "selection" in certificate:
        columns += ("deviance", "degrees_of_freedom", certificate["selection"]["criterion"])
    return columns


def _choice_failures(certificate: dict[str, Any], model: SavedModel) -> Iterator[str]:
    """The fields that say how the model was chosen, and the fits that each of them needs kept."""
    for name, names in _STAGE_FIELDS.items():
        if name in certificate:
            yield from stray_names(f"{name}.", certificate[name], names)
    is_cv = certificate["kind"] == "cv"
    has_path = is_cv and ("path" in model.kept or bool(model.marks))  # Earlier releases kept none.
    kept = ["first"] * ("adaptive" in certificate) + ["path"] * has_path
    kept += ["penalized", *["penalized_path"] * has_path] * ("refit" in certificate)
    yield from stray_names("model.json:kept.", model.kept, kept)
    if model.marks and not (is_cv or "selection" in certificate):
        yield "model.json:marks: does not belong in this result"


def altered_failures(files: Iterable[str]) -> list[str]:
    return [f"{name}: is missing, edited, or from another run than the rest" for name in files]


def coefficient_file(certificate: dict[str, Any]) -> str:
    names = [f"coefficients.{container}" for container in CONTAINERS]
    return next((name for name in names if name in certificate["files"]), names[0])


def _wrong_types(prefix: str, document: dict[str, Any], names: tuple[str, ...], kind: type) -> Iterator[str]:
    for name in names:
        if name in document and (type(document[name]) is not kind or document[name] < 0):
            yield f"{prefix}{name}: cannot be {shown(document[name])}"


def problem_form_failures(problem: dict[str, Any]) -> Iterator[str]:
    options = problem["options"]
    yield from stray_names("problem.", problem, _PROBLEM_FIELDS, ["operator", "complex"])
    yield from stray_names("problem.options.", options, _OPTIONS)
    optional = ["arrays", "time_column", "matrix"]
    reading = [field.name for field in fields(InputOptions) if field.name not in optional]
    yield from stray_names("problem.input.", problem["input"], reading, optional)
    yield from _wrong_types("problem.options.", options, _SWITCHES, bool)


def form_failures(saved: SavedResult) -> Iterator[str]:
    """The other checks assume that there is none."""
    certificate = saved.certificate
    kind, solver = certificate["kind"], certificate["solver"]
    if kind not in TABLES or solver not in SOLVERS:
        yield f"kind and solver: no result is a {shown(kind)} of {shown(solver)}"
        return
    problem, options = certificate["problem"], certificate["problem"]["options"]
    required = [*_FIELDS, *_KIND_FIELDS[kind], *PURSUIT_FIGURES * SOLVERS[solver].is_pursuit]
    required += ["bound_active"] * (options.get("l1_bound") is not None)
    bounds_energy = options.get("energy") is not None and not SOLVERS[solver].is_pursuit
    required += ["energy_excess", "least_energy"] * bounds_energy
    if saved.model.dual_vectors and not bounds_energy:
        yield "model.json:dual_vectors: does not belong in this result"
    container = coefficient_file(certificate).partition(".")[2]
    # `out` is in what --json prints, which may be saved as the certificate.
    optional = ["out"] if SOLVERS[solver].is_pursuit else ["out", "dependent_columns", "separation"]
    optional += [*_STAGE_FIELDS] * (kind != "responses" and not SOLVERS[solver].is_pursuit)
    optional += ["selection"] * (kind == "path")
    yield from stray_names("", certificate, required, [*optional, *_LABELS])
    yield from _choice_failures(certificate, saved.model)
    if "separation" in certificate:
        part = {"cv": ["fold"], "responses": ["response"]}.get(kind, [])
        part += ["refit"] * ("refit" in certificate)
        yield from stray_names("separation.", certificate["separation"], _SEPARATION_FIELDS, part)
    is_signal = saved.model.dictionary is not None
    yield from stray_names("files.", certificate["files"], file_names(kind, container, is_signal))
    yield from problem_form_failures(problem)
    yield from stray_names("model.json:", saved.model.unknown_fields, ())
    yield from _wrong_types("", certificate, _COUNTS, int)
    yield from _wrong_types("", certificate, ("verbatim", "bound_active"), bool)
    if kind == "cv" and "cv" in certificate:
        mixes = ("l1_ratio", "l1_ratios") * ("l1_ratios" in certificate["cv"])
        yield from stray_names("cv.", certificate["cv"], _CV_FIELDS + mixes, ["seed", "scheme", "repeats"])
        yield from _wrong_types(
            "cv.", certificate["cv"], ("folds", "fold_fits_missed", "seed", "repeats"), int
        )
    for name in ("solver", "kind"):
        yield from differences(f"model.json:{name}", getattr(saved.model, name), certificate[name])


def unconfirmed_options(certificate: dict[str, Any]) -> Iterator[str]:
    options, solver = certificate["problem"]["options"], SOLVERS[certificate["solver"]]
    asked = [*_SETTINGS, *("steps", "energy") * solver.is_pursuit]
    # Each of these can change and leave the answer as it was.
    asked += [name for name in ("weights", "l1_bound") if options[name] is not None]
    asked += ["energy"] * ("energy_excess" in certificate)
    asked += ["standardize"] * (options["orthonormalize"] or not solver.lambda_units)
    yield from (f"problem.options.{name}" for name in asked)
    yield "problem.input"
    if "operator" in certificate["problem"]:
        yield "problem.operator"
    yield from (name for name in _LABELS if certificate.get(name) is not None)
    if "verbatim" in certificate:
        yield "verbatim"


def beyond_data(certificate: dict[str, Any]) -> Iterator[str]:
    """What a run measured of itself, and what it was asked. The other claims are tested given these."""
    solver, kind = SOLVERS[certificate["solver"]], certificate["kind"]
    yield from ("seconds", "passes")
    if not (solver.is_pursuit and kind == "path"):
        yield "iterations"
        if kind in ("path", "responses"):
            yield f"{TABLES[kind][0]}:iterations"
    yield from unconfirmed_options(certificate)
    if kind in ("path", "cv"):
        yield "grid"  # Each point is checked, but not that these were the ones asked for.
    if "dependent_columns" in certificate and certificate["dependent_columns"] is None:
        yield "dependent_columns"
    if "separation" in certificate:
        yield from ("separation.direction", "separation.intercept")  # Others may prove as much.
