import numpy as np
import pandas as pd
import pytest

from tests.evaluation.tables import simulate_loans
from tests.models import (
    build_estimator,
    make_credit_model,
)

CREDIT_MODEL = build_estimator(make_credit_model())
X, y = simulate_loans(make_credit_model(), 600)
IS_BAD = y == "bad"


@pytest.mark.parametrize(
    ("times", "names"),
    [
        (
            pd.date_range("2024-01-31", periods=600, freq="4h"),
            ["2024-01 – 2024-02", "2024-03", "2024-04"],
        ),
        (pd.date_range("2023-12-01", periods=600), ["2023Q4", "2024Q1", "2024Q2"]),
        (pd.date_range("2001-01-01", periods=600, freq="3D"), ["2001", "2002", "2003"]),
        (np.arange(600) % 3 + 1, ["1", "2", "3"]),
        (np.arange(600), ["≤ 119", "120 – 239", "240 – 359"]),
    ],
)
def test_periods_are_named_by_calendar_unit_value_or_range(times, names):
    table = CREDIT_MODEL.evaluate(X, y, times=times).by_period().to_frame()
    assert table.period[:3].tolist() == names
    assert table.rows.sum() == 600
    assert np.average(table.observed, weights=table.rows) == pytest.approx(IS_BAD.mean())
