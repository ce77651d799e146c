import numpy as np
import pytest

from softrules.schema.bounds import round_column_bounds, round_outward
from softrules.schema.columns import Column


def test_bounds_move_strictly_outward_by_a_small_step():
    rng = np.random.default_rng(0)
    pairs = np.sort(rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-300, 300, (500, 1)))
    for low, high in [*pairs.tolist(), (20_000.0, 1e6), (-5.5, -0.01)]:
        new_low, new_high = round_outward(low, high)
        assert new_low < low < high < new_high
        assert max(low - new_low, new_high - high) <= (high - low) / 19.99
        assert np.sign([new_low, new_high]).tolist() == np.sign([low, high]).tolist()


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((27_435.81, 1_234_567.89), (25_000, 1_250_000)),
        ((0, 37, True), (0, 38)),
        ((1, 5, True), (1, 5)),
        ((3.3, 3.3), (3, 3.5)),
        ((0, 1.797e308), (0, np.finfo(float).max)),
    ],
)
def test_round_outward(bounds, expected):
    assert round_outward(*bounds) == expected


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (("1950-01-01", "1991-01-19"), ("1949-01-01", "1992-01-01")),
        (("2023-01-01", "2023-12-01"), ("2022-12-01", "2024-01-01")),
        (("2020-01-03", "2020-03-04"), ("2020-01-01", "2020-03-05")),
        (("0001-01-01", "9999-12-31"), ("0001-01-01", "9999-12-31")),
    ],
)
def test_date_bounds(dates, expected):
    low, high = np.array(dates, "M8[D]").astype(float).tolist()
    column = round_column_bounds(Column("day", "date", (), low, high))
    assert np.array([column.low, column.high]).astype("M8[D]").astype(str).tolist() == [*expected]
