"""Measure what equal rows are worth: one observation each, or one between them.

An integer weight stands for that many equal rows, so weights and copies take one test. Rows with
the same features are copies if their residuals are correlated, and otherwise they only coincide,
as in a table of counts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray, IntArray

MAX_EXPANDED_ROWS = 1_000_000
_MIN_COPY_CORRELATION = 0.1
# Few patterns measure the correlation poorly, and a model cannot be learned without one of them.
# So the correlation must also exceed this, divided by the number of patterns.
_FEW_PATTERNS = 4
_VARIANCE_FLOOR = 0.02  # of the target's; smaller residuals are those of an exact fit
# A pattern with this fraction of the rows, and this many times the median count, is a common case.
_MIN_COMMON_FRACTION, _MIN_COMMON_RATIO = 0.05, 10
_MAX_COUNT = 2.0**53  # Every greater float is an integer.
_MAX_COUNT_DISPERSION = 3  # Weights with a greater dispersion may be sampling weights.
_MAX_ROWS_PER_CELL = 12  # A table of counts lists each combination of values about once.
_MIN_ADJACENT_CELLS = 15  # A sample with this many adjacent targets also has equal ones.


class Replication(NamedTuple):
    """`clusters` is equal among copies, if there are any. `has_counts` describes the weights."""

    clusters: IntArray | None = None
    has_counts: bool = False


class SamplingUnits(NamedTuple):
    """Rows of a table, with counts written out or copies merged. Each stands for `row_counts`."""

    row_indices: IntArray
    weights: FloatArray
    row_counts: FloatArray


def infer_replication(
    hashes: FloatArray,
    weights: FloatArray,
    observed: FloatArray,
    fit_outputs: Callable[[float], FloatArray | None],
) -> Replication:
    """Classify the rows that share `hashes` of their features, and their integer `weights`.

    `observed` (rows × outputs) is the target. `fit_outputs` receives the correlation of equal rows
    about the mean, and returns a model's outputs, or None if the mean is to serve as the model.
    """
    patterns = pd.factorize(hashes)[0]
    is_integer = bool(1 < weights.max() < _MAX_COUNT and (weights == np.rint(weights)).all())
    if (pattern_count := patterns.max() + 1) == len(patterns) and not is_integer:
        return Replication()
    counts, weights = weights if is_integer else np.ones(len(weights)), weights / weights.max()
    sizes = _sum_by_code(patterns, counts)
    is_tested = (sizes > 1) & ~_find_common_patterns(sizes)
    scale = np.abs(observed).max() or 1.0

    def center_values(values: FloatArray) -> FloatArray:
        return (values - np.average(values, 0, weights)) / scale

    deviations = center_values(observed)
    floor = _VARIANCE_FLOOR * np.average((deviations**2).sum(axis=1), weights=weights) + 1e-300

    def sum_products(residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each pattern's sum over pairs of its rows, and each row's floored square."""
        squares = (residuals**2).sum(axis=1) * weights**2 / counts
        totals = sum(np.bincount(patterns, weights * x) ** 2 for x in residuals.T)
        return totals - _sum_by_code(patterns, squares), squares + floor * weights**2 / counts

    def measure_correlation(products: FloatArray, squares: FloatArray) -> float:
        covariance = (products / (sizes - 1).clip(1))[is_tested].sum()
        return float(covariance / (squares[is_tested[patterns]].sum() + 1e-300))

    threshold = max(_MIN_COPY_CORRELATION, _FEW_PATTERNS / pattern_count)
    correlation = measure_correlation(*sum_products(deviations))
    if correlation <= _MIN_COPY_CORRELATION and not is_integer:
        return Replication()
    outputs = fit_outputs(correlation)
    products, squares = sum_products(
        deviations if outputs is None else center_values(observed - outputs)
    )
    if min(correlation, measure_correlation(products, squares)) > threshold:
        keys = np.where(is_tested[patterns], patterns, -1 - np.arange(len(patterns)))
        return Replication(pd.factorize(keys)[0])
    if not is_integer:
        return Replication()
    # If each row were one observation, the dispersion would exceed 1 by `max_excess`.
    excess, max_excess = products.sum() / squares.sum(), squares @ (counts - 1) / squares.sum()
    is_overdispersed = excess > min(3 * threshold, 0.7) * max_excess
    is_listing = len(patterns) > _MAX_ROWS_PER_CELL * pattern_count * _count_outcomes(observed)
    is_sample = 1 + max_excess > _MAX_COUNT_DISPERSION and (is_overdispersed or is_listing)
    return Replication(has_counts=not is_sample or _is_aggregated(patterns, observed))


