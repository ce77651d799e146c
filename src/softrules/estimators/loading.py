"""Loading of a model file as a fitted estimator."""

from softrules._utils.output import FilePath
from softrules.estimators.base import RuleEstimator
from softrules.estimators.deep_tsk import DeepTSKClassifier, DeepTSKRegressor
from softrules.estimators.regressor import FuzzyRuleRegressor
from softrules.estimators.search import FuzzyRuleClassifier
from softrules.estimators.sklearn_private import build_estimator
from softrules.model.serialization import read_model, wrap_decode_errors


def load(path: FilePath) -> RuleEstimator:
    """Open a model that `save` or `softrules fit` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        A fitted estimator of the class that fitted the model.
    """
    model = read_model(path)
    classes = DeepTSKClassifier, DeepTSKRegressor, FuzzyRuleClassifier, FuzzyRuleRegressor
    estimator_type = {cls.__name__: cls for cls in classes}[model.estimator]
    with wrap_decode_errors(path):
        estimator: RuleEstimator = build_estimator(estimator_type, model.parameters)
        return estimator.with_model(model)
