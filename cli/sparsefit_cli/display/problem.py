"""The problem that was solved, in a few lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.results import SavedModel
from sparsefit_cli.display.look import Line, counted, field, listed, whole


def _response_lines(certificate: dict[str, Any], model: SavedModel) -> Iterator[Line]:
    options, count = certificate["problem"]["options"], model.linear.shown_outputs
    if count is not None:
        names = listed(list(map(str, model.output_names[:10])), count)
        support = "with one support" if options["joint"] else "each with its own support (see --joint)"
        yield field("responses" if model.labels is None else "labels", f"{names}; {support}")
    elif model.labels is not None:
        yield field("labels", f"{model.labels[1]} is +1, {model.labels[0]} is -1")
    if options["ties"] is not None:
        facts = [f"{options['ties'].title()}'s ties"]
        if model.baseline is not None:
            facts.append(f"{len(model.baseline.times):,} event times")
            facts += [] if model.baseline.strata is None else [f"{len(model.baseline.strata):,} strata"]
        yield field("loss", ", ".join([model.loss.name, *facts]))
    if certificate["kind"] == "responses" and certificate["problem"]["responses"] > 1:
        hint = " (see --joint)" * model.loss.is_quadratic
        yield field("responses", f"fitted apart, each with its own support{hint}")


def _signal_lines(model: SavedModel) -> Iterator[Line]:
    if model.dictionary is None:
        return
    samples = model.dictionary.samples
    facts = [" x ".join(f"{side:,}" for side in samples.shape) + " samples"]
    facts += [f"{samples.count:,} seen"] * (samples.mask is not None)
    facts += [f"measured in {samples.domain}"] * (samples.domain is not None)
    yield field("signal", ", ".join(map(whole, facts)))
    yield field("dictionary", model.dictionary.spec)


def _data_line(certificate: dict[str, Any], model: SavedModel) -> Line:
    problem = certificate["problem"]
    options, (rows, columns) = problem["options"], problem["shape"]
    facts = [f"{rows:,} rows x {columns:,} features", "intercept" if options["intercept"] else "no intercept"]
    if options["orthonormalize"]:
        facts.append("orthonormalized groups")
    else:
        facts.append("standardized" if options["standardize"] else "no scaling")
    if model.linear.is_complex:
        facts.append("complex")
    facts += [f"{count:,} {what.replace('_', ' ')}" for what, count in problem["dropped"].items()]
    if dependent := certificate.get("dependent_columns"):
        facts.append(counted(dependent, "dependent column"))
    return field("problem", ", ".join(map(whole, facts)))


def _lambda_text(certificate: dict[str, Any], model: SavedModel) -> str:
    options = certificate["problem"]["options"]
    if model.level_name == "lambda":
        return f"{max(model.levels):.6g} down to {min(model.levels):.6g}"
    if any(isinstance(options[name], list) for name in ("lambda", "alpha", "lambda_ratio")):
        return "each response's own"
    if certificate["kind"] == "responses" and options["lambda_ratio"] is not None:
        return f"{options['lambda_ratio']:g} of each response's lambda_max"
    if certificate["kind"] == "responses" and {"bound_active", "energy_excess"} & certificate.keys():
        return "each response's own"
    return f"{certificate['lambda']:.10g}"


def _penalty_line(certificate: dict[str, Any], model: SavedModel) -> Line:
    options, text = certificate["problem"]["options"], _lambda_text(certificate, model)
    if certificate["lambda_max"] is not None:
        text += f" (lambda_max {certificate['lambda_max']:.6g})"
    names = [name for name in ("l1_bound", "ridge", "l1", "delta") if options[name]]
    if "energy_excess" in certificate:
        names.append("energy")
    if options["l1_ratio"] < 1:
        names.append("l1_ratio")
    shared = [f"{name} {options[name]:g}" for name in names if not isinstance(options[name], list)]
    return field("lambda", ", ".join([text, *shared]))


def problem_lines(certificate: dict[str, Any], model: SavedModel) -> Iterator[Line]:
    yield _data_line(certificate, model)
    yield from _signal_lines(model)
    yield field("objective", certificate["objective"])
    if model.loss.parameter_name:
        yield field("loss", f"{model.loss.name}, {model.loss.parameter_name} {model.loss_parameter:g}")
    if model.has_offset:
        reading = certificate["problem"]["input"]
        yield field("offset", reading["offset"] or f"the logarithm of {reading['exposure']}")
    yield from _response_lines(certificate, model)
    if certificate["lambda"] is not None:
        yield _penalty_line(certificate, model)
