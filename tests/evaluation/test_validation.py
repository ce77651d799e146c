import numpy as np
import pandas as pd
import pytest

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load
from softrules.evaluation import validation
from softrules.evaluation.splits import build_splits, build_validation_rows
from tests.datasets import build_training_dataset
from tests.evaluation.tables import (
    make_price_table,
    make_risk_table,
    make_shuffled_visit_table,
    make_visit_table,
)


def test_ignoring_groups_inflates_accuracy(tmp_path):
    X, y, patient_ids = make_shuffled_visit_table()
    model = FuzzyRuleClassifier().fit(X, y)
    ungrouped, grouped = model.validate(X, y), model.validate(X, y, groups=patient_ids)
    assert grouped.accuracy.low < 0.5 < 0.65 < ungrouped.accuracy.low
    model.save(tmp_path / "m.json")
    assert load(tmp_path / "m.json").model_.audit.held_out == grouped


def test_repeating_identifier_column_groups_folds():
    X, y, patient_ids = make_visit_table()
    X = X.assign(patient_id=patient_ids)
    result = FuzzyRuleClassifier().fit(X, y).validate(X, y)
    assert result.roc_auc.low < 0.5
    assert "groups kept apart" in result.measured_on


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier, DeepTSKClassifier, FuzzyRuleRegressor])
def test_duplicate_rows_share_fold(learner):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 8)).repeat(6, axis=0), rng.integers(2, size=100).repeat(6)
    result = learner().fit(X, y).validate(X, y)
    assert result.r2.value < 0.1 if result.r2 else result.roc_auc.value < 0.7
    assert "600 identical rows kept together" in result.measured_on


def test_regression_saves_period_metrics_and_stable_lines(tmp_path):
    X, y = make_price_table(600)
    model = FuzzyRuleRegressor().fit(X, y)
    result = model.validate(X, y, times=2010 + np.arange(600) // 100)
    assert result.rmse.low < 10 < result.rmse.high
    assert list(result.periods) == ["2013", "2014", "2015"]
    stability = model.stability(X, y, resamples=10)
    largest = max(stability.rules, key=lambda rule: rule.points[0].value)
    assert (largest.is_line, largest.recurrence) == (True, 1)
    assert largest.points[0].low < 90 * 1.05 and largest.points[0].high > 90 * 0.9
    model.save(tmp_path / "m.json")
    audit = load(tmp_path / "m.json").model_.audit
    assert (audit.held_out, audit.stability) == (result, stability)


def test_ignoring_time_inflates_accuracy():
    X, y, patient_ids = make_visit_table()
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta(patient_ids, "D")).strftime("%d %b %Y")
    assert FuzzyRuleClassifier().fit(X, y).validate(X, y, times=days).accuracy.value < 0.7


def test_threshold_tuning_respects_groups(monkeypatch):
    X, y, patient_ids = make_shuffled_visit_table()
    predict_fold, folds = validation._predict_fold, []
    monkeypatch.setattr(
        validation, "_predict_fold", lambda *a: folds.append(a[2:]) or predict_fold(*a)
    )
    FuzzyRuleClassifier(target_recall=0.9).fit(X, y, groups=patient_ids)
    assert len(folds) == 5
    assert all(set(patient_ids[train]).isdisjoint(patient_ids[test]) for train, test in folds)


def test_fold_threshold_is_tuned_without_its_test_rows(monkeypatch):
    X, y, _ = make_risk_table(100)
    model, tuning_datasets = (
        FuzzyRuleClassifier(target_recall=0.8, positive_class="ill").fit(X, y),
        [],
    )
    tune = validation._tune_on_rows
    monkeypatch.setattr(
        validation, "_tune_on_rows", lambda *a: tuning_datasets.append(a[2].dataset) or tune(*a)
    )
    model.validate(X, y)
    excluded_ages = [set(X.age) - set(dataset.batch.X[:, 0]) for dataset in tuning_datasets]
    folds = build_splits(build_validation_rows(build_training_dataset(X, y)), 0).index_pairs
    assert excluded_ages == [set(X.age[test]) for _, test in folds]


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier, DeepTSKClassifier])
@pytest.mark.parametrize("labels", ["ab", "aab", "aaaaaab", "aaaabbbbc"])
def test_tiny_tables_and_singleton_classes_are_scored(learner, labels):
    X, y = np.arange(len(labels))[:, None] / 3, list(labels)
    model = learner(costs={"b": 3}).fit(X, y)
    assert model.validate(X, y).rows == len(y)


def test_groups_stay_aligned_when_rows_have_zero_weight():
    X, y, patient_ids = make_visit_table()
    weights = np.arange(len(y)) % 3 > 0
    subset = X[weights], y[weights]
    weighted = FuzzyRuleClassifier().fit(X, y, weights).validate(X, y, weights, groups=patient_ids)
    assert weighted == FuzzyRuleClassifier().fit(*subset).validate(
        *subset, groups=patient_ids[weights]
    )


def test_validate_requires_training_table_and_evaluate_detects_it():
    X, y, _ = make_risk_table(200)
    model = FuzzyRuleClassifier().fit(X, y)
    with pytest.raises(InputError, match="not the table"):
        model.validate(X[1:], y[1:])
    assert "training rows" in model.evaluate(X[::-1], y[::-1]).measured_on
    assert model.evaluate(X + 1, y).measured_on == "a test table"
    with pytest.raises(InputError, match="`max_rules` has changed"):
        model.set_params(max_rules=2).validate(X, y)
