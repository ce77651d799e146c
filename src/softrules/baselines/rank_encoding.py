"""Columns as ranks, so that C4.5 and FURIA sort each column once and then only count."""

from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.schema.columns import Schema

MISSING = -1


class RankedTable(NamedTuple):
    """`codes[feature, row]` is a level (a category's index or a number's rank), or MISSING."""

    codes: IntArray
    level_counts: IntArray
    is_category: BoolArray


def rank_columns(schema: Schema, X: FloatArray) -> tuple[RankedTable, list[FloatArray]]:
    """Return the levels of the encoded rows `X`, and for each feature the value of each level."""
    codes = np.full(X.shape[::-1], MISSING, dtype=np.int32)
    level_values = []
    for j, column in enumerate(schema.columns):
        is_present = ~np.isnan(X[:, j])
        if column.kind == "category":
            distinct = np.arange(float(len(column.categories)))
            codes[j, is_present] = X[:, j][is_present]
        else:
            distinct, codes[j, is_present] = np.unique(X[:, j][is_present], return_inverse=True)
        level_values.append(distinct)
    level_counts = np.array([len(distinct) for distinct in level_values], dtype=np.int64)
    is_category = np.array([column.kind == "category" for column in schema.columns], dtype=bool)
    return RankedTable(codes, level_counts, is_category), level_values


class Histogram(NamedTuple):
    """Buffers for `fill_histogram`. `accumulators` and `is_seen` are zero between calls."""

    levels: IntArray
    sums: FloatArray  # the weight of each class at each of `levels`
    accumulators: FloatArray
    is_seen: BoolArray

    @classmethod
    def from_table(cls, table: RankedTable, n_classes: int) -> "Histogram":
        size = int(table.level_counts.max(initial=0)) + 1
        sums = np.zeros((size, n_classes))
        return cls(np.zeros(size, np.int64), sums, sums.copy(), np.zeros(size, bool))


@kernel
def fill_histogram(
    codes: IntArray, n_levels: int, rows: IntArray, y: IntArray, weights: FloatArray, out: Histogram
) -> int:
    """Write the sorted levels of `rows` to `out`, and count them. `y[i]` belongs to `rows[i]`."""
    levels, sums, accumulators, is_seen = out
    count = 0
    for i in range(len(rows)):
        code = codes[rows[i]]
        if code != MISSING:
            accumulators[code, y[i]] += weights[i]
            levels[count] = code
            count += not is_seen[code]
            is_seen[code] = True
    if count * 40 < n_levels:  # Sorting a few levels is faster than scanning all.
        levels[:count].sort()
    else:
        count = 0
        for code in range(n_levels):
            levels[count] = code
            count += is_seen[code]
    for i in range(count):
        code = levels[i]
        is_seen[code] = False
        for label in range(sums.shape[1]):
            sums[i, label] = accumulators[code, label]
            accumulators[code, label] = 0.0
    return count
