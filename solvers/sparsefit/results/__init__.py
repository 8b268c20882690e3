"""Result folders: writing them whole, and reading them back.

`Fit.save` and `sparsefit.load` do that. The names here are for a program that shows or writes more of one.
"""

from typing import TYPE_CHECKING

from sparsefit.lazy import lazy_names
from sparsefit.results.coefficients import coefficients_on, ratios
from sparsefit.results.csv_text import CsvText
from sparsefit.results.damage import expecting_damage
from sparsefit.results.destination import Destination
from sparsefit.results.documents import json_text
from sparsefit.results.folder import INTERRUPTED, remove_result
from sparsefit.results.model_file import SavedModel
from sparsefit.results.ranking import Ranking, Term
from sparsefit.results.request import is_finished, request_digests

if TYPE_CHECKING:
    from sparsefit.results.collecting import RESULT_COLUMNS, result_rows
    from sparsefit.results.loading import NO_MODEL, intact_certificate
else:
    __getattr__ = lazy_names(
        __name__,
        RESULT_COLUMNS="sparsefit.results.collecting",
        result_rows="sparsefit.results.collecting",
        NO_MODEL="sparsefit.results.loading",
        intact_certificate="sparsefit.results.loading",
    )

__all__ = [
    "INTERRUPTED",
    "NO_MODEL",
    "RESULT_COLUMNS",
    "CsvText",
    "Destination",
    "Ranking",
    "SavedModel",
    "Term",
    "coefficients_on",
    "expecting_damage",
    "intact_certificate",
    "is_finished",
    "json_text",
    "ratios",
    "remove_result",
    "request_digests",
    "result_rows",
]
