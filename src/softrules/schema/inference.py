"""Inference of a training table's schema."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import BoolArray, FloatArray
from softrules._utils.errors import InputError
from softrules._utils.translation import mark_for_translation
from softrules.schema.bounds import round_column_bounds
from softrules.schema.categories import canonicalize_categories, merge_category_variants
from softrules.schema.cells import PLACEHOLDERS, DictionaryColumn, has_fractions, to_floats
from softrules.schema.column_format import DEFAULT_FORMAT, ColumnFormat
from softrules.schema.columns import DURATION_UNIT, Column, ExcludedColumn, Schema
from softrules.schema.frames import to_table
from softrules.schema.identifier_detection import ROW_NUMBER_REASON, detect_identifiers
from softrules.schema.limits import MAX_FEATURE_MAGNITUDE, MIN_FEATURE_MAGNITUDE
from softrules.schema.missing import find_numeric_codes
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, format_item_list
from softrules.schema.type_inference import TypedColumn, get_column_kind, parse_columns


class ColumnStatistics(NamedTuple):
    """An entry per column of a table. The bounds are NaN for a column with no finite value."""

    lows: FloatArray
    highs: FloatArray
    missing_mask: BoolArray
    fractional_mask: BoolArray
    values: FloatArray  # (any, columns): values that occur, and so are not missing codes


def infer_schema(
    X: Any, target: str = "class", categorical: Any = None, notes: list[str] | None = None
) -> tuple[Schema, FloatArray]:
    """Return the schema of `X`, and `X` encoded with infinities clipped to the columns' bounds.

    Notable choices are appended to `notes` or, without it, reported as warnings.
    """
    table = to_table(X)
    categorical_indices = resolve_categorical_indices(table, categorical)
    parser = ColumnParser(table)
    typed_columns: list[TypedColumn] = []
    if table.matrix is not None and not categorical_indices:
        values = np.array(table.matrix, dtype=np.float64, order="F")
    else:
        typed_columns = parse_columns(parser, categorical_indices)
        values = np.empty((table.row_count, len(typed_columns)), order="F")
        for i, data in enumerate(typed_columns):
            if isinstance(data, DictionaryColumn):
                is_literal = parser.get_column_format(i).is_literal
                typed_columns[i] = data = canonicalize_categories(data, is_literal)
                values[:, i] = data.map_levels(range(len(data.levels)))
            else:
                values[:, i] = to_floats(data) if data.dtype.kind in "mM" else data
    statistics, infinite_indices = _measure_columns(values, is_matrix=not typed_columns)
    schema, indices = build_schema(
        parser, typed_columns, statistics, categorical_indices, target, table.row_count
    )
    for i, column in zip(indices, schema.columns, strict=True):
        if column.aliases and isinstance(data := typed_columns[i], DictionaryColumn):
            values[:, i] = data.map_levels(map(column.codes.get, data.levels))
        elif i in infinite_indices:
            values[:, i] = values[:, i].clip(column.low, column.high)
    if notes is not None:
        notes += parser.notes
    for note in parser.notes if notes is None else ():
        warnings.warn(note, stacklevel=2)
    return schema, values.T[indices].T if schema.left_out else values


def build_schema(
    parser: ColumnParser,
    typed_columns: list[TypedColumn],
    statistics: ColumnStatistics,
    categorical_indices: set[int],
    target: str,
    n_rows: int,
) -> tuple[Schema, list[int]]:
    """Return the schema of a table of `n_rows` rows, and the indices of its feature columns.

    `typed_columns` may be a random sample if it lists every category and `statistics` covers all
    rows. Rare variants are merged here, so a level's final code is its entry in `Column.codes`.
    """
    table = parser.table
    columns, reasons = _describe_columns(parser, typed_columns, statistics)
    exempt = categorical_indices.union(reasons)
    identifiers, group = detect_identifiers(parser, columns, typed_columns, exempt, n_rows)
    if len(reasons) + len(identifiers) == len(columns):
        # A table's only varying column is intended as a feature, even if it counts 1, 2, 3.
        identifiers = {i: text for i, text in identifiers.items() if text != ROW_NUMBER_REASON}
    reasons |= identifiers
    excluded = tuple(ExcludedColumn(table.names[i], reasons[i]) for i in sorted(reasons))
    indices = [i for i in range(len(columns)) if i not in reasons]
    if not indices:
        details = format_item_list((f"{column.name}: {column.reason}" for column in excluded), 5)
        raise InputError(f"no column can serve as a feature ({details})")
    for i, data in enumerate(typed_columns):
        if isinstance(data, DictionaryColumn) and i not in reasons:
            columns[i] = merge_category_variants(columns[i], data, parser.notes)
    for i in indices:
        _check_magnitude(columns[i])
    features = tuple(round_column_bounds(columns[i]) for i in indices)
    schema = Schema(table.names, table.has_names, features, excluded, target, group=group)
    source = parser.column_formats.get(target, DEFAULT_FORMAT)
    if source != DEFAULT_FORMAT and target not in table.names:
        target_column = Column(
            target,
            "number",
            decimal=source.decimal,
            unit=source.unit,
            missing_codes=source.missing_codes,
        )
        schema = replace(schema, target_column=target_column)
    return schema, indices


def _check_magnitude(column: Column) -> None:
    extreme = max(column.low, column.high, key=abs)
    if extreme and not MIN_FEATURE_MAGNITUDE <= abs(extreme) <= MAX_FEATURE_MAGNITUDE:
        raise InputError(
            f"column {column.name!r} reaches {float(extreme)!r}, and its greatest magnitude must "
            f"be from {MIN_FEATURE_MAGNITUDE:g} to {MAX_FEATURE_MAGNITUDE:g}: rescale it or, if "
            "that means no value, read the file with it as `missing`"
        )


def resolve_categorical_indices(table: Table, categorical: Any) -> set[int]:
    """Return the column indices for `categorical`: names, 0-based indices or a boolean mask."""
    if categorical is None:
        return set()
    is_collection = isinstance(categorical, Iterable) and not isinstance(categorical, str)
    keys = list(categorical) if is_collection else [categorical]
    width = len(table.names)
    if len(keys) == width and all(isinstance(key, bool | np.bool_) for key in keys):
        return {i for i, is_selected in enumerate(keys) if is_selected}
    indices = [table.find_column(key) if isinstance(key, str) else key for key in keys]
    is_valid = [i is not None and -width <= i < width for i in indices]
    if not all(is_valid):
        absent = format_item_list(key for i, key in enumerate(keys) if not is_valid[i])
        raise InputError(f"`categorical` names {absent}, but X has {format_item_list(table.names)}")
    return {int(i % width) for i in indices if i is not None}


def _measure_columns(values: FloatArray, is_matrix: bool) -> tuple[ColumnStatistics, set[int]]:
    """Return the statistics of `values`, and the indices of the columns that have infinities."""
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    infinite_indices = set(np.flatnonzero(np.isinf(lows) | np.isinf(highs)).tolist())
    for i in infinite_indices:
        finite = values[np.isfinite(values[:, i]), i]
        lows[i], highs[i] = (finite.min(), finite.max()) if len(finite) else (np.nan, np.nan)
    fractional_mask = has_fractions(values[:16])  # The first rows decide most columns.
    if is_matrix and len(undecided := np.flatnonzero(~fractional_mask)):
        fractional_mask[undecided] = has_fractions(values.T[undecided].T)
    missing_mask = np.isnan(values.max(axis=0))
    return ColumnStatistics(lows, highs, missing_mask, fractional_mask, values), infinite_indices


def _describe_columns(
    parser: ColumnParser, typed_columns: list[TypedColumn], statistics: ColumnStatistics
) -> tuple[list[Column], dict[int, str]]:
    """Return all columns, and the exclusion reasons by index of the empty or constant ones.

    `typed_columns` is empty for a numeric matrix.
    """
    columns, reasons = [], {}
    *fields, values = statistics
    entries = zip(*(field.tolist() for field in fields), strict=True)
    for i, (low, high, has_missing, fractional) in enumerate(entries):
        name = parser.table.names[i]
        data = typed_columns[i] if typed_columns else values
        if isinstance(data, DictionaryColumn):
            column = Column(name, "category", tuple(data.levels), has_missing=has_missing)
        else:
            if typed_columns and not fractional and data.dtype.kind not in "iu":
                fractional = bool(has_fractions(to_floats(data)))
            kind = get_column_kind(data)
            column = Column(name, kind, (), low, high, has_missing, fractional=fractional, unit="")
            if data.dtype.kind == "m":
                resolution = np.datetime_data(data.dtype.str)[0]
                column = replace(column, unit=DURATION_UNIT, tick=resolution)
        if name in parser.column_formats:
            column = _apply_format(column, parser.column_formats[name], values[:, i])
        columns.append(column)
        if low != low:
            reasons[i] = mark_for_translation("empty")
        elif low == high and column.categories and column.categories[0] in PLACEHOLDERS:
            reasons[i] = column.categories[0].strip("<>")
        elif low == high and not has_missing:
            reasons[i] = mark_for_translation("constant")
    return columns, reasons


def _apply_format(column: Column, source: ColumnFormat, values: FloatArray) -> Column:
    """Copy `source` to `column`, except missing codes that occur in it, as after fillna(0)."""
    if column.kind == "category":
        codes = tuple(code for code in source.missing_codes if code not in column.categories)
        order = tuple(filter(column.codes.__contains__, source.order))
        return replace(column, missing_codes=codes, order=order)
    codes = tuple(x for x in source.missing_codes if not find_numeric_codes(values, (x,)).any())
    unit = column.unit or source.unit
    return replace(
        column, date_order=source.date_order, decimal=source.decimal, unit=unit, missing_codes=codes
    )
