"""The search for the best condition on one column, in the histogram of a parent rule's rows.

A condition's gain is about ½ Σ (Σ residual·f)² / (variance of f + ridge) over the scores, where
f is the firing with the condition added. The variance excludes what the model already explains.
These gains only propose candidates, which `stepwise_selection` evaluates exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray, IntArray
from softrules._utils.kernels import subroutine
from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, MISSING, PRESENT, ZERO
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.regularization import compute_shape_penalty
from softrules.learners.search.settings import Penalties

MAX_LINE_BASES = 12  # the number of a line's bases that the scan adjusts for

# Per knot, sums over the rows above it, at distance d: residual·d, hessian·d and hessian·d².
_RESIDUAL, _MASS, _SQUARE = range(3)
# The rows of `ScanContext.totals`. First come the sums of residuals (G) and hessians (H) over the
# present values and over a subset of bins. OVERLAP is the factor on (Σ hessian·f)² that the model
# explains, and SCALE the unexplained fraction of the remaining variance. SHIFT is the mean
# residual that the model would explain if the scan skipped no rows.
_PRESENT_G, _PRESENT_H, _SUBSET_G, _SUBSET_H, OVERLAP, SCALE, SHIFT = range(7)

ScoredCode = tuple[int, float]  # a condition, and its gain net of its shape penalty


class ScanContext(NamedTuple):
    """The parameters of a scan, and its scratch buffers."""

    is_rule: bool
    rates: Penalties  # in units of the loss
    ridge: float
    totals: FloatArray  # 7 × scores
    hinges: FloatArray  # knots × 3 × scores
    positions: FloatArray  # the knots, scaled to [0, 1]
    line_hinges: FloatArray  # hinge sums of the line's orthonormalised bases, terminated by NaN
    order: IntArray
    codes: IntArray


def create_scan_buffers(n_scores: int, n_bins: int) -> tuple[Any, ...]:
    """Return the fields of a `ScanContext` from `totals` on."""
    sums = np.empty((7, n_scores)), np.empty((n_bins, 3, n_scores))
    line_hinges = np.full((MAX_LINE_BASES + 1, n_bins), np.nan)
    codes = np.empty(2048, np.int64)  # over 5 for each of 255 knots, and 2 per pair of 20 terms
    return *sums, np.zeros(n_bins), line_hinges, np.empty(n_bins, np.int64), codes


@subroutine
def _compute_gain(residual: float, variance: float, ridge: float, penalty: float) -> float:
    return (0.5 * residual * residual - penalty * variance) / (variance + ridge)


@subroutine
def _compute_split_gains(totals: FloatArray, ridge: float, penalty: float) -> tuple[float, float]:
    """Return the gains of the subset in `totals` and of its complement."""
    inside = outside = 0.0
    for s in range(totals.shape[1]):
        overlap, scale, shift = totals[OVERLAP, s], totals[SCALE, s], totals[SHIFT, s]
        g, h = totals[_SUBSET_G, s], totals[_SUBSET_H, s]
        variance = max(h - h * h * overlap, 0.0) * scale
        inside += _compute_gain(g - h * shift, variance, ridge, penalty)
        g, h = totals[_PRESENT_G, s] - g, totals[_PRESENT_H, s] - h
        variance = max(h - h * h * overlap, 0.0) * scale
        outside += _compute_gain(g - h * shift, variance, ridge, penalty)
    return inside, outside


@subroutine
def _add_bins(sums: Float32Array, start: int, stop: int, totals: FloatArray) -> None:
    """Add the residuals and hessians of the bins from `start` to `stop` to `totals[:2]`."""
    n_scores = totals.shape[1]
    for s in range(n_scores):
        g = h = np.float32(0)
        for k in range(start, stop):
            g, h = g + sums[k, s], h + sums[k, n_scores + s]
        totals[0, s] += g
        totals[1, s] += h


@subroutine
def _clear_totals(totals: FloatArray) -> None:
    for row in range(len(totals)):
        for s in range(totals.shape[1]):
            totals[row, s] = 0.0


@subroutine
def estimate_gain(binned: BinnedData, j: int, sums: Float32Array, scan: ScanContext) -> float:
    """Estimate the best gain on column `j` from a few crisp conditions, to rank the columns."""
    size, totals, rates = binned.n_bins[j], scan.totals, scan.rates
    subset, max_gain = totals[_SUBSET_G:OVERLAP], 0.0
    _clear_totals(totals[:OVERLAP])
    _add_bins(sums, ZERO, size, totals[:_SUBSET_G])
    if binned.n_categories[j]:
        joint_gain = 0.0
        for slot in range(size):
            _clear_totals(subset)
            _add_bins(sums, slot, slot + 1, subset)
            inside, outside = _compute_split_gains(totals, scan.ridge, rates.extra_score)
            max_gain = max(max_gain, inside, outside)
            joint_gain = joint_gain + inside - rates.category_list
        return max(max_gain - rates.category_list * np.log(size / 2), 0.5 * joint_gain)
    start, grid = ZERO, binned.grid[j]
    is_coarse = scan.is_rule and size > len(grid)
    for t in range(len(grid) if is_coarse else size - 1):
        stop = grid[t] + (2 * t < len(grid)) if is_coarse else t + 1
        if stop > start:
            _add_bins(sums, start, stop, subset)
            gain = max(_compute_split_gains(totals, scan.ridge, rates.extra_score))
            max_gain, start = max(max_gain, gain), stop
    if binned.has_missing[j] and scan.is_rule:
        _clear_totals(subset)
        _add_bins(sums, size, size + 1, subset)
        max_gain = max(max_gain, _compute_split_gains(totals, scan.ridge, rates.extra_score)[0])
    return max_gain * (1 if size <= 2 else 1.25)  # A ramp gains more than a threshold.


@subroutine
def sum_hinges(binned: BinnedData, j: int, sums: Float32Array, scan: ScanContext) -> None:
    """Fill `scan` from the histogram `sums` of column `j`, so that a ramp's gain takes O(1)."""
    size, n_scores, knots = binned.n_bins[j], scan.totals.shape[1], binned.knots[j]
    scale = 1 / (knots[size - 1] - knots[0] + 1e-300)
    for k in range(size):
        scan.positions[k] = (knots[k] - knots[0]) * scale
    for s in range(n_scores):
        g = h = gd = hd = hdd = 0.0
        for k in range(size - 1, -1, -1):
            step = scan.positions[min(k + 1, size - 1)] - scan.positions[k]
            gd, hd, hdd = gd + step * g, hd + step * h, hdd + step * (2 * hd + step * h)
            scan.hinges[k, _RESIDUAL, s], scan.hinges[k, _MASS, s] = gd, hd
            scan.hinges[k, _SQUARE, s] = hdd
            g, h = g + sums[k, s], h + sums[k, n_scores + s]
        scan.totals[_PRESENT_G, s], scan.totals[_PRESENT_H, s] = g, h
        scan.totals[_SUBSET_G, s] = sums[size, s]
        scan.totals[_SUBSET_H, s] = sums[size, n_scores + s]


