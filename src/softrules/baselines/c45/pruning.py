"""Error-based pruning, with subtree raising."""

import math

import numpy as np
from scipy.special import ndtri

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.baselines.c45.tree import EPSILON, LEAF, Tree, partition_rows
from softrules.data.dataset import Batch

_MARGIN = 0.1 + EPSILON  # The simpler tree is kept unless it has this many more estimated errors.


def collapse_tree(tree: Tree) -> None:
    """Replace with a leaf each subtree that does not lower the training error."""
    errors = (tree.counts.sum(axis=1) - tree.counts.max(axis=1)).tolist()
    for node in np.flatnonzero(tree.splits[:, 0] != LEAF)[::-1].tolist():
        subtree_errors = sum(errors[child] for child in tree.get_children(node))
        if subtree_errors >= errors[node] - 1e-3:
            tree.splits[node, 0] = LEAF
        errors[node] = subtree_errors


def prune_tree(tree: Tree, codes: IntArray, batch: Batch, confidence: float) -> None:
    """Replace each subtree, bottom-up, with a leaf or its largest branch if that is no worse."""
    splits, counts = tree
    y, n_classes = batch.y, counts.shape[1]
    bound = (confidence, float(ndtri(1 - confidence)))
    errors = np.zeros(len(splits))
    rows: IntArray = np.arange(len(y))
    stack = [(0, rows, batch.weight, False)] if tree.get_children(0) else []
    while stack:
        node, rows, weights, is_expanded = stack.pop()
        children, split = tree.get_children(node), splits[node]
        child_span = slice(children.start, children.stop)
        if not is_expanded:
            stack.append((node, rows, weights, True))
            starts, rows, weights, sums = partition_rows(codes, y, n_classes, split, rows, weights)
            counts[child_span] = sums
            for branch, child in enumerate(children):
                if splits[child, 0] == LEAF:
                    errors[child] = estimate_leaf_errors(sums[branch], bound)
                else:
                    span = slice(starts[branch], starts[branch + 1])
                    stack.append((child, rows[span], weights[span], False))
            continue
        largest = children.start + int(counts[child_span].sum(axis=1).argmax())
        subtree_errors = errors[child_span].sum()
        leaf_errors = branch_errors = estimate_leaf_errors(counts[node], bound)
        if splits[largest, 0] != LEAF:
            branch_errors = _estimate_subtree_errors(tree, largest, codes, y, rows, weights, bound)
        if leaf_errors <= min(subtree_errors, branch_errors) + _MARGIN:
            splits[node, 0], errors[node] = LEAF, leaf_errors
        elif branch_errors <= subtree_errors + _MARGIN:
            splits[node] = splits[largest]
            stack.append((node, rows, weights, False))
        else:
            errors[node] = subtree_errors


@kernel
def estimate_leaf_errors(counts: FloatArray, bound: tuple[float, float]) -> float:
    """Return the upper confidence limit of a leaf's errors. `bound` is (confidence, z-score)."""
    confidence, z = bound
    size, majority = 0.0, 0.0
    for count in counts:
        size, majority = size + count, max(majority, count)
    if size < EPSILON:
        return 0.0
    errors = size - majority
    clipped_errors = max(errors, 1.0)
    if clipped_errors + 0.5 >= size:
        limit = max(size, clipped_errors)
    else:  # Wilson's interval, with a continuity correction
        rate = (clipped_errors + 0.5) / size
        deviation = z * math.sqrt(rate * (1 - rate) / size + (z / (2 * size)) ** 2)
        limit = size * (rate + z * z / (2 * size) + deviation) / (1 + z * z / size)
    if errors >= 1:
        return limit
    # Interpolate between the exact limit for no errors and the limit for one error.
    zero_error_limit = size * (1 - confidence ** (1 / size))
    return zero_error_limit + errors * (limit - zero_error_limit)


@kernel
def _estimate_subtree_errors(
    tree: Tree,
    root: int,
    codes: IntArray,
    y: IntArray,
    rows: IntArray,
    weights: FloatArray,
    bound: tuple[float, float],
) -> float:
    """Return the estimated errors of the subtree at `root` if it received `rows`."""
    n_classes = tree.counts.shape[1]
    errors = 0.0
    stack = [(root, rows, weights)]
    while stack:
        node, rows, weights = stack.pop()
        split = tree.splits[node]
        starts, rows, weights, sums = partition_rows(codes, y, n_classes, split, rows, weights)
        for branch in range(split[3]):
            start, stop = starts[branch], starts[branch + 1]
            if tree.splits[split[2] + branch, 0] == LEAF:
                errors += estimate_leaf_errors(sums[branch], bound)
            elif stop > start:
                stack.append((split[2] + branch, rows[start:stop], weights[start:stop]))
    return errors
