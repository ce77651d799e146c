"""`read_table`, which reads a file as a typed data frame."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from softrules._utils.output import FilePath
from softrules.io import typed_frames
from softrules.io.formats.dispatch import open_table, wrap_file_errors
from softrules.io.typed_frames import ColumnKeys
from softrules.schema.missing import apply_missing_codes
from softrules.schema.options import ReadOptions


def read_table(
    path: FilePath,
    *,
    categorical: ColumnKeys = (),
    numeric: ColumnKeys = (),
    drop: ColumnKeys = (),
    sep: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Iterable[Any] = (),
) -> pd.DataFrame:
    """Read a table from a file, as the command does.

    Options left as None are detected from the file. Notable choices are reported as warnings.

    Parameters
    ----------
    path : str or path-like
        A delimited text, Excel, OpenDocument, Parquet, ARFF, KEEL, Stata, SAS or SPSS file, which
        may be compressed; or "sample:penguins" or "sample:cars".
    categorical, numeric, drop : names or 1-based positions
        Columns to read as categories, to read as numbers, and to exclude.
    sep : str, optional
        The separator: one character, "tab" or "space".
    quote : {"double", "single", "none"}, optional
        The quote character.
    encoding : str, optional
        The text encoding, such as "cp1252".
    header : bool, optional
        Whether the table has a header row.
    header_line : int, optional
        The 1-based line, or sheet row, that contains the column names.
    sheet : str or int, optional
        A workbook's sheet or a zip archive's file: a name or a 1-based position.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 1/2/2024 is in February.
    missing : values, optional
        Additional missing-value codes, such as -999.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers, dates, durations or categories. Its `attrs` record each column's
        source format, which a model fitted on the frame saves.

    Examples
    --------
    >>> read_table("sample:penguins").shape
    (344, 8)
    """
    missing_codes = tuple(map(str, _to_list(missing)))
    options = ReadOptions(
        sep, encoding, header, sheet, decimal, day_first, missing_codes, header_line, quote
    )
    categorical, numeric, drop = map(_to_list, (categorical, numeric, drop))
    with wrap_file_errors(path):
        expected = typed_frames.get_column_names([*categorical, *numeric, *drop])
        table = open_table(path, options, expected, keep_text=bool(categorical))
        table = typed_frames.filter_rows(table, ~typed_frames.find_empty_rows(table))
        table = apply_missing_codes(table, missing_codes)
        selections = (drop, categorical, numeric)
        index_sets = [typed_frames.resolve_column_indices(table, keys) for keys in selections]
        frame, notes = typed_frames.to_typed_frame(table, *index_sets)
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return frame


def _to_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | int | float) else list(items)
