"""The treatment of a regression target's extreme values."""

import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleRegressor

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("sigma", [1, 2, 3])
def test_predictions_match_mean_of_lognormal_target(sigma, loss):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 3))
        y = np.exp(0.5 * X[:, 0] + sigma * rng.normal(size=1000))
        mean = FuzzyRuleRegressor(loss=loss).fit(X, y).predict(X).mean()
        assert mean == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("is_explained", [True, False])
def test_rare_large_values_keep_their_size_or_load_every_row(is_explained):
    rng = np.random.default_rng(0)
    is_large = np.arange(3000) % 150 == 0
    X = pd.DataFrame({"age": rng.uniform(20, 70, 3000)})
    X["segment"] = np.where(is_large & is_explained, "enterprise", rng.choice(["a", "b"], 3000))
    y = 50 + X.age + rng.normal(0, 10, 3000) + is_large * rng.normal(5000, 300, 3000)
    predictions = FuzzyRuleRegressor().fit(X, y).predict(X)
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.01)
    assert np.polyfit(X.age[~is_large], predictions[~is_large], 1)[0] == pytest.approx(1, abs=0.1)
    if is_explained:
        assert predictions[is_large].mean() == pytest.approx(y[is_large].mean(), rel=0.03)


def test_few_glitches_do_not_shift_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = 100 + 5 * X[:, 0] + rng.normal(size=500) + np.r_[3000, 7000, np.zeros(498)]
    assert np.abs(FuzzyRuleRegressor().fit(X, y).predict(X) - 100 - 5 * X[:, 0]).mean() < 0.5
