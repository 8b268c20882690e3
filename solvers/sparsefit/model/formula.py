"""The objective, written out for a person to read."""

from sparsefit.options import Options


def _loss(options: Options, halved: bool) -> str:
    fit, weight = (
        "b0 + A b" if options.fits_intercept else "A b",
        "" if options.row_weights is None else "w_i*",
    )
    if options.loss == "logistic":
        return f"sum_i {weight}log(1 + exp(-y_i*({fit})_i))"
    residual = "y - " + fit.replace("+", "-")
    squares = f"sum_i {weight}({residual})_i^2" if weight else f"||{residual}||^2"
    return f"0.5*{squares}" if halved else squares


def objective_formula(options: Options, grouped: bool, lambda_units: int) -> str:
    """`lambda_units` is the solver's: 0 if it has no penalty, and 2 if its loss has no 1/2."""
    loss = _loss(options, halved=lambda_units == 1)
    if not lambda_units:
        return loss
    b, index = "sd*b" if options.standardize else "b", "g" if grouped else "j"
    weight = "" if options.penalty_weights is None and options.group_weights is None else f"v_{index}*"
    if options.orthonormalize:
        size = "||centred(A_g) b_g||/sqrt(n)"
    elif options.smooth:
        size = f"{options.smooth}({b}_j, delta)"
    else:
        size = f"||{b}_g||" if grouped else f"|{b}_j|"
    norm = f"sum_{index} {weight}{size}" if weight or grouped or options.smooth else f"||{b}||_1"
    terms, constraints = [loss], []
    if options.l1_bound is None:
        terms.append(f"lambda*{norm}")
    else:
        constraints.append(f"{norm} <= l1_bound")
    if options.l1:
        terms.append(f"l1*||{b}||_1")
    if options.ridge:
        terms.append(f"ridge/2*sum_g ({size})^2" if options.orthonormalize else f"ridge/2*||{b}||^2")
    if options.positive:
        constraints.append("b >= 0")
    return " + ".join(terms) + (f" subject to {' and '.join(constraints)}" if constraints else "")
