"""Selection penalties, which grow with the number of alternatives, and priors on coefficients.

The priors are Gaussian. Each variance gets Fellner-Schall updates, Σ coefficients² / degrees of
freedom, and is shrunk toward the variance of its kind of basis function.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.knots import SENTINEL, SPIKE
from softrules.learners.search.settings import Hyperparameters, Penalties

SLOPE, LEVEL, REFINEMENT, RULE = range(4)  # the kinds of basis function

_MIN_EXCLUDED_FRACTION = 0.4  # a condition that excludes fewer rows is penalised as broad
_PROHIBITIVE_PENALTY = 1e9


class CoefficientPrior(NamedTuple):
    """The prior of each basis function."""

    variances: FloatArray
    kind_variances: FloatArray  # toward which `variances` are shrunk
    groups: IntArray  # the bases of a group share a variance
    dof_inflation: FloatArray  # the factor by which selection inflated the apparent gain
    signs: IntArray  # required of the coefficient: 1, -1, 0 for any, or 2 if it must be zero


@kernel
def compute_penalties(
    binned: BinnedData, bases: IntArray, rates: Penalties
) -> tuple[IntArray, FloatArray]:
    """Return the kinds and penalties of `bases`. A line's initial bases have no penalty."""
    kinds, penalties = np.empty(len(bases), np.int64), np.empty(len(bases))
    column_nats = math.log(len(binned.n_bins))
    for k in range(len(bases)):
        first, is_rule = bases[k, 0], bases[k, 1] != 0
        j, (a, b, _, d) = first >> encoding.COLUMN_SHIFT, encoding.decode_ramps(first)
        kinds[k], penalties[k] = (RULE, rates.rule) if is_rule else (REFINEMENT, rates.refinement)
        column_cost = rates.condition * (column_nats + 2) if is_rule else rates.column * column_nats
        for code in bases[k]:
            if code:
                penalties[k] += compute_shape_penalty(binned, code, is_rule, rates)
                penalties[k] += column_cost
                excluded = 1.002 - encoding.average_membership(binned, code) if is_rule else 1.0
                shortfall = max(math.log(_MIN_EXCLUDED_FRACTION / excluded), 0.0)
                penalties[k] += rates.broad_condition * shortfall
        if is_rule:
            continue
        spans_grid = a == binned.grid[j, 0] and b == binned.grid[j, -1] and not d
        if binned.n_categories[j]:
            if binned.has_levels[j] and first & encoding.SLOT_MASK & first - 1 == 0:
                kinds[k], penalties[k] = SLOPE if binned.n_bins[j] <= 2 else LEVEL, 0.0
        elif binned.has_levels[j] and b and d - a == 2:
            kinds[k], penalties[k] = LEVEL, 0.0
        elif spans_grid or not first & encoding.PRESENT:
            kinds[k], penalties[k] = SLOPE, 0.0
    return kinds, penalties


@subroutine
def compute_shape_penalty(binned: BinnedData, code: int, is_rule: bool, rates: Penalties) -> float:
    """Return the penalty of the condition `code` beyond that of the simplest condition."""
    j = code >> encoding.COLUMN_SHIFT
    size, n, flags = binned.n_bins[j], binned.n_categories[j], binned.knot_flags[j]
    if n:
        k = 0.0  # The list has k of the n categories.
        for slot in range(size):
            k += binned.knots[j, slot] * (code >> slot & 1)
        k = max(min(k, n - k), 1.0)
        nats = math.lgamma(n + 1.0) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - math.log(2)
        return rates.category_list * max(nats, 0.0) + is_rule * rates.extra_category * (k - 1)
    a, b, c, d = encoding.decode_ramps(code)
    penalty = rates.extra_category * (code & encoding.MISSING != 0)
    for index in range(size if is_rule and binned.has_codes[j] else 0):
        is_ramp_end = (b > a + 1 and index == a) or (d > c + 1 and index == d)
        if binned.is_code[j, index] and (
            is_ramp_end or encoding.compute_membership(binned, code, index) > 0
        ):
            return _PROHIBITIVE_PENALTY  # A special code is neither high nor low.
    if b and d and d - a == 2 and flags[b]:
        return penalty + (rates.spike if flags[b] == SPIKE and binned.knots[j, b] else rates.band)
    penalty += rates.band * (b > 0 and d > 0)
    for start, end in ((a, b), (c, d)):
        has_sentinel = flags[start] == SENTINEL or flags[end] == SENTINEL
        has_outer_spike = (start == 0 and flags[start] > 0) or (end == size - 1 and flags[end] > 0)
        is_spike_step = end - start == 1 and (has_sentinel or has_outer_spike)
        if not end or binned.is_crisp[j] or is_spike_step:
            continue
        steepness = math.log(size / (end - start))
        penalty += _PROHIBITIVE_PENALTY * has_sentinel + rates.steep_ramp * steepness
        for knot in (start, end):
            is_off_grid = True
            for peak in binned.grid[j]:
                is_off_grid &= peak != knot
            penalty += rates.off_grid * is_off_grid
    return penalty


def compute_kind_variances(slope_variance: float, params: Hyperparameters) -> FloatArray:
    """Return the prior variance of each kind of basis, given the estimated `slope_variance`."""
    slope = 1 / (1 / slope_variance + 1 / params.max_variance)
    scale = min(slope, 5) + 0.3
    multiples = [1, params.level_variance, params.refinement_variance, params.rule_variance]
    return np.multiply([slope, slope, scale, scale], multiples)


def pool_variances(evidence: FloatArray, groups: IntArray, prior: FloatArray, weight: Any) -> Any:
    """Return the variance of each basis's group, shrunk toward `prior` with `weight`."""
    squares, dofs = (np.bincount(groups, row)[groups] for row in evidence)
    return (squares + weight * prior) / (dofs + weight)


def compute_ridge(noise: float, variances: FloatArray) -> FloatArray:
    """Return the ridge (1 × bases) that `variances` imply. The intercept's is negligible."""
    ridge = noise / variances
    ridge[0] = 1e-3 * noise
    return ridge[None]
