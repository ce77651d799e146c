"""Invariants of fitting, refitting and pruning that hold for any table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load
from tests.learners.search.tables import (
    get_line,
    get_rule_columns,
    make_clinic_classes,
    make_clinic_risk,
)
from tests.reporting import reader

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "terms", [None, {"age": {"young": (None, 35), "mid": (45, 60), "old": 75}}]
)
def test_printed_page_reproduces_probabilities(n_classes, terms):
    model = FuzzyRuleClassifier(terms=terms).fit(*make_clinic_classes(3000, n_classes=n_classes))
    X, _ = make_clinic_classes(200, seed=1)
    X.loc[:5, "ward"], X.loc[3:9, "age"], X.loc[10:12, "dose"] = "new", np.nan, 50.0
    page = model.rules_.to_text(verbose=True)  # Training had no missing age.
    expected = [
        reader.compute_probabilities(page, row, model.classes_) for row in X.to_dict("records")
    ]
    assert_allclose(expected, model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_model_is_invariant_to_threads_row_order_and_repeats(n_classes):
    X, y = make_clinic_classes(30_000, n_classes=n_classes)
    repeats = np.random.default_rng(0).integers(3, size=len(y))
    reference = FuzzyRuleClassifier(n_jobs=1).fit(X, y, repeats)
    order = np.random.default_rng(1).permutation(np.repeat(np.arange(len(y)), repeats))
    assert FuzzyRuleClassifier(n_jobs=3).fit(X.iloc[order], y[order]).rules_ == reference.rules_


@pytest.mark.parametrize("scale", [1e-6, 2500])
def test_model_is_invariant_to_scale_of_relative_weights(scale):
    X, y = make_clinic_classes(1000)
    unweighted = FuzzyRuleClassifier().fit(X, y).predict_proba(X)
    scaled = FuzzyRuleClassifier().fit(X, y, np.full(len(y), scale)).predict_proba(X)
    assert_allclose(scaled, unweighted, atol=0.01)


def test_class_weights_shift_log_odds():
    X, y = make_clinic_classes(4000)
    unweighted, weighted = (
        FuzzyRuleClassifier(class_weight=w).fit(X, y) for w in (None, {"c1": 4})
    )
    shift = weighted.decision_function(X) - unweighted.decision_function(X)
    assert np.median(shift) == pytest.approx(np.log(4), abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": {"agee": [1, 2]}}, "'agee', which is not a column"),
        ({"terms": {"ward": [1, 2]}}, "no order"),
        ({"terms": {"age": [1]}}, "from 2 to"),
        ({"terms": {"age": ["young", "old"]}}, "each be a number"),
        ({"terms": {"age": {"a": (0, 50), "b": (50, 60)}}}, "'a' must end before 'b'"),
        ({"terms": {"age": {"a": (9, 1), "b": 20}}}, "low to high"),
        ({"terms": {"age": [1, np.nan]}}, "finite"),
        ({"monotone": {"age": 2}}, "1 or -1"),
    ],
)
def test_invalid_option_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        FuzzyRuleClassifier(**options).fit(*make_clinic_classes(100))


@pytest.mark.parametrize("seed", range(6))
def test_monotone_constraints_hold_against_contrary_data(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 4))
    y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + rng.logistic(size=1500) > 0
    X[rng.random(X.shape) < 0.05] = np.nan
    signs = {0: 1, 1: rng.choice([-1, 1]), 2: rng.choice([-1, 1])}
    model = FuzzyRuleClassifier(monotone=signs).fit(X, y)
    assert 0 in model.rules_.used_indices
    for column, sign in signs.items():
        X_increased = X.copy()
        X_increased[:, column] += rng.exponential(size=len(X))
        assert (
            sign * (model.decision_function(X_increased) - model.decision_function(X))
        ).min() > -1e-12


def test_monotone_line_holds_in_regression_and_after_refit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (2000, 2)), columns=["wavy", "other"])
    y = X.wavy + 2 * np.sin(X.wavy) + X.other + rng.normal(size=len(X))
    model = FuzzyRuleRegressor(monotone={"wavy": 1}).fit(X, y)
    assert (np.diff(np.ravel(get_line(model, "wavy").points)) >= 0).all()
    grid = pd.DataFrame({"wavy": np.linspace(0, 10, 200), "other": 5})
    assert np.ptp(model.predict(grid)) > 8
    assert np.diff(model.refit(X, -y).predict(grid)).min() > -1e-9


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_printed_page_reproduces_regression_predictions(loss):
    X, risk = make_clinic_risk(3000)
    model = FuzzyRuleRegressor(loss=loss).fit(X, 40 * np.exp(risk / 5))
    X, _ = make_clinic_classes(100, seed=1)
    X.loc[:5, "ward"], X.loc[3:9, "age"], X.loc[10:12, "dose"] = "new", np.nan, 50.0
    page = model.rules_.to_text(verbose=True)  # Training had no missing age.
    expected = [reader.compute_prediction(page, row) for row in X.to_dict("records")]
    assert_allclose(expected, model.predict(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("max_rules", "max_conditions"), [(1, 1), (30, 1), (4, 2), (30, 3), (12, 6)]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_entries_respect_limits_and_have_correct_statistics(max_rules, max_conditions, n_classes):
    X, y = make_clinic_classes(4000, n_classes=n_classes)
    model = FuzzyRuleClassifier(max_rules, max_conditions, n_terms=4).fit(X, y)
    rules, values = model.rules_, model._encode_table(X)
    assert 1 <= len(rules) <= max_rules
    assert [entry.id for entry in rules] == list(range(1, len(rules) + 1))
    assert len({line.variable for line in rules.lines}) == len(rules.lines)
    assert all(2 <= len(names) <= max_conditions for names in get_rule_columns(model))
    assert all(len(v.terms) == 4 for v in rules.variables if v.kind == "number")

    contributions = rules.engine.compute_contributions(values)[:, : len(rules.lines)]
    assert_allclose(contributions.mean(axis=0), 0, atol=0.08)
    spreads = np.sqrt(contributions.var(axis=0).sum(axis=1))
    assert_allclose([line.spread for line in rules.lines], spreads, rtol=0.05, atol=0.02)
    coverage = rules.engine.compute_firings(values).mean(axis=0)
    assert_allclose([rule.coverage for rule in rules.rules], coverage, atol=1e-3)


def test_knots_are_few_round_and_integer_in_integer_column():
    model = FuzzyRuleClassifier().fit(*make_clinic_classes(5000))
    assert all(knot % 1 == 0 for knot in get_line(model, "age").corners)
    assert len(get_line(model, "age").corners) == 2
    knots = get_line(model, "dose").corners
    assert 3 <= len(knots) <= 7
    assert all(knot == float(f"{knot:.3g}") for knot in knots)


def test_standard_errors_match_logistic_regression():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(2, size=4000)})
    y = rng.random(len(X)) < np.where(X.x, 0.7, 0.3)
    line = get_line(FuzzyRuleClassifier().fit(X, y), "x")
    log_odds_ratio_error = np.sqrt((1 / pd.crosstab(X.x, y).to_numpy()).sum())
    assert np.sum(line.errors) == pytest.approx(log_odds_ratio_error, rel=0.05)


def test_points_of_subsampled_table_are_fitted_on_all_rows(monkeypatch):
    monkeypatch.setattr("softrules.learners.search.sampling._MAX_ROWS", 1500)
    X, y = make_clinic_classes(40_000)
    model = FuzzyRuleClassifier(max_rules=8).fit(X, y)
    contributions = model.rules_.engine.compute_contributions(model._encode_table(X))[:, :, 0]
    baseline = LogisticRegression(C=1e4, tol=1e-8, max_iter=500).fit(contributions, y == "c1")
    assert_allclose(np.abs(baseline.coef_[0]), 1, atol=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_refit_is_stable_on_same_rows_and_adapts_to_new_labels(n_classes):
    X, y = make_clinic_classes(4000, n_classes=n_classes)
    model = FuzzyRuleClassifier().fit(X, y)
    refitted = model.refit(X, y)
    assert np.abs(refitted.predict_proba(X) - model.predict_proba(X)).mean() < 0.02
    assert get_line(refitted, "dose").corners == get_line(model, "dose").corners
    y_reversed = np.array([f"c{n_classes - 1 - int(label[1])}" for label in y])
    assert model.refit(X, y_reversed).score(X, y_reversed) > model.score(X, y) - 0.01


def test_shrink_matches_size_curve(tmp_path):
    (X, y), validation = make_clinic_classes(3000), make_clinic_classes(3000, seed=1)
    FuzzyRuleClassifier().fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    curve = model.size_curve(X, y, validation=validation).set_index("n_rules")
    assert list(curve.index) == list(range(len(model.rules_) + 1))
    assert (curve.log_loss[:5].diff().dropna() < 0).all()
    shrunk = model.shrink(4, X, y)
    assert shrunk.score(*validation) == pytest.approx(curve.accuracy[4])
    assert len(shrunk.rules_) == 4
    assert {entry.id for entry in shrunk.rules_} < {entry.id for entry in model.rules_}


def test_user_terms_are_preserved(tmp_path):
    terms = {"pulse": {"fast": 100, "slow": 50, "normal": (60, 85)}, "age": [30, 70]}
    FuzzyRuleClassifier(terms=terms).fit(*make_clinic_classes(2000)).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert get_line(model, "age").corners == (30, 70)
    pulse = get_line(model, "pulse")
    assert pulse.corners == (50, 60, 85, 100)
    assert pulse.points[1] == pulse.points[2]
    assert "normal" in str(model.rules_)


def test_user_terms_accept_dates():
    days = pd.date_range("2024-01-01", periods=200)[::-1]
    X = pd.DataFrame({"day": days, "other": [0, 1] * 100})
    terms = {"day": {"before": "2024-03-01", "after": "2024-03-10"}}
    page = str(FuzzyRuleClassifier(terms=terms).fit(X, X.day > "2024-03-05").rules_)
    assert "before (up to 2024-03-01)" in page
    assert "after (2024-03-10" in page


def test_renaming_one_term_prints_no_other_term_name():
    model = FuzzyRuleClassifier(max_conditions=1).fit(*make_clinic_classes(2000))
    page = str(model.rename_terms("age", {"very high": "old"}).rules_)
    assert "old (" in page
    assert "very low" not in page
