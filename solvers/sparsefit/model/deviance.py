"""Deviances, which are twice the loss, without a pass over the matrix."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.model.curved import curved_loss
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import squared_loss
from sparsefit.solutions import Solutions


def null_deviances(problem: Problem) -> Floats:
    """For each response, that of the model with no feature: the offset, and the best intercept if any."""
    if problem.loss.is_quadratic:
        return squared_loss(problem).energies
    design, fitted = problem.design, np.zeros((1, problem.design.shape[0]))
    if problem.loss.targets.has_intercept:
        fitted += design.constants(np.array([problem.loss.best_constant()]))
    return np.maximum(2 * curved_loss(problem).values(fitted), 0.0)


def deviances(problem: Problem, solutions: Solutions) -> Floats:
    """Each point's. That of a curved loss is what the penalty leaves of the objective."""
    figures = solutions.figures
    if problem.loss.is_quadratic:
        return figures["residual_energy"].copy()
    losses = figures["primal"].copy()
    for point, lam in enumerate(figures["lambda"].tolist() if problem.form.has_given_lambda else ()):
        values = problem.design.from_input_units(solutions.rows.dense(point))
        losses[point] -= problem.penalty.terms.evaluate(np.ascontiguousarray(values), lam)
    return np.maximum(2 * losses, 0.0)
