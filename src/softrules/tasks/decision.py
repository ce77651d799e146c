"""The decision rule, which turns probabilities into a predicted class."""

import math
from typing import TYPE_CHECKING

from msgspec import Struct

from softrules._utils import expressions as nodes
from softrules._utils.expressions import Expression, apply_operator
from softrules._utils.translation import Message

if TYPE_CHECKING:
    from softrules._utils.arrays import FloatArray, IntArray

Matrix = tuple[tuple[float, ...], ...]


class DecisionRule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How probabilities become a prediction. A task without classes has the default rule.

    With `threshold`, the class at index `positive` wins when its probability is at least that,
    and otherwise the likeliest other class. With `costs` (true × predicted), the class of minimum
    expected cost wins. With neither, the likeliest. Ties go to the first class.
    `reason` says how the rule was chosen, and `tuned` whether that was on held-out rows.
    """

    threshold: float | None = None
    positive: int = 1
    costs: Matrix | None = None
    reason: str | Message = ""
    tuned: bool = False


def apply_decision(decision: DecisionRule, probabilities: "FloatArray") -> "IntArray":
    """Return the index of the predicted class for each row of `probabilities`."""
    if decision.costs is not None:
        return (probabilities @ decision.costs).argmin(axis=1)
    if decision.threshold is not None:
        is_positive = probabilities[:, decision.positive] >= decision.threshold
        probabilities = probabilities.copy()
        probabilities[:, decision.positive] = 3.0 * is_positive - 1  # above or below all others
    return probabilities.argmax(axis=1)


def build_decision(decision: DecisionRule, probabilities: Expression) -> Expression:
    """Return `apply_decision` as an expression."""
    predicted: Expression = nodes.Reduction("argmax", probabilities)
    if decision.costs is not None:
        gains = build_decision_scores(decision, probabilities, len(decision.costs))
        predicted = nodes.Reduction("argmax", gains)
    elif decision.threshold is not None:
        probability = nodes.Element(probabilities, decision.positive)
        is_positive = apply_operator("at_least", probability, decision.threshold)
        best_other = nodes.Reduction("argmax", probabilities, decision.positive)
        predicted = apply_operator("where", is_positive, decision.positive, best_other)
    return nodes.Step("predicted", "The index of the predicted class.", predicted)


def build_decision_scores(
    decision: DecisionRule, probabilities: Expression, n_classes: int
) -> Expression:
    """Return a continuous score for each class, of which the predicted class has the maximum."""
    if decision.costs is not None:
        weights = tuple(tuple(-x for x in costs) for costs in zip(*decision.costs, strict=True))
        description = "The expected cost of each prediction, negated."
        return nodes.Step("gains", description, nodes.Linear(probabilities, weights))
    logs = apply_operator("log", apply_operator("add", probabilities, 1e-300))
    if decision.threshold is None:
        return logs
    best_other = nodes.Reduction("max", logs, decision.positive)
    offset = apply_operator("subtract", best_other, math.log(decision.threshold + 1e-300))
    mask = nodes.Constant(tuple(float(k == decision.positive) for k in range(n_classes)))
    return apply_operator("add", logs, apply_operator("multiply", mask, offset))
