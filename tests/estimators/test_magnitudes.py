"""Targets, features and weights at and beyond the limits on magnitude, in every estimator."""

import numpy as np
import pytest

import softrules
from softrules import InputError, baselines
from tests.learners.search.test_extreme_inputs import make_extreme_case

pytestmark = pytest.mark.filterwarnings("ignore::softrules.LeakWarning", "error::RuntimeWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
Y = 2 * X[:, 0] + 0.3 * RNG.normal(size=80)
WEIGHTS = RNG.uniform(0.5, 2, 80)
REGRESSORS = [softrules.FuzzyRuleRegressor, softrules.DeepTSKRegressor]
CLASSIFIERS = [softrules.FuzzyRuleClassifier, softrules.DeepTSKClassifier]
CLASSIFIERS += [baselines.TSKClassifier, baselines.C45Classifier, baselines.FURIAClassifier]


@pytest.mark.parametrize("estimator_type", REGRESSORS + CLASSIFIERS)
def test_features_and_weights_fit_within_limits_and_are_refused_beyond(estimator_type):
    y = Y if estimator_type in REGRESSORS else Y > 0
    for scale, weights in [
        (1e160, 1e29 * WEIGHTS),
        (1e300, None),
        (1e-300, np.r_[1e-310, WEIGHTS[1:]]),
    ]:
        assert estimator_type().fit(X * [scale, 1], y, weights).score(X * [scale, 1], y) > 0.7
    for scale in (1e307, 1e-310):
        with pytest.raises(InputError, match=r"'x0' reaches .* must be from 1e-302 to 1e\+302"):
            estimator_type().fit(X * [scale, 1], y)
    for scale in (1e160, 1e-310):
        with pytest.raises(InputError, match="rescale the weights"):
            estimator_type().fit(X, y, scale * WEIGHTS)


@pytest.mark.parametrize("estimator_type", REGRESSORS)
def test_targets_fit_within_limits_and_are_refused_beyond(estimator_type):
    for scale in (1e49, 1e-49):
        model = estimator_type().fit(X, scale * Y)
        assert model.validate(X, scale * Y).r2.value > 0.7
        assert model.refit(X, scale * Y).score(X, scale * Y) > 0.7
    for scale in (1e160, 1e-310):
        with pytest.raises(InputError, match="limit"):
            estimator_type().fit(X, scale * Y)


def test_class_of_subnormal_weights_is_validated():
    data = X, Y > 0, np.where(Y > 0, 1e-310, 1)
    assert softrules.FuzzyRuleClassifier().fit(*data).validate(*data).accuracy.value > 0.99


@pytest.mark.parametrize("seed", [1218, 1204, 1333, 1485])
def test_weights_of_many_magnitudes_give_finite_predictions(seed):
    model, X, y, weights = make_extreme_case(seed)
    for row_weights in (weights, np.exp(-6.0 * np.arange(len(y))), np.logspace(0, 9, len(y)) // 1):
        assert np.isfinite(model.fit(X, y, row_weights).predict(X)).all()


@pytest.mark.parametrize("scale", [1e-29, 1e29])
def test_poisson_model_is_recalibrated_at_any_magnitude(scale):
    y = scale * np.exp(Y / 4)
    model = softrules.FuzzyRuleRegressor(loss="poisson").fit(X, y)
    assert model.recalibrate(X, 2 * y).predict(X).mean() / y.mean() == pytest.approx(2, 0.02)
