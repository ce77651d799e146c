"""Outward rounding of a range, so that a saved bound is no row's exact value."""

import math
import sys
from datetime import date, timedelta

import numpy as np
from msgspec.structs import replace

from softrules._utils.kernels import kernel
from softrules.schema.columns import Column

_MIN_STEPS_PER_RANGE = 20  # Rounding moves a bound by at most the range divided by this.
_MIN_STEPS_PER_BOUND = 5  # It also preserves the bound's order of magnitude.
_MAX_SCALE_WIDTH = 10  # Integers within this range are grades or counts, which identify nobody.
_MAX_FLOAT = sys.float_info.max
_EPOCH = date(1970, 1, 1)
_DATE_LIMITS = (date(2, 1, 1) - _EPOCH).days, (date(9998, 1, 1) - _EPOCH).days
_DAYS_PER_YEAR = 365.25
_DATE_STEPS_PER_RANGE = 100  # A finer step, since a date just past the bound causes a warning.


def round_column_bounds(column: Column) -> Column:
    """Return `column` with `low` and `high` rounded outward. A category is returned unchanged."""
    low, high, is_integral = column.low, column.high, not column.fractional
    if column.kind == "category" or not math.isfinite(low) or not math.isfinite(high):
        return column
    if column.kind == "date":
        low, high = _round_date_range(low, high, is_integral)
    else:
        low, high = round_outward(low, high, is_integral)
    return replace(column, low=low, high=high)


def round_outward(low: float, high: float, is_integral: bool = False) -> tuple[float, float]:
    """Return round numbers strictly below `low` and above `high`, without crossing zero.

    A bound of zero is unchanged, and so is a short range of integers, such as 1 to 5.
    """
    if is_integral and high - low <= _MAX_SCALE_WIDTH:
        return low, high
    return _round_range(float(low), float(high), 2.0 if is_integral else 0.0)


@kernel
def _round_range(low: float, high: float, min_step: float) -> tuple[float, float]:
    range_step = high / _MIN_STEPS_PER_RANGE - low / _MIN_STEPS_PER_RANGE or math.inf
    low_step = max(min(range_step, abs(low) / _MIN_STEPS_PER_BOUND), min_step)
    high_step = max(min(range_step, abs(high) / _MIN_STEPS_PER_BOUND), min_step)
    return 0.0 - (low and _round_up(-low, low_step)), high and _round_up(high, high_step)


@kernel
def _round_up(value: float, max_step: float) -> float:
    """Return the next multiple above `value` of a step of 1, 2 or 5 times a power of ten."""
    max_step = max(max_step, abs(value) * 1e-15, 1e-307)
    power = math.floor(math.log10(max_step))
    scale = 10.0 ** float(abs(power))
    mantissa = max_step / scale if power > 0 else max_step * scale
    digit = 5 if mantissa >= 5 else 2 if mantissa >= 2 else 1
    units, bound = np.floor((value / scale if power > 0 else value * scale) / digit) * digit, value
    while bound <= value:
        # A product or quotient of two exact numbers is the float nearest to the decimal.
        bound, units = units * scale if power > 0 else units / scale, units + digit
    return min(bound, _MAX_FLOAT)


def _round_date_range(low: float, high: float, is_integral: bool) -> tuple[float, float]:
    """Round days since 1970 outward: to years over decades, to months if monthly, else to days."""
    first, last = min(low, _DATE_LIMITS[0]), max(high, _DATE_LIMITS[1])  # Both stay printable.
    if first < low and high < last:
        has_years = high - low >= _MIN_STEPS_PER_RANGE * _DAYS_PER_YEAR
        if has_years or all(x % 1 == 0 and _to_date(x).day == 1 for x in (low, high)):
            months = 12 if has_years else 1
            return _find_period(math.ceil(low) - 1, months, 0), _find_period(high, months, 1)
    step = max((high - low) / _DATE_STEPS_PER_RANGE, 2.0 if is_integral else 1.0)
    return max(0.0 - _round_up(-low, step), first), min(_round_up(high, step), last)


def _find_period(days: float, months: int, offset: int) -> float:
    """Return the start of the period of `months` that is `offset` periods after that of `days`."""
    day = _to_date(days)
    year, month = divmod(((12 * day.year + day.month - 1) // months + offset) * months, 12)
    return float((date(year, month + 1, 1) - _EPOCH).days)


def _to_date(days: float) -> date:
    return _EPOCH + timedelta(math.floor(days))
