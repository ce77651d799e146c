"""Encoding of a table with the schema of a fitted model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.schema import cells
from softrules.schema.coercion import coerce_column
from softrules.schema.columns import Column, Schema
from softrules.schema.frames import to_table
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, format_item_list

_MAX_DIRECT_LOOKUPS = 32  # Up to this many cells, lookups in Python are faster than an Arrow call.
_BLOCK_CELLS = 32_768  # A matrix is transposed in blocks that fit in the CPU cache.


def encode_table(
    schema: Schema, table: Any, indices: Iterable[int] | None = None, model_name: str = "the model"
) -> FloatArray:
    """Return `table` as a column-major (rows, schema columns) matrix.

    If `indices` is set, only those columns are encoded and the others are zero. `model_name` is
    used in error messages.
    """
    table = to_table(table)
    indices = range(len(schema.columns)) if indices is None else list(indices)
    sources = find_source_indices(schema, table, model_name, indices)
    values = np.zeros((table.row_count, len(schema.columns)), order="F")
    if table.matrix is not None and schema.has_only_plain_numbers:
        outputs, inputs = np.array(indices, int), np.array([sources[i] for i in indices], int)
        step = max(256, _BLOCK_CELLS // len(table.names))
        for start in range(0, table.row_count, step):
            values[start : start + step, outputs] = table.matrix[start : start + step, inputs]
        return values
    parser = ColumnParser(table)
    for i in indices:
        column, data = schema.columns[i], table.get_column(sources[i])
        is_plain = column.is_plain_number and table.names[sources[i]] not in table.column_formats
        if column.kind == "category":
            values[:, i] = encode_categories(column, data)
        elif is_plain and type(data) is np.ndarray and data.dtype.kind in "iuf":
            values[:, i] = data
        else:
            values[:, i] = cells.to_floats(coerce_column(parser, sources[i], column))
    return values


def clip_infinities(schema: Schema, values: FloatArray) -> FloatArray:
    """Return encoded `values` with infinities clipped to their column's training range."""
    if not (is_infinite := np.isinf(values)).any():
        return values
    bounds = np.array([(column.low, column.high) for column in schema.columns]).T
    return np.where(is_infinite, values.clip(*bounds), values)


def find_present_columns(schema: Schema, table: Any) -> list[int]:
    """Return the indices of the `schema` columns that `table` contains."""
    sources = find_source_indices(schema, to_table(table), required_indices=())
    return [i for i, source in enumerate(sources) if source is not None]


def find_source_indices(
    schema: Schema,
    table: Table,
    model_name: str = "the model",
    required_indices: Iterable[int] | None = None,
) -> Sequence[Any]:
    """Return each schema column's index in `table`, or None for an absent one.

    Raise if a column at `required_indices` is absent. By default, all columns are required.
    """
    if table.names == schema.names:
        return schema.column_indices
    index_by_name = {name: i for i, name in enumerate(table.names)}
    if not (table.has_names and schema.named):
        # A data frame with pandas' default integer labels may have been reordered.
        if table.has_names and all(str(i) in index_by_name for i in range(len(schema.names))):
            return [index_by_name[str(i)] for i in schema.column_indices]
        if len(table.names) != len(schema.names):
            raise InputError(
                f"X has {len(table.names)} features, but {model_name} is expecting "
                f"{len(schema.names)} features as input"
            )
        return schema.column_indices
    training_names = (*schema.names, schema.target)
    for column in schema.columns:
        if column.name not in index_by_name:
            index = table.find_column(column.name)
            if index is not None and table.names[index] not in training_names:
                index_by_name[column.name] = index
    if required_indices is None:
        required_indices = range(len(schema.columns))
    required_names = (schema.columns[i].name for i in required_indices)
    if absent := [name for name in required_names if name not in index_by_name]:
        message = f"the table lacks the model's column {format_item_list(absent)}"
        if unknown := [name for name in table.names if name not in training_names]:
            message += f"; it has {format_item_list(unknown, 5)}, which the training table did not"
        raise InputError(message)
    return [index_by_name.get(column.name) for column in schema.columns]


def encode_categories(column: Column, data: cells.ColumnData) -> Any:
    """Return the category code of each cell of `data`: NaN if missing, `UNSEEN_CODE` if unseen."""
    if not isinstance(data, cells.DictionaryColumn) and len(data) <= _MAX_DIRECT_LOOKUPS:
        values = data if isinstance(data, np.ndarray) else data.to_pylist()
        return [_encode_cell(column, value) for value in values]
    data = cells.to_dictionary_column(data)
    codes, levels = data
    if len(codes) < len(levels):
        return [np.nan if i < 0 else _encode_cell(column, levels[i]) for i in codes.tolist()]
    return data.map_levels([_encode_cell(column, level) for level in levels])


def _encode_cell(column: Column, value: Any) -> float:
    codes = column.codes
    if type(value) is str and value in codes:
        return codes[value]
    if value is None or value != value:
        return np.nan
    return column.encode_category(cells.to_canonical_text(value), isinstance(value, str))
