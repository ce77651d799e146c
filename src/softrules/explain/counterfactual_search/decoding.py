"""Conversion of changed encoded rows back to the columns and dtypes of the user's table."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from softrules._utils.arrays import BoolArray, FloatArray
from softrules.schema.columns import Column, Schema, parse_category_number
from softrules.schema.encoding import find_source_indices
from softrules.schema.frames import to_table

_MAX_EXACT_INTEGER = 2**53  # in a float64


def decode_changed_rows(schema: Schema, X: Any, old: FloatArray, new: FloatArray) -> pd.DataFrame:
    """Return a copy of `X` with the cells replaced where the encoded `new` differs from `old`."""
    frame, is_changed = _copy_to_frame(X), (new != old) & ~np.isnan(new)
    changed_indices = np.flatnonzero(is_changed.any(axis=0)).tolist()
    source_indices = find_source_indices(schema, to_table(X), required_indices=changed_indices)
    for j in changed_indices:
        column, cells = schema.columns[j], frame.iloc[:, source_indices[j]]
        writer = _write_categories if column.kind == "category" else _write_numbers
        frame.isetitem(source_indices[j], writer(column, cells, new[:, j], is_changed[:, j]).array)
    return frame


def mask_rows(frame: pd.DataFrame, mask: BoolArray) -> pd.DataFrame:
    """Set the rows of `frame` in `mask` to missing. Large integers, such as keys, stay exact."""
    for j in range(frame.shape[1] if mask.any() else 0):
        cells = frame.iloc[:, j]
        if cells.dtype.kind in "iu" and (cells.abs() >= _MAX_EXACT_INTEGER).any():
            cells = cells.convert_dtypes()
        frame.isetitem(j, cells.mask(mask).array)
    return frame


def _copy_to_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame) and nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True).to_pandas()
    is_single_row = isinstance(X, dict) and not any(map(np.ndim, X.values()))
    return (X if isinstance(X, pd.DataFrame) else pd.DataFrame([X] if is_single_row else X)).copy()


def _write_numbers(column: Column, cells: pd.Series, values: Any, mask: BoolArray) -> pd.Series:
    """Write numbers or dates to `cells` at `mask`. Text, such as "12%", is converted throughout."""
    if column.kind == "date":
        values = pd.to_datetime(np.round(values * 86_400), unit="s")
        if timezone := getattr(cells.dtype, "tz", None):
            values = values.tz_localize("UTC").tz_convert(timezone)
    elif cells.dtype.kind == "m":
        values = pd.to_timedelta(values, unit="D")
    decoded = pd.Series(values, cells.index)
    if cells.dtype.kind not in "biufmM":
        return decoded
    with np.errstate(invalid="ignore"):
        replacements = decoded.where(mask, decoded[mask].iloc[0])
        cast = _cast_series(replacements, cells.dtype)
        is_lossless = cells.dtype.kind in "mM" or (cast == replacements).all()
    return cells.mask(mask, cast) if is_lossless else decoded


def _cast_series(series: pd.Series, dtype: Any) -> pd.Series:
    """Return `series` as `dtype`, or all NaN if it cannot be converted."""
    try:
        return series.astype(dtype)
    except (TypeError, ValueError):
        return pd.Series(np.nan, series.index)


def _write_categories(column: Column, cells: pd.Series, values: Any, mask: BoolArray) -> pd.Series:
    """Write the categories coded as `values` to `cells` at `mask`, keeping numbers and booleans."""
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    existing = cells.dtype.categories if is_categorical else cells.dropna().infer_objects()
    codes, inverse = np.unique(values[mask].astype(np.intp), return_inverse=True)
    labels: list[Any] = [column.categories[code] for code in codes]
    numbers = list(map(parse_category_number, labels))
    if existing.dtype.kind in "biuf" and len(existing) and None not in numbers:
        cast = _cast_series(pd.Series(numbers), existing.dtype)
        labels = cast.tolist() if (cast == numbers).all() else numbers
    objects = cells.to_numpy(object, copy=True)
    objects[mask] = np.array(labels, object)[inverse]
    result = pd.Series(objects, cells.index)
    if is_categorical:
        new_labels = [label for label in labels if label not in existing]
        return result.astype(cells.cat.add_categories(new_labels).dtype)
    is_string = isinstance(cells.dtype, pd.StringDtype)
    return result.astype(cells.dtype) if is_string else result.infer_objects()
