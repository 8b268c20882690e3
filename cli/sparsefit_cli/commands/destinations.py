"""Checking, before anything is read or written, that no output would cost an input or a result."""

from __future__ import annotations

import os
from pathlib import Path

from sparsefit.data.identity import InputFiles, is_same_place, resolved
from sparsefit.data.source import find_paths, would_be_shard
from sparsefit.errors import InputError
from sparsefit.options import flag
from sparsefit.results.folder import INTERRUPTED, check_folder, result_files
from sparsefit.results.saving import ALL_NAMES, MODEL, file_names
from sparsefit_cli.commands.inputs import Given
from sparsefit_cli.commands.options import OUTPUT

DEFAULT_PARENT = Path("sparsefit-out")


def input_files(source: str, given: Given) -> InputFiles:
    """The data and the side files. A warm start is not among them: a result may replace its own start."""
    values = [value for name, value in given.items() if isinstance(value, str) and name not in OUTPUT]
    return InputFiles([*find_paths(source), *values])


def _warm_start_files(start: Path | None) -> InputFiles:
    if start is None:
        return InputFiles()
    folder = start if start.is_dir() else start.parent
    return InputFiles([start, start / MODEL, *(folder / name for name in result_files(folder))])


def _is_result_file(path: Path, given: Given) -> bool:
    """Whether it is a file of any finished result, or a place that this run's result needs."""
    place = resolved(path)
    out: Path | None = given.get("out")
    if place.name in result_files(place.parent):
        return True
    if "out" not in given:
        return False
    if resolved(out or DEFAULT_PARENT).is_relative_to(place):
        return True
    if out is not None:
        folders = [out, out / INTERRUPTED]
    else:
        # The default folder's name is not known yet. Only a hard link can have got past the test above.
        is_linked = place.is_file() and place.stat().st_nlink > 1
        folders = list(DEFAULT_PARENT.glob("*/")) if is_linked else []
    names = {*ALL_NAMES, *file_names("fit", given["format"]), INTERRUPTED}
    return any(
        is_same_place(place, folder / name) for folder in folders for name in names | result_files(folder)
    )


def _check_side_output(path: Path, option: str, source: str, given: Given, inputs: InputFiles) -> None:
    inputs.refuse_replacing(path, option)
    _warm_start_files(given.get("warm_start")).refuse_replacing(path, option)
    is_in_out = given.get("out") is not None and is_same_place(path.parent, given["out"])
    if path.is_dir() or not (path.parent.is_dir() or is_in_out):
        raise InputError(f"{path}: cannot be written, since it is a folder or its folder is missing.")
    if _is_result_file(path, given):
        raise InputError(f"{path}: belongs to a result, and would be overwritten. Choose another {option}.")
    if not os.path.exists(path):
        check_folder(resolved(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    if would_be_shard(source, path):
        raise InputError(f"{path}: would be read as one of the shards of {source}. Choose another {option}.")


def check_side_outputs(source: str, given: Given, inputs: InputFiles) -> None:
    """--trace-file and --plot replace what they name, so they may not name a file that matters."""
    paths = {flag(name): given[name] for name in ("trace_file", "plot") if given.get(name) is not None}
    if len(paths) == 2 and is_same_place(*paths.values()):
        raise InputError(f"{given['plot']}: --trace-file and --plot need different names.")
    for option, path in paths.items():
        _check_side_output(path, option, source, given, inputs)
    if given.get("plot") is not None:
        from sparsefit_cli.display.plots import check_plot

        check_plot(given["plot"])
