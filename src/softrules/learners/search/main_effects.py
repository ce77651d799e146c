"""The initial bases of each line, and the penalty that a column must overcome to get a line."""

import numpy as np
from scipy.special import gammaincc, ndtri

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.knots import SENTINEL
from softrules.tasks.losses.base import Derivatives

_SIGNIFICANCE_MARGIN = 5  # by which a column's χ² must exceed the expected maximum under the null


def list_initial_codes(binned: BinnedData, j: int) -> list[int]:
    """Return the levels of column `j` and, for a number, its slope, sentinel steps and missing."""
    column, size = j << encoding.COLUMN_SHIFT, int(binned.n_bins[j])
    if binned.n_categories[j]:
        return [column | 1 << slot for slot in range(size == 2, size * binned.has_levels[j])]
    grid, flags = binned.grid[j].tolist(), binned.knot_flags[j, :size].tolist()
    ramps = [(grid[0], grid[-1])] if grid[0] < grid[-1] else []
    if SENTINEL in flags:
        ramps += [(k, k + 1) for k in range(size - 1) if SENTINEL in flags[k : k + 2]]
    codes = [encoding.set_ramp(column, encoding.RISE, *ramp) for ramp in dict.fromkeys(ramps)]
    if binned.has_levels[j]:
        codes += [encoding.encode_peak(j, k) for k in range(1, size - 1)]
    return [*codes, column | encoding.MISSING] if binned.has_missing[j] else codes


def screen_columns(active: ActiveSet) -> tuple[FloatArray, IntArray]:
    """Return each column's line penalty, and the column indices by decreasing significance.

    The penalty admits about one null column, however many there are, and a few more if there are
    weak effects. A significant column has none, since others may share its effect.
    """
    params = active.params
    chi2, dofs = _run_score_tests(active.binned, active.state)
    chi2 /= active.noise * active.column_factors
    z = ndtri(np.maximum(gammaincc(dofs / 2, chi2 / 2), 1e-20) / 2)
    n_null = min(2**0.5 * np.exp(-(z**2) / 2).sum(), len(z)) + 1e-9  # Each adds 1 on average.
    is_significant = z**2 > 2 * np.log(len(z)) + _SIGNIFICANCE_MARGIN
    n_weak = len(z) - is_significant.sum() - n_null - 0.3 * n_null**0.5
    n_allowed = params.false_lines * (1 if is_significant.any() else 0.6)
    n_allowed += params.weak_effect_lines * np.clip(n_weak, 0, 3)
    penalty = max(ndtri(min(n_allowed / n_null, 1) / 2) ** 2 / 2, params.min_line_penalty)
    order = np.lexsort(((dofs - chi2) / np.sqrt(dofs), z))
    return penalty * ~is_significant, order


@kernel
def _run_score_tests(binned: BinnedData, state: Derivatives) -> tuple[FloatArray, FloatArray]:
    """Return the χ² and degrees of freedom of a score test of each column's initial bases."""
    statistics, dofs = np.empty(len(binned.n_bins)), np.empty(len(binned.n_bins))
    sums = np.empty((binned.bin_weights.shape[1], 2))
    for j in range(len(binned.n_bins)):
        size, bins, grid = binned.n_bins[j], binned.column_bins[j], binned.grid[j]
        slope = encoding.set_ramp(j << encoding.COLUMN_SHIFT, encoding.RISE, grid[0], grid[-1])
        chi2 = dof = 0.0
        for s in range(len(state.gradient)):
            for k in range(size + 1):
                sums[k, 0] = sums[k, 1] = 0.0
            for i in range(len(bins)):
                sums[bins[i], 0] += state.gradient[s, i]
                sums[bins[i], 1] += state.hessian[s, i]
            g = h = gf = hf = hff = 1e-12  # sums of the gradient, the hessian and the slope f
            for k in range(size + binned.has_missing[j]):
                gradient, hessian = sums[k, 0], sums[k, 1]
                if binned.n_categories[j] or k == size or binned.knot_flags[j, k] == SENTINEL:
                    chi2 += gradient * gradient / (hessian + 0.5)
                    bin_dof = binned.knots[j, k] ** 0.8 if binned.n_categories[j] else 1
                    dof += hessian / (hessian + 0.5) * bin_dof
                else:
                    f = encoding.compute_membership(binned, slope, k)
                    g, h = g + gradient, h + hessian
                    gf, hf, hff = gf + gradient * f, hf + hessian * f, hff + hessian * f * f
            chi2 += g * g / (h + 0.5) + (gf - g * hf / h) ** 2 / (hff - hf * hf / h + 0.1)
            dof += -1 if binned.n_categories[j] else 1
        statistics[j], dofs[j] = chi2, max(dof, 0.5)
    return statistics, dofs
