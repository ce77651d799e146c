"""95% confidence intervals in closed form, widened for unequal weights and for grouped rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv, stdtrit

from softrules._utils.arrays import FloatArray, IntArray
from softrules.metrics.estimates import Estimate

Z_95 = 1.959964
PSEUDOCOUNT = 0.5  # Each bound of a skewed mean allows for this many unobserved extreme rows.
_MAX_POISSON_COUNT = 3  # Up to this count, Wilson's lower bound is too high.
_MAX_CORRECTED_ROWS = 50  # Below this, a proportion's continuity correction grows to half a row.
_GROUP_DISCOUNT = 0.7  # on the group count in Student's t, as group effects are seldom normal


class SampleMean(NamedTuple):
    """A mean, the variance of its terms, and the equivalent number of independent rows."""

    value: float
    variance: float
    effective_size: float


class SampleDesign(NamedTuple):
    """Each row's weight and, if rows are dependent, its group code."""

    weights: FloatArray
    groups: IntArray | None

    def take_rows(self, rows: Any) -> "SampleDesign":
        return SampleDesign(self.weights[rows], None if self.groups is None else self.groups[rows])

    @property
    def normalized_weights(self) -> FloatArray:
        return self.weights / self.weights.sum()

    def compute_mean(self, terms: Any) -> SampleMean:
        total = self.weights.sum()
        weights, mean = self.weights / total, float((self.weights * terms).sum() / total)
        deviations = terms - mean
        influences = weights * deviations
        variance, size = float(influences @ deviations), 1 / float(weights @ weights)
        if variance > 1e-24 * mean**2:
            size = min(size, variance / float(influences @ influences))
            size /= self.compute_design_effect(influences)
        elif self.groups is not None:
            size = 1 / float((np.bincount(self.groups, weights) ** 2).sum())
        return SampleMean(mean, variance, size)

    def compute_design_effect(self, influences: FloatArray) -> float:
        """Return the factor by which groups raise the variance of a metric with row `influences`.

        It is the jackknife estimate, inflated so that a normal interval is as wide as Student's.
        """
        if self.groups is None or not influences.any():
            return 1.0
        group_weights = np.bincount(self.groups, self.normalized_weights)
        n_groups = 1 / float(group_weights @ group_weights)
        if n_groups < 1.001:
            return float(len(influences))
        sums = np.bincount(self.groups, influences) / (1 - group_weights)
        effect = float(sums @ sums * (1 - 1 / n_groups) / (influences @ influences))
        return max(1.0, effect) * (compute_t_quantile(self.discount_units(n_groups)) / Z_95) ** 2

    def discount_units(self, unit_count: float) -> float:
        """Return the sample size in Student's t for `unit_count` groups or, without any, rows."""
        return unit_count * (1 if self.groups is None else _GROUP_DISCOUNT)


def compute_t_quantile(sample_size: float) -> float:
    """Return the 97.5th percentile of Student's t for a standard error from `sample_size` units."""
    return float(stdtrit(max(sample_size - 1, 1), 0.975))


def estimate_proportion(mean: SampleMean) -> Estimate:
    """Return Wilson's interval, with Brown, Cai and DasGupta's Poisson bound for small counts."""
    p, size = min(mean.value, 1.0), mean.effective_size
    return Estimate(p, _compute_lower_bound(p, size), 1 - _compute_lower_bound(1 - p, size))


def _compute_lower_bound(proportion: float, size: float) -> float:
    p, shift = proportion - max(0.0, 1 - size / _MAX_CORRECTED_ROWS) / 2 / size, Z_95**2 / size
    if p <= 0:
        return 0.0
    low = (p + shift / 2 - (shift * p * (1 - p) + shift**2 / 4) ** 0.5) / (1 + shift)
    if proportion * size < _MAX_POISSON_COUNT + 0.5:
        low = min(low, float(gammaincinv(proportion * size, 0.05)) / size)
    return max(0.0, min(low, proportion))


