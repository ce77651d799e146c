"""Masking of values that the user or the file declares to be missing, such as -999."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow.compute as pc

from softrules._utils.arrays import Array, BoolArray
from softrules.schema import cells
from softrules.schema.cells import ColumnData, DictionaryColumn, to_canonical_text
from softrules.schema.column_format import DEFAULT_FORMAT
from softrules.schema.columns import parse_numeric_codes
from softrules.schema.table import Table


def apply_missing_codes(table: Table, codes: Iterable[str], skip_index: int | None = None) -> Table:
    """Return `table` with `codes` masked and recorded in all columns except `skip_index`."""
    if not (codes := tuple(dict.fromkeys(map(to_canonical_text, codes)))):
        return table
    columns, formats = [], dict(table.column_formats)
    for i, name in enumerate(table.names):
        added = () if i == skip_index else codes
        columns.append(mask_missing_codes(table.get_column(i), added))
        source = formats.get(name, DEFAULT_FORMAT)
        formats[name] = msgspec.structs.replace(source, missing_codes=source.missing_codes + added)
    return replace(table, get_column=columns.__getitem__, column_formats=formats)


def mask_missing_codes(data: ColumnData, codes: tuple[str, ...]) -> ColumnData:
    """Return `data` with a missing value wherever it equals one of the canonical `codes`."""
    if not codes:
        return data
    if isinstance(data, np.ndarray):
        return mask_array_codes(data, codes)
    encoded = cells.to_dictionary_column(data)
    pairs = ((level, cells.get_level_value(level)) for level in encoded.levels)
    is_code = [to_canonical_text(x) in codes or to_canonical_text(y) in codes for x, y in pairs]
    if not any(is_code):
        return data
    mask = encoded.map_levels(is_code, False)
    if isinstance(data, DictionaryColumn):
        return data._replace(codes=np.where(mask, -1, data.codes))
    return pc.if_else(mask, None, data)


def mask_array_codes(values: Array, codes: tuple[str, ...]) -> Array:
    """Return numbers or dates with NaN or NaT wherever they equal one of `codes`."""
    if not codes or values.dtype.kind == "m":
        return values
    if values.dtype.kind == "M":
        encoded = cells.to_dictionary_column(values)
        mask = encoded.map_levels([to_canonical_text(x) in codes for x in encoded.levels], False)
        return np.where(mask, np.datetime64("NaT"), values)
    mask = find_numeric_codes(values, codes)
    return np.where(mask, np.nan, values) if mask.any() else values


def find_numeric_codes(values: Array, codes: tuple[str, ...]) -> BoolArray:
    """Return the mask of the numeric `values` that equal one of `codes`."""
    mask = np.zeros(len(values), bool)
    for number in parse_numeric_codes(codes):
        mask |= values == number
    return mask
