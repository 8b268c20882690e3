"""Notes on things that often surprise. Each is given only where following it can help."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit import Fit
from sparsefit.frontend import SOLVERS
from sparsefit.results import SavedModel

# The widest column is out of scale if it is this many times a typical one, or the narrowest.
_OVER_TYPICAL = 100
_OVER_NARROWEST = 10_000


def _intercept_notes(options: dict[str, Any], model: SavedModel, response: Any) -> Iterator[str]:
    is_fitted_directly = not (model.loss.has_labels or model.loss.has_log_link or options["offset"])
    if options["intercept"] or not is_fitted_directly or response.ndim > 1 or len(response) <= 2:
        return
    if model.profile is not None and set(model.profile.constants) & set(model.linear.by_feature().columns):
        return  # A constant column is serving as one.
    if model.dictionary is not None and "convolve" not in model.dictionary.spec:
        return  # The other families have slow atoms, which serve.
    mean, spread = response.mean(), response.std()
    if abs(mean) > spread * (1 if len(response) >= 8 else 3):
        yield f"the response is far off centre (mean {mean:.4g}, sd {spread:.4g}). Did you mean --intercept?"


def _scale_notes(certificate: dict[str, Any], model: SavedModel, fit: Fit) -> Iterator[str]:
    options = certificate["problem"]["options"]
    is_penalized = SOLVERS[certificate["solver"]].lambda_units and (
        certificate["lambda"] or not model.is_single
    )
    if options["standardize"] or options["orthonormalize"] or not is_penalized or model.profile is None:
        return
    spreads = fit.spreads
    assert spreads is not None
    is_charged = spreads > 0
    is_charged[model.profile.constants] = False
    if options["weights"] is not None:
        weights = np.array(options["weights"], np.float64)
        weights = weights if model.groups is None else weights[model.groups]
        is_charged &= (weights > 0) & (weights < np.inf)
        if model.groups is None and (weights[is_charged] != 1).any():
            return  # The weights may be making up for the scales.
    columns = np.flatnonzero(is_charged)
    if len(columns) < 2:
        return
    ordered = columns[np.argsort(spreads[columns], kind="stable")]
    widest = ordered[-1]
    for narrow, limit in ((ordered[(len(ordered) - 1) // 2], _OVER_TYPICAL), (ordered[0], _OVER_NARROWEST)):
        ratio = spreads[widest] / spreads[narrow]
        if ratio > limit:
            yield (
                f"{model.name_of(widest)!r} has {ratio:.2g} times the spread of {model.name_of(narrow)!r}, "
                "so their units decide which the penalty lets in. Did you mean --standardize?"
            )
            return


def _edge_notes(certificate: dict[str, Any], levels: Any) -> Iterator[str]:
    """Nothing lies beyond the empty model, the unpenalized one, or a pursuit that has run out of atoms."""
    cv, top, options = certificate["cv"], certificate["lambda_max"], certificate["problem"]["options"]
    least = cv["minimum"]
    if cv["over"] == "steps":
        is_empty = least == 0
        has_more = certificate["solver"] == "mp" or least < min(certificate["problem"]["shape"])
        remedy = "Allow more --steps." if has_more else None
    else:
        has_zeros = options["l1_ratio"] > 0 and not options["smooth"]
        is_empty = has_zeros and top is not None and least >= top
        remedy = "Lower --min-ratio, or add smaller --lambdas." if least > 0 else None
        remedy = "Add larger --lambdas." if least > np.min(levels) else remedy
    if is_empty:
        if np.size(levels) > 1:
            yield "no model that was tried predicts the held-out rows better than the empty one."
    elif remedy is not None:
        yield f"the least error is at the edge of the grid, so a better choice may lie beyond it. {remedy}"


def _is_any_exact_fit(certificate: dict[str, Any]) -> bool:
    options, (rows, columns) = certificate["problem"]["options"], certificate["problem"]["shape"]
    is_free = any(options[name] == 0 for name in ("lambda", "alpha", "lambda_ratio"))
    is_plain = options["loss"] == "squared" and not (options["ridge"] or options["l1"])
    return is_free and is_plain and rows < columns and not SOLVERS[certificate["solver"]].is_pursuit


def advice(certificate: dict[str, Any], model: SavedModel, fit: Fit, response: Any | None) -> Iterator[str]:
    """`response` is None if the lack of an intercept was asked for."""
    options, top = certificate["problem"]["options"], certificate["lambda_max"]
    if response is not None:
        yield from _intercept_notes(options, model, response)
    yield from _scale_notes(certificate, model, fit)
    if options["smooth"]:
        yield (
            "a smooth penalty has no corner at zero, so coefficients get small but not zero. "
            "Drop --smooth for zeros."
        )
    is_empty = certificate["kind"] == "fit" and not certificate["nonzeros"]
    if "energy_excess" in certificate:
        if is_empty and certificate["status"] == "optimal":
            most = certificate["residual_energy"]
            yield f"nothing is selected, since the empty fit meets the bound. Go below {most:.6g}."
    elif is_empty and top and options["l1_bound"] is None and certificate["lambda"] > top:
        yield f"nothing is selected, since lambda is above lambda_max. Go below {top:.6g}, or let cv choose."
    if _is_any_exact_fit(certificate):
        yield (
            "with lambda 0 and more columns than rows, many fits may be as good. "
            "For the exact fit of least norm, give --energy 0."
        )
    if certificate.get("bound_active") is False:
        where = " for some response" * (certificate["kind"] == "responses")
        yield f"the l1 bound is not active{where}: the fit with no bound already meets it, and lambda is 0."
    if fit.curve is not None and certificate["cv"]["at_edge"]:
        yield from _edge_notes(certificate, fit.curve.levels)
