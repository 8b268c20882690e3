"""Read the cells of one sheet of an .xlsx workbook, and find those whose values cannot be trusted."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.messages import listed, quoted
from sparsefit.data.source import Source
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.records import record

# The reader's copy of a cell, a Python object, and the places of that in a row and in a column.
_BYTES_PER_CELL = 80
_SHEET_REMEDY = "delete any stray cells far from the table, or save it as CSV or Parquet"
# A formula's column, row and attributes, and its result if the file has an element for one.
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(<v\b[^>]*>[^<]*)?')


@record
class Flaw:
    """Cells that do not hold what a spreadsheet shows in them. Rows count from 1, and columns from 0."""

    rows: range
    columns: range
    problem: str


@record
class Sheet:
    # Its name includes the sheet's.
    source: Source
    # The cells from A1 on, as Python objects, and which of them are not blank.
    values: Any
    is_filled: Mask
    flaws: list[Flaw]


def read_sheet(source: Source, name: str | None) -> Sheet:
    """Without a name, read the only sheet that is visible and not empty."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f"{source.name}: is a workbook. Run pip install 'sparsefit[excel]', or save it as CSV."
        ) from None
    limit = default_memory_limit()
    with source.reporting(), source.open_raw() as raw, zipfile.ZipFile(raw) as archive:
        source.require_room(sum(member.file_size for member in archive.infolist()), limit, _SHEET_REMEDY)
        raw.seek(0)
        try:
            cells = _choose(source, calamine, calamine.load_workbook(raw), name)
        except calamine.CalamineError as error:
            if "limit exceeded" not in str(error):
                raise
            raise InputError(f"{source.name}: a sheet spans too many cells: {_SHEET_REMEDY}.") from None
        source = replace(source, name=f"{source.name}, sheet {quoted(cells.name)}")
        if not cells.height:
            raise InputError(f"{source.name}: has no rows. Choose another --sheet.")
        height, width = (last + 1 for last in cells.end)
        source.require_room(_BYTES_PER_CELL * height * width, limit, _SHEET_REMEDY)
        values = np.array(cells.to_python(skip_empty_area=False, preserve_errors=True), object)
        is_filled = np.vectorize(lambda cell: not isinstance(cell, str) or cell.strip() != "", [bool])(values)
        return Sheet(
            source, values, is_filled, [*_merged_cells(cells), *_uncalculated_formulas(archive, cells.name)]
        )


def _choose(source: Source, calamine: Any, workbook: Any, name: str | None) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if name is not None:
        # Excel allows no two names that differ only in case.
        for sheet in sheets:
            if sheet.name.casefold() == name.casefold():
                return workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
        names = listed([sheet.name for sheet in sheets])
        raise InputError(f"{source.name}: has no sheet {quoted(name)} for --sheet. Choose from {names}.")
    visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    loaded = (workbook.get_sheet_by_name(name, load_merged_cells=True) for name in visible)
    filled = (cells for cells in loaded if cells.height)
    first = next(filled, None)
    if first is None:
        raise InputError(f"{source.name}: no visible sheet has rows. Check the step that wrote it.")
    if next(filled, None) is not None:
        raise InputError(
            f"{source.name}: has the sheets {listed(visible)}. Choose the data's with --sheet, "
            "or save the one that you mean alone."
        )
    return first


def _merged_cells(cells: Any) -> Iterator[Flaw]:
    """Only the first of them holds the value, which may be meant for each or be their total."""
    for (top, left), (bottom, right) in cells.merged_cell_ranges:
        problem = "has merged cells. Unmerge them, and give each cell its own value"
        yield Flaw(range(top + 1, bottom + 2), range(left, right + 1), problem)


def _uncalculated_formulas(archive: zipfile.ZipFile, name: str) -> Iterator[Flaw]:
    """Programs that cannot calculate save no result, or save 0 and ask for a calculation on opening.

    The reader gives only results, so these would pass for empty cells or for zeros.
    """
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (sheet,) = (sheet for sheet in workbook.iterfind("{*}sheets/*") if sheet.get("name") == name)
    (link,) = (value for key, value in sheet.items() if key.endswith("}id"))
    (target,) = (element.attrib["Target"] for element in links if element.get("Id") == link)
    formulas = _FORMULA.findall(archive.read(target[1:] if target.startswith("/") else f"xl/{target}"))
    is_stale = any(item.get("fullCalcOnLoad") in ("1", "true") for item in workbook.iterfind("{*}calcPr"))
    has_placeholders = is_stale and all(result == b"<v>0" for *_, result in formulas)
    for letters, row, attributes, result in formulas:
        is_empty_text = result and b't="str"' in attributes
        if has_placeholders or not (result.partition(b">")[2] or is_empty_text):
            column = (
                sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1])) - 1
            )
            problem = "has a formula that was never calculated. Open the workbook, recalculate it and save it"
            yield Flaw(range(int(row), int(row) + 1), range(column, column + 1), problem)
