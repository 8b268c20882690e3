"""The problem that a dataset poses, and whether it is the data that a result is for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.design.digest import data_digest
from sparsefit.losses import LOSSES
from sparsefit.model.masks import with_unseen_filled
from sparsefit.model.offset import offset_of
from sparsefit.rechecking.comparing import differences


def statement_of(dataset: Dataset, options: dict[str, Any]) -> Statement:
    """`dataset` is open, and `options` is a certificate's `problem.options`."""
    height = dataset.matrix.shape[0]
    given = dataset.row_weights
    masks = given if given is not None and given.ndim == 2 else None
    weights = np.ones(height) if given is None or masks is not None else given
    offset = offset_of(dataset.offset, dataset.exposure, height)
    response = dataset.response.reshape(height, -1)
    if options["loss"] in LOSSES:
        response = with_unseen_filled(response, given, options["loss"])
    outputs = response.shape[1] if options["joint"] else None
    if options["loss"] in LOSSES and LOSSES[options["loss"]].has_output_for_each_label:
        outputs = len(dataset.labels or ())
    strata = None if dataset.strata is None else np.unique(dataset.strata, return_inverse=True)[1]
    statement = Statement.of(dataset.matrix, response, weights, options, offset, strata, outputs)
    return replace(statement, masks=masks)


def shape_failures(problem: dict[str, Any], statement: Statement) -> Iterator[str]:
    shape = [*statement.design.shape, statement.response_count]
    recorded = [*problem["shape"], problem["responses"]]
    if shape != recorded:
        yield f"data: has rows, columns and responses {shape}, and the result is for {recorded}"
    elif problem.get("complex") is not (statement.is_complex or None):
        yield f"data: is {'complex' if statement.is_complex else 'real'}, and problem.complex says otherwise"
    else:
        yield from differences("problem.outputs", problem["outputs"], statement.given_outputs)


def digest_failures(problem: dict[str, Any], statement: Statement, dataset: Dataset) -> Iterator[str]:
    vectors = dataset.row_weights, dataset.offset, dataset.exposure, statement.strata
    has_entries = "operator" not in problem
    digest = data_digest(statement.design, statement.given_response, *vectors, has_entries=has_entries)
    if digest != problem["digest"]:
        yield "data: its digest is not the recorded one, so some number in it differs"
