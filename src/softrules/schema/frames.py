"""Adapters from NumPy, pandas, Polars, Arrow, lists of rows and dicts to `Table`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array
from softrules._utils.errors import InputError
from softrules.schema import cells
from softrules.schema.cells import ColumnData, DictionaryColumn
from softrules.schema.column_format import DEFAULT_FORMAT, ColumnFormatMap, from_attrs
from softrules.schema.table import Table, check_column_count, deduplicate_column_names


def to_table(data: Any) -> Table:
    """Return a view of `data` that converts a column only when it is requested."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return _wrap_pandas_frame(data)
    if isinstance(data, str | os.PathLike):
        raise InputError("expected a table in memory, not a path: open it with read_table")
    if hasattr(data, "toarray"):
        raise TypeError("Sparse input is not supported: convert it with X.toarray().")
    has_fields = isinstance(data, np.ndarray) and data.dtype.names
    has_records = isinstance(data, list | tuple) and data and isinstance(data[0], dict)
    if has_fields or has_records or isinstance(data, dict):
        is_single_row = isinstance(data, dict) and not any(map(np.ndim, data.values()))
        return _wrap_pandas_frame(pd.DataFrame([data] if is_single_row else data))
    if isinstance(data, np.ndarray):
        array = np.ma.filled(data.astype(object), np.nan) if np.ma.is_masked(data) else data
        return _wrap_array(np.asarray(array))
    if nw.dependencies.is_polars_lazyframe(data):
        data = data.collect()
    if nw.dependencies.is_into_dataframe(data):
        return _wrap_narwhals_frame(nw.from_native(data, eager_only=True))
    return _wrap_array(np.asarray(data, dtype=object if isinstance(data, list | tuple) else None))


def wrap_arrow_table(data: pa.Table) -> Table:
    names = deduplicate_column_names(data.column_names)
    levels = {
        name: getattr(data.column(i), "chunks", [data.column(i)])[0].dictionary.to_pylist()
        for i, (name, dtype) in enumerate(zip(names, data.schema.types, strict=True))
        if getattr(dtype, "ordered", False) and data.num_rows
    }
    table = Table(names, True, data.num_rows, lambda i: convert_arrow_column(data.column(i)))
    return replace(table, column_formats=add_declared_orders({}, levels))


def _wrap_narwhals_frame(frame: Any) -> Table:
    """Wrap `frame` via Arrow, but via lists for 128-bit integers and objects, which Arrow lacks."""
    converted = {
        i: convert_object_column(frame[name].to_list())
        for i, (name, dtype) in enumerate(frame.schema.items())
        if dtype in (nw.Int128, nw.UInt128, nw.Object)
    }
    placeholders = [nw.lit(0).alias(frame.columns[i]) for i in converted]
    table = wrap_arrow_table((frame.with_columns(placeholders) if converted else frame).to_arrow())
    # Older versions of Polars do not mark an enum as ordered in Arrow.
    levels = {name: x.categories for name, x in frame.schema.items() if isinstance(x, nw.Enum)}
    table = replace(table, column_formats=add_declared_orders(table.column_formats, levels))
    get_column = table.get_column
    return replace(table, get_column=lambda i: converted[i] if i in converted else get_column(i))


def _wrap_pandas_frame(frame: pd.DataFrame) -> Table:
    def get_column(index: int) -> ColumnData:
        # The public accessors build a Series, which takes longer than predicting a row.
        return _convert_pandas_column(frame._get_column_array(index))

    labels = frame.columns.tolist()
    width = len(labels)
    has_names = any(isinstance(x, str | tuple) for x in labels) or labels != list(range(width))
    names = deduplicate_column_names(map(str, labels)) if has_names else _make_array_names(width)
    # `frame.dtypes` takes longer than predicting a row.
    levels = {
        names[block.mgr_locs.as_array[0]]: block.dtype.categories.tolist()
        for block in frame._mgr.blocks
        if getattr(block.dtype, "ordered", False)
    }
    formats = add_declared_orders(from_attrs(frame.attrs), levels)
    return Table(names, has_names, len(frame), get_column, column_formats=formats)


def add_declared_orders(formats: ColumnFormatMap, levels: Mapping[str, Any]) -> ColumnFormatMap:
    """Return `formats` with the `order` of each column that has ascending `levels`."""
    return formats | {
        name: msgspec.structs.replace(
            formats.get(name, DEFAULT_FORMAT),
            order=tuple(dict.fromkeys(map(cells.to_canonical_text, values))),
        )
        for name, values in levels.items()
    }


