"""Conversion of a model name or a scikit-learn estimator to an estimator that accepts a table."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from softrules._utils.errors import InputError
from softrules.baselines.inputs import build_input_matrix, learn_inputs
from softrules.comparison.task_specs import TASK_SPECS
from softrules.data.dataset import Batch
from softrules.estimators.table import TableEstimator
from softrules.schema.encoding import encode_table
from softrules.schema.frames import to_table
from softrules.schema.inference import infer_schema


class PreprocessedEstimator(BaseEstimator):
    """`estimator` on standardised numbers and one-hot categories, fitted to the training rows."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        self.schema_, encoded = infer_schema(to_table(X), y.name, None)
        self.inputs_ = learn_inputs(self.schema_, Batch(encoded, y.to_numpy(), np.ones(len(y))))
        matrix = build_input_matrix(self.inputs_, encoded)
        is_numeric = [spec.kind == "value" for spec in self.inputs_]
        self.means_ = np.where(is_numeric, matrix.mean(axis=0), 0)
        self.scales_ = np.where(is_numeric, matrix.std(axis=0), 1)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit((matrix - self.means_) / self.scales_, y.to_numpy())
        return self

    def predict(self, X: Any) -> Any:
        matrix = build_input_matrix(self.inputs_, encode_table(self.schema_, X))
        return self.estimator_.predict((matrix - self.means_) / self.scales_)


def assign_model_names(models: Any) -> dict[str, Any]:
    """Key `models` (a name, an estimator, or a list or mapping of them) by display name."""
    if not isinstance(models, Mapping):
        models = [models] if isinstance(models, str) or hasattr(models, "fit") else list(models)
        names = (model if isinstance(model, str) else type(model).__name__ for model in models)
        models = dict(zip(deduplicate_names(names), models, strict=True))
    if not models:
        raise InputError("`models` is empty: there are no models to compare")
    return {str(name): model for name, model in models.items()}


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with " (2)", " (3)" and so on appended to duplicates."""
    unique_names: list[str] = []
    for name in names:
        candidates = (name, *(f"{name} ({i})" for i in range(2, len(unique_names) + 2)))
        unique_names.append(next(text for text in candidates if text not in unique_names))
    return unique_names


def list_supported_tasks(model: Any) -> list[Any]:
    """Return the tasks that have a model of this name, or that match this estimator's type tag."""
    if isinstance(model, str):
        return [task for task, spec in TASK_SPECS.items() if model in spec.models]
    estimator_type = get_tags(model).estimator_type if isinstance(model, BaseEstimator) else None
    return [task for task, spec in TASK_SPECS.items() if spec.estimator_type == estimator_type]


def prepare_estimator(model: Any, task: str) -> Any:
    """Clone `model`, with preprocessing unless it contains a pipeline or a softrules estimator."""
    if isinstance(model, str):
        builders = TASK_SPECS[task].models
        if model not in builders:
            names = ", ".join(builders)
            raise InputError(f"there is no model {model!r} for {task}: choose from {names}")
        model = builders[model]()
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(f"{model!r} is not an instance of a scikit-learn estimator")
    if task not in (list_supported_tasks(model) or TASK_SPECS):
        raise InputError(f"{type(model).__name__} does not support this study's task, {task}")
    if any(isinstance(part, TableEstimator | Pipeline) for part in list_nested_estimators(model)):
        return clone(model)
    return PreprocessedEstimator(clone(model))


def list_nested_estimators(model: Any) -> list[Any]:
    """Return `model` and every estimator among its parameters, at any depth."""
    parameters = model.get_params().values()
    return [model, *(value for value in parameters if isinstance(value, BaseEstimator))]


def clone_with_seed(model: Any, seed: int) -> Any:
    """Clone `model`, with `seed` for every `random_state` that is None."""
    unset_keys = (key for key, value in model.get_params().items() if value is None)
    seeds = {key: seed for key in unset_keys if key.endswith("random_state")}
    return clone(model).set_params(**seeds)


def count_rules(model: Any) -> int | None:
    """Return the number of rules or leaves of the fitted `model`, or None if it has neither."""
    if isinstance(model, Pipeline):
        return count_rules(model[-1])
    if isinstance(model, PreprocessedEstimator):
        return count_rules(model.estimator_)
    if hasattr(model, "best_estimator_"):
        return count_rules(model.best_estimator_)
    if hasattr(model, "get_n_leaves"):
        return int(model.get_n_leaves())
    return len(model.rules_) if hasattr(model, "rules_") else None
