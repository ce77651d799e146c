"""Base classes of all estimators: loading a table, and scikit-learn's contract."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from softrules._utils.arrays import Array, FloatArray
from softrules._utils.errors import InputError
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset
from softrules.data.loader import compute_together, is_path, load_dataset
from softrules.data.roles import Roles
from softrules.schema.columns import Schema
from softrules.schema.encoding import encode_table
from softrules.schema.frames import to_table
from softrules.tasks.classification.parser import ClassificationParser
from softrules.tasks.labels import encode_labels, factorize_row_labels, find_class_indices
from softrules.tasks.parsers import TargetParser
from softrules.tasks.target import Target
from softrules.tasks.weights import check_nonzero_weight, validate_sample_weight


class TableEstimator(BaseEstimator):
    """An estimator of tables. A subclass sets `_parser_type`, and has a `categorical` parameter."""

    _parser_type: ClassVar[type[TargetParser]]
    categorical: Any

    def _prepare_training_dataset(self, X: Any, y: Any, sample_weight: Any) -> InMemoryDataset:
        """Load `X`, which must be in memory, and set the fitted attributes."""
        X, y, sample_weight = compute_together(X, y, sample_weight)
        dataset = self._load_dataset(to_table(X), y, sample_weight)
        assert isinstance(dataset, InMemoryDataset)
        self._set_fitted_attributes(dataset.schema, dataset.target)
        return dataset

    def _load_dataset(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Dataset:
        """Load the training rows. `X` may be a `Dataset` already, which is returned as it is."""
        if hasattr(type(X), "sum_batches"):
            return X
        if (is_file := is_path(X)) and not isinstance(y, str):
            raise InputError("with a path for X, y must be the name of the target's column")
        columns = {"weight": sample_weight, "group": groups, "time": times}
        if is_file and not all(isinstance(x, str | None) for x in columns.values()):
            raise InputError(
                "with a path for X, `sample_weight`, `groups` and `times` name columns"
            )
        roles = Roles(target=y, categorical=self.categorical, **columns)
        parser, n_jobs = self._parser_type.from_parameters(vars(self)), vars(self).get("n_jobs")
        dataset: Any
        dataset, table, notes = load_dataset(X, roles, parser=parser, n_jobs=n_jobs)
        if count := table.missing_target_count:
            notes.insert(0, f"Rows with no {parser.value_noun} were left out: {count:,}.")
        for note in notes:
            warnings.warn(note, stacklevel=3)
        if is_file:
            return replace(dataset, schema=table.build_full_schema(dataset.schema))
        return dataset

    def _set_fitted_attributes(self, schema: Schema, target: Target) -> None:
        self.schema_ = schema
        if target.class_labels is not None:
            self.classes_ = target.class_labels
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _encode_table(self, X: Any, indices: Iterable[int] | None = None) -> FloatArray:
        self._require_fitted()
        return encode_table(self.schema_, X, indices, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    """A classifier of tables. A subclass has a `class_weight` parameter."""

    _parser_type = ClassificationParser
    class_weight: Any

    def predict(self, X: Any) -> Array:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : table
            The rows to predict.
        y : array-like of shape (n_rows,)
            Their labels, in any form that `fit` accepts. An unseen class counts as mispredicted.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
            The weighted fraction of correct predictions.
        """
        X, y, sample_weight = compute_together(X, y, sample_weight)
        predictions = self.predict(X)
        predicted = encode_labels(self.classes_, predictions, len(predictions))
        codes, labels = factorize_row_labels(y, len(predicted))
        observed = np.array([*find_class_indices(labels, self.classes_), -1])[codes]
        weights = validate_sample_weight(sample_weight, len(codes)) * (codes >= 0)
        check_nonzero_weight(weights)
        return float(np.average(predicted == observed, weights=weights))
