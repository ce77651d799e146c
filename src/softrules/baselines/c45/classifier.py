"""The C4.5 estimator."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.baselines.base import BaselineClassifier
from softrules.baselines.c45.growing import grow_tree
from softrules.baselines.c45.pruning import collapse_tree, prune_tree
from softrules.baselines.c45.tree import BY_CATEGORY, LEAF, predict_probabilities
from softrules.baselines.rank_encoding import rank_columns
from softrules.baselines.rule_list import RuleList, format_class, format_comparison, format_if_then
from softrules.data.dataset import Batch
from softrules.estimators.sklearn_private import Interval


class C45Classifier(BaselineClassifier):
    """C4.5: gain ratio, a branch per category, fractional rows for missing values, and pruning.

    Parameters
    ----------
    confidence : float, default=0.25
        The confidence level of the error estimates. Lower values prune more.
    min_rows : float, default=2
        The minimum number of rows in each of at least two branches of a split.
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
        "confidence": [Interval(Real, 0, 0.5, closed="right")],
        "min_rows": [Interval(Real, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_rows: float = 2,
        class_weight: Any = None,
        categorical: Any = None,
    ) -> None:
        self.confidence = confidence
        self.min_rows = min_rows
        self.class_weight = class_weight
        self.categorical = categorical

    def _fit_batch(self, batch: Batch) -> None:
        table, level_values = rank_columns(self.schema_, batch.X)
        tree = grow_tree(batch, table, level_values, float(self.min_rows))
        collapse_tree(tree)
        prune_tree(tree, table.codes, batch, float(self.confidence))
        self.tree_ = tree.drop_unreachable_nodes()
        self.thresholds_ = np.full(len(self.tree_.splits), np.nan)
        for node, (feature, cut) in enumerate(self.tree_.splits[:, :2].tolist()):
            if feature != LEAF and cut != BY_CATEGORY:
                self.thresholds_[node] = level_values[feature][cut]

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class proportions of the leaves that each row of `X` reaches.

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
        return predict_probabilities(self.tree_, self.thresholds_, X)

    def _format_rules(self) -> RuleList:
        lines = []
        # A path keeps only its last, and so tightest, bound on each side of a feature.
        stack: list[tuple[int, int, dict[tuple[int, str], str]]] = [(0, 0, {})]
        while stack:
            node, parent, path = stack.pop()
            feature, cut = self.tree_.splits[node, :2]
            if feature == LEAF:
                lines.append(format_if_then(list(path.values()), self._format_leaf(node, parent)))
            for branch, child in reversed(list(enumerate(self.tree_.get_children(node)))):
                operator = "is" if cut == BY_CATEGORY else "≤>"[branch]
                value = branch if cut == BY_CATEGORY else self.thresholds_[node]
                text = format_comparison(self.schema_.columns[feature], operator, value)
                stack.append((child, node, {**path, (feature, operator): text}))
        note = "Each rule is a leaf. A row with a missing value is shared among the branches."
        return RuleList(tuple(lines), note)

    def _format_leaf(self, leaf: int, parent: int) -> str:
        counts = self.tree_.counts[leaf]
        best = self.tree_.counts[leaf if counts.any() else parent].argmax()
        hits, size = (f"{round(count, 1):.12g}" for count in (counts[best], counts.sum()))
        return f"{format_class(self.schema_.target, self.classes_[best])} ({hits} of {size} rows)"
