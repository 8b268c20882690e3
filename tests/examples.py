"""Problems that several test files use."""

import csv
import json
from pathlib import Path

import numpy as np
import scipy.sparse

import sparsefit

# Model-made inputs of the kinds that trip other solvers, with objectives from the Clarabel solver.
HARD_CASES = json.loads((Path(__file__).parent / "hard_cases.json").read_text())


def regression(seed=0, rows=40, columns=12, density=1.0, offset=0.0):
    """Correlated columns of uneven scale, a quarter of which explain y."""
    random = np.random.default_rng(seed)
    A = random.standard_normal((rows, columns)) + 0.6 * random.standard_normal((rows, 1))
    A = (A * random.uniform(0.5, 2, columns) + offset) * (random.uniform(size=A.shape) < density)
    coef = np.where(np.arange(columns) % 4 == 0, random.standard_normal(columns), 0) * (
        np.arange(columns) < 100
    )
    return A, A @ coef + random.standard_normal(rows) + 1


def hard_case(name):
    """Return A as the case stores it, y, and the options."""
    case = HARD_CASES[name]
    A, y = np.array(case["A"], dtype=float).astype(case["dtype"]), np.array(case["y"], dtype=float)
    if "sparse" in case:
        A = scipy.sparse.csc_array(A)
        if "int64" in case["sparse"]:
            A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
        if "duplicate" in case["sparse"]:
            A = scipy.sparse.csc_array(
                (np.repeat(A.data / 2, 2), np.repeat(A.indices, 2), 2 * A.indptr), shape=A.shape
            )
    options = {"lam": case["lambda"], "intercept": case["intercept"]}
    options |= {
        key: [float(value) for value in case[key]]
        for key in ("penalty_weights", "row_weights")
        if key in case
    }
    return A, y, options | ({"groups": case["groups"]} if "groups" in case else {})


class Recorder(sparsefit.Monitor):
    def __init__(self):
        self.rows = []

    def trace(self, row):
        self.rows.append(row)

    def column(self, name):
        return [row[name] for row in self.rows]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def coefficients(folder):
    return {row["feature"]: float(row["coefficient"]) for row in read_csv(f"{folder}/coefficients.csv")}


def certificate(folder):
    return json.loads(Path(folder, "certificate.json").read_text())
