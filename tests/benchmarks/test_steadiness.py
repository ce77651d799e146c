import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

from benchmarks import steadiness
from benchmarks.datasets import BINARY, REGRESSION


@pytest.mark.parametrize(
    ("model", "task", "target_std"),
    [(DummyClassifier(), BINARY, 0.5), (DummyRegressor(), REGRESSION, 1)],
)
def test_deviation_of_mean_predictor_matches_standard_error(model, task, target_std):
    X, y = pd.DataFrame({"x": np.zeros(400)}), pd.Series([0, 1] * 200)
    expected = target_std * np.sqrt(0.1 / 270)  # 270 of 300 rows, drawn without replacement
    deviation = steadiness.measure_deviation(model, X, y, task, 200)
    assert deviation == pytest.approx(expected, rel=0.15)


def test_only_noise_columns_in_printed_rules_are_counted():
    class FirstThreeColumnsModel:
        def fit(self, X, y):
            assert X.notna().all(axis=None)
            self.rules_ = " AND ".join(X.columns[:3])
            return self

    X = pd.DataFrame({"x": range(40)})
    assert steadiness.count_noise_columns(FirstThreeColumnsModel(), X, X["x"] % 2) == 2
