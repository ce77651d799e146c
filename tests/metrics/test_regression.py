import numpy as np
import pytest
from sklearn import metrics

from softrules import FuzzyRuleRegressor, InputError, load
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.regression import compute_regression_metrics
from softrules.tasks.links import IdentityLink
from softrules.tasks.regression.margins import fit_margins
from tests.evaluation.tables import make_price_table, simulate_loans
from tests.models import build_estimator, make_claims_model, make_price_model

parametrize_weights = pytest.mark.parametrize(
    "weights", [None, np.random.default_rng(0).uniform(0.1, 3, 600)], ids=["plain", "weighted"]
)


def is_covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.99])
def test_margin_equals_conformal_quantile(coverage):
    errors = np.random.default_rng(0).normal(size=250)
    rows = LabeledPredictions(errors, np.zeros((250, 1)), np.zeros(250), np.ones(250))
    expected = np.sort(np.abs(errors))[int(np.ceil(251 * coverage)) - 1]
    assert fit_margins(rows, IdentityLink(), ()).interpolate_margin(coverage) == pytest.approx(
        expected, rel=0.04 if coverage > 0.95 else 0.01
    )


def test_saved_prediction_intervals_reach_requested_coverage(tmp_path):
    (X, y), (X_new, y_new) = make_price_table(2000), make_price_table(10_000, seed=1)
    model = FuzzyRuleRegressor().fit(X, y)
    with pytest.raises(InputError, match="validate it first"):
        model.predict_interval(X)
    model.validate(X, y)
    model.save(tmp_path / "m.json")
    for coverage in (0.333, 0.9, 0.975):
        bounds = load(tmp_path / "m.json").predict_interval(X_new, coverage)
        assert is_covered(bounds, y_new).mean() == pytest.approx(coverage, abs=0.02)
    for coverage, message in [(90, "between 0 and 1"), (0.9999, "at most 0.9995")]:
        with pytest.raises(InputError, match=message):
            model.predict_interval(X, coverage)


def test_log_link_intervals_cover_small_and_large_targets_equally():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (12_000, 2))
    y = rng.gamma(4, np.exp(X[:, 0]) / 4)
    model = FuzzyRuleRegressor(loss="poisson").fit(X[:2000], y[:2000])
    model.validate(X[:2000], y[:2000])
    bounds = model.predict_interval(X)
    assert bounds.min() >= 0
    for mask in (X[:, 0] < 1, X[:, 0] > 4):
        assert is_covered(bounds, y)[mask].mean() == pytest.approx(0.9, abs=0.04)


@parametrize_weights
@pytest.mark.parametrize("make_model", [make_price_model, make_claims_model])
def test_regression_metrics_match_scikit_learn(make_model, weights):
    model, (rows, targets) = build_estimator(make_model()), simulate_loans(make_model(), 600)
    result, predicted = model.evaluate(rows, targets, weights), model.predict(rows)
    mean = np.full(600, np.average(targets, weights=weights))
    for value, score, prediction in [
        (result.r2.value, metrics.r2_score, predicted),
        (result.rmse.value, metrics.root_mean_squared_error, predicted),
        (result.mae.value, metrics.mean_absolute_error, predicted),
        (result.rmse_of_mean, metrics.root_mean_squared_error, mean),
        (result.mae_of_mean, metrics.mean_absolute_error, mean),
    ]:
        assert value == pytest.approx(score(targets, prediction, sample_weight=weights))
    assert result.rows == 600
    assert "always predicting the mean" in str(result)


@pytest.mark.parametrize("row_count", [400, 5000])
def test_r2_interval_with_dominant_row_is_near_bootstrap(row_count):
    rng = np.random.default_rng(0)
    predicted = 3 * rng.normal(size=row_count)
    targets = predicted + rng.normal(size=row_count)
    targets[0] += 4 * row_count**0.5
    rows = LabeledPredictions(targets, predicted[:, None], predicted, np.ones(row_count))
    r2 = compute_regression_metrics(rows)["r2"]
    draws = rng.integers(row_count, size=(1000, row_count))
    resampled = 1 - ((targets - predicted)[draws] ** 2).mean(axis=1) / targets[draws].var(axis=1)
    assert (r2.low, r2.high) == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.15)
