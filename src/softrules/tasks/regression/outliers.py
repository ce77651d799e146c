"""Detection of missing-value codes and of isolated outliers in a numeric target.

A large value alone is no evidence, since a rare group or a heavy tail has such values too.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.errors import InputError

_TAIL_LENGTH = 16  # distinct values at each end
_MAX_OUTLIERS = 4  # distinct values at each end
_MIN_OTHER_VALUES = 3
# Repeated nines or eights, such as 99, 999.9 and 9998, and the limits of integer types.
_CODE_DIGITS = re.compile(r"99+[5-8]?(\.9+)?|888+|3276[78]|65535|214748364[78]|4294967295")
# Gaps to the other values, as multiples of their range.
_CODE_GAP, _SINGLE_CODE_GAP, _OUTLIER_GAP, _OVERFLOW_GAP = 1, 5, 10, 1e9
_MIN_NOTE_ROWS = 30


@dataclass(frozen=True)
class TargetTails:
    """The lowest and highest distinct `values`, sorted, with their row `counts`.

    The sum of two describes the union of their rows.
    """

    values: FloatArray
    counts: IntArray

    @classmethod
    def from_values(cls, y: FloatArray) -> Self:
        return cls._trim_middle(*np.unique(y.astype(float), return_counts=True))

    def __add__(self, other: Self) -> Self:
        values, indices = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(indices, np.append(self.counts, other.counts))
        return self._trim_middle(values, counts.astype(np.intp))

    @classmethod
    def _trim_middle(cls, values: FloatArray, counts: IntArray) -> Self:
        if len(values) <= 2 * _TAIL_LENGTH:
            return cls(values, counts)
        indices = np.arange(-_TAIL_LENGTH, _TAIL_LENGTH) % len(values)
        indices.sort()
        return cls(values[indices], counts[indices])

    def iter_groups(self) -> Iterator["_ExtremeGroup"]:
        """Yield the few most extreme values at each end, the largest group first."""
        for step in (1, -1):
            values, counts = self.values[::step], self.counts[::step]
            for size in range(min(_MAX_OUTLIERS, len(values) - _MIN_OTHER_VALUES), 0, -1):
                yield _ExtremeGroup(values[:size], counts[:size], values[size:])


@dataclass(frozen=True)
class _ExtremeGroup:
    """Extreme `values`, and the `others` in order of their distance from them."""

    values: FloatArray
    counts: IntArray
    others: FloatArray

    @property
    def gap(self) -> float:
        return float(abs(self.values[-1] - self.others[0]))

    @property
    def relative_gap(self) -> float:
        """`gap` over the range of the `others`, without the possible outliers at their far end."""
        far_index = -1 - min(_MAX_OUTLIERS, len(self.others) // 4)
        return self.gap / float(abs(self.others[far_index] - self.others[0]))

    def is_missing_code(self) -> bool:
        if self.relative_gap > _OVERFLOW_GAP and abs(self.values[0]) >= 1e15:
            return True  # a fill value, such as 1e20 or the maximum of float32
        is_integral, is_repeated = (self.values % 1 == 0).all(), self.counts.max() > 1
        has_code_digits = all(
            _CODE_DIGITS.fullmatch(f"{abs(x):.7g}" if x % 1 else f"{abs(x):.0f}")
            for x in self.values
        )
        if self.values.max() < 0 <= self.others.min() and (is_integral or has_code_digits):
            # The only negative values are codes unless they continue the lowest of the others.
            is_isolated = self.gap > np.ptp(self.others[:10])
            return bool(is_isolated and (has_code_digits or self.counts.min() > 1))
        if has_code_digits:
            min_gap = _CODE_GAP if is_integral and is_repeated else _SINGLE_CODE_GAP
            return self.relative_gap > min_gap
        is_negative_code = is_integral and len(self.values) == 1 and self.values[0] <= -9
        return bool(is_negative_code and is_repeated and self.relative_gap > 3 * _CODE_GAP)


def check_missing_codes(tails: TargetTails, target_name: str) -> None:
    """Raise an InputError that names the values of `tails` that look like missing-value codes."""
    groups = [group for group in tails.iter_groups() if group.is_missing_code()]
    if not groups:
        return
    is_code = np.isin(tails.values, np.concatenate([group.values for group in groups]))
    listing = " or ".join(repr(x).removesuffix(".0") for x in tails.values[is_code].tolist())
    row_count = int(tails.counts[is_code].sum())
    raise InputError(
        f"the target {target_name!r} is {listing} in {row_count:,} row{'s' * (row_count > 1)}, far "
        "from its other values: if that means no value, make it NaN or read the file with it as "
        "`missing`; if it is real, set `check_target=False`"
    )


def format_outlier_notes(y: FloatArray, describe_row: Callable[[int], str]) -> list[str]:
    """Return a note on each of the few rows whose `y` is far from all others. NaN is skipped."""
    present = y[~np.isnan(y)]
    tails = TargetTails.from_values(present)
    if len(present) < _MIN_NOTE_ROWS or len(tails.values) < _TAIL_LENGTH:
        return []
    outliers = [
        value
        for group in tails.iter_groups()
        if group.counts.sum() <= _MAX_OUTLIERS and group.relative_gap > _OUTLIER_GAP
        for value in group.values
    ]
    remedy = "If it is an error, correct it or read the file with it as `missing`."
    return [
        f"In {describe_row(row)} is far from every other target. {remedy}"
        for row in (np.flatnonzero(np.isin(y, outliers)).tolist() if outliers else ())
    ]
