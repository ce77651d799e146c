"""Grow the unpruned tree, choosing splits by gain ratio. Information is in nats times weight."""

import math

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.baselines.c45.tree import BY_CATEGORY, EPSILON, LEAF, Tree, partition_rows
from softrules.baselines.rank_encoding import Histogram, RankedTable, fill_histogram
from softrules.data.dataset import Batch


def grow_tree(
    batch: Batch, table: RankedTable, level_values: list[FloatArray], min_rows: float
) -> Tree:
    """Split until each node is pure, too small for `min_rows`, or has no split with a gain."""
    codes, y = table.codes, batch.y
    counts = [np.array([np.bincount(y, batch.weight)], dtype=np.float64)]
    n_classes = counts[0].shape[1]
    histogram = Histogram.from_table(table, n_classes)
    # Most weights are integers, for which a lookup of x log x is faster than a logarithm.
    integers = np.arange(min(batch.weight.sum() + 1, 2.0**20))
    lookup = integers * np.log(np.maximum(integers, 1))
    rows: IntArray = np.arange(len(y))
    splits, n_nodes = {}, 1
    stack = [(0, rows, batch.weight)]
    while stack:
        node, rows, weights = stack.pop()
        feature, below, above = _find_split(table, y, rows, weights, min_rows, histogram, lookup)
        if feature == LEAF:
            continue
        if table.is_category[feature]:
            split = np.array([feature, BY_CATEGORY, n_nodes, table.level_counts[feature]])
        else:
            split = np.array([feature, _find_cut(level_values[feature], below, above), n_nodes, 2])
        starts, rows, weights, sums = partition_rows(codes, y, n_classes, split, rows, weights)
        for branch, class_sums in enumerate(sums.tolist()):
            if sum(class_sums) > max(2 * min_rows - EPSILON, max(class_sums) + EPSILON):
                span = slice(starts[branch], starts[branch + 1])
                stack.append((n_nodes + branch, rows[span], weights[span]))
        splits[node] = split
        counts.append(sums)
        n_nodes += len(sums)
    tree = Tree(np.full((n_nodes, 4), LEAF), np.concatenate(counts))
    for node, split in splits.items():
        tree.splits[node] = split
    return tree


def _find_cut(values: FloatArray, below: int, above: int) -> int:
    """Return the highest level up to the midpoint of two, so that a threshold is a seen value."""
    midpoint = values[below] / 2 + values[above] / 2
    # A value that is the midpoint in decimal may be slightly above it in binary.
    midpoint += 1e-9 * (values[above] - midpoint)
    return min(int(values.searchsorted(midpoint, side="right")), above) - 1


@kernel
def _compute_xlogx(x: float, lookup: FloatArray) -> float:
    # A difference of large weights can be negative by a rounding error.
    if 0 <= x < len(lookup) and x == int(x):
        return lookup[int(x)]
    return x * math.log(x) if x > EPSILON else 0.0


@kernel
def _score_categories(sums: FloatArray, min_rows: float, lookup: FloatArray) -> tuple[float, float]:
    """Return the class entropy after a branch per category, and Σ size log size of the branches."""
    entropy, size_term, n_large_branches = 0.0, 0.0, 0
    for level in range(len(sums)):
        size = 0.0
        for weight in sums[level]:
            size += weight
            entropy -= _compute_xlogx(weight, lookup)
        size_term += _compute_xlogx(size, lookup)
        n_large_branches += size >= min_rows - EPSILON
    return entropy + size_term if n_large_branches >= 2 else np.inf, size_term


