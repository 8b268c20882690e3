"""The objective, written out for a person to read."""

from sparsefit.losses import LOSSES
from sparsefit.model.problem import form_of
from sparsefit.options import Options


def _loss(options: Options, halved: bool) -> str:
    fit = "b0 + " * options.fits_intercept + "A b" + " + offset" * options.has_offset
    formula = LOSSES[options.loss].formula(fit, "" if options.row_weights is None else "w_i*")
    return formula if halved else formula.removeprefix("0.5*")


def objective_formula(options: Options, grouped: bool, lambda_units: int, ridge_skips_some: bool) -> str:
    """`lambda_units` is the solver's: 0 if it has no penalty, and 2 if its loss has no 1/2."""
    loss = _loss(options, halved=lambda_units == 1)
    if not lambda_units:
        return loss
    b, index = "sd*b" if options.standardize else "b", "g" if grouped else "j"
    weightings = (options.penalty_weights, options.group_weights, options.unpenalized)
    weight = "" if all(given is None for given in weightings) else f"v_{index}*"
    if options.orthonormalize:
        size = "||centred(A_g) b_g||/sqrt(n)"
    elif options.smooth:
        size = f"{options.smooth}({b}_j, delta)"
    else:
        size = f"||{b}_g||" if grouped else f"|{b}_j|"
    norm = f"sum_{index} {weight}{size}" if weight or grouped or options.smooth else f"||{b}||_1"
    terms, constraints = form_of(options).formula(norm)
    terms.insert(0, loss)
    if options.l1:
        terms.append(f"l1*||{b}||_1" if options.unpenalized is None else f"l1*sum_(g penalized) ||{b}_g||_1")
    if options.ridge and ridge_skips_some:
        square = f"({size})^2" if options.orthonormalize else f"{size}^2"
        terms.append(f"ridge/2*sum_(v_{index} > 0) {square}")
    elif options.ridge:
        terms.append(f"ridge/2*sum_g ({size})^2" if options.orthonormalize else f"ridge/2*||{b}||^2")
    if options.positive:
        constraints.append("b >= 0")
    return " + ".join(terms) + (f" subject to {' and '.join(constraints)}" if constraints else "")
