from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit import InputError
from sparsefit.data.dataset import OFFSET_KINDS
from sparsefit.data.ranges import require_range
from sparsefit.data.reading import read_new_rows
from sparsefit.design.memory import BLOCKS_SHARE, PRINTED_BYTES, PRINTED_COLUMN_BYTES, Budget, budget, within
from sparsefit.options import Options
from sparsefit.prediction import find_point
from sparsefit.results.csv_text import CsvText
from sparsefit.results.folder import CERTIFICATE
from sparsefit.results.footprint import documents_bytes
from sparsefit.results.loading import expecting_damage, read_certificate, read_model
from sparsefit.results.model_file import SavedModel
from sparsefit.results.predictions import PredictionError, prediction_table
from sparsefit.solutions import is_miss
from sparsefit.threads import limit_threads
from sparsefit_cli.commands.inputs import command_budget, input_options
from sparsefit_cli.commands.options import (
    DATA,
    DIALECT,
    OFFSETS,
    REPORT,
    RESOURCES,
    RESULT,
    VERBATIM,
    Option,
    takes,
)
from sparsefit_cli.commands.values import byte_count
from sparsefit_cli.display import streams

POINT = {
    "lam": Option(float, "The point of a path to use.", "L"),
    "steps": Option(int, "The step of a pursuit's path to use.", "K", spellings=("--steps", "-k")),
}


def _chosen_point(model: SavedModel, result: Path, given: dict[str, Any]) -> int | None:
    asked = {
        name: given[key] for name, key in (("lambda", "lam"), ("step", "steps")) if given[key] is not None
    }
    if model.level_name is None:
        if asked:
            raise InputError(
                f"{result}: is not a path, so it has no points to choose from. "
                "Leave out --lambda and --steps."
            )
        return None
    if list(asked) != [model.level_name]:
        option = "--lambda" if model.level_name == "lambda" else "--steps"
        raise InputError(f"{result}: is a path. Choose one of the points in its path.csv with {option}.")
    return find_point(np.array(model.levels), asked[model.level_name], model.level_name)


def _check_offset(model: SavedModel, result: Path, given: dict[str, Any]) -> None:
    """A model takes an offset only if it was fitted with one. Its column need not be named again."""
    asked = {kind: given[kind] for kind in OFFSET_KINDS if given[kind] is not None}
    if asked and not model.has_offset:
        raise InputError(f"{result}: was fitted with no offset or exposure. Leave out --{next(iter(asked))}.")
    if model.has_offset and not asked and model.encoding.keys().isdisjoint(OFFSET_KINDS):
        options = "--exposure or --offset, as in the fit" if model.loss.has_log_link else "--offset"
        raise InputError(
            f"{result}: was fitted with an offset, so the new rows need one too. Give {options}."
        )
    if model.loss.parameter_name:
        asked[model.loss.parameter_name] = model.loss_parameter
    Options(loss=model.linear.loss, **asked)  # This refuses what no fit would have taken.


def _model_within(result: Path, limit: int | None) -> tuple[SavedModel, Budget]:
    """The model, and the budget that it leaves for printing. One that is too large is refused unread."""
    whole = command_budget(limit)
    if not whole.is_limited:
        return read_model(result), whole
    whole = replace(whole, blocks_share=BLOCKS_SHARE)
    documents = documents_bytes(result)

    def leaving(responses: int) -> Budget:
        size = documents + PRINTED_COLUMN_BYTES * responses
        whole.require(size + PRINTED_BYTES * responses, "the model")
        return replace(whole, set_aside=size)

    if (result / CERTIFICATE).is_file():
        with expecting_damage(result):
            leaving(read_certificate(result)["problem"]["responses"])
    leaving(1)
    model = read_model(result)
    return model, leaving(len(model.linear.intercepts) if model.kind == "responses" else 1)


@takes(POINT | OFFSETS | DIALECT | RESOURCES | VERBATIM | {"quiet": REPORT["quiet"]}, hidden={"scheduler"})
def predict(result: Path = RESULT, data: str = DATA, **given: Any) -> None:
    """Predict new rows from a result, as CSV on stdout.

    \b
    Example:
      sparsefit predict result sample_data/data.npz
    """
    limit = byte_count(given["memory_limit"])
    model, left = _model_within(result, limit)
    text = CsvText(given["verbatim"])
    notes = []
    if is_miss(model.status):
        streams.note(f"this fit missed its target: its status is {model.status}.")
    if given["scheduler"] is not None:
        notes.append("predict streams its rows in this process, and needs no --scheduler.")
    with expecting_damage(result), limit_threads(given["threads"]), within(left):
        _check_offset(model, result, given)
        point = _chosen_point(model, result, given)
        linear, error = model.linear if point is None else model.linear.take(point), PredictionError(model)
        check = partial(require_range, model.loss, model.loss_parameter)
        blocks = read_new_rows(data, model.encoding, input_options(given), limit, check)
        if limit:
            height = max(int(budget().room) // (PRINTED_BYTES * len(linear.intercepts)), 1)
            blocks = (piece for block in blocks for piece in block.pieces(height))
        for number, rows in enumerate(blocks):
            try:
                fitted = linear.fitted(rows.matrix, rows.offset)
            except InputError as problem:
                raise InputError(f"{data}: {problem}") from None
            predictions = linear.mean(fitted)
            error.add(rows, fitted, predictions)
            if not all(
                map(
                    streams.write_out,
                    text.lines(prediction_table(model, rows, predictions), header=not number),
                )
            ):
                return
    if not given["quiet"]:
        for line in error.lines():
            streams.tell(line)
        for line in filter(None, [*notes, text.note()]):
            streams.note(line)
