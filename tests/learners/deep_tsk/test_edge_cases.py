"""Outliers, extreme scales and degenerate tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier, load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(
    params=[{}, {"n_rules": (20, 10, 2)}, {"n_candidates": 1}],
    ids=["selected size", "fixed size", "unscreened"],
)
def fit_and_reload(request, tmp_path):
    """Return a function that fits a model and reloads it, which requires finite numbers."""

    def fit_and_reload(X, y, weights=None):
        DeepTSKClassifier(**request.param).fit(X, y, weights).save(tmp_path / "model.json")
        return load(tmp_path / "model.json")

    return fit_and_reload


def make_threshold_table(n_rows=200):
    X = np.random.default_rng(0).random((n_rows, 2))
    return X, X[:, 0] > 0.5


@pytest.mark.parametrize("outlier", [999, -1e12, 1e301])
def test_extreme_outlier_does_not_disable_its_feature(fit_and_reload, outlier):
    X, y = make_threshold_table()
    X_outlier = X.copy()
    X_outlier[0, 0] = outlier
    model = fit_and_reload(X_outlier, y)
    assert model.score(X, y) > 0.93
    assert np.isfinite(model.predict_proba(X_outlier)).all()


def test_large_offset_keeps_accuracy(fit_and_reload):
    X, y = make_threshold_table()
    assert fit_and_reload(X + 1e9, y).score(X + 1e9, y) > 0.93


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_probabilities_are_invariant_to_scale(fit_and_reload, unit):
    X, y = make_threshold_table()
    X_scaled = X * unit
    assert_allclose(
        fit_and_reload(X_scaled, y).predict_proba(X_scaled),
        fit_and_reload(X, y).predict_proba(X),
        atol=1e-3,
    )


def test_high_cardinality_category_gives_short_conditions(fit_and_reload):
    rng = np.random.default_rng(0)
    shops = np.concatenate([np.arange(10_000), rng.integers(4, size=15_000)])
    X = pd.DataFrame({"shop": [f"shop {n}" for n in shops], "size": rng.random(len(shops))})
    y = (X["size"] > 0.7) | (shops == 2)
    model = fit_and_reload(X, y)
    assert model.score(X, y) > 0.9
    assert max(len(c.terms) for rule in model.rules_ for c in rule.conditions) <= 8


@pytest.mark.parametrize("cells", [[1.0, np.nan] * 20, ["a", None] * 20])
def test_no_usable_column_gives_class_priors(fit_and_reload, cells):
    X, y = pd.DataFrame({"only": cells}), np.arange(40) < 30
    assert_allclose(fit_and_reload(X, y).predict_proba(X)[:, 1], 0.75, atol=0.05)


def test_class_with_single_row_is_fitted(fit_and_reload):
    X, y = make_threshold_table()
    y = np.where(np.arange(len(y)) == 0, 2, y)
    model = fit_and_reload(X, y)
    assert model.predict_proba(X).shape == (200, 3)
    assert model.score(X, y) > 0.93


def test_tiny_table_is_fitted_without_certainty(fit_and_reload):
    X = pd.DataFrame([list(f"{n:04b}") for n in range(16)], columns=list("abcd"))
    X = X.replace({"0": "off", "1": "on"})
    y = (X["a"] == "on") & (X["b"] == "on")
    model = fit_and_reload(X, y)
    assert model.score(X, y) > 0.9
    assert model.predict_proba(X).max() < 1


@pytest.mark.parametrize("weight", [1e-3, 1e15])
def test_extreme_weights_keep_accuracy(fit_and_reload, weight):
    X, y = make_threshold_table()
    assert fit_and_reload(X, y, np.full(len(y), weight)).score(X, y) > 0.9
