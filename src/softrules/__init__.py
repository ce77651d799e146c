"""Classifiers and regressors made of a few fuzzy rules that a person can read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softrules._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from softrules._utils.errors import DriftWarning as DriftWarning
    from softrules._utils.errors import InputError as InputError
    from softrules._utils.errors import LeakWarning as LeakWarning
    from softrules._utils.errors import QualityWarning as QualityWarning
    from softrules.baselines import C45Classifier as C45Classifier
    from softrules.baselines import FURIAClassifier as FURIAClassifier
    from softrules.baselines import TSKClassifier as TSKClassifier
    from softrules.comparison.runner import compare as compare
    from softrules.estimators.deep_tsk import DeepTSKClassifier as DeepTSKClassifier
    from softrules.estimators.deep_tsk import DeepTSKRegressor as DeepTSKRegressor
    from softrules.estimators.loading import load as load
    from softrules.estimators.regressor import FuzzyRuleRegressor as FuzzyRuleRegressor
    from softrules.estimators.search import FuzzyRuleClassifier as FuzzyRuleClassifier
    from softrules.io.table_reader import read_table as read_table

# Imported on first use, so that `softrules --help` and `show` do not import scikit-learn.
_NAMES_BY_MODULE = {
    "_utils.errors": ["DriftWarning", "InputError", "LeakWarning", "QualityWarning"],
    "baselines": ["C45Classifier", "FURIAClassifier", "TSKClassifier"],
    "comparison.runner": ["compare"],
    "estimators.deep_tsk": ["DeepTSKClassifier", "DeepTSKRegressor"],
    "estimators.loading": ["load"],
    "estimators.regressor": ["FuzzyRuleRegressor"],
    "estimators.search": ["FuzzyRuleClassifier"],
    "io.table_reader": ["read_table"],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'softrules' has no attribute {name!r}")
    return getattr(import_module(f"softrules.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
