"""Knot placement: the round values of a numeric column at which a ramp may start or end."""

import math
from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import Array, BoolArray, Float32Array, FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine

MAX_EXTRA_KNOTS = 40  # beyond those at even quantiles
MAX_CRISP_VALUES = 5  # of an integer column whose rules list its values
# A spike is a frequent value. A sentinel is a spike that a gap separates from the regular values.
# A special code is treated as a sentinel, and is also exempt from a monotone constraint.
SPIKE, SENTINEL = 1, 2

_MAX_TIE_FRACTION = 0.2  # of the quantiles, for one frequent value
_TOLERANCE = 2e-14  # values with a smaller relative difference print the same
_MAX_SPIKES = 8
_MAX_SLOPE_GAP = 0.25  # of the interdecile range: a slope does not cross a wider gap in a tail
_MIN_END_ROWS = 5  # An outermost knot may lie as far inside the range as this many rows.
_MIN_INNER_SPIKE = 0.05  # the fraction of rows that a spike between other values needs for knots
_MIN_CUT_GAIN, _MIN_CUT_JUMP = 20.0, 5.5  # for a threshold's knots: in nats and standard errors


class KnotContext(NamedTuple):
    """The inputs of knot placement that all columns share."""

    weights: Float32Array
    residuals: Float32Array  # scores × rows, standardised
    n_quantiles: int


