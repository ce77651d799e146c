"""Keep subgroups of few individuals out of every breakdown of the metrics."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from softrules._utils.arrays import IntArray
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.results import MIN_SUBGROUP_SIZE, POOLED_LABEL


def pool_small_subgroups(
    rows: LabeledPredictions, subgroups: Mapping[str, IntArray]
) -> dict[str, IntArray]:
    """Return the row indices of `subgroups`, with the small ones pooled under `POOLED_LABEL`.

    A pool that is still small takes in the next smallest subgroup. If it were only omitted, its
    outcomes would be the total less the other subgroups.
    """
    sizes = {name: count_individuals(rows, indices) for name, indices in subgroups.items()}
    retained, pool = dict(subgroups), np.empty(0, np.intp)
    for name in sorted(sizes, key=lambda name: (name != POOLED_LABEL, sizes[name])):
        is_pool_small = 0 < count_individuals(rows, pool) < MIN_SUBGROUP_SIZE
        if sizes[name] < MIN_SUBGROUP_SIZE or is_pool_small or name == POOLED_LABEL:
            pool = np.append(pool, retained.pop(name))
    return retained | {POOLED_LABEL: np.sort(pool)} if len(pool) else retained


def merge_small_bins(rows: LabeledPredictions, bins: Iterable[IntArray]) -> list[IntArray]:
    """Return the row indices of the ordered `bins`, with each small one joined to a neighbour."""
    merged, pending = [], np.empty(0, np.intp)
    for indices in bins:
        pending = np.append(pending, indices)
        if count_individuals(rows, pending) >= MIN_SUBGROUP_SIZE:
            merged.append(pending)
            pending = pending[:0]
    return [*merged[:-1], np.append(merged[-1], pending)] if merged else []


def count_individuals(rows: LabeledPredictions, indices: IntArray) -> float:
    """Return the number of groups among the rows at `indices` or, without groups, of rows."""
    if rows.groups is not None:
        return len(pd.unique(rows.groups[indices]))
    factors = rows.expansion_factors
    return len(indices) if factors is None else float(factors[indices].sum())
