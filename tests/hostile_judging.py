"""Judging a fit to a hostile problem, by the checker and against an independent solver."""

from dataclasses import dataclass, field

import numpy as np

import sparsefit
from complex_oracle import ComplexReference
from oracle import Reference, dense, failures, offset_of, reference_of
from sparsefit.options import PER_RESPONSE


def rounding_of_fit(reference, coef):
    """The typical length of dA b, where dA rounds each entry by half a unit."""
    squares = reference.weights @ np.abs(reference.A - reference.means).astype(np.longdouble) ** 2
    return 2.0**-53 * np.sqrt(np.sum(np.abs(coef).astype(np.longdouble) ** 2 * squares))


def rounding_of_huber(reference, objective):
    """The most that Huber's loss changes if y moves by dy, one unit in the last place.

    Its curvature is at most 1, so its slope has a length of at most sqrt(2*loss), and no entry over delta.
    """
    dy = 2.0**-52 * np.abs(reference.y)
    square = reference.weights @ dy**2
    by_length = np.sqrt(2 * objective * square) + square / 2
    return min(by_length, reference.get("huber_delta") * (reference.weights @ dy))


@dataclass
class Outcome:
    """`compared` and `skipped` count the points that the independent solver could and could not judge."""

    status: str
    wrong: list = field(default_factory=list)
    compared: int = 0
    skipped: int = 0

    def compare(self, reference, coef, intercept, gap):
        """Whatever the status, no other coefficients may be better by more than the gap."""
        rival = reference.solve()
        if rival is None or not reference.is_modest(rival[0]):
            self.skipped += 1
            return
        self.compared += 1
        ours, null = reference.objective(coef, intercept), reference.null_objective
        excess = ours - reference.objective(*rival)
        # Rounding the data by one unit in the last place moves the optimum by about this much.
        rounding = 1e-15 * np.sqrt(ours * null) + 1e-14 * ours + 1e-26 * null
        if reference.get("huber_delta"):  # Its null objective grows only as y does, so it is no measure of y.
            rounding += rounding_of_huber(reference, ours)
        if reference.get("loss", "squared") == "squared" and reference.is_modest(coef):
            rounding += np.sqrt(2 * ours) * rounding_of_fit(reference, coef)  # r'dA b, if the terms cancel
        gap *= 1 + 2.0**-26  # It is itself a computed figure, of which the manual promises half the digits.
        if not excess <= gap + rounding and isinstance(reference, Reference):
            excess = ours - reference.objective(*reference.without_dependent(*rival))
        if not excess <= gap + rounding:
            self.wrong.append(f"the true error is at least {excess}, and the gap is {gap}")

    def compare_bounded(self, reference, coef, intercept, point, multiplier):
        """Under an energy bound. A rival pays for any excess in its residual at the dual point's length."""
        radius, size = np.sqrt(np.longdouble(reference.get("energy"))), np.sqrt(reference.null_objective)
        norm, length = reference.norm_and_length(coef, intercept)
        if np.isfinite(point["gap"]) and not length <= radius * (1 + 1e-13) + 2e-10 * size:
            self.wrong.append(f"the residual has the length {length}, and may have {radius}")
        rival = reference.solve()
        if point["status"] == "energy-not-reached":
            self.compared += 1
            if (
                rival is not None
                and reference.is_modest(rival[0])
                and reference.norm_and_length(*rival)[1] <= radius
            ):
                self.wrong.append("the bound is said to be out of reach, and another solver meets it")
        elif rival is None or not reference.is_modest(rival[0]) or not np.isfinite(point["gap"]):
            self.skipped += 1
        else:
            self.compared += 1
            least, other = reference.norm_and_length(*rival)
            # Changes dy and dA of the data move the optimum by theta'(dy - dA b). Round each by half a unit.
            least += multiplier * (max(other - radius, 0) + 1e-15 * size + rounding_of_fit(reference, coef))
            if not norm - least <= point["gap"] + 1e-13 * norm:
                self.wrong.append(f"the true error is at least {norm - least}, and the gap is {point['gap']}")


def dual_length(fit, point, reference):
    if point in fit.dual_vectors:
        theta = fit.dual_vectors[point].astype(np.longdouble).reshape(-1, len(reference.weights))
        return np.sqrt(np.sum(theta**2 @ reference.weights))
    return np.sqrt(fit.points["residual_energy"][point]) / (fit.points["lambda"][point] or np.inf)


def one_of_many(y, options, number):
    """A response and its own options. The response is None if it has no samples."""
    own = {name: options[name][number] for name in PER_RESPONSE if np.ndim(options.get(name))}
    if np.ndim(options.get("row_weights")) < 2:
        return y[:, number], options | own
    weights = options["row_weights"][:, number]
    response = np.where(weights > 0, y[:, number], y[weights.argmax(), number])
    return response if weights.any() else None, options | own | {"row_weights": weights}


def judged(fit, A, y, options):
    outcome = Outcome(
        fit.certificate.status, failures(fit, A, y, options.get("row_weights"), offset_of(options))
    )
    if fit.certificate.solver in ("lasso", "group-lasso"):
        points = fit.points
        for point in np.flatnonzero(points["status"] != "no-optimum"):
            own, posed = (
                one_of_many(y, options, point) if fit.certificate.kind == "responses" else (y, options)
            )
            if own is None:
                continue
            level = {} if "l1_bound" in options else {"lam": points["lambda"][point]}
            if "energy" in options:
                figures = {name: column[point] for name, column in points.items()}
                coefficients = fit.model.rows.dense(point), fit.model.intercepts[point]
                reference = reference_of(A, own, **posed)
                outcome.compare_bounded(reference, *coefficients, figures, dual_length(fit, point, reference))
                continue
            reference = reference_of(A, own, **posed | level | {"is_slack": not points["lambda"][point]})
            outcome.compare(
                reference, fit.model.rows.dense(point), fit.model.intercepts[point], points["gap"][point]
            )
    return outcome


def judged_as_complex(fit, A, y, options):
    outcome = Outcome(fit.certificate.status, sparsefit.verify(fit, A, y).failures)
    if not fit.certificate.solver.endswith("lasso"):
        return outcome
    coef, intercept = dense(fit.coef), fit.intercept
    if fit.certificate.kind == "responses":
        y, coef, intercept = y[:, -1], coef[-1], intercept[-1]
    reference = ComplexReference(A, y, **options)
    if "energy" in options:
        figures = {name: column[0] for name, column in fit.points.items()}
        outcome.compare_bounded(reference, coef, intercept, figures, dual_length(fit, 0, reference))
    else:
        outcome.compare(reference, coef, intercept, fit.points["gap"][-1])
    return outcome
