"""A result in a few lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from sparsefit import SavedFit
from sparsefit.frontend import LOSSES, is_miss
from sparsefit.results import SavedModel, leading_features
from sparsefit_cli.display.choice import choice_facts
from sparsefit_cli.display.streams import Line

_ADVICE = {
    "budget-exhausted": "Raise --max-iter or --time-limit, or ask for less.",
    "precision-limit": "float64 cannot prove a smaller gap here. Loosen --tol, or rescale the columns.",
    "energy-not-reached": "Allow more --steps, or a larger --energy: the atoms may not span the response.",
    "interrupted": "This is the last iterate, with its true figures.",
}
_MEANINGS = {
    "steps-reached": "took the steps asked for",
    "energy-reached": "the residual energy is at most the target",
    "orthogonal": "no atom correlates with the residual",
    "stalled": "every increment is zero, which need not be the lasso optimum",
}
_SHOWN_OUTPUTS = 6


def _field(name: str, text: str) -> Line:
    return f"{name:<11}{text}", "dim"


def _listed(names: Sequence[str], total: int) -> str:
    return ", ".join(names) + (f", and {total - len(names):,} more" if total > len(names) else "")


def _separation_lines(certificate: dict[str, Any], model: SavedModel) -> list[Line]:
    proof = certificate["separation"]
    names = [model.name_of(column - 1) for column in proof["columns"][:10]]
    what = model.loss.separated
    verb = "separates" if len(names) == 1 else "separate"
    place = f" in the training rows of fold {proof['fold']}" if "fold" in proof else ""
    remedy = "Penalize or drop those columns, or merge rare levels"
    if "fold" in proof:
        remedy += ", or use other folds"
    return [
        (f"no-optimum: {_listed(names, len(proof['columns']))} {verb} {what}{place}.", "bold red"),
        ("Nothing penalizes that, so the loss falls without end as the coefficients grow.", ""),
        (f"{remedy}. What has no optimum was not solved, and holds its starting point.", ""),
    ]


def status_lines(certificate: dict[str, Any], model: SavedModel) -> list[Line]:
    status, gap = certificate["status"], certificate["gap"]
    if status == "no-optimum":
        return _separation_lines(certificate, model)
    facts = [_MEANINGS[status]] if status in _MEANINGS else []
    if gap is not None:
        facts.append(f"gap {gap:.3g}, relative {certificate['relative_gap']:.3g}")
    if "counts" in certificate:
        counts = ", ".join(f"{count:,} {word}" for word, count in certificate["counts"].items())
        things = "responses" if certificate["kind"] == "responses" else "points"
        facts = [f"{certificate['points']:,} {things} ({counts})"] + [
            f"worst {fact}" for fact in facts if fact.startswith("gap")
        ]
    lines = [
        (
            f"{status}: {'; '.join(facts)}" if facts else status,
            "bold red" if is_miss(status) else "bold green",
        )
    ]
    if certificate.get("cv", {}).get("fold_fits_missed"):
        lines.append(
            (f"{certificate['cv']['fold_fits_missed']} of the fits in the folds missed their target.", "")
        )
    return [*lines, (_ADVICE[status], "")] if is_miss(status) else lines


def _response_lines(certificate: dict[str, Any], model: SavedModel) -> Iterator[Line]:
    options, count = certificate["problem"]["options"], model.linear.outputs
    if count is not None:
        names = _listed(list(map(str, model.output_names[:10])), count)
        support = "with one support" if options["joint"] else "each with its own support (see --joint)"
        yield _field("responses" if model.labels is None else "labels", f"{names}; {support}")
    elif model.labels is not None:
        yield _field("labels", f"{model.labels[1]} is +1, {model.labels[0]} is -1")
    if options["ties"] is not None:
        facts = [f"{options['ties'].title()}'s ties"]
        if model.baseline is not None:
            facts.append(f"{len(model.baseline.times):,} event times")
            facts += [] if model.baseline.strata is None else [f"{len(model.baseline.strata):,} strata"]
        yield _field("loss", ", ".join([model.loss.name, *facts]))
    if certificate["kind"] == "responses" and certificate["problem"]["responses"] > 1:
        yield _field("responses", "fitted apart, each with its own support (see --joint)")


def _problem_lines(certificate: dict[str, Any], model: SavedModel) -> Iterator[Line]:
    problem = certificate["problem"]
    options, (rows, columns) = problem["options"], problem["shape"]
    scaling = (
        "orthonormalized groups"
        if options["orthonormalize"]
        else "standardized"
        if options["standardize"]
        else "no scaling"
    )
    facts = [
        f"{rows:,} rows x {columns:,} features",
        "intercept" if options["intercept"] else "no intercept",
        scaling,
    ]
    facts += [f"{count:,} {what.replace('_', ' ')}" for what, count in problem["dropped"].items()]
    if dependent := certificate.get("dependent_columns"):
        facts.append(f"{dependent:,} dependent column{'s' * (dependent > 1)}")
    yield _field("problem", ", ".join(facts))
    yield _field("objective", certificate["objective"])
    if model.loss.parameter_name:
        yield _field("loss", f"{model.loss.name}, {model.loss.parameter_name} {model.loss_parameter:g}")
    if model.has_offset:
        reading = problem["input"]
        yield _field("offset", reading["offset"] or f"the logarithm of {reading['exposure']}")
    yield from _response_lines(certificate, model)
    if certificate["lambda"] is None:
        return
    text = f"{certificate['lambda']:.10g}"
    if model.level_name == "lambda":
        text = f"{max(model.levels):.6g} down to {min(model.levels):.6g}"
    elif certificate["kind"] == "responses" and options["lambda_ratio"] is not None:
        text = f"{options['lambda_ratio']:g} of each response's lambda_max"
    others = [f"{name} {options[name]:g}" for name in ("l1_bound", "ridge", "l1", "delta") if options[name]]
    others += [f"l1_ratio {options['l1_ratio']:g}"] * (options["l1_ratio"] < 1)
    if certificate["lambda_max"] is not None:
        text += f" (lambda_max {certificate['lambda_max']:.6g})"
    yield _field("lambda", ", ".join([text, *others]))


def _output_lines(model: SavedModel, most: int) -> Iterator[Line]:
    """A line for each of the largest features, with a column for each output."""
    names, table = leading_features(model, most)
    unnamed = len(model.linear.by_feature().values) - len(names)
    if model.has_intercept:
        names, table = ["(intercept)", *names], np.vstack([model.linear.intercepts, table])
    heads = [str(name)[:20] for name in model.output_names[:_SHOWN_OUTPUTS]]
    widths = [max(len(head), 11) for head in heads]
    name_width = min(max(map(len, names), default=0), 40)

    def line(name: str, cells: Iterable[str]) -> str:
        return f"  {name:<{name_width}}  " + "  ".join(map(str.rjust, cells, widths))

    if names:
        others = table.shape[1] - len(heads)
        yield line("", heads) + f"  and {others:,} more" * bool(others), "dim"
    for name, values in zip(names, table, strict=True):
        yield line(name, (f"{value:.5g}" for value in values)), ""
    if unnamed:
        yield f"  and {unnamed:,} smaller", ""


def _features_in_use(model: SavedModel) -> str:
    """With several outputs, the nonzeros are not a count of features."""
    if model.linear.outputs is None:
        return ""
    counts = np.diff(model.linear.by_feature().starts)
    return f", in {'up to ' * (len(counts) > 1)}{counts.max():,} of {model.linear.width:,} features"


def _fit_lines(certificate: dict[str, Any], saved: SavedFit, most: int) -> Iterator[Line]:
    model = saved.model_file
    unit = "step" if certificate["gap"] is None or certificate["solver"] == "penalized-mp" else "iteration"
    value = "" if certificate["primal"] is None else f"objective {certificate['primal']:.10g}, "
    count = certificate["iterations"]
    yield _field("fit", f"{value}residual energy {certificate['residual_energy']:.10g}")
    yield _field("work", f"{count:,} {unit}{'s' * (count != 1)}, {certificate['seconds']:.3f} s")
    rows, facts = model.linear.rows, []
    if certificate["proved_zero"]:
        things = "" if model.group_labels is None else " group" + "s" * (certificate["proved_zero"] > 1)
        facts.append(f"{certificate['proved_zero']:,}{things} proved zero in every optimum")
    facts += {True: ["the optimum is unique"], False: ["the optimum is not unique"], None: []}[
        certificate["unique"]
    ]
    yield _field(
        "nonzeros", "; ".join([f"{len(rows.values):,} of {rows.width:,}{_features_in_use(model)}", *facts])
    )
    if model.linear.outputs is not None:
        yield from _output_lines(model, most)
        return
    table = saved.table()
    entries = list(
        islice(zip(table["feature"], table["coefficient"], strict=True), most + model.has_intercept)
    )
    width = min(max((len(name) for name, _ in entries), default=0), 40)
    for name, value in entries:
        if model.loss.has_constant:
            yield f"  {name:<{width}}  {value: .8g}", ""
        else:
            with np.errstate(over="ignore"):
                yield f"  {name:<{width}}  {value:< 14.8g}  hazard ratio {np.exp(value):.4g}", ""
    if len(rows.values) > most:
        yield f"  and {len(rows.values) - most:,} smaller", ""


def summary_lines(certificate: dict[str, Any], saved: SavedFit, most: int = 10) -> Iterator[Line]:
    model = saved.model_file
    yield from status_lines(certificate, model)
    yield _field("solver", certificate["solver"])
    yield from _problem_lines(certificate, model)
    yield from (_field(*fact) for fact in choice_facts(certificate))
    if model.is_single:
        yield from _fit_lines(certificate, saved, most)
        return
    counts = np.diff(model.linear.rows.starts)
    yield _field(
        "nonzeros",
        f"{counts.min():,} to {counts.max():,} of {model.linear.rows.width:,}{_features_in_use(model)}; "
        f"{counts.sum():,} in all",
    )
    yield _field("work", f"{certificate['seconds']:.3f} s")
    if certificate["kind"] == "path":
        events = model.events
        order = [
            ("" if event.enters else "(out) ") + model.name_of(event.column) for event in events[: 2 * most]
        ]
        yield _field("entering", _listed(order, len(events)) or "none")
        if len({event.point for event in events}) < len(events):
            yield _field("", "(the order between two neighbouring lambdas is estimated)")


def undecided_lines(model: SavedModel, most: int) -> Iterator[Line]:
    """Screening proves nothing about these, whether or not they are zero in this fit."""
    if model.undecided is not None:
        labels = model.group_labels
        names = [model.name_of(i) if labels is None else labels[i] for i in model.undecided[:most]]
        yield _field("undecided", _listed(names, len(model.undecided)) or "none")


def advice(certificate: dict[str, Any], response: Any) -> Iterator[str]:
    """Notes on things that often surprise."""
    options = certificate["problem"]["options"]
    loss = LOSSES[options["loss"]]
    is_fitted_directly = not (loss.has_labels or loss.has_log_link or options["offset"])
    if not options["intercept"] and is_fitted_directly and response.ndim == 1:
        mean, spread = response.mean(), response.std()
        if abs(mean) > spread * (1 if len(response) >= 8 else 3) and len(response) > 2:
            yield (
                f"the response is far off centre (mean {mean:.4g}, sd {spread:.4g}). "
                "Did you mean --intercept?"
            )
    if options["smooth"]:
        yield (
            "a smooth penalty has no corner at zero, so coefficients get small but not zero. "
            "Drop --smooth for zeros."
        )
    if certificate.get("bound_active") is False:
        yield "the l1 bound is not active: the fit with no bound already meets it, and lambda is 0."
    if certificate.get("cv", {}).get("at_edge"):
        remedy = "--steps" if certificate["cv"]["over"] == "steps" else "--min-ratio or --lambdas"
        yield (
            f"the least error is at the edge of the grid, so a better choice may lie beyond it. See {remedy}."
        )
