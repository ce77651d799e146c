"""Special codes get their own points, apart from the column's trend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load
from softrules.learners.search.special_codes import find_codes
from tests.learners.search.tables import draw_labels, get_line

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")


@pytest.mark.parametrize(
    ("regular", "extra", "are_codes"),
    [
        (range(450, 850), [9001, 9002, 9003], True),
        (range(60), [-9, -8, -7], True),
        (range(-40, 40), [-999.9], True),
        (range(1, 6), [9], True),
        (range(31), [77, 99], True),
        (range(40), [-3, -2, -1], False),
        (range(1000, 8000, 1000), [9000], False),
        (range(10_000, 50_000, 5000), [90_000], False),
        (range(18, 95), [99], False),
    ],
)
def test_only_code_like_values_beyond_gap_are_detected(regular, extra, are_codes):
    x = np.repeat([*regular, *extra], 10).astype(float)
    assert find_codes(x, np.ones(len(x)), (), (np.nanmin(x), np.nanmax(x))) == (
        extra if are_codes else []
    )


@pytest.mark.parametrize("monotone", [None, {"bureau": -1}])
@pytest.mark.parametrize(
    ("effects", "is_declared"),
    [({9001: 1.5, 9002: -1.5, 9003: 1.0}, False), ({0: -2.0, 700: 2.0, 851: 1.5}, True)],
)
def test_codes_get_own_points_and_leave_trend(effects, is_declared, monotone, tmp_path):
    rng = np.random.default_rng(0)
    bureau = rng.integers(450, 850, 12_000)
    bureau[:3000] = rng.choice([*effects], 3000)
    X = pd.DataFrame({"bureau": bureau})
    y = draw_labels(X.bureau.map(effects).fillna((650 - X.bureau) / 100), rng)
    codes = {"bureau": [*effects]} if is_declared else None
    FuzzyRuleClassifier(special_codes=codes, monotone=monotone).fit(X, y).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    regular = pd.DataFrame({"bureau": np.setdiff1d(np.arange(450, 850), [*effects])})
    for fitted in (model, model.refit(X, y)):
        assert get_line(fitted, "bureau").codes == tuple(effects)
        scores = fitted.decision_function(pd.DataFrame({"bureau": [*effects]}))
        assert_allclose(scores, [*effects.values()], atol=0.35)
        scores = fitted.decision_function(regular)
        assert_allclose(scores, (650 - regular.bureau) / 100, atol=0.35)
        assert not monotone or np.diff(scores).max() <= 1e-12


def test_rules_fit_interaction_without_firing_on_code():
    rng = np.random.default_rng(0)
    is_code, is_member = rng.random(4000) < 0.15, rng.integers(2, size=4000)
    bureau = rng.integers(450, 850, 4000)
    expected = (bureau - 650) / 100 * (1 + 2 * is_member) * ~is_code
    X = np.column_stack([np.where(is_code, 9999, bureau), is_member]).astype(float)
    model = FuzzyRuleRegressor().fit(X, expected + rng.normal(size=4000))
    assert model.rules_.rules
    assert not model.rules_.engine.compute_firings(X[is_code]).any()
    assert np.abs(model.predict(X) - expected)[~is_code].mean() < 0.2


def test_line_stays_level_between_last_value_and_code():
    rng = np.random.default_rng(0)
    months = np.where(rng.random(2000) < 0.3, 999, rng.integers(100, size=2000))
    y = np.where(months == 999, 0, months) + rng.normal(size=2000)
    model = FuzzyRuleRegressor().fit(months[:, None], y)
    with pytest.warns(UserWarning, match="unlike"):
        predictions = model.predict([[100], [500], [998], [999], [np.nan]])
    assert_allclose(predictions[:4], [99, 99, 99, 0], atol=1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"special_codes": {"agee": [9]}}, "not a column"),
        ({"special_codes": {"age": ["none"]}}, "must each be a number"),
        ({"special_codes": {"age": range(30)}}, "at most 20"),
        ({"special_codes": {"age": 9}, "terms": {"age": [1, 5]}}, "both"),
    ],
)
def test_invalid_codes_raise_input_error(options, message):
    X = pd.DataFrame({"age": np.arange(60) % 11})
    with pytest.raises(InputError, match=message):
        FuzzyRuleClassifier(**options).fit(X, np.arange(60) % 2)


@pytest.mark.parametrize("levels", [[0], [20_000, 40_000, 60_000]])
@pytest.mark.parametrize("n_visits", [1, 40])
def test_knots_do_not_disclose_one_individuals_value(levels, n_visits):
    rng = np.random.default_rng(0)
    salary = np.append(rng.choice(levels, 99), 187_654.0).repeat(n_visits)
    y = (salary > 1e5) * 5 + salary / 1e5 + rng.normal(size=len(salary))
    groups = np.arange(100).repeat(n_visits)
    rules = FuzzyRuleRegressor().fit(salary[:, None], y, groups=groups).rules_
    assert len(rules)
    assert "187654" not in repr((rules.variables, rules.lines))
