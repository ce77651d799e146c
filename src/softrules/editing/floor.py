"""The floor at zero of the predictions of a target that is never negative."""

import numpy as np
from msgspec.structs import replace

from softrules.data.dataset import Dataset
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.reporting.rule_formatting import count_point_decimals

_MAX_SAMPLE_ROWS = 100_000
_NEWTON_STEPS = 8


def apply_floor(rules: RuleBase, dataset: Dataset) -> RuleBase:
    """Give the fitted `rules` a floor if the target has one, and keep their mean prediction.

    The floor raises the mean, so the intercept is lowered. That lowers the squared error too.
    """
    if rules.nonnegative != dataset.target.has_floor:
        rules = replace(rules, nonnegative=dataset.target.has_floor)
    if not rules.nonnegative or _compute_lower_bound(rules) >= 0:
        return rules
    sample = dataset.sample_rows(_MAX_SAMPLE_ROWS)
    scores, weights = rules.engine.compute_scores(sample.X, 1)[:, 0], sample.weight
    total, shift = float(weights @ scores), 0.0
    if scores.min() >= 0 or total <= 0:
        return rules
    for _ in range(_NEWTON_STEPS):
        shift += (weights @ (scores - shift).clip(0) - total) / (weights @ (scores > shift))
    intercept = round(rules.base[0] - float(shift), count_point_decimals(rules)) + 0.0
    return replace(rules, base=(intercept,))


def remove_floor(model: Model) -> Model:
    """Return `model` with predictions that may be negative."""
    if not model.rules.nonnegative:
        return model
    return replace(model, rules=replace(model.rules, nonnegative=False))


def _compute_lower_bound(rules: RuleBase) -> float:
    """Return a number that no total of `rules` is below."""
    minima = [np.min([0, *line.missing, *(row[0] for row in line.points)]) for line in rules.lines]
    return float(rules.base[0] + sum(minima) + sum(min(x.points[0], 0) for x in rules.rules))
