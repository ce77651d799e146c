"""What each line of a design claims, and the marginal trend of its column."""

import math
from dataclasses import replace

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray, IntArray
from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.binning import BinnedData, ColumnLayout
from softrules.learners.search.design_matrix import ModelDesign, tabulate_bases
from softrules.learners.search.objective import Objective
from softrules.learners.search.support import LineClaims

_SIGNIFICANT_Z = 1.9  # of a rank correlation: under 1.96, since binning weakens it a little
_SPARSE_ROWS = 20  # A category with fewer must show that it differs from the average row.
_SURPRISE_CONDITIONS = 3  # A zigzag or an opposed line must save as much as this many conditions.


def list_claims(
    design: ModelDesign, firings: Float32Array, layout: ColumnLayout, active: ActiveSet
) -> list[LineClaims]:
    """Return the claims of each line of `design`, whose bases have `firings`."""
    objective, binned, claims = active.objective, active.binned, []
    limits = active.params.thresholds
    min_gain = active.min_gain + _SURPRISE_CONDITIONS * active.condition_penalty
    target_ranks = _rank_target(objective) if objective.loss.n_scores == 1 else None
    for members in design.group_by_entry()[: -len(design.rules.rules) or None]:
        bases = [design.line_bases[k - 1] for k in members]
        j, (knots, matrix) = bases[0].variable, tabulate_bases(bases)
        regular: IntArray = np.arange(len(knots))
        bins: IntArray = np.arange(binned.n_bins[j])
        positions, exceptions = knots, regular[:0]
        is_spike = np.array([(j, knot) in design.spikes for knot in knots.tolist()])
        if j in layout.slots:
            regular = layout.find_order(j)
            positions, bins = np.arange(len(regular), dtype=float), layout.slots[j][regular]
            if binned.has_levels[j] and len(regular) <= 2:
                counts = binned.bin_weights[j, layout.slots[j][layout.fitted[j]]]
                exceptions = layout.fitted[j][counts < _SPARSE_ROWS]
        elif codes := layout.codes.get(j):
            is_code = np.isin(knots, codes)
            regular, exceptions = regular[~is_code], regular[is_code]
            bins = bins[~binned.is_code[j, bins]]
            span = binned.knots[j, bins[[0, -1]]]  # Beyond it lie only padding knots.
            regular = regular[knots[regular] == knots[regular].clip(*span)]
            positions = knots[regular]
        elif len(knots) == len(bins) == 2:
            exceptions = regular[binned.bin_weights[j, :2] < _SPARSE_ROWS]
        sign, trend = 0, np.zeros(len(members))
        if target_ranks is not None and len(regular) > 1:
            ranks = _rank_rows(binned, j, bins) * objective.weights
            z = float(ranks @ target_ranks) / math.sqrt(active.column_factors[j])
            sign = (z > _SIGNIFICANT_Z) - (z < -_SIGNIFICANT_Z)
            trend += sign * (firings[members] @ ranks) / math.sqrt(objective.weights.sum())
        values = matrix[[*regular, *exceptions, -1]]
        numbers = np.array(members), positions, is_spike[regular], values, trend
        nats = [limits.moderate if j in layout.codes else limits.weak] * len(exceptions)
        nat = float(active.nat * active.column_factors[j])
        sign = 0 if binned.directions[j] else sign
        claims.append(LineClaims(*numbers, np.array([*nats, limits.moderate]), sign, nat, min_gain))
    missing_nats = math.log(max(sum(line.values[-1].any() for line in claims), 1))
    for line in claims:  # The more columns have missing values, the more one differs by chance.
        line.exception_nats[-1] += missing_nats
    return claims


def _compute_ranks(weights: FloatArray) -> FloatArray:
    """Return the centred midranks of ordered values with `weights`, scaled to a unit norm."""
    ranks = (weights.cumsum() - weights / 2) / (weights.sum() + 1e-30) - 0.5
    return ranks / np.sqrt(ranks**2 @ weights + 1e-30)


def _rank_rows(binned: BinnedData, j: int, bins: IntArray) -> Float32Array:
    """Return each row's rank among the ordered `bins` of column `j`, or 0 if it is in none."""
    ranks = np.zeros(binned.n_bins[j] + 1, np.float32)
    ranks[bins] = _compute_ranks(binned.bin_weights[j, bins])
    return ranks[binned.column_bins[j]]


def _rank_target(objective: Objective) -> Float32Array:
    """Return the ranks of the null model's residuals, with a variance of 1."""
    weights, ones = objective.weights, np.ones_like(objective.weights)
    unweighted = objective._replace(batch=replace(objective.batch, weight=ones))
    gradient = unweighted.evaluate_model(objective.fit_intercept(), ones[None]).gradient
    inverse = np.unique(-gradient[0], return_inverse=True)[1]
    ranks = _compute_ranks(np.bincount(inverse, weights).astype(float)) * math.sqrt(weights.sum())
    return ranks.astype(np.float32)[inverse]