@kernel
def compute_column_knots(x: FloatArray, order: IntArray, context: KnotContext, outputs: Any) -> int:
    """Fill `outputs`, a column's part of `BinnedData`, and return the knot count.

    Knots are at even quantiles, in the tails, at and next to spikes, and on both sides of a sharp
    threshold. `order` sorts `x`. The grid is at even quantiles of the regular values, and
    reaches the last knot of a long tail only if the effect stays linear there.
    """
    knots, flags, grid, bins, bin_weights = outputs
    weights, n_quantiles = context.weights, context.n_quantiles
    values, counts, cdf = np.empty(len(x) + 1), np.empty(len(x) + 1), np.empty(len(x) + 2)
    n_unique = n_present = 0
    values[0] = total = 0.0
    for rank in range(len(x)):
        i = order[rank]
        if np.isnan(x[i]):
            break
        if n_unique == 0 or x[i] - values[n_unique - 1] > _TOLERANCE * abs(x[i]):
            values[n_unique], counts[n_unique] = x[i], 0.0
            n_unique += 1
        counts[n_unique - 1] += weights[i]
        total += weights[i]
        n_present += 1
    values, is_spike = values[: max(n_unique, 1)], np.empty(max(n_unique, 1), np.bool_)
    start, stop = _find_spikes(values, counts[:n_unique], total, is_spike)
    for v in range(start + 1, stop - 1 if n_unique > n_quantiles else 0):
        is_spike[v] &= values[v] == 0 or counts[v] > _MIN_INNER_SPIKE * total
    regular, cdf = values[start:stop], cdf[: stop - start + 1]
    cdf[0] = 0.0
    for v in range(start, stop):
        cdf[v - start + 1] = cdf[v - start] + min(counts[v], _MAX_TIE_FRACTION * total + 1)

    slope_ends = np.empty(2)
    for side in range(2):
        slope_ends[side] = regular[_find_slope_end(regular, cdf, side, context)]
    size: Any = np.int64(0)  # A literal 0 would compile `_insert_knot` twice.
    for v in range(len(values)):
        is_level = n_unique < 2 or (n_unique <= MAX_CRISP_VALUES and counts[v] >= _MIN_END_ROWS)
        if is_spike[v] or is_level:
            size = _insert_knot(knots, size, values[v])
        elif is_spike[max(v - 1, 0)] or is_spike[min(v + 1, len(values) - 1)]:
            # It may move toward the spike, but not far into a gap.
            value, spike = values[v], values[v - 1 if v and is_spike[v - 1] else v + 1]
            shift = min(0.45 * abs(spike - value), 0.5 * abs(value - values[len(values) // 2]))
            low, high = (value - shift, value) if spike < value else (value, value + shift)
            margin = 1e-7 * abs(value)  # for float32 rounding error
            size = _insert_knot(knots, size, round_between(low - margin, high + margin))
        elif n_unique <= n_quantiles:
            gap_below = values[max(v, 1)] - values[max(v, 1) - 1]
            gap = min(gap_below, values[min(v + 1, n_unique - 1)] - values[min(v, n_unique - 2)])
            low = max(values[v] - 0.1 * gap, values[0])
            high = min(values[v] + 0.1 * gap, values[-1])
            knot = round_between(low - 1e-7 * abs(low), high + 1e-7 * abs(high))
            size = _insert_knot(knots, size, knot)
    if n_unique > n_quantiles:
        for k in range(n_quantiles):
            knot = _round_quantile(regular, cdf, (k + 0.15) / n_quantiles, 0.7 / n_quantiles)
            size = _insert_knot(knots, size, knot)
        fraction = 0.1 / n_quantiles
        while fraction * total > 2 * _MIN_END_ROWS and fraction > 1e-3 / n_quantiles:
            for q in (0.3 * fraction, 1 - fraction):
                size = _insert_knot(knots, size, _round_quantile(regular, cdf, q, 0.7 * fraction))
            fraction /= 4
        for side in range(2):
            end = _round_end(regular, cdf, side, (len(regular) - 1) * side)
            size = _insert_knot(knots, size, end)
            index = _find_slope_end(regular, cdf, side, context)
            if index != (len(regular) - 1) * side:
                end = _round_end(regular, cdf, side, index)
                size = _insert_knot(knots, size, end)
            slope_ends[side] = end
        cut = _find_sharp_cut(x, order[:n_present], context, total)
        if cut:
            below, above = x[order[cut - 1]], x[order[cut]]
            size = _insert_knot(knots, size, round_between(below, 0.6 * below + 0.4 * above))
            size = _insert_knot(knots, size, round_between(0.4 * below + 0.6 * above, above))
    v = 0
    for k in range(size):
        while v + 1 < len(values) and values[v] < knots[k]:
            v += 1
        if is_spike[v] and values[v] == knots[k]:
            flags[k] = SPIKE if start <= v < stop else SENTINEL

    first, last = 0, size - 1
    while first < last and flags[first] == SENTINEL:
        first += 1
    while last > first and flags[last] == SENTINEL:
        last -= 1
    for t in range(len(grid)):
        value = regular[_find_quantile(cdf, t / (len(grid) - 1))]
        value, grid[t] = min(max(value, slope_ends[0]), slope_ends[1]), first
        while grid[t] < last and value > knots[grid[t]] / 2 + knots[grid[t] + 1] / 2:
            grid[t] += 1
    for t, outer in ((0, first), (len(grid) - 1, last)):
        origin, limit = knots[grid[len(grid) - 1 - t]], knots[grid[t]]
        if origin != limit != knots[outer] and _is_tail_linear(
            x, context, origin, limit, knots[outer]
        ):
            grid[t] = outer
    nearest = 0
    for rank in range(len(x)):
        i = order[rank]
        while nearest + 1 < size and x[i] > knots[nearest] / 2 + knots[nearest + 1] / 2:
            nearest += 1
        bins[i] = nearest if rank < n_present else size
        bin_weights[bins[i]] += weights[i]
    return size


@subroutine
def _find_spikes(x: Array, counts: Array, total: float, is_spike: BoolArray) -> tuple[int, int]:
    """Fill `is_spike` for the sorted unique values `x`, and return the regular values' range.

    A spike is far more frequent than its neighbours, or lies far beyond all other values.
    """
    n_unique, min_count = len(counts), max(8.0, total / 200)
    is_spike[0] = False
    while True:
        n_spikes = 0
        for v in range(n_unique):
            is_spike[v] = False
            if counts[v] < min_count or n_unique < 4:
                continue
            near_count = n_near = 0.0
            for k in range(max(v - 6, 0), min(v + 7, n_unique)):
                if 3 * counts[k] < 2 * counts[v] or abs(k - v) > 3:
                    near_count, n_near = near_count + counts[k], n_near + 1
            is_spike[v] = n_near >= 5 and counts[v] * n_near > 2.5 * near_count + 3 * n_near
            if v == 0:
                is_spike[v] |= x[1] - x[0] > 0.5 * (x[-1] - x[1])
                is_spike[v] |= x[0] < 0 <= x[1] and n_unique > 8
            elif v == n_unique - 1:
                is_spike[v] |= x[v] - x[v - 1] > 0.5 * (x[v - 1] - x[0])
            n_spikes += is_spike[v]
        if n_spikes <= _MAX_SPIKES:
            break
        min_count *= 1.3
    start, stop = 0, len(x)
    for v in range(1, n_unique - 2):
        if not is_spike[v - 1]:
            break
        has_gap = x[v] - x[v - 1] > max(1.5 * (x[v + 2] - x[v]), 0.03 * (x[-1] - x[v]))
        if has_gap or (x[v - 1] < 0 <= x[v] and n_unique > 8):
            start = v
    for v in range(n_unique - 1, start + 2, -1):
        if not is_spike[v]:
            break
        if x[v] - x[v - 1] > max(1.5 * (x[v - 1] - x[v - 3]), 0.2 * (x[v - 1] - x[start])):
            stop = v
    return start, stop


@kernel
def round_between(low: float, high: float) -> float:
    """Return the number in [`low`, `high`] with the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    middle, tolerance = low / 2 + high / 2, (high - low) * 1e-6
    max_power = np.floor(math.log10(max(abs(low), abs(high))))
    for half_digits in range(28 if low < high else 0):
        power, n_steps = max_power - half_digits // 2, 1 + half_digits % 2
        # A quotient of integers is exactly the float that its printed digits parse to.
        unit, divisor = 10.0 ** max(power, 0.0), 10.0 ** max(-power, 0.0) * n_steps
        rounded = np.floor(middle * divisor / unit + 0.5) * unit / divisor
        if low - tolerance <= rounded <= high + tolerance:
            return rounded
    return low


@subroutine
def _insert_knot(knots: FloatArray, size: int, knot: float) -> int:
    """Insert `knot` into the sorted `knots[:size]`, unless it is there. Return the new size."""
    index = size
    while index and knots[index - 1] - knot > _TOLERANCE * abs(knot):
        index -= 1
    if index and knot - knots[index - 1] <= _TOLERANCE * abs(knot):
        return size
    for k in range(size, index, -1):
        knots[k] = knots[k - 1]
    knots[index] = knot
    return size + 1


@subroutine
def _find_quantile(cdf: FloatArray, quantile: float) -> int:
    """Return the index of the value at `quantile`. `cdf` holds cumulative weights, from 0."""
    low, high = 0, len(cdf) - 2
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cdf[middle + 1] <= quantile * cdf[-1] else (low, middle)
    return low


@subroutine
def _round_quantile(x: FloatArray, cdf: FloatArray, start: float, width: float) -> float:
    """Return the roundest number in or just outside the quantiles `start` to `start + width`."""
    low, high = _find_quantile(cdf, start), _find_quantile(cdf, start + width)
    gap_below = x[low] - x[low - 1] if low else 0.0
    gap_above = x[high + 1] - x[high] if high + 1 < len(x) else 0.0
    return round_between(x[low] - 0.45 * gap_below, x[high] + 0.45 * gap_above)


@subroutine
def _find_slope_end(x: FloatArray, cdf: FloatArray, side: int, context: KnotContext) -> int:
    """Return the index of the lowest (`side` 0) or highest value that a slope reaches.

    That is at most one interdecile range beyond the decile, and not across a wide gap.
    """
    lower, upper, step = _find_quantile(cdf, 0.1), _find_quantile(cdf, 0.9), 2 * side - 1
    index = decile = upper if side else lower
    scale = x[upper] - x[lower] or np.inf
    while 0 <= index + step < len(x) and abs(x[index + step] - x[decile]) <= scale:
        if (
            abs(x[index + step] - x[index]) > _MAX_SLOPE_GAP * scale
            and len(x) > context.n_quantiles
        ):
            break
        index += step
    return index


@subroutine
def _round_end(x: FloatArray, cdf: FloatArray, side: int, index: int) -> float:
    """Return a round number just inside `x[index]`, which is in the lower (`side` 0) or upper tail.

    It is not set by one extreme value, which it would disclose.
    """
    fraction = min((_MIN_END_ROWS - 0.5) / cdf[-1], 0.05)
    inner = x[_find_quantile(cdf, 1 - fraction if side else fraction)]
    extent = inner - x[_find_quantile(cdf, 0.5)]
    outer = min(x[index], inner + extent) if side else max(x[index], inner + extent)
    extent = outer - x[_find_quantile(cdf, 0.5)]
    inner = min(inner, outer - 0.1 * extent) if side else max(inner, outer - 0.1 * extent)
    return round_between(min(inner, outer), max(inner, outer))


@subroutine
def _find_sharp_cut(x: FloatArray, order: IntArray, context: KnotContext, total: float) -> int:
    """Return the number of rows below the best threshold on `x`, or 0 if it is not sharp."""
    weights, residuals = context.weights, context.residuals
    cut, max_statistic, best_score = 0, 2 * _MIN_CUT_GAIN, 0
    for s in range(residuals.shape[0]):
        mean = left_sum = weight = 0.0
        for rank in range(len(order)):
            mean += residuals[s, order[rank]]
        mean /= total
        for rank in range(1, len(order)):
            i = order[rank - 1]
            left_sum, weight = left_sum + residuals[s, i] - mean * weights[i], weight + weights[i]
            scale = weight * (total - weight) + 2 * total
            if left_sum * left_sum * total > max_statistic * scale and x[order[rank]] > x[i]:
                cut, max_statistic, best_score = rank, left_sum * left_sum * total / scale, s
    # A smooth effect has a best threshold too, but no jump between the adjacent rows.
    radius = min(max(len(order) // 25, 12), cut, len(order) - cut)
    jump = variance = 0.0
    for side in range(2 if cut else 0):
        residual = square = weight = 0.0
        for rank in range(cut - radius + side * radius, cut + side * radius):
            i = order[rank]
            residual, weight = residual + residuals[best_score, i], weight + weights[i]
            square += residuals[best_score, i] * residuals[best_score, i] / weights[i]
        jump = residual / weight - jump
        variance += (square - residual * residual / weight + 1) / (radius + 1) / weight
    return cut if jump * jump > _MIN_CUT_JUMP**2 * variance else 0


@subroutine
def _is_tail_linear(
    x: FloatArray, context: KnotContext, low: float, high: float, end: float
) -> bool:
    """Return whether a slope from `low` explains more if it continues past `high` to `end`."""
    weights, residuals = context.weights, context.residuals[0]
    explained = gain = 0.0
    for f_max in (1.0, (end - low) / (high - low)):
        sum_w = sum_r = sum_f = sum_ff = sum_rf = 1e-300  # of weights, residuals and the slope f
        for i in range(len(x)):
            if not np.isnan(x[i]):
                f = min(max((x[i] - low) / (high - low), 0.0), f_max)
                sum_w += weights[i]
                sum_r, sum_rf = sum_r + residuals[i], sum_rf + residuals[i] * f
                sum_f, sum_ff = sum_f + weights[i] * f, sum_ff + weights[i] * f * f
        gain = (sum_rf - sum_r * sum_f / sum_w) ** 2 / (sum_ff - sum_f * sum_f / sum_w) - explained
        explained += gain
    return gain > 1.5 * (1 - explained / sum_w) and explained > 9