def resolve_units(
    replication: Replication,
    weights: FloatArray,
    row_counts: FloatArray,
    keys: list[Any],
    limit: int = MAX_EXPANDED_ROWS,
) -> SamplingUnits | None:
    """Write out counts as up to about `limit` rows, or merge the copies that agree in all `keys`.

    Each of `keys` has a value per row, or is None. The result is None if no row changes.
    """
    if replication.has_counts:
        repeats = np.ceil(weights * min(1.0, limit / weights.sum())).astype(np.intp)
        unit_weights = (weights / repeats).repeat(repeats)
        return SamplingUnits(np.arange(len(weights)).repeat(repeats), unit_weights, unit_weights)
    if (cells := replication.clusters) is None:
        return None
    for key in (key for key in keys if key is not None):
        codes, values = pd.factorize(key, use_na_sentinel=False)
        cells = pd.factorize(cells * len(values) + codes)[0]
    first_rows = np.unique(cells, return_index=True)[1]
    return SamplingUnits(first_rows, _sum_by_code(cells, weights), _sum_by_code(cells, row_counts))


def merge_clusters(groups: Any, clusters: Any) -> IntArray | None:
    """Return a code per row that is equal within `groups` and within `clusters`.

    Either may be None. The result is None if all rows differ.
    """
    codes = [pd.factorize(x)[0] for x in (groups, clusters) if x is not None]
    if len(codes) == 2:
        from scipy.sparse import coo_array, csgraph

        first, second = codes
        size = first.max() + second.max() + 2
        graph = coo_array((np.ones(len(first)), (first, size - 1 - second)), (size, size))
        components = csgraph.connected_components(graph, directed=False)[1][first]
        # If `clusters` connect most groups into one component, the groups take precedence.
        if np.bincount(components).max() <= max(len(first) / 2, np.bincount(first).max()):
            codes = [pd.factorize(components)[0]]
    return codes[0] if codes and codes[0].max() + 1 < len(codes[0]) else None


def _sum_by_code(codes: IntArray, values: FloatArray) -> FloatArray:
    return np.asarray(np.bincount(codes, values), float)


def _find_common_patterns(sizes: FloatArray) -> Any:
    """Mark each pattern, such as all zeros, that has far more rows than the other repeated ones."""
    is_large = sizes > _MIN_COMMON_FRACTION * sizes.sum()
    others = sizes[(sizes > 1) & ~is_large]
    return is_large & (sizes > _MIN_COMMON_RATIO * np.median(others) if len(others) else False)


def _is_aggregated(patterns: IntArray, observed: FloatArray) -> bool:
    """Return whether the rows of a pattern have adjacent values of the target, but never equal."""
    values = observed[:, 0] if observed.shape[1] == 1 else observed.argmax(axis=1)
    order = np.lexsort([values, patterns])
    gaps = np.diff(values[order])[np.diff(patterns[order]) == 0]
    if not (len(gaps) and gaps.all()):
        return False
    return int((gaps < 1.001 * gaps.min()).sum()) >= min(_MIN_ADJACENT_CELLS, len(gaps))


def _count_outcomes(observed: FloatArray) -> int:
    """Return the number of values of a discrete target, or 1 for a continuous one."""
    value_count = len(pd.unique(observed[:, 0]))
    return max(observed.shape[1], value_count if 2 * value_count < len(observed) else 1)
