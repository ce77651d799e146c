"""Seeded tables of extreme scales, sizes, weights and missing fractions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load


def make_extreme_column(rng, signal):
    n_rows, kind = len(signal), rng.integers(11)
    x = signal * rng.random() * 2 + rng.normal(size=n_rows) * rng.choice([0, 0.1, 1])
    variants = [
        x,
        x * 1e-300,
        x * 1e300,
        x + 1e15,
        (x > 0) * 1,
        np.round(x),
        np.where(rng.random(n_rows) < 0.97, 0, x),
        pd.Series(np.round(x * rng.choice([1, 30]))).map("c{}".format),
        np.exp(x * 30),
        pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(x * rng.choice([10, 1e4, 1e8])), "s"),
    ]
    if kind == len(variants):
        return x > 0
    return pd.Series(variants[kind]).mask(rng.random(n_rows) < rng.choice([0, 0, 0.1, 0.95]))


def make_extreme_case(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([2, 3, 5, 16, 40, 200, 2000]), rng.integers(1, 7)
    n_classes, signal = rng.choice([2, 2, 3, 8]), rng.normal(size=n_rows)
    X = pd.DataFrame({f"x{j}": make_extreme_column(rng, signal) for j in range(n_columns)})
    ranks = pd.Series(signal + rng.normal(size=n_rows) * rng.choice([0, 1])).rank(pct=True)
    y = np.minimum((ranks ** rng.choice([1, 8]) * n_classes).astype(int), n_classes - 1)
    weights = [
        rng.random(n_rows) ** 8,
        rng.integers(0, 4, n_rows),
        10.0 ** rng.uniform(-12, 12, n_rows),
    ]
    weights = [None, None, *weights][rng.integers(5)]
    limits = [rng.choice(options) for options in ([1, 3, 30], [1, 3, 5], [2, 3, 5, 20])]
    if seed % 3:
        model = FuzzyRuleClassifier(*limits, class_weight=rng.choice([None, "balanced"]))
        return model, X, y, weights
    target = [y, np.exp(3 * signal), ranks * 1e-9, ranks + 1e9, 0 * y + 3][rng.integers(5)]
    model = FuzzyRuleRegressor(*limits, loss=rng.choice(["squared_error", "poisson"]))
    return model, X, target, weights


@pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning", "error::RuntimeWarning")
def test_extreme_table_gives_valid_model_or_input_error(tmp_path):
    n_fitted = 0
    for seed in range(150):
        model, X, y, weights = make_extreme_case(seed)
        try:
            rules = model.fit(X, y, weights).rules_
        except InputError:
            continue
        n_fitted += 1
        assert len(rules) <= model.max_rules, seed
        assert len({rule.conditions for rule in rules.rules}) == len(rules.rules), seed
        assert all(rule.coverage > 0 and any(rule.points) for rule in rules.rules), seed
        method = "predict_proba" if rules.classes else "predict"
        outputs = getattr(model, method)(X)
        assert np.isfinite(outputs).all(), seed
        model.save(tmp_path / "model.json")
        assert_array_equal(getattr(load(tmp_path / "model.json"), method)(X), outputs)
        if weights is None:
            assert np.isfinite(getattr(model.refit(X, y), method)(X)).all(), seed
    assert n_fitted > 100
