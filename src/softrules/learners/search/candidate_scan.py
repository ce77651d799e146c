"""The histogram kernel that proposes line bases, longer rules and moved ramps."""

from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules.learners.search import condition_search as search
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, compute_membership, write_firing
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.condition_search import OVERLAP, SCALE, SHIFT, ScanContext

_FALSE: Any = np.False_  # A literal would compile `write_firing` twice.
_SCALED, _MASS = range(2)  # the first bins of the histogram's extra column


class ParentRules(NamedTuple):
    """Partial rules to extend, one per row, and the scan's results for them."""

    codes: IntArray
    explained: FloatArray  # the fraction of each that the model explains
    best_codes: IntArray  # output: two conditions for each of the best columns
    gains: FloatArray  # output: their gains, or -inf
    moved: IntArray  # the removed condition whose ramps are to be moved, or 0
    coefficients: FloatArray  # of the basis from which that condition was removed


class ResidualWindow(NamedTuple):
    """The model's residuals on the rows from `first_row` on."""

    first_row: int
    derivatives: Float32Array  # rows × (each score's residual, each score's hessian)
    min_firings: Float32Array  # a row with a smaller firing is skipped
    hessians: FloatArray  # each score's total
    explained: FloatArray  # per column, the fraction of a condition on it that the model explains
    line_codes: IntArray  # the selected bases of all lines
    sums: Float32Array  # the histogram buffer: (columns + 1) × bins × derivatives


@subroutine
def _build_histogram(
    bins: IntArray, firing: Float32Array, window: ResidualWindow, rows: IntArray, sums: Float32Array
) -> None:
    """Sum residual·f and hessian·f² by column and bin, and hessian·f in the extra column."""
    derivatives, n_rows, width = window.derivatives, 0, sums.shape[2]
    for j in range(len(sums)):
        for k in range(sums.shape[1]):
            for c in range(width):
                sums[j, k, c] = 0
    for i in range(len(firing)):
        rows[n_rows] = i
        n_rows += firing[i] > window.min_firings[i]
    scaled, masses = sums[-1, _SCALED], sums[-1, _MASS]
    if width == 2:  # the fast path for one score
        mass = np.float32(0)
        for index in range(n_rows):
            i = rows[index]
            g, h = derivatives[i, 0] * firing[i], derivatives[i, 1] * firing[i]
            mass, h = mass + h, h * firing[i]
            for j in range(bins.shape[1]):
                k = bins[i, j]
                sums[j, k, 0] += g
                sums[j, k, 1] += h
        masses[1] = mass
        return
    for index in range(n_rows):
        i = rows[index]
        f = firing[i]
        for c in range(width):
            masses[c] += derivatives[i, c] * f
            scaled[c] = derivatives[i, c] * (f if 2 * c < width else f * f)
        for j in range(bins.shape[1]):
            cell = sums[j, bins[i, j]]
            for c in range(width):
                cell[c] += scaled[c]


@subroutine
def _set_adjustments(
    sums: Float32Array, hessians: FloatArray, parent: float, child: float, scan: ScanContext
) -> None:
    """Adjust `scan` for the explained fractions of the `parent` and the `child` condition."""
    totals = scan.totals
    for s in range(len(hessians)):
        residual, square, mass = 0.0, 1e-12, sums[-1, _MASS, len(hessians) + s]
        for k in range(sums.shape[1]):
            residual, square = residual + sums[0, k, s], square + sums[0, k, len(hessians) + s]
        totals[SHIFT, s] = residual / square * (parent > 0.5)
        fraction = min(mass / square * mass / hessians[s], 1.0)  # explained by the intercept
        totals[SCALE, s] = 1 - child * fraction
        totals[OVERLAP, s] = (1 - (1 - fraction) * (1 - parent) / totals[SCALE, s]) / square


@subroutine
def _pop_argmax(gains: FloatArray) -> int:
    """Return the index of the maximum of `gains` and set it to -inf, or -1 if all are -inf."""
    best = 0
    for j in range(len(gains)):
        if gains[j] > gains[best]:
            best = j
    is_finite, gains[best] = gains[best] > -np.inf, -np.inf
    return best if is_finite else -1


