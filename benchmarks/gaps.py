"""The referee: duality gaps recomputed in plain NumPy from an answer and the data alone.

With the dual point u = -s * loss'(A b + intercept), shrunk by s <= 1 until it is feasible,

    gap = loss(A b + intercept) + loss*(-u) + penalty(b) + penalty*(A'u).

Arrays here have one column per lambda or response.
"""

import numpy as np
from scipy.special import entr, expit, softmax

from problem import Answer, Problem, by_columns, dense

TOLERANCE = 1e-6
PURSUIT_SAMPLE = 50


def relative_gap(problem: Problem, answer: Answer) -> float:
    """The worst gap / P(0) over the lambdas or responses; infinite if the answer is infeasible."""
    A = by_columns(problem.A)
    b = np.atleast_2d(dense(answer.coef)).T.astype(float)
    y = problem.responses
    lambdas = answered_lambdas(problem, answer)
    if b.shape[1] != max(y.shape[1], 1 if lambdas is None else len(lambdas)):
        return np.inf
    fitted = A @ b + answer.intercept
    if problem.steps:
        return pursuit_gap(A, y, b, y - fitted, problem.steps)

    centred = y - y.mean(axis=0) if problem.intercept else y
    u = residuals(problem, fitted)
    if problem.intercept:
        u -= u.mean(axis=0)
    scales = column_scales(problem)
    b, correlations = b * scales, A.T @ u / scales
    if problem.l1_bound:
        gap = problem.l1_bound * np.abs(correlations).max(axis=0) - (correlations * b).sum(axis=0)
        gap[np.abs(b).sum(axis=0) > problem.l1_bound * (1 + 1e-9)] = np.inf
    else:
        shrink = feasible_scale(problem, correlations, lambdas)
        gap = loss_terms(problem, y, fitted, shrink * u)
        gap += penalty_terms(problem, b, shrink * correlations, lambdas)
    at_zero = len(y) * np.log(2) if problem.logistic else (centred**2).sum(axis=0) / 2
    worst = np.max(gap / at_zero)
    return np.inf if np.isnan(worst) else max(float(worst), 0.0)


def threshold_violation(problem: Problem, answer: Answer) -> float:
    """max over lambdas and groups of ||A_g' r|| / lambda - 1, or 0; infinite for an unfinished path."""
    b = np.atleast_2d(dense(answer.coef)).T
    lambdas = answered_lambdas(problem, answer)
    if b.shape[1] != problem.outputs * len(lambdas):
        return np.inf
    u = residuals(problem, problem.A @ b + answer.intercept)
    if problem.intercept:
        u -= u.mean(axis=0)  # the correlations are then those of centred columns
    largest = dual_norm(problem, problem.A.T @ u / column_scales(problem))
    return float(np.max(largest / lambdas - 1, initial=0))


def answered_lambdas(problem: Problem, answer: Answer) -> np.ndarray | None:
    """The lambdas of the answer's coefficients: for cross-validation, the one of least error."""
    if problem.folds is None:
        return problem.lambdas
    grid = problem.lambdas if answer.lambdas is None else answer.lambdas
    return grid[[np.argmin(answer.curve)]]


def residuals(problem: Problem, fitted: np.ndarray) -> np.ndarray:
    """-loss'(fitted), where `fitted` leaves out the exposure.

    Logistic labels are -1 and 1, and multinomial ones indicators. Cox's rows are (time, event), by rising
    time and with no ties.
    """
    y = problem.responses
    if problem.joint:
        table = fitted.reshape(len(y), -1, problem.outputs)
        means = softmax(table, axis=2) if problem.loss == "multinomial" else table
        return (y[:, None] - means).reshape(fitted.shape)
    if problem.loss == "cox":
        events, risks = y[:, 1:], np.exp(fitted)
        return events - risks * np.cumsum(events / np.cumsum(risks[::-1], axis=0)[::-1], axis=0)
    if problem.logistic:
        return y * expit(-y * fitted)
    if problem.loss == "poisson":
        return y - np.exp(fitted) * (1 if problem.exposure is None else problem.exposure[:, None])
    return y - fitted


def lambda_max(problem: Problem) -> float:
    """The smallest lambda with solution zero (ignoring `l1`); the mean of them for many responses."""
    y = problem.responses
    if not problem.intercept:
        u = residuals(problem, np.zeros((len(y), 1) if problem.loss == "cox" else y.shape))
    elif problem.exposure is None:
        u = (y - y.mean(axis=0)) / (2 if problem.logistic else 1)
    else:
        u = y - problem.exposure[:, None] * y.sum() / problem.exposure.sum()
    return float(dual_norm(problem, problem.A.T @ u / column_scales(problem)).mean())


