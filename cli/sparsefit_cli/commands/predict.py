from pathlib import Path
from typing import Any, Literal

import sparsefit
from sparsefit.frontend import is_miss
from sparsefit.results import NO_MODEL, CsvText, expecting_damage
from sparsefit_cli.commands.inputs import chosen, memory_limit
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
from sparsefit_cli.commands.values import number_list
from sparsefit_cli.display import streams

POINT = {
    "lam": Option(str, "The point to use: a lambda of the path or, of a cv, min or 1se.", "L|min|1se"),
    "steps": Option(int, "The step of a pursuit's path to use.", "K", spellings=("--steps", "-k")),
}
SURVIVAL = {
    "times": Option(str, "For a Cox model: add the probability of surviving past each time.", "LIST"),
    "strata": Option(
        str, "Each row's stratum, for --times and C.  [default: the fit's column]", "COLUMN|FILE"
    ),
}
LABELS = {
    "positive_label": Option(str, "The label whose probability to give.  [default: as in the fit]", "LABEL"),
    "threshold": Option(float, "Choose that label above this probability.  [default: 0.5]", "P"),
}
RESPONSE = {
    "target": Option(list[str], "The array of the new rows' response.  [default: the fit's]", "NAME"),
}
GAPS = {
    "missing": Option(
        Literal["error", "drop"],
        "drop leaves an incomplete row's prediction empty.  [default: as in the fit]",
    ),
    "unseen": Option(
        Literal["error", "average", "blank"],
        "A new level gets its factor's average effect, or no prediction.",
        default="error",
    ),
}


class _ReaderGone(BrokenPipeError):
    """Nobody reads the predictions any more, which is no error."""


class _Printer:
    def __init__(self, text: CsvText) -> None:
        self._text = text
        self._needs_header = True

    def print(self, table: dict[str, Any]) -> None:
        if not all(map(streams.write_out, self._text.lines(table, self._needs_header))):
            raise _ReaderGone
        self._needs_header = False


def _point(text: str) -> float | str:
    """A number, or else the name of a marked point."""
    try:
        return float(text)
    except ValueError:
        return text


@takes(
    POINT
    | LABELS
    | SURVIVAL
    | GAPS
    | OFFSETS
    | RESPONSE
    | DIALECT
    | RESOURCES
    | VERBATIM
    | {"quiet": REPORT["quiet"]},
    hidden={"scheduler"},
)
def predict(result: Path = RESULT, data: str = DATA, **given: Any) -> None:
    """Predict new rows from a result, as CSV on stdout.

    \b
    Example:
      sparsefit predict result sample_data/data.npz
    """
    saved = sparsefit.load(result, memory_limit=memory_limit(given))
    if isinstance(saved, sparsefit.Stability):
        raise sparsefit.InputError(f"{result}: {NO_MODEL}")
    text = CsvText(given["verbatim"])
    keywords = chosen(given, (*POINT, *LABELS, *SURVIVAL, *GAPS, *OFFSETS, *RESPONSE, *DIALECT, "threads"))
    if given["times"] is not None:
        keywords["times"] = number_list("times", given["times"], may_be_file=False)
    if given["lam"] is not None:
        keywords["lam"] = _point(given["lam"])
    if is_miss(status := saved.status_at(keywords.get("lam"), given["steps"])):
        streams.note(f"this fit missed its target: its status is {status}.")
    try:
        with expecting_damage(result):
            lines = saved.stream(data, _Printer(text).print, **keywords)
    except _ReaderGone:
        return
    if given["quiet"]:
        return
    for line in lines:
        streams.tell(line)
    if given["scheduler"] is not None:
        streams.note("predict streams its rows in this process, and needs no --scheduler.")
    if note := text.note():
        streams.note(note)
