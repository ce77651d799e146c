import numpy as np

from softrules.schema.frames import convert_object_column


def test_datetime64_mixed_with_numpy_numbers_converts_to_text():
    mixed = np.array([np.datetime64("2020-01-01"), np.int64(1), None], object)
    assert convert_object_column(mixed).to_pylist() == ["2020-01-01", "1", None]