@kernel
def _score_thresholds(
    sums: FloatArray, class_sums: FloatArray, min_rows: float, lookup: FloatArray
) -> tuple[float, float, int]:
    """Return the best threshold's entropy and Σ size log size, and its lower index in `sums`."""
    total = class_sums.sum()
    min_size = max(min_rows, min(25.0, 0.1 * total / len(class_sums))) - EPSILON
    below = np.zeros(len(class_sums))
    size, n_candidates = 0.0, 0
    best_entropy, best_size_term, best_index = np.inf, 0.0, 0
    for i in range(len(sums) - 1):
        for k in range(len(class_sums)):
            below[k] += sums[i, k]
            size += sums[i, k]
        if size < min_size or total - size < min_size:
            continue
        n_candidates += 1
        entropy = size_term = _compute_xlogx(size, lookup) + _compute_xlogx(total - size, lookup)
        for k in range(len(class_sums)):
            above = class_sums[k] - below[k]
            entropy -= _compute_xlogx(below[k], lookup) + _compute_xlogx(above, lookup)
        if entropy < best_entropy - EPSILON:
            best_entropy, best_size_term, best_index = entropy, size_term, i
    # Release 8 penalises a threshold by the information that identifies it among the candidates.
    return best_entropy + math.log(max(n_candidates, 1)), best_size_term, best_index


@kernel
def _find_split(
    table: RankedTable,
    y: IntArray,
    rows: IntArray,
    weights: FloatArray,
    min_rows: float,
    histogram: Histogram,
    lookup: FloatArray,
) -> tuple[int, int, int]:
    """Return the best feature or LEAF and, for a number, the levels around the threshold."""
    n_features, total = len(table.level_counts), weights.sum()
    gains, ratios = np.full(n_features, -np.inf), np.zeros(n_features)
    neighbours = np.zeros((n_features, 2), np.int64)
    labels = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        labels[i] = y[rows[i]]
    class_sums = np.empty(histogram.sums.shape[1])
    for j in range(n_features):
        codes, n_levels = table.codes[j], table.level_counts[j]
        count = fill_histogram(codes, n_levels, rows, labels, weights, histogram)
        if count < 2:
            continue
        sums, node_entropy = histogram.sums[:count], 0.0
        for k in range(len(class_sums)):
            class_sums[k] = sums[:, k].sum()
            node_entropy -= _compute_xlogx(class_sums[k], lookup)
        node_entropy += _compute_xlogx(class_sums.sum(), lookup)
        if table.is_category[j]:
            entropy, size_term = _score_categories(sums, min_rows, lookup)
        else:
            entropy, size_term, i = _score_thresholds(sums, class_sums, min_rows, lookup)
            neighbours[j, 0], neighbours[j, 1] = histogram.levels[i], histogram.levels[i + 1]
            if entropy > node_entropy - EPSILON:
                continue
        gains[j] = (node_entropy - entropy) / total
        # Rows with a missing value count as one more branch.
        missing_term = _compute_xlogx(total - class_sums.sum(), lookup)
        information = _compute_xlogx(total, lookup) - size_term - missing_term
        ratios[j] = (node_entropy - entropy) / information
    best = _select_feature(table, gains, ratios)
    return (LEAF, 0, 0) if best == LEAF else (best, neighbours[best, 0], neighbours[best, 1])


@kernel
def _select_feature(table: RankedTable, gains: FloatArray, ratios: FloatArray) -> int:
    """Return the feature with the highest ratio among those with at least the mean gain."""
    # A high-cardinality category would dominate the mean, so it is excluded unless all are such.
    limit = 0.3 * table.codes.shape[1]
    is_all_high = True
    for j in range(len(gains)):
        is_all_high &= table.is_category[j] and table.level_counts[j] >= limit
    total, count = 0.0, 0
    for j in range(len(gains)):
        is_excluded = table.is_category[j] and table.level_counts[j] >= limit and not is_all_high
        if gains[j] > -np.inf and not is_excluded:
            total += gains[j]
            count += 1
    best, best_ratio = LEAF, EPSILON
    for j in range(len(gains) if count else 0):
        if gains[j] >= total / count - 1e-3 * math.log(2) and ratios[j] > best_ratio:
            best, best_ratio = j, ratios[j] + 1e-12
    return best
