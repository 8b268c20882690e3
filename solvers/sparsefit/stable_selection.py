"""What `sparsefit.stability` returns."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.certificate import Certificate
from sparsefit.dataset import Origin
from sparsefit.errors import InputError
from sparsefit.paths import path_text
from sparsefit.records import record
from sparsefit.wording import naming_keywords

if TYPE_CHECKING:
    from sparsefit.results.stability_file import Tally

_NAMED = 10


@record
class RowInputs:
    """What came beside the data in Python. A folder does not hold these, and `verify` needs them."""

    origin: Origin
    filled: tuple[Indices, Indices] | None
    row_weights: Any
    offset: Any
    exposure: Any
    strata: Any


class Stability:
    """How often each feature was selected on half of the rows. With groups, each "feature" is a group.

    `features`, `frequency` and `selected` have an entry for each, in the input's order. An unpenalized one
    has the frequency 1. `bound` limits the expected number of the others that are selected falsely, given
    that a half selects at most `quota`. `status` is the worst of the halves' fits, and `path` is the folder
    if this was saved or loaded.
    """

    def __init__(
        self, tally: Tally, written: dict[str, Any], inputs: RowInputs | None = None, path: Path | None = None
    ) -> None:
        self.tally, self.written, self.inputs, self.path = tally, written, inputs, path
        self.frequency: Floats = tally.frequency
        self.selected: Mask = tally.is_selected
        self.status: str = written["status"]
        self.bound: float = written["stability"]["bound"]
        self.quota: int = written["stability"]["quota"]
        self.notes: list[str] = []

    @classmethod
    def read(cls, path: Path) -> Stability:
        from sparsefit.results.damage import expecting_damage
        from sparsefit.results.loading import read_tally
        from sparsefit.results.stability_file import Tally

        saved = read_tally(path)
        with expecting_damage(saved.folder):
            return cls(Tally.of(saved.certificate, saved.document), saved.certificate, path=saved.folder)

    @property
    def features(self) -> list[str]:
        return self.tally.features

    @property
    def selected_features(self) -> list[str]:
        """The names of those that the bound is about, the most frequent first."""
        return [self.features[unit] for unit in self.tally.ranking().tolist() if self.selected[unit]]

    @property
    def certificate(self) -> Certificate:
        return Certificate(self.written)

    def table(self) -> dict[str, Any]:
        """The columns of stability.csv, the most frequent first. pandas, polars and Arrow take them."""
        from sparsefit.results.tables import ShownColumns

        order = np.argsort(-self.frequency, kind="stable")
        names = np.array(self.features, object)
        return ShownColumns(
            feature=names[order], frequency=self.frequency[order], selected=self.selected[order]
        )

    def halves(self) -> dict[str, Any]:
        """The columns of halves.csv: each half's status, count of features, lambda, objective and gap."""
        from sparsefit.results.tables import ShownColumns

        return ShownColumns(self.tally.tables()["halves.csv"])

    def plot(self, file: str | os.PathLike[str] | None = None, *, axes: Any = None) -> Any:
        """Draw the highest frequencies, and return the axes, as `Fit.plot` does."""
        from sparsefit.plots.stability import plot

        with naming_keywords():
            return plot(self.tally, self.written, axes, None if file is None else path_text("file", file))

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        verbatim: bool = False,
        keep: Iterable[str | Path] = (),
        request: dict[str, str] | None = None,
    ) -> Stability:
        """Write the folder that the command writes, as `Fit.save` does, and return the saved result."""
        from sparsefit.data.identity import InputFiles
        from sparsefit.results.csv_text import CsvText
        from sparsefit.results.folder import check_folder, write_folder

        with naming_keywords({"out": "folder"}):
            if not path_text("folder", folder):
                raise InputError("--out is empty. Name a folder.")
            if not os.path.isdir(folder):
                check_folder(Path(folder))
            certificate = copy.deepcopy(self.written) | {"verbatim": bool(verbatim), "request": request}
            files = () if self.inputs is None else self.inputs.origin.files
            text = CsvText(verbatim)
            place = write_folder(
                Path(folder), self.tally.writers(text), certificate, InputFiles([*files, *keep])
            )
        saved = Stability(self.tally, certificate, self.inputs, place)
        saved.notes += filter(None, [text.note()])
        return saved

    def __repr__(self) -> str:
        names = self.selected_features
        listed = ", ".join(map(repr, names[:_NAMED])) + ", ..." * (len(names) > _NAMED)
        return (
            f"Stability({self.status}: {len(names)} of {self.tally.candidates:,} selected, with at most "
            f"{self.bound:.3g} expected to be false{': ' * bool(names)}{listed})"
        )
