"""Disclosure control: which categories and bounds are shared by enough individuals to be saved.

An individual is a group of rows if the dataset has groups, and otherwise a row.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.schema.columns import RARE_COUNT_THRESHOLD, Column

DatasetType = TypeVar("DatasetType", bound=Dataset)
# With few groups, such as six hospitals, a value that a third of them share is not rare.
_MIN_GROUP_FRACTION = 1 / 3
_MAX_COUNTED_GROUPS = round(RARE_COUNT_THRESHOLD / _MIN_GROUP_FRACTION)
_MAX_PRIVATE_ROW_FRACTION = 0.05  # In a tiny table, every category has few rows.
_MAX_COUNT_TABLE_ROWS, _MAX_CELLS_PER_ROW = 100_000, 20


@dataclasses.dataclass(frozen=True)
class _ValueCounts:
    """Counts per cell. A cell is a category, or a numeric column's maximum or negated minimum."""

    extremes: FloatArray  # 0 for a category
    sums: FloatArray  # cells × (rows, copies, weight)
    groups: FloatArray  # cells × `RARE_COUNT_THRESHOLD` distinct groups, padded with NaN
    first_groups: FloatArray  # up to `_MAX_COUNTED_GROUPS` of the table's distinct groups

    def __add__(self, other: "_ValueCounts") -> "_ValueCounts":
        extremes = np.maximum(self.extremes, other.extremes)
        masks = [(part, (part.extremes == extremes)[:, None]) for part in (self, other)]
        groups = np.sort(np.hstack([np.where(mask, x.groups, np.nan) for x, mask in masks]))
        groups[:, 1:][groups[:, 1:] == groups[:, :-1]] = np.nan
        return _ValueCounts(
            extremes,
            np.add(*(part.sums * mask for part, mask in masks)),
            np.sort(groups)[:, : self.groups.shape[1]],
            np.union1d(self.first_groups, other.first_groups)[:_MAX_COUNTED_GROUPS],
        )


def apply_disclosure_limits(dataset: DatasetType) -> DatasetType:
    """Return `dataset` with its rare categories marked, and with exact bounds where many share one.

    A shared bound, such as a minimum age or the code 999, identifies nobody.
    """
    columns = dataset.schema.columns
    sizes = [len(x.categories) if x.kind == "category" else 2 for x in columns]
    starts = np.cumsum([0, *sizes])
    is_category = np.array([x.kind == "category" for x in columns])
    count_batch = partial(_count_batch, starts, is_category)
    counts, totals = sum_grouped_batches(dataset, count_batch, "Counting rare values")
    row_counts, copy_counts, weights = counts.sums.T
    has_counts = totals[0] > dataset.row_count and is_count_table(dataset)

    def count_individuals(rows: Any, copies: Any) -> Any:
        """Outside a count table, a large integer weight may be a survey's, on one individual."""
        return np.where(has_counts | (copies < RARE_COUNT_THRESHOLD * rows), copies, rows)

    total = float(count_individuals(dataset.row_count, totals[0]))
    min_count = min(RARE_COUNT_THRESHOLD, _MAX_PRIVATE_ROW_FRACTION * total)
    is_private = count_individuals(row_counts, copy_counts) < min_count
    if (group_count := len(counts.first_groups)) > 1:
        min_groups = max(2, math.ceil(group_count * _MIN_GROUP_FRACTION))
        is_private |= np.isfinite(counts.groups).sum(axis=1) < min_groups
    is_rare = is_private | ((copy_counts if has_counts else row_counts) < RARE_COUNT_THRESHOLD)
    extremes, is_shared = counts.extremes.tolist(), (~is_rare).tolist()

    def limit_column(column: Column, start: int, end: int) -> Column:
        if column.kind != "category":
            if not (is_shared[start] or is_shared[start + 1]):
                return column
            low = 0.0 - extremes[start] if is_shared[start] else column.low
            high = extremes[start + 1] if is_shared[start + 1] else column.high
            return replace(column, low=low, high=high)
        if all(is_shared[start:end]):
            return column
        rare, private = (np.flatnonzero(mask[start:end]) for mask in (is_rare, is_private))
        return replace(
            column,
            rare=tuple(rare.tolist()),
            private=tuple(private.tolist()),
            rare_fraction=round(float(weights[start + rare].sum() / totals[1]), 9),
        )

    limited = tuple(map(limit_column, columns, starts.tolist(), starts[1:].tolist()))
    concrete: Any = dataset
    result: DatasetType = dataclasses.replace(
        concrete, schema=replace(dataset.schema, columns=limited)
    )
    return result


