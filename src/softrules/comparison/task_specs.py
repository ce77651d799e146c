"""The task-specific settings of a study. `--help` imports this module, so it loads no NumPy."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

Builder = Callable[[], Any]


class StudyMetric(NamedTuple):
    """A ranking metric, where higher is better. `name` is its display name."""

    name: str
    train_column: str
    test_column: str
    unit: str
    decimals: int
    compute_score: Callable[[Any, Any], float]  # of (y, predictions)

    def format_value(self, value: float) -> str:
        return f"{value:,.{self.decimals}f}{self.unit}"


class TaskSpec(NamedTuple):
    """How a study of one task builds its models and ranks them."""

    metric: StudyMetric
    estimator_type: str  # scikit-learn's tag
    is_implied_by_models: bool  # whether a model that supports no other task selects this one
    min_rows_per_fold: int
    default_models: dict[str, Builder]
    optional_models: dict[str, Builder]

    @property
    def models(self) -> dict[str, Builder]:
        return self.default_models | self.optional_models


def _import_lazily(path: str, **parameters: Any) -> Callable[..., Any]:
    """Return a function that imports the callable at `path` and calls it with `parameters`."""
    return lambda *arguments: resolve_name(path)(*arguments, **parameters)


def _build_tuned_tsk(order: int, volumes: bool) -> Any:
    from sklearn.model_selection import GridSearchCV, KFold

    tsk = resolve_name("softrules:TSKClassifier")(order=order, volumes=volumes, random_state=None)
    grid = {"width": [1.0, 10.0, 0.1], "C": [1.0, 100.0, 0.01]}
    return GridSearchCV(tsk, grid, cv=KFold(3, shuffle=True, random_state=0))


def _build_ridge() -> Any:
    import numpy as np
    from sklearn.linear_model import RidgeCV

    return RidgeCV(np.logspace(-3, 4, 15))


def _compute_accuracy(y: Any, predictions: Any) -> float:
    return 100 * float((predictions == y).mean())


_BOOSTING = "sklearn.ensemble:HistGradientBoosting"
# A `random_state` of None receives each split's seed. The study checks the whole target once.
TASK_SPECS = {
    "classification": TaskSpec(
        StudyMetric("accuracy", "train_accuracy", "test_accuracy", "%", 2, _compute_accuracy),
        estimator_type="classifier",
        is_implied_by_models=False,
        min_rows_per_fold=1,
        default_models={
            "rules": _import_lazily("softrules:FuzzyRuleClassifier"),
            "deep-tsk": _import_lazily("softrules:DeepTSKClassifier", random_state=None),
            "tsk0": partial(_build_tuned_tsk, order=0, volumes=False),
            "tsk1": partial(_build_tuned_tsk, order=1, volumes=False),
            "furia": _import_lazily("softrules:FURIAClassifier", random_state=None),
            "c45": _import_lazily("softrules:C45Classifier"),
        },
        optional_models={
            "mamdani": partial(_build_tuned_tsk, order=0, volumes=True),
            "gfm": partial(_build_tuned_tsk, order=1, volumes=True),
            "logistic": _import_lazily("sklearn.linear_model:LogisticRegression", max_iter=1000),
            # Early stopping needs a stratified validation set, which a one-row class prevents.
            "boosting": _import_lazily(f"{_BOOSTING}Classifier", early_stopping=False),
        },
    ),
    "regression": TaskSpec(
        StudyMetric("R²", "train_r2", "test_r2", "", 3, _import_lazily("sklearn.metrics:r2_score")),
        estimator_type="regressor",
        is_implied_by_models=True,
        min_rows_per_fold=2,  # R² is undefined on one row.
        default_models={
            "rules": _import_lazily("softrules:FuzzyRuleRegressor", check_target=False),
            "ridge": _build_ridge,
            "boosting": _import_lazily(f"{_BOOSTING}Regressor", early_stopping=False),
        },
        optional_models={
            "deep-tsk": _import_lazily(
                "softrules:DeepTSKRegressor", check_target=False, random_state=None
            )
        },
    ),
}