def estimate_bounded_mean(mean: SampleMean, limit: float = 1.0) -> Estimate:
    """Estimate a mean of terms from 0 to `limit`, with beta quantiles as bounds."""
    scaled = SampleMean(min(mean.value / limit, 1.0), mean.variance / limit**2, mean.effective_size)

    def compute_bound(extreme: float, level: float) -> float:
        value, variance = _add_pseudocount(scaled, extreme)
        if not (0 < value < 1 and variance > 0):
            return value * limit
        size = max(value * (1 - value) / variance, 1e-3)
        return float(betaincinv(value * size, (1 - value) * size, level)) * limit

    low, high = compute_bound(0, 0.025), compute_bound(1, 0.975)
    return Estimate(mean.value, min(mean.value, low), max(mean.value, high))


def estimate_nonnegative_mean(
    design: SampleDesign, terms: FloatArray, tail_factor: float = 4.0
) -> Estimate:
    """Estimate a mean of long-tailed, non-negative `terms`, with gamma quantiles as bounds.

    This is Fay and Feuer's interval, but allows for a term of `tail_factor` times the maximum.
    """
    if not (maximum := float(terms.max())):
        return Estimate(0.0, 0.0, 0.0)
    mean = design.compute_mean(terms / maximum)
    low = min(mean.value, _compute_gamma_bound(mean, 0, 0.025))
    high = max(mean.value, _compute_gamma_bound(mean, tail_factor, 0.975))
    return Estimate(mean.value * maximum, low * maximum, high * maximum)


def estimate_skewed_mean(design: SampleDesign, terms: FloatArray) -> Estimate:
    """Estimate a mean of `terms` of any sign, with a long tail on either side."""
    minimum, width = float(terms.min()), float(np.ptp(terms))
    mean = design.compute_mean((terms - minimum) / (width or 1.0))
    mirrored = mean._replace(value=1 - mean.value)
    above, below = (max(x.value, _compute_gamma_bound(x, 1.5, 0.975)) for x in (mean, mirrored))
    fractions = Estimate(mean.value, min(mean.value, 1 - below), above)
    return rescale_estimate(fractions, width, minimum)


def _compute_gamma_bound(mean: SampleMean, extreme: float, level: float) -> float:
    value, variance = _add_pseudocount(mean, extreme)
    if not variance > 0:
        return value
    return float(gammaincinv(value**2 / variance, level)) * variance / value


def _add_pseudocount(mean: SampleMean, extreme: float) -> tuple[float, float]:
    """Return `mean` with `PSEUDOCOUNT` rows added at `extreme`, and its squared standard error."""
    size = mean.effective_size + PSEUDOCOUNT
    weight, gap = PSEUDOCOUNT / size, extreme - mean.value
    return mean.value + weight * gap, (1 - weight) * (mean.variance + weight * gap**2) / size


def average_independent(estimates: Sequence[Estimate]) -> Estimate:
    """Average `estimates` from disjoint rows, adding their margins in quadrature."""
    values, *bounds = np.array([(e.value, e.low, e.high) for e in estimates]).T
    below, above = (float(np.linalg.norm(bound - values)) / len(estimates) for bound in bounds)
    mean = float(values.mean())
    return Estimate(mean, mean - below, mean + above)


def average_dependent(estimates: Sequence[Estimate]) -> Estimate | None:
    """Average `estimates` from the same rows, whose errors may be perfectly correlated."""
    triples = [(e.value, e.low, e.high) for e in estimates]
    return Estimate(*np.mean(triples, axis=0).tolist()) if triples else None


def rescale_estimate(estimate: Estimate, factor: float, shift: float = 0.0) -> Estimate:
    low, high = sorted((estimate.low * factor + shift, estimate.high * factor + shift))
    return Estimate(estimate.value * factor + shift, low, high)
