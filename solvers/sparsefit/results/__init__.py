"""Result folders: writing them whole, and reading them back.

`Fit.save` and `sparsefit.load` do that. The names here are for a program that shows or writes more of one.
"""

from sparsefit.results.coefficients import leading_features
from sparsefit.results.collecting import RESULT_COLUMNS, result_rows
from sparsefit.results.csv_text import CsvText
from sparsefit.results.destination import Destination
from sparsefit.results.model_file import SavedModel, expecting_damage, json_text

__all__ = [
    "RESULT_COLUMNS",
    "CsvText",
    "Destination",
    "SavedModel",
    "expecting_damage",
    "json_text",
    "leading_features",
    "result_rows",
]
