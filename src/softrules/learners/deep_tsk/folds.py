"""The rows on which rules are screened, and their cross-validation folds.

Neither depends on the order or batching of the rows, and an integer weight counts as copies.
"""

from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules.data.dataset import Batch, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.data.sampling import DistinctRowSample
from softrules.learners.deep_tsk.forward_selection import FOLD_COUNT
from softrules.tasks.target import Target

_ROW_LIMITS = (2_000, 6_000)  # Between these limits, half of the sample's rows are screened.
_MIN_STRATUM_ROWS = 8
_MAX_ENUMERATED_PATTERNS = 32


class ScreeningRows(NamedTuple):
    """Distinct rows, whose weights sum to the effective number of independent observations."""

    batch: Batch
    held_out: FloatArray  # folds × rows: the fraction of each row's weight that the fold tests on
    is_minority: bool  # whether most of the table's weight is in other rows
    has_groups: bool


def build_screening_rows(
    target: Target, sample: DistinctRowSample, grouped: InMemoryDataset | None = None
) -> ScreeningRows:
    """Return up to a few thousand rows of `sample`. Each group of `grouped` stays in one fold."""
    indices, weights = _limit_strata(target.assign_strata(sample.batch.y), sample.batch.weight)
    # Rows are assigned to folds in sorted order, which no change of a column's unit affects.
    patterns = _rank_patterns(sample.batch.X[indices])
    order = np.lexsort([patterns, target.compute_hash_keys(sample.batch.y[indices])])
    indices, patterns, weights = indices[order], patterns[order], weights[order] / weights.sum()
    X, copy_counts = sample.batch.X[indices], sample.copy_counts[indices]
    counts = np.where(_find_resampled_rows(X, patterns), copy_counts, 1)
    first_folds = np.cumsum(counts % FOLD_COUNT) - counts % FOLD_COUNT
    if grouped and (groups := _find_groups(X, grouped)).max() + 1 >= FOLD_COUNT:
        counts[groups >= 0] = 1
        first_folds = np.where(groups >= 0, groups, first_folds)
    offsets = (np.arange(FOLD_COUNT)[:, None] - first_folds) % FOLD_COUNT
    held_out = np.ceil((counts - offsets) / FOLD_COUNT) / counts
    batch = Batch(X, sample.batch.y[indices], weights / (weights**2 / counts).sum())
    is_minority = sample.unit_weights[indices] @ copy_counts < 0.45 * sample.batch.weight.sum()
    return ScreeningRows(batch, held_out, bool(is_minority), grouped is not None)


def _limit_strata(strata: IntArray, weights: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the first rows of each of the sorted `strata`, with weights that keep its total."""
    limit, counts = np.clip(len(strata) // 2, *_ROW_LIMITS), np.bincount(strata)
    if len(strata) <= limit:
        return np.arange(len(strata)), weights
    # A stratum's quota is proportional to its fraction of the weight plus an equal share.
    totals = np.bincount(strata, weights)
    proportions = totals / totals.sum() + 1 / np.count_nonzero(counts)
    factors = np.geomspace(limit / 2, limit * len(counts), 200)[:, None]
    options = np.minimum(counts, np.maximum(factors * proportions, _MIN_STRATUM_ROWS)).round(6)
    quotas = options[np.searchsorted(options.sum(axis=1), limit)]
    ranks = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata]
    indices = np.flatnonzero(ranks < quotas[strata])
    strata, weights = strata[indices], weights[indices]
    return indices, weights * totals[strata] / np.bincount(strata, weights)[strata]


def _rank_patterns(X: FloatArray) -> IntArray:
    """Return the rank of each row of `X` among the distinct rows, in lexicographic order."""
    columns = np.column_stack([np.where(np.isnan(X), np.inf, X + 0.0), np.zeros(len(X))])
    bits = np.ascontiguousarray(columns).view(np.int64)
    keys = (bits ^ (bits >> 63 | -(2**63))).astype(">i8")  # These bytes sort as the numbers do.
    return np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_inverse=True)[1]


def _find_resampled_rows(X: FloatArray, patterns: IntArray) -> BoolArray:
    """Mark the rows whose copies are independent observations, and so may be in different folds.

    That is so where a pattern of features has several targets, or where the table has most of the
    possible patterns, so that new rows will repeat them. Other copies would reveal each other.
    """
    target_counts = np.bincount(patterns)
    possible_count = 1
    for column in X.T:
        possible_count *= len(np.unique(column))
        if possible_count > 2 * len(target_counts):
            break
    else:
        # One continuous column has as many possible patterns as rows, and yet never repeats.
        if np.array_equal(X, X.round(), equal_nan=True):
            return np.ones(len(X), bool)
    return (target_counts[patterns] > 1) | (len(target_counts) <= _MAX_ENUMERATED_PATTERNS)


def _find_groups(X: FloatArray, grouped: InMemoryDataset) -> IntArray:
    """Number the group of each row of `X`, in order of appearance, or -1 if it is in several."""
    assert grouped.groups is not None
    hashes, queries = (hash_rows(Batch(x, *np.zeros((2, len(x))))) for x in (grouped.batch.X, X))
    order = np.lexsort([grouped.groups, hashes])
    first, end = (np.searchsorted(hashes[order], queries, side) for side in ("left", "right"))
    groups = grouped.groups[order[first]]
    is_unique = groups == grouped.groups[order[end - 1]]
    ranks = np.full(len(X), -1)
    _, starts, inverse = np.unique(groups[is_unique], return_index=True, return_inverse=True)
    ranks[is_unique] = starts.argsort().argsort()[inverse]
    return ranks
