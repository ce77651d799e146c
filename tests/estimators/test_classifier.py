"""The event, class weights, labels and new rows, for both learners."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

from softrules import DeepTSKClassifier, DriftWarning, FuzzyRuleClassifier, InputError, load

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.uniform(0, 100, 600).round(),
        "job": RNG.choice(["fixed", "temporary"], 600),
    }
)
IS_BAD = X.debt / 15 + 2 * (X.job == "temporary") + RNG.logistic(size=600) > 6
Y = pd.Series(np.where(IS_BAD, "bad", "good"), name="status")


@pytest.fixture(params=[FuzzyRuleClassifier, DeepTSKClassifier])
def learner(request):
    return request.param


def test_points_run_toward_rarer_class_and_decision_function_toward_second(learner):
    model = learner().fit(X, Y)
    assert 'toward "bad"' in str(model.rules_)
    good = model.predict_proba(X)[:, 1]
    assert_allclose(model.decision_function(X), logit(good), atol=1e-9)
    assert good[IS_BAD].mean() < 0.5 < good[~IS_BAD].mean()
    other = learner(positive_class="good").fit(X, Y)
    assert 'toward "good"' in str(other.rules_)
    assert_allclose(other.predict_proba(X)[:, 1], good, atol=0.02)


@pytest.mark.parametrize(
    "option",
    [{"threshold": 0.3}, {"costs": 5}, {"target_recall": 0.9}, {"score_scale": (600, 50, 20)}],
)
def test_event_dependent_option_requires_positive_class(learner, option):
    with pytest.raises(InputError, match="`positive_class`"):
        learner(**option).fit(X, Y)
    assert learner(**option).fit(X, IS_BAD).rules_.event == 1


def test_monotone_requires_positive_class_and_follows_it():
    with pytest.raises(InputError, match=r"`monotone`.*`positive_class`"):
        FuzzyRuleClassifier(monotone={"debt": 1}).fit(X, Y)
    model = FuzzyRuleClassifier(monotone={"debt": 1}, positive_class="bad").fit(X, Y)
    risk = model.predict_proba(pd.DataFrame({"debt": np.arange(100), "job": "fixed"}))[:, 0]
    assert (np.diff(risk) >= 0).all() and risk[-1] > risk[0] + 0.3


def test_refit_keeps_event_and_records_new_rows(learner, tmp_path):
    learner().fit(X, Y).save(tmp_path / "m.json")
    model, mask = load(tmp_path / "m.json"), IS_BAD | (X.index < 100)
    refitted = model.refit(X[mask], Y[mask])
    assert IS_BAD[mask].mean() > 0.5 and refitted.rules_.event == model.rules_.event == 0
    assert refitted.predict_proba(X)[:, 0].mean() > model.predict_proba(X)[:, 0].mean() + 0.1
    assert refitted.model_.audit.last_fit.rows == mask.sum()
    assert refitted.model_.audit.last_fit.data_hash != model.model_.audit.data_hash


@pytest.mark.parametrize("weight", [5, 5.001])
def test_class_weight_multiplies_odds_and_keeps_rules(learner, weight):
    unweighted, weighted = (learner(class_weight=w).fit(X, Y) for w in (None, {"bad": weight}))
    assert list(weighted.rules_) == list(unweighted.rules_)
    for a, b in [(unweighted, weighted), (unweighted.refit(X, Y), weighted.refit(X, Y))]:
        assert_allclose(a.decision_function(X) - b.decision_function(X), np.log(5), atol=0.015)


def test_multiclass_class_weight_scales_probabilities(learner):
    y = pd.cut(X.debt + RNG.normal(0, 20, 600), 3, labels=False)
    unweighted, weighted = (learner(class_weight=w).fit(X, y) for w in (None, {2: 4}))
    expected = unweighted.predict_proba(X) * [1, 1, 4]
    assert_allclose(weighted.predict_proba(X), expected / expected.sum(1)[:, None], atol=0.005)


def test_credit_score_follows_score_scale(learner):
    model = learner(positive_class="bad", score_scale=(600, 50, 20)).fit(X, Y)
    bad, good = model.predict_proba(X).T
    assert_allclose(model.credit_score(X), 600 + 20 * np.log2(good / bad / 50))
    with pytest.raises(InputError, match="above 0"):
        learner(score_scale=(600, 0, 20)).fit(X, IS_BAD)


def test_out_of_domain_values_give_one_warning_with_column_names(learner):
    model = learner().fit(X, Y)
    with warnings.catch_warnings(action="error"):
        model.predict(X.assign(debt=X.debt * 1.5))
    out_of_domain = pd.DataFrame({"debt": [np.nan, 999, 5], "job": ["fixed", "fixed", "retired"]})
    methods = [model.predict, model.predict_proba, model.decision_function, model.explain]
    methods += [model.reasons, model.counterfactuals, partial(model.evaluate, y=Y[:3])]
    for method in methods:
        with pytest.warns(DriftWarning) as records:
            method(out_of_domain)
        [warning] = (record for record in records if record.category is DriftWarning)
        assert warning.filename == __file__
        for expected in ("categories in 'job'", "missing values in 'debt'", "range in 'debt'"):
            assert expected in str(warning.message)


def test_unused_column_is_not_required():
    table = X.assign(noise=RNG.random(600))
    model = FuzzyRuleClassifier(max_rules=1).fit(table, Y)
    assert_array_equal(model.predict_proba(X), model.predict_proba(table))
    with pytest.raises(InputError, match="lacks the model's column 'debt'"):
        model.predict(table.drop(columns="debt"))


@pytest.mark.filterwarnings("ignore:Rows with no label")
@pytest.mark.parametrize(
    "y",
    [Y.where(X.index > 9, None), IS_BAD.astype(object), pd.cut(IS_BAD * 1.0, [-1, 0, 1])],
    ids=["missing labels", "object booleans", "intervals"],
)
def test_score_accepts_same_labels_as_fit(learner, y):
    model, has_label = learner().fit(X, y), y.notna()
    is_correct = model.predict(X)[has_label] == np.asarray(y[has_label], object)
    assert model.score(X, y) == pytest.approx(is_correct.mean()) and is_correct.mean() > 0.75


def test_score_counts_unseen_class_as_error():
    model = FuzzyRuleClassifier().fit(X, Y)
    assert model.score(X[:2], [model.predict(X[:1])[0], "new"]) == 0.5


def test_categorical_target_allows_many_classes():
    y = pd.Series(np.arange(600) % 150, name="y")
    with pytest.raises(InputError, match="looks continuous"):
        DeepTSKClassifier(5).fit(X, y)
    assert len(DeepTSKClassifier(5, categorical=["y"]).fit(X, y).classes_) == 150
    assert len(DeepTSKClassifier(5).fit(X, y.astype("category")).classes_) == 150


def test_repeated_identifier_groups_validation_folds():
    patients = np.arange(600) // 6
    table = pd.DataFrame(RNG.random((100, 4))[patients] + RNG.normal(0, 0.005, (600, 4)))
    table, y = table.add_prefix("lab").assign(patient_id=patients), RNG.integers(2, size=100)
    model = DeepTSKClassifier(150, n_candidates=1).fit(table, y[patients])
    assert model.score(table, y[patients]) > 0.75
    assert model.validate(table, y[patients]).accuracy.value < 0.65


def test_zero_weight_label_is_not_class_after_refit(learner):
    model = learner(class_weight={"unknown": 0}).fit(X, Y.where(X.index > 20, "unknown"))
    assert model.refit(X, Y).classes_.tolist() == ["bad", "good"]


def test_loaded_model_recognizes_refit_table(tmp_path):
    table = X.assign(ward=RNG.choice([*"AB"], 600))
    FuzzyRuleClassifier(max_rules=1).fit(table, Y).save(tmp_path / "m.json")
    refitted = load(tmp_path / "m.json").refit(table, Y)
    assert refitted.stability(table, Y, resamples=3).rules[0].columns == ("debt",)
    with pytest.raises(InputError, match="not the table"):
        refitted.stability(table[1:], Y[1:], resamples=3)


def test_redacted_model_reports_unseen_category(tmp_path):
    table = X.assign(job=["clown", *X.job[1:]])
    model = (
        FuzzyRuleClassifier(max_rules=1).fit(table, Y).add_rule("job is temporary", table, points=1)
    )
    model.refit(table, Y).save(tmp_path / "m.json")
    assert "clown" not in (tmp_path / "m.json").read_text()
    model = load(tmp_path / "m.json")
    with warnings.catch_warnings(action="error"):
        model.predict(table)
    assert not model.drift(table)
    new = table.assign(job=[*table.job[:-1], "retired"])
    for rows in (new, new[-1:]):
        with pytest.warns(DriftWarning, match="unseen categories in 'job'"):
            model.predict(rows)
        assert "'retired'" in str(model.drift(rows))
        assert model.drift_flags(rows)[-1] == "job: unseen category"


@pytest.mark.filterwarnings("ignore::softrules.DriftWarning")
@pytest.mark.parametrize("column", ["debt", "noise"])
def test_missing_value_unseen_in_training_gets_mean_contribution(learner, column):
    table = X.assign(noise=np.random.default_rng(1).normal(size=600))
    model = learner().fit(table, Y)
    missing_scores = model.decision_function(table.assign(**{column: np.nan}))
    assert missing_scores.mean() == pytest.approx(model.decision_function(table).mean(), abs=0.05)


def test_explanation_sums_to_event_log_odds(learner):
    model = learner().fit(X, Y)
    explanation = model.explain(X)
    assert_allclose(
        explanation.start + explanation.points.sum(axis=1), explanation.total, atol=1e-9
    )
    assert_allclose(explanation.total, logit(model.predict_proba(X)[:, 0]), atol=1e-9)
