"""The weighted products of firings, from which the ridge regressions are solved.

A condition on a category is 0 or 1. Rows are therefore sorted by their categories, so that many
rules are constant within a block, and that block's matrix products can omit them.
"""

from collections.abc import Callable

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel, make_slices
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch
from softrules.model.firing import is_constant
from softrules.model.inference import InferenceEngine
from softrules.model.rulebase import RuleBase

BLOCK_ROWS = 512  # The firings of this many rows fit in the CPU cache.
_MIN_SORTED_RULES = 100  # With fewer, sorting costs more than it saves.
_MAX_SORT_KEYS = 4


def list_sort_keys(rules: RuleBase) -> list[int]:
    """Return the indices of the categorical variables to sort by, fewest categories first."""
    indices = [j for j in rules.used_indices if rules.variables[j].kind == "category"]
    indices.sort(key=lambda j: len(rules.variables[j].terms))
    return indices[:_MAX_SORT_KEYS] if len(rules) >= _MIN_SORTED_RULES else []


def sort_rows(batch: Batch, sort_keys: list[int]) -> Batch:
    """Return `batch` sorted by the columns at `sort_keys`."""
    if not sort_keys:
        return batch
    codes = np.fmin(batch.X.T[sort_keys[::-1]], 2**15 - 1).astype(np.int16)  # for a radix sort
    if (np.diff(order := np.lexsort(codes)) > 0).all():
        return batch
    return Batch(batch.X.T.take(order, axis=1).T, batch.y[order], batch.weight[order])


def sum_products(
    engine: InferenceEngine,
    sort_keys: list[int],
    encode_targets: Callable[[Array], FloatArray],
    batch: Batch,
) -> PartialSums:
    """Return the last layer's weighted products with all layers and with (1, T), and Σ (1, T)."""
    batch = sort_rows(batch, sort_keys)
    starts = np.cumsum([0, *(len(stage.products) for stage in engine.plan.stages)])
    targets = np.column_stack([np.ones(len(batch.y)), encode_targets(batch.y)])
    products = np.zeros((starts[-1] - starts[-2], starts[-1]))
    cross, scales = np.zeros((len(products), targets.shape[1])), np.sqrt(batch.weight)
    scaled_targets, outputs = targets * scales[:, None], np.arange(targets.shape[1])
    for block in make_slices(len(scales), BLOCK_ROWS):
        layers = [firings for _, firings in engine.iter_layers(batch.X[block])]
        compacted = [_compact_rows(firings, scales[block]) for firings in layers]
        last, rows = compacted[-1]
        for start, (firings, columns) in zip(starts, compacted, strict=False):
            # BLAS multiplies the last layer by its own transpose in half the operations.
            _add_expanded(products, start, last @ firings.T, rows, columns)
        _add_expanded(cross, 0, last @ scaled_targets[block], rows, outputs)
    return products, cross, batch.weight @ targets


@kernel
def _compact_rows(matrix: FloatArray, scales: FloatArray) -> tuple[FloatArray, IntArray]:
    """Overwrite `matrix` with its rows times `scales`, but no row of zeros and one row of ones.

    Return those leading rows, and each original row's index among them, or -1 for zeros.
    """
    indices, count, ones_index, is_scaled = np.empty(len(matrix), np.int64), 0, -1, False
    for scale in scales:
        is_scaled |= scale != 1
    for k in range(len(matrix)):
        source, destination = matrix[k], matrix[count]
        is_crisp = (source[0] == 0 or source[0] == 1) and is_constant(source)
        if is_crisp and (source[0] == 0 or ones_index >= 0):
            indices[k] = ones_index if source[0] else -1
            continue
        for i in range(len(source) if is_scaled or count < k else 0):
            destination[i] = source[i] * scales[i]
        indices[k], ones_index = count, count if is_crisp else ones_index
        count += 1
    return matrix[:count], indices


@kernel
def _add_expanded(
    matrix: FloatArray, start: int, values: FloatArray, rows: IntArray, columns: IntArray
) -> None:
    """Add `values[rows][:, columns]` to `matrix` from column `start`. The index -1 stands for 0."""
    targets = np.flatnonzero(columns >= 0).astype(np.uint64)
    for i in range(len(rows)):
        if rows[i] >= 0:
            row, addends = matrix[i, start:], values[rows[i]]
            for j in targets:
                row[j] += addends[np.uint64(columns[j])]
