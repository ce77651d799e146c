"""A line keeps only the features that the data supports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor
from softrules.learners.search.stepwise_selection import build_tables
from softrules.learners.search.support import impose_contrasts
from tests.learners.search.tables import draw_labels, get_line

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")


def count_turns(points):
    steps = np.diff(np.ravel(points))
    return np.count_nonzero(np.diff(np.sign(steps[steps != 0])))


def test_imposed_contrasts_match_lagrange_solution():
    rng = np.random.default_rng(0)
    X, y, contrasts = rng.normal(size=(40, 5)), rng.normal(size=40), rng.normal(size=(2, 5))
    tables = build_tables((X.T @ X)[None], (X.T @ y)[None], np.zeros((1, 5)), np.ones((1, 5)))
    redundant = np.vstack([contrasts, contrasts.sum(axis=0)])
    impose_contrasts(tables, np.column_stack([redundant, np.zeros(3)]))
    system = np.block([[X.T @ X + np.eye(5), contrasts.T], [contrasts, np.zeros((2, 2))]])
    assert_allclose(tables[0, :5, -1], np.linalg.solve(system, [*X.T @ y, 0, 0])[:5], atol=1e-5)
    assert_allclose(-tables[0, :5, :5], np.linalg.inv(system)[:5, :5], atol=1e-6)


def test_risk_keeps_rising_in_extreme_rows():
    rng = np.random.default_rng(0)
    pressure = rng.normal(130, 22, 3000).round()
    model = FuzzyRuleClassifier().fit(pressure[:, None], draw_labels(4 - pressure / 20, rng))
    values = np.array([90.0, 80, 70])
    assert_allclose(model.predict_proba(values[:, None])[:, 1], expit(4 - values / 20), atol=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_linear_risk_continues_through_long_tail_at_either_end(sign):
    rng = np.random.default_rng(0)
    deficit = rng.exponential(4, 5000)
    model = FuzzyRuleClassifier().fit(sign * deficit[:, None], draw_labels(deficit / 6 - 3, rng))
    values = np.array([18.0, 22, 26])
    assert_allclose(
        model.predict_proba(sign * values[:, None])[:, 1], expit(values / 6 - 3), atol=0.08
    )


@pytest.mark.parametrize("is_category", [False, True])
def test_missing_value_gets_points_only_if_informative(is_category):
    random_points, informative_points = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        values, is_missing = rng.normal(size=(600, 4)).round(), rng.random((600, 4)) < 0.04
        is_missing[:, 0] = rng.random(600) < 0.15
        y = draw_labels(values.sum(axis=1) * 0.7 + 2 * is_missing[:, 0], rng)
        X = pd.DataFrame(values, columns=[*"abcd"])
        X = (X.clip(-1, 1).replace({-1: "p", 0: "q", 1: "r"}) if is_category else X).mask(
            is_missing
        )
        model = FuzzyRuleClassifier().fit(X, y)
        informative_points.append(sum(get_line(model, "a").missing))
        random_points += [sum(get_line(model, name).missing) for name in "bcd"]
    assert np.mean(np.abs(random_points) > 0) < 0.08
    assert np.median(informative_points) > 1


def test_missing_indicator_off_gives_missing_values_no_points():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=2000), "b": rng.choice([*"pqr"], 2000)})
    scores, is_missing = X.a + (X.b == "p"), rng.random(X.shape) < 0.2
    y, X = draw_labels(scores + 3 * is_missing.sum(axis=1), rng), X.mask(is_missing)
    assert all(line.missing for line in FuzzyRuleClassifier().fit(X, y).rules_.lines)
    model = FuzzyRuleClassifier(missing_indicator=False).fit(X, y)
    for rules in (model.rules_, model.refit(X, y).rules_):
        assert [line.missing for line in rules.lines] == [(), ()]


@pytest.mark.parametrize("names", [[0, 1, 2, 3, 4], ["I", "II", "III", "IV", "V"]])
def test_grade_with_sparse_levels_is_monotone(names):
    n_turns = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        grades = rng.choice(5, 400, p=[0.45, 0.3, 0.17, 0.05, 0.03])
        X = pd.DataFrame({"grade": np.take(names, grades)})
        model = FuzzyRuleClassifier().fit(X, draw_labels(0.5 * grades - 1.5, rng))
        n_turns += count_turns(model.decision_function(X.drop_duplicates().sort_values("grade")))
    assert n_turns <= 1


def test_true_turn_is_kept():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    model = FuzzyRuleClassifier().fit(x[:, None], draw_labels(x**2 - 1, rng))
    assert count_turns(get_line(model, "x0").points) == 1


@pytest.mark.parametrize(("effect", "is_adjusted"), [(-0.08, False), (-0.6, True)])
def test_line_against_marginal_trend_needs_strong_evidence_and_is_marked(effect, is_adjusted):
    n_adjusted = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"a": rng.normal(size=500)})
        X["b"] = X.a + rng.normal(0, 0.6, 500)
        model = FuzzyRuleRegressor().fit(X, 2 * X.a + effect * X.b + rng.normal(size=500))
        for line in model.rules_.lines:
            assert line.adjusted == (line.points[-1] < line.points[0])
            n_adjusted += line.adjusted
    assert n_adjusted == 10 if is_adjusted else n_adjusted <= 1


def test_duplicate_columns_share_one_line():
    rng = np.random.default_rng(0)
    weight, sex = rng.normal(75, 12, 600), rng.integers(2, size=600)
    X = pd.DataFrame({"kg": weight.round(1), "lb": (2.2046 * weight).round(), "sex": sex})
    X = X.assign(deficit=200 - X.kg, label=np.take(["m", "f"], sex), near=weight + rng.random(600))
    rules = FuzzyRuleRegressor().fit(X, weight + 9 * sex + rng.normal(0, 3, 600)).rules_
    twins = {line.variable: line.twins for line in rules.lines}
    assert (twins[0], twins[2]) == ((1, 3), (4,))
    assert not {1, 3, 4} & set(rules.used_indices)


def test_main_effect_under_band_moves_to_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (3000, 2)), columns=["error", "rate"])
    y = 10 * X.error + 8 * X.rate * (X.error.abs() < 0.8) + rng.normal(size=3000)
    model = FuzzyRuleRegressor().fit(X, y)
    line = get_line(model, "rate")
    assert line.points[-1][0] - line.points[0][0] > 12
    assert model.score(X, y) > 0.96


@pytest.mark.parametrize("seed", range(3))
def test_checkerboard_is_fitted(seed):
    X = np.random.default_rng(seed).uniform(0, 3, (5000, 2))
    y = X.astype(int).sum(axis=1) % 2
    assert FuzzyRuleClassifier().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.98


def test_sharp_step_that_separates_classes_is_kept():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(0, 2, 2000), rng.integers(5, size=2000)])
    y = 5 * (X[:, 0] > 2.5) + np.take([-3, 2, -1, 3, -2], X[:, 1].astype(int)) > 2.5
    assert FuzzyRuleClassifier().fit(X, y).score(X, y) > 0.99


def test_category_of_five_rows_gets_points_beside_copied_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "fuel": ["diesel"] * 5 + ["petrol"] * 195})
    y = X["size"] - 3 * (X.fuel == "diesel") + rng.normal(0, 0.3, 200)
    model = FuzzyRuleRegressor().fit(X, y, np.where(X.fuel == "diesel", 1, 3))
    assert (model.predict(X) - X["size"])[:5].mean() < -2


def test_two_distant_clusters_keep_their_difference():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(6000) < 0.035, rng.uniform(2, 20, 6000), rng.uniform(1e6, 2e6, 6000))
    y = np.interp(x, [20, 9e5, 1.7e6, 1.8e6], [0, 85, 85, 80]) + rng.normal(0, 2, 6000)
    assert FuzzyRuleRegressor().fit(x[:, None], y).score(x[:, None], y) > 0.97