def column_scales(problem: Problem) -> np.ndarray | float:
    return problem.A.std(axis=0, dtype=float)[:, None] if problem.standardize else 1.0


def group_norms(problem: Problem, values: np.ndarray) -> np.ndarray:
    if problem.joint:
        values = np.linalg.norm(values.reshape(len(values), -1, problem.outputs), axis=2)
    if problem.groups is None:
        return np.abs(values)
    return np.sqrt(np.add.reduceat(values**2, problem.group_bounds[:-1]))


def magnitudes(problem: Problem, correlations: np.ndarray) -> np.ndarray:
    return np.maximum(correlations, 0) if problem.positive else np.abs(correlations)


def dual_norm(problem: Problem, correlations: np.ndarray, l1: float = 0.0) -> np.ndarray:
    """max_g ||soft_threshold(c_g, l1)||, which a feasible dual point keeps within lambda."""
    return group_norms(problem, np.maximum(magnitudes(problem, correlations) - l1, 0)).max(axis=0)


def feasible_scale(problem: Problem, correlations: np.ndarray, lambdas: np.ndarray) -> np.ndarray | float:
    if problem.ridge:
        return 1.0
    if not problem.l1:
        return lambdas / np.maximum(dual_norm(problem, correlations), lambdas)
    scale = np.zeros(correlations.shape[1])
    for step in 0.5 ** np.arange(1, 53):
        scale += step * (dual_norm(problem, (scale + step) * correlations, problem.l1) <= lambdas)
    return scale


def loss_terms(problem: Problem, y: np.ndarray, fitted: np.ndarray, u: np.ndarray) -> np.ndarray:
    """loss(fitted) + loss*(-u)."""
    if problem.logistic:
        return (np.logaddexp(0, -y * fitted) - entr(y * u) - entr(1 - y * u)).sum(axis=0)
    return ((y - fitted) ** 2 / 2 + u**2 / 2 - u * y).sum(axis=0)


def smooth_penalty(problem: Problem, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values and slopes of the Huber penalty, or of sqrt(b^2 + delta^2) - delta."""
    if problem.smooth == "huber":
        slope = np.clip(b / problem.delta, -1, 1)
        return slope * (b - problem.delta * slope / 2), slope
    root = np.sqrt(b * b + problem.delta**2)
    return root - problem.delta, b / root


def penalty_terms(problem: Problem, b: np.ndarray, c: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    """penalty(b) + penalty*(c), for feasible correlations c."""
    if problem.smooth:
        squares = np.minimum((c / lambdas) ** 2, 1)
        conjugate = squares / 2 if problem.smooth == "huber" else 1 - np.sqrt(1 - squares)
        return lambdas * (smooth_penalty(problem, b)[0] + problem.delta * conjugate).sum(axis=0)
    total = lambdas * group_norms(problem, b).sum(axis=0) + problem.l1 * np.abs(b).sum(axis=0)
    if problem.ridge:
        excess = np.maximum(magnitudes(problem, c) - lambdas, 0)
        total += (problem.ridge * b**2 + excess**2 / problem.ridge).sum(axis=0) / 2
    if problem.positive:
        total[b.min(axis=0) < -1e-12 * np.abs(b).max()] = np.inf
    return total


def pursuit_gap(A: np.ndarray, y: np.ndarray, b: np.ndarray, residual: np.ndarray, steps: int) -> float:
    """A pursuit has no dual. Its stand-in: the energy left beyond textbook OMP's, over ||y||^2.

    Taken as the worst of a sample of signals spread over the batch.
    """
    if np.count_nonzero(b, axis=0).max() > steps:
        return np.inf
    sample = np.unique(np.linspace(0, y.shape[1] - 1, PURSUIT_SAMPLE, dtype=int))
    expected = np.array([textbook_energy(A, y[:, signal], steps) for signal in sample])
    excess = ((residual[:, sample] ** 2).sum(axis=0) - expected) / (y[:, sample] ** 2).sum(axis=0)
    return float(np.max(excess, initial=0))


def textbook_energy(A: np.ndarray, y: np.ndarray, steps: int) -> float:
    """||r||^2 after orthogonal matching pursuit on unit atoms, by Gram-Schmidt."""
    basis, residual = np.zeros((steps, len(y))), y.copy()
    for step in range(steps):
        atom = A[:, np.argmax(np.abs(A.T @ residual))]
        atom = atom - basis.T @ (basis @ atom)
        basis[step] = atom / np.linalg.norm(atom)
        residual -= basis[step] * (basis[step] @ residual)
    return float(residual @ residual)
