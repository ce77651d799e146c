"""A value that was stored in single precision and widened matches its code or category."""

import numpy as np
import pytest

from softrules.schema.columns import UNSEEN_CODE, Column
from softrules.schema.missing import find_numeric_codes


@pytest.mark.parametrize("code", ["-999.9", "9999.99", "1e20", "-3.4028235e38"])
def test_missing_code_matches_in_each_precision(code):
    singles = np.array([code, "1.5"], np.float32)
    for values in (singles, singles.astype(float), np.array([code, "1.5"], float)):
        assert find_numeric_codes(values, (code,)).tolist() == [True, False]


def test_integer_beside_missing_code_stays_a_number():
    values = np.array([99_999_999.0, 1e8])
    assert find_numeric_codes(values, ("99999999",)).tolist() == [True, False]


def test_widened_value_matches_its_category():
    column = Column("dose", "category", ("0.1", "0.7", "123456790"), missing_codes=("-9.9",))
    widened = np.float32([0.1, 0.7, -9.9, 0.3, 123456790]).astype(float).tolist()
    codes = [column.encode_category(repr(value), False) for value in widened]
    np.testing.assert_array_equal(codes, [0, 1, np.nan, UNSEEN_CODE, UNSEEN_CODE])
