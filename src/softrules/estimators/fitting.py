"""The fitted state of a rule estimator, and the `fit` that produces it."""

import dataclasses
import warnings
from copy import copy
from numbers import Integral
from typing import Any, Self, cast

from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import LeakWarning
from softrules._utils.kernels import limit_fit_threads
from softrules._utils.translation import Language
from softrules._utils.version import __version__
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset, build_model_dataset
from softrules.editing.floor import apply_floor
from softrules.estimators.sklearn_private import (
    build_estimator,
    get_default_parameters,
    validate_parameters,
)
from softrules.estimators.table import TableEstimator
from softrules.evaluation import audit, domain_checks, serial_blocks, threshold_tuning
from softrules.explain.inputs import require_rows
from softrules.learners.class_weights import apply_class_weights
from softrules.learners.row_counts import add_row_counts
from softrules.metrics.estimates import ScoreScale
from softrules.model.fitted_model import AuditRecord, Model
from softrules.model.labels import get_target, serialize_labels
from softrules.model.naming import collect_units
from softrules.model.parameters import to_builtin
from softrules.model.rulebase import RuleBase
from softrules.model.serialization import encode_model, wrap_encode_errors
from softrules.reporting.metric_formatting import format_leak_warning
from softrules.reporting.results import PrintableRuleBase, to_printable_model
from softrules.tasks.decision import DecisionRule


class ModelEstimator(TableEstimator):
    """An estimator whose entire fitted state is `model_`.

    A task sets `_parser_type`, and a learner implements `_learn_rules` and `_refit_rules`.
    """

    model_: Model
    language: Language
    n_jobs: int | None
    random_state: Any

    def _learn_rules(self, dataset: Dataset) -> RuleBase:
        """Learn the rules and their points from `dataset`."""
        raise NotImplementedError

    def _refit_rules(self, rules: RuleBase, dataset: Dataset) -> RuleBase:
        """Return `rules` with points and coverage fitted to `dataset`."""
        raise NotImplementedError

    def _adapt_parameters(self, y: Any) -> Self:
        """Return this estimator, or a copy with the parameters that can apply to `y`."""
        return self

    def _build_policy(self, target: Any) -> threshold_tuning.DecisionPolicy | None:
        """Return the policy that selects the decision rule, if the task has one."""
        return None

    def _build_score_scale(self, target: Any) -> ScoreScale | None:
        """Return the scale of credit points, if one is set."""
        return None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, times: Any = None
    ) -> Self:
        """Learn a model of `y` from the table `X`.

        Parameters
        ----------
        X : table, path or Dask data frame
            The raw features: text, dates and missing values need no preparation. A file
            or directory may be larger than memory.
        y : array-like of shape (n_rows,) or str
            The target or, with a path or a Dask data frame, the name of its column. Rows with no
            target are dropped, with a warning that counts them.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Each row's weight or, with a path or a Dask data frame, the name of a column.
        groups, times : array-like of shape (n_rows,) or str, optional
            Each row's group and time, given in the same way. They determine which rows may be held
            out to choose a threshold.

        Returns
        -------
        self
            The fitted estimator.
        """
        validate_parameters(self)
        learner = self._adapt_parameters(y)
        dataset = learner._load_dataset(X, y, sample_weight, groups, times)
        schema, target, seed = dataset.schema, dataset.target, self._get_seed()
        self._set_fitted_attributes(schema, target)
        # If learning is interrupted, the old rules must not remain beside the new schema.
        self.__dict__.pop("model_", None)
        policy, scale = learner._build_policy(target), learner._build_score_scale(target)
        blocked = serial_blocks.assign_serial_blocks(dataset)
        rules = add_row_counts(self._learn_rule_base(blocked), dataset)
        rules = replace(rules, language=self.language, scale=scale, units=collect_units(schema))
        decision = policy.build_decision() if policy else DecisionRule()
        if policy and policy.is_tuned:
            from softrules.evaluation.validation import tune_decision_rule

            decision = tune_decision_rule(self._learn_rule_base, policy, dataset, seed or 0, rules)
        record = AuditRecord(__version__, dataset.row_count, columns=len(schema.names), seed=seed)
        record = replace(record, costs=policy.costs) if policy else record
        labels = None if target.class_labels is None else serialize_labels(target.class_labels)
        saved_type = self._get_saved_type()
        parameters = {
            name: to_builtin(getattr(learner, name)) for name in get_default_parameters(saved_type)
        }
        model = Model(saved_type.__name__, parameters, schema, labels, rules, decision, record)
        model = audit.record_fit(to_printable_model(model), dataset)
        self._check_saved_parameters(model)
        encode_model(model)  # A model that could not be saved and loaded is never returned.
        self._set_model(model)
        for column in self.model_.audit.leaks:
            warnings.warn(format_leak_warning(column), LeakWarning, stacklevel=2)
        return self

    def with_model(self, model: Model) -> Self:
        """Return a copy of this estimator that holds another model.

        Parameters
        ----------
        model : Model
            A value such as `model_`.

        Returns
        -------
        estimator
            A fitted estimator with the parameters of this one.
        """
        estimator = copy(self)
        # `classes_` may be of a type that `ClassLabels` stores only as text.
        has_same_labels = hasattr(self, "model_") and self.model_.labels == model.labels
        classes = getattr(self, "classes_", None) if has_same_labels else None
        estimator._set_fitted_attributes(model.schema, get_target(model, classes))
        estimator._set_model(model)
        return estimator

    @property
    def rules_(self) -> PrintableRuleBase:
        """The lines and rules: print them, count them, or call `to_frame`."""
        return cast(PrintableRuleBase, self._model.rules)

    @property
    def _model(self) -> Model:
        """`model_`, or a NotFittedError."""
        self._require_fitted()
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _set_model(self, model: Model) -> None:
        self.model_ = to_printable_model(model)
        self._target = get_target(self.model_, getattr(self, "classes_", None))
        self._domain = domain_checks.TrainingDomain(self.model_)

    def _get_saved_type(self) -> type:
        """Return the class as which the model loads: for a user's subclass, the library's base."""
        return next(cls for cls in type(self).__mro__ if cls.__module__.startswith("softrules."))

    def _check_saved_parameters(self, model: Model) -> None:
        """Raise an InputError if `load` would reject the parameters of `model`."""
        if (saved_type := self._get_saved_type()).__name__ == model.estimator:
            with wrap_encode_errors():
                build_estimator(saved_type, model.parameters)

    def _learn_rule_base(self, dataset: Dataset) -> RuleBase:
        with limit_fit_threads():
            return apply_class_weights(
                apply_floor(self._learn_rules(dataset), dataset), dataset.target
            )

    def _refit_rule_base(self, rules: RuleBase, dataset: Dataset) -> RuleBase:
        with limit_fit_threads():
            rules = apply_floor(self._refit_rules(rules, dataset), dataset)
            return apply_class_weights(rules, dataset.target)

    def _get_seed(self) -> int | None:
        return int(self.random_state) if isinstance(self.random_state, Integral) else None

    def _encode_used_columns(self, X: Any) -> FloatArray:
        return self._encode_table(X, self.rules_.used_indices)

    def _encode_dataset(self, X: Any, y: Any, sample_weight: Any = None) -> InMemoryDataset:
        """Return the rows as a training dataset, encoded by the model's schema."""
        model, rows = self._model, require_rows(self._encode_used_columns(X))
        weights = sample_weight, getattr(self, "class_weight", None)
        dataset = build_model_dataset(model, self._target, rows, y, *weights)
        return dataclasses.replace(dataset, n_jobs=self.n_jobs)
