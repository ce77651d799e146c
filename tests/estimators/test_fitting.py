"""Edge-case inputs through both learners, and the round trip through a model file."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, load
from softrules.model.redaction import redact_model
from tests.io.samples import make_customers

RNG = np.random.default_rng(0)
SIGNAL = np.where(np.arange(200) % 2, 1.0, -1.0) * RNG.uniform(0.3, 1, 200)
LABELS = (SIGNAL > 0).astype(int)


@pytest.fixture(params=[FuzzyRuleClassifier(), DeepTSKClassifier((20, 3))], ids=["rules", "deep"])
def model(request):
    return request.param


def reload_model(model, tmp_path):
    model.save(tmp_path / "model.json")
    return load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "x",
    [
        SIGNAL * 1e-12,
        SIGNAL + 1e12,
        np.r_[-1e15, SIGNAL[1:]],
        np.r_[-np.inf, np.inf, SIGNAL[2:]],
        pd.Timestamp("2024-01-01") + pd.to_timedelta(SIGNAL * 100, "D"),
    ],
    ids=["small units", "large offset", "outlier", "infinities", "dates"],
)
def test_signal_is_learned_at_any_scale(model, x, tmp_path):
    X = pd.DataFrame({"x": x, "constant": 1, "empty": np.nan})
    model.fit(X, LABELS)
    assert model.score(X, LABELS) >= 0.98
    assert_array_equal(reload_model(model, tmp_path).predict_proba(X), model.predict_proba(X))


def test_out_of_domain_rows_get_valid_probabilities(model):
    X = pd.DataFrame({"x": SIGNAL, "c": RNG.choice(["a", "b"], 200)})
    out_of_domain = pd.DataFrame(
        {"x": [np.nan, 0.5, 1e300, np.inf, 50], "c": [None, "new", "a", "a", "a"]}
    )
    probabilities = model.fit(X, LABELS).predict_proba(out_of_domain)
    assert probabilities.sum(axis=1) == pytest.approx(np.ones(5))
    assert_array_equal(probabilities[2:4], probabilities[[4, 4]])
    assert model.predict(out_of_domain)[1:].tolist() == [1] * 4


def test_row_index_column_does_not_leak_sorted_labels(model):
    X = pd.DataFrame({"n": np.arange(200), "noise": RNG.random(200)})
    model.fit(X, np.arange(200) >= 100)
    assert_array_equal(model.predict_proba(X.assign(n=0)), model.predict_proba(X))


def test_small_and_imbalanced_tables_are_fitted(model):
    X = SIGNAL[:, None]
    assert model.fit(X[:16], LABELS[:16]).score(X, LABELS) >= 0.9
    assert model.fit(X, np.r_[2, LABELS[1:]]).predict_proba(X).shape == (200, 3)
    x = np.linspace(0, 1, 1000)[:, None]
    probabilities = model.fit(x, x[:, 0] > 0.99).predict_proba(x)[:, 1]
    assert probabilities[-10:].min() > probabilities[:900].max()


@pytest.mark.parametrize(
    "pair",
    [
        np.array([False, True]),
        np.array([-7, 40], np.int8),
        np.array([0.5, 1.5], np.float32),
        np.array(["Yes", "yes"]),
        np.array([b"a", b"b"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[ns]"),
        np.array([1, "a"], object),
        np.array([date(2024, 1, 1), date(2025, 1, 1)]),
        np.array([Decimal("1.10"), Decimal(2)]),
        np.array([pd.Interval(0.0, 1.5), pd.Interval(1.5, np.inf)]),
    ],
    ids=lambda pair: str(pair[0]),
)
def test_labels_keep_their_type_after_reload(pair, tmp_path):
    model = FuzzyRuleClassifier().fit(SIGNAL[:, None], pair[LABELS])
    for estimator in (model, reload_model(model, tmp_path)):
        assert_array_equal(estimator.predict(SIGNAL[:, None]), pair[LABELS], strict=True)


def test_parameters_and_predictions_are_equal_after_reload(model, tmp_path):
    X = make_customers().rename(columns={"age": 'a="1"', "rate": "年龄", "income": "city"})
    y = X.pop("churn").map({"no": 0, "yes": 7})
    model = type(model)(**model.get_params() | {"class_weight": {7: 2.5}, "categorical": ("zip",)})
    loaded = reload_model(model.fit(X, y), tmp_path)
    assert (loaded.get_params(), loaded.model_) == (model.get_params(), redact_model(model.model_))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
