"""The population stability index, and tests for a shift between two histograms."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from softrules._utils.arrays import FloatArray

# A significant shift is reported only if it is at least this large.
_MIN_PSI, _MIN_RATE_CHANGE, _MIN_RATE_RATIO = 0.1, 0.05, 2.0


class ColumnDrift(NamedTuple):
    """A column against its histogram. `direction` is the sign of a clear shift in its values."""

    psi: float = math.nan
    training_missing_fraction: float = math.nan
    missing_fraction: float = math.nan
    has_value_shift: bool = False
    has_missing_shift: bool = False
    direction: int = 0

    @property
    def is_shifted(self) -> bool:
        return self.has_value_shift or self.has_missing_shift


def compute_shift(old: FloatArray, new: FloatArray, is_ordered: bool, alpha: float) -> ColumnDrift:
    """Test the bin counts `new` against `old` at the level `alpha`. Missing values are last."""
    # The counts of present and of missing values.
    old_split, new_split = (np.array([counts[:-1].sum(), counts[-1]]) for counts in (old, new))
    old_missing, new_missing = float(old[-1] / old.sum()), float(new[-1] / new.sum())
    is_large_change = abs(new_missing - old_missing) >= _MIN_RATE_CHANGE
    has_missing_shift = is_large_change and _is_significant(old_split, new_split, alpha)
    # If the missing fraction is reported, a value shift must show in the present values alone.
    a, b = (old[:-1], new[:-1]) if has_missing_shift else (old, new)
    if has_value_shift := _is_significant(a, b, alpha):
        # Subtract the mean PSI of samples of these sizes from one population.
        chance_psi = float((np.count_nonzero(a + b) - 1) * (1 / a.sum() + 1 / b.sum()))
        has_value_shift = _compute_psi(a, b) - chance_psi >= _MIN_PSI
    direction = 0
    if has_value_shift and is_ordered and old_split[0] and new_split[0]:
        cdf_gap = old[:-1].cumsum() / old_split[0] - new[:-1].cumsum() / new_split[0]
        direction = int(np.sign(cdf_gap.sum()) * (abs(cdf_gap.sum()) > 0.8 * np.abs(cdf_gap).sum()))
    psi = _compute_psi(old, new)
    return ColumnDrift(psi, old_missing, new_missing, has_value_shift, has_missing_shift, direction)


def has_rate_shift(rates: tuple[float, float], sizes: tuple[float, float], alpha: float) -> bool:
    """Return whether two `rates`, in samples of `sizes`, differ by much and significantly."""
    low, high = sorted(rates)
    is_multiple = high >= _MIN_RATE_RATIO * low or 1 - low >= _MIN_RATE_RATIO * (1 - high)
    old, new = (size * np.array([rate, 1 - rate]) for rate, size in zip(rates, sizes, strict=True))
    return (high - low >= _MIN_RATE_CHANGE or is_multiple) and _is_significant(old, new, alpha)


def _compute_psi(old: FloatArray, new: FloatArray) -> float:
    """Return the PSI. An empty bin has half a row, or the other sample's fraction if smaller."""
    is_filled = old + new > 0
    a, b = old[is_filled] / old.sum(), new[is_filled] / new.sum()
    old_fractions = np.where(a > 0, a, np.minimum(0.5 / old.sum(), b))
    new_fractions = np.where(b > 0, b, np.minimum(0.5 / new.sum(), a))
    return float((new_fractions - old_fractions) @ np.log(new_fractions / old_fractions))


def _is_significant(old: FloatArray, new: FloatArray, alpha: float) -> bool:
    """Return whether the G-test distinguishes the counts `old` and `new` at the level `alpha`."""
    if not (old.any() and new.any()):
        return False
    table = np.array([old, new])[:, old + new > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
    return bool(chdtrc(table.shape[1] - 1, 2 * xlogy(table, table / expected).sum()) < alpha)