def is_count_table(dataset: Dataset) -> bool:
    """Return whether the weights count individuals, in the cells of a cross-classification.

    Rows of single individuals would have repeated some cell, or have columns of many values.
    """
    if dataset.row_count > _MAX_COUNT_TABLE_ROWS:
        return False
    batch, cell_count = dataset.sample_rows(_MAX_COUNT_TABLE_ROWS), 1
    for values in batch.X.T:
        cell_count *= (value_count := len(np.unique(values)))
        if cell_count > _MAX_CELLS_PER_ROW * len(values) or 2 * value_count > len(values):
            return False
    return not (batch.weight % 1).any() and len(np.unique(hash_rows(batch))) == len(batch.y)


def sum_grouped_batches(
    dataset: Any, function: Callable[[Batch, FloatArray | None], PartialSums], label: str
) -> PartialSums:
    """Sum `function` over the batches of `dataset`, each with its rows' group keys or None."""
    if isinstance(dataset, InMemoryDataset):
        groups = None if dataset.groups is None else dataset.groups.astype(float)
        return function(dataset.batch, groups)
    if has_groups := dataset.has_groups:
        encoder = dataclasses.replace(dataset.encoder, appended_roles=("group",))
        dataset = dataclasses.replace(dataset, encoder=encoder)
    sums: PartialSums = dataset.sum_batches(partial(_split_groups, function, has_groups), label)
    return sums


def _split_groups(
    function: Callable[..., PartialSums], has_groups: bool, batch: Batch
) -> PartialSums:
    if not has_groups:
        return function(batch, None)
    return function(dataclasses.replace(batch, X=batch.X[:, :-1]), batch.X[:, -1].copy())


def _count_batch(
    starts: IntArray, is_category: Any, batch: Batch, groups: FloatArray | None
) -> PartialSums:
    """Return the `_ValueCounts` of `batch`, and its total copies and weight."""
    weights = np.ascontiguousarray(batch.weight, float)
    copies = np.where(weights == np.rint(weights), weights, 1.0)  # An integer weight counts copies.
    extremes, sums = np.zeros(starts[-1]), np.zeros((starts[-1], 3))
    number_starts, is_number = starts[:-1][~is_category], ~is_category
    extremes[number_starts] = -np.fmin.reduce(batch.X, initial=np.inf)[is_number]
    extremes[number_starts + 1] = np.fmax.reduce(batch.X, initial=-np.inf)[is_number]
    seen = np.full((starts[-1], 0 if groups is None else RARE_COUNT_THRESHOLD), np.nan)
    rows = np.array([np.zeros(len(weights)) if groups is None else groups, copies, weights])
    _count_cells(np.ascontiguousarray(batch.X.T), rows, starts, is_category, extremes, sums, seen)
    first_groups = np.unique([] if groups is None else groups)[:_MAX_COUNTED_GROUPS]
    return _ValueCounts(extremes, sums, seen, first_groups), rows[1:].sum(axis=1)


@kernel
def _count_cells(
    columns: FloatArray,
    rows: FloatArray,
    starts: IntArray,
    is_category: Any,
    extremes: FloatArray,
    sums: FloatArray,
    seen: FloatArray,
) -> None:
    for j in range(len(columns)):
        x, start = columns[j], starts[j]
        low, high = (0.0, 0.0) if is_category[j] else (-extremes[start], extremes[start + 1])
        for i in range(len(x)):
            if is_category[j]:
                if x[i] >= 0:
                    _add_row(rows, i, sums, seen, start + int(x[i]))
                continue
            if x[i] == low:
                _add_row(rows, i, sums, seen, start)
            if x[i] == high:
                _add_row(rows, i, sums, seen, start + 1)


@subroutine
def _add_row(rows: FloatArray, i: int, sums: FloatArray, seen: FloatArray, cell: int) -> None:
    sums[cell, 0] += 1
    sums[cell, 1] += rows[1, i]
    sums[cell, 2] += rows[2, i]
    for k in range(seen.shape[1]):
        if seen[cell, k] != seen[cell, k] or seen[cell, k] == rows[0, i]:
            seen[cell, k] = rows[0, i]
            break
