"""Twins: columns that duplicate an earlier one, such as a weight in kilograms and in pounds."""

from collections.abc import Collection

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules.learners.search.binning import BinnedData

_MAX_COLUMNS, _SAMPLE_ROWS = 100, 96
_MIN_CORRELATION = 0.99  # of the ranks of the sampled rows
_MIN_DISTINCT_VALUES = 20  # A coarser column with fewer is a grouping, and not a twin.


def find_twins(binned: BinnedData, order: IntArray, preferred: Collection[int]) -> dict[int, int]:
    """Map each twin among the leading columns of `order` to the column that represents it.

    That is the first in the table, or one of `preferred`, which are never mapped.
    """
    columns = sorted(order[:_MAX_COLUMNS].tolist(), key=lambda j: (j not in preferred, j))
    sample = binned.values[columns, :_SAMPLE_ROWS]
    # Few values are compared by their first row, which does not depend on how they are coded.
    is_discrete = (binned.is_crisp | (binned.n_categories > 0))[columns]
    sample = np.where(np.isnan(sample), np.inf, sample)
    ranks = (sample[:, :, None] > sample[:, None]).sum(axis=2) * 1.0
    ranks[is_discrete] = (sample[is_discrete, :, None] == sample[is_discrete, None]).argmax(axis=2)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-30
    twins: dict[int, int] = {}
    for a, b in np.argwhere(np.triu(np.abs(ranks @ ranks.T) > _MIN_CORRELATION, 1)).tolist():
        first, second = columns[a], columns[b]
        is_free = first not in twins and second not in twins and second not in preferred
        x, z = binned.values[first], binned.values[second]
        if is_free and _is_twin(x, z, is_discrete[a] or is_discrete[b]):
            twins[second] = first
    return twins


def _is_twin(x: FloatArray, z: FloatArray, is_discrete: bool) -> bool:
    """Return whether the columns correspond one to one or, if numeric, never disagree in order."""
    if (np.isnan(x) != np.isnan(z)).any():
        return False
    x, z = x[~np.isnan(x)], z[~np.isnan(z)]
    # A few rows exclude most correlated columns, at a fraction of the cost.
    if not is_discrete and not all(_is_comonotone(x[:n], z[:n]) for n in (_SAMPLE_ROWS, len(x))):
        return False
    n_distinct = sorted([len(np.unique(x)), len(np.unique(z))])
    if is_discrete:
        return n_distinct[0] == len(np.unique(x + 1j * z))
    return n_distinct[0] >= min(_MIN_DISTINCT_VALUES, n_distinct[1])


def _is_comonotone(x: FloatArray, z: FloatArray) -> bool:
    return any((np.diff(v[np.lexsort((v, x))]) >= 0).all() for v in (z, -z))
