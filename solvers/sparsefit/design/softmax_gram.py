"""Z'HZ for the Hessian H of a softmax, or a triangular factor of it, in one pass over blocks of rows.

H is a sum over the pairs of outputs, of w*p_k*p_l times the square of their difference. With an intercept,
the result is for the coefficients alone, the intercepts being solved for.
"""

from __future__ import annotations

import operator
from functools import partial
from itertools import combinations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.dense_columns import ROUNDED_RIDGE
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, square_bytes
from sparsefit.design.output_columns import Places
from sparsefit.design.span import triangle_of
from sparsefit.design.standardized import Standardized
from sparsefit.losses.curvature import SoftmaxCurvature
from sparsefit.threads.deadline import check_time


def _block_gram(kind: type, table: Floats, weights: Floats, probabilities: Floats) -> Floats:
    """Outputs x outputs x features x features, for the pairs k < l. The last feature is the ones."""
    count, table = len(probabilities), np.vstack([table, np.ones(len(weights))], dtype=kind)
    check_time(count**2 * table.size * len(table))
    gram = np.zeros((count, count, len(table), len(table)))
    for one, other in combinations(range(count), 2):
        weighted = table * np.sqrt(weights * probabilities[one] * probabilities[other]).astype(kind)
        gram[one, other] = weighted @ weighted.T
    return gram


def softmax_gram(
    design: Standardized, places: Places, curvature: SoftmaxCurvature, is_rounded: bool = False
) -> Floats:
    function = partial(_block_gram, np.float32 if is_rounded else np.float64)
    pairs = design.blocks.reduce(
        places.features, function, operator.add, curvature.weights, curvature.probabilities
    )
    blocks = -(pairs + pairs.swapaxes(0, 1))
    np.einsum("iijk->ijk", blocks)[:] = -blocks.sum(axis=1)
    outputs, slots = places.outputs, places.slots
    gram = blocks[outputs[:, None], outputs, slots[:, None], slots]
    if is_rounded:
        np.einsum("ii->i", gram)[:] *= 1 + ROUNDED_RIDGE
    basis = curvature.constant_basis() if design.layout.centre else None
    if basis is not None:
        couplings = blocks[outputs, :, slots, -1] @ basis
        gram -= couplings @ couplings.T
    return gram


def _block_factor(
    places: Places, constants: int, table: Floats, weights: Floats, probabilities: Floats
) -> Floats:
    """The first `constants` columns are the ones of as many outputs."""
    count, table = len(probabilities), np.vstack([table, np.ones(len(weights))])
    outputs = np.append(np.arange(constants), places.outputs)
    slots = np.append(np.full(constants, len(table) - 1), places.slots)
    factor = np.zeros((1, len(slots)))
    for one, other in combinations(range(count), 2):
        check_time(count**2 * len(slots) ** 3)
        weighted = table * np.sqrt(weights * probabilities[one] * probabilities[other])
        signs = (outputs == one).astype(np.float64) - (outputs == other)
        factor = triangle_of(factor, triangle_of(weighted.T)[:, slots] * signs)
    return factor


def softmax_factor(design: Standardized, places: Places, curvature: SoftmaxCurvature) -> Floats:
    """By QR, which keeps the digits that a Gram matrix would lose. The last intercept is redundant."""
    constants = (places.count - 1) * design.layout.centre
    size = len(places.slots) + constants
    budget().require(square_bytes(size, SVD_SPAN_SQUARES), f"the QR factorization of {size} coefficients")
    function = partial(_block_factor, places, constants)
    factor = design.blocks.reduce(
        places.features, function, triangle_of, curvature.weights, curvature.probabilities
    )
    return np.vstack([factor, np.zeros((constants, size))])[constants:, constants:]