def _wrap_array(X: Array) -> Table:
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D table with rows of equal length, got {X.ndim}D input instead. "
            "Reshape your data with X.reshape(-1, 1) for a column or X.reshape(1, -1) for a row."
        )
    matrix = X if X.dtype.kind in "iuf" else None
    names = _make_array_names(X.shape[1])
    return Table(names, False, len(X), lambda i: _convert_numpy_column(X[:, i]), matrix=matrix)


@lru_cache(maxsize=8)
def _make_array_names(column_count: int) -> tuple[str, ...]:
    check_column_count(column_count)
    return tuple(f"x{i}" for i in range(column_count))


def _convert_pandas_column(array: Any) -> ColumnData:
    if isinstance(array, np.ndarray):
        return _convert_numpy_column(array)
    if isinstance(array, pd.Categorical):
        return DictionaryColumn(array.codes, array.categories.tolist())
    if isinstance(array, pd.arrays.PeriodArray):
        return np.asarray(array.to_timestamp())
    if isinstance(array, pd.arrays.DatetimeArray):
        return np.asarray(array if array.tz is None else array.tz_convert(None))
    if isinstance(array, pd.arrays.IntervalArray):
        return _convert_pandas_column(pd.Categorical(array))
    if hasattr(array, "__arrow_array__"):
        return convert_arrow_column(array.__arrow_array__())
    return _convert_numpy_column(np.asarray(array))


def _convert_numpy_column(array: Array) -> ColumnData:
    kind = array.dtype.kind
    if kind in "iufMm":
        return array.astype(np.float32) if array.dtype == np.float16 else array
    if kind == "b":
        return DictionaryColumn(array.astype(np.int8), [False, True])
    if kind == "c":
        raise InputError("Complex data not supported")
    return convert_object_column(array.astype(object, copy=False))


def convert_object_column(objects: Sequence[Any] | Array) -> ColumnData:
    """Convert Python `objects` to their common type, or to text if their types are mixed."""
    types = set(map(type, objects[:: len(objects) // 64 + 1]))
    if np.datetime64 in types:  # Arrow crashes on a datetime64 followed by a NumPy number.
        objects = [pd.Timestamp(x) if isinstance(x, np.datetime64) else x for x in objects]
    if not {bool, float} <= types:  # Arrow would convert True to 1.0.
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return convert_arrow_column(pa.array(objects, from_pandas=True))
    if any(isinstance(x, dict | list | set | np.ndarray) for x in objects):
        return DictionaryColumn(np.zeros(len(objects), np.int8), [cells.NESTED_PLACEHOLDER])
    strings = [None if pd.isna(x) is True else cells.to_canonical_text(x) for x in objects]
    # Arrow holds only UTF-8, so a lone surrogate is replaced by its escape sequence.
    return pa.array([x and x.encode(errors="backslashreplace") for x in strings], pa.string())


def convert_arrow_column(array: Any) -> ColumnData:
    dtype, types = array.type, pa.types
    if types.is_large_string(dtype) or types.is_string(dtype):
        return array
    if types.is_null(dtype):
        return np.full(len(array), np.nan)
    if types.is_boolean(dtype):
        return DictionaryColumn(array.cast(pa.int8()).fill_null(-1).to_numpy(), [False, True])
    if types.is_integer(dtype) and array.null_count and _has_large_integers(array):
        return cells.to_dictionary_column(array)
    if types.is_primitive(dtype) and not types.is_time(dtype):
        return _convert_numpy_column(array.to_numpy(zero_copy_only=False))
    if types.is_dictionary(dtype):
        return cells.to_dictionary_column(array)
    if types.is_string_view(dtype):
        return array.cast(pa.large_string())
    if getattr(dtype, "extension_name", "") in ("pandas.period", "pandas.interval"):
        return _convert_pandas_column(dtype.to_pandas_dtype().__from_arrow__(array))
    if types.is_nested(getattr(dtype, "storage_type", dtype)):
        return DictionaryColumn(np.zeros(len(array), np.int8), [cells.NESTED_PLACEHOLDER])
    if types.is_decimal(dtype):
        text = array.cast(pa.string())
        if dtype.scale == 0 and _has_large_integers(array):
            return cells.to_dictionary_column(text)
        return convert_arrow_column(text.cast(pa.int64() if dtype.scale == 0 else pa.float64()))
    strings = [None if x is None else cells.to_canonical_text(x) for x in array.to_pylist()]
    return pa.array(strings, pa.string())


def _has_large_integers(array: Any) -> bool:
    """Return whether float64 would round some of the integers in `array`."""
    return any(abs(bound or 0) > 2**53 for bound in pc.min_max(array).as_py().values())
