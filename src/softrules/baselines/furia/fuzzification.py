"""Fuzzify the bounds of a crisp rule, and compute its certainty factors."""

from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray
from softrules.baselines.furia.ripper import CrispRule
from softrules.baselines.rank_encoding import RankedTable
from softrules.data.dataset import Batch

AT_LEAST, EQUAL, AT_MOST = -1, 0, 1


class Bound(NamedTuple):
    """A membership that is 1 on its `side` of `core`, and falls to 0 over `width` beyond it."""

    feature: int
    side: int
    core: float
    width: float = 0.0

    def compute_excess(self, X: FloatArray) -> FloatArray:
        return self.side * (X[:, self.feature] - self.core)

    def compute_membership(self, X: FloatArray) -> FloatArray:
        if self.side == EQUAL:
            return (X[:, self.feature] == self.core).astype(float)
        if self.width == 0:
            return (self.compute_excess(X) <= 0).astype(float)
        return np.minimum(np.fmax(1 - self.compute_excess(X) / self.width, 0), 1)  # NaN gives 0.


class FuzzyRule(NamedTuple):
    """`certainties[k]` is the certainty factor of the first k + 1 bounds."""

    label: int
    bounds: tuple[Bound, ...]
    certainties: tuple[float, ...]


def decode_rule(rule: CrispRule, table: RankedTable, level_values: list[FloatArray]) -> list[Bound]:
    """Return `rule` in the data's units. A tighter bound replaces an earlier one."""
    bounds: dict[tuple[int, int], Bound] = {}
    for feature, low, high in rule:
        is_lower_bound = high == table.level_counts[feature]
        side = EQUAL if table.is_category[feature] else AT_LEAST if is_lower_bound else AT_MOST
        core = float(level_values[feature][low if is_lower_bound else high])
        bounds[feature, side] = Bound(feature, side, core)
    return list(bounds.values())


def fuzzify_rule(crisp_bounds: list[Bound], label: int, batch: Batch) -> FuzzyRule:
    """Fuzzify each of `crisp_bounds`, always next the one that keeps the highest purity."""
    X, weights, is_positive = batch.X, batch.weight, batch.y == label
    bounds = list(crisp_bounds)
    passes = np.array([bound.compute_membership(X) > 0 for bound in bounds])
    pending = [i for i, bound in enumerate(bounds) if bound.side != EQUAL]
    while pending:
        failure_counts = (~passes).sum(axis=0)
        candidates = {}
        for i in pending:
            rows = np.flatnonzero(failure_counts == ~passes[i])  # These pass all other bounds.
            excess = bounds[i].compute_excess(X)[rows]
            candidates[i] = find_purest_width(excess, is_positive[rows], weights[rows])
        best = max(pending, key=lambda i: candidates[i][0])
        excess = bounds[best].compute_excess(X)
        width = candidates[best][1] or (excess[excess > 0].min() if (excess > 0).any() else 0)
        bounds[best] = bounds[best]._replace(width=float(width))
        passes[best] = bounds[best].compute_membership(X) > 0
        pending.remove(best)
    firings = np.cumprod([bound.compute_membership(X) for bound in bounds], axis=0)
    prior = weights[is_positive].sum() / weights.sum()
    certainties = (2 * prior + firings @ (weights * is_positive)) / (2 + firings @ weights)
    return FuzzyRule(label, tuple(bounds), tuple(certainties.tolist()))


def find_purest_width(
    excess: FloatArray, is_positive: BoolArray, weights: FloatArray
) -> tuple[float, float]:
    """Return the best purity of a bound that rows exceed by `excess`, and its largest width."""
    is_inside, is_outside = excess <= 0, excess > 0
    if not is_outside.any():
        return 0.0, 0.0
    widths, inverse = np.unique(excess[is_outside], return_inverse=True)

    def sum_memberships(weights: FloatArray) -> FloatArray:
        sums = np.bincount(inverse, weights[is_outside])
        return weights[is_inside].sum() + sums.cumsum() - (sums * widths).cumsum() / widths

    purities = sum_memberships(weights * is_positive) / sum_memberships(weights)
    best = np.flatnonzero(purities >= purities.max() - 1e-12)[-1]
    return float(purities[best]), float(widths[best])
