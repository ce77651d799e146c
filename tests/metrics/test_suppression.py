import json

import numpy as np
import pytest

from softrules import FuzzyRuleRegressor
from tests.evaluation.tables import make_price_table


@pytest.fixture(scope="module")
def fitted_model():
    X, y = make_price_table(200)
    return FuzzyRuleRegressor().fit(X, y), X, y


@pytest.mark.parametrize(
    ("sizes", "group_size", "expected"),
    [
        ([120, 75, 5], None, {"ward0": 120, "ward1": 75, "ward2": 5}),
        ([120, 79, 1], None, {"ward0": 120, "(others)": 80}),
        ([120, 73, 4, 3], None, {"ward0": 120, "ward1": 73, "(others)": 7}),
        ([198, 2], None, {"(others)": 200}),
        ([100, 60, 40], 10, {"ward0": 100, "(others)": 100}),
    ],
)
def test_small_subgroups_are_neither_named_nor_recoverable(
    fitted_model, sizes, group_size, expected
):
    model, X, y = fitted_model
    wards = np.repeat([f"ward{i}" for i in range(len(sizes))], sizes)
    groups = group_size and np.arange(200) // group_size
    results = model.evaluate_by(X, y, wards, groups=groups)
    assert {name: result.rows for name, result in results.items()} == expected
    texts = str(results), results.to_frame().to_csv(), model.report(X, y, by=wards, groups=groups)
    for ward in set(wards):
        assert all((ward in text) == (ward in expected) for text in texts)


def test_small_periods_are_not_named(fitted_model):
    model, X, y = fitted_model
    years = np.repeat([1990, 2001, 2002, 2003, 2004], [1, 60, 2, 67, 70])
    periods = model.evaluate(X, y, times=years).periods
    assert {name: x.rows for name, x in periods.items()} == {
        "2003": 67,
        "2004": 70,
        "(others)": 63,
    }
    years[61:63] = 2003
    assert list(model.evaluate(X, y, times=years).periods) == ["≤ 2001", "2003", "2004"]


def test_calibration_bins_have_five_groups_and_rounded_extremes(fitted_model):
    model, X, y = fitted_model
    predicted = model.predict(X)
    groups = predicted.argsort().argsort() // 10
    result = model.evaluate(X, y, groups=groups)
    assert [x.rows for x in result.calibration] == [60, 60, 80]
    assert result.calibration[0].span[0] < predicted.min()
    assert repr(float(predicted.max())) not in json.dumps(result.to_dict())
    few_groups = model.evaluate(X, y, groups=groups // 5)
    assert few_groups.calibration == () and few_groups.score_bands().to_frame().empty
    assert "R²" in model.report(X, y, groups=groups // 5)
