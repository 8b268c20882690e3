"""The objective, written out for a person to read."""

from sparsefit.losses import LOSSES
from sparsefit.model.data import form_of
from sparsefit.options import Options


def _loss(options: Options, halved: bool) -> str:
    loss = LOSSES[options.loss]
    coefficients = "B" if options.has_outputs else "b"
    fit = "b0 + " * options.fits_intercept + f"A {coefficients}" + " + offset" * options.has_offset
    formula = loss.formula(fit, "" if options.row_weights is None else "w_i*")
    if options.has_outputs and loss.is_quadratic:
        formula = formula.replace("y - ", "Y - ").replace("||^2", "||_F^2")
        formula = formula.replace("sum_i", "sum_ik").replace(")_i^", ")_ik^")
    if "ties" in loss.own_options:
        formula = formula.replace("ties)", f"ties={options.ties}{', strata' * (options.strata is not None)})")
    return formula if halved else formula.removeprefix("0.5*")


def _size(options: Options, b: str, grouped: bool) -> str:
    """Of one column's or group's coefficients: in output k, or in all the outputs of a joint fit."""
    if options.orthonormalize:
        return "||centred(A_g) b_g||/sqrt(n)"
    if options.smooth:
        return f"{options.smooth}({b}_j, delta)"
    if options.joint:
        return f"||{b}_g||_F" if grouped else f"||{b}_j||"
    output = "k" * options.has_outputs
    return f"||{b}_g{output}||" if grouped else f"|{b}_j{output}|"


def objective_formula(options: Options, grouped: bool, lambda_units: int, ridge_skips_some: bool) -> str:
    """`lambda_units` is the solver's: 0 if it has no penalty, and 2 if its loss has no 1/2."""
    loss = _loss(options, halved=lambda_units == 1)
    if not lambda_units:
        return loss + " subject to b >= 0" * options.positive
    b = "sd*" * options.standardize + ("B" if options.has_outputs else "b")
    index = "g" if grouped else "j"
    output = "k" * (options.has_outputs and not options.joint)
    weightings = (options.penalty_weights, options.group_weights, options.unpenalized)
    weight = "" if all(given is None for given in weightings) else f"v_{index}*"
    size = _size(options, b, grouped)
    is_plain = not (weight or grouped or options.smooth or options.joint)
    norm = f"||{b}||_1" if is_plain else f"sum_{index}{output} {weight}{size}"
    summed = f"sum_(v_{index} > 0) {'sum_k ' * bool(output)}"
    if ridge_skips_some:
        squares = f"{summed}({size})^2" if options.orthonormalize else f"{summed}{size}^2"
    else:
        squares = f"sum_g ({size})^2" if options.orthonormalize else f"||{b}||{'_F' * options.has_outputs}^2"
    if options.l1_ratio < 1:
        norm = f"(l1_ratio*{norm} + (1 - l1_ratio)/2*{squares})"
    terms, constraints = form_of(options).formula(loss, norm)
    if options.l1:
        terms.append(f"l1*||{b}||_1" if options.unpenalized is None else f"l1*sum_(g penalized) ||{b}_g||_1")
    if options.ridge:
        terms.append(f"ridge/2*{squares}")
    if options.positive:
        constraints.append("B >= 0" if options.has_outputs else "b >= 0")
    return " + ".join(terms) + (f" subject to {' and '.join(constraints)}" if constraints else "")
