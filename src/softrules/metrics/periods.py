"""Group rows by time into a few named periods."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules._utils.arrays import IntArray
from softrules.metrics.results import MIN_SUBGROUP_SIZE

_MAX_PERIODS = 12
_RANGE_COUNT = 5
# A first or last period of fewer rows, and under a third of the median, joins its neighbour.
_MIN_EDGE_ROWS = 30


def group_by_period(times: NDArray[Any]) -> dict[str, IntArray]:
    """Return the row indices of each period in order: by calendar unit, by value or by range."""
    codes, names = pd.factorize(_to_periods(times) if times.dtype.kind == "M" else times, sort=True)
    ends, counts = np.arange(len(names)), np.bincount(codes)
    if len(ends) > _MAX_PERIODS:
        levels = np.arange(1, _RANGE_COUNT + 1) / _RANGE_COUNT
        ends = np.unique(np.quantile(codes, levels, method="inverted_cdf"))
    sizes = np.bincount(np.searchsorted(ends, codes))
    if len(sizes) > 2:
        is_small = sizes[[0, -1]] < min(_MIN_EDGE_ROWS, np.median(sizes) / 3)
        ends = np.delete(ends, np.array([0, len(ends) - 2])[is_small])
    periods: dict[str, IntArray] = {}
    for start, end in zip([0, *(ends[:-1] + 1)], ends, strict=True):
        first, last = (f"{x:.15g}" if isinstance(x, float) else str(x) for x in names[[start, end]])
        name = first if start == end else f"{first} – {last}"
        # The earliest or latest time is not named if few rows have it.
        if start < end and start == 0 and counts[0] < MIN_SUBGROUP_SIZE:
            name = f"≤ {last}"
        elif start < end == len(names) - 1 and counts[-1] < MIN_SUBGROUP_SIZE:
            name = f"≥ {first}"
        periods[name] = np.flatnonzero((start <= codes) & (codes <= end))
    return periods


def _to_periods(times: NDArray[Any]) -> pd.PeriodIndex:
    """Convert to the first of days, months and quarters within `_MAX_PERIODS`, or else to years."""
    dates = pd.DatetimeIndex(times.astype("M8[s]"))
    for unit in "DMQ":
        if (dates.max().to_period(unit) - dates.min().to_period(unit)).n < _MAX_PERIODS:
            return dates.to_period(unit)
    return dates.to_period("Y")
