"""Each peer's call, translated from sparsefit's conventions. Only what is inside `with clock` counts.

A peer is imported inside its function, since any of them may be absent.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gaps import lambda_max, smooth_penalty
from problem import Answer, Clock, Problem

UNLIMITED = 1_000_000  # iterations: only the tolerance and the time cap stop a peer
LADDER_STEPS = 10
RENAMED = {"squared": "gaussian", "logistic": "binomial"}  # the losses that glmnet and adelie name otherwise

# Words of a variant, for the race at default settings.
DEFAULT = "default"  # the contender's own tolerance and its own cross-validation
OWN_GRID = "own-grid"  # that cross-validation also chooses its lambdas, and may exit early


@dataclass(frozen=True)
class Setting:
    variant: str = ""  # words separated by spaces, from the peer's entry in peers.py
    tolerance: float = 0.0
    threads: int = 1


def family(problem: Problem, joint_name: str) -> str:
    if problem.joint and problem.loss == "squared":
        return joint_name
    return RENAMED.get(problem.loss, problem.loss)


def ladder(problem: Problem, setting: Setting) -> np.ndarray:
    """The lambdas to solve: path solvers can reach a single one faster by way of larger ones."""
    if "ladder" in setting.variant:
        return np.geomspace(lambda_max(problem), problem.lambdas[0], LADDER_STEPS)
    return problem.lambdas


def interpolate(knots: np.ndarray, coef: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    """Points of a piecewise linear path, given a row of `coef` per decreasing knot."""
    position = np.interp(-lambdas, -knots, np.arange(len(knots)))
    before, share = position.astype(int), position[:, None] % 1
    return (1 - share) * coef[before] + share * coef[np.minimum(before + 1, len(knots) - 1)]


def descent(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from sklearn.linear_model import enet_path

    A, y, total = problem.A, problem.y, problem.lambdas + problem.ridge
    options = {"l1_ratio": problem.lambdas[0] / total[0], "positive": problem.positive, "precompute": False}
    with clock:
        if setting.variant == "gram":
            options |= {"precompute": A.T @ A, "Xy": A.T @ y}
        _, coef, _ = enet_path(
            A,
            y,
            alphas=total / len(y),
            tol=setting.tolerance,
            max_iter=UNLIMITED,
            check_input=False,
            **options,
        )
    return Answer(coef.T)


def lars(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from sklearn.linear_model import lars_path, lars_path_gram

    A, y, rows = problem.A, problem.y, len(problem.y)
    whole = "path" in problem.features
    options = {"method": "lasso", "max_iter": 100 * min(A.shape), "alpha_min": problem.lambdas[-1] / rows}
    options |= {"positive": problem.positive, "return_path": whole}
    scratch = None if setting.variant == "gram" else A.copy(order="F")  # LARS permutes the columns
    with clock:
        if setting.variant == "gram":
            knots, _, coef = lars_path_gram(A.T @ y, A.T @ A, n_samples=rows, copy_Gram=False, **options)
        else:
            knots, _, coef = lars_path(scratch, y, copy_X=False, **options)
    return Answer(interpolate(knots * rows, coef.T, problem.lambdas) if whole else coef)


def sklearn_omp(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from sklearn.linear_model import orthogonal_mp

    scratch, gram = problem.A.copy(order="F"), setting.variant == "gram"
    with clock:
        coef = orthogonal_mp(scratch, problem.y, n_nonzero_coefs=problem.steps, precompute=gram, copy_X=False)
    return Answer(sparse.csr_matrix(coef.T))


def liblinear(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from sklearn.linear_model import LogisticRegression

    A = problem.A.tocsr() if sparse.issparse(problem.A) else np.ascontiguousarray(problem.A)
    options = {"solver": "liblinear", "fit_intercept": False, "max_iter": UNLIMITED, "random_state": 0}
    model = LogisticRegression(C=1 / problem.lambdas[0], l1_ratio=1, tol=setting.tolerance, **options)
    with clock:
        model.fit(A, problem.y)
    return Answer(model.coef_)


def lbfgs(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from scipy.optimize import minimize

    A, y, lam = problem.A, problem.y, problem.lambdas[0]

    def objective(b: np.ndarray) -> tuple[float, np.ndarray]:
        residual, (values, slopes) = y - A @ b, smooth_penalty(problem, b)
        return residual @ residual / 2 + lam * values.sum(), lam * slopes - A.T @ residual

    options = {"gtol": setting.tolerance * lam, "ftol": 0, "maxiter": UNLIMITED, "maxfun": UNLIMITED}
    with clock:
        result = minimize(objective, np.zeros(A.shape[1]), jac=True, method="L-BFGS-B", options=options)
    return Answer(result.x)


def spams_omp(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    import spams

    signals = np.asfortranarray(problem.responses)
    with clock:
        coef = spams.omp(signals, problem.A, L=problem.steps, numThreads=setting.threads)
    return Answer(coef.T)


def spams(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    """An exact method, but it clears room for the longest path allowed: by default 4 p^2 numbers.

    So its "tolerance" t is a budget of min(n, p) / (8 t) steps, calibrated like any other.
    """
    import spams

    A, y = problem.A, np.asfortranarray(problem.responses)
    whole, steps = "path" in problem.features, int(min(A.shape) / (8 * setting.tolerance)) + 1
    options = {"mode": 0, "lambda1": problem.l1_bound}
    if not problem.l1_bound:
        options = {"mode": 2, "lambda1": float(problem.lambdas[-1]), "lambda2": problem.ridge}
    options |= {"pos": problem.positive, "cholesky": "cholesky" in setting.variant, "max_length_path": steps}
    options["L"] = min(steps, A.shape[1], steps if problem.ridge else len(y) + 1)
    options["numThreads"] = setting.threads if "threads" in setting.variant else 1
    with clock:
        given = {"Q": (A.T @ A).T, "q": (y.T @ A).T} if "gram" in setting.variant else {"D": A}
        result = spams.lasso(y, return_reg_path=whole, **given, **options)
    if not whole:
        return Answer(result.T)
    # SPAMS returns the path's corners without their lambdas, which are the largest correlations there.
    corners = np.vstack([np.zeros(A.shape[1]), result[1].T[result[1].any(axis=0)]])
    used = corners.any(axis=0)
    gram, correlations = A[:, used].T @ A[:, used], A[:, used].T @ y
    knots = np.abs(correlations - gram @ corners[:, used].T).max(axis=0)
    return Answer(interpolate(knots, corners, problem.lambdas))


def celer(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from celer import celer_path

    A, y, total = problem.A, problem.y, problem.lambdas + problem.ridge
    kind = "logreg" if problem.logistic else "lasso" if problem.groups is None else "grouplasso"
    options = {"l1_ratio": problem.lambdas[0] / total[0], "positive": problem.positive, "max_iter": 1000}
    options |= {"prune": "prune" in setting.variant, "use_PN": "newton" in setting.variant}
    if problem.groups is not None:
        options["groups"] = np.diff(problem.group_bounds).tolist()
    alphas = total if problem.logistic else total / len(y)
    with clock:
        if problem.intercept:
            means = np.asarray(A.mean(axis=0)).ravel()
            y, options = y - y.mean(), options | {"X_offset": means, "X_scale": np.ones_like(means)}
        coef = celer_path(A, y, kind, alphas=alphas, tol=setting.tolerance, **options)[1]
    return Answer(coef.T, problem.y.mean() - means @ coef if problem.intercept else 0.0)


def skglm(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    from skglm import datafits, penalties, solvers

    A, y, (rows, columns) = problem.A, problem.y, problem.A.shape
    layout = (problem.group_bounds, np.arange(columns, dtype=np.int32))
    ones = np.ones(len(layout[0]) - 1)

    def penalty(lam: float) -> object:
        if problem.l1:
            return penalties.WeightedL1GroupL2(lam / rows, ones, np.full(columns, problem.l1 / lam), *layout)
        if problem.groups is not None:
            return penalties.WeightedGroupL2(lam / rows, ones, *layout)
        if problem.ridge:
            return penalties.L1_plus_L2((lam + problem.ridge) / rows, lam / (lam + problem.ridge))
        return penalties.L1(lam / rows, problem.positive)

    newton = setting.variant == "newton"
    options = {"tol": setting.tolerance, "fit_intercept": problem.intercept, "max_iter": 1000}
    if problem.groups is None:
        loss = datafits.Logistic() if problem.logistic else datafits.Quadratic()
        solver = (solvers.ProxNewton if newton else solvers.AndersonCD)(**options)
    else:
        loss = (datafits.LogisticGroup if problem.logistic else datafits.QuadraticGroup)(*layout)
        options |= {"ws_strategy": "fixpoint"} if problem.l1 else {}
        solver = (solvers.GroupProxNewton if newton else solvers.GroupBCD)(**options)
    b, fitted, points = np.zeros(columns + problem.intercept), np.zeros(rows), []
    with clock:
        for lam in problem.lambdas:
            b = solver.solve(A, y, loss, penalty(lam), b, fitted, run_checks=False)[0]  # updates `fitted`
            points.append(b.copy())
    coef = np.array(points)
    return Answer(coef[:, :columns], coef[:, -1] if problem.intercept else 0.0)


def adelie(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    import adelie

    A, y, rows = problem.A, problem.y, len(problem.y)
    threads = setting.threads if "threads" in setting.variant else 1
    starts, mixture = problem.group_bounds[:-1], problem.lambdas[0] / (problem.lambdas[0] + problem.ridge)
    options = {"groups": starts.astype(int), "penalty": np.ones(len(starts)), "alpha": mixture}
    options |= {"lmda_path": ladder(problem, setting) / (mixture * rows * problem.outputs)}
    options["tol"] = setting.tolerance
    options |= {"early_exit": False, "progress_bar": False, "n_threads": threads, "max_iters": UNLIMITED}
    if problem.positive:
        options["constraints"] = [adelie.constraint.lower(np.zeros(1)) for _ in starts]
    if problem.loss != "squared":
        options["irls_tol"] = max(setting.tolerance, 1e-14)
    wrap = adelie.matrix.sparse if sparse.issparse(A) else adelie.matrix.dense
    if problem.loss == "cox":
        loss = adelie.glm.cox(np.zeros(rows), *np.array(y.T, order="C"))
    else:
        loss = getattr(adelie.glm, family(problem, "multigaussian"))((y + 1) / 2 if problem.logistic else y)
    with clock:
        if "gram" in setting.variant:
            state = adelie.gaussian_cov((A.T @ A).T / rows, A.T @ y / rows, rdev_tol=0, **options)
        else:
            state = adelie.grpnet(wrap(A, n_threads=threads), loss, intercept=problem.intercept, **options)
    wanted = slice(-len(problem.lambdas), None)
    if problem.joint:
        coef = state.betas[wanted].toarray().reshape(-1, A.shape[1], problem.outputs).swapaxes(1, 2)
        return Answer(coef.reshape(-1, A.shape[1]), np.ravel(state.intercepts[wanted]))
    return Answer(state.betas[wanted], np.asarray(state.intercepts)[wanted] if problem.intercept else 0.0)
