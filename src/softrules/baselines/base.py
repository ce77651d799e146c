"""The base class of the baselines."""

from typing import Any, Self, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules.baselines.rule_list import RuleList
from softrules.data.dataset import Batch, hash_rows
from softrules.estimators.sklearn_private import validate_parameters
from softrules.estimators.table import TableClassifier
from softrules.tasks.classification.target import ClassificationTarget


class BaselineClassifier(TableClassifier):
    """A classifier that is fitted to one batch in memory, and can print its rules."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier to the table `X` and its labels `y`.

        Parameters
        ----------
        X : table
            The features, in memory.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            A weight counts as that many rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        validate_parameters(self)
        dataset = self._prepare_training_dataset(X, y, sample_weight)
        batch = dataset.batch
        class_weights = cast(ClassificationTarget, dataset.target).class_weights
        weights = batch.weight if class_weights is None else batch.weight * class_weights[batch.y]
        # Merge duplicate rows and sort by hash, so that the order of the rows has no effect.
        _, indices, inverse = np.unique(hash_rows(batch), return_index=True, return_inverse=True)
        # Weights that sum to 1, as boosting passes, would otherwise count as a single row.
        weights = np.bincount(inverse, weights) / min(1.0, float(weights.mean()))
        columns = batch.X.T.take(indices, axis=1)
        self._fit_batch(Batch(columns.T, batch.y[indices].astype(np.int64), weights))
        return self

    def predict(self, X: Any) -> Array:
        """Predict the class of each row of `X`.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        class_indices = self._predict_indices(X)  # It checks that `classes_` is fitted.
        return self.classes_[class_indices]

    @available_if(lambda self: hasattr(self, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`, with -inf for a class whose probability is exactly 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def rules_(self) -> RuleList:
        """The rules, to print or count."""
        self._require_fitted()
        return self._format_rules()

    def _predict_indices(self, X: Any) -> IntArray:
        return self.predict_proba(X).argmax(axis=1)

    def _fit_batch(self, batch: Batch) -> None:
        raise NotImplementedError

    def _format_rules(self) -> RuleList:
        raise NotImplementedError
