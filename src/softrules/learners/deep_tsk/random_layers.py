"""The random matrices of a layer: the rules' features (FSM) and terms (RRC), and R."""

from collections.abc import Sequence
from math import prod

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, LayerShift, Rule
from softrules.tasks.decision import Matrix

_MAX_CATEGORIES = 8  # in one condition
_MAX_ATTEMPTS = 20  # to draw a rule that is not a duplicate

Antecedent = tuple[Condition, ...]


class LayerSampler:
    """Draws layers on the variables of `rules`, whose terms have the mean memberships `means`."""

    def __init__(
        self,
        rules: RuleBase,
        means: Sequence[FloatArray],
        gamma: float,
        mean_conditions: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.variables, self.means, self.rng = rules.variables, means, rng
        self.mean_conditions = mean_conditions
        self.features = np.flatnonzero([np.count_nonzero(mean) > 1 for mean in means])
        self.feature_rate = min(0.5, (mean_conditions or np.inf) / max(len(self.features), 1))
        self._use_counts = np.zeros(len(self.features))
        self._output_count = len(rules.task.output_names)
        ranges = [np.ptp(variable.peaks) if variable.widths else 0 for variable in rules.variables]
        self._shift_scales = gamma * np.array(ranges, float)

    def draw_layer(self, rule_count: int, earlier_layers: Sequence[Layer]) -> Layer:
        """Return an unfitted layer of `rule_count` random rules, to follow `earlier_layers`."""
        seen = {rule.conditions for layer in earlier_layers for rule in layer.rules}
        antecedents = []
        for _ in range(rule_count):
            for _ in range(_MAX_ATTEMPTS):
                if (conditions := self._draw_antecedent()) not in seen:
                    break
            seen.add(conditions)
            antecedents.append(conditions)
        return self.build_layer(antecedents, earlier_layers)

    def build_layer(
        self, antecedents: Sequence[Antecedent], earlier_layers: Sequence[Layer]
    ) -> Layer:
        """Return an unfitted layer of `antecedents`, with a random projection."""
        first_id = 1 + sum(len(layer.rules) for layer in earlier_layers)
        rules = tuple(Rule(k, x, (), 0.0) for k, x in enumerate(antecedents, first_id))
        bits = self.rng.integers(2, size=(self._output_count, len(self._shift_scales)))
        return Layer(rules, LayerShift((), to_matrix(bits * self._shift_scales)))

    def build_condition(self, index: int, terms: tuple[int, ...], negated: bool) -> Condition:
        """Return a condition on the variable at `index`. Missing values get its mean membership."""
        means = self.means[index][list(terms)].tolist()
        mean = 1 - prod(1 - x for x in means) if self.variables[index].widths else sum(means)
        return Condition(index, terms, 1 - min(mean, 1.0) if negated else min(mean, 1.0), negated)

    def draw_condition(self, index: int) -> Condition:
        """Return a condition on a random subset of the terms of the variable at `index`."""
        means, negated = self.means[index], False
        candidates = np.flatnonzero(means)
        if self.variables[index].kind != "category":
            terms = np.flatnonzero(self._draw_mixed_bits(len(means)))
        elif len(candidates) <= _MAX_CATEGORIES:
            terms = candidates[self._draw_mixed_bits(len(candidates))]
        else:
            # Categories that are sampled by frequency get a bit each, and all others share one.
            keys = self.rng.exponential(size=len(candidates)) / means[candidates]
            sampled = np.sort(candidates[np.argpartition(keys, _MAX_CATEGORIES)[:_MAX_CATEGORIES]])
            *bits, negated = self._draw_mixed_bits(_MAX_CATEGORIES + 1)
            terms = sampled[np.array(bits) != negated]
        return self.build_condition(index, tuple(terms.tolist()), negated)

    def _draw_antecedent(self) -> Antecedent:
        if not (n_features := len(self.features)):
            return ()
        length = max(1, self.rng.binomial(n_features, self.feature_rate))
        selected = np.argsort(self._use_counts + self.rng.random(n_features))[:length]
        # A few short rules could omit a feature, so the least used features are selected first.
        self._use_counts[selected] += self.mean_conditions is not None
        return tuple(map(self.draw_condition, np.sort(self.features[selected]).tolist()))

    def _draw_mixed_bits(self, count: int) -> list[bool]:
        """Return `count` fair bits that are not all equal, which would make a trivial condition."""
        while True:
            bits = (self.rng.random(count) < 0.5).tolist()
            if any(bits) and not all(bits):
                return bits


def to_matrix(array: FloatArray) -> Matrix:
    return tuple(map(tuple, array.tolist()))
