"""The search recovers true effects and rejects noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_friedman1
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, read_table
from tests.learners.search.tables import (
    draw_labels,
    get_line,
    get_rule_columns,
    make_clinic_classes,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")


def compute_ramp(x, start, end):
    return ((x - start) / (end - start)).clip(0, 1)


@pytest.mark.parametrize("loader", [load_breast_cancer, load_wine])
def test_accuracy_matches_logistic_regression(loader):
    X, y = loader(return_X_y=True)
    baseline = cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), X, y).mean()
    assert cross_val_score(FuzzyRuleClassifier(), X, y).mean() > baseline - 0.02


def test_weak_effects_in_small_table_have_less_error_than_logistic_regression():
    errors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, effects = rng.normal(size=(2200, 12)), rng.normal(0, 0.3, 12) * (np.arange(12) < 6)
        y, expected = draw_labels(X @ effects, rng), 1 / (1 + np.exp(-X[200:] @ effects))
        models = (m.fit(X[:200], y[:200]) for m in (FuzzyRuleClassifier(), LogisticRegression()))
        errors.append([((m.predict_proba(X[200:])[:, 1] - expected) ** 2).mean() for m in models])
    result, baseline = np.mean(errors, axis=0)
    assert result < 0.85 * baseline


def test_regression_matches_ridge_and_fits_nonlinear_target():
    X, y = load_diabetes(return_X_y=True)
    result, baseline = (cross_val_score(m, X, y).mean() for m in (FuzzyRuleRegressor(), RidgeCV()))
    assert result > baseline - 0.015
    X, y = make_friedman1(2000, noise=1, random_state=0)  # the noise leaves an R² of 0.96
    assert cross_val_score(FuzzyRuleRegressor(), X, y, cv=2).mean() > 0.94


def test_penguins_model_is_small_and_accurate():
    X = read_table("sample:penguins")
    y = X.pop("species")
    assert len(FuzzyRuleClassifier().fit(X, y).rules_) <= 10
    assert cross_val_score(FuzzyRuleClassifier(), X, y).mean() > 0.975


@pytest.mark.parametrize("seed", range(3))
def test_true_lines_and_rules_are_recovered(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 100, (8000, 10)), columns=[*"abcdefghij"])
    X["kind"] = rng.choice([*"pqrst"], len(X))
    score = (
        -1
        + 4 * compute_ramp(X.a, 50, 75) * compute_ramp(X.b, 50, 25)
        - 3 * compute_ramp(X.c, 60, 80)
    )
    score += 4 * X.kind.isin([*"qs"]) * compute_ramp(X.d, 25, 50) * compute_ramp(X.e, 25, 50)
    model = FuzzyRuleClassifier().fit(X, draw_labels(score, rng))

    assert get_rule_columns(model)[:2].count(frozenset("ab")) == 1
    assert get_rule_columns(model)[:2].count(frozenset(["kind", "d", "e"])) == 1
    assert len(model.rules_.rules) <= 3
    assert np.ptp(get_line(model, "c").points) == pytest.approx(3, abs=0.4)
    assert np.abs(model.predict_proba(X)[:, 1] - 1 / (1 + np.exp(-score))).mean() < 0.025


def test_categorical_conjunction_gives_single_rule():
    X = pd.MultiIndex.from_product([[*"abcde"], [*"pqr"], [*"wxyz"]]).to_frame(index=False)
    X = pd.concat([X.set_axis(["site", "crew", "shift"], axis=1)] * 6)
    model = FuzzyRuleClassifier().fit(X, (X.site == "b") & (X.crew == "r"))
    assert list(model.rules_.to_frame().rule) == ["IF site is b AND crew is r"]


@pytest.mark.parametrize(("n_rows", "flip_rate"), [(500, 0), (3000, 0), (3000, 0.15)])
def test_numeric_conjunction_gives_single_rule(n_rows, flip_rate):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.uniform(0, 100, (n_rows, 6)), columns=[*"abcdef"])
    model = FuzzyRuleClassifier().fit(
        X, ((X.a > 55) & (X.d < 35)) ^ (rng.random(n_rows) < flip_rate)
    )
    assert (get_rule_columns(model), model.rules_.lines) == ([frozenset("ad")], ())


def test_interaction_without_main_effects_is_recovered():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 3))
    y = X[:, 0] * X[:, 1] > 0
    assert FuzzyRuleClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.93


def test_sharp_threshold_in_long_tail_is_recovered():
    X = np.random.default_rng(0).lognormal(0, 1.5, (6000, 3))
    y = X[:, 0] > 9
    assert FuzzyRuleClassifier().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.99


def test_rare_events_in_tail_of_large_table_are_detected():
    X, X_test = np.random.default_rng(0).normal(size=(2, 200_000, 3))
    threshold = np.sort(X[:, 1])[-51]
    flagged = FuzzyRuleClassifier().fit(X, X[:, 1] > threshold).predict(X_test)
    assert flagged[X_test[:, 1] > threshold].mean() > 0.9
    assert (X_test[flagged, 1] > threshold).mean() > 0.9


def test_spike_at_zero_gets_separate_risk():
    rng = np.random.default_rng(0)
    counts = np.where(rng.random(6000) < 0.7, 0, np.ceil(rng.lognormal(3, 2, 6000)))
    y = rng.random(len(counts)) < np.where(counts, 0.7, 0.05)
    model = FuzzyRuleClassifier().fit(pd.DataFrame({"n": counts}), y)
    risks = model.predict_proba(pd.DataFrame({"n": [0, 1, 2, 500]}))[:, 1]
    assert_allclose(risks, [0.05, 0.7, 0.7, 0.7], atol=0.07)


def test_sentinels_get_separate_risks_without_biasing_slope():
    rng = np.random.default_rng(0)
    codes = {-9: 2.0, -8: -2.0, 999: -1.5}
    months = np.r_[rng.integers(0, 80, 3000), np.repeat(list(codes), 250)]

    def compute_log_odds(values):
        return np.array([codes.get(value, value / 20 - 2) for value in values])

    model = FuzzyRuleClassifier().fit(
        pd.DataFrame({"months": months}), draw_labels(compute_log_odds(months), rng)
    )
    queries = [-9, -8, 0, 40, 79, 999]
    assert_allclose(
        model.decision_function(pd.DataFrame({"months": queries})),
        compute_log_odds(queries),
        atol=0.45,
    )
    assert set(get_line(model, "months").codes) == set(codes)


def test_few_integer_values_get_nonlinear_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"grade": rng.integers(1, 5, 1500)})
    model = FuzzyRuleClassifier().fit(X, draw_labels(np.array([0, 0, 1.5, -1, 0.5])[X.grade], rng))
    line = get_line(model, "grade")
    assert line.corners == (1, 2, 3, 4)
    assert_allclose(np.diff(np.ravel(line.points)), [1.5, -2.5, 1.5], atol=0.45)


@pytest.mark.parametrize(("n_categories", "n_classes"), [(200, 2), (1000, 2), (400, 4)])
def test_high_cardinality_column_can_determine_label(n_categories, n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_categories, size=24 * n_categories)
    X = pd.DataFrame({"shop": [f"s{c}" for c in codes]})
    y = rng.integers(n_classes, size=n_categories)[codes]
    half = len(y) // 2
    assert FuzzyRuleClassifier().fit(X[:half], y[:half]).score(X[half:], y[half:]) > 0.97


def test_only_informative_categories_are_listed():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=20_000)
    y = rng.random(len(codes)) < np.where(np.isin(codes, [7, 150, 299]), 0.95, 0.1)
    model = FuzzyRuleClassifier().fit(pd.DataFrame({"shop": [f"s{c}" for c in codes]}), y)
    names = model.rules_.variables[0].terms
    assert {names[int(code)] for code in get_line(model, "shop").corners} == {"s7", "s150", "s299"}


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"), [(1000, 20, 2), (300, 200, 2), (2000, 10, 6)]
)
def test_pure_noise_gives_at_most_one_entry_on_average(n_rows, n_columns, n_classes):
    counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows, n_columns)), rng.integers(n_classes, size=n_rows)
        counts.append(len(FuzzyRuleClassifier().fit(X, y).rules_))
    assert np.mean(counts) <= 1


def test_few_added_noise_columns_are_selected():
    noise_column_counts = []
    for seed in range(30):
        (X, y), rng = make_clinic_classes(800, seed), np.random.default_rng(100 + seed)
        for k in range(10):
            X[f"noise{k}"] = rng.normal(size=800) if k < 7 else rng.choice([*"abcd"], 800)
        noise_column_counts.append(
            sum(j >= 5 for j in FuzzyRuleClassifier().fit(X, y).rules_.used_indices)
        )
    assert np.mean(noise_column_counts) <= 1.5


@pytest.mark.parametrize("estimator", [FuzzyRuleClassifier, FuzzyRuleRegressor])
def test_small_noise_categories_get_no_line(estimator):
    X = pd.DataFrame({"clerk": [f"c{i % 200}" for i in range(600)]})
    for seed in range(5):
        y = np.random.default_rng(seed).integers(2, size=600)
        assert not len(estimator(categorical=["clerk"]).fit(X, y).rules_)


def test_duplicates_and_correlated_groups_add_no_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 5)).repeat(6, axis=0), rng.integers(2, size=150).repeat(6)
    visits = X + rng.normal(0, 0.05, X.shape)
    copied = FuzzyRuleClassifier().fit(X, y)
    visited = FuzzyRuleClassifier().fit(visits, y, groups=np.arange(150).repeat(6))
    for model in (copied, visited):
        assert not model.rules_.rules
        assert model.predict_proba(X)[:, 1].std() < 0.1


def draw_noise_with_outliers(rng):
    return rng.normal(size=1000) + np.r_[40, 300, -2000, 1e6, np.zeros(996)]


@pytest.mark.parametrize(
    "draw_noise", [draw_noise_with_outliers, lambda rng: rng.standard_t(1.5, 1000)]
)
def test_target_outliers_rarely_produce_rules(draw_noise):
    has_rules, errors = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 5))
        model = FuzzyRuleRegressor(check_target=False).fit(X, 2 * X[:, 0] + draw_noise(rng))
        has_rules.append(bool(model.rules_.rules))
        errors.append(np.abs(model.predict(X) - 2 * X[:, 0]).mean())
    assert np.mean(has_rules) <= 0.1
    assert np.mean(errors) < 0.5


def test_linear_effect_continues_through_long_tail_and_ends_within_range():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.lognormal(0, 1, 400)})
    model = FuzzyRuleRegressor().fit(X, 3 * X["size"] + rng.normal(size=400))
    tail = X.nlargest(20, "size")[3:]
    assert model.predict(tail) == pytest.approx(3 * tail["size"].to_numpy(), rel=0.05)
    knots = get_line(model, "size").corners
    assert X["size"].min() <= knots[0] < knots[-1] < X["size"].max()


def test_main_effect_moves_to_line_and_rule_becomes_exception():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(2, size=3000), "rain": rng.uniform(0, 100, 3000)})
    X["wind"] = rng.normal(size=3000)
    y = 10 * X.year * (X.rain < 88) + 3 * X.wind + rng.normal(size=3000)
    model = FuzzyRuleRegressor().fit(X, y)
    assert np.ptp(get_line(model, "year").points) == pytest.approx(10, abs=0.5)
    assert model.rules_.rules[0].points[0] == pytest.approx(-10, abs=0.7)
    assert model.rules_.rules[0].coverage == pytest.approx(0.06, abs=0.015)


def test_many_true_rules_admit_few_noise_columns():
    noise_column_counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(800, 15))
        y = 4 * X[:, :5].sum(axis=1) + 6 * (X[:, :4] * X[:, 1:5]).sum(axis=1)
        y += 6 * X[:, 0] * X[:, 3] + rng.standard_t(4, 800) * 0.3
        rules = FuzzyRuleRegressor().fit(X, y).rules_
        assert len(rules.rules) >= 4
        noise_column_counts.append(sum(column >= 5 for column in rules.used_indices))
    assert np.mean(noise_column_counts) <= 1.5
