"""Row and column selection on a `Table`, and its conversion to a typed data frame."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import BoolArray
from softrules.schema.cells import DictionaryColumn, ValueLabel
from softrules.schema.column_format import ColumnFormatMap, to_attrs
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table
from softrules.schema.type_inference import TypedColumn, parse_columns

ColumnKeys = Iterable[str | int]


def get_column_names(keys: Iterable[str | int | None]) -> list[str]:
    """Return the `keys` that are names and not positions, and so are expected in the header."""
    return [key for key in keys if isinstance(key, str) and not key.isdecimal()]


def resolve_column_indices(table: Table, keys: ColumnKeys) -> set[int]:
    """Return the column indices of `keys`. A key that matches no column is split at commas."""
    indices: set[int] = set()
    for key in keys:
        parts = key.split(",") if isinstance(key, str) and table.find_column(key) is None else [key]
        indices.update(map(table.resolve_column, parts))
    return indices


def filter_rows(table: Table, keep_mask: BoolArray) -> Table:
    return table if keep_mask.all() else table.take_rows(np.flatnonzero(keep_mask))


def find_empty_rows(table: Table) -> BoolArray:
    """Return the mask of the rows in which every cell is missing or whitespace."""
    is_empty = np.ones(table.row_count, bool)
    columns = map(table.get_column, range(len(table.names)))
    for cells in sorted(columns, key=lambda cells: not isinstance(cells, np.ndarray)):
        if isinstance(cells, DictionaryColumn):
            is_empty &= cells.map_levels([not str(level).strip() for level in cells.levels], True)
        elif isinstance(cells, np.ndarray):
            is_empty &= cells != cells
        else:
            is_missing = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
            is_empty &= is_missing.to_numpy(zero_copy_only=False)
        if not is_empty.any():
            break
    return is_empty


def to_typed_frame(
    table: Table, dropped: Collection[int], categorical: Collection[int], numeric: Collection[int]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Parse the columns whose index is not in `dropped`. Return the frame and the read notes."""
    indices = [i for i in range(len(table.names)) if i not in dropped]
    parser = ColumnParser(table.select_columns(indices))
    declared = ({j for j, i in enumerate(indices) if i in keys} for keys in (categorical, numeric))
    columns = parse_columns(parser, *declared)
    frame = build_frame(parser.table.names, columns, table.row_count, parser.column_formats)
    return frame, (*table.notes, *parser.notes)


def build_frame(
    names: Iterable[str], columns: Iterable[TypedColumn], row_count: int, formats: ColumnFormatMap
) -> pd.DataFrame:
    arrays = dict(zip(names, map(_to_pandas_array, columns), strict=True))
    frame = pd.DataFrame(arrays, index=pd.RangeIndex(row_count), copy=False)
    frame.attrs = to_attrs(formats)
    return frame


def _to_pandas_array(cells: TypedColumn) -> Any:
    """Use `pd.Categorical` for categories, so that a level such as "1" is not parsed again."""
    if not isinstance(cells, DictionaryColumn):
        return np.require(cells, requirements="W")
    if not set(map(type, cells.levels)) <= {str, ValueLabel}:
        return pd.Categorical.from_codes(cells.codes, pd.Index(cells.levels), validate=False)
    # Deduplicate and sort the used levels in Arrow, as an identifier column has very many.
    levels = pa.array(cells.levels, pa.large_string())
    are_all_used = DictionaryColumn(cells.codes[:1000], cells.levels).count_levels().all()
    used = (levels if are_all_used else levels.filter(cells.count_levels() > 0)).unique().sort()
    codes = pc.index_in(levels, used).fill_null(-1).to_numpy()
    codes = np.append(codes, -1).astype(np.min_scalar_type(-len(used) - 2)).take(cells.codes)
    return pd.Categorical.from_codes(codes, pd.Index(used.to_pandas().array), validate=False)
