import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, InputError
from tests.models import (
    LINE_MODELS,
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_loan_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def test_accuracy_lost_matches_dropping_each_rule():
    model, rows = make_churn_estimator(), make_churn_rows()
    y = ["Yes", "No", "Yes", "No", "No"]
    statistics = model.rule_statistics(rows, y)
    expected = [model.score(rows, y) - model.drop_rule(i).score(rows, y) for i in statistics["id"]]
    assert any(expected) and statistics["accuracy_lost"].tolist() == pytest.approx(expected)
    assert (statistics["rows"][0], statistics["share_Yes"][0]) == pytest.approx((1.5, 1 / 1.5))
    with pytest.raises(InputError, match="Maybe"):
        model.rule_statistics(rows, ["Maybe"] * 5)


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_error_added_matches_dropping_each_line_and_rule(make_model):
    model, rows = build_estimator(make_model()), make_loan_rows()
    y = model.predict(make_loan_rows(seed=1))

    def compute_squared_error(estimator):
        if not model.rules_.classes:
            return np.square(estimator.predict(rows) - y).sum()
        return np.square(estimator.predict_proba(rows) - (y[:, None] == model.classes_)).sum()

    statistics = model.rule_statistics(rows, y)
    expected = [
        compute_squared_error(model.drop_rule(i)) / compute_squared_error(model) - 1
        for i in statistics["id"]
    ]
    assert statistics["error_added"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("estimator_class", [FuzzyRuleClassifier, DeepTSKClassifier])
@pytest.mark.filterwarnings("ignore:.* alone predicts")
def test_importances_rank_informative_feature_first(estimator_class):
    X = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=["a", "signal", "b"])
    X.insert(0, "constant", 1)
    with pytest.raises(NotFittedError):
        _ = estimator_class().feature_importances_
    model = estimator_class(random_state=0).fit(X, X["signal"] > 0.5)
    fractions = model.feature_importances_
    assert (fractions.argmax(), fractions[0], fractions.sum()) == (2, 0, pytest.approx(1))
    importances = model.importances(X)
    assert importances["signal"] > 0.4 and importances.iloc[1] < 0.1
