"""Checking, before anything is solved or written, that no output would cost an input or a result."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from sparsefit.data.folders import find_paths, would_be_shard
from sparsefit.data.identity import InputFiles, is_same_place, resolved
from sparsefit.data.result_marks import result_files
from sparsefit.errors import InputError
from sparsefit.results.folder import INTERRUPTED, check_folder
from sparsefit.results.saving import ALL_NAMES, MODEL, file_names
from sparsefit.wording import naming_keywords


class Destination:
    """Where a run on the data `source` will write.

    Its result goes to `folder`, or to a folder in `parent` whose name is not known yet, or with neither
    nowhere. `inputs` lists the data's files, a `dictionary`'s and the `side_files`, for `Fit.save` to
    keep. The `warm_start` is not among them: a result may replace its own start.
    """

    def __init__(
        self,
        source: str,
        folder: Path | None = None,
        *,
        parent: Path | None = None,
        format: str = "csv",
        side_files: Iterable[str] = (),
        warm_start: Path | None = None,
        dictionary: str | None = None,
    ) -> None:
        self.inputs = [*find_paths(source), *side_files]
        if dictionary is not None:
            from sparsefit.operators.specs import kernel_files

            self.inputs += kernel_files(dictionary)
        self._is_signal = dictionary is not None
        self._source = source
        self._folder = folder
        self._parent = parent
        self._container = format
        self._warm_start = warm_start

    def check_folder(self, kind: str) -> None:
        """Refuse unless a result of this kind, as a certificate names it, could be written."""
        with naming_keywords({"out": "folder"}):
            if self._folder is not None:
                names = file_names(kind, self._container, self._is_signal)
                check_folder(self._folder, names, InputFiles(self.inputs))
            elif self._parent is not None:
                check_folder(self._parent)

    def check_files(self, paths: dict[str, Path]) -> None:
        """Refuse unless these other outputs, by the option that names each, may replace what is there.

        Their folders are made.
        """
        options = list(paths)
        for place, option in enumerate(options):
            for earlier in options[:place]:
                if is_same_place(paths[earlier], paths[option]):
                    raise InputError(f"{paths[option]}: {earlier} and {option} need different names.")
        for option, path in paths.items():
            self._check_file(path, option)

    def _check_file(self, path: Path, option: str) -> None:
        inputs = InputFiles([*self._warm_start_files(), *self.inputs])
        inputs.refuse_replacing(path, option)
        inputs.refuse_replacing(resolved(path), option)  # `new/../data` is `data`, once `new` has been made.
        if resolved(path).is_dir():
            raise InputError(f"{path}: cannot be written, since it is a folder. Name a file for {option}.")
        place = resolved(path)
        if self._is_result_file(place) or any(map(self._is_result_name, place.parents)):
            raise InputError(
                f"{path}: belongs to a result, and would be overwritten. Choose another {option}."
            )
        if not os.path.exists(path):
            check_folder(resolved(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        if would_be_shard(self._source, path):
            raise InputError(
                f"{path}: would be read as one of the shards of {self._source}. Choose another {option}."
            )

    def _warm_start_files(self) -> list[Path]:
        start = self._warm_start
        if start is None:
            return []
        folder = start if start.is_dir() else start.parent
        return [start, start / MODEL, *(folder / name for name in result_files(folder))]

    def _is_result_name(self, place: Path) -> bool:
        """Whether a folder there would stand where this run's result needs a file."""
        is_inside = self._folder is not None and is_same_place(place.parent, self._folder)
        return is_inside and place.name in {*ALL_NAMES, *file_names("fit", self._container)}

    def _is_result_file(self, place: Path) -> bool:
        """Whether it is a file of any finished result, or a place that this run's result needs."""
        if place.name in result_files(place.parent):
            return True
        needed = self._folder or self._parent
        if needed is None:
            return False
        if resolved(needed).is_relative_to(place):
            return True
        if self._folder is not None:
            folders = [needed, needed / INTERRUPTED]
        else:
            # The folder's name is not known yet. Only a hard link can have got past the first test.
            is_linked = place.is_file() and place.stat().st_nlink > 1
            folders = list(needed.glob("*/")) if is_linked else []
        names = {*ALL_NAMES, *file_names("fit", self._container), INTERRUPTED}
        return any(
            is_same_place(place, folder / name) for folder in folders for name in names | result_files(folder)
        )
