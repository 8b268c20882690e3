"""Stream the rows to predict, joined to their responses if those are in a file of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit_cli.files.dataset import InputOptions, NewRows
from sparsefit_cli.files.formats import TABLE_FORMATS
from sparsefit_cli.files.matrices.matrix_rows import read_matrix_rows
from sparsefit_cli.files.row_values import read_row_file
from sparsefit_cli.files.source import Source
from sparsefit_cli.files.tables.table_rows import read_table_rows


def stream_new_rows(
    files: Sequence[tuple[Source, str]], encoding: dict[str, Any], options: InputOptions, limit: int
) -> Iterator[NewRows]:
    first, labels = files[0][0], encoding.get("labels")
    vector = read_row_file(options.response, "--response", first, bool(labels)) if options.response else None
    response = vector.as_response(labels) if vector else None
    count = 0
    for source, kind in files:
        read = read_table_rows if kind in TABLE_FORMATS else read_matrix_rows
        for rows in read(source, kind, encoding, options, limit):
            start, count = count, count + rows.matrix.shape[0]
            if response is not None:
                # A file that is too short is reported at the end, when the number of rows is known.
                rows.response = np.full((count - start, *response.shape[1:]), np.nan)
                rows.response[: len(response[start:count])] = response[start:count]
            yield rows
    if not count:
        raise InputError(f"{first.name}: has no rows of data. Check the step that wrote it.")
    if vector:
        vector.require_rows(count, first.name)
