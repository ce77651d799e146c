import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_wine

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, InputError, load
from softrules.evaluation.threshold_tuning import DecisionPolicy
from tests.evaluation.tables import make_risk_table

X, y, _ = make_risk_table(1500)
X_new, y_new, true_risk = make_risk_table(20_000, seed=1)


def compute_mean_cost(predicted):
    return np.mean((predicted != y_new) * np.where(y_new == "ill", 5, 1))


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier, DeepTSKClassifier])
def test_costs_change_predictions_but_not_probabilities_and_are_saved(learner, tmp_path):
    default_model = learner(random_state=0).fit(X, y)
    clone(learner(costs={"ill": 5}, random_state=0)).fit(X, y).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert model.costs == {"ill": 5}
    assert (model.predict_proba(X_new) == default_model.predict_proba(X_new)).all()
    bayes_cost = compute_mean_cost(np.where(true_risk > 1 / 6, "ill", "fine"))
    assert compute_mean_cost(model.predict(X_new)) < min(
        1.15 * bayes_cost, 0.85 * compute_mean_cost(default_model.predict(X_new))
    )
    assert model.evaluate(X_new, y_new).cost.value == pytest.approx(
        compute_mean_cost(model.predict(X_new))
    )


def test_sampling_noise_seldom_overrides_bayes_threshold():
    rng, policy = np.random.default_rng(0), DecisionPolicy(1, None, ((0, 1), (10, 0)), None)
    thresholds = []
    for _ in range(200):
        risk = rng.beta(0.1, 0.1, 400)
        labels = (rng.random(400) < risk).astype(int)
        thresholds.append(
            policy.tune_decision(labels, np.c_[1 - risk, risk], np.ones(400)).threshold
        )
    assert np.mean(np.array(thresholds) == 0.091) >= 0.98


def test_held_out_rows_correct_threshold_of_miscalibrated_probabilities():
    model = FuzzyRuleClassifier(costs={"ill": 5}, class_weight={"ill": 10}).fit(X, y)
    assert model.model_.decision.threshold > 0.4


@pytest.mark.parametrize("positive", ["fine", "ill"])
def test_target_recall_holds_on_new_rows(positive):
    model = FuzzyRuleClassifier(target_recall=0.9, positive_class=positive).fit(X, y)
    assert (model.predict(X_new)[y_new == positive] == positive).mean() == pytest.approx(0.9, 0.05)


def test_balanced_threshold_raises_balanced_accuracy():
    default_model, tuned = (FuzzyRuleClassifier(threshold=t).fit(X, y) for t in (None, "balanced"))
    before, after = (
        m.evaluate(X_new, y_new).balanced_accuracy.value for m in (default_model, tuned)
    )
    assert after > before + 0.02


@pytest.mark.parametrize("settings", [{}, {"threshold": 0.2, "positive_class": "ill"}])
def test_untuned_decision_rule_takes_one_fit(settings, monkeypatch):
    calls, learn = [], FuzzyRuleClassifier._learn_rule_base
    monkeypatch.setattr(
        FuzzyRuleClassifier, "_learn_rule_base", lambda *args: calls.append(1) or learn(*args)
    )
    model = FuzzyRuleClassifier(**settings).fit(X, y)
    is_above_threshold = model.predict_proba(X)[:, 1] > settings.get("threshold", 0.5)
    assert len(calls) == 1
    assert ((model.predict(X) == "ill") == is_above_threshold).all()


def test_multiclass_prediction_minimises_expected_cost():
    wine, cultivars = load_wine(return_X_y=True)
    model = FuzzyRuleClassifier(costs={2: 200}).fit(wine, cultivars)
    assert (model.predict(wine) == (model.predict_proba(wine) * [1, 1, 200]).argmax(axis=1)).all()
    with pytest.raises(InputError, match="name it with `positive_class`"):
        FuzzyRuleClassifier(threshold=0.3).fit(wine, cultivars)


@given(st.integers(0, 999), st.sampled_from([1, -1]), st.sampled_from([0, 1]))
def test_monotone_constraint_holds_on_non_monotone_data(seed, sign, positive):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(300, 3))
    labels = np.sin(2 * values[:, 0]) + values[:, 0] * values[:, 1] > rng.normal(0, 0.3, 300)
    values[rng.random(values.shape) < 0.05] = np.nan
    model = FuzzyRuleClassifier(monotone={0: sign}, positive_class=positive)
    model.fit(values, labels.astype(int))
    before = np.where(rng.random((500, 3)) < [0, 0.1, 0.1], np.nan, rng.normal(0, 2, (500, 3)))
    after = before + rng.exponential(size=(500, 1)) * [1, 0, 0]
    change = (model.predict_proba(after) - model.predict_proba(before))[:, positive]
    assert (sign * change).min() >= -1e-12


@pytest.mark.parametrize(("positive", "sign"), [("ill", 1), ("fine", -1)])
def test_monotone_direction_refers_to_positive_class(positive, sign):
    model = FuzzyRuleClassifier(monotone={"age": sign}, positive_class=positive).fit(X, y)
    increase = model.predict_proba(X.assign(age=X.age + 1))[:, 1] - model.predict_proba(X)[:, 1]
    assert increase.min() >= -1e-12
    assert increase.mean() > 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 0.3, "costs": 5}, "give one of them"),
        ({"threshold": 0.3}, "`threshold` depends on which class is the event"),
        ({"costs": 5}, "`costs` depends on which"),
        ({"target_recall": 0.9}, "`target_recall` depends on which"),
        ({"positive_class": "sick"}, "names 'sick'"),
        ({"costs": {"sick": 5}}, "names 'sick'"),
        ({"costs": {"ill": -5}}, "above 0"),
        ({"costs": {"ill": "much"}}, "must hold numbers"),
        ({"costs": [5, 1]}, "2 × 2 matrix"),
    ],
)
def test_invalid_decision_parameters_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        FuzzyRuleClassifier(**settings).fit(X, y)
