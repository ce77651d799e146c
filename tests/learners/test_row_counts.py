from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, load

ROW_COUNT = 900
NEW_RULE = "age is high (from 50; fully from 70) AND plan is c"


def make_table(seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.integers(20, 80, ROW_COUNT) * 1.0})
    X["plan"] = random.choice(["a", "b", "c"], ROW_COUNT)
    X["x"] = random.normal(size=ROW_COUNT)
    X.loc[:59, "age"], X.loc[100:101, "plan"] = np.nan, "Ann"
    score = (X.age.fillna(110) - 55) / 12 + 2 * (X.plan == "a") - 5 * (X.plan == "b") * (X.x > 0)
    return X, score + random.logistic(size=ROW_COUNT) > 0


def assert_counts_match(fitted_model, X, weights=None):
    """Compare with each knot's interpolation weights, category's rows and rule's firings."""
    rules, frame = fitted_model.rules_, fitted_model.rules_.to_points_frame()
    weights = np.ones(len(X)) if weights is None else weights
    assert frame.row_count[0] == pytest.approx(weights.sum())
    for line in rules.lines:
        values = X[rules.variables[line.variable].name]
        for label, count in frame.loc[frame.id == line.id, ["value", "row_count"]].to_numpy():
            if label == "missing":
                fractions = values.isna()
            elif values.name == "plan":
                fractions = values.isin(label.split(", "))
            else:
                bounds = [float(x) for x in label.removeprefix("exactly ").split(" to ")]
                heights = [bounds[0] <= knot <= bounds[-1] for knot in line.corners]
                fractions = np.nan_to_num(np.interp(values, line.corners, heights))
            assert count == pytest.approx(weights @ fractions)
    firings = fitted_model.explain(X).firings[:, len(rules.lines) :]
    assert_allclose([rule.row_count for rule in rules.rules], weights @ firings, rtol=1e-6)


@pytest.fixture(scope="module")
def fitted_model():
    return FuzzyRuleClassifier(class_weight="balanced").fit(*make_table())


def test_counts_match_the_training_rows_and_survive_saving(fitted_model, tmp_path):
    assert fitted_model.rules_.lines and fitted_model.rules_.rules
    assert_counts_match(fitted_model, make_table()[0])
    frame = fitted_model.rules_.to_points_frame()
    assert list(frame) == ["id", "column", "value", "points", "row_count"]
    assert "Ann" not in frame.to_csv() and "n = 60<" in fitted_model.report()
    fitted_model.save(tmp_path / "model.json")
    assert_frame_equal(load(tmp_path / "model.json").rules_.to_points_frame(), frame)


@pytest.mark.parametrize("estimator", [FuzzyRuleClassifier(), DeepTSKClassifier((4, 2))])
def test_counts_sum_fractional_weights(estimator):
    (X, y), weights = make_table(), np.resize([0.5, 2, 0, 1.25], ROW_COUNT)
    assert_counts_match(estimator.fit(X, y, weights), X, weights)


def test_many_classes_have_a_row_per_printed_number():
    X = make_table()[0]
    rules = FuzzyRuleClassifier().fit(X, np.digitize(X.x, [-0.5, 0.5])).rules_
    frame = rules.to_points_frame().query("column == 'x' and id == 1")
    assert_allclose(frame.groupby("class").row_count.sum(), ROW_COUNT)
    assert all(f"{points:+.2f}" in str(rules) for points in frame.points if points)


def test_edits_keep_counts_and_refits_replace_them(fitted_model):
    (X, _), (other_X, other_y) = make_table(), make_table(1)
    edited = fitted_model.set_points("age", 41.5, 0.5, X).set_points("plan", "c", 1, X)
    assert_counts_match(edited.add_rule(NEW_RULE, X, points=1).drop_rule("plan"), X)
    assert_counts_match(fitted_model.recalibrate(other_X, other_y), X)
    assert_counts_match(fitted_model.refit(other_X[:500], other_y[:500]), other_X[:500])
    assert_counts_match(fitted_model.shrink(2, other_X, other_y), other_X)


def test_counts_that_need_the_training_rows_are_missing_without_them(fitted_model):
    X = make_table(1)[0]
    edited = fitted_model.set_points("age", 41.5, 0.5, X).add_rule(NEW_RULE, X, points=1)
    counts = edited.rules_.to_points_frame().set_index("value").row_count
    assert np.isnan(counts["41.5"]) and np.isnan(counts.iloc[-1]) and counts["missing"] == 60


def test_older_model_has_missing_counts():
    path = Path(__file__).parents[1] / "released" / "0.1.0" / "two_classes.json"
    frame = load(path).rules_.to_points_frame()
    assert len(frame) > 1 and frame.row_count.isna().all() and frame.points.notna().all()
