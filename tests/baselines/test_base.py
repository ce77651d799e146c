"""The behaviour that all three baselines share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from softrules import C45Classifier, FURIAClassifier, TSKClassifier

MODELS = [C45Classifier(), FURIAClassifier(), TSKClassifier(order=1)]


def make_clinic_table(n_rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dose": rng.uniform(100, 900, n_rows).round(1),
            "ward": rng.choice(["north", "south", "east\x1b[2J"], n_rows),
        }
    )
    y = pd.Series(np.where((X.dose > 400) & (X.ward != "north"), "ill", "well"), name="state")
    return X.mask(rng.random(X.shape) < 0.05), y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [*MODELS, TSKClassifier(consequents="ridge", volumes=True)], ids=repr
)
def test_passes_scikit_learn_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fits_categories_and_missing_values_and_escapes_control_characters(model):
    X, y = make_clinic_table()
    model = clone(model).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.88
    text = str(model.rules_)
    assert "dose" in text and "ward is" in text and "\x1b" not in text
    assert text.count(" IF ") == len(model.rules_) > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_out_of_domain_rows_get_finite_scores(model):
    model = clone(model).fit(*make_clinic_table())
    X_new = pd.DataFrame({"dose": [np.inf, -1e300, np.nan], "ward": ["south", "new", None]})
    compute_scores = getattr(model, "predict_proba", None) or model.decision_function
    assert np.isfinite(compute_scores(X_new)).all()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_weights_equal_repeated_rows_in_any_order(model):
    X, y = make_clinic_table()
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    indices = np.random.default_rng(2).permutation(np.arange(len(y)).repeat(weights))
    weighted = clone(model).fit(X, y, weights)
    assert weighted.rules_ == clone(model).fit(X.iloc[indices], y.iloc[indices]).rules_


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_weights_that_sum_to_one_equal_unit_weights(model):
    X, y = make_clinic_table(256)
    assert clone(model).fit(X, y, np.full(256, 1 / 256)).rules_ == clone(model).fit(X, y).rules_
