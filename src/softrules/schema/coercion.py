"""Conversion of new data to a fitted column's type, with checks against the training format."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import Array
from softrules.schema import cells
from softrules.schema.columns import DURATION_UNIT, Column
from softrules.schema.missing import mask_array_codes, mask_missing_codes
from softrules.schema.numbers import mask_missing_tokens
from softrules.schema.parsing import ColumnParser, format_date_order_error, to_string_array
from softrules.schema.table import Table, TextFormat


def coerce_column(parser: ColumnParser, index: int, column: Column) -> Any:
    """Return column `index` of `parser.table` as the numbers or dates that `column` specifies."""
    table = parser.table
    data = mask_missing_codes(table.get_column(index), column.missing_codes)
    if isinstance(data, cells.DictionaryColumn):
        data = to_string_array(data._replace(levels=list(map(cells.get_level_value, data.levels))))
    if not isinstance(data, np.ndarray):
        values = _parse_text(parser, index, column, data)
    elif (data.dtype.kind == "M") == (column.kind == "date"):
        values = data
        _check_inferred_format(parser, index, column, values)
    elif (is_present := data == data).any():
        raise table.make_cell_error(index, int(is_present.argmax()), f"is not a {column.kind}")
    else:
        values = np.full(len(data), np.nan)
    unit = DURATION_UNIT if values.dtype.kind == "m" else parser.get_column_format(index).unit
    if column.kind == "number" and (unit or column.unit or table.text_format.has_unmarked_percents):
        _check_unit(table, index, column, values, unit)
    return values


def parse_float_column(table: Table, column: Column) -> Array:
    """Return the column of `table` that `column` names as float64, with dates as days."""
    index = table.resolve_column(column.name)
    return cells.to_floats(coerce_column(ColumnParser(table), index, column))


def infer_text_formats(
    sample: Table, columns: Iterable[Column], indices: Sequence[int | None] | None = None
) -> dict[str, TextFormat]:
    """Return the text formats of `columns` in `sample`, located by `indices` or else by name."""
    parser = ColumnParser(sample)
    for i, column in enumerate(columns):
        if column.kind != "category":
            index = sample.names.index(column.name) if indices is None else indices[i]
            if index is not None:
                coerce_column(parser, index, column)
    return parser.text_formats


def _parse_text(parser: ColumnParser, index: int, column: Column, text: cells.StringArray) -> Array:
    if column.unit == DURATION_UNIT:
        strings = mask_missing_tokens(text).to_pylist()
        if all("day" in cell for cell in strings if cell):  # pandas writes "3 days 04:00:00".
            with suppress(ValueError):
                return np.asarray(pd.to_timedelta(strings))
    if column.kind == "date":
        parsed = parser.parse_dates(index, text, column)
    else:
        parsed = parser.parse_numbers(index, text, cells.sample_cells(text), column)
    if parsed.invalid_mask is not None and parsed.invalid_mask.any():
        remedy = "correct it or, if it means a missing value, read the file with it as `missing`"
        row = int(parsed.invalid_mask.argmax())
        raise parser.table.make_cell_error(index, row, f"is not a {column.kind}: {remedy}")
    return mask_array_codes(parser.finalize_values(index, parsed), column.missing_codes)


def _check_inferred_format(parser: ColumnParser, index: int, column: Column, values: Array) -> None:
    """Raise if `read_table`, which saw only the file, inferred another format than `column` has."""
    inferred = parser.get_column_format(index)
    if not inferred.is_inferred:
        return
    if inferred.date_order and column.date_order and inferred.date_order[0] != column.date_order[0]:
        problem = format_date_order_error(column.date_order)
    elif column.decimal and column.decimal != (inferred.decimal or "."):
        problem = (
            f"was parsed with another decimal mark than the training table's {column.decimal!r}: "
            "specify the decimal mark with `decimal` when reading the file"
        )
    else:
        return
    if (is_present := values == values).any():
        raise parser.table.make_cell_error(index, int(is_present.argmax()), problem)


def _check_unit(table: Table, index: int, column: Column, values: Array, unit: str) -> None:
    """Raise if `unit`, or the magnitude of `values`, contradicts the unit of `column`."""
    magnitudes = np.nan_to_num(abs(cells.to_floats(values)))
    if not (maximum := magnitudes.max(initial=0)):
        return
    training_max = max(abs(column.low), abs(column.high))
    exceeds_training = maximum > 3 * training_max
    is_training_fractional = 0 < training_max <= 2
    if unit and column.unit and unit != column.unit:
        problem = f"is in {unit}, but the training table was in {column.unit}"
    elif unit == DURATION_UNIT and column.unit == "":
        problem = "is a duration, but the training table had numbers without a unit"
    elif unit == "%" and is_training_fractional and (column.unit == "" or exceeds_training):
        problem = (
            f"counts as {values[magnitudes.argmax()]:g}, but training had {column.low:g} to "
            f"{column.high:g}: write this column as fractions, as in training"
        )
    elif unit or not (magnitudes % 1).any():
        return
    elif table.text_format.has_unmarked_percents and maximum <= min(2, training_max / 30):
        problem = "may be a percentage, which this format does not mark: save the workbook as .xlsx"
    elif column.unit == "%" and maximum <= column.fraction_threshold:
        problem = "may be a fraction, but the training table had percentages: add percent signs"
    else:
        return
    raise table.make_cell_error(index, int(magnitudes.argmax()), problem)
