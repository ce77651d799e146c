"""The tree as flat arrays, and the routing of rows through it."""

from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.baselines.rank_encoding import MISSING

LEAF = -1
BY_CATEGORY = -1
EPSILON = 1e-6  # Sums of fractional rows that differ by less than this are equal.


class Tree(NamedTuple):
    """Arrays with an entry per node. Node 0 is the root.

    `splits[node]` is (feature or LEAF, cut, first child, number of children). The cut is
    BY_CATEGORY, or the first branch's highest level. `counts[node]` is each class's weight.
    """

    splits: IntArray
    counts: FloatArray

    def get_children(self, node: int) -> range:
        feature, _, first_child, n_children = self.splits[node].tolist()
        return range(0) if feature == LEAF else range(first_child, first_child + n_children)

    def drop_unreachable_nodes(self) -> "Tree":
        nodes, first_children = [0], []
        for node in nodes:
            first_children.append(len(nodes))
            nodes.extend(self.get_children(node))
        splits = self.splits[nodes]
        splits[:, 2] = first_children
        return Tree(splits, self.counts[nodes])


@kernel
def _select_branch(code: int, cut: int) -> int:
    return code if cut == BY_CATEGORY else int(code > cut)


@kernel
def partition_rows(
    codes: IntArray, y: IntArray, n_classes: int, split: Array, rows: IntArray, weights: FloatArray
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Group `rows` by branch of `split`. Return each branch's start, rows, weights, class counts.

    A row whose value is missing takes every branch, weighted in proportion to the other rows.
    """
    column, cut, n_branches = codes[split[0]], split[1], split[3]
    sizes, fractions = np.zeros(n_branches, np.int64), np.zeros(n_branches)
    n_missing = 0
    for i in range(len(rows)):
        if column[rows[i]] == MISSING:
            n_missing += 1
        else:
            branch = _select_branch(column[rows[i]], cut)
            sizes[branch] += 1
            fractions[branch] += weights[i]
    total = fractions.sum()
    starts, ends = np.zeros(n_branches + 1, np.int64), np.empty(n_branches, np.int64)
    for branch in range(n_branches):
        fractions[branch] = fractions[branch] / total if total > 0 else 1 / n_branches
        ends[branch] = starts[branch]
        starts[branch + 1] = starts[branch] + sizes[branch] + n_missing * (fractions[branch] > 0)
    new_rows, new_weights = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    counts = np.zeros((n_branches, n_classes))
    for i in range(len(rows)):
        is_missing = column[rows[i]] == MISSING
        first_branch = 0 if is_missing else _select_branch(column[rows[i]], cut)
        for branch in range(first_branch, n_branches if is_missing else first_branch + 1):
            if fractions[branch] > 0:
                weight = weights[i] * fractions[branch] if is_missing else weights[i]
                new_rows[ends[branch]], new_weights[ends[branch]] = rows[i], weight
                ends[branch] += 1
                counts[branch, y[rows[i]]] += weight
    return starts, new_rows, new_weights, counts


@kernel
def predict_probabilities(tree: Tree, thresholds: FloatArray, X: FloatArray) -> FloatArray:
    """Return rows × classes for the encoded rows `X`. An unseen category counts as missing."""
    splits, counts = tree
    sizes = np.empty(len(counts))
    for node in range(len(counts)):
        sizes[node] = counts[node].sum()
    probabilities = np.zeros((len(X), counts.shape[1]))
    stack = [(0, 1.0)][:0]  # Numba infers the type of the empty list from the literal.
    for row in range(len(X)):
        stack.append((0, 1.0))
        while stack:
            node, weight = stack.pop()
            feature, cut, first_child = splits[node, 0], splits[node, 1], splits[node, 2]
            if feature != LEAF:
                x = X[row, feature]
                if np.isnan(x) or (cut == BY_CATEGORY and x < 0):
                    for child in range(first_child, first_child + splits[node, 3]):
                        if sizes[child] > 0:
                            stack.append((child, weight * sizes[child] / sizes[node]))
                    continue
                child = first_child + (int(x) if cut == BY_CATEGORY else x > thresholds[node])
                if sizes[child] > 0:  # A branch without training rows predicts as its parent.
                    stack.append((child, weight))
                    continue
            for label in range(counts.shape[1]):
                probabilities[row, label] += weight * counts[node, label] / sizes[node]
    return probabilities
