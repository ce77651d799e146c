"""A model's scores for some rows, and their decomposition by line and rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules.metrics.estimates import ConformalMargins
from softrules.model import Model
from softrules.model.firing import evaluate_factors
from softrules.model.plan import build_factor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Line, Rule
from softrules.tasks.decision import apply_decision
from softrules.tasks.target import Target

INTERVAL_COVERAGE = 0.9  # of the prediction intervals in explanations and the report


class Contribution(NamedTuple):
    """What a line or rule adds to one row's explained score. A line's firing is 1."""

    component: Line | Rule
    firing: float
    points: float


class ConditionMembership(NamedTuple):
    """One row's membership in a condition. `shifted_value` is its input to a deep layer."""

    rule: Rule
    layer: int
    condition: Condition
    shifted_value: float
    membership: float


class ScoredBlock:
    """The `products` (products × rows) of `encoded_rows`, with scores and outputs on demand.

    It avoids `cached_property`, whose lock in Python 3.11 would serialize the scoring threads.
    """

    _scores: FloatArray | None = None
    _outputs: FloatArray | None = None

    def __init__(self, model: Model, encoded_rows: FloatArray) -> None:
        self.model, self.rules = model, model.rules
        self.encoded_rows = encoded_rows
        self.products = model.rules.engine.compute_products(encoded_rows)

    @property
    def scores(self) -> FloatArray:
        """Rows × scores, in C order because the rounding of the softmax depends on the layout."""
        if self._scores is None:
            self._scores = np.ascontiguousarray(self.rules.engine.sum_products(self.products))
        return self._scores

    @property
    def outputs(self) -> FloatArray:
        """Rows × outputs: the inverse link of the scores."""
        if self._outputs is None:
            self._outputs = self.rules.task.link.apply_inverse(self.scores)
        return self._outputs

    @property
    def log_probabilities(self) -> FloatArray:
        """Rows × classes: the log softmax, which stays accurate for probabilities near 0 or 1."""
        scores = self.rules.task.link.expand_class_scores(self.scores)
        offsets = scores - scores.max(axis=1, keepdims=True)
        return offsets - np.logaddexp.reduce(offsets, axis=1, keepdims=True)

    @property
    def predictions(self) -> Any:
        """Each row's prediction, encoded as the targets are."""
        return self.rules.task.predict_encoded(self.outputs, self.model.decision)

    @property
    def score_indices(self) -> IntArray:
        """Each row's explained score: that of its prediction, or the only one."""
        n_rows = len(self.encoded_rows)
        return self.predictions if len(self.rules.base) > 1 else np.zeros(n_rows, np.intp)

    @property
    def decision_values(self) -> FloatArray:
        """The scores as `decision_function` returns them."""
        link, scores = self.rules.task.link, self.scores
        return scores if scores.shape[1] > 1 else scores[:, 0] * link.score_sign


@dataclass(frozen=True, eq=False, repr=False)
class ScoreDecomposition:
    """The arrays of an explanation of `encoded_rows`."""

    model: Model
    target: Target
    encoded_rows: FloatArray

    @property
    def rules(self) -> RuleBase:
        return self.model.rules

    @cached_property
    def firings(self) -> FloatArray:
        """Rows × lines and rules: each rule's firing, from 0 to 1. A line always has 1."""
        firings = self.rules.engine.compute_firings(self.encoded_rows)
        if not self.rules.lines:
            return firings
        return np.vstack([np.ones((len(self.rules.lines), len(self))), firings.T]).T

    @cached_property
    def outputs(self) -> FloatArray:
        """Rows × outputs: the probabilities of the classes, or the predicted value."""
        return self.rules.engine.compute_outputs(self.encoded_rows)

    @cached_property
    def predicted_indices(self) -> IntArray:
        """The index in `classes` of each row's prediction."""
        return apply_decision(self.model.decision, self.outputs)

    @property
    def explained_class_indices(self) -> IntArray:
        """Per row, the index of the explained class: the event of two, or the prediction."""
        rules = self.rules
        return self.predicted_indices if len(rules.base) > 1 else np.full(len(self), rules.event)

    @property
    def score_indices(self) -> IntArray:
        """Per row, the index of the explained score."""
        return self.predicted_indices if len(self.rules.base) > 1 else np.zeros(len(self), np.intp)

    @property
    def start(self) -> FloatArray:
        """Per row, the intercept of the explained score."""
        return self.rules.engine.base[self.score_indices]

    @property
    def total(self) -> FloatArray:
        """Per row, the explained score."""
        scores = self.rules.engine.compute_scores(self.encoded_rows)
        return scores[np.arange(len(self)), self.score_indices]

    @property
    def points(self) -> FloatArray:
        """Rows × lines and rules: what each adds to the explained score."""
        contributions = self.rules.engine.compute_contributions(self.encoded_rows)
        if len(self.rules.base) == 1:
            return contributions[:, :, 0]
        return contributions[np.arange(len(self)), :, self.predicted_indices]

    def rank_contributions(self, row: int = 0) -> tuple[float, list[Contribution]]:
        """Return the intercept of `row`, and its non-zero contributions by descending size."""
        single = self[row]
        items = map(Contribution, self.rules, single.firings[0].tolist(), single.points[0].tolist())
        ranked = sorted((item for item in items if item.points), key=lambda item: -abs(item.points))
        return float(single.start[0]), ranked

    def iter_memberships(self, row: int = 0) -> Iterator[ConditionMembership]:
        """Yield the membership of `row` in every condition of every rule."""
        rules = self.rules
        layers = zip(rules.layers, rules.engine.iter_layers(self[row].encoded_rows), strict=True)
        for depth, (layer, (inputs, _)) in enumerate(layers, 1):
            pairs = [(rule, condition) for rule in layer.rules for condition in rule.conditions]
            factors = [build_factor(rules.variables[c.variable], c) for _, c in pairs]
            memberships = evaluate_factors(factors, inputs)[:, 0].tolist()
            for (rule, condition), membership in zip(pairs, memberships, strict=True):
                value = float(inputs[condition.variable, 0])
                yield ConditionMembership(rule, depth, condition, value, membership)

    def __len__(self) -> int:
        return len(self.encoded_rows)

    def __getitem__(self, rows: Any) -> Self:
        row_indices: Any = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, encoded_rows=self.encoded_rows[row_indices])


def get_interval_margins(model: Model) -> ConformalMargins | None:
    """Return the interval margins, if enough rows were held out for `INTERVAL_COVERAGE`."""
    margins = model.margins
    return margins if margins and margins.coverages[-1] >= INTERVAL_COVERAGE else None
