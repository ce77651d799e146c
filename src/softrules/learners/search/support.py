"""The test of what a line claims: each feature is removed unless the data supports it.

A reader expects a line to be straight, to follow its column's trend, and to give a missing value
the points of the average row. Each departure from that is a linear contrast of the coefficients.
If its Wald statistic is under a threshold, it is constrained to 0, and the rest is refitted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules.learners.search.settings import Thresholds

_TOLERANCE = 1e-7  # A smaller contrast, or standard error, is already constrained.
_CLIFF_WIDTH = 0.1  # the fraction of a line's span under which a segment needs more evidence
_MAX_CLIFF = 4.0  # the limit on the logarithm of the ratio by which it is narrower
_NONE: Any = np.int64(-1)  # A literal would compile the callees twice.

# A claim is (score, left, middle, right): that the value in row `middle` differs from the one that
# rows `left` and `right` interpolate, or from 0. With only `left`, it is that the line is not level
# from there to `middle`. A `score` of -1 stands for all scores.
_Claim = tuple[int, int, int, int]


class LineClaims(NamedTuple):
    """The printed numbers of a line, as rows of weights on the coefficients `members`."""

    members: IntArray
    positions: FloatArray  # of the regular knots or ordered categories, increasing
    is_spike: BoolArray  # whether a position is a frequent value, beside which a cliff is natural
    values: FloatArray  # a row per position, per special code or sparse category, then if missing
    trend: FloatArray  # the covariance with the column's ranks, signed as its significant trend
    exception_nats: FloatArray  # the threshold of each row of `values` after the positions
    trend_sign: int  # 0 if the trend is not significant, or the user sets the direction
    nat: float  # one nat, in units of the loss
    min_gain: float  # added to a strong threshold, so that a trivial effect fails in a large table

    def is_plain(self, coefficients: FloatArray) -> bool:
        """Return whether the line is straight, follows its trend and has no exceptions."""
        is_straight = len(self.positions) <= 2 and not self.values[len(self.positions) :].any()
        return is_straight and self.trend @ coefficients[0, self.members] >= 0


@kernel
def impose_contrasts(tables: FloatArray, contrasts: FloatArray) -> None:
    """Constrain the swept `tables` by `contrasts`: rows of weights on the bases, then a score."""
    column = np.empty(tables.shape[1])
    for k in range(len(contrasts)):
        _impose_contrast(tables[int(contrasts[k, -1])], contrasts[k], column)


@subroutine
def _impose_contrast(table: FloatArray, contrast: FloatArray, column: FloatArray) -> float:
    """Constrain `contrast` to 0 in the swept `table`, and return the increase in the loss."""
    size, variance, scale = len(table), 0.0, 0.0
    for k in range(size):
        column[k] = 0.0
    for m in range(size - 1):
        for k in range(size if contrast[m] else 0):
            column[k] += table[m, k] * contrast[m]
    for m in range(size - 1):
        variance -= column[m] * contrast[m]
        scale -= table[m, m] * contrast[m] ** 2
    value = column[size - 1]
    if variance < _TOLERANCE**2 + 1e-9 * scale:
        return 0.0
    for m in range(size):
        row, factor = table[m], column[m] / variance
        for k in range(size):
            row[k] += factor * column[k]
    return value * value / (2 * variance) * (abs(value) > _TOLERANCE)


@subroutine
def _write_contrast(line: LineClaims, claim: _Claim, step: int, contrast: FloatArray) -> bool:
    """Write contrast number `step` of `claim`, by member. Return False if there is none."""
    _, left, middle, right = claim
    if right >= 0:
        x = line.positions
        fraction = (x[middle] - x[left]) / (x[right] - x[left])
        for a in range(len(line.members)):
            interpolated = (1 - fraction) * line.values[left, a] + fraction * line.values[right, a]
            contrast[a] = line.values[middle, a] - interpolated
        return step == 0
    row = left + step + 1 if left >= 0 else middle + step
    for a in range(len(line.members) if row <= middle else 0):
        contrast[a] = line.values[row, a] - (left >= 0) * line.values[row - 1, a]
    return row <= middle


@subroutine
def _compute_gain(table: FloatArray, line: LineClaims, claim: _Claim, buffers: Any) -> float:
    """Return the loss increase from removing `claim`, in the swept `table` of one score."""
    (block, contrast, column), members = buffers, line.members
    for a in range(len(members)):
        for b in range(len(members)):
            block[a, b] = table[members[a], members[b]]
        block[a, -1] = block[-1, a] = table[members[a], -1]
    gain, step = 0.0, _NONE + 1
    while _write_contrast(line, claim, step, contrast):
        gain, step = gain + _impose_contrast(block, contrast, column), step + 1
    return gain


@subroutine
def _compute_rise(table: FloatArray, line: LineClaims, start: int, end: int) -> float:
    """Return the value in row `end` less that in row `start`, or 0 if that is negligible."""
    rise = 0.0
    for a in range(len(line.members)):
        rise += (line.values[end, a] - line.values[start, a]) * table[line.members[a], -1]
    return rise * (abs(rise) > _TOLERANCE)


@subroutine
def _find_weakest_run(
    tables: FloatArray, s: int, line: LineClaims, limits: Thresholds, buffers: Any
) -> tuple[float, _Claim]:
    """Return the least ratio of evidence to threshold of a stretch in one direction."""
    table, size = tables[s], len(line.positions)
    n_runs, sign, slope = -1 if len(tables) > 1 else 0, 0.0, 0.0  # A middle class has two runs.
    for k in range(1, size):
        direction = np.sign(_compute_rise(table, line, k - 1, k))
        n_runs, sign = n_runs + (direction != 0 and direction != sign), direction or sign
    for a in range(len(line.members)):
        slope += line.trend[a] * table[line.members[a], -1]
    start, sign, weakest = _NONE + 1, 0.0, (np.inf, (s, _NONE, _NONE, _NONE))
    net_rise = line.trend_sign * _compute_rise(table, line, start, size - 1)
    for k in range(1, size + 1):
        direction = np.sign(_compute_rise(table, line, k - 1, k)) if k < size else -sign
        if sign and direction == -sign:
            threshold = (n_runs > 1) * limits.moderate * line.nat
            if n_runs > 2 or (sign == -line.trend_sign and min(slope, net_rise) < -_TOLERANCE):
                threshold = limits.strong * line.nat + line.min_gain
            claim = (s, start, k - 1, _NONE)
            gain = _compute_gain(table, line, claim, buffers) if threshold else 0.0
            if 0 < gain < weakest[0] * threshold:
                weakest = (gain / threshold, claim)
            start = k - 1
        sign = direction or sign
    return weakest


@subroutine
def _find_weakest(
    tables: FloatArray, line: LineClaims, limits: Thresholds, knots: IntArray, buffers: Any
) -> tuple[float, _Claim]:
    """Return the least ratio of evidence to threshold, and its claim. `knots` are still bends."""
    size, x, weakest = len(line.positions), line.positions, (np.inf, (_NONE, _NONE, _NONE, _NONE))
    for s in range(len(tables)):
        for row in range(size, len(line.values)):
            gain = _compute_gain(tables[s], line, (s, _NONE, row, _NONE), buffers)
            threshold = line.exception_nats[row - size] * line.nat
            if 0 < gain < weakest[0] * threshold:
                weakest = (gain / threshold, (s, _NONE, row, _NONE))
        if size > 1:
            run = _find_weakest_run(tables, s, line, limits, buffers)
            weakest = run if run[0] < weakest[0] else weakest
    for k in range(1, len(knots) - 1):
        left, middle, right = knots[k - 1], knots[k], knots[k + 1]
        gain, n_free = 0.0, 0
        for s in range(len(tables)):
            score_gain = _compute_gain(tables[s], line, (s, left, middle, right), buffers)
            gain, n_free = gain + score_gain, n_free + (score_gain > 0)
        nats = limits.weak * max(n_free, 1)
        if not (line.is_spike[left] or line.is_spike[middle] or line.is_spike[right]):
            width = min(x[middle] - x[left], x[right] - x[middle]) / (x[size - 1] - x[0])
            nats += limits.moderate * min(max(math.log(_CLIFF_WIDTH / width), 0.0), _MAX_CLIFF)
        if gain < weakest[0] * nats * line.nat:
            weakest = (gain / (nats * line.nat), (_NONE, left, middle, right))
    return weakest


@kernel
def _constrain_line(
    tables: FloatArray, line: LineClaims, limits: Thresholds, max_ratio: float, out: FloatArray
) -> tuple[int, float]:
    """Do `constrain_lines` for `line`. Write its contrasts to the zeroed `out`, and count them."""
    cost = 0.0
    knots, size, count = np.empty(len(line.positions), np.int64), len(line.members) + 1, 0
    for k in range(len(knots)):
        knots[k] = k
    contrast, column = np.empty(size), np.empty(tables.shape[1])
    buffers = np.empty((size, size)), contrast, column
    for _ in range(len(out) + len(knots)):
        ratio, claim = _find_weakest(tables, line, limits, knots, buffers)
        if ratio >= max_ratio:
            break
        score, _, middle, right = claim
        if right >= 0:
            for k in range(len(knots) - 1):
                knots[k] = knots[k + (knots[k] >= middle)]
            knots = knots[:-1]
        for s in range(max(score, 0), len(tables) if score < 0 else score + 1):
            step = _NONE + 1
            while count < len(out) and _write_contrast(line, claim, step, contrast):
                for a in range(size - 1):
                    out[count, line.members[a]] = contrast[a]
                out[count, -1] = s
                gain = _impose_contrast(tables[s], out[count], column)
                count, step, cost = count + (gain > 0), step + 1, cost + gain
    return count, cost


def constrain_lines(
    tables: FloatArray, lines: list[LineClaims], limits: Thresholds, max_ratio: float
) -> tuple[FloatArray, float]:
    """Remove from `tables` the claims with under `max_ratio` of the evidence that they need.

    Return their contrasts, as for `impose_contrasts`, and the estimated increase in the loss.
    """
    contrasts, total_cost = [np.zeros((0, tables.shape[1]))], 0.0
    for ratio in (0.3 * max_ratio, max_ratio):  # Removing a weak claim may strengthen another.
        for line in lines:
            out = np.zeros((len(tables) * len(line.members), tables.shape[1]))
            count, cost = _constrain_line(tables, line, limits, ratio, out)
            contrasts.append(out[:count])
            total_cost += cost
    return np.vstack(contrasts), total_cost
