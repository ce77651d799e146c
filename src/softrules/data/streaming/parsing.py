"""The second pass over a streamed table: it parses each batch into a compact, storable form."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array, BoolArray, FloatArray
from softrules._utils.errors import InputError
from softrules.io.typed_frames import filter_rows
from softrules.schema.cells import ColumnData, DictionaryColumn, to_dictionary_column, to_floats
from softrules.schema.coercion import coerce_column, parse_float_column
from softrules.schema.columns import Column
from softrules.schema.limits import MAX_STREAMED_CATEGORIES
from softrules.schema.parsing import ColumnParser, to_string_array
from softrules.schema.table import Table, TextFormat
from softrules.tasks.parsers import TargetReader
from softrules.tasks.weights import MIN_POSITIVE_WEIGHT


@dataclass(frozen=True)
class ColumnSummary:
    """A column's finite range, and the row count of each unparsed level or missing token."""

    name: str
    level_counts: Counter[Any]
    has_missing: bool
    low: float = np.nan
    high: float = np.nan
    has_fractions: bool = False
    has_infinity: bool = False

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        level_counts = self.level_counts.copy()
        level_counts.update(other.level_counts)
        if len(level_counts) > MAX_STREAMED_CATEGORIES:
            raise InputError(
                f"column {self.name!r} has over {MAX_STREAMED_CATEGORIES:,} categories, too many "
                "for a streamed table: drop it"
            )
        bounds = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        flags = self.has_fractions or other.has_fractions, self.has_infinity or other.has_infinity
        has_missing = self.has_missing or other.has_missing
        return ColumnSummary(self.name, level_counts, has_missing, *bounds, *flags)


class ParsedBatch(NamedTuple):
    """Numbers and dates as numbers, and categories with the batch's own levels."""

    y: Array
    roles: dict[str, Array]  # the values of each per-row role
    columns: tuple[Array | DictionaryColumn, ...] = ()
    summaries: tuple[ColumnSummary, ...] = ()

    @property
    def weights(self) -> FloatArray:
        return np.full(len(self.y), self.roles.get("weight", 1.0), float).clip(MIN_POSITIVE_WEIGHT)


@dataclass(frozen=True)
class BatchParser:
    """Parses `columns` and `role_columns` in the rows that have a target and a positive weight."""

    columns: list[Column]
    role_columns: dict[str, Column]
    target_reader: TargetReader
    text_formats: dict[str, TextFormat]

    def __call__(self, batch: Table) -> ParsedBatch:
        batch, roles = replace(batch, text_formats=self.text_formats), {}
        y, keep_mask = self.target_reader.read_batch(batch)
        if column := self.role_columns.get("weight"):
            weights = np.where(keep_mask, parse_float_column(batch, column), 0)
            is_valid = np.isfinite(weights) & (weights >= 0)
            _check_cells(batch, column, is_valid, "is not a weight of zero or more")
            keep_mask = weights > 0
            roles["weight"] = _downcast_values(weights[keep_mask])
        if not keep_mask.any():
            return ParsedBatch(y[:0], {})
        batch = filter_rows(batch, keep_mask)
        if column := self.role_columns.get("group"):
            roles["group"] = _hash_groups(batch.get_column(batch.names.index(column.name)))
        if column := self.role_columns.get("time"):
            roles["time"] = _downcast_values(parse_float_column(batch, column))
            _check_cells(batch, column, ~np.isnan(roles["time"]), "is not a time")
        if column := self.role_columns.get("offset"):
            roles["offset"] = _downcast_values(parse_float_column(batch, column))
            _check_cells(batch, column, np.isfinite(roles["offset"]), "is not a finite offset")
        parser = ColumnParser(batch)
        index_by_name = {name: i for i, name in enumerate(batch.names)}
        results = (_parse_feature(parser, index_by_name[x.name], x) for x in self.columns)
        return ParsedBatch(_downcast_values(y[keep_mask]), roles, *zip(*results, strict=True))


def _check_cells(batch: Table, column: Column, is_valid: BoolArray, problem: str) -> None:
    if not is_valid.all():
        raise batch.make_cell_error(batch.names.index(column.name), int(is_valid.argmin()), problem)


def _hash_groups(data: ColumnData) -> FloatArray:
    """Return a number for each row's group that is the same in every batch."""
    if isinstance(data, np.ndarray):
        data = pa.array(data, from_pandas=True)
    text = to_string_array(data) if isinstance(data, DictionaryColumn) else data
    text = pc.utf8_trim_whitespace(text.cast(pa.string())).fill_null("")
    return (pd.util.hash_array(text.to_numpy(zero_copy_only=False)) >> np.uint64(11)).astype(float)


def _parse_feature(parser: ColumnParser, index: int, column: Column) -> tuple[Any, ColumnSummary]:
    data = parser.table.get_column(index)
    if column.kind == "category":
        codes, levels = to_dictionary_column(data)
        missing_count, *counts = np.bincount(codes + np.intp(1), None, len(levels) + 1).tolist()
        level_counts = Counter({x: count for x, count in zip(levels, counts, strict=True) if count})
        data = DictionaryColumn(codes.astype(np.min_scalar_type(-len(levels) - 1)), levels)
        return data, ColumnSummary(column.name, level_counts, missing_count > 0)
    values = to_floats(coerce_column(parser, index, column))
    is_finite, is_missing = np.isfinite(values), np.isnan(values)
    finite = values if is_finite.all() else values[is_finite]
    low, high = (finite.min(), finite.max()) if len(finite) else (np.nan, np.nan)
    tokens, missing_count = [], int(is_missing.sum())
    if missing_count and not isinstance(data, np.ndarray | DictionaryColumn):
        tokens = pc.unique(data.filter(is_missing)).drop_null().to_pylist()
    values = _downcast_values(values)
    is_fractional = values.dtype.kind == "f" and bool((finite > np.floor(finite)).any())
    flags = is_fractional, len(finite) + missing_count < len(values)
    return values, ColumnSummary(column.name, Counter(tokens), missing_count > 0, low, high, *flags)


def _downcast_values(values: Array) -> Array:
    """Return `values` in the smallest dtype that holds them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.int8, np.int16, np.float32):
            narrow = values.astype(dtype)
            if ((narrow == values) | (narrow != narrow)).all():
                return narrow
    return values
