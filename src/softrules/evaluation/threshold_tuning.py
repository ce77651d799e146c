"""Derive a decision rule from `threshold`, `costs` or `target_recall`."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.translation import Message
from softrules.tasks.classification.target import ClassificationTarget
from softrules.tasks.decision import DecisionRule, Matrix
from softrules.tasks.labels import get_class_index

# Round numbers, so that the printed threshold is exact.
_THRESHOLDS = np.array(
    [0, *(k / 10**e for e in (6, 5, 4) for k in range(10, 100)), *np.arange(10, 1001) / 1000]
)
_MIN_Z_SCORE = 2.0  # of the saving for which a threshold replaces the one that costs imply


@dataclass(frozen=True)
class DecisionPolicy:
    """The decision parameters of an estimator, validated against its classes."""

    positive_index: int
    threshold: float | str | None
    costs: Matrix | None
    target_recall: float | None

    @property
    def is_tuned(self) -> bool:
        """Whether the rule is chosen on held-out rows, which takes more fits."""
        has_binary_costs = self.costs is not None and len(self.costs) == 2
        return has_binary_costs or self.target_recall is not None or self.threshold == "balanced"

    def build_decision(self) -> DecisionRule:
        """Return the rule that the parameters imply without tuning."""
        if isinstance(self.threshold, float):
            return DecisionRule(self.threshold, self.positive_index, reason=Message("as given"))
        return DecisionRule(positive=self.positive_index, costs=self.costs)

    def tune_decision(self, y: IntArray, outputs: FloatArray, weights: FloatArray) -> DecisionRule:
        """Return the best rule for the held-out probabilities `outputs` (rows × classes)."""
        event = self.positive_index
        is_event, risks = y == event, outputs[:, event]
        if self.costs:
            fn_cost, fp_cost = self.costs[event][1 - event], self.costs[1 - event][event]
            threshold = _choose_cost_threshold(is_event, risks, weights, fn_cost, fp_cost)
            cost_ratio = f"{fn_cost / fp_cost:.4g}"
            objective = Message("a miss that costs {} times a false alarm", (cost_ratio,))
        elif is_event.all() or not is_event.any():
            raise InputError("no threshold can be chosen: the held-out rows lack a class")
        elif self.target_recall is not None:
            threshold = _choose_recall_threshold(is_event, risks, weights, self.target_recall)
            objective = Message("a recall of {}", (f"{self.target_recall * 100:.4g}%",))
        else:
            fn_cost, fp_cost = weights[~is_event].sum(), weights[is_event].sum()
            threshold = _choose_cost_threshold(is_event, risks, weights, fn_cost, fp_cost)
            objective = Message("balanced accuracy")
        reason = Message("chosen on held-out rows for {}", (objective,))
        return DecisionRule(threshold, event, reason=reason, tuned=True)


def build_decision_policy(
    target: ClassificationTarget, threshold: Any, costs: Any, target_recall: Any
) -> DecisionPolicy:
    options = {"threshold": threshold, "costs": costs, "target_recall": target_recall}
    names = [name for name, value in options.items() if value is not None]
    if len(names) > 1:
        conflicting = " and ".join(f"`{name}`" for name in names)
        raise InputError(f"{conflicting} each set the decision rule: give one of them")
    # A number refers to the event. Costs by class, and "balanced" for two classes, are symmetric.
    for name in names:
        if isinstance(options[name], Real) or (len(target.class_names) > 2 and costs is None):
            target.require_event(name)
    threshold = float(threshold) if isinstance(threshold, Real) else threshold
    matrix = None if costs is None else _build_cost_matrix(costs, target.labels, target.event)
    return DecisionPolicy(target.event, threshold, matrix, target_recall)


def _build_cost_matrix(costs: Any, classes: Any, event: int) -> Matrix:
    """Return costs (true × predicted). A number or mapping sets false negatives', by default 1."""
    n_classes = len(classes)
    try:
        if isinstance(costs, Real | Mapping):
            fn_costs = np.ones((n_classes, 1))
            cost_by_label = costs if isinstance(costs, Mapping) else {classes[event]: costs}
            for label, cost in cost_by_label.items():
                fn_costs[get_class_index(label, classes, "`costs`")] = cost
            costs = fn_costs * (1 - np.eye(n_classes))
        matrix = np.array(costs, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError("`costs` must hold numbers") from error
    if matrix.shape != (n_classes, n_classes):
        raise InputError(f"`costs` must be a number, a dict, or a {n_classes} × {n_classes} matrix")
    error_costs = matrix[~np.eye(n_classes, dtype=bool)]
    if matrix.diagonal().any() or not ((error_costs > 0) & (error_costs < 1e100)).all():
        raise InputError("`costs` must be finite and above 0 for errors, and 0 on the diagonal")
    return tuple(map(tuple, matrix.tolist()))


def _choose_cost_threshold(
    is_event: BoolArray, risks: FloatArray, weights: FloatArray, fn_cost: float, fp_cost: float
) -> float:
    """Return the Bayes threshold for these false negative and false positive costs, unless refuted.

    If `risks` are calibrated, the minimum of the noisy empirical cost does worse on new rows.
    """
    implied = np.abs(_THRESHOLDS - fp_cost / (fp_cost + fn_cost)).argmin()
    weights = weights / weights.max()
    row_costs = weights * np.where(is_event, fn_cost, -fp_cost)
    totals = _sum_below_thresholds(risks, row_costs)
    best = _find_median_index(totals == totals.min())
    # If no event lies between the two thresholds, the empirical variance is too small.
    model_variances = (weights * (fn_cost + fp_cost)) ** 2 * risks * (1 - risks)
    variances = (_sum_below_thresholds(risks, terms) for terms in (row_costs**2, model_variances))
    standard_error = max(abs(sums[best] - sums[implied]) for sums in variances) ** 0.5
    is_refuted = totals[implied] - totals[best] > _MIN_Z_SCORE * standard_error
    return float(_THRESHOLDS[best if is_refuted else implied])


def _choose_recall_threshold(
    is_event: BoolArray, risks: FloatArray, weights: FloatArray, recall: float
) -> float:
    """Return a threshold that minimises false positives among those that reach `recall`."""
    # Allow for one more event than was observed, or recall on new rows is too low on average.
    max_missed = max(0.0, 1 - recall * (1 + 1 / is_event.sum())) * weights[is_event].sum()
    is_feasible = _sum_below_thresholds(risks, weights * is_event) <= max_missed
    true_negatives = _sum_below_thresholds(risks, weights * ~is_event)
    is_optimal = is_feasible & (true_negatives == true_negatives[is_feasible].max())
    return float(_THRESHOLDS[_find_median_index(is_optimal)])


def _sum_below_thresholds(risks: FloatArray, values: Any) -> FloatArray:
    """Return, for each of `_THRESHOLDS`, the sum of `values` over the rows with lower `risks`."""
    bins = np.searchsorted(_THRESHOLDS, risks, side="right")
    return np.bincount(bins, values, len(_THRESHOLDS) + 1).cumsum()[:-1].astype(float)


def _find_median_index(mask: BoolArray) -> int:
    return int(np.flatnonzero(mask)[mask.sum() // 2])
