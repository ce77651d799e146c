"""Special codes, such as 9999 for "no record": values of a number that lie outside its trend."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.data.dataset import Batch
from softrules.model.firing import evaluate_factors
from softrules.model.plan import PiecewiseFactor
from softrules.schema.columns import RARE_COUNT_THRESHOLD

MAX_CODES = 20  # of a column
_MAX_DETECTED = 5  # at each end of a column
_CODE_PATTERN = re.compile(r"-?(9\d*[1-9]|(77|88|99)\d*(\.9+)?|9)|-[1-8]")
_CONVENTIONAL_PATTERN = re.compile(r"-?(7*|8+|9+0*)\d(\.9+)?")
_MIN_GAP_FRACTION, _MIN_GAP_RATIO = 0.2, 3.0  # of the regular range, and to its nearest gaps
_MIN_NONNEGATIVE_VALUES = 20  # beside which negative integers can be codes


def find_codes(
    x: FloatArray, weights: FloatArray, declared: Collection[float], bounds: tuple[float, float]
) -> list[float]:
    """Return the sorted codes in `x`: those `declared`, and code-like values beyond a gap.

    `bounds` are the column's, which equal its extremes only where many individuals share those.
    """
    ends = np.fmin.reduce(x), np.fmax.reduce(x)
    if not declared and not any(map(_is_code_like, ends)):
        return []
    values, inverse = np.unique(x, return_inverse=True)
    counts = np.bincount(inverse, weights).astype(float)
    is_declared = np.isin(values, np.append([*declared], np.array([*declared], np.float32)))
    codes, is_regular = values[is_declared].tolist(), ~is_declared & ~np.isnan(values)
    values, counts = values[is_regular], counts[is_regular]
    start = _count_outer_codes(values[::-1]) or _count_negative_codes(values, counts)
    stop = len(values) - _count_outer_codes(values[start:])
    for span, bound in zip((slice(start), slice(stop, None)), bounds, strict=True):
        if (is_frequent := counts[span] >= RARE_COUNT_THRESHOLD).any():
            # A code is saved exactly, and a value such as 91237 may be one individual's.
            pairs = zip(values[span].tolist(), is_frequent & (bound in values[span]), strict=True)
            codes += [v for v, is_shared in pairs if is_shared or _is_conventional(v)]
    return sorted(codes[:MAX_CODES])


def _is_code_like(value: float) -> bool:
    return _CODE_PATTERN.fullmatch(f"{value:.7g}") is not None


def _is_conventional(value: float) -> bool:
    return _CONVENTIONAL_PATTERN.fullmatch(f"{value:.7g}") is not None


def _count_outer_codes(values: FloatArray) -> int:
    """Return the number of codes at the end of the monotone, distinct `values`."""
    gaps, n_codes = np.abs(np.diff(values)), 0
    for count in range(1, min(_MAX_DETECTED, len(values) - 2) + 1):
        if not _is_code_like(values[-count]):
            break
        extent, near_gap = abs(values[-count - 1] - values[0]), np.median(gaps[:-count][-5:])
        if gaps[-count] > max(_MIN_GAP_FRACTION * extent, _MIN_GAP_RATIO * near_gap):
            n_codes = count
    return n_codes


def _count_negative_codes(values: FloatArray, counts: FloatArray) -> int:
    """Return the number of negative `values`, if they are codes in a nonnegative column."""
    count = int((values < 0).sum())
    if not count or len(values) < count + _MIN_NONNEGATIVE_VALUES:
        return 0
    near = slice(count, count + 6)
    has_gap = values[count] - values[count - 1] > _MIN_GAP_RATIO * np.diff(values[near]).max()
    is_frequent = counts[:count].min() > _MIN_GAP_RATIO * np.median(counts[near])
    return count if (has_gap or is_frequent) and all(map(_is_code_like, values[:count])) else 0


def list_padding_knots(x: FloatArray, codes: Sequence[float]) -> list[float]:
    """Return a round knot on each side of each code, with no value of `x` between the two."""
    knots = set()
    for code in codes:
        for sign in (-1, 1):
            distances = sign * (x - code)
            if (gap := distances[distances > 0].min(initial=np.inf)) < np.inf:
                step = 10.0 ** min(math.floor(math.log10(gap) + 1e-9), 0)
                knots.add(float(f"{code + sign * step:.15g}"))
    return sorted(knots.difference(codes))


def separate_codes(
    j: int,
    ramps: Sequence[PiecewiseFactor],
    codes: Sequence[float],
    padding: Sequence[float],
    batch: Batch,
) -> tuple[list[PiecewiseFactor], list[PiecewiseFactor]]:
    """Return the `ramps` of column `j` with the value 0 at `codes`, and an indicator of each code.

    All are centred on `batch`, are 0 for a missing value, and return to the trend at `padding`.
    """
    x, local_knots = batch.X[:, j], sorted({*codes, *padding})
    is_present = ~np.isnan(x)
    weights = batch.weight * (is_present & ~np.isin(x, codes))
    means = evaluate_factors([r._replace(missing=0.0) for r in ramps], batch.X.T) @ weights
    separated, indicators = [], []
    for ramp, mean in zip(ramps, means / (weights.sum() + 1e-30), strict=True):
        knots = sorted({*ramp.knots, *local_knots})
        values = (np.interp(knots, ramp.knots, ramp.values) - mean) * ~np.isin(knots, codes)
        separated.append(PiecewiseFactor(j, tuple(knots), tuple(values.tolist()), 0.0))
    for code in codes:
        mean = float(batch.weight @ (x == code) / (batch.weight @ is_present + 1e-30))
        peak = tuple(float(knot == code) - mean for knot in local_knots)
        indicators.append(PiecewiseFactor(j, tuple(local_knots), peak, 0.0))
    return separated, indicators
