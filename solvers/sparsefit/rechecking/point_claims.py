"""Checking that the top level of a certificate describes the result's points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.certificate import energy_claims, worst_point
from sparsefit.checker.claims import DUALITY_FIGURES, Figures
from sparsefit.losses import LOSSES
from sparsefit.rechecking.comparing import differences
from sparsefit.rechecking.form_claims import REFIT_FIGURES, figure_names
from sparsefit.registry import SOLVERS
from sparsefit.solutions import STATUS_WORDS

STATUS_CODES = {word: code for code, word in enumerate(STATUS_WORDS)}


def _headline(certificate: dict[str, Any], figures: Figures) -> dict[str, Any]:
    """What the top level of the certificate should say of the points."""
    codes = np.array([STATUS_CODES[word] for word in figures["status"]])
    ranked = {name: figures[name] for name in ("residual_energy", "primal", "gap") if name in figures}
    if SOLVERS[certificate["solver"]].is_pursuit and certificate["kind"] == "path":
        point = len(codes) - 1
    else:
        fields = [(name, np.float64) for name in ("status", *ranked)]
        point = worst_point(np.rec.fromarrays([codes, *ranked.values()], fields))
    headline: dict[str, Any] = {}
    if certificate["kind"] in ("path", "responses"):
        headline = {"points": len(codes), "point": point + 1}
        counts = np.bincount(codes).tolist()
        headline["counts"] = {STATUS_WORDS[code]: count for code, count in enumerate(counts) if count}
    for name in figure_names(certificate["solver"]):
        value = figures[name].item(point)
        headline[name] = value if name == "status" or math.isfinite(value) else None
    if "refit" in certificate:
        own = {name.removeprefix("refit_"): figures[name].item(point) for name in REFIT_FIGURES}
        headline["refit"] = certificate["refit"] | {
            name: None if value == math.inf else value for name, value in own.items()
        }
    return headline


def headline_failures(certificate: dict[str, Any], figures: Figures) -> Iterator[str]:
    expected = _headline(certificate, figures)
    if not SOLVERS[certificate["solver"]].lambda_units:
        expected |= dict.fromkeys([*DUALITY_FIGURES, "lambda_max"])
    gap, primal = certificate["gap"], certificate["primal"]
    if gap is None or primal is None:
        expected["relative_gap"] = None
    else:
        expected["relative_gap"] = gap / primal if primal else 0.0
    if "bound_active" in certificate:
        expected["bound_active"] = certificate["lambda"] > 0 and certificate["lambda_max"] != 0
    if "energy_excess" in certificate:
        bound = certificate["problem"]["options"]["energy"]
        expected |= energy_claims(
            figures["residual_energy"], figures["status"] == "energy-not-reached", bound
        )
    for name, value in expected.items():
        yield from differences(name, certificate[name], value)
    responses, points = certificate["problem"]["responses"], len(figures["status"])
    if certificate["kind"] != "responses":
        options = certificate["problem"]["options"]
        loss = LOSSES[options["loss"]]
        if loss.has_labels or not options["joint"]:
            yield from differences("problem.responses", responses, len(loss.response_names) or 1)
    elif certificate["status"] != "interrupted" or points > responses:
        yield from differences("points", points, responses)
