"""The FURIA estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from softrules._utils.arrays import FloatArray
from softrules.baselines import rule_list
from softrules.baselines.base import BaselineClassifier
from softrules.baselines.furia import fuzzification
from softrules.baselines.furia.fuzzification import AT_LEAST, AT_MOST, EQUAL, Bound, FuzzyRule
from softrules.baselines.furia.ripper import Ripper
from softrules.baselines.rank_encoding import rank_columns
from softrules.data.dataset import Batch
from softrules.estimators.sklearn_private import Interval

_OPERATORS = {AT_LEAST: "≥", EQUAL: "is", AT_MOST: "≤"}
_NOTE = (
    "Each rule votes with its certainty × how well it fits. AND multiplies, and a missing value\n"
    "fits nothing. Where no rule fits, each is cut before its first failed condition."
)


class FURIAClassifier(BaselineClassifier):
    """FURIA: RIPPER's rules for each class, with fuzzy bounds and weighted voting.

    Parameters
    ----------
    optimisations : int, default=2
        The number of passes that compare each rule with a replacement and a revision.
    min_rows : float, default=2
        A rule must cover at least this many rows of its class.
    random_state : int, RandomState or None, default=0
        Seeds the split into growing and pruning rows.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    categorical : collection of str or int, optional
        Columns to treat as categories, regardless of their values.

    Attributes
    ----------
    rules_ : RuleList
        The rules, to print or count.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "optimisations": [Interval(Integral, 0, None, closed="left")],
        "min_rows": [Interval(Real, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        optimisations: int = 2,
        min_rows: float = 2,
        random_state: Any = 0,
        class_weight: Any = None,
        categorical: Any = None,
    ) -> None:
        self.optimisations = optimisations
        self.min_rows = min_rows
        self.random_state = random_state
        self.class_weight = class_weight
        self.categorical = categorical

    def _fit_batch(self, batch: Batch) -> None:
        batch = batch.take_rows(check_random_state(self.random_state).permutation(len(batch.y)))
        batch = Batch(np.asfortranarray(batch.X), batch.y, batch.weight)
        table, level_values = rank_columns(self.schema_, batch.X)
        counts = np.bincount(batch.y, batch.weight)
        self.priors_ = counts / counts.sum()
        self.fuzzy_rules_: list[FuzzyRule] = []
        for label in range(len(counts)):
            ripper = Ripper(table, batch.y == label, batch.weight, float(self.min_rows))
            for rule in ripper.learn_rules(self.optimisations):
                bounds = fuzzification.decode_rule(rule, table, level_values)
                self.fuzzy_rules_.append(fuzzification.fuzzify_rule(bounds, label, batch))

    def predict_proba(self, X: Any) -> FloatArray:
        """Return each class's fraction of the votes. These are not calibrated probabilities.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        X = self._encode_table(X)
        votes = np.zeros((len(X), len(self.classes_)), order="F")
        for rule in self.fuzzy_rules_:
            firing = np.prod([bound.compute_membership(X) for bound in rule.bounds], axis=0)
            votes[:, rule.label] += rule.certainties[-1] * firing
        is_uncovered = ~votes.any(axis=1)
        votes[is_uncovered] = self._compute_stretched_votes(X[is_uncovered])
        votes += 1e-12 * self.priors_  # The priors break ties, and decide rows without a vote.
        return votes / votes.sum(axis=1, keepdims=True)

    def _compute_stretched_votes(self, X: FloatArray) -> FloatArray:
        """Return each class's highest vote from a rule cut before its first failed condition."""
        votes = np.zeros((len(X), len(self.classes_)))
        for rule in self.fuzzy_rules_:
            firing, vote = np.ones(len(X)), np.zeros(len(X))
            for length, bound in enumerate(rule.bounds, 1):
                firing *= bound.compute_membership(X)
                weight = rule.certainties[length - 1] * (length + 1) / (len(rule.bounds) + 2)
                vote = np.where(firing > 0, weight * firing, vote)
            votes[:, rule.label] = np.maximum(votes[:, rule.label], vote)
        return votes

    def _format_rules(self) -> rule_list.RuleList:
        return rule_list.RuleList(tuple(map(self._format_rule, self.fuzzy_rules_)), _NOTE)

    def _format_rule(self, rule: FuzzyRule) -> str:
        outcome = rule_list.format_class(self.schema_.target, self.classes_[rule.label])
        text = rule_list.format_if_then(list(map(self._format_bound, rule.bounds)), outcome)
        return f"{text} (certainty {rule.certainties[-1]:.2f})"

    def _format_bound(self, bound: Bound) -> str:
        column = self.schema_.columns[bound.feature]
        text = rule_list.format_comparison(column, _OPERATORS[bound.side], bound.core)
        if bound.width == 0:
            return text
        # Rounding relative to `width` removes the error of the subtraction that computed it.
        end = round(bound.core + bound.side * bound.width, 9 - int(np.log10(bound.width)))
        return f"{text} (fading out at {rule_list.format_cell(column, end)})"
