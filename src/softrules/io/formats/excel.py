"""The reader of .xlsx, .xls, .xlsb and .ods workbooks."""

import struct
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby, islice
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from softrules._utils.errors import InputError
from softrules.io.formats.binary_workbooks import measure_xls_sheets
from softrules.io.formats.byte_source import ByteSource, resolve_name
from softrules.io.formats.footer_detection import drop_footer
from softrules.io.formats.header_detection import HeaderDetector
from softrules.io.formats.sheet_extents import check_extents
from softrules.io.formats.sheet_markup import SheetMarkup, read_markup
from softrules.io.formats.workbook_archive import WorkbookArchive
from softrules.schema.cells import FORMULA_PLACEHOLDER, ColumnData
from softrules.schema.column_format import ColumnFormat
from softrules.schema.numbers import is_measurement
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, TextFormat, format_item_list

_HEAD_ROWS = 300
_MAX_EMPTY_ROW_RUN = 10_000  # A longer run, as above a stray cell, is shortened to this length.
_PARSE_ERRORS = (
    *(calamine.CalamineError, zipfile.BadZipFile, ParseError, ExpatError),
    *(struct.error, LookupError, ValueError),
)
_FORMULA_REMEDY = "open the workbook in a spreadsheet and save it again"


class _Percent(float):
    """The number that a cell displays before its percent sign."""


def read_workbook(source: ByteSource, options: ReadOptions, expected: Collection[str]) -> Table:
    try:
        with source.open_seekable() as stream:
            archive = _check_workbook(stream)
            stream.seek(0)
            with calamine.CalamineWorkbook.from_filelike(stream) as workbook:
                sheet = _select_sheet(workbook, archive, options.sheet)
                sheet_names = workbook.sheet_names
                markup = archive and read_markup(archive, sheet_names.index(sheet.name), sheet.name)
                rows = _read_rows(sheet, markup or SheetMarkup())
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise InputError(f"the file is corrupt, encrypted or not a workbook ({error})") from error
    notes = []
    if len(sheet_names) > 1 and options.sheet is None:
        listing = format_item_list(sheet_names)
        notes.append(f"Read the sheet {sheet.name!r}, of {listing}. `sheet` picks another.")
    if markup and (total_rows := sorted(markup.total_row_indices)):
        listing = ", ".join(str(row + 1) for row in total_rows[:5])
        notes.append(f"Left out the totals in row {listing}{' and more' * (len(total_rows) > 5)}.")
    table = _build_table(rows, options, expected)
    table.text_format = TextFormat(has_untyped_integers=True, has_unmarked_percents=markup is None)
    table.notes = (*notes, *table.notes)
    return table


def _check_workbook(stream: Any) -> WorkbookArchive | None:
    """Check the parts that calamine loads on opening `stream`. Return its archive, if it is one."""
    if stream.read(2) == b"PK":
        return WorkbookArchive(stream)
    stream.seek(0)
    check_extents(list(measure_xls_sheets(stream.read())))
    return None


def _select_sheet(workbook: Any, archive: WorkbookArchive | None, key: str | int | None) -> Any:
    """Load the sheet with the name or 1-based position `key`, or else the first visible table."""

    def load_sheet(name: str) -> Any:
        if archive:
            archive.check_sheet(workbook.sheet_names.index(name))
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:
            return workbook.get_sheet_by_name(name, load_merged_cells=False)

    if key is not None:
        return load_sheet(resolve_name(workbook.sheet_names, key, "sheet"))
    visible = calamine.SheetVisibleEnum.Visible
    sheets = (load_sheet(info.name) for info in workbook.sheets_metadata if info.visible == visible)
    tables = (sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1)
    return next(tables, None) or load_sheet(workbook.sheet_names[0])


