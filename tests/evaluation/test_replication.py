import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, FuzzyRuleRegressor
from softrules.evaluation.duplicates import find_replication
from tests.datasets import build_training_dataset

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.QualityWarning")


def make_discrete_table(row_count, levels=(6, 2), seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{i}": rng.integers(n, size=row_count) for i, n in enumerate(levels)})
    return X, pd.Series(rng.random(row_count) < 0.1 + 0.7 * X.x0 / levels[0], name="y")


def aggregate_rows(X, y):
    table = X.assign(y=y).value_counts().reset_index()
    return table[X.columns], table.y, table["count"]


def get_bounds(estimate):
    return estimate.value, estimate.low, estimate.high


@pytest.mark.parametrize("levels", [(2,), (6, 2), (5, 4, 3)])
def test_count_table_has_metrics_of_its_written_out_rows(levels):
    rows = make_discrete_table(3000, levels)
    counts = aggregate_rows(*rows)
    model = FuzzyRuleClassifier().fit(*rows)
    expected, result = model.validate(*rows), FuzzyRuleClassifier().fit(*counts).validate(*counts)
    assert (result.rows, result.confusion, result.weighted) == (3000, expected.confusion, False)
    assert get_bounds(result.roc_auc) == pytest.approx(get_bounds(expected.roc_auc))
    true_auc = roc_auc_score(rows[1], rows[0].x0)
    assert true_auc - 0.04 < result.roc_auc.low < true_auc < result.roc_auc.high + 0.01
    assert get_bounds(model.evaluate(*counts).brier) == pytest.approx(
        get_bounds(model.evaluate(*rows).brier)
    )


@pytest.mark.parametrize("estimator", [FuzzyRuleClassifier, FuzzyRuleRegressor])
@pytest.mark.parametrize("has_groups", [False, True])
def test_integer_weight_equals_repeated_row(estimator, has_groups):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 3)), rng.integers(1, 4, 200)
    y = X[:, 0] + rng.normal(size=200)
    y, key = (y, "r2") if estimator is FuzzyRuleRegressor else (y > 0, "roc_auc")
    indices, groups = np.arange(200).repeat(weights), np.arange(200) // 4

    def compute_bounds(rows, sample_weight):
        table = X[rows], y[rows], sample_weight
        roles = {"groups": groups[rows]} if has_groups else {}
        model = estimator().fit(*table, **roles)
        results = model.validate(*table, **roles), model.evaluate(*table, **roles)
        return np.array([get_bounds(getattr(result, key)) for result in results])

    expected = compute_bounds(indices, None)
    assert compute_bounds(slice(None), weights) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("column_count", [3, 4, 8])
def test_oversampled_noise_validates_at_chance(column_count):
    rng = np.random.default_rng(column_count)
    X, y = rng.integers(5, size=(1000, column_count)), np.arange(1000) < 40
    indices = rng.permutation(np.r_[np.arange(1000), rng.integers(40, size=920)])
    result = FuzzyRuleClassifier().fit(X[indices], y[indices]).validate(X[indices], y[indices])
    assert result.roc_auc.low < 0.5 and result.roc_auc.value < 0.62
    assert "identical rows kept together" in result.measured_on


@pytest.mark.parametrize("levels", [(2, 2), (5, 4, 3), (9, 9, 9, 9)])
def test_survey_weights_are_not_counts(levels):
    X, y = make_discrete_table(1000, levels)
    weights = np.random.default_rng(1).integers(500, 1500, 1000)
    result = FuzzyRuleClassifier().fit(X, y, weights).validate(X, y, weights)
    assert result.rows == 1000
    assert 0.05 < result.accuracy.high - result.accuracy.low < 0.1


@pytest.mark.parametrize("shape", [1000, 0.7])
def test_frequency_table_of_integer_amounts_has_counts(shape):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.integers(3, size=4000)})
    counts = aggregate_rows(X, rng.poisson((5 + 40 * X.ward) * rng.gamma(shape, 1 / shape, 4000)))
    assert FuzzyRuleRegressor().fit(*counts).validate(*counts).rows == 4000


def test_aggregated_table_has_counts_where_its_largest_cells_are_misfitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.arange(200).repeat(2)})
    y, counts = np.arange(400) % 2, rng.integers(40, 60, 400)
    counts[:8] = [900, 150, 150, 900] * 2
    model = FuzzyRuleClassifier().fit(X, y)
    assert model.evaluate(X, y, counts).rows == counts.sum()


def test_integer_weight_gives_prediction_intervals_of_repeated_row():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 2)), rng.integers(1, 4, 400)
    y, indices = X[:, 0] + rng.normal(size=400), np.arange(400).repeat(weights)
    intervals = []
    for table in [(X, y, weights), (X[indices], y[indices])]:
        (model := FuzzyRuleRegressor().fit(*table)).validate(*table)
        intervals.append(model.predict_interval(X))
    np.testing.assert_allclose(*intervals, atol=0.02)


def test_deep_stack_does_not_memorize_oversampled_noise():
    rng = np.random.default_rng(0)
    X, y = rng.integers(5, size=(1000, 4)), np.arange(1000) < 40
    indices = np.r_[np.arange(1000), rng.integers(40, size=920)]
    assert len(DeepTSKClassifier().fit(X[indices], y[indices]).rules_) < 15


def test_miscalibration_is_not_read_as_copies():
    X, y = make_discrete_table(4000, (200,))
    model = FuzzyRuleClassifier(class_weight={True: 30}).fit(X, y)
    accuracy = model.evaluate(X, y).accuracy
    assert accuracy.high - accuracy.low == pytest.approx(2 * 1.96 * 0.5 / 4000**0.5, rel=0.05)


def test_target_that_categories_determine_has_no_copies():
    codes = np.random.default_rng(0).integers(40, size=1000)
    X = pd.DataFrame({"product": [f"p{code}" for code in codes]})
    assert find_replication(build_training_dataset(X, codes % 3 == 0)).clusters is None


def test_common_pattern_is_not_clustered_with_copies():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(300, 5)).repeat(2, axis=0), np.zeros((300, 5))])
    y = np.append(rng.integers(2, size=300).repeat(2), np.zeros(300, int))
    assert np.bincount(find_replication(build_training_dataset(X, y)).clusters).max() == 2