@subroutine
def compute_ramp_gain(code: int, scan: ScanContext) -> float:
    """Return the gain of the numeric condition `code`. Call `sum_hinges` first."""
    (a, b, c, d), sums, totals = encoding.decode_ramps(code), scan.hinges, scan.totals
    ab, cd = scan.positions[b] - scan.positions[a], scan.positions[d] - scan.positions[c]
    rise, fall = 1 / (ab + 1e-30) if b else 0.0, 1 / (cd + 1e-30) if d else 0.0
    constant, missing = 1.0 * (code & PRESENT != 0 and b == 0), 1.0 * (code & MISSING != 0)
    explained, line, m = 0.0, scan.line_hinges, 0
    while not np.isnan(line[m, 0]):
        explained += ((line[m, a] - line[m, b]) * rise - (line[m, c] - line[m, d]) * fall) ** 2
        m += 1
    gain, total_variance, unexplained = 0.0, 1e-12, 1.0
    for is_last in range(m == 0, 2):  # The first pass finds the fraction that the line leaves.
        for s in range(totals.shape[1]):
            base = constant * totals[_PRESENT_H, s] + missing * totals[_SUBSET_H, s]
            fall_mass = (sums[c, _MASS, s] - sums[d, _MASS, s]) * fall
            mass = (sums[a, _MASS, s] - sums[b, _MASS, s]) * rise - fall_mass + base
            rising = sums[a, _SQUARE, s] - sums[b, _SQUARE, s] - 2 * ab * sums[b, _MASS, s]
            falling = sums[c, _SQUARE, s] - sums[d, _SQUARE, s] - 2 * cd * sums[d, _MASS, s]
            square = rising * rise * rise + falling * fall * fall - 2 * fall_mass + base
            variance = max(min(square, mass) - mass * mass * totals[OVERLAP, s], 0.0)
            residual = (sums[a, _RESIDUAL, s] - sums[b, _RESIDUAL, s]) * rise
            residual -= (sums[c, _RESIDUAL, s] - sums[d, _RESIDUAL, s]) * fall
            residual += constant * totals[_PRESENT_G, s] + missing * totals[_SUBSET_G, s]
            residual -= mass * totals[SHIFT, s]
            total_variance += variance
            variance *= totals[SCALE, s] * unexplained
            gain += is_last * _compute_gain(residual, variance, scan.ridge, scan.rates.extra_score)
        unexplained = max(1 - explained / total_variance, 0.002)
    return gain


