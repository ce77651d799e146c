"""The scikit-learn contract, and the docstrings of the estimators."""

import doctest
import inspect
import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import softrules
from softrules import DeepTSKClassifier, FuzzyRuleClassifier, FuzzyRuleRegressor
from tests.io.samples import make_customers_with_signal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATORS = [
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    DeepTSKClassifier,
    softrules.DeepTSKRegressor,
]
COMPARATORS = [softrules.TSKClassifier, softrules.FURIAClassifier, softrules.C45Classifier]


@pytest.mark.parametrize(
    "estimator", [FuzzyRuleClassifier(), FuzzyRuleRegressor(), FuzzyRuleRegressor(loss="poisson")]
)
def test_scikit_learn_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


def test_estimator_supports_grid_search_and_pickle():
    X = make_customers_with_signal(600)
    y = X.pop("churn")
    search = GridSearchCV(FuzzyRuleClassifier(), {"max_rules": [1, 12]}, cv=3).fit(X, y)
    assert search.best_params_ == {"max_rules": 12}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("estimator_class", ESTIMATORS + COMPARATORS)
def test_every_parameter_is_documented(estimator_class):
    methods = inspect.getmembers(estimator_class, inspect.isfunction)
    public_methods = [
        f for name, f in methods if f.__module__.startswith("softrules") and name[0] != "_"
    ]
    for documented in (
        estimator_class,
        *(f for f in public_methods if not f.__name__.startswith("set_")),
    ):
        section = inspect.getdoc(documented).partition("Parameters\n----------\n")[2]
        lines = (line for line in section.splitlines() if not line.startswith(" "))
        listed = {name.strip("* ") for line in lines for name in line.split(":")[0].split(",")}
        assert set(inspect.signature(documented).parameters) - {"self"} <= listed, documented


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_docstring_examples_pass(estimator_class):
    example = doctest.DocTestParser().get_doctest(
        estimator_class.__doc__, {}, estimator_class.__name__, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
