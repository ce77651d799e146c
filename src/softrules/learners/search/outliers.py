"""The treatment of a regression target's few values beyond a wide gap.

They are clipped, so that they select nothing. As insurers do with large losses, their excess is
then spread over all rows, so that predictions keep the training mean. Only a glitch is left out.
"""

from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.schema.columns import RARE_COUNT_THRESHOLD

_MAX_FRACTION = 0.01  # of outliers at each end of the range
_GAP_RATIO = 2.5  # to the remaining range
_TAIL_ROWS = 30  # from which the tail index is estimated
_GLITCH_NATS = 10.0  # minus the logarithm of the probability that the tail gives such a gap


class ClipBounds(NamedTuple):
    """The range that is fitted, and the wider one whose mean the predictions keep."""

    fitted: tuple[float, float] = (-np.inf, np.inf)
    averaged: tuple[float, float] = (-np.inf, np.inf)


def compute_clip_bounds(y: FloatArray) -> ClipBounds:
    """Return the bounds of `y`, which are infinite at an end without outliers."""
    y, n_tail = np.sort(y), int(_MAX_FRACTION * len(y)) + 2
    if len(y) <= 10 * n_tail or len(np.unique(y[n_tail:-n_tail])) <= 10 * n_tail**0.5:
        return ClipBounds()
    lower, upper = _find_upper_bounds(-y[::-1], n_tail), _find_upper_bounds(y, n_tail)
    return ClipBounds((-lower[0], upper[0]), (-lower[1], upper[1]))


def _find_upper_bounds(y: FloatArray, n_tail: int) -> tuple[float, float]:
    """Return the upper ends of `ClipBounds` for the sorted `y`."""
    tail = y[-n_tail - 1 :]
    gaps = np.flatnonzero(np.diff(tail) > _GAP_RATIO * (tail[:-1] - y[n_tail]))
    # In a Pareto tail, rank × the gap between successive logarithms is exponential (Hill, 1975).
    excess = y[::-1][: min(_TAIL_ROWS, len(y) // 4)] - y[len(y) // 2]
    spacings = -np.diff(np.log(excess[excess > 0])) * np.arange(1, max((excess > 0).sum(), 1))
    averaged = np.inf
    for rank in (n_tail - gaps)[::-1].tolist():
        if rank < RARE_COUNT_THRESHOLD:
            is_plausible = len(spacings) > rank and (
                spacings[rank - 1] < _GLITCH_NATS * spacings[rank:].mean()
            )
            averaged = averaged if is_plausible else y[-rank - 1]
    return float(tail[gaps[0]]) if len(gaps) else np.inf, float(averaged)
