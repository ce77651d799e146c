"""The methods that both rule classifiers add to the base estimator."""

from collections.abc import Collection, Mapping
from copy import copy
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.data.loader import is_dask_frame, is_path
from softrules.estimators.base import RuleEstimator
from softrules.estimators.encoded_labels import (
    DECISION_PARAMETERS,
    build_encoding_error,
    compute_parameter_overrides,
)
from softrules.estimators.sklearn_private import Interval, StrOptions
from softrules.estimators.table import TableClassifier
from softrules.evaluation.threshold_tuning import DecisionPolicy, build_decision_policy
from softrules.metrics.estimates import ScoreScale
from softrules.tasks.classification.target import ClassificationTarget

CLASSIFIER_CONSTRAINTS: dict[str, list[Any]] = {
    "threshold": [Interval(Real, 0, 1, closed="both"), StrOptions({"balanced"}), None],
    "costs": [Interval(Real, 0, None, closed="neither"), Mapping, "array-like", None],
    "target_recall": [Interval(Real, 0, 1, closed="right"), None],
    "score_scale": ["array-like", None],
    "class_weight": [Mapping, StrOptions({"balanced"}), None],
}


class RuleClassifier(TableClassifier, RuleEstimator):
    """A rule estimator of classes, with probabilities and a decision rule."""

    threshold: Any
    costs: Any
    target_recall: float | None
    positive_class: Any
    score_scale: Any

    _is_clone = False
    _ignored_parameters: Collection[str] = ()  # in the last fit, as its labels were encoded

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def _adapt_parameters(self, y: Any) -> Self:
        # A meta-estimator fits a clone. In a direct fit, an unknown class is the user's error.
        parameters = compute_parameter_overrides(vars(self), y) if self._is_clone else {}
        self._ignored_parameters = [name for name, value in parameters.items() if value is None]
        if not parameters:
            return self
        learner = copy(self)
        learner.__dict__.update(parameters)
        return learner

    def _reject_ignored_parameters(self, *names: str) -> None:
        for name in names:
            if name in self._ignored_parameters:
                raise build_encoding_error(name)

    def _build_policy(self, target: ClassificationTarget) -> DecisionPolicy:
        return build_decision_policy(target, self.threshold, self.costs, self.target_recall)

    def _build_score_scale(self, target: ClassificationTarget) -> ScoreScale | None:
        if self.score_scale is None:
            return None
        numbers = list(self.score_scale)
        is_valid = len(numbers) == 3 and all(isinstance(x, Real) and isfinite(x) for x in numbers)
        if not is_valid or min(numbers[1:]) <= 0:
            raise InputError(
                "`score_scale` needs a score, the odds against the event at that score, and the "
                "points that double the odds, such as 600, 50 and 20; the last two are above 0"
            )
        if len(target.labels) != 2:
            raise InputError(f"`score_scale` needs two classes, not {len(target.labels)}")
        target.require_event("score_scale")
        return ScoreScale(*map(float, numbers))

    def decision_function(self, X: Any) -> FloatArray:
        """Return each row's total points, with scikit-learn's sign.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of `classes_[1]`: the page's total or, where the event
            is the first class, its negative. With more classes, a total for each.
        """
        names = None if len(self.rules_.base) == 1 else self.classes_
        return self._predict_output(X, "decision", names)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return each row's probability of each class.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to score. Only the columns that the model uses are required.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. For a Dask data frame, a lazy frame with its index.

        Warns
        -----
        DriftWarning
            Where a column has unseen categories, newly missing values or numbers far out of range.
        """
        self._require_fitted()
        return self._predict_output(X, "outputs", self.classes_)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the natural logarithm of each row's probability of each class.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Computed from the total points, and so finite even where a probability underflows to 0.
        """
        self._require_fitted()
        return self._predict_output(X, "log_probabilities", self.classes_)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class, by the model's decision rule.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to predict. Only the columns that the model uses are required.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`. For a Dask data frame, a lazy series with its index.

        Warns
        -----
        DriftWarning
            Where a column has unseen categories, newly missing values or numbers far out of range.
        """
        self._require_fitted()
        self._reject_ignored_parameters(*DECISION_PARAMETERS)
        dtype = pd.Series(self.classes_).dtype if is_dask_frame(X) else None
        return self._predict_output(X, "prediction", dtype=dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X, y, sample_weight
            The rows, their labels and their weights, in any form that `fit` takes.

        Returns
        -------
        float
            The weighted fraction of correct predictions.
        """
        if is_path(X) or is_dask_frame(X):
            accuracy = self.evaluate(X, y, sample_weight).accuracy
            return accuracy.value if accuracy else np.nan
        return super().score(X, y, sample_weight)

    def credit_score(self, X: Any) -> FloatArray:
        """Return each row's total on the `score_scale`, where more points mean a less likely event.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores, not rounded.
        """
        self._reject_ignored_parameters("score_scale")
        if self.rules_.scale is None:
            raise InputError("credit scores need a model that was fitted with `score_scale`")
        return self._predict_output(X, "credit_score", ["score"])
