import numpy as np
import pandas as pd
import pytest

from softrules import InputError, compare


def test_study_accepts_code_like_target_only_without_check():
    x = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"x": x, "y": np.where(x > 1.2, 999, x)})
    with pytest.raises(InputError, match=r"is 999 in .*`check_target=False`"):
        compare(table, ["rules"], repeats=1, n_jobs=1)
    study = compare(table, ["rules"], check_target=False, repeats=1, n_jobs=1)
    assert study.to_frame()["test_r2"].item() > 0.5
