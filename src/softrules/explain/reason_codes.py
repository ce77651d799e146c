"""Reason codes, as `softrules.model.reasons` defines them."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.kernels import kernel
from softrules.explain.contributions import ScoredBlock
from softrules.explain.inputs import require_rows
from softrules.model import reasons
from softrules.model.firing import evaluate_factors
from softrules.model.reasons import MIN_REASON_VALUE
from softrules.model.rulebase import RuleBase


class ReasonRanker:
    """Finds the `count` reasons that raise a row's score most above that of a reference.

    `reference` is encoded rows, and None stands for the training table.
    """

    def __init__(
        self,
        rules: RuleBase,
        count: int,
        reference: FloatArray | None = None,
        by: reasons.ReasonsBy = "rule",
        wording: reasons.ReasonLabels | None = None,
    ) -> None:
        reasons.validate_reason_options(rules, by, wording)
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"the reason count must be an integer of at least 1, not {count!r}")
        self.rules = rules
        self.count = count
        self.by = by
        self.groups = reasons.group_reason_columns(rules, wording) if by == "column" else {}
        self.is_ablation_based = by == "column" and reasons.is_ablation_based(rules)
        self.products = [p for stage in rules.engine.plan.stages for p in stage.products]
        self.points = np.array([p.points for p in self.products]).reshape(-1, len(rules.base))
        # The reference's mean of each product or, for ablation, of each group's drop in each score.
        if reference is None and self.is_ablation_based:
            self.means = np.zeros((len(self.groups), len(rules.base)))
        elif reference is None:
            self.means = np.array([product.mean for product in self.products])
        elif self.is_ablation_based:
            scores = rules.engine.compute_scores(require_rows(reference, "the reference"))
            self.means = self._compute_score_drops(reference, scores).mean(axis=1)
        else:
            products = rules.engine.compute_products(require_rows(reference, "the reference"))
            self.means = products.mean(axis=1)

    def rank_block(self, block: ScoredBlock) -> tuple[IntArray, FloatArray]:
        """Return the top reasons' indices, or -1, and their values. Both are `count` × rows.

        An index is among the lines and rules or, by column, among the `groups` of variables.
        """
        score_indices = block.score_indices
        if self.is_ablation_based:
            drops = self._compute_score_drops(block.encoded_rows, block.scores)
            drops = drops[:, np.arange(len(score_indices)), score_indices]
            values = np.ascontiguousarray(drops - self.means[:, score_indices])
        else:
            points = self.points if len(self.rules.base) == 1 else self.points[:, score_indices]
            excess = block.products - self.means[:, None]
            if self.by == "rule":
                values = self._sum_by_rule(np.multiply(excess, points, out=excess))
            else:
                values = self._split_by_column(excess, points, block.encoded_rows)
        values *= 1 - reasons.TIE_BREAK_FRACTION * np.arange(len(values))[:, None]
        return _select_largest(values, self.count)

    def to_columns(self, indices: IntArray) -> dict[str, Any]:
        """Convert `indices` (rows × `count`) to named columns of ids or texts, missing for -1."""
        if self.by == "rule":
            ids = np.array([*(component.id for component in self.rules), 0], np.int64)
            columns = [pd.arrays.IntegerArray(ids[column], column < 0) for column in indices.T]
        else:
            columns = list(map(_build_text_array(tuple(self.groups)).take, indices.T))
        return {f"reason_{rank}": column for rank, column in enumerate(columns, 1)}

    def _sum_by_rule(self, values: FloatArray) -> FloatArray:
        """Sum `values` (products × rows) into lines and rules × rows."""
        if len(values) == len(self.rules) and len(self.rules.base) == 1:
            return values
        sums = np.zeros((len(self.rules), values.shape[1]))
        index_by_id = {component.id: i for i, component in enumerate(self.rules)}
        for product, value in zip(self.products, values, strict=True):
            sums[index_by_id[product.id]] += value
        return sums

    def _split_by_column(self, excess: FloatArray, points: FloatArray, X: FloatArray) -> FloatArray:
        """Divide each product's `excess` × `points` among its factors' groups: groups × rows."""
        [stage] = self.rules.engine.plan.stages
        sums = np.zeros((len(self.groups), len(X)))
        group_indices = {j: i for i, group in enumerate(self.groups.values()) for j in group}
        joint = sorted({k for p in stage.products if len(p.factors) > 1 for k in p.factors})
        factors = [stage.factors[k] for k in joint]
        memberships = evaluate_factors(factors, X.T) if joint else np.empty(0)
        shortfalls = dict(zip(joint, 1 - memberships, strict=True))
        for product, deviation, value in zip(stage.products, excess, excess * points, strict=True):
            parts = [value]
            if len(product.factors) > 1:
                weights = [np.maximum(deviation >= 0, shortfalls[k]) for k in product.factors]
                total = np.maximum(sum(weights), np.finfo(float).tiny)
                parts = [value * (weight / total) for weight in weights]
            for k, part in zip(product.factors, parts, strict=False):
                sums[group_indices[stage.factors[k].variable]] += part
        return sums

    def _compute_score_drops(self, X: FloatArray, scores: FloatArray) -> FloatArray:
        """Return the drop in `scores` when a group is set to missing: groups × rows × scores."""
        ablated, drops = np.array(X, order="F"), np.empty((len(self.groups), *scores.shape))
        for drop, variables in zip(drops, self.groups.values(), strict=True):
            ablated[:, variables] = np.nan
            drop[:] = scores - self.rules.engine.compute_scores(ablated)
            ablated[:, variables] = X[:, variables]
        return drops


@lru_cache(16)
def _build_text_array(texts: tuple[str, ...]) -> Any:
    return pd.Series([*texts, None]).array


@kernel
def _select_largest(values: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """Select each row's `count` largest `values` (reasons × rows), which are then set to zero."""
    indices = np.full((count, values.shape[1]), -1)
    maxima = np.full((count, values.shape[1]), MIN_REASON_VALUE)
    for rank in range(min(count, len(values))):
        index, maximum = indices[rank], maxima[rank]
        for reason in range(len(values)):
            candidates = values[reason]
            for row in range(len(candidates)):
                is_greater = candidates[row] > maximum[row]
                index[row] = reason if is_greater else index[row]
                maximum[row] = candidates[row] if is_greater else maximum[row]
        for row in range(len(index)):
            if index[row] >= 0:
                values[index[row], row] = 0.0
    return indices, maxima
