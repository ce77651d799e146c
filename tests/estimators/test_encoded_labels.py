"""Named classes inside scikit-learn's meta-estimators, and log probabilities."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import make_pipeline

import softrules
from softrules import DeepTSKClassifier, FuzzyRuleClassifier, InputError, load
from softrules.model.scaling import scale_points

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (240, 2)), columns=["heat", "load"])
SIGNAL = 3 * X.heat + RNG.logistic(size=240)
Y = np.where(SIGNAL > 1, "alarm", "ok")
CODES = (Y == "ok").astype(int)
THREE_CLASSES = np.select([SIGNAL > 1, SIGNAL < -1], ["alarm", "idle"], "ok")
EVENT_OPTIONS = [
    {"threshold": 0.3},
    {"costs": 4},
    {"costs": {"alarm": 4}},
    {"target_recall": 0.9},
    {"score_scale": (600, 50, 20)},
]


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier, DeepTSKClassifier])
@pytest.mark.parametrize("y", [Y, THREE_CLASSES])
def test_cross_val_predict_equals_direct_fit(learner, y):
    estimator = learner(positive_class="alarm", random_state=0)
    train, test = np.arange(0, 240, 2), np.arange(1, 240, 2)
    folds = [(train, test), (test, train)]
    actual = cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
    expected = estimator.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
    assert_allclose(actual[test], expected, atol=1e-9)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: StackingClassifier([("rules", model)], cv=2),
        lambda model: VotingClassifier([("rules", make_pipeline(model))], voting="soft"),
        lambda model: BaggingClassifier(model, 2, random_state=0),
        lambda model: OutputCodeClassifier(model, code_size=3, random_state=0),
        OneVsRestClassifier,
    ],
)
def test_meta_estimator_accepts_named_event(wrap):
    assert wrap(FuzzyRuleClassifier(positive_class="alarm")).fit(X, Y).score(X, Y) > 0.7


@pytest.mark.parametrize("option", EVENT_OPTIONS)
def test_option_that_changes_no_probability_fails_only_where_it_applies(option, tmp_path):
    estimator = FuzzyRuleClassifier(positive_class="alarm", **option)
    [fitted] = StackingClassifier([("rules", estimator)], cv=2).fit(X, Y).estimators_
    assert_allclose(fitted.predict_proba(X), estimator.fit(X, Y).predict_proba(X), atol=1e-9)
    [name] = option
    with pytest.raises(InputError, match=f"`{name}`.*encodes the labels"):
        (fitted.credit_score if name == "score_scale" else fitted.predict)(X)
    fitted.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").get_params()[name] is None
    assert_array_equal(fitted.fit(X, Y).predict(X), estimator.predict(X))


@pytest.mark.parametrize("option", [{"monotone": {"heat": 1}}, {"class_weight": {"alarm": 3}}])
def test_option_that_changes_probabilities_names_the_encoding(option):
    estimator = FuzzyRuleClassifier(positive_class="alarm", **option)
    with pytest.raises(InputError, match=f"`{next(iter(option))}`.*encodes the labels"):
        cross_val_predict(estimator, X, Y, cv=2, method="predict_proba")


@pytest.mark.parametrize(("y", "event"), [(Y, 0), (Y == "ok", False)])
def test_index_or_boolean_names_the_encoded_event(y, event):
    estimator = FuzzyRuleClassifier(positive_class=event, monotone={"heat": 1})
    risks = cross_val_predict(estimator, X, y, cv=2, method="predict_proba")[:, 0]
    assert np.corrcoef(risks, X.heat)[0, 1] > 0.8


@pytest.mark.parametrize("y", [Y, CODES, list(CODES), pd.Series(CODES)])
@pytest.mark.parametrize("event", ["alarn", 2])
def test_unknown_class_in_direct_fit_is_an_error(y, event):
    with pytest.raises(InputError, match=f"`positive_class` names '{event}'"):
        FuzzyRuleClassifier(positive_class=event).fit(X, y)


@pytest.mark.parametrize(("y", "event"), [(Y, "alarn"), (pd.Series(CODES), "yes"), (CODES + 1, 3)])
def test_unknown_class_in_clone_is_an_error_unless_labels_are_codes(y, event):
    with pytest.raises(InputError, match=f"`positive_class` names '{event}'"):
        clone(FuzzyRuleClassifier(positive_class=event)).fit(X, y)


@pytest.mark.parametrize("name", ["FuzzyRule", "DeepTSK", "FURIA", "C45"])
@pytest.mark.parametrize("y", [Y, THREE_CLASSES])
def test_log_probabilities_match_probabilities(name, y):
    model = getattr(softrules, f"{name}Classifier")().fit(X, y)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("event", ["alarm", "ok"])
def test_log_probabilities_are_accurate_where_probabilities_underflow(event):
    model = FuzzyRuleClassifier(positive_class=event).fit(X, Y)
    model = model.with_model(replace(model.model_, rules=scale_points(model.rules_, 1000, [0])))
    assert (model.predict_proba(X) == 0).any()
    log_odds = model.decision_function(X)
    expected = -np.logaddexp(0, np.column_stack([log_odds, -log_odds]))
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-12)