def _read_rows(sheet: Any, markup: SheetMarkup) -> dict[int, list[Any]]:
    """Return the displayed values of `sheet` by 1-based row number, without its total rows."""
    first_row, first_column = sheet.start or (0, 0)
    rows = dict(enumerate(sheet.to_python(), first_row))

    def get_value(row: int, column: int) -> Any:
        cells = rows.get(row, ())
        return cells[column - first_column] if 0 <= column - first_column < len(cells) else None

    for row, column in markup.percent_cells:
        if type(number := get_value(row, column)) in (int, float):
            rows[row][column - first_column] = _Percent(f"{number * 100:.15g}")
    for row, column in markup.uncomputed_cells:
        if get_value(row, column) is not None:
            rows[row][column - first_column] = FORMULA_PLACEHOLDER
    merged_ranges = markup.merged_ranges
    with suppress(calamine.MergedCellsNotSupported):
        merged_ranges = sheet.merged_cell_ranges
    for (start_row, column), (end_row, _) in merged_ranges:
        if (value := get_value(start_row, column)) is not None:
            for row in range(start_row + 1, min(end_row + 1, first_row + len(rows))):
                rows[row][column - first_column] = value
    empty_row = [""] * sheet.width
    runs = groupby(rows, lambda row: rows[row] == empty_row)
    indices = (
        i for is_empty, run in runs for i in islice(run, _MAX_EMPTY_ROW_RUN if is_empty else None)
    )
    return {row + 1: rows[row] for row in indices if row not in markup.total_row_indices}


def _build_table(rows: dict[int, Any], options: ReadOptions, expected: Collection[str]) -> Table:
    lines = [line for line in rows if line >= (options.header_line or 1)]
    head = [list(map(_format_cell, rows[line])) for line in lines[:_HEAD_ROWS]]
    header = HeaderDetector(head, lines[:_HEAD_ROWS], options, expected).detect_header()
    if not (lines := lines[header.first_data_index :]):
        raise InputError("the sheet has a header but no rows")
    columns: list[ColumnData] = []
    table = header.build_table(columns, np.array(lines), TextFormat())
    raw_columns = zip(*(rows[line] for line in lines), strict=True)
    for name, cells in zip(table.names, raw_columns, strict=True):
        columns.append(_convert_column(cells))
        if isinstance(columns[-1], np.ndarray):
            if type(next(cell for cell in cells if cell != "")) is _Percent:
                table.column_formats[name] = ColumnFormat(unit="%")
            continue
        if not _has_numeric_text(cells):
            table.text_formats[name] = TextFormat(".", options.day_first)
        if FORMULA_PLACEHOLDER in cells:
            if set(cells) - {FORMULA_PLACEHOLDER, ""}:
                location = f"row {lines[cells.index(FORMULA_PLACEHOLDER)]}, column {name!r}"
                raise InputError(f"{location}: the formula has no stored value: {_FORMULA_REMEDY}")
            table.notes += (f"The formulas in {name!r} have no stored values: {_FORMULA_REMEDY}.",)
    return header.apply_roles(drop_footer(table))


def _convert_column(cells: Sequence[Any]) -> ColumnData:
    """Convert numbers, dates or durations to a NumPy array, and any other `cells` to strings."""
    if (types := set(map(type, cells))) <= {int, float}:
        return np.array(cells, np.float64)
    if types == {str}:
        return pa.array([cell or None for cell in cells], pa.string())
    types = {type(cell) for cell in cells if cell != ""}
    if types and (types <= {int, float} or types == {_Percent}):
        return np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
    if types and (types == {timedelta} or all(issubclass(cell_type, date) for cell_type in types)):
        dtype = "m8[us]" if types == {timedelta} else "M8[us]"
        return np.array([None if cell == "" else cell for cell in cells], dtype)
    formatter = _format_with_exponent if _has_numeric_text(cells) else _format_cell
    return pa.array([formatter(cell) or None for cell in cells], pa.string())


def _has_numeric_text(cells: Sequence[Any]) -> bool:
    """Return whether a string in `cells` is a number whose decimal mark must be detected."""
    texts = (cell for cell in set(cells) if type(cell) is str and ("," in cell or "." in cell))
    return any(is_measurement(text.strip()) for text in texts)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return str(float(cell)).removesuffix(".0") + "%" * isinstance(cell, _Percent)
    return str(cell)


def _format_with_exponent(cell: Any) -> str:
    """Format a stored 1.204 as "1204e-3", which parses identically under either decimal mark."""
    if not isinstance(cell, float) or not cell % 1:
        return _format_cell(cell)
    sign, digits, exponent = Decimal(str(float(cell))).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}{'%' * isinstance(cell, _Percent)}"
