"""Compare Poisson paths with exposure, sparsefit's and glmnet's, on car insurance claims. Prints Markdown.

The table is `Insurance` of the R package MASS: the claims and policyholders of 64 classes of risk.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import kl_div

from adapters import DEFAULT, Setting
from cases import PATH_LENGTH
from contender import Contender, ContenderError
from datasets import MissingDataError, expanded, r_table
from gaps import column_scales, lambda_max, threshold_violation
from peers import SPARSEFIT
from problem import Answer, Problem, dense
from report import table

CAP = 60.0  # seconds for one path
LAST_RATIO = 1e-4
GLMNET_THRESHOLD = 1e-20
SETTINGS = {"default": Setting(DEFAULT), "1e-12": Setting(tolerance=1e-12)}


def claims_problem() -> Problem:
    frame = r_table("MASS", "Insurance").astype({"District": str})
    claims = frame.pop("Claims").to_numpy(float)
    holders = frame.pop("Holders").to_numpy(float)
    # With every level of a balanced factor the lasso has many solutions, and coefficients need not agree.
    A = expanded(frame, drop_first=True)
    problem = Problem(A, claims, exposure=holders, loss="poisson", intercept=True, standardize=True)
    return replace(problem, lambdas=lambda_max(problem) * np.geomspace(1, LAST_RATIO, PATH_LENGTH))


def objectives(problem: Problem, answer: Answer) -> np.ndarray:
    """sum(mean - y + y log(y / mean)) + lambda * sum(sd_j |b_j|), with mean = exposure * exp(b0 + A b)."""
    b = dense(answer.coef).T
    means = problem.exposure[:, None] * np.exp(problem.A @ b + answer.intercept)
    penalties = problem.lambdas * np.abs(b * column_scales(problem)).sum(axis=0)
    return kl_div(problem.responses, means).sum(axis=0) + penalties


def differences(problem: Problem, own: Answer, other: Answer) -> list[float]:
    """The largest over the path: of a coefficient, of the intercept, and of the objective as a share."""
    return [
        np.abs(dense(own.coef) - other.coef).max(),
        np.abs(own.intercept - other.intercept).max(),
        np.abs(objectives(problem, own) / objectives(problem, other) - 1).max(),
    ]


def solve(name: str, problem: Problem, setting: Setting) -> Answer:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        problem.save(scratch / "problem")
        contender = Contender(name, sys.executable, setting.threads, scratch)
        stack.callback(contender.stop)
        try:
            return contender.run(scratch / "problem", setting, 1, CAP)[1]
        except ContenderError as error:
            sys.exit(f"{name} failed: {error}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        problem = claims_problem()
    except MissingDataError as error:
        sys.exit(f"The table {error}.")
    reference = solve("glmnet", problem, Setting(tolerance=GLMNET_THRESHOLD))
    rows = []
    for label, setting in SETTINGS.items():
        answer = solve(SPARSEFIT, problem, setting)
        figures = [*differences(problem, answer, reference), threshold_violation(problem, answer)]
        rows.append([label, answer.status, *(f"{figure:.1e}" for figure in figures)])
    header = ["sparsefit's tol", "Status", "Coefficients", "Intercept", "Objective (relative)", "Violation"]
    print(table(header, rows), end="\n\n")
    print(f"- The largest differences from glmnet over {PATH_LENGTH} lambdas")
    print(
        f"- glmnet at thresh = {GLMNET_THRESHOLD:g}: violation {threshold_violation(problem, reference):.1e}"
    )


if __name__ == "__main__":
    main()