@kernel
def scan_parents(
    binned: BinnedData, parents: ParentRules, window: ResidualWindow, scan: ScanContext
) -> None:
    """Fill `parents.best_codes` and `parents.gains`.

    For lines, the one parent is empty and each column gives one condition. A parent with a `moved`
    condition gives only its replacement, with the gain relative to the current condition.
    """
    n_rows, n_columns = len(window.derivatives), len(binned.n_bins)
    firing, rows = np.empty(n_rows, np.float32), np.empty(n_rows, np.uint32)
    estimates = np.empty(n_columns)
    shapes = np.empty((search.MAX_LINE_BASES + 2, window.sums.shape[1]))
    for p in range(len(parents.codes)):
        parent, moved, last_explained = parents.codes[p], parents.moved[p], -1.0
        bins = binned.single_column_bins[moved >> COLUMN_SHIFT] if moved else binned.row_bins
        histogram = window.sums[: bins.shape[1] + 1]
        write_firing(binned, parent, _FALSE, window.first_row, firing)
        _build_histogram(bins[window.first_row :], firing, window, rows, histogram)
        # Negative ranks estimate the gain of every column, and the others search the best columns.
        for rank in range(0 if moved else -n_columns, parents.gains.shape[1] // 2):
            j = moved >> COLUMN_SHIFT if moved else n_columns + rank
            j = _pop_argmax(estimates) if rank >= 0 and not moved else j
            if j < 0:
                break
            sums = histogram[0 if moved else j]
            explained = parents.explained[p] if moved else window.explained[j]
            if not scan.is_rule:
                _subtract_line(binned, j, window, shapes, scan, rank >= 0)
            elif explained != last_explained:
                last_explained = explained
                _set_adjustments(histogram, window.hessians, parents.explained[p], explained, scan)
            if rank < 0:
                is_valid = binned.n_bins[j] > 0 and binned.representatives[j] == j
                for code in parent:
                    is_valid &= not code or code >> COLUMN_SHIFT != j
                estimates[j] = search.estimate_gain(binned, j, sums, scan) if is_valid else -np.inf
                continue
            codes, gains = parents.best_codes[p, 2 * rank :], parents.gains[p, 2 * rank :]
            if binned.n_categories[j]:
                results = search.find_best_lists(binned, j, sums, scan)
                codes[0], gains[0], codes[1], gains[1] = results
                continue
            if moved:
                _remove_basis(binned, parents, p, sums, scan.totals)
            search.sum_hinges(binned, j, sums, scan)
            for side in range(1 + (scan.is_rule and not moved)):
                start = moved if moved else j << COLUMN_SHIFT
                codes[side], gains[side] = search.find_best_ramp(binned, start, side, scan)
            if moved:
                gains[0] = search.compute_ramp_gain(codes[0], scan)
                gains[0] -= search.compute_ramp_gain(moved, scan)
    scan.line_hinges[0, 0] = np.nan


@subroutine
def _remove_basis(
    binned: BinnedData, parents: ParentRules, p: int, sums: Float32Array, totals: FloatArray
) -> None:
    """Change the residuals in `sums` to those of the model without the basis of parent `p`."""
    code, coefficients, n_scores = parents.moved[p], parents.coefficients[p], totals.shape[1]
    n_bins = binned.n_bins[code >> COLUMN_SHIFT] + (parents.codes[p, 0] > 0)
    for s in range(n_scores):
        mass = 0.0
        for k in range(n_bins):
            mass += sums[k, n_scores + s] * compute_membership(binned, code, k)
        for k in range(n_bins):
            centered = compute_membership(binned, code, k) - mass * totals[OVERLAP, s]
            sums[k, s] += sums[k, n_scores + s] * coefficients[s] * centered * totals[SCALE, s]


@subroutine
def _compute_inner_product(weights: FloatArray, x: FloatArray, y: FloatArray) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * x[k] * y[k]
    return total


@subroutine
def _subtract_line(
    binned: BinnedData, j: int, window: ResidualWindow, shapes: Any, scan: ScanContext, exact: bool
) -> None:
    """Project the line of column `j` out of its histogram. If `exact`, fill `scan.line_hinges`."""
    sums, codes, totals = window.sums[j], window.line_codes, scan.totals
    size, n_scores, n_shapes = binned.n_bins[j], totals.shape[1], 0
    masses = shapes[-1, :size]
    for k in range(size):
        masses[k] = 0.0
        for s in range(n_scores):
            masses[k] += sums[k, n_scores + s]
    for index in range(-1, len(codes)):  # -1 is the intercept.
        if n_shapes > search.MAX_LINE_BASES or (index >= 0 and codes[index] >> COLUMN_SHIFT != j):
            continue
        shape = shapes[n_shapes]
        for k in range(size):
            shape[k] = 1.0 if index < 0 else compute_membership(binned, codes[index], k)
        initial_norm = _compute_inner_product(masses, shape, shape)
        for m in range(n_shapes):  # Gram-Schmidt
            projection = _compute_inner_product(masses, shape, shapes[m])
            for k in range(size):
                shape[k] -= projection * shapes[m, k]
        norm = _compute_inner_product(masses, shape, shape)
        if index >= 0 and norm <= 1e-6 * initial_norm + 1e-20:
            continue
        for k in range(size):
            shape[k] /= np.sqrt(norm) + 1e-30
        for s in range(n_scores):
            projection = square = 1e-30
            for k in range(size):
                projection += sums[k, s] * shape[k]
                square += sums[k, n_scores + s] * shape[k] * shape[k]
            for k in range(size):
                sums[k, s] -= sums[k, n_scores + s] * shape[k] * projection / square
            if index < 0:
                totals[OVERLAP, s] = shape[0] * shape[0] / square
                totals[SCALE, s], totals[SHIFT, s] = 1.0, 0.0
            elif not exact:  # A crisp threshold underestimates the gain from a line's residuals.
                totals[SCALE, s] = 0.3
        n_shapes += 1
    knots = binned.knots[j]
    for m in range(n_shapes - 1 if exact and not binned.n_categories[j] else 0):
        upper_sum = scan.line_hinges[m, size - 1] = 0.0
        for k in range(size - 2, -1, -1):
            upper_sum += masses[k + 1] * shapes[m + 1, k + 1]
            step = (knots[k + 1] - knots[k]) / (knots[size - 1] - knots[0])
            scan.line_hinges[m, k] = scan.line_hinges[m, k + 1] + step * upper_sum
    scan.line_hinges[n_shapes - 1, 0] = np.nan
