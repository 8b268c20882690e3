"""Groups that code a factor, and their orthonormal bases in closed form.

With d the weight of each level and W the total weight, centred indicators have the Gram matrix
diag(d) - d d'/W. So no factorization is needed, and the bases keep the columns sparse.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator, add_each


def _survey_block(sets: Sequence[Indices], block: Any, weights: Floats) -> list[Floats]:
    surveys = []
    for index in sets:
        columns = block[:, index]
        entries = columns.data if is_sparse(columns) else columns
        counts = columns.sum(axis=1)
        if np.any((entries != 0) & (entries != 1)) or counts.max() > 1:
            surveys.append(np.full(len(index) + 1, np.nan))
        else:
            surveys.append(np.append(weights @ columns, weights @ (counts == 0)))
    return surveys


def level_weights(design: Operator, sets: Sequence[Indices], weights: Floats) -> Sequence[Floats]:
    """For each set of columns, the weight of each level, and last that of the rows that have none.

    NaN unless the columns are indicators: zeros and ones, with at most a single one in a row.
    """
    height = budget().temporary_cells() // max(map(len, sets)) + 1
    return design.reduce(partial(_survey_block, sets), add_each, weights, height=height)


def contrast_basis(levels: Floats, uncovered: float) -> tuple[Indices, Indices, Floats]:
    """The rows, columns and entries of a K that gives centred indicators the Gram matrix W*I.

    Neighbouring levels are contrasted, then neighbouring pairs, and so on, as in the Haar basis; the last
    column contrasts all of them with the uncovered rows. Each level is in log2(levels) + 1 columns.
    """
    present = np.flatnonzero(levels)
    weights = levels[present]
    total = weights.sum() + uncovered
    last = np.full(len(present), total / np.sqrt(weights.sum()) / np.sqrt(uncovered))
    parts = [(present, np.full(len(present), len(present) - 1), last)]
    nodes, made = np.arange(len(present)), 0
    while len(weights) > 1:
        pairs = len(weights) // 2
        paired = nodes < 2 * pairs
        own, other = weights[nodes[paired]], weights[nodes[paired] ^ 1]
        signs = 1 - 2 * (nodes[paired] & 1)
        entries = signs * np.sqrt(total / own) * np.sqrt(other / (own + other))
        parts.append((present[paired], made + nodes[paired] // 2, entries))
        weights = np.add.reduceat(weights, np.arange(0, len(weights), 2))
        nodes //= 2
        made += pairs
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values