@subroutine
def find_best_ramp(binned: BinnedData, start: int, side: int, scan: ScanContext) -> ScoredCode:
    """Return the best numeric condition, by a grid search and then hill climbing.

    If `start` is a condition, only climb from it. If it holds only a column, find the best ramp on
    that `side`, or a band that extends the ramp.
    """
    j, codes = start >> COLUMN_SHIFT, scan.codes
    size, is_crisp = binned.n_bins[j], binned.is_crisp[j] and scan.is_rule
    best, max_gain, is_new = start, -np.inf, not start & PRESENT
    stride, iteration = max(size // 8, 1), 0
    while stride:
        is_climbing = iteration > (is_new and scan.is_rule)
        if is_climbing:
            count = _list_neighbors(best, stride, size, is_crisp, codes)
        elif is_new:
            count = _list_grid_ramps(binned, best, side, scan)
            count += 0 if scan.is_rule else _list_knot_ramps(binned, j, codes[count:])
        else:
            codes[0], count = start, 1
        previous = best
        for index in range(count):
            gain = compute_ramp_gain(codes[index], scan)
            if gain > max_gain:
                gain -= compute_shape_penalty(binned, codes[index], scan.is_rule, scan.rates)
                if gain > max_gain:
                    best, max_gain = codes[index], gain
        if max_gain == -np.inf or (is_climbing and best == previous):
            stride //= 2
        iteration += 1
    return best, max_gain


@subroutine
def _list_grid_ramps(binned: BinnedData, start: int, side: int, scan: ScanContext) -> int:
    """Write the ramps between terms, or the bands that extend `start`, and return their count."""
    j, (_, b, c, d), codes = start >> COLUMN_SHIFT, encoding.decode_ramps(start), scan.codes
    grid, is_new, count = binned.grid[j], start == j << COLUMN_SHIFT, 0
    is_crisp, has_missing = scan.is_rule & binned.is_crisp[j], scan.is_rule & binned.has_missing[j]
    n_peaks = binned.n_bins[j] if is_crisp else len(grid)
    for first in range(n_peaks - 1):
        for last in range(first + 1, n_peaks if is_new and not is_crisp else first + 2):
            low, high = (first, last) if is_crisp else (grid[first], grid[last])
            codes[count] = encoding.set_ramp(start, side if is_new else int(b > 0), low, high)
            if is_new:
                codes[count + 1] = codes[count] | MISSING
                count += (low < high) * (1 + has_missing)
            elif low < high and not binned.directions[j] and (0 < b <= low or (d and high <= c)):
                count += 1
    codes[count] = start | (PRESENT if side else MISSING)
    return count + (is_new and has_missing)


@subroutine
def _list_knot_ramps(binned: BinnedData, j: int, codes: IntArray) -> int:
    """Write the hinges, steps and spikes at every knot to `codes`, and return their count."""
    size, grid, count = binned.n_bins[j], binned.grid[j], 0
    for k in range(size):
        for low, high in ((grid[0], k), (k, grid[-1]), (k, k + 1), (k, k + 3)):
            codes[count] = encoding.set_ramp(j << COLUMN_SHIFT, encoding.RISE, low, high)
            count += low < high < size
        codes[count] = encoding.encode_peak(j, k)
        count += 0 < k < size - 1 and binned.knot_flags[j, k] > 0 and not binned.directions[j]
    return count


@subroutine
def _list_neighbors(code: int, stride: int, size: int, is_crisp: bool, codes: IntArray) -> int:
    """Write `code` with one or both ends of a ramp moved by ±`stride`, and return the count."""
    ramps, count = encoding.decode_ramps(code), 0
    for move in range(12):
        side, step, ends = move // 6, stride * (1 - 2 * (move & 1)), move % 6 // 2
        low, high = ramps[2 * side], ramps[2 * side + 1]
        if high and (ends == 2 or not is_crisp):
            low, high = max(low + step * (ends != 1), 0), min(high + step * (ends != 0), size - 1)
            codes[count] = encoding.set_ramp(code, side, low, high)
            _, b, c, d = encoding.decode_ramps(codes[count])
            count += low < high and codes[count] != code and (not d or b <= c)
    return count


@subroutine
def find_best_lists(
    binned: BinnedData, j: int, sums: Float32Array, scan: ScanContext
) -> tuple[int, float, int, float]:
    """Return the best category list of column `j` and its gain, then its complement and gain.

    Lists are prefixes of the categories sorted by effect, for each score with a large χ².
    """
    size, totals, order, keys = binned.n_bins[j], scan.totals, scan.order, scan.positions
    n_scores, subset, chi2 = totals.shape[1], totals[_SUBSET_G:OVERLAP], scan.hinges[0, 0]
    _clear_totals(totals[:_SUBSET_G])
    _add_bins(sums, ZERO, size, totals[:_SUBSET_G])
    max_chi2 = 0.0
    for s in range(n_scores):
        chi2[s] = 0.0
        for slot in range(size):
            chi2[s] += sums[slot, s] ** 2 / (sums[slot, n_scores + s] + scan.ridge)
        max_chi2 = max(max_chi2, chi2[s])
    column, all_slots = j << COLUMN_SHIFT, (1 << size) - 1
    best, max_gain, complement_gain = 0, -np.inf, -np.inf
    for s in range(n_scores):
        n_sorted, mean = 0, totals[_PRESENT_G, s] / (totals[_PRESENT_H, s] + 1e-9)
        for slot in range(size if chi2[s] >= 0.7 * max_chi2 else 0):
            mass = sums[slot, n_scores + s]
            if mass > 0:  # insertion sort
                key, k = (sums[slot, s] - mean * mass) / (mass + 3 * scan.ridge), n_sorted
                while k and keys[k - 1] > key:
                    order[k], keys[k] = order[k - 1], keys[k - 1]
                    k -= 1
                order[k], keys[k], n_sorted = slot, key, n_sorted + 1
        for is_reversed in range(1 + (n_sorted < size) if n_sorted else 0):
            mask = 0
            _clear_totals(subset)
            for k in range(n_sorted - 1):
                slot = order[n_sorted - 1 - k if is_reversed else k]
                mask |= 1 << slot
                _add_bins(sums, slot, slot + 1, subset)
                inside, outside = _compute_split_gains(totals, scan.ridge, scan.rates.extra_score)
                gain = max(inside, outside)
                if gain > max_gain:
                    penalty = compute_shape_penalty(binned, column | mask, scan.is_rule, scan.rates)
                    if gain - penalty > max_gain:
                        best = mask if inside >= outside else all_slots & ~mask
                        max_gain, complement_gain = gain - penalty, min(inside, outside) - penalty

    # A rule negates a list of most categories, and a line uses the list's complement.
    excess, complement = -binned.n_categories[j], all_slots & ~best
    for slot in range(size):
        excess += 2 * int(binned.knots[j, slot]) * (best >> slot & 1)
    if scan.is_rule:
        best, complement = best | MISSING * (excess > 0), complement | MISSING * (excess < 0)
    elif excess > 0 or (excess == 0 and best & 1):
        best = complement
    return column | best, max_gain, column | complement, complement_gain
