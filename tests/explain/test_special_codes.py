"""Special codes on the printed page, in counterfactuals and in edits."""

import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleRegressor
from softrules.explain.counterfactual_search.moves import build_candidate_moves
from tests.reporting import reader


def fit_with_codes(codes, low=450, high=850, declared=False):
    """Fit a trend over the integers from `low` to `high`, from which each of `codes` departs."""
    rng = np.random.default_rng(0)
    x = rng.integers(low, high + 1, 1500).astype(float)
    y = 4 * (x - low) / (high - low) + rng.normal(0, 0.3, len(x))
    for index, code in enumerate(codes):
        rows = slice(100 * index, 100 * index + 100)
        x[rows], y[rows] = code, y[rows] / 10 + 7 + 2 * index
    model = FuzzyRuleRegressor(special_codes={"x": codes} if declared else None)
    return model.fit(pd.DataFrame({"x": x}), y)


@pytest.mark.filterwarnings("ignore:Some rows are unlike")
@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([9001, 9005], ["450", "850 or more", "exactly 9,001", "exactly 9,005"]),
        ([-9, -1], ["exactly -9", "exactly -1", "up to 450", "850"]),
        ([-1, 9999], ["exactly -1", "up to 450", "850 or more", "exactly 9,999"]),
    ],
)
def test_page_omits_padding_knots_and_reproduces_predictions(codes, labels):
    model = fit_with_codes(codes)
    assert model.rules_.to_points_frame()["value"].tolist()[1:] == labels
    assert model.rules_.to_points_frame()["row_count"][1:].sum() == pytest.approx(1500, abs=1)
    integers = [-20, -9, -5, -1, 0, 300, 600, 2000, 9001, 9003, 9005, 9999, 20_000]
    for verbose, values in ((False, integers), (True, [*integers, -0.5, 9000.5, 9998.5])):
        page = model.rules_.to_text(verbose=verbose)
        actual = [reader.compute_prediction(page, {"x": x}) for x in values]
        np.testing.assert_allclose(actual, model.predict(pd.DataFrame({"x": values})), atol=1e-9)


@pytest.mark.parametrize(
    ("code", "low", "high", "declared"),
    [(0, 450, 850, True), (600, 450, 850, True), (900, 450, 850, True), (9, 1, 5, False)],
)
def test_counterfactual_moves_exclude_codes_and_the_gap_before_them(code, low, high, declared):
    model = fit_with_codes([code], low, high, declared=declared)
    values = build_candidate_moves(model.model_, [0]).values
    assert len(values) >= 5 and code not in values
    assert 0.95 * low <= values.min() and values.max() <= high  # Saved bounds are rounded outward.


@pytest.mark.parametrize(("knot", "values"), [(850, [850, 2000, 9003]), (450, [-5, 0, 450])])
def test_set_points_updates_every_knot_of_open_range(knot, values):
    model, X = fit_with_codes([-9, -1, 9001, 9005]), pd.DataFrame({"x": [500.0, 800.0]})
    page = str(model.set_points("x", knot, 1.5, X).rules_)
    actual = [reader.compute_prediction(page, {"x": x}) for x in values]
    assert actual == pytest.approx([model.rules_.base[0] + 1.5] * 3)


@pytest.mark.parametrize("code", [9001, -9])
def test_counterfactual_moves_exclude_code_that_only_a_rule_has(code):
    rng = np.random.default_rng(0)
    x, group = rng.normal(650, 60, 3000).round(), rng.choice(["p", "q"], 3000)
    y = (group == "p") * np.clip(np.sign(code) * (x - 650) / 20, 0, 2.5)
    x[:240], y[:240] = code, 0
    X = pd.DataFrame({"x": x, "group": group})
    model = FuzzyRuleRegressor().fit(X, y + rng.normal(0, 0.5, 3000))
    assert not model.rules_.lines
    values = build_candidate_moves(model.model_, [0]).values
    assert 400 <= values.min() < 650 < values.max() <= 900
