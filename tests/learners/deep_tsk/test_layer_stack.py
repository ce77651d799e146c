import numpy as np
import pytest
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier, DeepTSKRegressor
from tests.learners.deep_tsk.reference import compute_reference_outputs
from tests.learners.deep_tsk.tables import make_mixed_table, make_regression_table


def assert_matches_reference(model, X, y, weights=None):
    X_new, _ = make_mixed_table(300, seed=1)
    scores, outputs = compute_reference_outputs(model.fit(X, y, weights), X, y, X_new, weights)
    layers = model.layer_outputs(X_new)
    for layer, expected in zip(layers, outputs, strict=True):
        assert_allclose(layer.output, expected, rtol=0, atol=1e-4)
    firings = np.hstack([layer.firings for layer in layers])
    intercepts = scores - firings @ model.consequents_.to_numpy()
    assert_allclose(intercepts - intercepts[0] * (model.n_candidates > 1), 0, atol=1e-4)
    expected = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
    biases = model.decision_function(X_new) * model.temperature_ - expected
    has_bias = model.n_candidates > 1 and scores.shape[1] == 2
    assert_allclose(biases - biases[0] * has_bias, 0, atol=1e-4)


@pytest.mark.parametrize("n_candidates", [1, 20])
@pytest.mark.parametrize("readout", ["all", "last"])
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"n_rules": (20, 10, 2)}),
        (4, {"n_rules": (15, 8, 4), "gamma": 0.3, "C": 10, "n_terms": 3}),
        (3, {"n_rules": 12, "n_terms": "random", "mean_conditions": None}),
        (3, {}),
    ],
)
def test_scores_match_reference(n_candidates, readout, n_classes, options):
    model = DeepTSKClassifier(n_candidates=n_candidates, readout=readout, **options)
    assert_matches_reference(model, *make_mixed_table(400, n_classes))


@pytest.mark.parametrize("n_candidates", [1, 20])
def test_weighted_scores_match_reference(n_candidates):
    weights = np.random.default_rng(0).uniform(0.1, 5, 400)
    model = DeepTSKClassifier((20, 10, 2), n_candidates=n_candidates)
    assert_matches_reference(model, *make_mixed_table(400, 3), weights)


def test_weighted_scores_match_reference_when_rows_are_sorted_by_category():
    weights = np.random.default_rng(0).uniform(0.1, 5, 3000)
    model = DeepTSKClassifier((90, 20), n_candidates=1)
    assert_matches_reference(model, *make_mixed_table(3000, 3), weights)


@pytest.mark.parametrize("n_candidates", [1, 20])
def test_regressor_matches_reference(n_candidates):
    (X, y), (X_new, _) = make_regression_table(400), make_regression_table(300, seed=1)
    model = DeepTSKRegressor((20, 10, 2), n_candidates=n_candidates, gamma=0.1).fit(X, y)
    scores, outputs = compute_reference_outputs(model, X, y, X_new)
    for layer, expected in zip(model.layer_outputs(X_new), outputs, strict=True):
        assert_allclose(layer.output, expected, rtol=0, atol=1e-6)
    assert_allclose(model.predict(X_new), y.mean() + y.std() * scores[:, 0], rtol=1e-6)


@pytest.mark.parametrize("readout", ["all", "last"])
def test_scores_match_reference_on_large_table(readout):
    model = DeepTSKClassifier((350, 100, 50), n_candidates=1, readout=readout)
    assert_matches_reference(model, *make_mixed_table(50_000))
