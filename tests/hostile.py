"""Seeded problems made to break a solver. Run `python tests/hostile.py 0 10000` for the full set."""

import sys
import time
from collections import Counter

import numpy as np
import scipy.sparse

import sparsefit
from oracle import Reference, failures

FLAWS = (
    "none",
    "ties",
    "duplicates",
    "near-duplicates",
    "low-rank",
    "offsets",
    "uneven",
    "powers",
    "one-hot",
    "constant",
)


def hostile_data(random):
    rows, columns = (
        int(random.choice([1, 2, 3, 5, 10, 20, 40, 130], p=[0.05, 0.05, 0.1, 0.2, 0.2, 0.2, 0.12, 0.08]))
        for _ in "ab"
    )
    flaw, A = str(random.choice(FLAWS)), random.standard_normal((rows, columns))
    others = random.integers(columns, size=columns)
    if flaw == "ties":
        A = random.integers(-1, 2, A.shape).astype(float)
    elif flaw == "duplicates":
        A = A[:, others] * random.choice([-1, 1, 1, 2], columns)
    elif flaw == "near-duplicates":
        A = A[:, others] + 10.0 ** random.integers(-15, -2) * random.standard_normal(A.shape)
    elif flaw == "low-rank":
        A = A[:, :2] @ random.standard_normal((min(columns, 2), columns))
    elif flaw == "uneven":
        A *= 10.0 ** random.uniform(-3, 3, columns)
    elif flaw == "powers":
        A = random.uniform(size=(rows, 1)) ** (1 + np.arange(columns) % 12)
    elif flaw == "one-hot":
        A = np.eye(columns)[random.integers(columns, size=rows)]
    elif flaw == "constant":
        A[:, others[:2]] = random.choice([0.0, 0.1, 1.0])
    y = A @ (random.standard_normal(columns) * (random.uniform(size=columns) < 0.4))
    y = y + random.choice([0, 1e-3, 1]) * random.standard_normal(rows)
    if flaw == "offsets":
        A, y = A + 10.0 ** random.integers(2, 9), y + 10.0 ** random.integers(0, 9)
    return flaw, A, np.round(y) if flaw == "ties" else y


def hostile_problem(seed):
    """Return the flaw, the solver's name, A, y and the options."""
    random = np.random.default_rng(seed)
    flaw, A, y = hostile_data(random)
    (rows, columns), options = A.shape, {}

    def sometimes(share):
        return random.uniform() < share

    if sometimes(0.2) and rows > 1:
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], rows - 2), [1, 2])
    if sometimes(0.5) or (flaw == "offsets" and sometimes(0.8)):
        options[str(random.choice(["intercept", "standardize"]))] = True
    if sometimes(0.15) and rows > 1:
        options["loss"], y = "logistic", np.append(y[2:] > np.median(y), [0, 1]).astype(float)
    if sometimes(0.3):
        A, y = (
            A * 10.0 ** random.integers(-100, 101),
            y * (1 if "loss" in options else 10.0 ** random.integers(-100, 101)),
        )
    A = np.asfortranarray(A) if sometimes(0.3) else scipy.sparse.csr_array(A) if sometimes(0.3) else A
    if sometimes(0.2) and "loss" not in options:
        name = str(random.choice(["mp", "omp", "penalized-mp"]))
        options |= {"lambda_ratio": 0.1} if name == "penalized-mp" else {}
        return flaw, name, A, y, options | ({"steps": int(random.integers(12))} if sometimes(0.5) else {})
    name, count = "lasso", columns
    if sometimes(0.4):
        name, options["groups"] = "group-lasso", random.integers(max(columns // 3, 1), size=columns)
        count = len(set(options["groups"]))
    if sometimes(0.25):
        choices = [0.3, 1, 1, 4, np.inf] + [0] * ("loss" not in options)
        options["penalty_weights"] = random.choice(choices, count)
    model = random.choice(["plain", "plain", "plain", "positive", "ridge", "special", "other"])
    if model == "other" and name == "group-lasso":
        options["orthonormalize"] = True
    options |= {"positive": True} if model == "positive" else {}
    probe = sparsefit.solve(name, A, y, lambda_ratio=0.3, max_iter=20, **options)
    top = probe.certificate.lambda_max
    size = np.abs(probe.coef * Reference(A, y, **options).scales).max().astype(float)
    ratio = random.choice([1.0, 0.5, 0.1, 1e-2, 1e-4] + [0.0] * ("loss" not in options))
    options["lam"] = ratio * top
    if model == "ridge" and size:
        options["ridge"] = top / size * 10.0 ** random.integers(-4, 2)
    elif model == "special" and name == "group-lasso":
        options["l1"] = 0.3 * options["lam"]
    elif model == "special" and size:
        options |= {
            "smooth": str(random.choice(["huber", "pseudo-huber"])),
            "delta": size * 10.0 ** random.integers(-4, 1),
        }
    elif model == "other" and name == "lasso" and size:
        options |= {"lam": None, "l1_bound": size * random.choice([0.5, 2, 10])}
    return flaw, name, A, y, options


def judge(seed):
    """Return the status, and what is wrong with the answer."""
    _, name, A, y, options = hostile_problem(seed)
    fit = sparsefit.solve(name, A, y, **options)
    wrong, certificate = failures(fit, A, y, options.get("row_weights")), fit.certificate
    if name in ("lasso", "group-lasso"):
        reference = Reference(A, y, **options)
        rival = reference.solve()
        # An answer that needs coefficients 1e10 times the data's scale leans on columns that count as
        # dependent.
        if (
            rival is not None
            and np.abs(reference.A - reference.means).max(axis=0) @ np.abs(rival[0]) <= 1e10 * np.abs(y).max()
        ):
            ours, null = reference.objective(fit.coef, fit.intercept), reference.objective(0 * fit.coef, 0)
            excess = ours - reference.objective(*rival)
            # Rounding the data by one unit in the last place moves the optimum by about this much.
            rounding = 1e-15 * np.sqrt(ours * null) + 1e-14 * ours + 1e-26 * null
            # And the objectives here are only as good as a long double's sum of their terms.
            rounding += (
                np.finfo(np.longdouble).eps * np.sqrt(ours) * np.sum(np.abs(reference.A) @ np.abs(rival[0]))
            )
            if not excess <= certificate.gap + 8 * certificate.rounding_floor + rounding:
                wrong.append(f"the true error is at least {excess}, and the gap is {certificate.gap}")
    return fit.status, wrong


if __name__ == "__main__":
    statuses, slowest = Counter(), 0.0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        started = time.perf_counter()
        try:
            status, wrong = judge(seed)
        except Exception as error:
            status, wrong = "crash", [repr(error)]
        slowest = max(slowest, time.perf_counter() - started)
        statuses["wrong" if wrong else status] += 1
        if wrong or (status in ("precision-limit", "budget-exhausted") and "-v" in sys.argv):
            print(seed, status, *wrong, flush=True)
    print(dict(statuses), f"slowest {slowest:.1f} s, with the oracle")
    sys.exit(bool(statuses["wrong"]))
