"""One line on what a fit chose."""

from __future__ import annotations

import numpy as np

from sparsefit.certificate import Certificate
from sparsefit.data.messages import counted
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking

_NAMED_FEATURES = 5


def _choice(certificate: Certificate) -> str:
    choice = (
        counted(certificate.iterations, "step")
        if certificate.lam is None
        else f"lambda {certificate.lam:.6g}"
    )
    if certificate.kind != "cv":
        return choice
    return f"{choice}, chosen by {certificate.cv['folds']}-fold cv ({certificate.cv['select']})"


def _selected(model: SavedModel) -> str:
    counts, features = np.diff(model.linear.by_feature().starts), counted(model.linear.width, "feature")
    least, most = counts.min(), counts.max()
    text = f"{most} of {features}" if least == most else f"{least} to {most} of {features}"
    if not (model.is_single and most):
        return text
    names = model.names_of(Ranking(model).leading_columns(_NAMED_FEATURES))
    shown = [repr(name[:40]) for name in names] + ["..."] * int(most > len(names))
    return f"{text} ({', '.join(shown)})"


def description(model: SavedModel, certificate: Certificate | None) -> str:
    facts = [model.solver + " path" * (model.kind == "path")]
    if not model.loss.is_quadratic:
        facts.append(f"{model.loss.name} loss")
    facts += ["complex"] * model.linear.is_complex
    if (outputs := model.linear.shown_outputs) is not None:
        facts.append(counted(outputs, "joint response" if model.labels is None else "label"))
    if model.level_name is not None:
        levels = model.levels
        facts.append(
            f"{counted(len(levels), 'point')} from {model.level_name} {levels[0]:.6g} to {levels[-1]:.6g}"
        )
    elif not model.is_single:
        facts.append(counted(len(model.linear.intercepts), "response"))
    elif certificate is not None:
        facts.append(_choice(certificate))
    return ", ".join([*facts, _selected(model), model.status])
